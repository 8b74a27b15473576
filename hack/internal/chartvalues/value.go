// Package chartvalues reads the chart's values.yaml with its comments, and derives the schema from it.
package chartvalues

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// File is relative to the top of the checkout.
const File = "manifests/chart/values.yaml"

// Value is a key of values.yaml.
type Value struct {
	name          string
	Path, Comment string
	Default       *yaml.Node
}

// Read returns the group that holds all values.
func Read() (Value, error) {
	content, err := os.ReadFile(File)
	if err != nil {
		return Value{}, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(content, &document); err != nil {
		return Value{}, fmt.Errorf("%s: %w", File, err)
	} else if len(document.Content) == 0 {
		return Value{}, fmt.Errorf("%s is empty", File)
	}
	return Value{Default: document.Content[0]}, nil
}

// Children returns the keys of a group. A mapping that is empty, or has a schema of its own, is one value and has none.
func (v Value) Children() (children []Value) {
	if _, hasOwnSchema := schemaByPath[v.Path]; hasOwnSchema || v.Default.Kind != yaml.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(v.Default.Content, 2) {
		key := pair[0]
		children = append(children, Value{
			name:    key.Value,
			Path:    strings.TrimPrefix(v.Path+"."+key.Value, "."),
			Comment: strings.Join(strings.Fields(strings.ReplaceAll(key.HeadComment, "#", "")), " "),
			Default: pair[1],
		})
	}
	return children
}

package main

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// value is a key of values.yaml, with its default.
type value struct {
	name, path string
	comment    string
	node       *yaml.Node
}

// children returns the keys of a group. A mapping that is empty, or has a rule, is one value and has none.
func (v value) children() (children []value) {
	if v.node.Kind != yaml.MappingNode || rules[v.path] != nil {
		return nil
	}
	for pair := range slices.Chunk(v.node.Content, 2) {
		key := pair[0]
		children = append(children, value{
			name:    key.Value,
			path:    strings.TrimPrefix(v.path+"."+key.Value, "."),
			comment: strings.Join(strings.Fields(strings.ReplaceAll(key.HeadComment, "#", "")), " "),
			node:    pair[1],
		})
	}
	return children
}

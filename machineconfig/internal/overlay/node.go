package overlay

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

type entry struct{ key, value *yaml.Node }

// entries returns a mapping's entries. Those from a merge key come first, so that its own override them.
func entries(mapping *yaml.Node) []entry {
	if mapping.Kind != yaml.MappingNode {
		return nil
	}
	var merged, own []entry
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := resolveAlias(mapping.Content[i]), resolveAlias(mapping.Content[i+1])
		switch {
		case key.ShortTag() != "!!merge":
			own = append(own, entry{key, value})
		case value.Kind == yaml.SequenceNode:
			for _, item := range value.Content {
				merged = append(entries(resolveAlias(item)), merged...)
			}
		default:
			merged = entries(value)
		}
	}
	return append(merged, own...)
}

// checkEntryCount bounds mappings and lists, whose entries are compared with one another, and copied by basedOn.
func checkEntryCount(node *yaml.Node) error {
	const maxEntries = 1000
	count := len(node.Content)
	if node.Kind == yaml.MappingNode {
		count /= 2
	}
	if count > maxEntries {
		return fmt.Errorf("line %d: this has over %d entries; give only what differs from the built-in table", node.Line, maxEntries)
	}
	for _, child := range node.Content {
		if err := checkEntryCount(child); err != nil {
			return err
		}
	}
	return nil
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node.ShortTag() == "!!null"
}

// isBlank tells "key:" from "key: null".
func isBlank(node *yaml.Node) bool {
	return isNull(node) && node.Value == ""
}

package manifest

import (
	"encoding/json"
	"iter"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// pairs yields a mapping's keys and values, and nothing for any other node.
func pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if node == nil || node.Kind != yaml.MappingNode {
			return
		}
		for pair := range slices.Chunk(node.Content, 2) {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
}

// field returns the value at a path of keys, or nil.
func field(node *yaml.Node, path ...string) *yaml.Node {
	if len(path) == 0 {
		return node
	}
	for key, value := range pairs(node) {
		if key.Value == path[0] {
			return field(value, path[1:]...)
		}
	}
	return nil
}

// items returns those of the list at a path of keys.
func items(node *yaml.Node, path ...string) []*yaml.Node {
	if value := field(node, path...); value != nil && value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return nil
}

// scalar returns the text at a path of keys, or "".
func scalar(node *yaml.Node, path ...string) string {
	if value := field(node, path...); value != nil && value.Tag != yaml.NodeTagNull {
		return value.Value
	}
	return ""
}

// scalars returns the texts of the mapping at a path of keys.
func scalars(node *yaml.Node, path ...string) map[string]string {
	values := map[string]string{}
	for key, value := range pairs(field(node, path...)) {
		values[key.Value] = value.Value
	}
	return values
}

// walk visits a node and all beneath it. It follows no alias.
func walk(node *yaml.Node, visit func(*yaml.Node)) {
	visit(node)
	for _, child := range node.Content {
		walk(child, visit)
	}
}

// clone returns a copy that shares the node's children.
func clone(node *yaml.Node) *yaml.Node {
	out := *node
	out.Content = slices.Clone(node.Content)
	return &out
}

// restyle turns a node that was parsed from JSON into YAML as people write it.
func restyle(node *yaml.Node) {
	node.Style = 0
	// Kubernetes reads YAML 1.1, in which a bare "on" or "y" is no string.
	if node.Tag == yaml.NodeTagString && (node.Value == "<<" || slices.Contains(yaml11Trues, node.Value) || slices.Contains(yaml11Falses, node.Value)) {
		node.Style = yaml.DoubleQuotedStyle
	}
}

func stringNode(value string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: yaml.NodeTagString, Value: value}
	restyle(node)
	return node
}

func mappingOf(key string, value *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{stringNode(key), value}}
}

// nodeCache holds nodes by their JSON. Most pods get the same wiring, so thousands of them can share it.
type nodeCache map[string]*yaml.Node

// of goes through JSON, which has the field names and order that Kubernetes' types give. The node must not be changed.
func (c nodeCache) of(value any) (*yaml.Node, error) {
	data, err := json.Marshal(value)
	if node, ok := c[string(data)]; ok || err != nil {
		return node, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal(jsonAsYAML(data), &document); err != nil {
		return nil, err
	}
	walk(&document, func(node *yaml.Node) {
		restyle(node)
		node.Line, node.Column = 0, 0
	})
	c[string(data)] = document.Content[0]
	return document.Content[0], nil
}

package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// Apply edits the template by a JSON patch of "add" and "remove" operations. It adds the mappings that are missing on the way.
func (t Template) Apply(patch ...inject.Operation) error {
	for _, op := range patch {
		t.Object.document.edited = true
		if err := apply(t.node, op, t.Object.document.nodes); err != nil {
			return fmt.Errorf("%s: %w", t.Where(), err)
		}
	}
	return nil
}

// Annotate sets an annotation of the template.
func (t Template) Annotate(key, value string) error {
	return t.Apply(setMetadata("annotations", key, value))
}

func setMetadata(section, key, value string) inject.Operation {
	return inject.Operation{Op: "add", Path: Pointer("/metadata/"+section, key), Value: value}
}

// apply copies each node on its way down, since pods share the nodes that were added to them.
func apply(parent *yaml.Node, op inject.Operation, nodes nodeCache) error {
	steps := strings.Split(op.Path, "/")[1:]
	for _, step := range steps[:len(steps)-1] {
		i, found := indexOf(parent, step)
		switch mayAdd := op.Op == "add" && parent.Kind == yaml.MappingNode; {
		case mayAdd && (!found || parent.Content[i].Tag == yaml.NodeTagNull):
			if err := apply(parent, inject.Operation{Op: "add", Path: "/" + step, Value: struct{}{}}, nodes); err != nil {
				return err
			}
			i, _ = indexOf(parent, step)
		case !found:
			return fmt.Errorf("the pod has no parent for %s", op.Path)
		}
		parent.Content[i] = clone(parent.Content[i])
		parent = parent.Content[i]
	}
	last := steps[len(steps)-1]
	i, found := indexOf(parent, last)
	if op.Op == "remove" {
		if !found {
			return fmt.Errorf("the pod has no %s", op.Path)
		}
		parent.Content = slices.Delete(parent.Content, i+1-entryWidth(parent), i+1)
		return nil
	}
	if parent.Kind == yaml.ScalarNode {
		return fmt.Errorf("the pod has no parent for %s", op.Path)
	}
	value, err := nodes.of(op.Value)
	if err != nil {
		return err
	}
	if value.Kind != yaml.ScalarNode || len(parent.Content) == 0 || strings.Contains(value.Value, "\n") {
		parent.Style &^= yaml.FlowStyle
	}
	switch {
	case parent.Kind == yaml.SequenceNode:
		parent.Content = slices.Insert(parent.Content, i, value)
	case found:
		if value = clone(value); value.Kind == yaml.ScalarNode {
			value.LineComment = parent.Content[i].LineComment
		}
		parent.Content[i] = value
	default:
		parent.Content = append(parent.Content, stringNode(text.UnescapePointer(last)), value)
	}
	return nil
}

// indexOf returns where in a node's content a step of a JSON pointer leads, or the content's end.
func indexOf(parent *yaml.Node, step string) (_ int, found bool) {
	if i, err := strconv.Atoi(step); err == nil && parent.Kind == yaml.SequenceNode && i >= 0 && i < len(parent.Content) {
		return i, true
	}
	name := text.UnescapePointer(step)
	for i := 0; parent.Kind == yaml.MappingNode && i < len(parent.Content); i += 2 {
		if parent.Content[i].Value == name {
			return i + 1, true
		}
	}
	return len(parent.Content), false
}

// entryWidth is how many nodes of its content make one entry of a collection.
func entryWidth(node *yaml.Node) int {
	if node.Kind == yaml.MappingNode {
		return 2
	}
	return 1
}

package manifest

import (
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/internal/text"
)

// Pointer returns the JSON pointer to a key or an index below another pointer.
func Pointer[T ~string](parent string, step T) string {
	return parent + "/" + text.EscapePointer(string(step))
}

// ScratchCopy returns a copy of the template on which edits can be tried. They reach no output.
func (t Template) ScratchCopy() Template {
	t.node, t.Object.document = clone(t.node), new(*t.Object.document)
	return t
}

// Remove takes out what the JSON pointers lead to, and each list or mapping that this leaves empty. All of them
// are read against the template as it is before the call.
func (t Template) Remove(pointers ...string) {
	targets := map[string]bool{}
	for _, pointer := range pointers {
		for targets[pointer] = true; pointer != ""; {
			pointer = pointer[:strings.LastIndexByte(pointer, '/')]
			if _, known := targets[pointer]; !known {
				targets[pointer] = false
			}
		}
	}
	if len(targets) > 0 {
		t.node.Content, t.Object.document.edited = contentWithout(t.node, "", targets), true
	}
}

// contentWithout copies the nodes that it changes. targets has each pointer as true, and the way to it as false.
func contentWithout(node *yaml.Node, at string, targets map[string]bool) (kept []*yaml.Node) {
	width := entryWidth(node)
	for i := 0; i < len(node.Content); i += width {
		step, value := strconv.Itoa(i), node.Content[i+width-1]
		if node.Kind == yaml.MappingNode {
			step = node.Content[i].Value
		}
		pointer := Pointer(at, step)
		if isEnd, leadsOn := targets[pointer]; isEnd {
			continue
		} else if leadsOn && len(value.Content) > 0 {
			value = clone(value)
			if value.Content = contentWithout(value, pointer, targets); value.Content == nil {
				continue
			}
		}
		kept = append(append(kept, node.Content[i:i+width-1]...), value)
	}
	return kept
}

// Drop leaves the object out of the output. An item of a List stays.
func (o Object) Drop() {
	if o.node == o.document.root() {
		o.document.dropped = true
	}
}

// ValuesOfKey returns the texts that the object has under a key, at any depth.
func (o Object) ValuesOfKey(key string) (values []string) {
	o.walkMetadataAndSpec(func(node *yaml.Node) {
		if value := scalar(node, key); value != "" {
			values = append(values, value)
		}
	})
	slices.Sort(values)
	return slices.Compact(values)
}

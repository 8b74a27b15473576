package manifest

import (
	"bytes"
	"fmt"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// These hold for the whole input. They are far above a large chart's output with its CRDs.
const (
	maxBytes     = 32 << 20
	maxValues    = 1_500_000
	maxTemplates = 10_000
	maxDepth     = 200
	// Finding a key takes a look at each.
	maxKeys = 5000
)

// size is that of the files so far.
type size struct{ bytes, values int }

// add bounds what parsing can allocate, since nearly every value follows one of these separators.
func (s *size) add(f file) error {
	if s.bytes += len(f.text); s.bytes > maxBytes {
		return fmt.Errorf("%s: with this file the input is over %d MiB; give it in parts", f.name, maxBytes>>20)
	}
	for _, separator := range []string{",", ": ", ":\n", ":\r", "- ", "-\n", "-\r", "? ", "?\n", "?\r", "[", "{"} {
		s.values += bytes.Count(f.text, []byte(separator))
	}
	if s.values > maxValues {
		return fmt.Errorf("%s: with this file the input has over %d values; give it in parts", f.name, maxValues)
	}
	return nil
}

// budget is what the input may still grow to, with its aliases written out. Since it runs out, so does the walk over a bomb.
type budget struct {
	values, bytes, templates int
	// open holds the anchors that the walk is inside.
	open map[*yaml.Node]bool
}

func newBudget() *budget {
	return &budget{values: 2 * maxValues, bytes: 2 * maxBytes, templates: maxTemplates, open: map[*yaml.Node]bool{}}
}

func (b *budget) spend(d *Document, node *yaml.Node, depth int) error {
	b.values, b.bytes = b.values-1, b.bytes-len(node.Value)-len(node.HeadComment)-len(node.LineComment)-len(node.FootComment)-depth
	switch {
	case b.open[node.Alias]:
		return d.errorAt(node, "anchor %q contains itself; remove the alias", node.Value)
	case node.Kind == yaml.AliasNode:
		return b.spend(d, node.Alias, depth)
	case b.values < 0 || b.bytes < 0:
		return d.errorAt(node, "the input is too large with its aliases written out; use fewer")
	case depth > maxDepth:
		return d.errorAt(node, "this is nested more than %d deep, which no Kubernetes object is", maxDepth)
	case node.Kind == yaml.MappingNode && len(node.Content) > 2*maxKeys:
		return d.errorAt(node, "this mapping has over %d keys; leave the object out of the input", maxKeys)
	}
	if node.Anchor != "" {
		b.open[node] = true
		defer delete(b.open, node)
	}
	for _, child := range node.Content {
		if err := b.spend(d, child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// spendTemplates bounds the output, since wiring makes a small template many times larger.
func (b *budget) spendTemplates(d *Document) error {
	for _, o := range d.objects {
		if b.templates -= len(o.Templates()); b.templates < 0 {
			return fmt.Errorf("%s: with this the input has over %d pod templates; give it in parts", o.Where(), maxTemplates)
		}
	}
	return nil
}

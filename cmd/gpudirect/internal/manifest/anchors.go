package manifest

import (
	"bytes"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// KeepAnchors has Render write anchors and aliases again where the edits allow. Otherwise it writes them out.
func KeepAnchors(documents []*Document) {
	for _, d := range documents {
		d.keepsAnchors = true
	}
}

// anchors holds, for each anchor of the source that has been written again, what it stands for after the edits.
type anchors map[*yaml.Node]*yaml.Node

// restore returns the tree with the source's anchors, and with each alias and << that the edits have left true.
func (a anchors) restore(source, tree *yaml.Node) *yaml.Node {
	if source.Kind == yaml.AliasNode {
		if hasSameJSON(a[source.Alias], tree) {
			return source
		}
		return tree
	}
	out, written := clone(tree), positions(source)
	out.Anchor, out.Content = source.Anchor, nil
	merge, inherited := a.merge(source, tree)
	for entry := range slices.Chunk(tree.Content, entryWidth(tree)) {
		if _, isOwn := written[positionOf(entry[0])]; merge != nil && !isOwn && hasSameJSON(inherited[entry[0].Value], entry[1]) {
			continue
		}
		for _, child := range entry {
			if i, ok := written[positionOf(child)]; ok {
				child = a.restore(source.Content[i], child)
			}
			out.Content = append(out.Content, child)
		}
	}
	// It goes first, since to kubectl it wins over the keys above it.
	out.Content = slices.Concat(merge, out.Content)
	if source.Anchor != "" {
		a[source] = tree
	}
	return out
}

// merge returns a mapping's first << with what that brings now, or nil if it would bring back a key that was removed.
func (a anchors) merge(source, tree *yaml.Node) (entry []*yaml.Node, inherited map[string]*yaml.Node) {
	for key, value := range pairs(source) {
		if !isMerge(key) {
			continue
		}
		aliases, inherited := []*yaml.Node{value}, map[string]*yaml.Node{}
		if value.Kind == yaml.SequenceNode {
			aliases = value.Content
		}
		for _, alias := range slices.Backward(aliases) {
			if a[alias.Alias] == nil {
				return nil, nil
			}
			for k, v := range pairs(a[alias.Alias]) {
				if inherited[k.Value] = v; field(tree, k.Value) == nil {
					return nil, nil
				}
			}
		}
		return []*yaml.Node{key, value}, inherited
	}
	return nil, nil
}

func hasSameJSON(a, b *yaml.Node) bool {
	if a == nil {
		return false
	}
	one, errA := toJSON(a)
	other, errB := toJSON(b)
	return errA == nil && errB == nil && bytes.Equal(one, other)
}

// position tells which node of the source one of the tree comes from. An edit keeps it, and a new node has none.
type position struct{ line, column int }

func positionOf(node *yaml.Node) position { return position{node.Line, node.Column} }

// positions returns the index of each child.
func positions(parent *yaml.Node) map[position]int {
	at := make(map[position]int, len(parent.Content))
	for i, child := range parent.Content {
		at[positionOf(child)] = i
	}
	return at
}

package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

// The library that keeps comments is not the one that kubectl reads with. This file has kubectl's rules, and holds
// the one library to the other.

var errComplexKey = errors.New("a key must be a string, a number or a boolean; if this is a Helm template, render it first")

// expand returns a copy with aliases and merge keys written out and no key repeated, so that an edit changes one
// place only. It warns only if asked, since an alias leads to nodes that have had their warnings.
func (d *Document) expand(node *yaml.Node, warn bool) (_ *yaml.Node, err error) {
	if node.Kind == yaml.AliasNode {
		out, err := d.expand(node.Alias, false)
		if err == nil {
			out = clone(out)
			out.Line, out.Column = node.Line, node.Column
		}
		return out, err
	}
	// Most nodes are such scalars, and an edit only ever replaces one.
	if node.Kind == yaml.ScalarNode && node.Anchor == "" && node.Tag != yaml.MergeTag && node.Style&yaml.TaggedStyle == 0 {
		return node, nil
	}
	out := *node
	out.Anchor, out.Content = "", make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		if out.Content[i], err = d.expand(child, warn); err != nil {
			return nil, err
		}
	}
	switch {
	case node.Kind == yaml.MappingNode:
		out.Content, err = d.merge(node, out.Content, warn)
	case node.Tag == yaml.MergeTag:
		// Where it does not merge it is a string, and must stay one wherever an alias puts it.
		out.Tag, out.Style = yaml.NodeTagString, yaml.DoubleQuotedStyle
	case node.Style&yaml.TaggedStyle != 0 && node.Kind == yaml.ScalarNode:
		if _, err := kubectlValue(node); err != nil {
			return nil, d.errorAt(node, "%s; correct the value, or remove its tag", strings.TrimPrefix(err.Error(), "yaml: "))
		}
	}
	return &out, err
}

// merge settles a mapping's expanded content. To kubectl the last word wins, whether a key or a << says it.
func (d *Document) merge(mapping *yaml.Node, content []*yaml.Node, warn bool) ([]*yaml.Node, error) {
	type entry struct {
		key, value *yaml.Node
		// by is the key of the mapping itself that brought the entry.
		by *yaml.Node
	}
	var entries []entry
	last := map[string]int{}
	add := func(name string, e entry) {
		if i, repeated := last[name]; repeated {
			if lost := entries[i]; warn && !isMerge(lost.by) {
				d.edited = true
				fix := "remove one"
				if isMerge(e.by) {
					fix = "to keep it, put the << ahead of it"
				}
				d.findings.Add(Place{File: d.filename, Line: lost.by.Line},
					*finding.RepeatedKey.Cause("%s is given again on line %d, which wins", text.Quote(lost.key.Value), e.by.Line).Fix("%s", fix))
			}
			entries[i].key = nil
		}
		last[name], entries = len(entries), append(entries, e)
	}
	for i := 0; i < len(content); i += 2 {
		by, key, value := mapping.Content[i], content[i], content[i+1]
		if !isMerge(by) {
			if key.Kind != yaml.ScalarNode || key.Tag == yaml.NodeTagNull {
				return nil, d.errorAt(by, "%w", errComplexKey)
			}
			add(jsonKey(key), entry{key, value, by})
			continue
		}
		sources := []*yaml.Node{value}
		if mapping.Content[i+1].Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for _, source := range sources {
			if source.Kind != yaml.MappingNode {
				return nil, d.errorAt(by, "<< takes a mapping, or a list of mappings")
			}
			for k, v := range pairs(source) {
				// Within one list, the first wins.
				name := jsonKey(k)
				if at, ok := last[name]; !ok || entries[at].by != by {
					add(name, entry{k, v, by})
				}
			}
		}
	}
	content = content[:0]
	for _, e := range entries {
		if e.key != nil {
			content = append(content, e.key, e.value)
		}
	}
	return content, nil
}

func isMerge(key *yaml.Node) bool { return key.Tag == yaml.MergeTag && key.Value == "<<" }

// jsonKey returns what a key becomes in JSON.
func jsonKey(key *yaml.Node) string {
	name, _ := kubectlValue(key)
	switch name := name.(type) {
	case string:
		return name
	case float64:
		return fmt.Sprintf("%g", float32(name))
	}
	return fmt.Sprint(name)
}

// The booleans of YAML 1.1 that 1.2 takes for strings.
var (
	yaml11Trues  = []string{"y", "Y", "yes", "Yes", "YES", "on", "On", "ON"}
	yaml11Falses = []string{"n", "N", "no", "No", "NO", "off", "Off", "OFF"}
)

// kubectlValue returns what an expanded node is to kubectl.
func kubectlValue(node *yaml.Node) (value any, err error) {
	switch mayBeBoolean := node.Style == 0 || node.Tag == yaml.NodeTagBool; {
	case node.Kind == yaml.DocumentNode:
		return kubectlValue(node.Content[0])
	case node.Kind == yaml.MappingNode:
		values := make(map[string]any, len(node.Content)/2)
		for key, child := range pairs(node) {
			if values[jsonKey(key)], err = kubectlValue(child); err != nil {
				return nil, err
			}
		}
		return values, nil
	case node.Kind == yaml.SequenceNode:
		values := make([]any, len(node.Content))
		for i, child := range node.Content {
			if values[i], err = kubectlValue(child); err != nil {
				return nil, err
			}
		}
		return values, nil
	case mayBeBoolean && (slices.Contains(yaml11Trues, node.Value) || slices.Contains(yaml11Falses, node.Value)):
		return slices.Contains(yaml11Trues, node.Value), nil
	case node.Tag == yaml.NodeTagString || node.Tag == "!!timestamp":
		return node.Value, nil
	}
	return value, node.Decode(&value)
}

// toJSON returns what kubectl would send for an expanded node.
func toJSON(node *yaml.Node) ([]byte, error) {
	value, err := kubectlValue(node)
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// requireKubectlAgrees returns an error unless kubectl reads the text as the node.
func requireKubectlAgrees(data []byte, node *yaml.Node) error {
	theirs, err := kubeyaml.YAMLToJSON(data)
	if err != nil {
		return fmt.Errorf("kubectl cannot read this: %w", err)
	}
	ours, err := toJSON(node)
	if err != nil || bytes.Equal(ours, theirs) {
		return err
	}
	same := 0
	for same < min(len(ours), len(theirs)) && ours[same] == theirs[same] {
		same++
	}
	around := func(data []byte) []byte { return data[max(same-30, 0):min(same+20, len(data))] }
	return fmt.Errorf("kubectl reads `%s` where gpudirect has `%s`", around(theirs), around(ours))
}

package manifest

import (
	"errors"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

const separator = "---\n"

// Rendered is the input's files before and after wiring. Both are as we format them, so they differ only
// by the wiring.
type Rendered []renderedFile

type renderedFile struct {
	name          string
	before, after []string
}

func (r *Rendered) add(d *Document, result *yaml.Node) error {
	options := &yaml.EncoderOptions{SeqIndent: d.indent}
	before, errBefore := yaml.MarshalWithOptions(untagMergeKeys(d.node), options)
	after, errAfter := yaml.MarshalWithOptions(result, options)
	if len(*r) == 0 || (*r)[len(*r)-1].name != d.filename {
		*r = append(*r, renderedFile{name: d.filename})
	}
	file := &(*r)[len(*r)-1]
	file.before, file.after = append(file.before, string(before)), append(file.after, string(after))
	return errors.Join(errBefore, errAfter)
}

// untagMergeKeys stops the encoder from writing "<<" as "!!merge <<".
func untagMergeKeys(node *yaml.Node) *yaml.Node {
	if node.Tag == yaml.MergeTag {
		node.Tag = ""
	}
	for _, child := range node.Content {
		untagMergeKeys(child)
	}
	return node
}

// YAML returns every document, wired.
func (r Rendered) YAML() string {
	var documents []string
	for _, file := range r {
		documents = append(documents, file.after...)
	}
	return strings.Join(documents, separator)
}

// Diff returns a unified diff for each file that changed.
func (r Rendered) Diff() string {
	var diff strings.Builder
	for _, file := range r {
		diff.WriteString(udiff.Unified(file.name, file.name+" (wired)", strings.Join(file.before, separator), strings.Join(file.after, separator)))
	}
	return diff.String()
}

package manifest

import (
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

const separator = "---\n"

// Rendered is the input's files before and after their edits. A document is as it was written, if its edits can be made
// in its text. Otherwise it is as we format it on both sides, so that they differ only by the edits.
type Rendered []renderedFile

type renderedFile struct {
	name    string
	written []byte
	pieces  []piece
}

// Render writes the documents. It fails rather than write what kubectl would read otherwise.
func Render(documents []*Document) (r Rendered, _ error) {
	begun := false
	for i, d := range documents {
		pieces, err := d.render()
		if err != nil {
			return nil, d.errorAt(d.root(), "this cannot be written again with the same meaning: %v; write that value in a plainer way", err)
		}
		if i == 0 || documents[i-1].filename != d.filename {
			r, begun = append(r, renderedFile{d.filename, d.wholeFile, pieces}), false
		} else {
			file, between := &r[len(r)-1], piece{before: separator}
			if begun && !d.dropped {
				between.after = separator
			}
			file.pieces = append(append(file.pieces, between), pieces...)
		}
		begun = begun || !d.dropped
	}
	return r, nil
}

// render puts what a document needs ahead of it, or after it if it is a List, which may hold their Namespace.
func (d *Document) render() (pieces []piece, err error) {
	if d.dropped {
		return []piece{{before: string(d.text)}}, nil
	}
	if !d.edited && len(d.generated) == 0 {
		return []piece{{string(d.text), string(d.text)}}, nil
	}
	e := encoder{d.indent}
	if text, ok := d.spliced(); ok {
		pieces = []piece{{string(d.text), text}}
	} else if pieces, err = e.pieces(d.source, d.tree); err != nil {
		return nil, err
	}
	var generated []piece
	for _, node := range d.generated {
		p, err := e.piece(&yaml.Node{}, node)
		if err != nil {
			return nil, err
		}
		if field(d.root(), "items") != nil {
			pieces = append(pieces, piece{after: separator + p.after})
		} else {
			generated = append(generated, piece{after: p.after + separator})
		}
	}
	return slices.Concat(generated, pieces), nil
}

// YAML returns every document, with its edits.
func (r Rendered) YAML() string {
	var files []string
	for _, file := range r {
		files = append(files, joinAfter(file.pieces))
	}
	return strings.Join(files, separator)
}

// LinesSaved returns how many lines fewer the edits leave. Formatting does not count.
func (r Rendered) LinesSaved() (lines int) {
	for _, file := range r {
		for _, p := range file.pieces {
			lines += strings.Count(p.before, "\n") - strings.Count(p.after, "\n")
		}
	}
	return lines
}

func joinAfter(pieces []piece) string {
	texts := make([]string, len(pieces))
	for i, p := range pieces {
		texts[i] = p.after
	}
	return strings.Join(texts, "")
}

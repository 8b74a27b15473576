package manifest

import (
	"cmp"
	"fmt"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

// Place is where in the input something was found. It is empty for the input as a whole.
type Place struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	// Object is the kind and name of the object there, if there is one.
	Object string `json:"object,omitempty"`
}

func (p Place) String() string {
	if p.File == "" {
		return ""
	}
	return strings.TrimSuffix(fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Object), ": ")
}

func (o Object) place(node *yaml.Node) Place {
	return Place{o.document.filename, node.Line, o.String()}
}

// Place returns where the template is.
func (t Template) Place() Place { return t.Object.place(t.node) }

// Finding is one with its place.
type Finding struct {
	finding.Finding
	Place Place `json:"place"`
}

// Findings are those of an input, in the order in which they were found.
type Findings []Finding

// Add adds findings of one place.
func (f *Findings) Add(place Place, findings ...finding.Finding) {
	for _, found := range findings {
		*f = append(*f, Finding{found, place})
	}
}

// Messages returns a line for each finding of a severity, however many places share it.
func (f Findings) Messages(severity finding.Severity) (messages []string) {
	var firsts Findings
	others, seen := map[finding.Finding][]string{}, map[Finding]bool{}
	for _, found := range f {
		if found.Severity != severity || seen[found] {
			continue
		}
		seen[found] = true
		if places, shared := others[found.Finding]; shared {
			others[found.Finding] = append(places, Place{File: found.Place.File, Line: found.Place.Line}.String())
		} else {
			firsts, others[found.Finding] = append(firsts, found), nil
		}
	}
	for _, first := range firsts {
		message := first.String()
		if severity == finding.Refusal {
			message = cmp.Or(first.Place.String(), "the input") + " is refused: " + message
		} else if first.Place != (Place{}) {
			message = first.Place.String() + ": " + message
		}
		if places := others[first.Finding]; len(places) > 0 {
			message += " (also at " + text.List(places, 10) + ")"
		}
		messages = append(messages, message)
	}
	return messages
}

// ReadingFindings returns what was found in the text of the documents, such as a repeated key.
func ReadingFindings(documents []*Document) (findings Findings) {
	for _, d := range documents {
		findings = append(findings, d.findings...)
	}
	return findings
}

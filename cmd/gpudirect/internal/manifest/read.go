// Package manifest reads and edits the pods in YAML files, keeping their meaning, comments and key order.
//
// Read gives documents, whose Objects have Templates. A template is edited with Apply, and Render writes the result.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

// Document is one YAML document, or one JSON object, of a file.
type Document struct {
	filename string
	// wholeFile is the text that the part is cut from.
	wholeFile []byte
	part
	indent yaml.SequenceIndentStyle
	// source is the document as it was written. tree is as kubectl reads it, and takes the edits.
	source, tree *yaml.Node
	// edited is set once the text no longer stands for the tree.
	edited bool
	// dropped leaves it out of the output.
	dropped      bool
	keepsAnchors bool
	objects      []Object
	// optIn is the value that OptIn gave, for pods that have no template here.
	optIn string
	// nodes is shared by all the documents of the input.
	nodes nodeCache
	// generated holds new objects that the document depends on.
	generated []*yaml.Node
	// findings are about the text.
	findings Findings
}

func (d *Document) root() *yaml.Node { return d.tree.Content[0] }

func (d *Document) errorAt(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", d.filename, node.Line, fmt.Errorf(format, args...))
}

// FromObject returns an object that was read from a cluster, as a document.
func FromObject(object *unstructured.Unstructured) ([]*Document, error) {
	object = object.DeepCopy()
	object.SetManagedFields(nil)
	data, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return Read([]string{"-"}, bytes.NewReader(data))
}

// Read parses files and folders. The name "-" is stdin.
func Read(paths []string, stdin io.Reader) (documents []*Document, _ error) {
	var l loader
	for _, path := range paths {
		if err := l.load(path, stdin); err != nil {
			return nil, err
		}
	}
	budget, nodes := newBudget(), nodeCache{}
	for _, f := range l.files {
		parsed, err := f.parse(budget, nodes)
		if errors.Is(err, errNoManifest) {
			l.leftOut = append(l.leftOut, f.name)
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, parsed...)
	}
	if len(documents) == 0 && len(l.leftOut) > 0 {
		return nil, fmt.Errorf("no file holds a Kubernetes object (%s); if this is a Helm chart or a kustomization, render it and pass that with -f -", text.List(l.leftOut, 3))
	} else if len(documents) == 0 {
		return nil, errors.New("the input is empty; give a manifest with a pod or a workload")
	}
	if slices.Sort(l.leftOut); len(l.leftOut) > 0 {
		documents[0].findings.Add(Place{}, *finding.FileLeftOut.Cause("these files hold no Kubernetes object, and are left out: %s", text.List(l.leftOut, 10)).
			Fix("if one should, name it with -f to see what is wrong"))
	}
	return documents, nil
}

var (
	errNoManifest = errors.New("no manifest")
	codeFence     = regexp.MustCompile("(?m)^```")
	slashComment  = regexp.MustCompile(`(?m)^\s*//`)
	kindAtTheTop  = regexp.MustCompile(`(?m)^kind:|^\s*"kind":`)
)

func (f file) parse(budget *budget, nodes nodeCache) (documents []*Document, _ error) {
	parts, isJSON := splitJSON(f.text)
	if !isJSON {
		parts = splitYAML(f.text)
	}
	indent := yaml.SequenceIndentStyle(yaml.DeriveSeqIndentStyle(string(f.text)))
	for _, part := range parts {
		d := &Document{filename: f.name, wholeFile: f.text, part: part, indent: indent, edited: isJSON, nodes: nodes}
		if err := d.parse(); err != nil {
			// A broken manifest must not go unnoticed, but a Helm template is none yet.
			if f.inFolder && (!kindAtTheTop.Match(f.text) || bytes.Contains(f.text, []byte("{{"))) {
				return nil, errNoManifest
			}
			return nil, err
		}
		if d.source != nil {
			documents = append(documents, d)
		}
	}
	// One object makes the file a manifest, and all its documents must then be objects.
	if f.inFolder && !slices.ContainsFunc(documents, func(d *Document) bool { return isAPIObject(d.source.Content[0]) }) {
		return nil, errNoManifest
	}
	for _, d := range documents {
		if err := d.resolve(budget); err != nil {
			if f.inFolder && bytes.Contains(d.text, []byte("{{")) && errors.Is(err, errComplexKey) {
				return nil, errNoManifest
			}
			return nil, err
		}
	}
	return documents, nil
}

// isAPIObject tells an object from a chart's values, and from a tool's settings, such as a kustomization or a kubeconfig.
func isAPIObject(node *yaml.Node) bool {
	has := func(key string) bool { return field(node, key) != nil }
	return has("apiVersion") && has("kind") && (has("metadata") || has("items") || has("<<")) &&
		!strings.HasPrefix(scalar(node, "apiVersion"), "kustomize.config.k8s.io/")
}

// parse leaves the source nil if the document is empty.
func (d *Document) parse() error {
	node, err := parseOne(d.text)
	if err != nil {
		// The library counts lines from the start of what it is given.
		_, err = parseOne(append(bytes.Repeat([]byte("\n"), d.lines), d.text...))
		switch err = text.YAMLError(d.filename, err); {
		case bytes.ContainsRune(d.text, '\u00a0'):
			return fmt.Errorf("%w; the document has no-break spaces, as text copied from a web page does, so replace them with spaces", err)
		case codeFence.Match(d.text):
			return fmt.Errorf("%w; the document has a Markdown code fence, so remove the lines that start with ```", err)
		case slashComment.Match(d.text):
			return fmt.Errorf("%w; neither JSON nor YAML has // comments, so remove any", err)
		}
		return err
	}
	if len(node.Content) > 0 && node.Content[0].ShortTag() != yaml.NodeTagNull {
		d.source = node
		walk(node, func(n *yaml.Node) { n.Line += d.lines })
		if d.isJSON {
			walk(node, restyle)
		}
	}
	return nil
}

func parseOne(data []byte) (*yaml.Node, error) {
	decoder, node := yaml.NewDecoder(bytes.NewReader(data)), &yaml.Node{}
	err := decoder.Decode(node)
	if err == nil {
		// Whatever follows would be lost.
		if err = decoder.Decode(&yaml.Node{}); err == nil {
			err = errors.New("a document starts within a line; put each --- on a line of its own")
		}
	}
	if errors.Is(err, io.EOF) {
		return node, nil
	}
	return nil, err
}

// resolve works out the tree and its objects.
func (d *Document) resolve(budget *budget) (err error) {
	if err := budget.spend(d, d.source, 0); err != nil {
		return err
	}
	if d.tree, err = d.expand(d.source, true); err != nil {
		return err
	}
	if field(d.root(), "kind") == nil {
		return d.errorAt(d.root(), "this is not a Kubernetes object: it has no kind")
	}
	// JSON has only one reading.
	if !d.isJSON {
		if err := requireKubectlAgrees(d.text, d.tree); err != nil {
			return d.errorAt(d.root(), "%v; write that value in a plainer way", err)
		}
	}
	d.objects = d.objectsIn(d.root(), Object{})
	return budget.spendTemplates(d)
}

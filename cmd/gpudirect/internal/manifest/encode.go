package manifest

import (
	"crypto/rand"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// piece is some whole lines of a document, before and after its edits.
type piece struct{ before, after string }

// pieceSize is how many nodes the YAML library gets at once. It keeps a kilobyte or so for each until it is done.
var pieceSize = 2000

// placeholder stands for a piece within its parent's text. No input can guess it.
var placeholder = "x" + rand.Text()

// encoder writes a document in pieces, so that neither writing nor comparing it ever takes much of it at once.
type encoder struct{ indent yaml.SequenceIndentStyle }

func (e encoder) pieces(source, tree *yaml.Node) (pieces []piece, _ error) {
	if tree.Kind == yaml.ScalarNode || !isLarge(tree) {
		p, err := e.piece(source, tree)
		return []piece{p}, err
	}
	if source.Kind == yaml.AliasNode {
		pieces, err := e.pieces(tree, tree)
		return []piece{{"*" + source.Value + "\n", joinAfter(pieces)}}, err
	}
	// Write the node with placeholders for its collections, then each of those in its place.
	source, tree = clone(source), clone(tree)
	source.Style, tree.Style = source.Style&^yaml.FlowStyle, tree.Style&^yaml.FlowStyle
	written := positions(source)
	var children [][2]detached
	for i, child := range tree.Content {
		if j, ok := written[positionOf(child)]; ok && len(child.Content) > 0 && source.Content[j].Kind != yaml.ScalarNode {
			large := isLarge(child)
			children = append(children, [2]detached{detachChild(source, j, large), detachChild(tree, i, large)})
		}
	}
	rest, err := e.piece(source, tree)
	if err != nil {
		return nil, err
	}
	for _, c := range children {
		inner, err := e.pieces(c[0].body, c[1].body)
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, piece{
			c[0].fill(&rest.before, inner, func(p *piece) *string { return &p.before }),
			c[1].fill(&rest.after, inner, func(p *piece) *string { return &p.after }),
		})
		pieces = append(pieces, inner...)
	}
	return append(pieces, rest), nil
}

func isLarge(node *yaml.Node) bool { return sizeOf(node) > pieceSize }

func sizeOf(node *yaml.Node) (size int) {
	walk(node, func(*yaml.Node) { size++ })
	return size
}

// detached is a node that was taken out of its parent, and the text that stands for it there.
type detached struct {
	body *yaml.Node
	mark string
}

// detachChild leaves a placeholder of the child's own kind, with its anchor and comments, so that the library lays it out alike.
func detachChild(parent *yaml.Node, i int, large bool) detached {
	child := parent.Content[i]
	body, stub, word := *child, *child, stringNode(placeholder)
	body.HeadComment, body.LineComment, body.FootComment = "", "", ""
	parent.Content[i] = &stub
	if child.Kind == yaml.AliasNode || (child.Style&yaml.FlowStyle != 0 && !large) {
		stub.Kind, stub.Style, stub.Tag, stub.Value, stub.Anchor, stub.Content = word.Kind, 0, word.Tag, placeholder, "", nil
		return detached{&body, placeholder}
	}
	body.Anchor, body.Tag, body.Style = "", "", 0
	stub.Style, stub.LineComment = stub.Style&^yaml.FlowStyle, ""
	if stub.Content = []*yaml.Node{word}; child.Kind == yaml.SequenceNode {
		return detached{&body, "- " + placeholder}
	}
	stub.Content = append(stub.Content, word)
	return detached{&body, placeholder + ": " + placeholder}
}

// fill indents one side of the pieces to where their placeholder is in rest. It takes the lines up to the placeholder off rest, and returns them.
func (c detached) fill(rest *string, pieces []piece, side func(*piece) *string) (ahead string) {
	ahead, behind, _ := strings.Cut(*rest, c.mark)
	start := strings.LastIndexByte(ahead, '\n') + 1
	ahead, prefix := ahead[:start], ahead[start:]
	comment, behind, _ := strings.Cut(behind, "\n")
	*rest = behind

	margin := strings.Repeat(" ", len(prefix))
	var last *string
	for i := range pieces {
		var indented strings.Builder
		for line := range strings.Lines(*side(&pieces[i])) {
			if last = side(&pieces[i]); line != "\n" {
				indented.WriteString(prefix)
				prefix = margin
			}
			indented.WriteString(line)
		}
		*side(&pieces[i]) = indented.String()
	}
	if comment != "" {
		*last = strings.TrimSuffix(*last, "\n") + comment + "\n"
	}
	return ahead
}

// piece writes a small node, and reads it back as kubectl would. The library misplaces some comments so badly that
// they change the meaning, so a second try has none within brackets or at the end of a line, and no block scalars.
func (e encoder) piece(source, tree *yaml.Node) (_ piece, err error) {
	var before, after []byte
	for _, withoutComments := range []bool{false, true} {
		options := &yaml.EncoderOptions{SeqIndent: e.indent}
		if before, err = yaml.MarshalWithOptions(encodable(source, withoutComments, false), options); err != nil {
			continue
		}
		if after, err = yaml.MarshalWithOptions(encodable(tree, withoutComments, false), options); err != nil {
			continue
		}
		if err = requireKubectlAgrees(after, tree); err == nil {
			break
		}
	}
	return piece{string(before), string(after)}, err
}

// encodable returns a copy without the forms that the library is known to write wrongly.
func encodable(node *yaml.Node, withoutComments, inFlow bool) *yaml.Node {
	out := clone(node)
	if withoutComments {
		out.LineComment = ""
	}
	if withoutComments && (inFlow || node.Style&yaml.FlowStyle != 0) {
		out.HeadComment, out.FootComment = "", ""
	}
	for i, child := range node.Content {
		out.Content[i] = encodable(child, withoutComments, inFlow || node.Style&yaml.FlowStyle != 0)
	}
	multiline := strings.Contains(node.Value, "\n")
	block := multiline || node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0
	switch tagged := node.Style & yaml.TaggedStyle; {
	case node.Kind != yaml.ScalarNode:
	case node.Tag == yaml.MergeTag:
		out.Tag = "" // It would write "!!merge <<".
	case node.Tag == yaml.NodeTagNull && node.Value == "" && inFlow:
		out.Value = "null" // It would write ''.
	case strings.ContainsAny(node.Value, "\u0085\u2028\u2029"), block && (withoutComments || !fitsABlock(node.Value)):
		out.Style = tagged | yaml.DoubleQuotedStyle
	case multiline && node.Style&yaml.FoldedStyle != 0:
		out.Style = tagged | yaml.LiteralStyle // It would add a line break before each indented line.
	}
	return out
}

// fitsABlock rules out a start that needs an indentation indicator that the library gets wrong, and an end that
// would take in the blank lines after it.
func fitsABlock(value string) bool {
	return !strings.HasPrefix(value, "\t") && !strings.HasPrefix(value, "\n") && !strings.HasSuffix(value, "\n\n")
}

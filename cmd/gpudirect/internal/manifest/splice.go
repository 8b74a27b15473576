package manifest

import (
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// maxSpliced is the size, in nodes, up to which a document is edited in its own text. It must be read back whole.
var maxSpliced = 20_000

// splicer makes a document's edits in its text, so that every other line stays as it was written.
type splicer struct {
	encoder
	lines []string
	// first is the number of the first line within its file.
	first int
}

// spliced returns the document's text with its edits. It is not ok if kubectl would read that otherwise than the tree.
func (d *Document) spliced() (_ string, ok bool) {
	if d.isJSON || sizeOf(d.tree) > maxSpliced {
		return "", false
	}
	s := splicer{encoder{d.indent}, slices.Collect(strings.Lines(string(d.text))), d.lines + 1}
	source, edited := d.source.Content[0], d.root()
	if d.keepsAnchors {
		edited = anchors{}.restore(source, edited)
	}
	lines, ok := s.collection(source, edited, 0, len(s.lines))
	text := strings.Join(lines, "")
	return text, ok && requireKubectlAgrees([]byte(text), d.tree) == nil
}

// entry is where one of a collection's entries is written, by the indexes of lines.
type entry struct {
	nodes []*yaml.Node
	// Its comments start at head, and it at body. The blank lines and comments from tail to end are not its own.
	head, body, tail, end int
}

// entries finds those of a collection in block style between two lines, and their margin. It finds none in any other node.
func (s splicer) entries(node *yaml.Node, from, to int) (all []entry, margin int) {
	if node.Style&yaml.FlowStyle != 0 {
		return nil, 0
	}
	for nodes := range slices.Chunk(node.Content, entryWidth(node)) {
		body, column := nodes[0].Line-s.first, nodes[0].Column-1
		if body < from || body >= to || column > len(s.lines[body]) {
			return nil, 0
		}
		if node.Kind == yaml.SequenceNode {
			column = strings.LastIndexByte(s.lines[body][:column], '-')
		}
		if column < 0 || (all != nil && column != margin) || strings.Trim(s.lines[body][:column], " -") != "" {
			return nil, 0
		}
		head := body
		for head > from && strings.HasPrefix(s.lines[head-1], strings.Repeat(" ", column)+"#") {
			head--
		}
		all, margin, from = append(all, entry{nodes: nodes, head: head, body: body}), column, body+1
	}
	for i := range slices.Backward(all) {
		e := &all[i]
		for e.tail, e.end = to, to; e.tail > e.body+1 && isBetweenEntries(s.lines[e.tail-1], margin); {
			e.tail--
		}
		to = e.head
	}
	return all, margin
}

// isBetweenEntries reports whether a line is blank, or a comment that is too far left to be within an entry.
func isBetweenEntries(line string, margin int) bool {
	content := strings.TrimLeft(line, " ")
	return content == "\n" || (strings.HasPrefix(content, "#") && len(line)-len(content) <= margin)
}

// collection returns the lines that replace those in which the source is written.
func (s splicer) collection(source, edited *yaml.Node, from, to int) (out []string, ok bool) {
	entries, margin := s.entries(source, from, to)
	if len(entries) == 0 || len(edited.Content) == 0 || source.Kind != edited.Kind || source.Anchor != edited.Anchor {
		return nil, false
	}
	written, stays := map[position]int{}, positions(edited)
	for i, e := range entries {
		written[positionOf(e.nodes[0])] = i
	}
	// The first entry may share its line with the dash of a list around it.
	first, last := entries[0], entries[len(entries)-1]
	lead, indent := s.lines[first.body][:margin], strings.Repeat(" ", margin)
	out = slices.Clone(s.lines[from:first.head])
	for nodes := range slices.Chunk(edited.Content, entryWidth(edited)) {
		i, isOld := written[positionOf(nodes[0])]
		var lines []string
		if ok = false; isOld {
			out = append(out, s.lines[entries[i].head:entries[i].body]...)
			lines, ok = s.entry(entries[i], nodes)
		}
		if !ok {
			if lines, ok = s.reencode(edited.Kind, nodes, indent); !ok {
				return nil, false
			}
		}
		out, lead = append(append(out, lead+lines[0][margin:]), lines[1:]...), indent
		// What follows it, and any removed entries after it, keeps its place. What follows the last comes at the end.
		for next := i + 1; isOld && next < len(entries); next++ {
			out = appendGap(out, s.lines[entries[next-1].tail:entries[next-1].end], next > i+1)
			if _, isKept := stays[positionOf(entries[next].nodes[0])]; isKept {
				break
			}
		}
	}
	return append(out, s.lines[last.tail:to]...), true
}

// appendGap does not double a blank line where the entry between two has gone.
func appendGap(out, gap []string, afterRemoval bool) []string {
	for afterRemoval && len(gap) > 0 && gap[0] == "\n" && out[len(out)-1] == "\n" {
		gap = gap[1:]
	}
	return append(out, gap...)
}

// entry returns the lines of one that the source has, unless it must be written anew.
func (s splicer) entry(e entry, edited []*yaml.Node) (_ []string, ok bool) {
	value := len(edited) - 1
	switch {
	case slices.EqualFunc(e.nodes, edited, isWrittenAlike):
		return s.lines[e.body:e.tail], true
	case slices.EqualFunc(e.nodes[:value], edited[:value], isWrittenAlike):
		return s.collection(e.nodes[value], edited[value], e.body, e.tail)
	}
	return nil, false
}

func isWrittenAlike(a, b *yaml.Node) bool {
	return a == b || (a.Kind == b.Kind && a.Value == b.Value && a.Style == b.Style && a.Anchor == b.Anchor &&
		slices.EqualFunc(a.Content, b.Content, isWrittenAlike))
}

// reencode writes an entry without the comments around it, which stay in the text.
func (s splicer) reencode(kind yaml.Kind, nodes []*yaml.Node, indent string) (lines []string, ok bool) {
	parent := encodable(&yaml.Node{Kind: kind, Content: nodes}, false, false)
	for _, node := range parent.Content {
		node.HeadComment, node.FootComment = "", ""
	}
	text, err := yaml.MarshalWithOptions(parent, &yaml.EncoderOptions{SeqIndent: s.indent})
	for line := range strings.Lines(string(text)) {
		if line != "\n" {
			line = indent + line
		}
		lines = append(lines, line)
	}
	return lines, err == nil && len(lines) > 0 && lines[0] != "\n"
}

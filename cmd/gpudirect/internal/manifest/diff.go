package manifest

import (
	"fmt"
	"strings"

	"github.com/sergi/go-diff/diffmatchpatch"
)

// contextLines is how many lines are shown on each side of a change.
const contextLines = 3

// Diff returns a unified diff for each file that changed. The label follows the new file's name, as in "wired".
func (r Rendered) Diff(label string) string {
	differ := diffmatchpatch.New()
	differ.DiffTimeout = 0 // With a limit, the result would depend on the machine.
	var out strings.Builder
	for _, file := range r {
		h := hunks{out: &out, header: fmt.Sprintf("--- %s\n+++ %[1]s (%s)\n", file.name, label)}
		lines := aligner{to: h.add, rest: string(file.written)}
		// Comparing piece by piece keeps the time in proportion to the file.
		for _, p := range file.pieces {
			if p.before == p.after {
				lines.add(diffmatchpatch.DiffEqual, p.before)
				continue
			}
			before, after, texts := differ.DiffLinesToRunes(p.before, p.after)
			for _, run := range differ.DiffCharsToLines(differ.DiffMainRunes(before, after, false), texts) {
				lines.add(run.Type, run.Text)
			}
		}
		h.add(diffmatchpatch.DiffEqual, lines.rest)
		h.flush()
	}
	return out.String()
}

// aligner gives a diff the lines of the file as it was written, with the blank lines and the spacing that formatting
// drops, so that patch can apply it. From where the two differ by more, as in indentation, it passes ours on.
type aligner struct {
	to func(diffmatchpatch.Operation, string)
	// rest is what has not been passed on of the file.
	rest string
}

func (a *aligner) add(op diffmatchpatch.Operation, text string) {
	for line := range strings.Lines(text) {
		if op != diffmatchpatch.DiffInsert && a.rest != "" {
			line = a.written(line)
		}
		a.to(op, line)
	}
}

// written returns the file's own form of our next line, or "" if formatting added that.
func (a *aligner) written(line string) string {
	for next := range strings.Lines(a.rest) {
		if next == line || withoutInnerSpaces(next) == withoutInnerSpaces(line) {
			a.rest = a.rest[len(next):]
			return strings.TrimSuffix(next, "\n") + "\n"
		}
		if line == "\n" {
			return ""
		}
		if trimmed := strings.TrimSpace(next); trimmed != "" && trimmed[0] != '#' && !strings.HasPrefix(next, "---") {
			break
		}
		a.to(diffmatchpatch.DiffEqual, next)
		a.rest = a.rest[len(next):]
	}
	a.rest = ""
	return line
}

func withoutInnerSpaces(line string) string {
	content := strings.TrimLeft(line, " -")
	return line[:len(line)-len(content)] + strings.Join(strings.Fields(content), "")
}

// hunks writes one file's lines in the unified format.
type hunks struct {
	out    *strings.Builder
	header string
	// body is the open hunk up to its last change, and same the unchanged lines since.
	body strings.Builder
	same []string
	// old and new place the open hunk in the two files.
	old, new span
}

type span struct{ skipped, lines int }

func (s span) String() string { return fmt.Sprintf("%d,%d", s.skipped+min(s.lines, 1), s.lines) }

func (h *hunks) add(op diffmatchpatch.Operation, text string) {
	for line := range strings.Lines(text) {
		if op == diffmatchpatch.DiffEqual {
			h.same = append(h.same, line)
			continue
		}
		if h.body.Len() == 0 || len(h.same) > 2*contextLines {
			h.flush()
			skip := max(len(h.same)-contextLines, 0)
			h.same, h.old.skipped, h.new.skipped = h.same[skip:], h.old.skipped+skip, h.new.skipped+skip
		}
		h.keep(len(h.same))
		if op == diffmatchpatch.DiffDelete {
			h.body.WriteString("-" + line)
			h.old.lines++
		} else {
			h.body.WriteString("+" + line)
			h.new.lines++
		}
	}
}

// keep moves unchanged lines into the open hunk.
func (h *hunks) keep(count int) {
	for _, line := range h.same[:count] {
		h.body.WriteString(" " + line)
	}
	h.same, h.old.lines, h.new.lines = h.same[count:], h.old.lines+count, h.new.lines+count
}

func (h *hunks) flush() {
	if h.body.Len() == 0 {
		return
	}
	h.keep(min(len(h.same), contextLines))
	fmt.Fprintf(h.out, "%s@@ -%s +%s @@\n%s", h.header, h.old, h.new, &h.body)
	h.header, h.old, h.new = "", span{skipped: h.old.skipped + h.old.lines}, span{skipped: h.new.skipped + h.new.lines}
	h.body.Reset()
}

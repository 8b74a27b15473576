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
		// Comparing piece by piece keeps the time in proportion to the file.
		for _, p := range file.pieces {
			if p.before == p.after {
				h.add(diffmatchpatch.DiffEqual, p.before)
				continue
			}
			before, after, lines := differ.DiffLinesToRunes(p.before, p.after)
			for _, run := range differ.DiffCharsToLines(differ.DiffMainRunes(before, after, false), lines) {
				h.add(run.Type, run.Text)
			}
		}
		h.flush()
	}
	return out.String()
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

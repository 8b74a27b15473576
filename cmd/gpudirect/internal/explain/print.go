package explain

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// WriteTable writes the report for a terminal.
func (r *Report) WriteTable(w io.Writer) {
	out := printer{w, r.Width}
	for _, workload := range r.Workloads {
		workload.write(out)
	}
	r.writeFindings(out)
	if len(r.Forbidden) > 0 {
		out.paragraph("? ", "You may not read "+strings.Join(slices.Sorted(slices.Values(r.Forbidden)), ", ")+".")
		out.paragraph("  → ", "reasons and findings that depend on those are left out. Ask for that access to see them")
	}
	for _, unseen := range r.Unseen {
		out.paragraph("? ", unseen)
	}
	if r.Cluster == "" {
		out.row("No cluster was asked. Add --cluster to go by one's nodes, Networks, GPUPools, installers and queues.")
	} else {
		out.row("Read from the cluster at " + r.Cluster + ".")
	}
}

func (w *Workload) write(out printer) {
	if w.Place != "" {
		out.row(w.Place)
	} else {
		phases := list.Map(list.SortedKeys(w.Pods), func(phase corev1.PodPhase) string { return fmt.Sprint(w.Pods[phase], " ", phase) })
		if w.podsUnseen {
			phases = []string{"its pods could not be read"}
		} else if len(phases) == 0 {
			phases = []string{"no pods"}
		}
		out.row(fmt.Sprintf("%s in namespace %s: %s", w.title, w.Namespace, strings.Join(phases, ", ")))
	}
	out.row()
	if len(w.Wirings) == 0 {
		out.row("Its pods cannot be told from it.")
		out.row()
	}
	for _, wiring := range w.Wirings {
		wiring.write(out)
	}
	for _, wait := range w.Waits {
		out.row(wait.heading())
		widest := 0
		for _, d := range wait.Details {
			widest = max(widest, len(d.From))
		}
		for _, d := range wait.Details {
			out.paragraph(fmt.Sprintf("  %-*s   ", widest, d.From), live.ShortenSchedulerMessage(d.Message))
		}
		if wait.Fix != "" {
			out.paragraph("  → ", wait.Fix)
		}
		out.row()
	}
	if w.Logs != nil {
		out.paragraph("", w.Logs.String())
		out.row()
	}
}

func (w *Wiring) write(out printer) {
	out.row(w.heading())
	for _, c := range w.Choices {
		why, values := c.Why, strings.Split(compactRanges(c.Value), ", ")
		if c.From != "" {
			why += " (" + c.From + ")"
		}
		if c.Name == "placement" && strings.Contains(c.Value, "=") {
			// Labels are too wide for the column.
			out.row("  "+c.Name, text.Count(len(values), "label"), why)
			for _, label := range values {
				out.row("", "", "  "+label)
			}
			continue
		}
		out.row("  "+c.Name, compactRanges(c.Value), why)
		if c.NewPod != "" {
			out.row("", "", "≠ a new pod would get "+compactRanges(c.NewPod))
		} else if c.NewJob != "" {
			out.row("", "", "≠ a new job would get "+compactRanges(c.NewJob))
		}
	}
	out.row()
}

func (w *Wiring) heading() string {
	heading, verb := text.Count(w.Pods, "pod"), "would be"
	if w.Pods == 0 {
		heading = "Any pods"
	}
	if len(w.Templates) > 0 {
		heading += " of " + text.List(w.Templates, 5)
	}
	if w.Exist && w.Pods == 1 {
		verb = "was"
	} else if w.Exist {
		verb = "were"
	}
	switch w.State {
	case Unknown:
		heading += " may or may not be wired"
	case LeftAlone, Audited:
		heading += " " + verb + " left alone"
	default:
		heading += " " + verb + " " + string(w.State)
	}
	return strings.TrimSuffix(heading+": "+w.Note, ": ")
}

func (w *Wait) heading() string {
	what := map[WaitTarget]string{
		ForResume: "to be resumed", ForQueue: "in queue " + w.Name, ForAdmission: "to be created, which the API server refuses",
		ForGate: "behind the scheduling gate " + w.Name, ForPool: "behind the gate for GPUPool " + w.Name, ForNode: "for a node", ForContainer: "for containers to start",
	}[w.For]
	if w.Name != "" && w.For == ForNode {
		what += " of GPUPool " + w.Name
	} else if w.Name != "" && w.For == ForContainer {
		what = "for container " + w.Name
	}
	if w.Pods == 1 {
		return "1 pod waits " + what
	}
	return fmt.Sprintf("%d pods wait %s", w.Pods, what)
}

func (r *Report) writeFindings(out printer) {
	if len(r.Findings) == 0 {
		out.row("No findings.")
		out.row()
	}
	hasSeveralPlaces := len(r.Workloads) != 1 || slices.ContainsFunc(r.Workloads[0].Wirings, func(w *Wiring) bool { return len(w.Templates) > 0 })
	for _, f := range r.Findings {
		mark, earlier := "! ", ""
		if f.Fatal {
			mark = "✗ "
		} else if f.FromEvent {
			earlier = ", when a pod was created"
		}
		out.paragraph(mark, string(f.Code)+earlier+": "+strings.TrimSuffix(f.Cause, " ["+string(f.Code)+"]"))
		if f.Fix != "" {
			out.paragraph("  → ", f.Fix)
		}
		if (hasSeveralPlaces && len(f.Places) > 0) || (f.Severity == finding.Failure && len(f.Places) > 1) {
			out.paragraph("  in ", text.List(f.Places, 3))
		}
		out.row()
	}
}

// printer is where a report goes. Its width is 0 if lines may be of any length.
type printer struct {
	io.Writer
	width int
}

// row writes a line of cells.
func (s printer) row(cells ...string) {
	fmt.Fprintln(s, strings.Join(list.Map(cells, text.OneLine), "\t"))
}

// paragraph writes words after a prefix, and indents further lines to match.
func (s printer) paragraph(prefix, words string) {
	line, indent := prefix, strings.Repeat(" ", utf8.RuneCountInString(prefix))
	for i, word := range strings.Fields(words) {
		switch {
		case i == 0:
			line += word
		case s.width > 0 && utf8.RuneCountInString(line+word) >= s.width:
			s.row(line)
			line = indent + word
		default:
			line += " " + word
		}
	}
	s.row(line)
}

// compactRanges writes numbered Networks as the networks annotation takes them.
func compactRanges(value string) string {
	return strings.Join(text.Ranges(strings.Split(value, ",")), ",")
}

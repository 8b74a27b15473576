package explain

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// WriteTable writes the report for a terminal.
func (r *Report) WriteTable(w io.Writer) {
	for _, workload := range r.Workloads {
		workload.write(w)
	}
	r.writeFindings(w)
	if len(r.Forbidden) > 0 {
		row(w, "? You may not read "+strings.Join(slices.Sorted(slices.Values(r.Forbidden)), ", ")+".")
		row(w, "  → reasons and findings that depend on those are left out. Ask for that access to see them")
	}
	for _, unseen := range r.Unseen {
		row(w, "? "+unseen)
	}
	if r.Cluster == "" {
		row(w, "No cluster was asked. Add --cluster to go by one's nodes, Networks, GPUPools, installers and queues.")
	} else {
		row(w, "Read from the cluster at "+r.Cluster+".")
	}
}

func (w *Workload) write(out io.Writer) {
	if w.Place != "" {
		row(out, w.Place)
	} else {
		phases := list.Map(list.SortedKeys(w.Pods), func(phase corev1.PodPhase) string { return fmt.Sprint(w.Pods[phase], " ", phase) })
		if len(phases) == 0 {
			phases = []string{"no pods"}
		}
		row(out, fmt.Sprintf("%s in namespace %s: %s", w.title, w.Namespace, strings.Join(phases, ", ")))
	}
	row(out)
	for _, wiring := range w.Wirings {
		wiring.write(out)
	}
	for _, wait := range w.Waits {
		row(out, wait.heading())
		for _, d := range wait.Details {
			row(out, "  "+d.From, d.Message)
		}
		if wait.Fix != "" {
			row(out, "  → "+wait.Fix)
		}
		row(out)
	}
}

func (w *Wiring) write(out io.Writer) {
	row(out, w.heading())
	for _, c := range w.Choices {
		why, values := c.Why, strings.Split(shorten(c.Value), ", ")
		if c.From != "" {
			why += " (" + c.From + ")"
		}
		if c.Name == "placement" && strings.Contains(c.Value, "=") {
			// Labels are too wide for the column.
			row(out, "  "+c.Name, text.Count(len(values), "label"), why)
			for _, label := range values {
				row(out, "", "", "  "+label)
			}
			continue
		}
		row(out, "  "+c.Name, shorten(c.Value), why)
		if c.NewPod != "" {
			row(out, "", "", "≠ a new pod would get "+shorten(c.NewPod))
		} else if c.NewJob != "" {
			row(out, "", "", "≠ a new job would get "+shorten(c.NewJob))
		}
	}
	row(out)
}

func (w *Wiring) heading() string {
	heading, verb := text.Count(w.Pods, "pod"), "would be"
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
	what := map[Obstacle]string{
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

func (r *Report) writeFindings(w io.Writer) {
	if len(r.Findings) == 0 {
		row(w, "No findings.")
	}
	hasSeveralPlaces := len(r.Workloads) != 1 || slices.ContainsFunc(r.Workloads[0].Wirings, func(w *Wiring) bool { return len(w.Templates) > 0 })
	for _, f := range r.Findings {
		mark, earlier := "! ", ""
		if f.Fatal {
			mark = "✗ "
		} else if f.FromEvent {
			earlier = ", when a pod was created"
		}
		row(w, mark+string(f.Code)+earlier+": "+strings.TrimSuffix(f.Cause, " ["+string(f.Code)+"]"))
		if f.Fix != "" {
			row(w, "  → "+f.Fix)
		}
		if hasSeveralPlaces && len(f.Places) > 0 {
			row(w, "  in "+text.List(f.Places, 3))
		}
		row(w)
	}
}

// row writes a line of cells.
func row(w io.Writer, cells ...string) {
	fmt.Fprintln(w, strings.Join(list.Map(cells, text.OneLine), "\t"))
}

// shorten writes numbered Networks as the networks annotation takes them, such as vpc[1-8].
func shorten(value string) string {
	names := strings.Split(value, ",")
	var parts []string
	for len(names) > 0 {
		prefix := strings.TrimRight(names[0], "0123456789")
		first, err := strconv.Atoi(names[0][len(prefix):])
		run := 0
		for err == nil && run < len(names) && names[run] == prefix+strconv.Itoa(first+run) {
			run++
		}
		if run < 3 {
			parts, names = append(parts, names[0]), names[1:]
		} else {
			parts, names = append(parts, fmt.Sprintf("%s[%d-%d]", prefix, first, first+run-1)), names[run:]
		}
	}
	return strings.Join(parts, ",")
}

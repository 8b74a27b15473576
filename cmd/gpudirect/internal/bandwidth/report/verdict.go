// Package report shows the results of `gpudirect bandwidth`: in a terminal, and as a page of Markdown.
package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

var statusSymbols = map[nccl.Status]string{nccl.Passed: "✓", nccl.Failed: "✗", nccl.Unknown: "?"}

// Verdict shows one test.
type Verdict struct{ nccl.Verdict }

// WriteTable writes what ran, the curve, and the verdict with its reasons.
func (v Verdict) WriteTable(w io.Writer) {
	if v.Ranks > 0 {
		fmt.Fprintf(w, "Machine:\t%s\n", cmp.Or(v.Machine, "unknown"))
		fmt.Fprintf(w, "Ranks:\t%d of %s, on %s\n", v.Ranks, cmp.Or(v.GPU, "unknown GPUs"), text.List(v.Hosts, 4))
		fmt.Fprintf(w, "Transport:\t%s\n\n", cmp.Or(v.Transport, "unknown"))
	}
	if len(v.Curve) > 0 {
		writeCurve(w, v.Curve, v.Floor)
		fmt.Fprintln(w)
	}
	fmt.Fprintf(w, "%s %s%s\n", statusSymbols[v.Status], headline(v.Status), bandwidthText(v.Verdict))
	writeFindings(w, v.Findings)
}

func headline(status nccl.Status) string {
	return map[nccl.Status]string{nccl.Passed: "Passed", nccl.Failed: "Failed", nccl.Unknown: "Cannot tell"}[status]
}

func bandwidthText(v nccl.Verdict) string {
	if v.BusBandwidth == nil {
		return ""
	}
	counted := list.Filter(v.Curve, func(p nccl.Point) bool { return nccl.CountsForFloor(p.Bytes) })
	first, last := formatSize(counted[0].Bytes), formatSize(counted[len(counted)-1].Bytes)
	sizes := "from " + first + " to " + last
	if first == last {
		sizes = "at " + first
	}
	bandwidthText := fmt.Sprintf(": %.2f GB/s %s", *v.BusBandwidth, sizes)
	if v.Floor > 0 {
		bandwidthText += fmt.Sprint(", where the floor is ", v.Floor)
	}
	return bandwidthText
}

func writeFindings(w io.Writer, findings []finding.Finding) {
	for _, f := range findings {
		fmt.Fprintf(w, "  %s [%s]\n  → %s\n", collapseSpace(f.Cause), f.Code, f.Fix)
	}
}

// collapseSpace is for a server's message, which can hold line breaks and tabs.
func collapseSpace(message string) string {
	return strings.Join(strings.Fields(text.OneLine(message)), " ")
}

// writeCurve draws a bar for each size, and the floor as a line across the sizes that it is for.
func writeCurve(w io.Writer, curve []nccl.Point, floor int) {
	const width, maxRows = 48, 40
	scale := max(float64(floor), 0.01)
	for _, p := range curve {
		scale = max(scale, p.BusBandwidth)
	}
	cells := func(bandwidth float64) int { return int(math.Round(bandwidth / scale * width)) }
	fmt.Fprintf(w, "%9s  %7s  %s\n", "SIZE", "GB/s", "BUS BANDWIDTH")
	// A sweep in small steps is thinned out, from the largest size down.
	every, marked := (len(curve)+maxRows-1)/maxRows, false
	for i := (len(curve) - 1) % every; i < len(curve); i += every {
		p := curve[i]
		bar := []rune(strings.Repeat("█", cells(p.BusBandwidth)) + strings.Repeat(" ", width+1-cells(p.BusBandwidth)))
		if floor > 0 && nccl.CountsForFloor(p.Bytes) {
			bar[cells(float64(floor))], marked = '│', true
		}
		fmt.Fprintln(w, strings.TrimRight(fmt.Sprintf("%9s  %7.2f  %s", formatSize(p.Bytes), p.BusBandwidth, string(bar)), " "))
	}
	if marked {
		fmt.Fprintf(w, "%*s╯\n", 20+cells(float64(floor)), fmt.Sprint("floor ", floor, " "))
	}
}

func formatSize(bytes int64) string {
	amount, units := float64(bytes), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; amount >= 1000 && len(units) > 1; units = units[1:] {
		amount /= 1024
	}
	return fmt.Sprintf("%.3g %s", amount, units[0])
}

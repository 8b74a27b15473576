package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// Plan shows what a run will start.
type Plan struct{ *bandwidth.Plan }

// WriteTable writes a paragraph for each group of nodes.
func (p Plan) WriteTable(w io.Writer) {
	for _, g := range p.Groups {
		pairs := max(len(g.Nodes)/2, 1)
		fmt.Fprintf(w, "Test:\tall-gather on %s of %s; each pod takes all %d GPUs of its node\n", text.Count(pairs, "pair"), g.Machine, g.GPUs)
		if len(g.Nodes) > 0 {
			fmt.Fprintf(w, "Nodes:\t%s\n", text.List(g.Nodes, 8))
		} else {
			fmt.Fprintf(w, "Nodes:\tup to 2 new ones, since %s\n", collapseSpace(g.ScaleUpReason))
		}
		if g.GPUPool != "" {
			fmt.Fprintf(w, "GPUPool:\t%s\n", g.GPUPool)
		}
		fmt.Fprintf(w, "Wiring:\t%s, plugin %s (%s)\n", g.Stack, g.Release, cmp.Or(g.Plugin, "node"))
		fmt.Fprintf(w, "Image:\t%s\n", g.Image)
		if g.Floor > 0 {
			fmt.Fprintf(w, "Floor:\t%d GB/s\n", g.Floor)
		} else {
			fmt.Fprintln(w, "Floor:\tnone is published, so no figure can pass without --floor")
		}
		fmt.Fprintf(w, "Creates:\t%s, a Service and a Secret in namespace %s, until the test ends\n", text.Count(pairs+1, "Job"), p.Namespace)
		if p.Queue != "" {
			fmt.Fprintf(w, "Queue:\t%s\n", p.Queue)
		}
		fmt.Fprintln(w)
	}
	if len(p.Skipped) > 0 {
		fmt.Fprintf(w, "Left out: %s\n\n", text.List(list.Map(p.Skipped, func(s bandwidth.Skipped) string { return s.Node + " (" + collapseSpace(s.Reason) + ")" }), 5))
	}
	for _, warning := range p.Warnings {
		fmt.Fprintf(w, "warning: %s\n", collapseSpace(warning))
	}
}

// Result shows what a run found.
type Result struct{ *bandwidth.Result }

// WriteTable draws the curve of a single pair, and lists several.
func (r Result) WriteTable(w io.Writer) {
	if len(r.Pairs) == 1 {
		v := r.Pairs[0].Verdict
		// The pods' host names mean nothing to the reader.
		v.Hosts = r.Pairs[0].Nodes
		Verdict{v}.WriteTable(w)
	} else if len(r.Pairs) > 1 {
		r.writePairs(w)
		r.writeSummary(w)
	}
	for _, s := range r.Plan.Skipped {
		if s.Free {
			fmt.Fprintf(w, "%s %s was not tested: %s\n", statusSymbols[nccl.Unknown], s.Node, collapseSpace(s.Reason))
		}
	}
}

func (r Result) writePairs(w io.Writer) {
	const width = 24
	scale := 0.01
	for _, p := range r.Pairs {
		scale = max(scale, *cmp.Or(p.BusBandwidth, new(0.0)))
	}
	fmt.Fprintln(w, "ROUND\tNODES\tTRANSPORT\tFLOOR\tGB/s\t\tRESULT")
	for _, p := range r.Pairs {
		floor, figure, bar := "-", "-", ""
		if p.Floor > 0 {
			floor = fmt.Sprint(p.Floor)
		}
		if p.BusBandwidth != nil {
			figure, bar = fmt.Sprintf("%.2f", *p.BusBandwidth), strings.Repeat("█", int(*p.BusBandwidth/scale*width))
		}
		codes := list.Unique(list.Map(p.Findings, func(f finding.Finding) string { return string(f.Code) }))
		fmt.Fprintf(w, "%d\t%s\t%s\t%s\t%s\t%s\t%s %s\n", p.Round, cmp.Or(strings.Join(p.Nodes, " + "), "-"), cmp.Or(p.Transport, "-"),
			floor, figure, bar, statusSymbols[p.Status], cmp.Or(strings.Join(codes, ", "), string(p.Status)))
	}
	fmt.Fprintln(w)
}

func (r Result) writeSummary(w io.Writer) {
	summary := fmt.Sprintf("%d of %s passed", len(r.NodesWith(nccl.Passed)), text.Count(len(r.Nodes), "node"))
	if bad := r.NodesWith(nccl.Failed); len(bad) > 0 {
		summary += "; at fault: " + strings.Join(bad, ", ")
	}
	undecided := r.NodesWith(nccl.Unknown)
	if len(undecided) > 0 {
		summary += "; undecided: " + text.List(undecided, 8)
	}
	fmt.Fprintf(w, "%s %s: %s\n", statusSymbols[r.Status], headline(r.Status), summary)
	writeFindings(w, r.Findings)
	// One example of each kind says why nodes stayed undecided.
	shown := map[finding.Code]bool{}
	for _, p := range r.Pairs {
		for _, f := range p.Findings {
			if !shown[f.Code] && slices.ContainsFunc(p.Nodes, func(node string) bool { return slices.Contains(undecided, node) }) {
				shown[f.Code], f.Cause = true, strings.Join(p.Nodes, " + ")+": "+f.Cause
				writeFindings(w, []finding.Finding{f})
			}
		}
	}
}

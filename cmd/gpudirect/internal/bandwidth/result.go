package bandwidth

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/launch"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// Result is what a run found.
type Result struct {
	// Status is failed if any pair did, and otherwise unknown unless every free node has passed.
	Status nccl.Status `json:"status"`
	Plan   *Plan       `json:"plan"`
	Pairs  []*Pair     `json:"pairs"`
	Nodes  []Node      `json:"nodes"`
	// Findings are about the search. Each pair has its own.
	Findings []finding.Finding `json:"findings,omitempty"`
}

// Pair is one test.
type Pair struct {
	Round int      `json:"round"`
	Nodes []string `json:"nodes"`
	nccl.Verdict

	outcome *launch.Outcome
}

// Node has failed only if it did so beside one that passed.
type Node struct {
	Name   string      `json:"name"`
	Status nccl.Status `json:"status"`
}

func (p *Pair) hasFailed() bool { return p.Status == nccl.Failed }

// NodesWith returns the names of those with a status.
func (r *Result) NodesWith(status nccl.Status) []string {
	return list.Map(list.Filter(r.Nodes, func(n Node) bool { return n.Status == status }), func(n Node) string { return n.Name })
}

// addSearchFindings says what one group's failed pairs come to.
func (r *Result) addSearchFindings() {
	bad, good := r.NodesWith(nccl.Failed), r.NodesWith(nccl.Passed)
	failed := list.Filter(r.Pairs, (*Pair).hasFailed)
	for _, name := range bad {
		pair := list.Filter(failed, func(p *Pair) bool { return p.Nodes[0] == name })
		last := pair[len(pair)-1]
		why, _ := list.Find(last.Findings, func(f finding.Finding) bool { return f.Severity == finding.Failure })
		r.Findings = append(r.Findings, *finding.BadNode.Cause("%s failed beside %s, which had passed: %s", name, last.Nodes[1], why.Cause).
			Fix("keep jobs off it with `kubectl cordon %s`, and see %s in docs/troubleshooting.md", name, why.Code))
	}
	if len(good) == 0 && len(failed) > 0 {
		r.Findings = append(r.Findings, *finding.NoNodeNamed.Cause("no pair of %s passed, so none of them can be blamed", text.List(r.NodesWith(nccl.Unknown), 3)).
			Fix("look for a cause that they share, starting with `gpudirect check`"))
	}
	for _, pair := range failed {
		if list.All(pair.Nodes, func(name string) bool { return slices.Contains(good, name) }) {
			r.Findings = append(r.Findings, *finding.NoNodeNamed.Cause("%s and %s failed together, and each passed with another node", pair.Nodes[0], pair.Nodes[1]).
				Fix("the fault comes and goes, or lies between them, so test them again with --nodes %s", strings.Join(pair.Nodes, ",")))
		}
	}
}

// SaveLogs writes each container's log, which is gone from the cluster, to a file in a directory that exists.
func (r *Result) SaveLogs(dir string) error {
	for _, pair := range r.Pairs {
		for _, log := range pair.outcome.Logs {
			name := fmt.Sprintf("round%d_%s_%s.log", pair.Round, log.Node, log.Container)
			if log.HasResults {
				name = fmt.Sprintf("round%d_%s_results.log", pair.Round, strings.Join(pair.Nodes, "+"))
			}
			if err := os.WriteFile(filepath.Join(dir, name), []byte(log.Text), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

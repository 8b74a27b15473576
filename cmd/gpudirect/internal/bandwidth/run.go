package bandwidth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/launch"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/pairing"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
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

// Run tests the plan's groups side by side. With an error, the result is as far as it got.
func (t *Tester) Run(ctx context.Context, plan *Plan) (*Result, error) {
	results, errs := make([]Result, len(plan.Groups)), make([]error, len(plan.Groups))
	var testing sync.WaitGroup
	for i, g := range plan.Groups {
		testing.Go(func() { errs[i] = t.testGroup(ctx, g, &results[i]) })
	}
	testing.Wait()
	r := &Result{Status: nccl.Passed, Plan: plan, Pairs: []*Pair{}, Nodes: []Node{}}
	for _, part := range results {
		r.Pairs, r.Nodes, r.Findings = append(r.Pairs, part.Pairs...), append(r.Nodes, part.Nodes...), append(r.Findings, part.Findings...)
	}
	switch {
	case slices.ContainsFunc(r.Pairs, (*Pair).hasFailed):
		r.Status = nccl.Failed
	case len(r.Nodes) == 0 || len(r.NodesThat(nccl.Unknown)) > 0 || slices.ContainsFunc(plan.Skipped, func(s Skipped) bool { return s.Free }):
		r.Status = nccl.Unknown
	}
	// An interruption ends every group with the same error.
	return r, errors.Join(list.Unique(live.Causes(errs...))...)
}

func (p *Pair) hasFailed() bool { return p.Status == nccl.Failed }

// NodesThat returns the names of those with a status.
func (r *Result) NodesThat(status nccl.Status) []string {
	return list.Map(list.Filter(r.Nodes, func(n Node) bool { return n.Status == status }), func(n Node) string { return n.Name })
}

func (t *Tester) testGroup(ctx context.Context, g *Group, r *Result) error {
	round := 0
	test := func(pairs [][]string) (statuses []nccl.Status, _ error) {
		round++
		t.Launcher.Progress(fmt.Sprint("Round ", round), text.Count(len(pairs), "pair")+" of "+g.Machine)
		outcomes, err := t.Launcher.Run(ctx, g.spec, pairs)
		for _, o := range outcomes {
			pair := &Pair{Round: round, Nodes: o.Nodes, Verdict: t.judge(g, o), outcome: o}
			r.Pairs, statuses = append(r.Pairs, pair), append(statuses, pair.Status)
			t.Launcher.Progress(o.Title(), string(pair.Status))
		}
		return statuses, err
	}
	if len(g.Nodes) == 0 {
		_, err := test([][]string{nil})
		for _, pair := range r.Pairs {
			for _, name := range pair.Nodes {
				// One failed pair does not say which node is at fault.
				if pair.hasFailed() {
					r.Nodes = append(r.Nodes, Node{name, nccl.Unknown})
				} else {
					r.Nodes = append(r.Nodes, Node{name, pair.Status})
				}
			}
		}
		return err
	}
	statuses, err := pairing.Search(g.Nodes, func(pairs []pairing.Pair) ([]nccl.Status, error) {
		return test(list.Map(pairs, func(p pairing.Pair) []string { return p[:] }))
	})
	r.Nodes = list.Map(g.Nodes, func(name string) Node { return Node{name, statuses[name]} })
	if err == nil && len(g.Nodes) > 2 {
		r.conclude()
	}
	return err
}

// conclude says what one group's failed pairs come to.
func (r *Result) conclude() {
	bad, good := r.NodesThat(nccl.Failed), r.NodesThat(nccl.Passed)
	failed := list.Filter(r.Pairs, (*Pair).hasFailed)
	for _, name := range bad {
		pair := list.Filter(failed, func(p *Pair) bool { return p.Nodes[0] == name })
		last := pair[len(pair)-1]
		why, _ := list.Find(last.Findings, func(f finding.Finding) bool { return f.Severity == finding.Failure })
		r.Findings = append(r.Findings, *finding.BadNode.Cause("%s failed beside %s, which had passed: %s", name, last.Nodes[1], why.Cause).
			Fix("keep jobs off it with `kubectl cordon %s`, and see %s in docs/troubleshooting.md", name, why.Code))
	}
	if len(good) == 0 && len(failed) > 0 {
		r.Findings = append(r.Findings, *finding.NoNodeNamed.Cause("no pair of %s passed, so none of them can be blamed", text.List(r.NodesThat(nccl.Unknown), 3)).
			Fix("look for a cause that they share, starting with `gpudirect check`"))
	}
	for _, pair := range failed {
		if list.All(pair.Nodes, func(name string) bool { return slices.Contains(good, name) }) {
			r.Findings = append(r.Findings, *finding.NoNodeNamed.Cause("%s and %s failed together, and each passed with another node", pair.Nodes[0], pair.Nodes[1]).
				Fix("the fault comes and goes, or lies between them, so test them again with --nodes %s", strings.Join(pair.Nodes, ",")))
		}
	}
}

// Label records on each node that passed or failed that it did.
func (t *Tester) Label(ctx context.Context, r *Result) (err error) {
	for _, n := range r.Nodes {
		if n.Status != nccl.Unknown {
			patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, v1alpha1.BandwidthLabel, n.Status))
			err = cmp.Or(err, client.IgnoreNotFound(t.Cluster.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name}}, patch)))
		}
	}
	return err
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

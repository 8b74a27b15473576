package bandwidth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/pairing"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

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
	case len(r.Nodes) == 0 || len(r.NodesWith(nccl.Unknown)) > 0 || slices.ContainsFunc(plan.Skipped, func(s Skipped) bool { return s.Free }):
		r.Status = nccl.Unknown
	}
	// An interruption ends every group with the same error.
	return r, errors.Join(list.Unique(live.SplitErrors(errs...))...)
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
				status := pair.Status
				if pair.hasFailed() {
					status = nccl.Unknown // One failed pair does not say which node is at fault.
				}
				r.Nodes = append(r.Nodes, Node{name, status})
			}
		}
		return err
	}
	statuses, err := pairing.Search(g.Nodes, func(pairs []pairing.Pair) ([]nccl.Status, error) {
		return test(list.Map(pairs, func(p pairing.Pair) []string { return p[:] }))
	})
	r.Nodes = list.Map(g.Nodes, func(name string) Node { return Node{name, statuses[name]} })
	if err == nil && len(g.Nodes) > 2 {
		r.addSearchFindings()
	}
	return err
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

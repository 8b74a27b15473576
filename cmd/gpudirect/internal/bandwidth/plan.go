// Package bandwidth measures the GPU fabric: it chooses the nodes, has them tested in pairs, and judges what came back.
package bandwidth

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/launch"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

// Options say what to test. Machine, Pool, Class and Nodes each narrow the nodes.
type Options struct {
	Namespace, Queue string
	Machine          *machineconfig.Machine
	// Pool is a GPUPool, or else a GKE node pool.
	Pool, Class string
	Nodes       []string
	// All tests every free node, and not one pair.
	All bool
	// Tolerate holds the keys of taints.
	Tolerate []string
	// Image and Floor replace the table's.
	Image string
	Floor int
}

// Tester tests one cluster.
type Tester struct {
	Options
	Cluster  *live.Snapshot
	Table    *machineconfig.Table
	Launcher *launch.Launcher
}

// Plan is what a run will start.
type Plan struct {
	Namespace string   `json:"namespace"`
	Queue     string   `json:"queue,omitempty"`
	Groups    []*Group `json:"groups"`
	// Skipped are nodes of the kind that was asked for, which are left out.
	Skipped []Skipped `json:"skipped,omitempty"`
	// Warnings are those that admission gave the test's pods.
	Warnings []string `json:"warnings,omitempty"`
}

// Group is nodes that can be paired with each other.
type Group struct {
	Machine string `json:"machine"`
	Stack   string `json:"stack"`
	Release string `json:"release,omitempty"`
	// Plugin says where the NCCL plugin comes from, if not from the node.
	Plugin  string `json:"plugin,omitempty"`
	GPUPool string `json:"gpuPool,omitempty"`
	Image   string `json:"image"`
	GPUs    int    `json:"gpusPerNode"`
	Floor   int    `json:"floor,omitempty"`
	// Nodes is empty where the scheduler chooses two. ScaleUpReason then says why nodes may be added.
	Nodes         []string `json:"nodes,omitempty"`
	ScaleUpReason string   `json:"growth,omitempty"`

	spec launch.Spec
	// wired is a pod as the dry run admitted it. It is nil if GKE turned it away only because its pool is not built yet.
	wired *corev1.Pod
}

// Skipped is a node that is not tested.
type Skipped struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
	// Free is set if the node is idle and sound, and still could not be tested.
	Free bool `json:"free,omitempty"`
}

// MayScaleUp reports whether the run may add nodes, which costs money.
func (p *Plan) MayScaleUp() bool {
	return slices.ContainsFunc(p.Groups, func(g *Group) bool { return g.ScaleUpReason != "" })
}

// Plan changes nothing. It sends a pod for each group through admission, as a dry run.
func (t *Tester) Plan(ctx context.Context) (*Plan, error) {
	p := &planner{Tester: t, plan: &Plan{Namespace: t.Namespace, Queue: t.Queue}}
	if t.Queue != "" {
		// A user of a queue may not be allowed to read it.
		if _, err := kueue.From(t.Cluster).GPUFlavors(ctx, t.Namespace, t.Queue); kube.IsAbsent(err) {
			return nil, fmt.Errorf("queue %s cannot admit the test: %w; install Kueue and create the queue, or correct --queue and -n", t.Queue, err)
		}
	}
	if err := p.resolvePool(); err != nil {
		return nil, err
	}
	nodes, listErr := p.candidates(ctx)
	err := p.refuseClaimsOnly(nodes)
	switch {
	case err != nil:
	case len(t.Nodes) == 0 && !t.All:
		err = p.planOnePair(ctx, nodes, listErr)
	case listErr != nil:
		err = fmt.Errorf("%w; to choose nodes, you must be allowed to list them and all pods", listErr)
	case len(t.Nodes) > 0:
		err = p.planNamed(ctx, nodes)
	default:
		err = p.planAll(ctx, nodes)
	}
	if err != nil {
		return nil, err
	}
	return p.plan, nil
}

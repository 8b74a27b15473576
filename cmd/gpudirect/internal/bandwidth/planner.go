package bandwidth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/launch"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

type planner struct {
	*Tester
	plan *Plan
	// gpuPool is the one that Pool names, and poolLabels are those of the pool's nodes.
	gpuPool    *v1alpha1.GPUPool
	poolLabels map[string]string
}

func (p *planner) resolvePool() error {
	if p.Pool == "" {
		return nil
	}
	if p.gpuPool = p.gpuPoolNamed(p.Pool); p.gpuPool != nil {
		if p.gpuPool.Status.Wiring == nil {
			return fmt.Errorf("GPUPool %s cannot take pods yet; see `kubectl get gpupool %[1]s -o wide`", p.Pool)
		}
		p.poolLabels = p.gpuPool.Status.Wiring.NodeSelector
		return nil
	}
	p.poolLabels = map[string]string{facts.NodePoolLabel: p.Pool}
	known := list.Map(p.Cluster.Pools.Items, func(pool v1alpha1.GPUPool) string { return pool.Name })
	for _, node := range p.Cluster.Nodes.Items {
		known = append(known, node.Labels[facts.NodePoolLabel])
	}
	// With no nodes, a node pool leaves no trace in the cluster.
	if known = list.Filter(known, func(name string) bool { return name != "" }); !slices.Contains(known, p.Pool) && p.Machine == nil {
		return fmt.Errorf("no GPUPool and no node's pool is called %s (%s); for a node pool at zero nodes, also pass --machine-type", text.Quote(p.Pool), text.Suggest(p.Pool, known))
	}
	return nil
}

func (t *Tester) gpuPoolNamed(name string) *v1alpha1.GPUPool {
	if pool, found := list.Find(t.Cluster.Pools.Items, func(pool v1alpha1.GPUPool) bool { return pool.Name == name }); found {
		return &pool
	}
	return nil
}

func (p *planner) planAll(ctx context.Context, nodes []*node) error {
	var refusal error
	for _, peers := range groupPeers(nodes) {
		g, err := p.groupAvailable(ctx, peers)
		refusal = cmp.Or(refusal, err)
		for _, n := range peers {
			switch {
			case n.unavailableReason != "":
				p.plan.Skipped = append(p.plan.Skipped, Skipped{n.Name, n.unavailableReason, false})
			case err != nil:
				p.plan.Skipped = append(p.plan.Skipped, Skipped{n.Name, err.Error(), true})
			case g == nil:
				p.plan.Skipped = append(p.plan.Skipped, Skipped{n.Name, "no other node of its pool and zone is free", true})
			}
		}
		if g != nil {
			p.plan.Groups = append(p.plan.Groups, g)
		}
	}
	if len(p.plan.Groups) > 0 {
		return nil
	}
	return cmp.Or(refusal, fmt.Errorf("no two GPUDirect nodes of one pool are free%s; wait for them, or leave out --all to test one pair on new nodes", describeUnavailable(nodes)))
}

func (p *planner) planNamed(ctx context.Context, nodes []*node) error {
	var named []*node
	for _, name := range list.Unique(p.Nodes) {
		n, found := list.Find(nodes, func(n *node) bool { return n.Name == name })
		if !found {
			return fmt.Errorf("%s is not a GPUDirect node of the kind asked for; %s", text.Quote(name), text.Suggest(name, list.Map(nodes, (*node).GetName)))
		}
		if named = append(named, n); n.machine != named[0].machine {
			return fmt.Errorf("%s is %s and %s is %s; name nodes of one machine", named[0].Name, named[0].machine.Name, n.Name, n.machine.Name)
		}
	}
	peers := named
	if len(named) == 1 {
		peers = append(peers, list.Filter(nodes, func(n *node) bool { return n != named[0] && n.peerKey() == named[0].peerKey() })...)
	}
	g, err := p.groupAvailable(ctx, peers)
	switch blocked := describeUnavailable(named); {
	case err != nil:
		return err
	case blocked != "":
		return fmt.Errorf("not every named node can be tested%s; free it, or allow its taint with --tolerate KEY", blocked)
	case g == nil:
		return fmt.Errorf("no other node of the pool and zone of %s is free%s; name a partner too", named[0].Name, describeUnavailable(peers))
	}
	g.Nodes, p.plan.Groups = g.Nodes[:max(len(named), 2)], []*Group{g}
	return nil
}

// planOnePair takes two free nodes if there are any, since that cannot make a pool grow.
func (p *planner) planOnePair(ctx context.Context, nodes []*node, listErr error) error {
	var scaleUpReason string
	switch {
	case p.Queue != "":
		scaleUpReason = "the queue chooses the nodes"
	case listErr != nil:
		scaleUpReason = "it is not known which nodes are free (" + listErr.Error() + ")"
	default:
		var refusal error
		for _, peers := range groupPeers(nodes) {
			g, err := p.groupAvailable(ctx, peers)
			if refusal = cmp.Or(refusal, err); g != nil {
				g.Nodes, p.plan.Groups = g.Nodes[:2], []*Group{g}
				return nil
			}
		}
		if refusal != nil {
			return refusal
		}
		scaleUpReason = "no two of its nodes in one pool are free" + describeUnavailable(nodes)
	}
	machines, err := p.possibleMachines(nodes)
	for _, m := range machines {
		spec := p.spec(m)
		if p.Machine != nil || (p.Class == "" && p.gpuPool == nil) {
			spec.Annotations[v1alpha1.MachineTypeAnnotation] = m.Name
		}
		g, refusal := p.admit(ctx, spec, m, nil)
		if err = cmp.Or(err, refusal); refusal == nil {
			g.ScaleUpReason, p.plan.Groups = scaleUpReason, []*Group{g}
			return nil
		}
	}
	return err
}

// possibleMachines returns one, except for a class with no nodes. Only the webhook can tell that one's
// machine, and only for a pod that asks for the right number of GPUs, so then there is one with each number.
func (p *planner) possibleMachines(nodes []*node) ([]*machineconfig.Machine, error) {
	if p.Machine != nil {
		return []*machineconfig.Machine{p.Machine}, nil
	}
	machines := list.Map(nodes, func(n *node) *machineconfig.Machine { return n.machine })
	if p.Class != "" {
		all := list.Filter(p.Table.SortedMachines(), func(m *machineconfig.Machine) bool { return m.Stack != "" })
		slices.Reverse(all)
		return append(list.Unique(machines), slices.CompactFunc(all, func(a, b *machineconfig.Machine) bool { return a.GPUs == b.GPUs })...), nil
	}
	for _, pool := range p.Cluster.Pools.Items {
		if m, err := p.Table.Machine(pool.Spec.MachineType); err == nil && m.Stack != "" && (p.Pool == "" || p.Pool == pool.Name) {
			machines = append(machines, m)
		}
	}
	switch machines = list.Unique(machines); len(machines) {
	case 0:
		return nil, errors.New("no such node or GPUPool has a GPUDirect machine; for a node pool at zero nodes, pass --machine-type or --class")
	case 1:
		return machines, nil
	}
	return nil, fmt.Errorf("the cluster has %s; choose with --machine-type or --pool", text.List(list.Map(machines, func(m *machineconfig.Machine) string { return m.Name }), 8))
}

// spec is that of a pod that says no more than a user's would.
func (p *planner) spec(m *machineconfig.Machine) launch.Spec {
	spec := launch.Spec{
		Namespace: p.Namespace, Queue: p.Queue, GPUs: m.GPUs, NodeSelector: map[string]string{},
		// The empty path says that the image has no libraries of its own for the wiring to hide.
		Annotations: map[string]string{v1alpha1.InjectKey: string(facts.Auto), v1alpha1.ExtraLibraryPathAnnotation: ""},
		Tolerations: list.Map(p.Tolerate, func(key string) corev1.Toleration {
			return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists}
		}),
	}
	if m.ComputeDomain {
		spec.Annotations[v1alpha1.ComputeDomainAnnotation] = "false" // The test is of the NICs.
	}
	if p.gpuPool != nil {
		spec.Annotations[v1alpha1.PoolAnnotation] = p.Pool
	} else {
		maps.Copy(spec.NodeSelector, p.poolLabels)
	}
	if p.Class != "" {
		spec.NodeSelector[facts.ComputeClassLabel] = p.Class
	}
	return spec
}

// describeUnavailable says, in brackets, what keeps the first few nodes from being tested.
func describeUnavailable(nodes []*node) string {
	var reasons []string
	for _, n := range nodes {
		if n.unavailableReason != "" {
			reasons = append(reasons, n.Name+": "+n.unavailableReason)
		}
	}
	if len(reasons) == 0 {
		return ""
	}
	return " (" + text.List(reasons, 3) + ")"
}

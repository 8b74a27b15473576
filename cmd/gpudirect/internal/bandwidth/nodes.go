package bandwidth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

const claimsOnly = "offers its GPUs only to resource claims"

// node is one of a GPUDirect machine.
type node struct {
	*corev1.Node
	machine           *machineconfig.Machine
	unavailableReason string
}

// peerKey is shared by nodes that are sure to have the same Networks. RoCE does not reach across zones.
func (n *node) peerKey() [3]string {
	return [3]string{n.machine.Name, n.Labels[facts.NodePoolLabel], n.Labels[corev1.LabelTopologyZone]}
}

func groupPeers(nodes []*node) (pools [][]*node) {
	index := map[[3]string]int{}
	for _, n := range nodes {
		if _, seen := index[n.peerKey()]; !seen {
			index[n.peerKey()], pools = len(pools), append(pools, nil)
		}
		pools[index[n.peerKey()]] = append(pools[index[n.peerKey()]], n)
	}
	return pools
}

// candidates returns the nodes of the kind that was asked for. With an error, it is not known which are free.
func (p *planner) candidates(ctx context.Context) (nodes []*node, _ error) {
	pods := live.List(ctx, p.Cluster, &corev1.PodList{}, func(pod *corev1.Pod) bool {
		gpus := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})[facts.GPUResource]
		return !gpus.IsZero() && !facts.HasEnded(pod)
	})
	users := map[string]string{}
	for _, pod := range pods.Items {
		users[pod.Spec.NodeName] = client.ObjectKeyFromObject(&pod).String()
	}
	hasGPUSlice := p.nodesWithGPUSlices(ctx)
	for i := range p.Cluster.Nodes.Items {
		n := &node{Node: &p.Cluster.Nodes.Items[i]}
		if !facts.HasLabels(n.Labels, p.poolLabels) || (p.Class != "" && n.Labels[facts.ComputeClassLabel] != p.Class) {
			continue
		}
		if n.machine = cmp.Or(p.Machine, facts.GPUDirectMachine(facts.NodeOf(n), p.Table)); n.machine != nil && facts.NodeOf(n).Is(n.machine) {
			n.unavailableReason, nodes = p.whyUnavailable(n, users[n.Name], hasGPUSlice[n.Name]), append(nodes, n)
		}
	}
	return nodes, errors.Join(p.Cluster.Nodes.Err, pods.Err)
}

// nodesWithGPUSlices passes over an error, since its result only makes a message more exact.
func (p *planner) nodesWithGPUSlices(ctx context.Context) map[string]bool {
	nodes := map[string]bool{}
	for _, slice := range live.List(ctx, p.Cluster, &resourcev1.ResourceSliceList{}, func(s *resourcev1.ResourceSlice) bool {
		return s.Spec.Driver == facts.GPUDeviceClass && s.Spec.NodeName != nil
	}).Items {
		nodes[*slice.Spec.NodeName] = true
	}
	return nodes
}

// refuseClaimsOnly keeps a run from waiting, or paying for new nodes, where no node would take its pods.
func (p *planner) refuseClaimsOnly(nodes []*node) error {
	nodes = list.Filter(nodes, func(n *node) bool { return len(p.Nodes) == 0 || slices.Contains(p.Nodes, n.Name) })
	if len(nodes) == 0 || !list.All(nodes, func(n *node) bool { return n.unavailableReason == claimsOnly }) {
		return nil
	}
	return fmt.Errorf("the GPUs of %s come only by resource claim, and this test can only request %s; run all_gather_perf in a job of your own and "+
		"give its log to --from-log, or choose other nodes with --pool", text.List(list.Map(nodes, (*node).GetName), 3), facts.GPUResource)
}

func (p *planner) whyUnavailable(n *node, user string, hasGPUSlice bool) string {
	gpus := n.Status.Allocatable[facts.GPUResource]
	switch {
	case gpus.IsZero() && hasGPUSlice:
		return claimsOnly
	case !slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}):
		return "not Ready"
	case gpus.Value() != int64(n.machine.GPUs):
		return fmt.Sprintf("offers %d GPUs, and not %d", gpus.Value(), n.machine.GPUs)
	case n.Spec.Unschedulable && !slices.Contains(p.Tolerate, corev1.TaintNodeUnschedulable):
		return "cordoned, with the taint " + corev1.TaintNodeUnschedulable
	// It is a queue's job to wait for a named node.
	case user != "" && (p.Queue == "" || !slices.Contains(p.Nodes, n.Name)):
		return "in use by " + user
	}
	return ""
}

func availableNames(nodes []*node) []string {
	return list.Map(list.Filter(nodes, func(n *node) bool { return n.unavailableReason == "" }), (*node).GetName)
}

// groupAvailable returns a group of those of the nodes that can be tested, or nil if fewer than two can. It notes why the others cannot.
func (p *planner) groupAvailable(ctx context.Context, nodes []*node) (*Group, error) {
	names := availableNames(nodes)
	if len(names) < 2 {
		return nil, nil
	}
	spec := p.spec(nodes[0].machine)
	// GKE lets only the pods that select a class onto its nodes.
	if class := nodes[0].Labels[facts.ComputeClassLabel]; class != "" {
		spec.NodeSelector[facts.ComputeClassLabel] = class
	}
	g, err := p.admit(ctx, spec, nodes[0].machine, names[:2])
	if err != nil {
		return nil, err
	}
	for _, n := range nodes {
		if n.unavailableReason == "" && g.wired != nil {
			n.unavailableReason = schedulingConflict(n, g.wired)
		}
	}
	if g.Nodes = availableNames(nodes); len(g.Nodes) < 2 {
		return nil, nil
	}
	return g, nil
}

// schedulingConflict says why the scheduler would keep a wired pod off a node.
func schedulingConflict(n *node, pod *corev1.Pod) string {
	binds := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	if taint, found := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), n.Spec.Taints, pod.Spec.Tolerations, binds, false); found {
		return "has the taint " + taint.ToString()
	}
	if !facts.HasLabels(n.Labels, pod.Spec.NodeSelector) {
		return "lacks a label of " + facts.DescribeLabels(pod.Spec.NodeSelector)
	}
	return ""
}

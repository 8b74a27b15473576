package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// nodeGroup is a node pool of a machine that has a GPUDirect stack.
type nodeGroup struct {
	pool    string
	machine *machineconfig.Machine
	nodes   []*corev1.Node
	// minimalWiring is what minimalPod would get on these nodes.
	minimalWiring inject.Result
}

func (g *nodeGroup) String() string {
	if g.pool == "" {
		return "the " + g.machine.Name + " nodes"
	}
	return "node pool " + g.pool
}

func (g *nodeGroup) usesDRANET() bool { return g.minimalWiring.ClaimTemplate != nil }

// namesWhere returns the names of the nodes that match.
func (g *nodeGroup) namesWhere(matches func(*corev1.Node) bool) (names []string) {
	for _, node := range g.nodes {
		if matches(node) {
			names = append(names, node.Name)
		}
	}
	return names
}

func (c *checker) groupNodes() {
	// Each check reports the lists that it needs and lacks.
	cluster := c.Cluster.ClusterFacts
	cluster.Pools = slices.Clone(cluster.Pools)
	for i, pool := range cluster.Pools {
		cluster.Pools[i] = pool.DeepCopy()
		cluster.Pools[i].Spec.NamespaceSelector = nil
	}
	for i, node := range cluster.Nodes {
		m, pool := facts.GPUDirectMachine(node, c.Table), node.Labels[facts.NodePoolLabel]
		if m == nil {
			continue
		}
		at := slices.IndexFunc(c.groups, func(g *nodeGroup) bool { return g.machine == m && g.pool == pool })
		if at < 0 {
			g := &nodeGroup{pool: pool, machine: m}
			g.minimalWiring, _ = inject.Wire(minimalPod(node.Name, g.machine), c.Table, cluster) // A refusal is among the findings.
			at, c.groups = len(c.groups), append(c.groups, g)
		}
		c.groups[at].nodes = append(c.groups[at].nodes, &c.Cluster.Nodes.Items[i])
	}
}

// minimalPod takes a whole node, which is any of the machine's if it is not named.
func minimalPod(node string, m *machineconfig.Machine) *inject.Pod {
	pod := &inject.Pod{Metadata: &facts.Metadata{Annotations: map[string]string{v1alpha1.InjectKey: m.Stack}}}
	if pod.Spec.NodeName = node; node == "" {
		pod.Metadata.Annotations[v1alpha1.MachineTypeAnnotation] = m.Name
	}
	pod.Spec.Containers = append(pod.Spec.Containers, facts.ContainerSpec{Resources: &facts.Resources{ResourceRequirements: corev1.ResourceRequirements{
		Limits: corev1.ResourceList{facts.GPUResource: *resource.NewQuantity(int64(m.GPUs), resource.DecimalSI)},
	}}})
	return pod
}

// machineUse is a machine with a stack that a node, a GPUPool or the workload has.
type machineUse struct {
	machine *machineconfig.Machine
	dranet  bool
	// hostNetwork is set for a workload on the host's network, which needs neither Networks nor claims.
	hostNetwork bool
}

func (c *checker) machinesInUse() (uses []machineUse) {
	add := func(name string, dranet, hostNetwork bool) {
		if m, err := c.Table.Machine(name); err == nil && m.Stack != "" {
			if u := (machineUse{m, !hostNetwork && (dranet || m.DRANET), hostNetwork}); !slices.Contains(uses, u) {
				uses = append(uses, u)
			}
		}
	}
	for _, g := range c.groups {
		add(g.machine.Name, g.usesDRANET(), false)
	}
	for _, pool := range c.Cluster.Pools.Items {
		add(pool.Spec.MachineType, pool.Spec.DRANET, false)
	}
	for _, pod := range c.pods {
		if facts.Mode(pod.Stack).IsStack() {
			add(pod.Machine, len(pod.Networks) == 0, pod.Wired.Spec.HostNetwork)
		}
	}
	return uses
}

const nothingToCheck = "no node, GPUPool or workload has a GPUDirect machine"

// selectableNode is enough of a node for a selector.
func selectableNode(node *corev1.Node) facts.Node {
	return facts.Node{Name: node.Name, Labels: node.Labels}
}

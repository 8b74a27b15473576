package check

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

const (
	nodePoolLabel = "cloud.google.com/gke-nodepool"
	gpuResource   = "nvidia.com/gpu"
)

// nodeGroup is a node pool of a machine that has a GPUDirect stack.
type nodeGroup struct {
	pool    string
	machine *machineconfig.Machine
	nodes   []*corev1.Node
	// wired and refusal are what a pod on these nodes would get.
	wired   inject.Result
	refusal error
}

func (g *nodeGroup) String() string {
	if g.pool == "" {
		return "the " + g.machine.Name + " nodes"
	}
	return "node pool " + g.pool
}

func (g *nodeGroup) usesDRANET() bool { return g.wired.ClaimTemplate != nil }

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
	facts := c.cluster.Shared
	facts.Pools = slices.Clone(facts.Pools)
	for i, pool := range facts.Pools {
		facts.Pools[i] = pool.DeepCopy()
		facts.Pools[i].Spec.NamespaceSelector = nil
	}
	machines := c.Table.SortedMachines()
	for i, node := range facts.Nodes {
		m := slices.IndexFunc(machines, func(m *machineconfig.Machine) bool { return m.Stack != "" && node.Is(m) })
		if m < 0 {
			continue
		}
		at := slices.IndexFunc(c.groups, func(g *nodeGroup) bool { return g.machine == machines[m] && g.pool == node.Labels[nodePoolLabel] })
		if at < 0 {
			g := &nodeGroup{pool: node.Labels[nodePoolLabel], machine: machines[m]}
			g.wired, g.refusal = wireOn(node.Name, g.machine, c.Table, facts)
			at, c.groups = len(c.groups), append(c.groups, g)
		}
		c.groups[at].nodes = append(c.groups[at].nodes, &c.cluster.Nodes.Items[i])
	}
}

// wireOn wires the plainest pod that takes a whole node.
func wireOn(node string, m *machineconfig.Machine, table *machineconfig.Table, facts inject.Cluster) (inject.Result, error) {
	var pod inject.Pod
	err := json.Unmarshal(fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}, "spec": {"nodeName": %q, "containers": [{"resources": {"limits": {%q: %d}}}]}}`,
		v1alpha1.InjectKey, m.Stack, node, gpuResource, m.GPUs), &pod)
	if err != nil {
		return inject.Result{}, err
	}
	return inject.Wire(&pod, table, facts)
}

// use is a machine with a stack that a node, a GPUPool or the workload has.
type use struct {
	machine *machineconfig.Machine
	dranet  bool
	// onHost is set for a workload with hostNetwork, which needs neither Networks nor claims.
	onHost bool
}

func (c *checker) uses() (uses []use) {
	add := func(name string, dranet, onHost bool) {
		if m, err := c.Table.Machine(name); err == nil && m.Stack != "" {
			if u := (use{m, !onHost && (dranet || m.DRANET), onHost}); !slices.Contains(uses, u) {
				uses = append(uses, u)
			}
		}
	}
	for _, g := range c.groups {
		add(g.machine.Name, g.usesDRANET(), false)
	}
	for _, pool := range c.cluster.Pools.Items {
		add(pool.Spec.MachineType, pool.Spec.DRANET, false)
	}
	for _, pod := range c.pods {
		if c.Table.Stacks[pod.result.Stack] != nil {
			add(pod.result.Machine, len(pod.result.Networks) == 0, pod.wired.Spec.HostNetwork)
		}
	}
	return uses
}

const nothingToCheck = "no node, GPUPool or workload has a GPUDirect machine"

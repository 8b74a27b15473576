package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// pool is a GPUPool whose machine is in the table.
type pool struct {
	*v1alpha1.GPUPool
	machine machine
	// selector is that of its status, or what its spec will lead to while it has none.
	selector map[string]string
}

func (c *candidates) poolFromSpec(p *v1alpha1.GPUPool, m machine) pool {
	return pool{p, m, facts.PoolSelector(p.Name, p.Spec, m.Stack != "" && c.table.StackOf(m).RoCE)}
}

// livePools leaves out the pools that are being deleted, or that the provisioner has found invalid.
func (c *candidates) livePools() (pools []pool) {
	for _, p := range c.cluster.Pools {
		switch m, err := c.table.Machine(p.Spec.MachineType); {
		case err != nil || p.Unreadable != "" || !p.DeletionTimestamp.IsZero():
		case p.Status.Wiring != nil:
			pools = append(pools, pool{p, m, p.Status.Wiring.NodeSelector})
		case p.Status.ObservedGeneration == 0:
			pools = append(pools, c.poolFromSpec(p, m))
		}
	}
	return pools
}

// namedPool returns the pool of the pool annotation, which then stands for its machine.
func (c *candidates) namedPool() (pool, *finding.Finding) {
	p, found := list.Find(c.livePools(), func(p pool) bool { return p.Name == c.poolName })
	names := list.Map(c.cluster.Pools, (*v1alpha1.GPUPool).GetName)
	switch {
	case found && c.namedMachine != nil && c.namedMachine != p.machine:
		return p, finding.NoPool.Cause("GPUPool %s has %s nodes, but the annotation %s names %s", p.Name, p.machine.Name, v1alpha1.MachineTypeAnnotation, c.namedMachine.Name).
			Fix("remove that annotation")
	case found:
		return p, nil
	case slices.Contains(names, c.poolName):
		return p, finding.NoPool.Cause("GPUPool %s is being deleted or is not valid", c.poolName).Fix("see `kubectl get gpupool %s -o wide`", c.poolName)
	}
	fix := "an admin must create it first, and `gpudirect inject` needs it in its input"
	if len(names) > 0 {
		fix = text.Suggest(c.poolName, names)
	}
	return p, finding.NoPool.Cause("annotation %s: there is no GPUPool %s", v1alpha1.PoolAnnotation, text.Quote(c.poolName)).Fix("%s", fix)
}

// poolsThatFit returns the pools that the pod can go to. Those that take no new job are among them, for a job that has begun.
func (c *candidates) poolsThatFit() (fit []pool, _ *finding.Finding) {
	if c.class != nil {
		return nil, nil
	}
	pools := c.livePools()
	if c.poolName != "" {
		named, refusal := c.namedPool()
		if pools = []pool{named}; refusal != nil {
			return nil, refusal
		}
	}
	// A pod that selects our node pool goes to its GPUPool or nowhere: any other wiring names Networks that its nodes lack.
	for _, p := range c.cluster.Pools {
		if !p.DeletionTimestamp.IsZero() && p.Status.Wiring != nil && c.isPinnedTo(p.Status.Wiring.NodeSelector) {
			return nil, finding.NoPool.Cause("the pod selects the nodes of GPUPool %s, which is being deleted", p.Name).Fix("choose another node pool")
		}
	}
	for _, p := range pools {
		requested := c.requestsPool(p)
		if why, fix := c.whyPoolUnfit(p, requested); why == "" {
			fit = append(fit, p)
		} else if requested {
			return nil, finding.NoPool.Cause("the pod asks for GPUPool %s, but %s", p.Name, why).Fix("%s", fix)
		}
	}
	return fit, nil
}

func (c *candidates) requestsPool(p pool) bool { return c.poolName != "" || c.isPinnedTo(p.selector) }

// isPinnedTo reports whether the pod is tied to the node pool of a GPUPool's selector, or to one of its nodes.
func (c *candidates) isPinnedTo(selector map[string]string) bool {
	pin, pinned := c.placement.Pin()
	nodePool, ok := selector[facts.NodePoolLabel]
	if !pinned || !ok {
		return false
	}
	if pin.Key == facts.NodePoolLabel {
		return pin.Values[0] == nodePool
	}
	return slices.ContainsFunc(c.cluster.Nodes, func(n facts.Node) bool {
		return facts.Term{pin}.AllowsNode(n) && n.Labels[facts.NodePoolLabel] == nodePool
	})
}

// whyPoolUnfit returns why the pod cannot go to a pool, or "".
func (c *candidates) whyPoolUnfit(p pool, requested bool) (why, fix string) {
	switch wiring := p.Status.Wiring; {
	case !p.Serves(c.cluster.NamespaceLabels):
		return "its namespaceSelector leaves this namespace out", "ask an admin"
	case c.gpus == 0:
	case wiring != nil && c.gpus > int64(wiring.GPUs) && c.sharingCause == "":
		return fmt.Sprintf("its nodes have %d GPUs", wiring.GPUs), "request no more"
	case wiring != nil && c.namesVariant() && c.namedType != wiring.InstanceType:
		return "its nodes are " + wiring.InstanceType, "correct the annotation " + v1alpha1.MachineTypeAnnotation
	case !c.allowsPool(p, requested):
		return "the pod's node selector, affinity or nodeName rules out its nodes", "compare them with the pool's status.wiring"
	case wiring != nil && c.modeOn(p.machine).IsStack() && !c.acceptsNICs(networkSet{wiring.Networks, wiring.GVNICNetwork}, wiring.DRANET):
		return "the pod names other Networks or claims other NICs than the pool's", "remove those annotations or claims"
	}
	return "", ""
}

// allowsPool judges the pod's placement against nodes that may not exist yet.
func (c *candidates) allowsPool(p pool, requested bool) bool {
	if pin, pinned := c.placement.Pin(); pinned && (pin.Key != facts.NodePoolLabel || p.Spec.NetworksOnly) {
		if node, exists := list.Find(c.cluster.Nodes, facts.Term{pin}.AllowsNode); exists {
			return facts.HasLabels(node.Labels, p.selector) && node.Is(p.machine)
		}
		if pin.Key != facts.NodePoolLabel {
			return requested
		}
	}
	wiring := cmp.Or(p.Status.Wiring, &v1alpha1.Wiring{DRANET: p.Spec.DRANET || p.machine.DRANET})
	labels := p.machine.Labels()
	if nodePool := p.Status.NodePool; nodePool != nil {
		maps.Copy(labels, nodePool.Labels)
	} else if !p.Spec.NetworksOnly {
		maps.Copy(labels, facts.NodePoolLabels(p.Spec, p.machine))
	}
	maps.Copy(labels, p.selector)
	if !p.Spec.NetworksOnly {
		labels[corev1.LabelOSStable], labels["cloud.google.com/gke-gpu-driver-version"] = "linux", "latest"
		labels[corev1.LabelTopologyRegion] = facts.RegionOf(p.Spec.Zone)
	}
	if wiring.DRANET {
		labels[machineconfig.DRANETLabel], labels[facts.NetworkProfileLabel] = "true", "auto"
	}
	if p.Spec.Capacity == v1alpha1.CapacitySpot {
		labels["cloud.google.com/gke-provisioning"] = "spot"
	}
	return slices.ContainsFunc(c.placement, func(t facts.Term) bool {
		return facts.Placement{t}.AllowsMachine(p.machine, wiring.InstanceType) && list.All(t, func(r corev1.NodeSelectorRequirement) bool {
			value, known := labels[r.Key]
			// GKE adds labels that we cannot foresee. A pod that needs one is taken at its word if it asks for the pool,
			// and otherwise must not start nodes that may never suit it. A networksOnly pool's nodes may have any label.
			trusted := p.Spec.NetworksOnly || (requested && !slices.Contains(facts.CapacityLabels, r.Key))
			return facts.Meets(r, value, known) || (!known && (trusted || facts.IsInstanceTypeLabel(r.Key) || r.Key == corev1.LabelArchStable))
		})
	})
}

func (c *candidates) destinationIn(p *pool, reason Reason, nodes []facts.Node) destination {
	s := destination{machine: Choice[machine]{p.machine, c.reason}, pool: p, poolReason: reason, nodes: nodes}
	if c.poolName != "" {
		s.poolReason = Reason{FromPod, "the pod names it", v1alpha1.PoolAnnotation}
	}
	if c.namedMachine != nil || p.Spec.NetworksOnly {
		s.instanceType = p.Status.Wiring.InstanceType
	}
	return s
}

func (s destination) poolChoice() Choice[*v1alpha1.GPUPool] {
	if s.pool == nil {
		return Choice[*v1alpha1.GPUPool]{nil, s.poolReason}
	}
	return Choice[*v1alpha1.GPUPool]{s.pool.GPUPool, s.poolReason}
}

package decide

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
)

// openToNewJobs leaves out the pools that are cordoned, and those that cannot be built unless the pod asks for one.
func (c *candidates) openToNewJobs(fit []pool) (open []pool, _ *finding.Finding) {
	for _, p := range fit {
		switch requested := c.requestsPool(p); {
		// As with a cordoned node, a pod that names its node is not kept off. A launcher takes none of the pool's.
		case p.Spec.Cordoned && requested && c.pod.Spec.NodeName == "" && c.askedMode != facts.Env:
			return nil, finding.NoPool.Cause("the pod asks for GPUPool %s, which is cordoned and takes no new jobs", p.Name).Fix("choose another pool, or ask an admin")
		case requested || (!p.Spec.Cordoned && !p.IsBlocked()):
			open = append(open, p)
		}
	}
	return open, nil
}

// withoutClosedPools drops the nodes of pools that are cordoned or being deleted, which must not draw a new job.
func (c *candidates) withoutClosedPools(nodes []facts.Node) []facts.Node {
	for _, p := range c.cluster.Pools {
		if _, pinned := c.placement.Pin(); !pinned && (p.Spec.Cordoned || !p.DeletionTimestamp.IsZero()) && !p.Spec.NetworksOnly {
			nodes = list.Filter(nodes, func(n facts.Node) bool { return n.Labels[facts.NodePoolLabel] != facts.NodePoolName(p.Name) })
		}
	}
	return nodes
}

// comparePools orders pools by priority, then age, then name. One that is not yet stored is the youngest.
func comparePools(a, b pool) int {
	byAge := a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	if a.CreationTimestamp.IsZero() != b.CreationTimestamp.IsZero() {
		byAge = -byAge
	}
	return cmp.Or(cmp.Compare(b.Spec.Priority, a.Spec.Priority), byAge, cmp.Compare(a.Name, b.Name))
}

// destinationAmongPools takes the first of the pools that fit. Age alone does not settle between machines that are wired differently.
func (c *candidates) destinationAmongPools(fit []pool, nodes []facts.Node) (destination, *finding.Finding) {
	first := slices.MinFunc(fit, comparePools)
	peers := list.Filter(fit, func(p pool) bool { return p.Spec.Priority == first.Spec.Priority })
	reason := Reason{FromPool, "it is the one GPUPool that fits the pod", ""}
	switch {
	case first.Status.Wiring == nil:
		return destination{}, finding.NoPool.Cause("a GPUPool for this machine has only just been created").
			Fix("try again, and if this lasts, ask an admin whether gpudirect's provisioner is running")
	case len(peers) > 1 && !c.wiredAlike(list.Unique(list.Map(peers, func(p pool) machine { return p.machine }))):
		return destination{}, finding.AmbiguousPool.Cause("the pod fits the GPUPools %s, whose machines differ", strings.Join(list.Map(peers, pool.GetName), ", ")).
			Fix("name one in the annotation %s, or ask an admin to give one a higher priority", v1alpha1.PoolAnnotation)
	case len(peers) > 1:
		reason.Why = "it is the oldest of the GPUPools that fit the pod"
	case len(fit) > 1:
		reason = Reason{FromPool, "it has the highest priority of the GPUPools that fit the pod", "priority"}
	}
	if len(c.remaining) > 1 && !c.wiredAlike(c.remaining) {
		c.narrow(Reason{FromPool, "the GPUPool of the highest priority has it", first.Name}, func(m machine) bool { return m == first.machine })
		c.warnOfPartOfNode()
	}
	return c.destinationIn(&first, reason, nodes), nil
}

// warnOfPassedOverPools warns if a pod gets no pool, no node is known for it, and a pool would have done.
func (c *candidates) warnOfPassedOverPools(nodes []facts.Node) {
	if _, pinned := c.placement.Pin(); pinned || slices.ContainsFunc(nodes, func(n facts.Node) bool { return slices.ContainsFunc(c.remaining, n.Is) }) {
		return
	}
	for _, stored := range c.cluster.Pools {
		m, err := c.table.Machine(stored.Spec.MachineType)
		if err != nil || !slices.Contains(c.remaining, m) {
			continue
		}
		p := c.poolFromSpec(stored, m)
		if why, _ := c.whyPoolUnfit(p, true); why != "" {
			continue
		}
		passedOver := func(why string) finding.Draft {
			return finding.PoolPassedOver.Cause("GPUPool %s would fit the pod, but %s", p.Name, why)
		}
		switch {
		case !p.DeletionTimestamp.IsZero():
			c.warn(passedOver("is being deleted").Fix("ask an admin for another"))
		case p.Spec.Cordoned:
			c.warn(passedOver("is cordoned").Fix("ask an admin for another"))
		case p.IsBlocked():
			c.warn(passedOver("cannot be built ("+p.State().Reason+")").Fix("ask an admin to see `kubectl get gpupool %s -o wide`", p.Name))
		case !c.allowsPool(p, false):
			c.warn(passedOver("its nodes are not known to have a label that the pod selects").Fix("if they do, name the pool in the annotation %s", v1alpha1.PoolAnnotation))
		}
	}
}

// mentionPassedOver adds to a refusal the pool that would have prevented it.
func mentionPassedOver(refusal *finding.Finding, warnings finding.List) {
	if refusal == nil || (refusal.Code != finding.NetworkMissing && refusal.Code != finding.AmbiguousMachine) {
		return
	}
	if passed, found := list.Find(warnings, func(f finding.Finding) bool { return f.Code == finding.PoolPassedOver }); found {
		refusal.Cause += ". " + passed.Cause
	}
}

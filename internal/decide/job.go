package decide

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
)

const fixRestartJob = "restart the job, so that all its pods are wired anew and alike"

var reasonFromJob = Reason{FromJob, "the job's first pod got it", ""}

func networksOfJob(job *v1alpha1.JobChoice) networkSet {
	return networkSet{job.Networks, job.GVNICNetwork}
}

// placementDigest is the same for the pods of one template.
func placementDigest(pod *facts.Pod) string {
	digest := fnv.New64a()
	for _, term := range facts.PlacementOf(pod) {
		for _, r := range term {
			_, _ = fmt.Fprintln(digest, r.Key, r.Operator, r.Values)
		}
	}
	return strconv.FormatUint(digest.Sum64(), 36)
}

// choiceOfJob returns the earlier choice that binds the pod: its own template's, or else the oldest that the pod's
// own word does not contradict. It is nil if there is none.
func (c *candidates) choiceOfJob(fit []pool, nodes []facts.Node) *v1alpha1.JobChoice {
	if len(c.cluster.JobChoices) == 0 {
		return nil
	}
	var oldest *v1alpha1.JobChoice
	digest := placementDigest(c.pod)
	for i := range c.cluster.JobChoices {
		job := &c.cluster.JobChoices[i]
		switch m := c.table.Machines[job.Machine]; {
		case !slices.Contains(c.remaining, m) || string(c.modeOn(m)) != job.Stack || cmp.Or(c.poolName, job.Pool) != job.Pool:
		case hasNICs(job) && !c.acceptsNICs(networksOfJob(job), job.DRANET):
		case job.Placement == digest && (hasNICs(job) || !c.needsNICs(m)):
			return job
		case oldest == nil && c.allowsNodesOfJob(job, fit, nodes):
			oldest = job
		}
	}
	return oldest
}

func hasNICs(job *v1alpha1.JobChoice) bool { return job.DRANET || len(job.Networks) > 0 }

func (c *candidates) needsNICs(m machine) bool {
	return c.modeOn(m).IsStack() && !c.pod.Spec.HostNetwork
}

// allowsNodesOfJob reports whether the pod's placement allows the nodes that another template's pods went to.
func (c *candidates) allowsNodesOfJob(job *v1alpha1.JobChoice, fit []pool, nodes []facts.Node) bool {
	if job.Pool != "" {
		isIt := func(p pool) bool { return p.Name == job.Pool }
		return slices.ContainsFunc(fit, isIt) || !slices.ContainsFunc(c.livePools(), isIt)
	}
	if _, pinned := c.pinnedPool(); pinned {
		return false
	}
	attached := list.Filter(nodes, func(n facts.Node) bool { return len(n.Networks) > 0 })
	return len(job.Networks) == 0 || len(attached) == 0 ||
		slices.ContainsFunc(attached, func(n facts.Node) bool { return slices.Contains(n.Networks, job.Networks[0]) })
}

func (c *candidates) pinnedPool() (pool, bool) {
	return list.Find(c.livePools(), func(p pool) bool { return c.isPinnedTo(p.selector) })
}

// destinationOfJob sends the pod where its job's first pod went, whatever has arrived in the cluster since.
func (c *candidates) destinationOfJob(job *v1alpha1.JobChoice, nodes []facts.Node) (destination, *finding.Finding) {
	lost := func(what string) (destination, *finding.Finding) {
		return destination{}, finding.JobWiringLost.Cause("the job's first pod was wired for GPUPool %s, which %s", job.Pool, what).Fix(fixRestartJob)
	}
	m := c.table.Machines[job.Machine]
	c.narrow(reasonFromJob, func(other machine) bool { return other == m })
	if job.Pool == "" {
		if p, pinned := c.pinnedPool(); pinned {
			return destination{}, finding.JobWiringLost.Cause("the job's first pod was wired before GPUPool %s, whose nodes it selects, existed", p.Name).Fix(fixRestartJob)
		}
		return destination{machine: Choice[machine]{m, c.reason}, instanceType: c.instanceTypeFor(m, nodes), poolReason: Reason{FromJob, "the job's first pod got none", ""}, nodes: nodes, job: job}, nil
	}
	p, found := list.Find(c.livePools(), func(p pool) bool { return p.Name == job.Pool && p.Status.Wiring != nil })
	if !found {
		return lost("is gone, is being deleted or is no longer valid")
	}
	if wiring := p.Status.Wiring; p.machine != m || (hasNICs(job) && (wiring.DRANET != job.DRANET || (!job.DRANET && !slices.Equal(wiring.Networks, job.Networks)))) {
		return lost("has another machine or other Networks by now")
	}
	if cmp.Or(job.Zone, p.Spec.Zone) != p.Spec.Zone {
		return lost("is in another zone by now")
	}
	if why, _ := c.whyPoolUnfit(p, true); why != "" {
		return lost("no longer takes the pod: " + why)
	}
	s := c.destinationIn(&p, reasonFromJob, nodes)
	s.job = job
	return s, nil
}

// isMachineOfJob reports whether another part of the pod's job, such as its launcher, was wired for a machine.
func (c *candidates) isMachineOfJob(m machine) bool {
	return slices.ContainsFunc(c.cluster.JobChoices, func(job v1alpha1.JobChoice) bool { return job.Machine == m.Name })
}

// newJobChoice returns what the pod's job must remember of a plan, or nil if it has that already.
func newJobChoice(r *request, plan *Plan) *v1alpha1.JobChoice {
	if facts.JobOf(r.pod.ObjectMeta()).Key == "" {
		return nil
	}
	nics := plan.NICs.Value
	mine := v1alpha1.JobChoice{
		Machine: plan.Machine.Value.Name, Stack: string(plan.Mode.Value),
		Networks: nics.networkSet.gpu, GVNICNetwork: nics.networkSet.gvnic, DRANET: nics.Claim != nil, NVLinkOff: plan.Channel.Value.Unavailable,
	}
	if pool := plan.Pool.Value; pool != nil {
		mine.Pool, mine.Zone = pool.Name, pool.Spec.Zone
	}
	known := false
	for _, job := range r.cluster.JobChoices {
		alike := job.Machine == mine.Machine && job.Stack == mine.Stack
		sameNetworks := slices.Equal(job.Networks, mine.Networks)
		known = known || (alike && sameNetworks && job.Pool == mine.Pool && cmp.Or(job.Zone, mine.Zone) == mine.Zone && job.DRANET == mine.DRANET)
		if alike && !sameNetworks && len(job.Networks) > 0 && len(mine.Networks) > 0 {
			r.warn(finding.JobSplit.Cause("the pod asks for the Networks %s, and other pods of its job have %s, so their GPUs may not reach each other", nics.networkSet, networksOfJob(&job)).
				Fix("if they work together, give their templates the same pool, Networks and selectors"))
		}
	}
	if known {
		return nil
	}
	mine.Placement = placementDigest(r.pod)
	return &mine
}

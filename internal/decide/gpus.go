package decide

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// demand is the GPUs that a pod asks for, by limits and by claims.
type demand struct {
	// gpus is the least that a node must have, and allGPUs is set where a claim takes however many it has.
	gpus    int64
	allGPUs bool
	// gpuContainers are those that get any.
	gpuContainers []facts.Container
	// gpuClaims are the pod's claims that hold whole GPUs.
	gpuClaims []gpuClaim
	// sharingCause says what makes them parts of GPUs, if they are.
	sharingCause string
}

type gpuClaim struct {
	corev1.PodResourceClaim
	facts.ClaimedGPUs
}

// Demand is what a pod asks for by limits and by claims, whether or not it opts in.
type Demand struct {
	// GPUs counts whole ones, and All is set where a claim takes however many the node has.
	GPUs          int64
	All           bool
	GPUContainers []facts.Container
	// GPUClaims names the claims that hold them.
	GPUClaims                      []string
	MayClaimMoreGPUs, MayClaimNICs bool
}

// DemandOf reads a pod's claims against the cluster's templates.
func DemandOf(pod *facts.Pod, cluster *facts.Cluster) Demand {
	if facts.CheckSize(pod) != nil {
		return Demand{GPUs: facts.GPUs(pod), MayClaimMoreGPUs: len(pod.Spec.ResourceClaims) > 0}
	}
	r := &request{pod: pod, cluster: cluster}
	countGPUs(r, facts.Containers(pod))
	d := Demand{GPUs: r.gpus, All: r.allGPUs, GPUContainers: r.gpuContainers, GPUClaims: list.Map(r.gpuClaims, func(c gpuClaim) string { return c.Name })}
	for _, claim := range pod.Spec.ResourceClaims {
		summary, known := summarizeClaim(r.cluster, claim)
		d.MayClaimMoreGPUs = d.MayClaimMoreGPUs || !known || summary.gpus.Alternatives
		d.MayClaimNICs = d.MayClaimNICs || summary.nics != 0 || !summary.fromNVIDIA
	}
	return d
}

func countGPUs(r *request, containers []facts.Container) {
	d := &r.demand
	d.gpus = facts.GPUs(r.pod)
	for _, claim := range r.pod.Spec.ResourceClaims {
		if !anyUses(containers, claim) {
			continue
		}
		switch summary, _ := summarizeClaim(r.cluster, claim); {
		case summary.gpus.MIG:
			d.sharingCause = "claim " + text.Quote(claim.Name) + " asks for MIG slices"
		case summary.gpus.Count > 0 && !summary.gpus.Alternatives:
			d.gpuClaims = append(d.gpuClaims, gpuClaim{claim, summary.gpus})
			d.gpus, d.allGPUs = d.gpus+summary.gpus.Count, d.allGPUs || summary.gpus.All
		}
	}
	d.gpuContainers = list.Filter(containers, func(c facts.Container) bool {
		return c.GPUs() > 0 || slices.ContainsFunc(d.gpuClaims, func(claim gpuClaim) bool { return c.Uses(claim.Name) })
	})
}

// readDemand refuses a pod that names a stack and asks for GPUs in a way that cannot have it.
func readDemand(r *request) *finding.Finding {
	d, containers := &r.demand, facts.Containers(r.pod)
	if countGPUs(r, containers); d.gpus == 0 && r.askedMode != facts.Env {
		if refusal := explainNoGPUs(r, containers); refusal != nil {
			return refusal
		}
	}
	if d.gpus > 0 {
		if key := facts.PlacementOf(r.pod).GPUSharingLabel(); key != "" {
			d.sharingCause = "the pod selects nodes by " + key
		}
	}
	if d.sharingCause != "" {
		d.gpus = max(d.gpus, 1)
	}
	return nil
}

// gpusOf returns how many of a machine's GPUs a container gets.
func (d *demand) gpusOf(c facts.Container, m machine) int64 {
	count := c.GPUs()
	for _, claim := range d.gpuClaims {
		if c.Uses(claim.Name) {
			if count += claim.Count; claim.All {
				return int64(m.GPUs)
			}
		}
	}
	return count
}

func (d *demand) takesAllOf(m machine) bool { return d.allGPUs || d.gpus == int64(m.GPUs) }

// mayUsePartOf reports whether the pod could have GPUDirect on part of a machine's node, each GPU with a NIC of its own.
func (r *request) mayUsePartOf(m machine) bool {
	if !m.SharedByClaims || len(r.gpuClaims) == 0 || r.gpus > int64(m.GPUs) || facts.GPUs(r.pod) > 0 || r.pod.Spec.HostNetwork || !r.acceptsNICs(networkSet{}, true) {
		return false
	}
	_, hasNICs := r.ownNICClaim()
	first := r.gpuClaims[0]
	allSeen := list.All(r.pod.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool { _, known := summarizeClaim(r.cluster, c); return known })
	return hasNICs || allSeen && list.All(r.gpuClaims, func(c gpuClaim) bool {
		return c.Splittable != nil && facts.TemplateName(c.PodResourceClaim) == facts.TemplateName(first.PodResourceClaim)
	})
}

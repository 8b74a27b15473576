package decide

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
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
	// shared says what makes them parts of GPUs, if they are.
	shared string
}

type gpuClaim struct {
	corev1.PodResourceClaim
	facts.ClaimedGPUs
}

// Demand is what a pod asks for by limits and by claims, whether or not it opts in.
type Demand struct {
	// GPUs counts whole ones, and All is set where a claim takes however many the node has.
	GPUs int64
	All  bool
	// GPUClaims names the claims that hold them.
	GPUClaims []string
	// Uncounted is set if a claim may hold more, and MayClaimNICs if one may hold RDMA NICs.
	Uncounted, MayClaimNICs bool
}

// DemandOf reads a pod's claims against the cluster's templates.
func DemandOf(pod *facts.Pod, cluster *facts.Cluster) Demand {
	if facts.CheckSize(pod) != nil {
		return Demand{GPUs: facts.GPUs(pod), Uncounted: len(pod.Spec.ResourceClaims) > 0}
	}
	r := &request{pod: pod, cluster: cluster}
	countGPUs(r, facts.Containers(pod))
	d := Demand{GPUs: r.gpus, All: r.allGPUs, GPUClaims: list.Map(r.gpuClaims, func(c gpuClaim) string { return c.Name })}
	for _, claim := range pod.Spec.ResourceClaims {
		summary, known := claims{r}.summaryOf(claim)
		d.Uncounted = d.Uncounted || !known || summary.gpus.Alternatives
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
		switch summary, _ := (claims{r}).summaryOf(claim); {
		case summary.gpus.Slices:
			d.shared = "claim " + text.Quote(claim.Name) + " asks for MIG slices"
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
	if countGPUs(r, containers); d.gpus == 0 && r.asked != facts.Env {
		if refusal := explainNoGPUs(r, containers); refusal != nil {
			return refusal
		}
	}
	if d.gpus > 0 {
		if key := facts.PlacementOf(r.pod).SharedBy(); key != "" {
			d.shared = "the pod selects nodes by " + key
		}
	}
	if d.shared != "" {
		d.gpus = max(d.gpus, 1)
	}
	return nil
}

// explainNoGPUs speaks up for a pod that meant to ask for GPUs. One that did not, such as a Ray head, hears nothing.
func explainNoGPUs(r *request, containers []facts.Container) *finding.Finding {
	const whole = string(facts.GPUResource)
	for _, c := range containers {
		for _, resource := range c.ResourceNames() {
			name := strings.ToLower(text.Clip(string(resource)))
			switch {
			case string(resource) == whole:
			case strings.HasPrefix(name, "nvidia.com/mig-") || name == whole+".shared":
				r.shared = c.String() + " requests " + text.Escape(string(resource))
			case levenshtein.ComputeDistance(name, whole) <= 2 || name == "gpu" || name == "nvidia/gpu":
				draft := "%s requests %s, which is no resource of GKE's, so the pod has no GPUs"
				if r.asked.IsStack() {
					return finding.NotWholeGPUs.Cause(draft, c, text.Quote(string(resource))).Fix("did you mean %s?", whole)
				}
				r.warn(finding.NoGPUs.Cause(draft+" and is not wired", c, text.Quote(string(resource))).Fix("did you mean %s?", whole))
			case strings.HasPrefix(name, "nvidia.com/") || (strings.Contains(name, "gpu") && !strings.HasPrefix(name, "networking.gke.io")):
				r.warn(finding.NoGPUs.Cause("%s requests %s and no %s, so the pod is not wired", c, text.Quote(string(resource)), whole).Fix("request whole GPUs by that name"))
			}
		}
	}
	for _, claim := range r.pod.Spec.ResourceClaims {
		used := anyUses(containers, claim)
		summary, known := claims{r}.summaryOf(claim)
		switch cause, fix := r.whyUncounted(claim); {
		case !used && summary.gpus.Count > 0:
			r.warn(finding.NoGPUs.Cause("no container uses claim %s, so the pod is not wired", text.Quote(claim.Name)).Fix("list it in the workload's resources.claims"))
		case r.shared != "" || !used || cause == "":
		case !known && r.cluster.Admitting && r.cluster.Complete && r.asked != facts.Schedule && !r.byNamespace:
			// The pod could not start without it either, and its controller tries again.
			return finding.ClaimMissing.Cause("claim %s comes from %s, which was not found, so its GPUs cannot be counted", text.Quote(claim.Name), sourceOf(claim)).Fix("create that first")
		default:
			r.warn(finding.NoGPUs.Cause("%s, so any GPUs in it are not counted and the pod is not wired", cause).Fix("%s", fix))
		}
	}
	return nil
}

// whyUncounted is empty unless a claim may hold GPUs whose number cannot be told.
func (r *request) whyUncounted(claim corev1.PodResourceClaim) (cause, fix string) {
	switch summary, known := (claims{r}).summaryOf(claim); {
	case !known:
		cause, fix = "comes from "+sourceOf(claim)+", which cannot be seen", "create that first, or give it to the command with the pod"
	case summary.gpus.OtherClass != "":
		cause, fix = "is for the unknown class "+text.Quote(summary.gpus.OtherClass), "ask for class "+facts.GPUDeviceClass+", with a selector if you need one"
	case summary.gpus.Alternatives:
		cause, fix = "lists alternatives in firstAvailable", "ask for an exact count of class "+facts.GPUDeviceClass
	default:
		return "", ""
	}
	return "claim " + text.Quote(claim.Name) + " " + cause, fix
}

// describeGPUCount also names a claim that may hold the GPUs that the pod lacks. The fix is empty if there is none.
func (r *request) describeGPUCount() (description, fix string) {
	description = "the pod requests " + strconv.FormatInt(r.gpus, 10)
	for _, claim := range r.pod.Spec.ResourceClaims {
		if cause, fix := r.whyUncounted(claim); cause != "" && anyUses(facts.Containers(r.pod), claim) && !(claims{r}).isForNICs(claim) {
			return description + " that can be counted (" + cause + ")", fix
		}
	}
	return description, ""
}

func sourceOf(claim corev1.PodResourceClaim) string {
	if claim.ResourceClaimName != nil {
		return "ResourceClaim " + text.Quote(*claim.ResourceClaimName)
	}
	return "ResourceClaimTemplate " + text.Quote(facts.TemplateName(claim))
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

// mayShare reports whether the pod could have GPUDirect on part of a machine's node, each GPU with a NIC of its own.
func (r *request) mayShare(m machine) bool {
	if !m.SharedByClaims || len(r.gpuClaims) == 0 || r.gpus > int64(m.GPUs) || facts.GPUs(r.pod) > 0 || r.pod.Spec.HostNetwork || !r.agreesWith(fabric{}, true) {
		return false
	}
	_, hasNICs := claims{r}.forNICs()
	first := r.gpuClaims[0]
	allSeen := list.All(r.pod.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool { _, known := claims{r}.summaryOf(c); return known })
	return hasNICs || allSeen && list.All(r.gpuClaims, func(c gpuClaim) bool {
		return c.Plain != nil && facts.TemplateName(c.PodResourceClaim) == facts.TemplateName(first.PodResourceClaim)
	})
}

// fallShort is for a pod that has too little of a node for the stack. A named stack is refused, and auto is told.
func (r *request) fallShort(m machine) *finding.Finding {
	byClaims := ""
	if r.mayShare(m) {
		byClaims = ", or use nodes with DRANET and set the annotation " + v1alpha1.DRANETAnnotation + `: "true"`
	} else if m.SharedByClaims && len(r.gpuClaims) > 0 {
		byClaims = ", or on DRANET nodes claim them all from one existing template with one request"
	}
	switch requested, claimFix := r.describeGPUCount(); {
	case r.shared != "" && r.asked.IsStack():
		return finding.NotWholeGPUs.Cause("%s, and GPUDirect needs whole GPUs", r.shared).Fix("request %s on nodes that do not share them, or use mode schedule", facts.GPUResource)
	case r.asked.IsStack():
		return finding.PartialNode.Cause("%s needs exactly the %d GPUs of one %s node, and %s", r.asked, m.GPUs, m.Name, requested).
			Fix("%s", cmp.Or(claimFix, "request "+strconv.Itoa(m.GPUs)+byClaims+", or use mode auto or schedule"))
	case r.asked != facts.Auto:
	case r.shared != "":
		r.warn(finding.PartOfNode.Cause("%s, and GPUDirect needs whole GPUs, so the pod gets scheduling only", r.shared).Fix("mode schedule says that this is meant"))
	case m.Stack != "":
		r.warn(finding.PartOfNode.Cause("GPUDirect needs all %d GPUs of a node and %s, so it gets scheduling only", m.GPUs, requested).
			Fix("%s", cmp.Or(claimFix, strings.TrimPrefix(byClaims, ", or "), "mode schedule says that this is meant")))
	}
	return nil
}

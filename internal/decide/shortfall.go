package decide

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

// explainNoGPUs is silent for a pod that did not mean to ask for any, such as a Ray head.
func explainNoGPUs(r *request, containers []facts.Container) *finding.Finding {
	const whole = string(facts.GPUResource)
	for _, c := range containers {
		for _, resource := range c.ResourceNames() {
			name := strings.ToLower(text.Clip(string(resource)))
			switch {
			case string(resource) == whole:
			case strings.HasPrefix(name, "nvidia.com/mig-") || name == whole+".shared":
				r.sharingCause = c.String() + " requests " + text.Escape(string(resource))
			case levenshtein.ComputeDistance(name, whole) <= 2 || name == "gpu" || name == "nvidia/gpu":
				cause := "%s requests %s, which is no resource of GKE's, so the pod has no GPUs"
				if r.askedMode.IsStack() {
					return finding.NotWholeGPUs.Cause(cause, c, text.Quote(string(resource))).Fix("did you mean %s?", whole)
				}
				r.warn(finding.NoGPUs.Cause(cause+" and is not wired", c, text.Quote(string(resource))).Fix("did you mean %s?", whole))
			case strings.HasPrefix(name, "nvidia.com/") || (strings.Contains(name, "gpu") && !strings.HasPrefix(name, "networking.gke.io")):
				r.warn(finding.NoGPUs.Cause("%s requests %s and no %s, so the pod is not wired", c, text.Quote(string(resource)), whole).Fix("request whole GPUs by that name"))
			}
		}
	}
	for _, claim := range r.pod.Spec.ResourceClaims {
		used := anyUses(containers, claim)
		summary, known := summarizeClaim(r.cluster, claim)
		switch cause, fix := r.whyUncounted(claim); {
		case !used && summary.gpus.Count > 0:
			r.warn(finding.NoGPUs.Cause("no container uses claim %s, so the pod is not wired", text.Quote(claim.Name)).Fix("list it in the workload's resources.claims"))
		case r.sharingCause != "" || !used || cause == "":
		case !known && r.cluster.Admitting && r.cluster.Complete && r.askedMode != facts.Schedule && !r.byNamespace:
			// The pod could not start without it either, and its controller tries again.
			return finding.ClaimMissing.Cause("claim %s comes from %s, which was not found, so its GPUs cannot be counted", text.Quote(claim.Name), describeClaimSource(claim)).Fix("create that first")
		default:
			r.warn(finding.NoGPUs.Cause("%s, so any GPUs in it are not counted and the pod is not wired", cause).Fix("%s", fix))
		}
	}
	return nil
}

// whyUncounted is empty unless a claim may hold GPUs whose number cannot be told.
func (r *request) whyUncounted(claim corev1.PodResourceClaim) (cause, fix string) {
	switch summary, known := summarizeClaim(r.cluster, claim); {
	case !known:
		cause, fix = "comes from "+describeClaimSource(claim)+", which cannot be seen", "create that first, or give it to the command with the pod"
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
		if cause, fix := r.whyUncounted(claim); cause != "" && anyUses(facts.Containers(r.pod), claim) && !r.isNICClaim(claim) {
			return description + " that can be counted (" + cause + ")", fix
		}
	}
	return description, ""
}

func describeClaimSource(claim corev1.PodResourceClaim) string {
	if claim.ResourceClaimName != nil {
		return "ResourceClaim " + text.Quote(*claim.ResourceClaimName)
	}
	return "ResourceClaimTemplate " + text.Quote(facts.TemplateName(claim))
}

// reportTooFewGPUs is for a pod that has too little of a node for the stack. A named stack is refused, and auto is told.
func (r *request) reportTooFewGPUs(m machine) *finding.Finding {
	byClaims := ""
	if r.mayUsePartOf(m) {
		byClaims = ", or use nodes with DRANET and set the annotation " + v1alpha1.DRANETAnnotation + `: "true"`
	} else if m.SharedByClaims && len(r.gpuClaims) > 0 {
		byClaims = ", or on DRANET nodes claim them all from one existing template with one request"
	}
	switch requested, claimFix := r.describeGPUCount(); {
	case r.sharingCause != "" && r.askedMode.IsStack():
		return finding.NotWholeGPUs.Cause("%s, and GPUDirect needs whole GPUs", r.sharingCause).Fix("request %s on nodes that do not share them, or use mode schedule", facts.GPUResource)
	case r.askedMode.IsStack():
		return finding.PartialNode.Cause("%s needs exactly the %d GPUs of one %s node, and %s", r.askedMode, m.GPUs, m.Name, requested).
			Fix("%s", cmp.Or(claimFix, "request "+strconv.Itoa(m.GPUs)+byClaims+", or use mode auto or schedule"))
	case r.askedMode != facts.Auto:
	case r.sharingCause != "":
		r.warn(finding.PartOfNode.Cause("%s, and GPUDirect needs whole GPUs, so the pod gets scheduling only", r.sharingCause).Fix("mode schedule says that this is meant"))
	case m.Stack != "":
		r.warn(finding.PartOfNode.Cause("GPUDirect needs all %d GPUs of a node and %s, so it gets scheduling only", m.GPUs, requested).
			Fix("%s", cmp.Or(claimFix, strings.TrimPrefix(byClaims, ", or "), "mode schedule says that this is meant")))
	}
	return nil
}

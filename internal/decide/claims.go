package decide

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

const (
	rdmaClaim = "gpudirect-rdma"
	// rdmaTemplatePrefix, with a count of NICs, names the templates that we make. Wired pods refer to it, so it must not change.
	rdmaTemplatePrefix = rdmaClaim + "-"
)

// ownNICClaim returns the pod's claim for RDMA NICs.
func (r *request) ownNICClaim() (_ corev1.PodResourceClaim, found bool) {
	return list.Find(r.pod.Spec.ResourceClaims, r.isNICClaim)
}

// isNICClaim goes by name where the template cannot be seen or has an admin's own class, as Google's samples allow.
func (r *request) isNICClaim(claim corev1.PodResourceClaim) bool {
	template := facts.TemplateName(claim)
	if count, known := r.claimedNICs(claim); known {
		return count != 0 || strings.HasPrefix(template, rdmaTemplatePrefix)
	}
	return (r.channel == "" || template != r.channel) && strings.Contains(claim.Name+" "+template, "rdma") && r.isUsedByGPUContainer(claim)
}

func (r *request) isUsedByGPUContainer(claim corev1.PodResourceClaim) bool {
	return anyUses(r.gpuContainers, claim)
}

func anyUses(containers []facts.Container, claim corev1.PodResourceClaim) bool {
	return slices.ContainsFunc(containers, func(c facts.Container) bool { return c.Uses(claim.Name) })
}

func (r *request) claimedNICs(claim corev1.PodResourceClaim) (count int, known bool) {
	summary, known := summarizeClaim(r.cluster, claim)
	return summary.nics, known && (summary.nics != 0 || summary.fromNVIDIA)
}

type claimSummary struct {
	gpus       facts.ClaimedGPUs
	nics       int
	fromNVIDIA bool
}

// summarizeClaim knows our own templates by their names, since one that was only just made is in no cache.
func summarizeClaim(cluster *facts.Cluster, claim corev1.PodResourceClaim) (_ claimSummary, known bool) {
	template, exists := facts.FindClaim(cluster, claim)
	if exists && (template.RDMANICs != 0 || template.NVIDIA || facts.GPUsOf(template).OtherClass != "") {
		return claimSummary{facts.GPUsOf(template), template.RDMANICs, template.NVIDIA}, true
	}
	if strings.HasPrefix(facts.TemplateName(claim), pairTemplatePrefix) {
		return claimSummary{facts.ClaimedGPUs{Count: 1, Paired: true}, 1, true}, true
	}
	if strings.HasPrefix(facts.TemplateName(claim), domainPrefix) {
		return claimSummary{fromNVIDIA: true}, true
	}
	suffix, ours := strings.CutPrefix(facts.TemplateName(claim), rdmaTemplatePrefix)
	if count, err := strconv.Atoi(suffix); ours && err == nil {
		return claimSummary{nics: count}, true
	}
	return claimSummary{}, exists
}

func (r *request) holdsGPUs(claim corev1.PodResourceClaim) bool {
	return slices.ContainsFunc(r.gpuClaims, func(g gpuClaim) bool { return g.Name == claim.Name })
}

// claimFromTemplate returns the pod's claim from a template, or else a new one under a free name.
func (r *request) claimFromTemplate(template, name string) corev1.PodResourceClaim {
	claim, found := list.Find(r.pod.Spec.ResourceClaims, func(own corev1.PodResourceClaim) bool { return facts.TemplateName(own) == template })
	if found {
		return claim
	}
	return corev1.PodResourceClaim{Name: r.freeClaimName(name), ResourceClaimTemplateName: &template}
}

func (r *request) freeClaimName(wanted string) string {
	return text.FreeName(wanted, func(name string) bool { return facts.ClaimIndex(r.pod, name) >= 0 })
}

// reasonOfOwnNICClaim is empty if the pod has no claim for NICs.
func (r *request) reasonOfOwnNICClaim() Reason {
	claim, found := r.ownNICClaim()
	if !found {
		return Reason{}
	}
	if _, known := r.claimedNICs(claim); !known {
		r.warn(finding.ClaimAssumed.Cause("the pod has a resource claim named for RDMA, so no Networks were added").
			Fix(`if that claim is not its NICs, set the annotation %s: "false"`, v1alpha1.DRANETAnnotation))
	}
	return Reason{FromPod, "the pod claims them itself", claim.Name}
}

// claimNICs takes the pod's claims for RDMA NICs, or else ours.
func (r *request) claimNICs(m machine) (nics NICs, refusal *finding.Finding) {
	ours := rdmaTemplatePrefix + strconv.Itoa(m.NICs)
	claim, found := r.ownNICClaim()
	switch {
	case !found && !r.takesAllOf(m):
		return r.pairNICs(), nil
	case !found:
		claim = r.claimFromTemplate(ours, rdmaClaim)
	}
	switch template, exists := facts.FindClaim(r.cluster, claim); {
	case facts.TemplateName(claim) != ours:
		refusal = r.checkOwnNICs(m, claim)
	case !exists:
		nics.Template = newClaimTemplate(r.cluster.Namespace, ours, resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{requestNICs("nics", m.NICs)}})
	case template.RDMANICs != m.NICs:
		refusal = finding.NetworkConflict.Cause("ResourceClaimTemplate %s does not claim %d devices of class %s", ours, m.NICs, facts.RDMADeviceClass).Fix("delete it to have it made again")
	}
	nics.Claim, nics.WithGPUs = &claim, r.holdsGPUs(claim)
	return nics, refusal
}

// checkOwnNICs adds up the pod's claims for NICs, of which it is given the first.
func (r *request) checkOwnNICs(m machine, first corev1.PodResourceClaim) *finding.Finding {
	const fix = "correct its template, or remove the claim to have one added"
	total, what := 0, "claim "+text.Quote(first.Name)
	for _, claim := range list.Filter(r.pod.Spec.ResourceClaims, r.isNICClaim) {
		count, known := r.claimedNICs(claim)
		if !known || count == facts.AllNICs {
			return nil
		}
		if total += count; claim.Name != first.Name {
			what = "claim " + text.Quote(first.Name) + ", with the pod's others,"
		}
	}
	switch whole := r.takesAllOf(m); {
	case total > m.NICs:
		return finding.NetworkConflict.Cause("%s asks for %d RDMA NICs, and %s has %d", what, total, m.Name, m.NICs).Fix(fix)
	case whole && total < m.NICs:
		r.warn(finding.TooFewNICs.Cause("%s asks for %d of the node's %d RDMA NICs, and GPUDirect is known to work only with all of them", what, total, m.NICs).Fix(fix))
	case !whole && int64(total) < r.gpus:
		r.warn(finding.TooFewNICs.Cause("%s asks for %s for %d GPUs, which then share them", what, text.Count(total, "RDMA NIC"), r.gpus).Fix(fix))
	case !whole && !list.All(r.gpuClaims, func(g gpuClaim) bool { return g.Paired }):
		r.warn(finding.NICsNotPaired.Cause("%s asks for NICs that no constraint ties to the GPUs, so they may be on other PCIe roots", what).
			Fix("claim only the GPUs, to have each GPU paired with its NIC"))
	}
	return nil
}

func requestNICs(name string, count int) resourcev1.DeviceRequest {
	return resourcev1.DeviceRequest{Name: name, Exactly: &resourcev1.ExactDeviceRequest{
		DeviceClassName: facts.RDMADeviceClass, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: int64(count),
	}}
}

func newClaimTemplate(namespace, name string, devices resourcev1.DeviceClaim) *resourcev1.ResourceClaimTemplate {
	return &resourcev1.ResourceClaimTemplate{
		TypeMeta:   metav1.TypeMeta{APIVersion: resourcev1.SchemeGroupVersion.String(), Kind: "ResourceClaimTemplate"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       resourcev1.ResourceClaimTemplateSpec{Spec: resourcev1.ResourceClaimSpec{Devices: devices}},
	}
}

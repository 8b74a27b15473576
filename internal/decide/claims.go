package decide

import (
	"fmt"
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
	rdmaClaim    = "gpudirect-rdma"
	channelClaim = "gpudirect-compute-domain-channel"
	// rdmaTemplatePrefix, with a count of NICs, names the templates that we make. Wired pods refer to it, so it must not change.
	rdmaTemplatePrefix = rdmaClaim + "-"
)

// claims reads a pod's resource claims against its namespace's templates.
type claims struct{ *request }

// forNICs returns the pod's claim for RDMA NICs.
func (c claims) forNICs() (_ corev1.PodResourceClaim, found bool) {
	return list.Find(c.pod.Spec.ResourceClaims, c.isForNICs)
}

// isForNICs goes by name where the template cannot be seen or has an admin's own class, as Google's samples allow.
func (c claims) isForNICs(claim corev1.PodResourceClaim) bool {
	template := facts.TemplateName(claim)
	if count, known := c.nicsOf(claim); known {
		return count != 0 || strings.HasPrefix(template, rdmaTemplatePrefix)
	}
	return (c.channel == "" || template != c.channel) && strings.Contains(claim.Name+" "+template, "rdma") && c.isUsed(claim)
}

func (c claims) isUsed(claim corev1.PodResourceClaim) bool {
	return slices.ContainsFunc(facts.GPUContainers(c.pod), func(container facts.Container) bool { return container.Uses(claim.Name) })
}

func (c claims) nicsOf(claim corev1.PodResourceClaim) (count int, known bool) {
	if template, exists := c.templateOf(claim); exists && (template.RDMANICs != 0 || template.NVIDIA) {
		return template.RDMANICs, true
	}
	suffix, ours := strings.CutPrefix(facts.TemplateName(claim), rdmaTemplatePrefix)
	count, err := strconv.Atoi(suffix)
	return count, ours && err == nil
}

func (c claims) templateOf(claim corev1.PodResourceClaim) (_ facts.ClaimTemplate, exists bool) {
	return list.Find(c.cluster.ClaimTemplates, func(t facts.ClaimTemplate) bool { return t.Name == facts.TemplateName(claim) })
}

// from returns the pod's claim from a template, or else a new one under a free name.
func (c claims) from(template, name string) corev1.PodResourceClaim {
	claim, found := list.Find(c.pod.Spec.ResourceClaims, func(own corev1.PodResourceClaim) bool { return facts.TemplateName(own) == template })
	if found {
		return claim
	}
	claim = corev1.PodResourceClaim{Name: name, ResourceClaimTemplateName: &template}
	for n := 2; slices.ContainsFunc(c.pod.Spec.ResourceClaims, func(own corev1.PodResourceClaim) bool { return own.Name == claim.Name }); n++ {
		claim.Name = fmt.Sprint(name, "-", n)
	}
	return claim
}

// reasonOfOwn is empty if the pod has no claim for NICs.
func (c claims) reasonOfOwn() Reason {
	claim, found := c.forNICs()
	if !found {
		return Reason{}
	}
	if _, known := c.nicsOf(claim); !known {
		c.warn(finding.ClaimAssumed.Cause("the pod has a resource claim named for RDMA, so no Networks were added").
			Fix(`if that claim is not its NICs, set the annotation %s: "false"`, v1alpha1.DRANETAnnotation))
	}
	return Reason{FromPod, "the pod claims them itself", claim.Name}
}

// claimNICs takes the pod's claim for RDMA NICs, or else one of ours.
func (c claims) claimNICs(m machine) (nics NICs, refusal *finding.Finding) {
	ours := rdmaTemplatePrefix + strconv.Itoa(m.NICs)
	claim, found := c.forNICs()
	if !found {
		claim = c.from(ours, rdmaClaim)
	}
	template, exists := c.templateOf(claim)
	switch count, known := c.nicsOf(claim); {
	case facts.TemplateName(claim) == ours && !exists:
		nics.Template = newClaimTemplate(c.cluster.Namespace, ours, m.NICs)
	case facts.TemplateName(claim) == ours && template.RDMANICs != m.NICs:
		refusal = finding.NetworkConflict.Cause("ResourceClaimTemplate %s does not claim %d devices of class %s", ours, m.NICs, facts.RDMADeviceClass).Fix("delete it to have it made again")
	case known && count > m.NICs:
		refusal = finding.NetworkConflict.Cause("claim %s asks for %d RDMA NICs, and %s has %d", text.Quote(claim.Name), count, m.Name, m.NICs).
			Fix("correct its template, or remove the claim to have one added")
	case known && count != facts.AllNICs && count < m.NICs:
		c.warn(finding.TooFewNICs.Cause("claim %s asks for %d of the node's %d RDMA NICs, and GPUDirect is known to work only with all of them", text.Quote(claim.Name), count, m.NICs).
			Fix("correct its template, or remove the claim to have one added"))
	}
	nics.Claim = &claim
	return nics, refusal
}

func newClaimTemplate(namespace, name string, nics int) *resourcev1.ResourceClaimTemplate {
	template := &resourcev1.ResourceClaimTemplate{
		TypeMeta:   metav1.TypeMeta{APIVersion: resourcev1.SchemeGroupVersion.String(), Kind: "ResourceClaimTemplate"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
	}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "nics", Exactly: &resourcev1.ExactDeviceRequest{
		DeviceClassName: facts.RDMADeviceClass, AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: int64(nics),
	}}}
	return template
}

// chooseChannel gives the GPU containers NVLink to other nodes. One pod does not tell its job's size, so
// the ComputeDomain is the user's to make.
func chooseChannel(t *target) *corev1.PodResourceClaim {
	c := claims{t.request}
	isOther := func(claim corev1.PodResourceClaim) bool { return !c.isForNICs(claim) && c.isUsed(claim) }
	switch {
	case t.channel != "" && !t.machine.ComputeDomain:
		t.warn(finding.ComputeDomainIgnored.Cause("%s has no NVLink between nodes, so the annotation %s has no effect", t.machine.Name, v1alpha1.ComputeDomainChannelAnnotation).Fix("remove it"))
	case t.channel != "":
		claim := c.from(t.channel, channelClaim)
		if _, exists := c.templateOf(claim); t.cluster.Complete && !exists {
			t.warn(finding.ComputeDomainMissing.Cause("there is no ResourceClaimTemplate %s yet, and the pod waits for it", t.channel).
				Fix("NVIDIA's DRA driver makes it from a ComputeDomain that names it"))
		}
		return &claim
	case t.machine.ComputeDomain && !slices.ContainsFunc(t.pod.Spec.ResourceClaims, isOther):
		t.warn(finding.ComputeDomainMissing.Cause("on %s, NVLink between nodes needs a ComputeDomain, and this pod claims none", t.machine.Name).
			Fix("name its channel's template in the annotation %s", v1alpha1.ComputeDomainChannelAnnotation))
	}
	return nil
}

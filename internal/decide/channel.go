package decide

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/finding"
)

const channelClaim = "gpudirect-compute-domain-channel"

// chooseChannel gives the GPU containers NVLink to other nodes. One pod does not tell its job's size, so
// the ComputeDomain is the user's to make.
func chooseChannel(t *target) *corev1.PodResourceClaim {
	c := claims{t.request}
	isOther := func(claim corev1.PodResourceClaim) bool {
		return !c.isForNICs(claim) && !c.holdsGPUs(claim) && c.isUsed(claim)
	}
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

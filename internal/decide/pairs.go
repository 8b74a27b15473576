package decide

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/text"
)

// pairTemplatePrefix, with a digest, names the templates that claim one GPU and the NIC beside it. Wired pods refer
// to it, so it must not change.
const pairTemplatePrefix = "gpudirect-pair-"

// pcieRootAttribute is what a GPU and the NIC beside it have in common.
const pcieRootAttribute = "resource.kubernetes.io/pcieRoot"

// Pair is a claim for one GPU and its NIC, which stands in for part of one of the pod's own.
type Pair struct {
	corev1.PodResourceClaim
	// InPlaceOf is that claim's name, which the first pair keeps.
	InPlaceOf string
}

// pairNICs splits the pod's claims for GPUs into one for each GPU, since only the devices of one claim can be held
// to one PCIe root. The GPU's request keeps its selectors and configuration.
func (r *request) pairNICs() (nics NICs) {
	const nicRequest = "gpudirect-nic"
	devices := *r.gpuClaims[0].Splittable.DeepCopy()
	gpu := devices.Requests[0]
	gpu.Exactly.AllocationMode, gpu.Exactly.Count = resourcev1.DeviceAllocationModeExactCount, 1
	devices.Requests = append(devices.Requests, requestNICs(nicRequest, 1))
	devices.Constraints = []resourcev1.DeviceConstraint{{
		Requests: []string{gpu.Name, nicRequest}, MatchAttribute: new(resourcev1.FullyQualifiedName(pcieRootAttribute)),
	}}
	content, _ := json.Marshal(devices) // It was read from JSON.
	template := pairTemplatePrefix + text.Digest(string(content), 10)
	if !slices.ContainsFunc(r.cluster.ClaimTemplates, func(t facts.ClaimTemplate) bool { return t.Name == template }) {
		nics.Template = newClaimTemplate(r.cluster.Namespace, template, devices)
	}
	for _, own := range r.gpuClaims {
		for i := range own.Count {
			name := own.Name
			if i > 0 {
				name = r.freeClaimName(fmt.Sprint(pairTemplatePrefix, len(nics.Pairs)))
			}
			nics.Pairs = append(nics.Pairs, Pair{corev1.PodResourceClaim{Name: name, ResourceClaimTemplateName: &template}, own.Name})
		}
	}
	nics.Claim, nics.WithGPUs = &nics.Pairs[0].PodResourceClaim, true
	return nics
}

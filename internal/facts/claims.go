package facts

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// RDMADeviceClass is the DeviceClass through which GKE's managed DRANET offers RDMA NICs.
const RDMADeviceClass = "mrdma.google.com"

// ClaimTemplate is what wiring reads of a ResourceClaimTemplate.
type ClaimTemplate struct {
	Name string
	// RDMANICs is how many RDMA NICs it claims, or AllNICs.
	RDMANICs int
	// NVIDIA is set if it claims something from NVIDIA's driver, such as a ComputeDomain's channel.
	NVIDIA bool
}

// AllNICs stands for every NIC that a node has.
const AllNICs = -1

// ClaimTemplateOf summarizes a ResourceClaimTemplate.
func ClaimTemplateOf(template *resourcev1.ResourceClaimTemplate) ClaimTemplate {
	summary := ClaimTemplate{Name: template.Name}
	for _, request := range template.Spec.Spec.Devices.Requests {
		class, mode, count := "", resourcev1.DeviceAllocationModeExactCount, int64(0)
		if r := request.Exactly; r != nil {
			class, mode, count = r.DeviceClassName, r.AllocationMode, r.Count
		} else if len(request.FirstAvailable) > 0 {
			r := request.FirstAvailable[0]
			class, mode, count = r.DeviceClassName, r.AllocationMode, r.Count
		}
		switch {
		case class != RDMADeviceClass:
			summary.NVIDIA = summary.NVIDIA || strings.HasSuffix(class, ".nvidia.com")
		case mode == resourcev1.DeviceAllocationModeAll:
			return ClaimTemplate{Name: template.Name, RDMANICs: AllNICs}
		default:
			summary.RDMANICs += int(max(count, 1))
		}
	}
	return summary
}

// TemplateName returns "" for a claim that is made from no template.
func TemplateName(claim corev1.PodResourceClaim) string {
	return ptr.Deref(claim.ResourceClaimTemplateName, "")
}

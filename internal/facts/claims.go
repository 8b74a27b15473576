package facts

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// The DeviceClasses that wiring knows.
const (
	// RDMADeviceClass is the one through which GKE's managed DRANET offers RDMA NICs.
	RDMADeviceClass = "mrdma.google.com"
	GPUDeviceClass  = "gpu.nvidia.com"
	// ChannelDeviceClass is that of a ComputeDomain's channel.
	ChannelDeviceClass = "compute-domain-default-channel.nvidia.com"
	sliceDeviceClass   = "mig.nvidia.com"
)

// ClaimTemplate is what wiring reads of a ResourceClaimTemplate, or of a ResourceClaim.
type ClaimTemplate struct {
	Name string
	// RDMANICs is how many RDMA NICs it claims, or AllNICs.
	RDMANICs int
	// NVIDIA is set if it claims something from NVIDIA's driver, such as a ComputeDomain's channel.
	NVIDIA bool

	gpus ClaimedGPUs
}

// ClaimedGPUs is what a claim asks for of GPUs.
type ClaimedGPUs struct {
	// Count is of whole GPUs, and All is set for every one that the node has.
	Count int64
	All   bool
	// Slices is set for MIG's parts of a GPU.
	Slices bool
	// Alternatives is set where the scheduler chooses among requests, so that the count cannot be known.
	Alternatives bool
	// Plain is the claim if it asks for a number of GPUs and nothing else, so that it can be split into one for each.
	Plain *resourcev1.DeviceClaim
}

// GPUsOf returns what a claim asks for of GPUs.
func GPUsOf(t ClaimTemplate) ClaimedGPUs { return t.gpus }

// AllNICs stands for every NIC that a node has.
const AllNICs = -1

// ClaimTemplateOf summarizes a ResourceClaimTemplate.
func ClaimTemplateOf(template *resourcev1.ResourceClaimTemplate) ClaimTemplate {
	return summarizeClaim(template.Name, template.Spec.Spec.Devices)
}

// ClaimOf summarizes a ResourceClaim.
func ClaimOf(claim *resourcev1.ResourceClaim) ClaimTemplate {
	summary := summarizeClaim(claim.Name, claim.Spec.Devices)
	summary.gpus.Plain = nil // It is one allocation, which other pods may share.
	return summary
}

func summarizeClaim(name string, devices resourcev1.DeviceClaim) ClaimTemplate {
	// No node has this many, and a sum of them cannot overflow.
	const maxCount = 1 << 16
	summary := ClaimTemplate{Name: name}
	gpus := &summary.gpus
	for _, request := range devices.Requests {
		class, mode, count := "", resourcev1.DeviceAllocationModeExactCount, int64(0)
		if r := request.Exactly; r != nil {
			class, mode, count = r.DeviceClassName, r.AllocationMode, r.Count
		} else if len(request.FirstAvailable) > 0 {
			r := request.FirstAvailable[0]
			class, mode, count = r.DeviceClassName, r.AllocationMode, r.Count
		}
		all, count := mode == resourcev1.DeviceAllocationModeAll, min(max(count, 1), maxCount)
		summary.NVIDIA = summary.NVIDIA || strings.HasSuffix(class, ".nvidia.com")
		switch {
		case slices.ContainsFunc(request.FirstAvailable, func(r resourcev1.DeviceSubRequest) bool {
			return r.DeviceClassName == GPUDeviceClass || r.DeviceClassName == sliceDeviceClass
		}):
			gpus.Alternatives = true
		case class == GPUDeviceClass:
			gpus.Count, gpus.All = gpus.Count+count, gpus.All || all
		case class == sliceDeviceClass:
			gpus.Slices = true
		case class != RDMADeviceClass || summary.RDMANICs == AllNICs:
		case all:
			summary.RDMANICs = AllNICs
		default:
			summary.RDMANICs += int(count)
		}
	}
	if gpus.Count > 0 && !gpus.All && len(devices.Requests) == 1 && len(devices.Constraints) == 0 {
		gpus.Plain = &devices
	}
	return summary
}

// TemplateName returns "" for a claim that is made from no template.
func TemplateName(claim corev1.PodResourceClaim) string {
	return ptr.Deref(claim.ResourceClaimTemplateName, "")
}

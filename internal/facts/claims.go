package facts

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/gpudirect/gpudirect/internal/list"
)

// The DeviceClasses that wiring knows.
const (
	// RDMADeviceClass is the one through which GKE's managed DRANET offers RDMA NICs.
	RDMADeviceClass = "mrdma.google.com"
	GPUDeviceClass  = "gpu.nvidia.com"
	// ChannelDeviceClass is that of a ComputeDomain's channel.
	ChannelDeviceClass = "compute-domain-default-channel.nvidia.com"
	migDeviceClass     = "mig.nvidia.com"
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
	MIG   bool
	// Alternatives is set where the scheduler chooses among requests, so that the count cannot be known.
	Alternatives bool
	// Paired is set where a constraint holds the GPUs to the PCIe root of the claim's other devices.
	Paired bool
	// OtherClass names a class that sounds like GPUs and is not NVIDIA's, so that what it gives is not known.
	OtherClass string
	// Splittable is the claim if it asks for a number of GPUs and nothing else, so that it can be split into one for each.
	Splittable *resourcev1.DeviceClaim
}

// GPUsOf returns what a claim asks for of GPUs.
func GPUsOf(t ClaimTemplate) ClaimedGPUs { return t.gpus }

// AllNICs stands for every NIC that a node has.
const AllNICs = -1

// ClaimTemplateOf summarizes a ResourceClaimTemplate.
func ClaimTemplateOf(template *resourcev1.ResourceClaimTemplate) ClaimTemplate {
	return summarizeClaim(template.Name, template.Spec.Spec.Devices)
}

// claimOf summarizes a ResourceClaim.
func claimOf(claim *resourcev1.ResourceClaim) ClaimTemplate {
	summary := summarizeClaim(claim.Name, claim.Spec.Devices)
	summary.gpus.Splittable = nil // It is one allocation, which other pods may share.
	return summary
}

// beta1 is the one version of the API whose requests have another shape.
const beta1 = resourcev1.GroupName + "/v1beta1"

// claimOfAnyVersion summarizes a ResourceClaim or a ResourceClaimTemplate of v1, v1beta2 or v1beta1.
func claimOfAnyVersion(object *unstructured.Unstructured) (ClaimTemplate, error) {
	type spec struct {
		Devices resourcev1.DeviceClaim `json:"devices"`
	}
	// In v1beta1 a request has the fields of exactly itself.
	type flatSpec struct {
		Devices struct {
			Requests []resourcev1.ExactDeviceRequest `json:"requests"`
		} `json:"devices"`
	}
	isTemplate, path := object.GetKind() == ClaimTemplateKind.Kind, []string{"spec"}
	if isTemplate {
		path = append(path, "spec")
	}
	var claim spec
	var flat flatSpec
	content, _, err := unstructured.NestedMap(object.Object, path...)
	converter := runtime.DefaultUnstructuredConverter
	if err := errors.Join(err, converter.FromUnstructured(content, &claim), converter.FromUnstructured(content, &flat)); err != nil {
		return ClaimTemplate{}, err
	}
	for i, request := range flat.Devices.Requests {
		if object.GetAPIVersion() == beta1 && request.DeviceClassName != "" {
			claim.Devices.Requests[i].Exactly = &request
		}
	}
	if isTemplate {
		return summarizeClaim(object.GetName(), claim.Devices), nil
	}
	return claimOf(&resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: object.GetName()}, Spec: resourcev1.ResourceClaimSpec{Devices: claim.Devices}}), nil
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
			return r.DeviceClassName == GPUDeviceClass || r.DeviceClassName == migDeviceClass
		}):
			gpus.Alternatives = true
		case class == GPUDeviceClass:
			gpus.Count, gpus.All = gpus.Count+count, gpus.All || all
		case class == migDeviceClass:
			gpus.MIG = true
		case strings.Contains(class, "gpu"):
			gpus.OtherClass = class
		case class != RDMADeviceClass || summary.RDMANICs == AllNICs:
		case all:
			summary.RDMANICs = AllNICs
		default:
			summary.RDMANICs += int(count)
		}
	}
	gpus.Paired = gpus.Count > 0 && slices.ContainsFunc(devices.Constraints, func(c resourcev1.DeviceConstraint) bool { return c.MatchAttribute != nil })
	if gpus.Count > 0 && !gpus.All && len(devices.Requests) == 1 && len(devices.Constraints) == 0 {
		gpus.Splittable = &devices
	}
	return summary
}

// TemplateName returns "" for a claim that is made from no template.
func TemplateName(claim corev1.PodResourceClaim) string {
	return ptr.Deref(claim.ResourceClaimTemplateName, "")
}

// ClaimIndex returns the place of the pod's resource claim of that name, or -1.
func ClaimIndex(p *Pod, name string) int {
	return slices.IndexFunc(p.Spec.ResourceClaims, func(claim corev1.PodResourceClaim) bool { return claim.Name == name })
}

// FindClaim returns the template, or the ResourceClaim, that one of a pod's claims names.
func FindClaim(c *Cluster, claim corev1.PodResourceClaim) (_ ClaimTemplate, exists bool) {
	if name := claim.ResourceClaimName; name != nil {
		return list.Find(c.Claims, func(t ClaimTemplate) bool { return t.Name == *name })
	}
	return list.Find(c.ClaimTemplates, func(t ClaimTemplate) bool { return t.Name == TemplateName(claim) })
}

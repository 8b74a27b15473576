package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GPUPoolStatus is the pool's state, and how its pods are wired.
type GPUPoolStatus struct {
	// ObservedGeneration is the generation of the spec that this status is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are NetworksReady, NodePoolReady, Ready and InstallersHealthy, and at times ScaleUpFailed.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Wiring is what a pod needs to run on the pool. It is absent while the spec is not valid.
	Wiring *Wiring `json:"wiring,omitempty"`

	// AddressRange is the range that the pool's subnets divide.
	AddressRange string `json:"addressRange,omitempty"`
	// NodeLimit is the highest maxNodes that the subnets and the machine allow.
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	NodeLimit int32 `json:"nodeLimit,omitempty"`
	// Recreations counts the failed node pools that were deleted to try again, since the last that worked.
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	Recreations int32 `json:"recreations,omitempty"`

	// Resources lists the kinds of thing that may exist with this pool's mark. Each is listed before the first is made.
	// +listType=set
	// +kubebuilder:validation:MaxItems=16
	Resources []ResourceKind `json:"resources,omitempty"`
	// NodePool is what was last seen of the node pool. It is absent until the node pool can be used.
	NodePool *NodePoolStatus `json:"nodePool,omitempty"`
}

// ResourceKind is a kind of thing that is built for a pool.
// +kubebuilder:validation:MaxLength=63
type ResourceKind string

// The values of ResourceKind.
const (
	// ResourceNetworks are Networks and their parameter sets, which are in the cluster.
	ResourceNetworks ResourceKind = "Networks"
	// ResourceVPCs are VPCs with their subnets and firewall rules.
	ResourceVPCs           ResourceKind = "VPCs"
	ResourceWorkloadPolicy ResourceKind = "WorkloadPolicy"
	ResourceNodePool       ResourceKind = "NodePool"
)

// NodePoolStatus is what was last seen of the node pool.
type NodePoolStatus struct {
	// Labels are those that it gives its nodes, and so those that a pod may select.
	// +kubebuilder:validation:MaxProperties=1024
	Labels map[string]string `json:"labels,omitempty"`
	// InstanceGroups are its names in the autoscaler's status.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	InstanceGroups []string `json:"instanceGroups,omitempty"`
	// AppliedMinimum is the minimum last taken from the spec. Any other on the node pool is an admin's, and stays.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=15000
	AppliedMinimum int32 `json:"appliedMinimum,omitempty"`
}

// Wiring is what a pod needs to run on a pool. It is known before anything is built.
type Wiring struct {
	// InstanceType is the nodes' machine type, with any alias resolved.
	InstanceType string `json:"instanceType"`
	// GPUs is how many each node has.
	// +kubebuilder:validation:Minimum=-2147483648
	// +kubebuilder:validation:Maximum=2147483647
	GPUs int32 `json:"gpus"`
	// Networks are those of the GPU NICs, in order.
	// +kubebuilder:validation:MaxItems=256
	Networks []string `json:"networks,omitempty"`
	// DRANET is set where pods claim the GPU NICs, which then have no Networks.
	DRANET bool `json:"dranet,omitempty"`
	// GVNICNetwork is that of an RDMA machine's second gVNIC.
	GVNICNetwork string `json:"gvnicNetwork,omitempty"`
	// NodeSelector has the labels that the pool's pods select.
	// +kubebuilder:validation:MaxProperties=256
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Tolerations are those that the pool's pods need.
	// +kubebuilder:validation:MaxItems=256
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
}

// A GPUPool's conditions.
const (
	// NetworksReadyCondition is True when every Network of the pool is Ready, or it needs none.
	NetworksReadyCondition = "NetworksReady"
	// NodePoolReadyCondition is True when GKE's autoscaler can add nodes, or the pool is networksOnly.
	NodePoolReadyCondition = "NodePoolReady"
	// ReadyCondition is True when both of those are, and pods are then no longer gated. Its reason is
	// that of the first thing that is wrong, even when it is True.
	ReadyCondition = "Ready"
	// InstallersHealthyCondition is True when the stack's DaemonSets exist and have no unready pod.
	// It never holds a pod.
	InstallersHealthyCondition = "InstallersHealthy"
	// ScaleUpFailedCondition is there, and True, from when GKE's autoscaler fails to get a node until one joins.
	// It never holds a pod either: the autoscaler tries again only for pods that are not gated.
	ScaleUpFailedCondition = "ScaleUpFailed"
)

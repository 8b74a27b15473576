package inject

import (
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

type (
	// Pod is the part of a pod, or of a pod template, that wiring reads. Fill it by decoding JSON.
	Pod = facts.Pod
	// Cluster is what is known about the cluster. The zero value means nothing is.
	Cluster = facts.Cluster
	// Node is what wiring reads of a node.
	Node = facts.Node
	// DeviceNetwork is a Network that hands a whole NIC to a pod.
	DeviceNetwork = facts.DeviceNetwork
	// DaemonSet is what tells whether a DaemonSet installs a plugin, which one, and where.
	DaemonSet = facts.DaemonSet
	// ClaimTemplate is what wiring reads of a ResourceClaimTemplate.
	ClaimTemplate = facts.ClaimTemplate
	// ComputeClass is what wiring reads of one of GKE's.
	ComputeClass = facts.ComputeClass
	// ComputeDomain is NVIDIA's object that joins the nodes of a job by NVLink.
	ComputeDomain = facts.ComputeDomain
	// LimitRange is what a LimitRange says of containers and pods.
	LimitRange = facts.LimitRange
)

const (
	// RDMADeviceClass is the DeviceClass through which GKE's managed DRANET offers RDMA NICs.
	RDMADeviceClass = facts.RDMADeviceClass
	// AllNICs stands for every NIC that a node has.
	AllNICs = facts.AllNICs
)

// NodeOf summarizes a node from its metadata.
func NodeOf(node metav1.Object) Node { return facts.NodeOf(node) }

// DeviceNetworkOf returns the Network that GKE has found to use a parameter set, if that is a NIC's.
func DeviceNetworkOf(params *networkv1.GKENetworkParamSet) (DeviceNetwork, bool) {
	return facts.DeviceNetworkOf(params)
}

// DaemonSetOf summarizes a DaemonSet.
func DaemonSetOf(ds *appsv1.DaemonSet) DaemonSet { return facts.DaemonSetOf(ds) }

// ClaimTemplateOf summarizes a ResourceClaimTemplate.
func ClaimTemplateOf(template *resourcev1.ResourceClaimTemplate) ClaimTemplate {
	return facts.ClaimTemplateOf(template)
}

// ComputeClassOf summarizes a ComputeClass.
func ComputeClassOf(object *unstructured.Unstructured) (ComputeClass, error) {
	return facts.ComputeClassOf(object)
}

// LimitRangeOf summarizes a LimitRange.
func LimitRangeOf(r *corev1.LimitRange) LimitRange { return facts.LimitRangeOf(r) }

// JobOf returns a key that, within a namespace, the pods that work together share. It is empty for a pod that works alone.
func JobOf(pod metav1.Object) string { return facts.JobOf(pod).Key }

// NodeLabelsRead returns every key of a node's labels that wiring the pod could read, so that a caller can pass
// only one of the nodes that agree on these and on their Networks. "metadata.name" stands for the node's name.
func NodeLabelsRead(pod *Pod, table *machineconfig.Table, cluster Cluster) []string {
	return facts.NodeLabelsRead(pod, table, cluster)
}

// OptsIn reports whether a value of the inject key is a mode other than off.
func OptsIn(value string) bool {
	mode, refusal := facts.NamespaceMode(map[string]string{v1alpha1.InjectKey: value})
	return refusal == nil && mode != facts.Off
}

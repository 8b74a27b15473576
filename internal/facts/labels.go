package facts

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/list"
)

// GPUResource is the extended resource for a whole GPU, and the key of a GPU node's taint.
const GPUResource corev1.ResourceName = "nvidia.com/gpu"

// GKE's node labels.
const (
	NodePoolLabel    = "cloud.google.com/gke-nodepool"
	SpotLabel        = "cloud.google.com/gke-spot"
	FlexStartLabel   = "cloud.google.com/gke-flex-start"
	QueuedLabel      = "cloud.google.com/gke-queued"
	ReservationLabel = "cloud.google.com/reservation-name"
	// NetworkProfileLabel is on nodes whose networks GKE made.
	NetworkProfileLabel = "gke.networks.io/accelerator-network-profile"

	MachineFamilyLabel = "cloud.google.com/machine-family"
	machineTypeLabel   = "cloud.google.com/machine-type"
	// ComputeClassLabel is also the key of such a node's taint.
	ComputeClassLabel = "cloud.google.com/compute-class"
	// ManagedInstallerLabel names the stack whose plugin GKE itself installs.
	ManagedInstallerLabel = "cloud.google.com/gke-gpudirect"
	// These three are on nodes that offer parts of GPUs as if they were whole.
	partitionSizeLabel   = "cloud.google.com/gke-gpu-partition-size"
	sharingStrategyLabel = "cloud.google.com/gke-gpu-sharing-strategy"
	sharedClientsLabel   = "cloud.google.com/gke-max-shared-clients-per-gpu"
)

const (
	// productLabel is NVIDIA's node label for the GPU's model.
	productLabel = "nvidia.com/gpu.product"
	// defaultClassLabel is a namespace's.
	defaultClassLabel = "cloud.google.com/default-compute-class"
)

// JobRoleLabel is Kubeflow's, and tells an MPIJob's launcher from its workers.
const JobRoleLabel = "training.kubeflow.org/job-role"

// GKE's pod annotations.
const (
	InterfacesAnnotation       = "networking.gke.io/interfaces"
	DefaultInterfaceAnnotation = "networking.gke.io/default-interface"
	// DevicesAnnotationPrefix, with a container's name, tells GKE's device injector what to give it.
	DevicesAnnotationPrefix = "devices.gke.io/container."
)

// Kueue's keys. A Job's pod gets PodSetLabel at admission, and a Deployment's or StatefulSet's has
// SuspendingParentAnnotation. QueueLabel is sure to be on a bare pod only.
const (
	KueuePrefix                = "kueue.x-k8s.io/"
	PodSetLabel                = KueuePrefix + "podset"
	SuspendingParentAnnotation = KueuePrefix + "pod-suspending-parent"
	QueueLabel                 = KueuePrefix + "queue-name"
)

// DescribeLabels writes labels for a message.
func DescribeLabels(labels map[string]string) string {
	return strings.Join(list.Map(list.SortedKeys(labels), func(key string) string { return key + "=" + labels[key] }), ", ")
}

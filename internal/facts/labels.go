package facts

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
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

// NodePoolName is that of a GPUPool's node pool. It has at most the 39 characters that GKE allows.
func NodePoolName(pool string) string { return "gpudirect-" + pool }

// PoolSelector returns the labels by which a pod reaches a GPUPool's nodes.
func PoolSelector(name string, spec v1alpha1.GPUPoolSpec, roce bool) map[string]string {
	selector := map[string]string{}
	// Only RoCE ties networks to a zone. Someone else's nodes may use other networks from any.
	if !spec.NetworksOnly || roce {
		selector[corev1.LabelTopologyZone] = spec.Zone
	}
	if !spec.NetworksOnly {
		selector[NodePoolLabel] = NodePoolName(name)
	}
	switch spec.Capacity {
	case v1alpha1.CapacitySpot:
		selector[SpotLabel] = "true"
	case v1alpha1.CapacityReservation:
		selector[ReservationLabel] = reservationLabels(spec.Reservation)[ReservationLabel]
	case v1alpha1.CapacityFlexStart:
		selector[FlexStartLabel] = "true"
	case v1alpha1.CapacityQueued:
		selector[QueuedLabel] = "true"
	}
	return selector
}

// NodePoolLabels returns the labels that a GPUPool's node pool is made with.
func NodePoolLabels(spec v1alpha1.GPUPoolSpec, m *machineconfig.Machine) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, spec.Nodes.Labels)
	maps.Copy(labels, m.NodePool.Labels)
	if spec.DRANET || m.DRANET {
		labels[machineconfig.DRANETLabel] = "true"
	}
	switch spec.Capacity {
	case v1alpha1.CapacityQueued:
		labels[QueuedLabel] = "true"
	case v1alpha1.CapacityReservation:
		// Google's guides select these, and only auto-provisioning is known to set them all.
		for key, value := range reservationLabels(spec.Reservation) {
			if len(validation.IsValidLabelValue(value)) == 0 {
				labels[key] = value
			}
		}
	}
	return labels
}

func reservationLabels(reservation string) map[string]string {
	const prefix = "cloud.google.com/reservation-"
	labels := map[string]string{prefix + "affinity": "specific"}
	parts := strings.Split(reservation, "/")
	if len(parts) < 4 || parts[0] != "projects" || parts[2] != "reservations" {
		parts = append([]string{"reservations"}, parts...)
	}
	keys := map[string]string{"projects": "project", "reservations": "name", "reservationBlocks": "blocks", "reservationSubBlocks": "subblocks"}
	for ; len(parts) >= 2; parts = parts[2:] {
		labels[prefix+keys[parts[0]]] = parts[1]
	}
	return labels
}

// DescribeLabels writes labels for a message.
func DescribeLabels(labels map[string]string) string {
	return strings.Join(list.Map(list.SortedKeys(labels), func(key string) string { return key + "=" + labels[key] }), ", ")
}

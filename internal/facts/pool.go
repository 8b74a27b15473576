package facts

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// CapacityLabels are on a pool's nodes only if its selector has them.
var CapacityLabels = []string{SpotLabel, FlexStartLabel, QueuedLabel, ReservationLabel}

// RegionOf returns a zone's region, or a region as it is.
func RegionOf(location string) string {
	parts := strings.SplitN(location, "-", 3)
	return strings.Join(parts[:min(len(parts), 2)], "-")
}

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

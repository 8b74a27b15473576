package facts

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// The annotations by which a pod template asks Kueue for a place in a topology.
const (
	RequiredTopologyAnnotation  = KueuePrefix + "podset-required-topology"
	PreferredTopologyAnnotation = KueuePrefix + "podset-preferred-topology"
)

// Flavor is a Kueue ResourceFlavor.
type Flavor struct {
	Name       string
	NodeLabels map[string]string
	// Topology names the flavor's, if it is for topology-aware scheduling.
	Topology string
}

// IsQueued reports whether Kueue places the pod.
func IsQueued(p *Pod) bool {
	meta := Meta(p)
	return meta.Labels[PodSetLabel] != "" || meta.Labels[QueueLabel] != "" || meta.Annotations[SuspendingParentAnnotation] != ""
}

// AwaitsFlavor is true of the pods of a queued StatefulSet, LeaderWorkerSet or Deployment. They are created first,
// and get their flavor's node labels only when Kueue lifts its gate.
func AwaitsFlavor(p *Pod) bool {
	return Meta(p).Annotations[SuspendingParentAnnotation] != "" && Meta(p).Labels[PodSetLabel] == ""
}

// IsSizedAsStored reports whether Kueue builds the Workload from the pod itself, wiring included, and not from a template.
func IsSizedAsStored(p *Pod) bool {
	parent := Meta(p).Annotations[SuspendingParentAnnotation]
	return IsQueued(p) && Meta(p).Labels[PodSetLabel] == "" && (parent == "" || parent == "deployment")
}

// RequestsTopology reports whether the pod asks for topology-aware scheduling in any way.
func RequestsTopology(p *Pod) bool {
	return slices.ContainsFunc([]string{
		RequiredTopologyAnnotation, PreferredTopologyAnnotation, KueuePrefix + "podset-unconstrained-topology",
		KueuePrefix + "podset-slice-required-topology", KueuePrefix + "podset-slice-required-topology-constraints",
	}, func(key string) bool { return Meta(p).Annotations[key] != "" })
}

// rejectedBesideClass is from docs.cloud.google.com/kubernetes-engine/docs/concepts/about-custom-compute-classes.
var rejectedBesideClass = append([]string{corev1.LabelInstanceTypeStable, machineconfig.AcceleratorLabel}, list.Map([]string{
	"machine-family", "machine-type", "gke-spot", "gke-gpu-driver-version", "reservation-name", "reservation-project", "reservation-affinity",
	"gke-ephemeral-storage-local-ssd", "gke-boot-disk", "gke-boot-disk-size", "gke-node-pool-group-name", "gke-workload-type",
}, func(name string) string { return "cloud.google.com/" + name })...)

// RejectedBesideClass returns the labels that a pod selects, and that GKE rejects if it also has a ComputeClass.
func RejectedBesideClass(p *Pod) []string {
	return list.Filter(rejectedBesideClass, PlacementOf(p).Requires)
}

// ClassConflict refuses a pod that, with a flavor's node labels, has both a ComputeClass and a selector that GKE rejects beside one.
func ClassConflict(placed *Pod, flavor Flavor, namespaceLabels map[string]string) *finding.Finding {
	classes, _ := ClassesOf(placed, namespaceLabels)
	keys := RejectedBesideClass(placed)
	if len(classes) == 0 || len(keys) == 0 {
		return nil
	}
	return finding.NoMachine.Cause("under flavor %s the pod selects %s beside a ComputeClass, which GKE rejects", flavor.Name, text.List(keys, 3)).
		Fix("select only the class, in both the template and the flavor; `gpudirect plan --resource-flavor` prints the flavor for a class")
}

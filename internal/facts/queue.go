package facts

import (
	"iter"
	"slices"

	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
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

// KueueReadsWiredPod reports whether Kueue builds the Workload from the pod itself, wiring included, and not from a template.
func KueueReadsWiredPod(p *Pod) bool {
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

// PodUnderFlavor is a pod with a flavor's node labels in its selector.
type PodUnderFlavor struct {
	Pod    *Pod
	Flavor Flavor
	// Conflict is set if GKE would reject it.
	Conflict *finding.Finding
}

// UnderFlavors yields the pod under each of the flavors that Kueue could give it, in order.
func UnderFlavors(p *Pod, flavors []Flavor, namespaceLabels map[string]string) iter.Seq[PodUnderFlavor] {
	return func(yield func(PodUnderFlavor) bool) {
		for _, flavor := range flavors {
			if placed, eligible := p.On(flavor.NodeLabels); eligible && !yield(PodUnderFlavor{placed, flavor, classConflict(placed, flavor, namespaceLabels)}) {
				return
			}
		}
	}
}

// classConflict refuses a pod that, with a flavor's node labels, has both a ComputeClass and a selector that GKE rejects beside one.
func classConflict(placed *Pod, flavor Flavor, namespaceLabels map[string]string) *finding.Finding {
	classes, _ := ClassesOf(placed, namespaceLabels)
	keys := RejectedBesideClass(placed)
	if len(classes) == 0 || len(keys) == 0 {
		return nil
	}
	return finding.NoMachine.Cause("under flavor %s the pod selects %s beside a ComputeClass, which GKE rejects", flavor.Name, text.List(keys, 3)).
		Fix("select only the class, in both the template and the flavor; `gpudirect plan --resource-flavor` prints the flavor for a class")
}

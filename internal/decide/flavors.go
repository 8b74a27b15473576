package decide

import (
	"maps"
	"slices"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// flavorDecision is what is decided for a pod once it has a flavor's node labels.
type flavorDecision struct {
	flavor   facts.Flavor
	plan     Plan
	warnings finding.List
	refusal  *finding.Finding
}

func (d *flavorDecision) gotStack() bool { return d.refusal == nil && d.plan.Mode.Value.IsStack() }

// agreesWith reports whether one wiring serves both.
func (d *flavorDecision) agreesWith(other *flavorDecision) bool {
	a, b := &d.plan, &other.plan
	if !d.gotStack() || !other.gotStack() {
		return d.refusal == nil && other.refusal == nil && a.Mode.Value == b.Mode.Value && a.Pool.Value == b.Pool.Value
	}
	return a.Machine.Value.Accelerator == b.Machine.Value.Accelerator && a.Mode.Value == b.Mode.Value && a.Pool.Value == b.Pool.Value &&
		slices.Equal(a.NICs.Value.Networks, b.NICs.Value.Networks)
}

func flavorNames(decisions []*flavorDecision) string {
	return text.List(list.Map(decisions, func(d *flavorDecision) string { return d.flavor.Name }), 4)
}

// decideUnderFlavors is for a pod that is created before Kueue chooses among its queue's flavors. The pod's own choice
// stands if any flavor agrees with it. Otherwise the flavors choose, if they agree with each other.
func decideUnderFlavors(pod *facts.Pod, table *machineconfig.Table, cluster *facts.Cluster) *flavorDecision {
	try := func(placed *facts.Pod, flavor facts.Flavor) *flavorDecision {
		d := &flavorDecision{flavor: flavor}
		d.refusal = decidePod(&d.plan, placed, table, cluster, &d.warnings)
		return d
	}
	withoutFlavor := try(pod, facts.Flavor{})
	var decisions []*flavorDecision
	for under := range facts.UnderFlavors(pod, cluster.Flavors, cluster.NamespaceLabels) {
		d := try(under.Pod, under.Flavor)
		if d.refusal == nil && d.plan.Machine.Value != nil {
			d.refusal = under.Conflict
		}
		decisions = append(decisions, d)
	}
	working := list.Filter(decisions, func(d *flavorDecision) bool { return d.refusal == nil })
	if len(working) == 0 || working[0].plan.Machine.Value == nil {
		if withoutFlavor.gotStack() && len(decisions) > 0 {
			withoutFlavor.refusal = finding.NoMachine.Cause("the pod can be wired under none of its queue's flavors (%s): %s", flavorNames(decisions), decisions[0].refusal.Cause).
				Fix("use another queue, or add a flavor for %s", withoutFlavor.plan.Machine.Value.Name)
		}
		return withoutFlavor
	}
	chosen, found := list.Find(working, withoutFlavor.agreesWith)
	if !found {
		if chosen = working[0]; !list.All(working, chosen.agreesWith) {
			chosen.refusal = finding.AmbiguousMachine.Cause("Kueue has yet to choose among the flavors %s, under which the pod is wired differently", flavorNames(working)).
				Fix("select the nodes of one in the template")
			return chosen
		}
	}
	if chosen.gotStack() {
		fitSelectorToFlavors(pod, chosen, decisions)
	}
	return chosen
}

// fitSelectorToFlavors leaves the pod free to take any flavor that agrees with the chosen one, and warns of the others.
func fitSelectorToFlavors(pod *facts.Pod, chosen *flavorDecision, decisions []*flavorDecision) {
	placement := &chosen.plan.Placement.Value
	if class := chosen.flavor.NodeLabels[facts.ComputeClassLabel]; class != "" && list.All(list.Filter(decisions, chosen.agreesWith), func(d *flavorDecision) bool {
		return d.flavor.NodeLabels[facts.ComputeClassLabel] == class
	}) {
		placement.Selector = map[string]string{facts.ComputeClassLabel: class}
	}
	var others []*flavorDecision
	for _, d := range decisions {
		if !d.agreesWith(chosen) {
			others = append(others, d)
			continue
		}
		maps.DeleteFunc(placement.Selector, func(key, value string) bool {
			theirs, has := d.flavor.NodeLabels[key]
			return (has && theirs != value) || (key != facts.ComputeClassLabel && d.flavor.NodeLabels[facts.ComputeClassLabel] != "")
		})
	}
	// Where Kueue sees our selector, it passes them over.
	if len(others) > 0 && !facts.KueueReadsWiredPod(pod) {
		chosen.warnings.Add(finding.OpenPlacement.Cause("the pod is wired for %s, as flavor %s needs, and will not run if Kueue gives it %s",
			chosen.plan.Machine.Value.Name, chosen.flavor.Name, flavorNames(others)).Fix("select the machine's labels in the template, as `gpudirect inject` does"))
	}
}

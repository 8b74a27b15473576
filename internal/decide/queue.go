package decide

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// trial is what is decided for a pod once it has a flavor's node labels.
type trial struct {
	flavor   facts.Flavor
	plan     Plan
	warnings finding.List
	refusal  *finding.Finding
}

func (t *trial) gotStack() bool { return t.refusal == nil && t.plan.Mode.Value.IsStack() }

// agreesWith reports whether one wiring serves both.
func (t *trial) agreesWith(other *trial) bool {
	a, b := &t.plan, &other.plan
	if !t.gotStack() || !other.gotStack() {
		return t.refusal == nil && other.refusal == nil && a.Mode.Value == b.Mode.Value && a.Pool.Value == b.Pool.Value
	}
	return a.Machine.Value.Accelerator == b.Machine.Value.Accelerator && a.Mode.Value == b.Mode.Value && a.Pool.Value == b.Pool.Value &&
		slices.Equal(a.NICs.Value.Networks, b.NICs.Value.Networks)
}

func flavorNames(trials []*trial) string {
	return text.List(list.Map(trials, func(t *trial) string { return t.flavor.Name }), 4)
}

// decideUnderFlavors is for a pod that is created before Kueue chooses among its queue's flavors. The pod's own choice
// stands if any flavor agrees with it. Otherwise the flavors choose, if they agree with each other.
func decideUnderFlavors(pod *facts.Pod, table *machineconfig.Table, cluster *facts.Cluster) *trial {
	try := func(placed *facts.Pod, flavor facts.Flavor) *trial {
		t := &trial{flavor: flavor}
		t.refusal = decidePod(&t.plan, placed, table, cluster, &t.warnings)
		return t
	}
	alone := try(pod, facts.Flavor{})
	var trials []*trial
	for _, flavor := range cluster.Flavors {
		if placed, eligible := pod.On(flavor.NodeLabels); eligible {
			t := try(placed, flavor)
			if t.refusal == nil && t.plan.Machine.Value != nil {
				t.refusal = facts.ClassConflict(placed, flavor, cluster.NamespaceLabels)
			}
			trials = append(trials, t)
		}
	}
	working := list.Filter(trials, func(t *trial) bool { return t.refusal == nil })
	if len(working) == 0 || working[0].plan.Machine.Value == nil {
		if alone.gotStack() && len(trials) > 0 {
			alone.refusal = finding.NoMachine.Cause("the pod can be wired under none of its queue's flavors (%s): %s", flavorNames(trials), trials[0].refusal.Cause).
				Fix("use another queue, or add a flavor for %s", alone.plan.Machine.Value.Name)
		}
		return alone
	}
	chosen, found := list.Find(working, alone.agreesWith)
	if !found {
		if chosen = working[0]; !list.All(working, chosen.agreesWith) {
			chosen.refusal = finding.AmbiguousMachine.Cause("Kueue has yet to choose among the flavors %s, under which the pod is wired differently", flavorNames(working)).
				Fix("select the nodes of one in the template")
			return chosen
		}
	}
	if chosen.gotStack() {
		holdToFlavors(pod, chosen, trials)
	}
	return chosen
}

// holdToFlavors leaves the pod free to take any flavor that agrees with the chosen one, and speaks of the others.
func holdToFlavors(pod *facts.Pod, chosen *trial, trials []*trial) {
	placement := &chosen.plan.Placement.Value
	if class := chosen.flavor.NodeLabels[facts.ComputeClassLabel]; class != "" && list.All(list.Filter(trials, chosen.agreesWith), func(t *trial) bool {
		return t.flavor.NodeLabels[facts.ComputeClassLabel] == class
	}) {
		placement.Selector = map[string]string{facts.ComputeClassLabel: class}
	}
	var others []*trial
	for _, t := range trials {
		if !t.agreesWith(chosen) {
			others = append(others, t)
			continue
		}
		maps.DeleteFunc(placement.Selector, func(key, value string) bool {
			theirs, has := t.flavor.NodeLabels[key]
			return (has && theirs != value) || (key != facts.ComputeClassLabel && t.flavor.NodeLabels[facts.ComputeClassLabel] != "")
		})
	}
	// Where Kueue sees our selector, it passes them over.
	if len(others) > 0 && !facts.IsSizedAsStored(pod) {
		chosen.warnings.Add(finding.OpenPlacement.Cause("the pod is wired for %s, as flavor %s needs, and will not run if Kueue gives it %s",
			chosen.plan.Machine.Value.Name, chosen.flavor.Name, flavorNames(others)).Fix("select the machine's labels in the template, as `gpudirect inject` does"))
	}
}

// queuedSelector is empty for a pod that has its flavor already, since ours would come too late for Kueue's choice.
// One that awaits its flavor selects its machine: under a flavor for another it then fails to start, where it would have run slowly.
func queuedSelector(t *target, mode facts.Mode, instanceType string) map[string]string {
	if !mode.IsStack() || !facts.AwaitsFlavor(t.pod) {
		return nil
	}
	selector := t.machine.Labels()
	// A flavor that we have not seen could name another variant of the machine.
	if instanceType != "" && len(t.machine.InstanceTypes) == 1 {
		selector[corev1.LabelInstanceTypeStable] = instanceType
	}
	return selector
}

// Claimed is what Kueue counts in a pod's claims, of the DeviceClasses that we know.
type Claimed struct {
	// Devices has the number of each class.
	Devices map[string]int64
	// Unsupported describes the claims with which Kueue admits no Workload.
	Unsupported []string
}

// ClaimedBy reads a pod's claims.
func ClaimedBy(own []corev1.PodResourceClaim, cluster *facts.Cluster) Claimed {
	c := Claimed{Devices: map[string]int64{}}
	for _, claim := range own {
		unsupported := func(why string) { c.Unsupported = append(c.Unsupported, "claim "+text.Quote(claim.Name)+" "+why) }
		summary, _ := claims{&request{cluster: cluster}}.summaryOf(claim)
		switch {
		case claim.ResourceClaimName != nil:
			unsupported("names a ResourceClaim")
		case summary.gpus.All || summary.nics == facts.AllNICs:
			unsupported("has allocationMode: All")
		case summary.gpus.Alternatives:
			unsupported("has firstAvailable")
		case summary.gpus.Count > 0 || summary.nics > 0:
			c.Devices[facts.GPUDeviceClass] += summary.gpus.Count
			c.Devices[facts.RDMADeviceClass] += int64(summary.nics)
		case (summary.fromNVIDIA && !summary.gpus.Slices) || claim.Name == channelClaim:
			c.Devices[facts.ChannelDeviceClass]++
		}
	}
	maps.DeleteFunc(c.Devices, func(_ string, count int64) bool { return count == 0 })
	return c
}

// warnOfAddedClaims is for a pod that Kueue will see with the claims of its plan. It is nil if the plan adds none.
func warnOfAddedClaims(pod *facts.Pod, plan *Plan) *finding.Finding {
	var classes []string
	isNew := func(claim *corev1.PodResourceClaim) bool {
		return claim != nil && !slices.ContainsFunc(pod.Spec.ResourceClaims, func(own corev1.PodResourceClaim) bool {
			return own.Name == claim.Name && facts.TemplateName(own) == facts.TemplateName(*claim)
		})
	}
	if isNew(plan.NICs.Value.Claim) {
		classes = append(classes, facts.RDMADeviceClass)
	}
	if isNew(plan.Channel.Value.Claim) {
		classes = append(classes, facts.ChannelDeviceClass)
	}
	if len(classes) == 0 {
		return nil
	}
	return finding.ClaimQueued.Cause("the pod now claims %s, and from 0.18 Kueue admits it only with a mapping and a quota for that", strings.Join(classes, " and ")).
		Fix("`gpudirect check -f` prints any that are missing")
}

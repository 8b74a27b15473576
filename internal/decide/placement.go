package decide

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// place chooses the selectors and tolerations that bring the pod to its machine.
func place(t *target, mode facts.Mode, instanceType string) Choice[Placement] {
	p, reason := Placement{Selector: t.machine.Labels(), Taints: t.machine.Taints}, Reason{FromTable, "the machine's nodes have these labels", ""}
	if t.class != nil {
		return Choice[Placement]{Placement{Taints: slices.Concat(p.Taints, t.class.taints())}, t.class.reason("GKE rejects a machine's selectors beside a ComputeClass")}
	}
	if instanceType != "" {
		p.Selector[corev1.LabelInstanceTypeStable] = instanceType
	}
	if t.pool != nil {
		reason = Reason{FromPool, "the GPUPool's nodes have these labels", t.pool.Name}
		maps.Copy(p.Selector, t.pool.selector)
		for _, toleration := range t.pool.Status.Wiring.Tolerations {
			p.Taints = append(slices.Clip(p.Taints), machineconfig.Taint{Key: toleration.Key, Value: toleration.Value, Effect: toleration.Effect})
		}
		// A pod with nodeName skips the scheduler, and can have no gate.
		p.Gated = !t.pool.IsReady() && t.pod.Spec.NodeName == ""
		warnOfNoProvisioningRequest(t)
	}
	if t.cluster.Admitting && facts.IsQueued(t.pod) {
		if p.Selector, reason = queuedSelector(t, mode, instanceType), (Reason{FromPod, "Kueue places the pod", ""}); p.Selector != nil {
			reason.Why = "Kueue places the pod later, and must not give it another machine"
		}
		warnOfOpenPlacement(t)
	}
	if t.machine.TimeSlices > 1 && t.gpus > int64(t.machine.GPUs) {
		t.warn(finding.TimeSliced.Cause("%s shares its GPUs by time-slicing, so requesting %d gives no more memory or compute than requesting %d", t.machine.Name, t.gpus, t.machine.GPUs).
			Fix("request no more than that"))
	}
	return Choice[Placement]{p, reason}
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

// warnOfOpenPlacement warns if nothing holds a queued pod to the nodes that it is wired for.
func warnOfOpenPlacement(t *target) {
	warn := func(wiredFor, instead, labels string) {
		t.warn(finding.OpenPlacement.Cause("the pod is wired for %s and its placement is left to Kueue, which may choose %s", wiredFor, instead).
			Fix("select %s in the template, as `gpudirect inject` does, or in the flavor", labels))
	}
	placement := facts.PlacementOf(t.pod)
	switch _, pinned := placement.Pin(); {
	case pinned:
	case t.pool != nil && !t.pool.Spec.NetworksOnly:
		warn("GPUPool "+t.pool.Name, "a flavor for other nodes", facts.NodePoolLabel+"="+t.pool.selector[facts.NodePoolLabel])
	case !placement.SelectsMachine(t.machine):
		warn(t.machine.Name, "another machine", describeLabels(t.machine))
	}
}

// warnOfNoProvisioningRequest warns for a pod that would wait for ever on a pool of queued capacity.
func warnOfNoProvisioningRequest(t *target) {
	meta := facts.Meta(t.pod)
	suggestsQueue := func(key string) bool {
		return strings.HasPrefix(key, facts.KueuePrefix) || strings.Contains(key, "provisioning-request")
	}
	if t.pool.Spec.Capacity == v1alpha1.CapacityQueued && !slices.ContainsFunc(slices.Concat(list.SortedKeys(meta.Labels), list.SortedKeys(meta.Annotations)), suggestsQueue) {
		t.warn(finding.NoProvisioningRequest.Cause("GPUPool %s gets nodes only through a ProvisioningRequest, and this pod shows no sign of one", t.pool.Name).
			Fix("submit it through Kueue"))
	}
}

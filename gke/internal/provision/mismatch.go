package provision

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// mismatchEvent says why a pod that was wired to a pool may never run. The pool is nil if it is gone.
func (c *gateController) mismatchEvent(pod *corev1.Pod, name string, pool *v1alpha1.GPUPool) (_ podEvent, mismatched bool) {
	const fix = "delete the workload and create it again, since a pod's wiring cannot change"
	if name == "" {
		return podEvent{corev1.EventTypeWarning, "PoolUnknown", "LiftGate", "nothing says which GPUPool the pod waited for, so its gate was lifted; if it stays Pending, " + fix}, true
	}
	if pool == nil {
		return podEvent{corev1.EventTypeWarning, "PoolDeleted", "LiftGate", fmt.Sprintf(
			"GPUPool %s was deleted, so its pods no longer wait for it, and get a node only if its node pool was retained; if they stay Pending, %s", name, fix)}, true
	}
	difference := c.wiringDifference(pod, pool)
	return podEvent{corev1.EventTypeWarning, "PoolChanged", "LiftGate", fmt.Sprintf(
		"pod %s was wired to an earlier GPUPool %s, and cannot run on today's: %s; %s", pod.Name, name, difference, fix)}, difference != ""
}

// wiringDifference returns how a pod's wiring disagrees with its pool's, or "".
func (c *gateController) wiringDifference(pod *corev1.Pod, pool *v1alpha1.GPUPool) string {
	w, recorded := pool.Status.Wiring, facts.Recorded(pod.Annotations, "machine")
	if w == nil || recorded == "" {
		return ""
	}
	// A pod with no stack runs on any machine that it selects.
	hasStack := facts.Mode(facts.Recorded(pod.Annotations, "stack")).IsStack()
	selectsOther := func(key, value string) bool { return cmp.Or(pod.Spec.NodeSelector[key], value) != value }
	if m, err := c.table.Machine(pool.Spec.MachineType); err == nil &&
		((hasStack && m.Name != recorded) || selectsOther(machineconfig.AcceleratorLabel, m.Accelerator) || selectsOther(corev1.LabelInstanceTypeStable, w.InstanceType)) {
		return fmt.Sprintf("it is wired for %s, and the nodes are %s", recorded, w.InstanceType)
	}
	for _, key := range append([]string{corev1.LabelTopologyZone}, facts.CapacityLabels...) {
		have, known := w.NodeSelector[key]
		if want, selects := pod.Spec.NodeSelector[key]; selects && want != have && (known || !pool.Spec.NetworksOnly) {
			return fmt.Sprintf("it selects %s=%s", key, want)
		}
	}
	interfaces, _ := networkv1.ParseInterfaceAnnotation(pod.Annotations[facts.InterfacesAnnotation]) // A pod without one has none.
	names := func(network string) bool {
		return slices.ContainsFunc(interfaces, func(i networkv1.InterfaceRef) bool { return i.Network != nil && *i.Network == network })
	}
	if hasStack && len(interfaces) > 1 && len(w.Networks) > 0 && !names(w.Networks[0]) {
		return "it names other Networks than " + strings.Join(w.Networks, ", ")
	}
	for _, t := range pool.Spec.Taints {
		tolerates := func(o corev1.Toleration) bool {
			return o.ToleratesTaint(logr.Discard(), &corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}, false)
		}
		if t.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(pod.Spec.Tolerations, tolerates) {
			return "it does not tolerate the taint " + t.Key
		}
	}
	return ""
}

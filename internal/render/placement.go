package render

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// place adds the gate, the selectors and the tolerations.
func place(e *editor) {
	spec, placement := &e.pod.Spec, e.plan.Placement.Value
	if placement.Gated {
		if gate := (corev1.PodSchedulingGate{Name: v1alpha1.ProvisioningGate}); !slices.Contains(spec.SchedulingGates, gate) {
			appendItem(&e.patch, "/spec/schedulingGates", &spec.SchedulingGates, gate)
		}
		e.label(v1alpha1.WaitingForLabel, e.plan.Pool.Value.Name)
	}
	for _, key := range list.SortedKeys(placement.Selector) {
		// The machine was chosen to agree with the selectors that the pod has.
		if _, ok := spec.NodeSelector[key]; !ok {
			setKey(&e.patch, "/spec/nodeSelector", &spec.NodeSelector, key, placement.Selector[key])
		}
	}
	for _, taint := range placement.Taints {
		tolerate(e, taint)
	}
}

func tolerate(e *editor, taint machineconfig.Taint) {
	onNode := corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect}
	if slices.ContainsFunc(e.pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &onNode, false) }) {
		return
	}
	toleration := corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpEqual, Value: taint.Value, Effect: taint.Effect}
	if taint.Key == string(facts.GPUResource) {
		// The same as GKE's ExtendedResourceToleration plugin adds, so that it adds no second one.
		toleration.Operator, toleration.Value = corev1.TolerationOpExists, ""
	}
	appendItem(&e.patch, "/spec/tolerations", &e.pod.Spec.Tolerations, toleration)
}

package facts

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// LiftGatePatch is a strategic merge patch. It names the one gate to remove, so it leaves others, such as Kueue's, and
// needs no conflict check.
const LiftGatePatch = `{"metadata":{"labels":{"` + v1alpha1.WaitingForLabel + `":null}},` +
	`"spec":{"schedulingGates":[{"name":"` + v1alpha1.ProvisioningGate + `","$patch":"delete"}]}}`

// IsGated reports whether a pod waits behind our scheduling gate.
func IsGated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.ProvisioningGate})
}

package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
)

// liftGate leaves any other gate, such as Kueue's.
var liftGate = client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil,
	`{"metadata":{"labels":{%q:null}},"spec":{"schedulingGates":[{"name":%q,"$patch":"delete"}]}}`, v1alpha1.WaitingForLabel, v1alpha1.ProvisioningGate))

// liftGates goes by the gate itself, since a pod may have lost the label that names its pool.
func (c *cleaner) liftGates(ctx context.Context) error {
	isGated := func(pod *corev1.Pod) bool {
		return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.ProvisioningGate})
	}
	pods := live.List(ctx, c.client, &corev1.PodList{}, isGated, client.MatchingFields{"spec.nodeName": ""})
	errs := []error{pods.Err}
	for i := range pods.Items {
		pod := &pods.Items[i]
		err := c.client.Patch(ctx, pod, liftGate)
		if err == nil {
			c.tellOwner(ctx, pod)
		}
		errs = append(errs, c.report(fmt.Sprintf("Pod %s/%s", pod.Namespace, pod.Name), "lifted the gate", err))
	}
	return errors.Join(errs...)
}

// tellOwner leaves the reason where `kubectl describe pod` shows it.
func (c *cleaner) tellOwner(ctx context.Context, pod *corev1.Pod) {
	// An event is a courtesy, and a namespace that is being deleted takes none.
	_ = c.client.Create(ctx, &eventsv1.Event{
		ObjectMeta:          metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: "gpudirect-cleanup-"},
		Regarding:           corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		EventTime:           metav1.NowMicro(),
		ReportingController: live.Name,
		ReportingInstance:   "cleanup",
		Type:                corev1.EventTypeWarning,
		Action:              "LiftGate",
		Reason:              v1alpha1.StateProvisionerRemoved,
		Note:                "gpudirect's provisioner was removed, so the pod no longer waits for its GPUPool; if it stays Pending, ask an admin for nodes",
	})
}

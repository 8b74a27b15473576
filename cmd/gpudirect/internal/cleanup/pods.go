package cleanup

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/facts"
)

// liftGates goes by the gate itself, since a pod may have lost the label that names its pool.
func (c *cleaner) liftGates(ctx context.Context) error {
	pods := live.List(ctx, c.client, &corev1.PodList{}, facts.IsGated, client.MatchingFields{"spec.nodeName": ""})
	errs := []error{pods.Err}
	for i := range pods.Items {
		pod := &pods.Items[i]
		err := c.client.Patch(ctx, pod, client.RawPatch(types.StrategicMergePatchType, []byte(facts.LiftGatePatch)))
		if err == nil {
			c.recordEvent(ctx, pod)
		}
		errs = append(errs, c.report(fmt.Sprintf("Pod %s/%s", pod.Namespace, pod.Name), "lifted the gate", err))
	}
	return errors.Join(errs...)
}

// recordEvent leaves the reason where `kubectl describe pod` shows it.
func (c *cleaner) recordEvent(ctx context.Context, pod *corev1.Pod) {
	// An event is a courtesy, and a namespace that is being deleted takes none.
	_ = c.client.Create(ctx, &eventsv1.Event{
		ObjectMeta:          metav1.ObjectMeta{Namespace: pod.Namespace, GenerateName: "gpudirect-cleanup-"},
		Regarding:           corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		EventTime:           metav1.NowMicro(),
		ReportingController: live.ChartName,
		ReportingInstance:   "cleanup",
		Type:                corev1.EventTypeWarning,
		Action:              "LiftGate",
		Reason:              v1alpha1.StateProvisionerRemoved,
		Note:                "gpudirect's provisioner was removed, so the pod no longer waits for its GPUPool; if it stays Pending, ask an admin for nodes",
	})
}

package webhook

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

// awaitedFlavors returns those that Kueue may yet give a pod that is created before it has one. They are read from the
// API server, since few pods are of that kind. A queue that is missing or hidden from us has none.
func (c *caches) awaitedFlavors(ctx context.Context, namespace string, pod *inject.Pod) (flavors []kueue.Flavor, err error) {
	if !facts.AwaitsFlavor(pod) || !facts.MayUseGPUs(pod) {
		return nil, nil
	}
	queue := facts.Meta(pod).Labels[kueue.QueueLabel]
	// Kueue copies a StatefulSet's label to its pods only once they exist.
	if owner := metav1.GetControllerOfNoCopy(pod.ObjectMeta()); queue == "" && owner != nil && owner.Kind == "StatefulSet" && facts.IsObjectName(owner.Name) {
		set := &metav1.PartialObjectMetadata{}
		set.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(owner.Kind))
		err = c.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: owner.Name}, set)
		queue = set.Labels[kueue.QueueLabel]
	}
	if facts.IsObjectName(queue) {
		flavors, err = c.queues.FlavorsFor(ctx, namespace, queue, pod)
	}
	if err != nil && !kube.IsAbsentOrForbidden(err) {
		return nil, fmt.Errorf("reading the pod's Kueue queue: %w", err)
	}
	return flavors, nil
}

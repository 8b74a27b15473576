package webhook

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/facts"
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
	if owner := metav1.GetControllerOfNoCopy(pod.ObjectMeta()); queue == "" && owner != nil && owner.Kind == "StatefulSet" && isName(owner.Name) {
		set := &metav1.PartialObjectMetadata{}
		set.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(owner.Kind))
		err = c.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: owner.Name}, set)
		queue = set.Labels[kueue.QueueLabel]
	}
	if isName(queue) {
		flavors, err = c.queues.FlavorsFor(ctx, namespace, queue, pod)
	}
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) && !meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("reading the pod's Kueue queue: %w", err)
	}
	return flavors, nil
}

// isName is needed since the API server validates the pod only after us.
func isName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

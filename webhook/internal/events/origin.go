package events

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/kube"
)

// intermediateOwnerKinds are the kinds that another controller often makes. The chart lets us get them.
var intermediateOwnerKinds = []schema.GroupKind{
	{Group: "apps", Kind: "ReplicaSet"}, {Group: "apps", Kind: "StatefulSet"}, {Group: "batch", Kind: "Job"},
	{Group: "jobset.x-k8s.io", Kind: "JobSet"}, {Group: "ray.io", Kind: "RayCluster"},
}

func referTo(namespace string, owner metav1.OwnerReference) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: owner.Name, UID: owner.UID}
}

// originOf follows an object's controllers up to what the user wrote, such as a Deployment or a CronJob, as far as it can.
func originOf(ctx context.Context, c client.Reader, object corev1.ObjectReference, leaders string) (corev1.ObjectReference, error) {
	// The longest real chain is from a Job, by a JobSet, to a TrainJob. A forged one could be a loop.
	const maxSteps = 2
	for range maxSteps {
		kind, key := object.GroupVersionKind(), client.ObjectKey{Namespace: object.Namespace, Name: object.Name}
		if !slices.Contains(intermediateOwnerKinds, kind.GroupKind()) {
			break
		}
		// The workers' StatefulSet belongs to a pod. The leaders' belongs to the LeaderWorkerSet.
		if leaders != "" && kind.Kind == "StatefulSet" {
			key.Name = leaders
		}
		found := &metav1.PartialObjectMetadata{}
		found.SetGroupVersionKind(kind)
		if err := c.Get(ctx, key, found); err != nil && !kube.IsAbsentOrForbidden(err) {
			return object, err
		}
		controller := metav1.GetControllerOfNoCopy(found)
		if controller == nil {
			break
		}
		object = referTo(object.Namespace, *controller)
	}
	return object, nil
}

// podUID finds a pod by a list, which is the right that we have.
func podUID(ctx context.Context, c client.Reader, pod corev1.ObjectReference) (types.UID, error) {
	found := kube.NewMetadataList(kube.PodKind)
	if err := c.List(ctx, found, client.InNamespace(pod.Namespace), client.MatchingFields{metav1.ObjectNameField: pod.Name}); err != nil {
		return "", err
	}
	if len(found.Items) == 0 {
		return "", errors.New("the pod has not been stored")
	}
	return found.Items[0].UID, nil
}

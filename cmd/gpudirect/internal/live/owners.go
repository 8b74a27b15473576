package live

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/kube"
)

// Owners returns an object's controller, that one's, and so on, as far as they exist and can be read.
func Owners(ctx context.Context, c client.Reader, object client.Object) (owners []*unstructured.Unstructured, _ error) {
	// The bound is for owners that form a ring.
	for child := object; metav1.GetControllerOfNoCopy(child) != nil && len(owners) < 10; {
		ref, owner := metav1.GetControllerOfNoCopy(child), &unstructured.Unstructured{}
		owner.SetGroupVersionKind(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
		err := c.Get(ctx, client.ObjectKey{Namespace: object.GetNamespace(), Name: ref.Name}, owner)
		if err != nil && !kube.IsAbsent(err) {
			return owners, err
		}
		if owner.GetUID() != ref.UID {
			break
		}
		owners, child = append(owners, owner), owner
	}
	return owners, nil
}

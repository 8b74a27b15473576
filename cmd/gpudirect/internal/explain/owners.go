package explain

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ownerTree tells what is beneath an object, through owners of any kind.
type ownerTree struct {
	client       client.Reader
	namespace    string
	isDescendant map[types.UID]bool
	// owners holds those of each object of the kinds that have been listed.
	owners map[types.UID][]metav1.OwnerReference
	listed map[schema.GroupVersionKind]bool
	errs   []error
}

func newOwnerTree(c client.Reader, root client.Object) *ownerTree {
	return &ownerTree{
		client: c, namespace: root.GetNamespace(), isDescendant: map[types.UID]bool{root.GetUID(): true},
		owners: map[types.UID][]metav1.OwnerReference{}, listed: map[schema.GroupVersionKind]bool{},
	}
}

func (t *ownerTree) ownsAny(ctx context.Context, refs []metav1.OwnerReference) bool {
	return slices.ContainsFunc(refs, func(ref metav1.OwnerReference) bool { return t.owns(ctx, ref) })
}

func (t *ownerTree) owns(ctx context.Context, ref metav1.OwnerReference) bool {
	if isDescendant, known := t.isDescendant[ref.UID]; known {
		return isDescendant
	}
	if kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind); !t.listed[kind] {
		listing := listMetadata(ctx, t.client, kind, t.namespace)
		t.listed[kind], t.errs = true, append(t.errs, listing.Err)
		for _, object := range listing.Items {
			t.owners[object.UID] = object.OwnerReferences
		}
	}
	t.isDescendant[ref.UID] = false // Owners may form a ring.
	t.isDescendant[ref.UID] = t.ownsAny(ctx, t.owners[ref.UID])
	return t.isDescendant[ref.UID]
}

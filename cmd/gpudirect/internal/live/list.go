package live

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/kube"
)

// Listing is the objects of one kind, or why they could not be read.
type Listing[T any] struct {
	Items []T
	// Absent is set if the cluster has no such kind, which is no error.
	Absent bool
	Err    error
}

func newListing[T any](items []T, err error) Listing[T] {
	if kube.IsAbsent(err) {
		return Listing[T]{Absent: true}
	}
	return Listing[T]{Items: items, Err: err}
}

// List reads a kind page by page, and keeps the objects that keep accepts, or all if that is nil.
func List[T any](ctx context.Context, c client.Reader, empty client.ObjectList, keep func(*T) bool, options ...client.ListOption) Listing[T] {
	var items []T
	err := eachItem(ctx, c, empty, func(object runtime.Object) {
		if item := any(object).(*T); keep == nil || keep(item) {
			items = append(items, *item)
		}
	}, options)
	return newListing(items, err)
}

// ListKind is List for a kind in whichever version the cluster prefers.
func ListKind(ctx context.Context, c client.Client, kind schema.GroupKind, keep func(*unstructured.Unstructured) bool, options ...client.ListOption) Listing[unstructured.Unstructured] {
	empty, err := emptyList(c, kind, &unstructured.Unstructured{})
	if err != nil {
		return newListing[unstructured.Unstructured](nil, err)
	}
	return List(ctx, c, empty, keep, options...)
}

func eachItem(ctx context.Context, c client.Reader, empty client.ObjectList, visit func(runtime.Object), options []client.ListOption) error {
	return pager.New(func(ctx context.Context, at metav1.ListOptions) (runtime.Object, error) {
		page := empty.DeepCopyObject().(client.ObjectList)
		return page, c.List(ctx, page, append(slices.Clip(options), client.Limit(at.Limit), client.Continue(at.Continue))...)
	}).EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		visit(object)
		return nil
	})
}

// emptyList returns one for items of a type. Unstructured ones come in the version that the cluster prefers.
func emptyList(c client.Client, kind schema.GroupKind, item runtime.Object) (client.ObjectList, error) {
	if _, anyVersion := item.(*unstructured.Unstructured); anyVersion {
		return kube.NewUnstructuredList(c, kind)
	}
	versioned, err := c.GroupVersionKindFor(item)
	if err != nil {
		return nil, err
	}
	empty, err := c.Scheme().New(kube.ListKind(versioned))
	if err != nil {
		return nil, err
	}
	return empty.(client.ObjectList), nil
}

// SplitErrors takes joined errors apart, and leaves out nil.
func SplitErrors(errs ...error) (causes []error) {
	for _, err := range errs {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			causes = append(causes, SplitErrors(joined.Unwrap()...)...)
		} else if err != nil {
			causes = append(causes, err)
		}
	}
	return causes
}

// Package kube has what the clients of an API server share.
package kube

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// PodKind is for lists of pods' metadata.
var PodKind = corev1.SchemeGroupVersion.WithKind("Pod")

// UnfinishedPods selects those that have neither succeeded nor failed.
var UnfinishedPods = fields.ParseSelectorOrDie("status.phase!=Succeeded,status.phase!=Failed")

// Kubeconfig finds one as kubectl does. Either argument may be empty.
func Kubeconfig(path, contextName string) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: contextName})
}

// Get reads an object in whichever version the cluster prefers.
func Get(ctx context.Context, c client.Client, kind schema.GroupKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
	mapping, err := c.RESTMapper().RESTMapping(kind)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(mapping.GroupVersionKind)
	return object, c.Get(ctx, key, object)
}

// NewUnstructuredList returns an empty one, in whichever version the cluster prefers.
func NewUnstructuredList(c client.Client, kind schema.GroupKind) (client.ObjectList, error) {
	mapping, err := c.RESTMapper().RESTMapping(kind)
	if err != nil {
		return nil, err
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(ListKind(mapping.GroupVersionKind))
	return list, nil
}

// NewMetadataList returns an empty one for items of a kind.
func NewMetadataList(kind schema.GroupVersionKind) *metav1.PartialObjectMetadataList {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(ListKind(kind))
	return list
}

// ListKind returns the kind of a list of such items.
func ListKind(item schema.GroupVersionKind) schema.GroupVersionKind {
	return item.GroupVersion().WithKind(item.Kind + "List")
}

// LockedMergeFrom returns a patch that fails if the stored object has changed since before.
func LockedMergeFrom(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

// IsAbsent reports whether an error says that an object, or its whole kind, does not exist.
func IsAbsent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// IsAbsentOrForbidden is for a read that the caller can do without.
func IsAbsentOrForbidden(err error) bool { return IsAbsent(err) || apierrors.IsForbidden(err) }

// LastSeen returns when an event last happened, whichever of the two events APIs wrote it.
func LastSeen(e *corev1.Event) time.Time {
	if e.Series != nil {
		return e.Series.LastObservedTime.Time
	}
	return cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
}

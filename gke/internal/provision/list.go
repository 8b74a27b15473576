package provision

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
)

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

func listMetadata(ctx context.Context, kube client.Reader, kind schema.GroupVersionKind, opts ...client.ListOption) ([]metav1.PartialObjectMetadata, error) {
	objects := &metav1.PartialObjectMetadataList{}
	objects.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := kube.List(ctx, objects, opts...)
	return objects.Items, err
}

func listNodes(ctx context.Context, kube client.Reader, nodePool string) ([]metav1.PartialObjectMetadata, error) {
	return listMetadata(ctx, kube, corev1.SchemeGroupVersion.WithKind("Node"), client.MatchingLabels{facts.NodePoolLabel: nodePool})
}

// listGatedPods returns objects of the cache, which must not be changed.
func listGatedPods(ctx context.Context, cache client.Reader, selector client.ListOption) ([]metav1.PartialObjectMetadata, error) {
	return listMetadata(ctx, cache, podKind, selector, client.UnsafeDisableDeepCopy)
}

// listPools counts a cluster without the CRD as one with no pools.
func listPools(ctx context.Context, kube client.Reader) ([]v1alpha1.GPUPool, error) {
	var pools v1alpha1.GPUPoolList
	if err := kube.List(ctx, &pools); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	return pools.Items, nil
}

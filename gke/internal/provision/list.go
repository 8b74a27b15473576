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
	"github.com/gpudirect/gpudirect/internal/kube"
)

func listMetadata(ctx context.Context, c client.Reader, kind schema.GroupVersionKind, opts ...client.ListOption) ([]metav1.PartialObjectMetadata, error) {
	objects := kube.NewMetadataList(kind)
	err := c.List(ctx, objects, opts...)
	return objects.Items, err
}

func listNodes(ctx context.Context, c client.Reader, nodePool string) ([]metav1.PartialObjectMetadata, error) {
	return listMetadata(ctx, c, corev1.SchemeGroupVersion.WithKind("Node"), client.MatchingLabels{facts.NodePoolLabel: nodePool})
}

// listGatedPods returns objects of the cache, which must not be changed.
func listGatedPods(ctx context.Context, cache client.Reader, selector client.ListOption) ([]metav1.PartialObjectMetadata, error) {
	return listMetadata(ctx, cache, kube.PodKind, selector, client.UnsafeDisableDeepCopy)
}

// listPools counts a cluster without the CRD as one with no pools.
func listPools(ctx context.Context, c client.Reader) ([]v1alpha1.GPUPool, error) {
	var pools v1alpha1.GPUPoolList
	if err := c.List(ctx, &pools); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	return pools.Items, nil
}

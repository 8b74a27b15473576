package provision

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clientretry "k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/kube"
)

// updatePool calls write with the newest version of a pool, and again after a conflict. It returns a NotFound error
// if the pool is gone, or another has its name.
func updatePool(ctx context.Context, live client.Client, pool *v1alpha1.GPUPool, write func(current *v1alpha1.GPUPool) error) error {
	return clientretry.RetryOnConflict(clientretry.DefaultRetry, func() error {
		current := &v1alpha1.GPUPool{}
		if err := live.Get(ctx, client.ObjectKeyFromObject(pool), current); err != nil {
			return err
		}
		if current.UID != pool.UID {
			return apierrors.NewNotFound(v1alpha1.GroupVersion.WithResource("gpupools").GroupResource(), pool.Name)
		}
		return write(current)
	})
}

// updateStatus is for each of the controllers that write a part of the status.
func updateStatus(ctx context.Context, live client.Client, pool *v1alpha1.GPUPool, change func(*v1alpha1.GPUPoolStatus)) error {
	return client.IgnoreNotFound(updatePool(ctx, live, pool, func(current *v1alpha1.GPUPool) error { return patchStatus(ctx, live, current, change) }))
}

// updateFinalizers reads nothing if the pool at hand needs no change.
func updateFinalizers(ctx context.Context, live client.Client, pool *v1alpha1.GPUPool, change func(*v1alpha1.GPUPool) (changed bool)) error {
	if !change(pool.DeepCopy()) {
		return nil
	}
	return client.IgnoreNotFound(updatePool(ctx, live, pool, func(current *v1alpha1.GPUPool) error { return patchFinalizers(ctx, live, current, change) }))
}

func patchStatus(ctx context.Context, live client.Client, pool *v1alpha1.GPUPool, change func(*v1alpha1.GPUPoolStatus)) error {
	before := pool.DeepCopy()
	if change(&pool.Status); equality.Semantic.DeepEqual(before.Status, pool.Status) {
		return nil
	}
	return live.Status().Patch(ctx, pool, kube.LockedMergeFrom(before))
}

func patchFinalizers(ctx context.Context, live client.Client, pool *v1alpha1.GPUPool, change func(*v1alpha1.GPUPool) (changed bool)) error {
	before := pool.DeepCopy()
	if !change(pool) {
		return nil
	}
	return live.Patch(ctx, pool, kube.LockedMergeFrom(before))
}

package cleanup

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/kube"
)

// releasePools changes only what a returning provisioner works out again from the spec.
func (c *cleaner) releasePools(ctx context.Context) error {
	pools := live.List[v1alpha1.GPUPool](ctx, c.client, &v1alpha1.GPUPoolList{}, nil)
	errs := []error{pools.Err}
	for i := range pools.Items {
		errs = append(errs, c.removeWiring(ctx, &pools.Items[i]), c.dropFinalizer(ctx, &pools.Items[i]))
	}
	return errors.Join(errs...)
}

// removeWiring takes the wiring off a pool that will never be ready, so that a webhook that stays gates no more pods for it.
func (c *cleaner) removeWiring(ctx context.Context, pool *v1alpha1.GPUPool) error {
	if pool.IsReady() || pool.Status.Wiring == nil {
		return nil
	}
	patch := client.MergeFrom(pool.DeepCopy())
	pool.Status.Wiring = nil
	meta.SetStatusCondition(&pool.Status.Conditions, metav1.Condition{
		Type: v1alpha1.ReadyCondition, Status: metav1.ConditionFalse, ObservedGeneration: pool.Generation, Reason: v1alpha1.StateProvisionerRemoved,
		Message: "nothing builds this pool, so it takes no pods; install gpudirect with provisioner.enabled=true, or delete the pool",
	})
	return c.report("GPUPool "+pool.Name, "takes no more pods, since it is not ready", c.client.Status().Patch(ctx, pool, patch))
}

func (c *cleaner) dropFinalizer(ctx context.Context, pool *v1alpha1.GPUPool) error {
	name := "GPUPool " + pool.Name
	if !controllerutil.ContainsFinalizer(pool, v1alpha1.TeardownFinalizer) {
		return nil
	}
	var done string
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := c.client.Get(ctx, client.ObjectKeyFromObject(pool), pool); err != nil {
			return err
		}
		// Such a pool is the only record of resources that an admin wanted gone, and it holds up no pod.
		if !pool.DeletionTimestamp.IsZero() && !c.Abandon {
			done = "left half deleted; install gpudirect again to finish that, or pass --abandon to leave its cloud resources behind"
			return nil
		}
		// The API server may yet hold to the policy that keeps the finalizer on a pool with resources.
		if !pool.DeletionTimestamp.IsZero() {
			if err := c.client.Status().Patch(ctx, pool, client.RawPatch(types.MergePatchType, []byte(`{"status":{"resources":null}}`))); err != nil {
				return err
			}
		}
		done = "removed the finalizer, so deleting it now leaves its cloud resources"
		patch := kube.LockedMergeFrom(pool.DeepCopy())
		controllerutil.RemoveFinalizer(pool, v1alpha1.TeardownFinalizer)
		return c.client.Patch(ctx, pool, patch)
	})
	return c.report(name, done, err)
}

package provision

import (
	"context"

	clientretry "k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// setupFinalizer makes the finalizer follow deletionPolicy. A pool that keeps its resources has none, so it can
// be deleted while we are away. This is a controller of its own because a pass can wait minutes for Compute.
func setupFinalizer(mgr manager.Manager, live client.Client) error {
	return builder.ControllerManagedBy(mgr).Named("finalizer").For(&v1alpha1.GPUPool{}).
		Complete(reconcile.AsReconciler[*v1alpha1.GPUPool](mgr.GetClient(), finalizerController{live}))
}

type finalizerController struct{ live client.Client }

func (c finalizerController) Reconcile(ctx context.Context, pool *v1alpha1.GPUPool) (reconcile.Result, error) {
	return reconcile.Result{}, editFinalizers(ctx, c.live, pool, followPolicy)
}

// followPolicy reports whether it changed the pool's finalizers.
func followPolicy(pool *v1alpha1.GPUPool) bool {
	if pool.Spec.DeletionPolicy != v1alpha1.DeletionPolicyDelete {
		return controllerutil.RemoveFinalizer(pool, v1alpha1.TeardownFinalizer)
	}
	return pool.DeletionTimestamp.IsZero() && controllerutil.AddFinalizer(pool, v1alpha1.TeardownFinalizer)
}

// editFinalizers saves an edit, which reports whether it changed anything.
func editFinalizers(ctx context.Context, live client.Client, pool *v1alpha1.GPUPool, edit func(*v1alpha1.GPUPool) bool) error {
	if !edit(pool.DeepCopy()) {
		return nil
	}
	return client.IgnoreNotFound(clientretry.RetryOnConflict(clientretry.DefaultRetry, func() error {
		current := &v1alpha1.GPUPool{}
		if err := live.Get(ctx, client.ObjectKeyFromObject(pool), current); err != nil || current.UID != pool.UID {
			return err
		}
		patch := unchangedSince(current.DeepCopy())
		if !edit(current) {
			return nil
		}
		return live.Patch(ctx, current, patch)
	}))
}

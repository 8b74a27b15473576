package provision

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// setupFinalizer makes the finalizer follow deletionPolicy. A pool that keeps its resources has none, so it can
// be deleted while we are away. This is a controller of its own because a reconciliation can wait minutes for Compute.
func setupFinalizer(mgr manager.Manager, live client.Client) error {
	return builder.ControllerManagedBy(mgr).Named("finalizer").For(&v1alpha1.GPUPool{}).
		Complete(reconcile.AsReconciler[*v1alpha1.GPUPool](mgr.GetClient(), finalizerController{live}))
}

type finalizerController struct{ live client.Client }

func (c finalizerController) Reconcile(ctx context.Context, pool *v1alpha1.GPUPool) (reconcile.Result, error) {
	return reconcile.Result{}, updateFinalizers(ctx, c.live, pool, syncFinalizer)
}

func syncFinalizer(pool *v1alpha1.GPUPool) (changed bool) {
	if pool.Spec.DeletionPolicy != v1alpha1.DeletionPolicyDelete {
		return controllerutil.RemoveFinalizer(pool, v1alpha1.TeardownFinalizer)
	}
	return pool.DeletionTimestamp.IsZero() && controllerutil.AddFinalizer(pool, v1alpha1.TeardownFinalizer)
}

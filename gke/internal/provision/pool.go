package provision

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"cloud.google.com/go/container/apiv1/containerpb"
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
)

var networkAPI = schema.GroupVersion(networkv1.GroupVersion)

// poolController builds and takes down GPUPools. Pods never wake it, so they cost no cloud requests.
type poolController struct {
	Options
	client        client.Client
	events        events.EventRecorder
	hasNetworkAPI bool

	// lifetime outlasts a reconciliation, as the token source must.
	lifetime  context.Context
	connectMu sync.Mutex
	cloud     *cloud.Client

	// These keep two pools from taking the last Networks that GKE allows, or the same addresses.
	reserveMu, allocateMu sync.Mutex

	retryHistory retryHistory
}

func (c *poolController) setup(mgr manager.Manager) error {
	b := builder.ControllerManagedBy(mgr).Named("gpupool").
		// A reconciliation waits for Compute's operations, and a new pool's names must not wait behind it.
		WithOptions(controller.Options{MaxConcurrentReconciles: 32}).
		For(&v1alpha1.GPUPool{}, builder.WithPredicates(predicate.Or[client.Object](
			predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}, predicate.Funcs{UpdateFunc: identityOrScaleUpChanged})))

	var err error
	if c.hasNetworkAPI, err = servesNetworks(mgr.GetRESTMapper()); err != nil {
		return err
	}
	if c.hasNetworkAPI {
		users := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, o client.Object) []reconcile.Request {
			return requestsForPools(ctx, mgr.GetCache(), func(pool *v1alpha1.GPUPool) bool { return usesNetwork(pool, o.GetName()) })
		})
		changed := builder.WithPredicates(predicate.Funcs{UpdateFunc: readinessChanged})
		b = b.Watches(&networkv1.Network{}, users, changed).Watches(&networkv1.GKENetworkParamSet{}, users, changed)
	}
	return b.Complete(c)
}

func servesNetworks(mapper meta.RESTMapper) (bool, error) {
	_, err := mapper.RESTMapping(networkAPI.WithKind("Network").GroupKind())
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}

func identityOrScaleUpChanged(e event.UpdateEvent) bool {
	cause := func(o client.Object) string {
		return cmp.Or(scaleUpCondition(o.(*v1alpha1.GPUPool)), &metav1.Condition{}).Reason
	}
	return e.ObjectOld.GetUID() != e.ObjectNew.GetUID() || cause(e.ObjectOld) != cause(e.ObjectNew)
}

func usesNetwork(pool *v1alpha1.GPUPool, name string) bool {
	w := pool.Status.Wiring
	return w != nil && (w.GVNICNetwork == name || slices.Contains(w.Networks, name))
}

// readinessChanged ignores the annotation that GKE flips as pods come and go.
func readinessChanged(e event.UpdateEvent) bool {
	return !equality.Semantic.DeepEqual(conditionsOf(e.ObjectOld), conditionsOf(e.ObjectNew)) || e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration()
}

func conditionsOf(o client.Object) []metav1.Condition {
	switch o := o.(type) {
	case *networkv1.Network:
		return o.Status.Conditions
	case *networkv1.GKENetworkParamSet:
		return o.Status.Conditions
	}
	return nil
}

// Reconcile looks at what exists, takes the next steps, and reports how far it got.
func (c *poolController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pool := &v1alpha1.GPUPool{}
	if err := c.client.Get(ctx, request.NamespacedName, pool); err != nil {
		if apierrors.IsNotFound(err) {
			c.retryHistory.forget(request.Name)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	c.retryHistory.noteEdits(pool)
	r := newReconciliation(c, pool)
	switch {
	case pool.DeletionTimestamp.IsZero():
		return r.finish(ctx, r.build(ctx))
	case pool.Spec.DeletionPolicy != v1alpha1.DeletionPolicyDelete || !controllerutil.ContainsFinalizer(pool, v1alpha1.TeardownFinalizer):
		return reconcile.Result{}, nil
	}
	if err := r.tearDown(ctx); err != nil {
		return r.finish(ctx, err)
	}
	return reconcile.Result{}, updateFinalizers(ctx, c.client, pool, func(pool *v1alpha1.GPUPool) bool {
		return controllerutil.RemoveFinalizer(pool, v1alpha1.TeardownFinalizer)
	})
}

// connect is first called for the first GPUPool, so a cluster with none needs no credentials.
func (c *poolController) connect() (*cloud.Client, error) {
	c.connectMu.Lock()
	defer c.connectMu.Unlock()
	if c.cloud == nil {
		connected, err := cloud.Connect(c.lifetime, c.Cloud)
		if err != nil {
			return nil, err
		}
		c.cloud = connected
	}
	return c.cloud, nil
}

func readCluster(ctx context.Context, connect func() (*cloud.Client, error)) (*cloud.Client, *containerpb.Cluster, error) {
	google, err := connect()
	if err != nil {
		return nil, nil, err
	}
	cluster, err := google.GetCluster(ctx)
	return google, cluster, err
}

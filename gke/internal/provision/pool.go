package provision

import (
	"context"
	"slices"
	"sync"
	"time"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"k8s.io/apimachinery/pkg/api/equality"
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
	"sigs.k8s.io/controller-runtime/pkg/log"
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
	client client.Client
	events events.EventRecorder
	// hasNetworkAPI is false on a cluster that lacks GKE's CRDs.
	hasNetworkAPI bool

	// lifetime outlasts a pass, as the token source must.
	lifetime  context.Context
	connectMu sync.Mutex
	cloud     *cloud.Client

	// allocateMu keeps two pools from choosing the same addresses.
	allocateMu sync.Mutex

	phasesMu sync.Mutex
	phases   map[string]phase
}

func (c *poolController) setup(mgr manager.Manager) error {
	b := builder.ControllerManagedBy(mgr).Named("gpupool").
		// A pass waits for Compute's operations, and a new pool's names must not wait behind it.
		WithOptions(controller.Options{MaxConcurrentReconciles: 32}).
		For(&v1alpha1.GPUPool{}, builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})))

	_, err := mgr.GetRESTMapper().RESTMapping(networkAPI.WithKind("Network").GroupKind())
	if err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	if c.hasNetworkAPI = err == nil; c.hasNetworkAPI {
		users := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, o client.Object) []reconcile.Request {
			return requestsFor(ctx, mgr.GetCache(), func(pool *v1alpha1.GPUPool) bool { return usesNetwork(pool, o.GetName()) })
		})
		changed := builder.WithPredicates(predicate.Funcs{UpdateFunc: readinessChanged})
		b = b.Watches(&networkv1.Network{}, users, changed).Watches(&networkv1.GKENetworkParamSet{}, users, changed)
	}
	return b.Complete(c)
}

// requestsFor returns a request for each GPUPool that matches.
func requestsFor(ctx context.Context, cache client.Reader, matches func(*v1alpha1.GPUPool) bool) (requests []reconcile.Request) {
	var pools v1alpha1.GPUPoolList
	if err := cache.List(ctx, &pools); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Could not list the GPUPools")
	}
	for i := range pools.Items {
		if matches(&pools.Items[i]) {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&pools.Items[i])})
		}
	}
	return requests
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

// Reconcile makes one pass: it looks at what exists, takes the next steps, and reports how far it got.
func (c *poolController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pool := &v1alpha1.GPUPool{}
	if err := c.client.Get(ctx, request.NamespacedName, pool); err != nil {
		c.ageOf(request.Name, "")
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	p := newPass(c, pool)
	switch {
	case pool.DeletionTimestamp.IsZero():
		return p.finish(ctx, p.build(ctx))
	case pool.Spec.DeletionPolicy != v1alpha1.DeletionPolicyDelete || !controllerutil.ContainsFinalizer(pool, v1alpha1.TeardownFinalizer):
		return reconcile.Result{}, nil
	}
	if err := p.tearDown(ctx); err != nil {
		return p.finish(ctx, err)
	}
	return reconcile.Result{}, editFinalizers(ctx, c.client, pool, func(pool *v1alpha1.GPUPool) bool {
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

// phase is a stretch of passes that ended for one reason.
type phase struct {
	reason string
	began  time.Time
}

// ageOf returns how long a pool's passes have ended for this reason. An empty one forgets the pool.
func (c *poolController) ageOf(name, reason string) time.Duration {
	c.phasesMu.Lock()
	defer c.phasesMu.Unlock()
	if reason == "" {
		delete(c.phases, name)
		return 0
	}
	if c.phases[name].reason != reason {
		c.phases[name] = phase{reason, time.Now()}
	}
	return time.Since(c.phases[name].began)
}

package provision

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

const poolIndex = "pool"

// liftGate names the one gate to remove, so it cannot disturb another and needs no conflict check.
var liftGate = client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil,
	`{"metadata":{"labels":{%q:null}},"spec":{"schedulingGates":[{"name":%q,"$patch":"delete"}]}}`, v1alpha1.WaitingForLabel, v1alpha1.ProvisioningGate))

// gateController tells gated pods what they wait for, and releases them.
type gateController struct {
	client client.Client
	live   client.Reader
	events events.EventRecorder
	lifted prometheus.Counter
	// farewells bounds the events on release, which cost the API server as much as the release itself.
	farewells *rate.Limiter
}

// trimPod keeps of a gated pod only what names it and its pool.
func trimPod(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil
	}
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
		Labels: map[string]string{v1alpha1.WaitingForLabel: pod.Labels[v1alpha1.WaitingForLabel]},
	}}, nil
}

func (c *gateController) setup(ctx context.Context, mgr manager.Manager) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, poolIndex, func(o client.Object) []string {
		return []string{o.GetLabels()[v1alpha1.WaitingForLabel]}
	})
	if err != nil {
		return err
	}
	news := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return stateOf(e.ObjectOld) != stateOf(e.ObjectNew) }}
	return builder.ControllerManagedBy(mgr).Named("gate").
		WithOptions(controller.Options{MaxConcurrentReconciles: 16}).
		For(&corev1.Pod{}, builder.WithPredicates(news)).
		Watches(&v1alpha1.GPUPool{}, handler.EnqueueRequestsFromMapFunc(c.waitingFor), builder.WithPredicates(news)).
		Complete(c)
}

// stateOf sums up what matters to a gated pod, of itself or of its pool.
func stateOf(o client.Object) string {
	pool, ok := o.(*v1alpha1.GPUPool)
	if !ok {
		return fmt.Sprint(o.GetUID(), o.GetLabels())
	}
	return fmt.Sprint(pool.Generation, pool.IsReady(), pool.IsDemanded(), pool.State().Reason)
}

func (c *gateController) waitingFor(ctx context.Context, pool client.Object) (requests []reconcile.Request) {
	var pods corev1.PodList
	if err := c.client.List(ctx, &pods, client.MatchingFields{poolIndex: pool.GetName()}); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Could not list the gated pods")
	}
	for i := range pods.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&pods.Items[i])})
	}
	return requests
}

func (c *gateController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod, pool := &corev1.Pod{}, &v1alpha1.GPUPool{}
	if err := c.client.Get(ctx, request.NamespacedName, pod); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	name := pod.Labels[v1alpha1.WaitingForLabel]
	switch err := c.client.Get(ctx, client.ObjectKey{Name: name}, pool); {
	case apierrors.IsNotFound(err), err == nil && !pool.DeletionTimestamp.IsZero():
		return reconcile.Result{}, c.release(ctx, pod, corev1.EventTypeWarning, "PoolDeleted",
			"GPUPool %s was deleted, so the pod no longer waits for it; if it stays Pending, create it again", name)
	case err != nil:
		return reconcile.Result{}, err
	case pool.IsReady():
		return reconcile.Result{}, c.release(ctx, pod, corev1.EventTypeNormal, "PoolReady", "GPUPool %s is ready, so the pod can be scheduled", name)
	case !pool.IsDemanded():
		return c.demand(ctx, pod, pool)
	}
	if state := pool.State(); state.Reason != v1alpha1.StateWaitingForPods {
		// The recorder merges events of one reason and keeps the first one's text, so the state is the action.
		c.events.Eventf(pod, nil, corev1.EventTypeNormal, "WaitingForPool", cmp.Or(state.Reason, "Wait"), "waiting for GPUPool %s: %.900s", name, state.Message)
	}
	return reconcile.Result{}, nil
}

func (c *gateController) release(ctx context.Context, pod *corev1.Pod, kind, reason, format, pool string) error {
	if err := c.client.Patch(ctx, pod, liftGate); err != nil {
		return client.IgnoreNotFound(err)
	}
	c.lifted.Inc()
	if kind == corev1.EventTypeWarning || c.farewells.Allow() {
		c.events.Eventf(pod, nil, kind, reason, "LiftGate", format, pool)
	}
	return nil
}

// demand marks the pool, in case the webhook could not. Anyone can write our label, so the namespace is checked again.
func (c *gateController) demand(ctx context.Context, pod *corev1.Pod, pool *v1alpha1.GPUPool) (reconcile.Result, error) {
	var namespace corev1.Namespace
	if err := c.live.Get(ctx, client.ObjectKey{Name: pod.Namespace}, &namespace); err != nil {
		return reconcile.Result{}, err
	}
	if !pool.Serves(namespace.Labels) {
		c.events.Eventf(pod, nil, corev1.EventTypeWarning, "PoolNotAllowed", "Wait", "GPUPool %s does not select this namespace, so the pod cannot start it; ask an admin", pool.Name)
		return reconcile.Result{RequeueAfter: 5 * time.Minute}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(c.client.Patch(ctx, pool, client.RawPatch(types.MergePatchType, v1alpha1.DemandPatch(time.Now()))))
}

package provision

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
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
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// gateController tells gated pods what they wait for, and releases them.
type gateController struct {
	table *machineconfig.Table
	// cache has the pools, and the metadata of the pods that have WaitingForLabel.
	cache     client.Reader
	live      client.Client
	jobEvents *jobEventRecorder
	lifted    prometheus.Counter
}

// trimPod keeps of a gated pod only what names it, its job and its pool.
func trimPod(object any) (any, error) {
	if pod, ok := object.(*metav1.PartialObjectMetadata); ok {
		pod.Annotations, pod.ManagedFields = nil, nil
	}
	return object, nil
}

func (c *gateController) setup(ctx context.Context, mgr manager.Manager) error {
	changed := func(e event.UpdateEvent) bool { return fingerprint(e.ObjectOld) != fingerprint(e.ObjectNew) }
	// A pod also leaves the watch by losing its label. One whose pool lets it go is in the queue already.
	mayHaveLostLabel := func(e event.DeleteEvent) bool {
		pool, err := c.getPool(ctx, e.Object.GetLabels()[v1alpha1.WaitingForLabel])
		return err != nil || (pool != nil && !pool.IsReady())
	}
	return builder.ControllerManagedBy(mgr).Named("gate").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 16,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](200*time.Millisecond, time.Minute),
		}).
		For(&corev1.Pod{}, builder.OnlyMetadata, builder.WithPredicates(predicate.Funcs{UpdateFunc: changed, DeleteFunc: mayHaveLostLabel})).
		Watches(&v1alpha1.GPUPool{}, handler.EnqueueRequestsFromMapFunc(c.requestsForGatedPods), builder.WithPredicates(predicate.Funcs{UpdateFunc: changed})).
		Complete(c)
}

// fingerprint changes when something that matters to a gated pod does, in the pod or in its pool.
func fingerprint(o client.Object) string {
	pool, ok := o.(*v1alpha1.GPUPool)
	if !ok {
		return fmt.Sprint(o.GetUID(), o.GetLabels()[v1alpha1.WaitingForLabel])
	}
	return fmt.Sprint(pool.UID, pool.Generation, pool.IsReady(), pool.IsDemanded(), pool.State().Reason)
}

func (c *gateController) requestsForGatedPods(ctx context.Context, pool client.Object) (requests []reconcile.Request) {
	pods, err := listGatedPods(ctx, c.cache, client.MatchingLabels{v1alpha1.WaitingForLabel: pool.GetName()})
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Could not list the gated pods")
	}
	for i := range pods {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&pods[i])})
	}
	return requests
}

// getPool returns nil for a pool that is gone, or going.
func (c *gateController) getPool(ctx context.Context, name string) (*v1alpha1.GPUPool, error) {
	pool := &v1alpha1.GPUPool{}
	if err := c.cache.Get(ctx, client.ObjectKey{Name: name}, pool); err != nil || !pool.DeletionTimestamp.IsZero() {
		return nil, client.IgnoreNotFound(err)
	}
	return pool, nil
}

func (c *gateController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod := &metav1.PartialObjectMetadata{}
	pod.SetGroupVersionKind(kube.PodKind)
	if err := c.cache.Get(ctx, request.NamespacedName, pod); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	name, labelled := pod.Labels[v1alpha1.WaitingForLabel]
	if !labelled {
		whole := &corev1.Pod{}
		if err := c.live.Get(ctx, request.NamespacedName, whole); err != nil || !facts.IsGated(whole) {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		return reconcile.Result{}, c.handleUnlabelled(ctx, whole)
	}
	switch pool, err := c.getPool(ctx, name); {
	case err != nil:
		return reconcile.Result{}, err
	case pool == nil || pool.IsReady():
		return reconcile.Result{}, c.release(ctx, pod, name, pool)
	case !pool.IsDemanded() && !pool.IsBlocked():
		return c.demand(ctx, pod, pool)
	case pool.State().Reason != v1alpha1.StateWaitingForPods:
		return reconcile.Result{RequeueAfter: c.jobEvents.record(pod, name, waitingEvent(pool))}, nil
	}
	return reconcile.Result{}, nil
}

func waitingEvent(pool *v1alpha1.GPUPool) podEvent {
	state := pool.State()
	if pool.IsBlocked() {
		return podEvent{corev1.EventTypeWarning, facts.PoolBlockedEvent, state.Reason, fmt.Sprintf(
			"waiting for GPUPool %s, which cannot be built: %.700s. To run elsewhere, delete the workload and create it again, without naming that pool", pool.Name, state.Message)}
	}
	return podEvent{corev1.EventTypeNormal, facts.WaitingForPoolEvent, cmp.Or(state.Reason, "Wait"), fmt.Sprintf("waiting for GPUPool %s: %s", pool.Name, state.Message)}
}

// handleUnlabelled is needed because only labelled pods are watched.
func (c *gateController) handleUnlabelled(ctx context.Context, pod *corev1.Pod) error {
	name := cmp.Or(pod.Labels[v1alpha1.WaitingForLabel], poolOf(pod))
	pool, err := c.getPool(ctx, name)
	if err != nil {
		return err
	}
	if pool == nil || pool.IsReady() {
		return c.release(ctx, pod, name, pool)
	}
	// Whatever took the label may do so again, so the pool is started from here. Once it is ready, pendingPodController finds the pod.
	_, err = c.demand(ctx, pod, pool)
	label := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, v1alpha1.WaitingForLabel, name)
	return cmp.Or(err, client.IgnoreNotFound(c.live.Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, label))))
}

// release lifts the gate of a pod whose pool is ready, or nil.
func (c *gateController) release(ctx context.Context, pod metav1.Object, name string, pool *v1alpha1.GPUPool) error {
	released := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.GetNamespace(), Name: pod.GetName()}}
	switch err := c.live.Patch(ctx, released, client.RawPatch(types.StrategicMergePatchType, []byte(facts.LiftGatePatch))); {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err):
		c.jobEvents.record(pod, name, podEvent{corev1.EventTypeWarning, "GateNotLifted", "LiftGate", fmt.Sprintf(
			"the API server refuses to lift the gate %s: %.700v; ask an admin to let gpudirect update this pod. It keeps trying", v1alpha1.ProvisioningGate, err)})
		return err
	case err != nil:
		return err
	}
	c.lifted.Inc()
	if warning, mismatched := c.mismatchEvent(released, name, pool); mismatched {
		c.jobEvents.record(pod, name, warning)
	} else {
		c.jobEvents.record(pod, name, podEvent{corev1.EventTypeNormal, "PoolReady", "LiftGate", fmt.Sprintf("GPUPool %s is ready, so its pods can be scheduled", name)})
	}
	return nil
}

// demand marks the pool, in case the webhook did not. Anyone can write our label, so the namespace is checked again.
func (c *gateController) demand(ctx context.Context, pod metav1.Object, pool *v1alpha1.GPUPool) (reconcile.Result, error) {
	if pool.IsDemanded() {
		return reconcile.Result{}, nil
	}
	var namespace corev1.Namespace
	if err := c.live.Get(ctx, client.ObjectKey{Name: pod.GetNamespace()}, &namespace); err != nil {
		return reconcile.Result{}, err
	}
	if !pool.Serves(namespace.Labels) {
		c.jobEvents.record(pod, pool.Name, podEvent{corev1.EventTypeWarning, facts.PoolNotAllowedEvent, "Wait",
			fmt.Sprintf("GPUPool %s does not select this namespace, so the pod cannot start it; ask an admin", pool.Name)})
		return reconcile.Result{RequeueAfter: 5 * time.Minute}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(c.live.Patch(ctx, pool, client.RawPatch(types.MergePatchType, v1alpha1.DemandPatch(time.Now()))))
}

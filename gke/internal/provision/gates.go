package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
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
	"github.com/gpudirect/gpudirect/machineconfig"
)

// liftGate names the one gate to remove, so it cannot disturb another and needs no conflict check.
var liftGate = client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil,
	`{"metadata":{"labels":{%q:null}},"spec":{"schedulingGates":[{"name":%q,"$patch":"delete"}]}}`, v1alpha1.WaitingForLabel, v1alpha1.ProvisioningGate))

// gateController tells gated pods what they wait for, and releases them.
type gateController struct {
	table *machineconfig.Table
	// cache has the pools, and the metadata of the pods that have WaitingForLabel.
	cache     client.Reader
	live      client.Client
	announcer *announcer
	lifted    prometheus.Counter
}

var podKind = corev1.SchemeGroupVersion.WithKind("Pod")

func podMetadata() *metav1.PartialObjectMetadata {
	pod := &metav1.PartialObjectMetadata{}
	pod.SetGroupVersionKind(podKind)
	return pod
}

// listWaiting returns objects of the cache, which must not be changed.
func listWaiting(ctx context.Context, cache client.Reader, selector client.ListOption) ([]metav1.PartialObjectMetadata, error) {
	pods := &metav1.PartialObjectMetadataList{}
	pods.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
	err := cache.List(ctx, pods, selector, client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

// trimPod keeps of a gated pod only what names it, its job and its pool.
func trimPod(object any) (any, error) {
	if pod, ok := object.(*metav1.PartialObjectMetadata); ok {
		pod.Annotations, pod.ManagedFields = nil, nil
	}
	return object, nil
}

func (c *gateController) setup(ctx context.Context, mgr manager.Manager) error {
	isNews := func(e event.UpdateEvent) bool { return stateOf(e.ObjectOld) != stateOf(e.ObjectNew) }
	// A pod also leaves the watch by losing its label. One whose pool lets it go is in the queue already.
	mayHaveLostLabel := func(e event.DeleteEvent) bool {
		pool, err := c.poolNamed(ctx, e.Object.GetLabels()[v1alpha1.WaitingForLabel])
		return err != nil || (pool != nil && !pool.IsReady())
	}
	return builder.ControllerManagedBy(mgr).Named("gate").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: 16,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](200*time.Millisecond, time.Minute),
		}).
		For(&corev1.Pod{}, builder.OnlyMetadata, builder.WithPredicates(predicate.Funcs{UpdateFunc: isNews, DeleteFunc: mayHaveLostLabel})).
		Watches(&v1alpha1.GPUPool{}, handler.EnqueueRequestsFromMapFunc(c.waitingFor), builder.WithPredicates(predicate.Funcs{UpdateFunc: isNews})).
		Complete(c)
}

// stateOf sums up what matters to a gated pod, of itself or of its pool.
func stateOf(o client.Object) string {
	pool, ok := o.(*v1alpha1.GPUPool)
	if !ok {
		return fmt.Sprint(o.GetUID(), o.GetLabels()[v1alpha1.WaitingForLabel])
	}
	return fmt.Sprint(pool.UID, pool.Generation, pool.IsReady(), pool.IsDemanded(), pool.State().Reason)
}

func (c *gateController) waitingFor(ctx context.Context, pool client.Object) (requests []reconcile.Request) {
	pods, err := listWaiting(ctx, c.cache, client.MatchingLabels{v1alpha1.WaitingForLabel: pool.GetName()})
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Could not list the gated pods")
	}
	for i := range pods {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&pods[i])})
	}
	return requests
}

// poolNamed returns nil for a pool that is gone, or going.
func (c *gateController) poolNamed(ctx context.Context, name string) (*v1alpha1.GPUPool, error) {
	pool := &v1alpha1.GPUPool{}
	if err := c.cache.Get(ctx, client.ObjectKey{Name: name}, pool); err != nil || !pool.DeletionTimestamp.IsZero() {
		return nil, client.IgnoreNotFound(err)
	}
	return pool, nil
}

func (c *gateController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pod := podMetadata()
	if err := c.cache.Get(ctx, request.NamespacedName, pod); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	name, labelled := pod.Labels[v1alpha1.WaitingForLabel]
	if !labelled {
		whole := &corev1.Pod{}
		if err := c.live.Get(ctx, request.NamespacedName, whole); err != nil || !isGated(whole) {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		return reconcile.Result{}, c.recover(ctx, whole)
	}
	switch pool, err := c.poolNamed(ctx, name); {
	case err != nil:
		return reconcile.Result{}, err
	case pool == nil || pool.IsReady():
		return reconcile.Result{}, c.release(ctx, pod, name, pool)
	case !pool.IsDemanded() && !pool.IsBlocked():
		return c.demand(ctx, pod, pool)
	case pool.State().Reason != v1alpha1.StateWaitingForPods:
		return reconcile.Result{RequeueAfter: c.announcer.tell(pod, name, waiting(pool))}, nil
	}
	return reconcile.Result{}, nil
}

func isGated(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: v1alpha1.ProvisioningGate})
}

func waiting(pool *v1alpha1.GPUPool) news {
	state := pool.State()
	if pool.IsBlocked() {
		return news{corev1.EventTypeWarning, "PoolBlocked", state.Reason, fmt.Sprintf(
			"waiting for GPUPool %s, which cannot be built: %.700s. To run elsewhere, delete the workload and create it again, without naming that pool", pool.Name, state.Message)}
	}
	return news{corev1.EventTypeNormal, "WaitingForPool", cmp.Or(state.Reason, "Wait"), fmt.Sprintf("waiting for GPUPool %s: %s", pool.Name, state.Message)}
}

// recover deals with a gated pod that has lost its label, and so is not watched.
func (c *gateController) recover(ctx context.Context, pod *corev1.Pod) error {
	name := cmp.Or(pod.Labels[v1alpha1.WaitingForLabel], poolOf(pod))
	pool, err := c.poolNamed(ctx, name)
	if err != nil {
		return err
	}
	if pool == nil || pool.IsReady() {
		return c.release(ctx, pod, name, pool)
	}
	// Whatever took the label may do so again, so the pool is started from here. It is swept for once it is ready.
	_, err = c.demand(ctx, pod, pool)
	label := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, v1alpha1.WaitingForLabel, name)
	return cmp.Or(err, client.IgnoreNotFound(c.live.Patch(ctx, pod.DeepCopy(), client.RawPatch(types.MergePatchType, label))))
}

// release lifts the gate of a pod whose pool is ready, or nil.
func (c *gateController) release(ctx context.Context, pod metav1.Object, name string, pool *v1alpha1.GPUPool) error {
	released := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.GetNamespace(), Name: pod.GetName()}}
	switch err := c.live.Patch(ctx, released, liftGate); {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err):
		c.announcer.tell(pod, name, news{corev1.EventTypeWarning, "GateNotLifted", "LiftGate", fmt.Sprintf(
			"the API server refuses to lift the gate %s: %.700v; ask an admin to let gpudirect update this pod. It keeps trying", v1alpha1.ProvisioningGate, err)})
		return err
	case err != nil:
		return err
	}
	c.lifted.Inc()
	if bad, stranded := c.stranding(released, name, pool); stranded {
		c.announcer.tell(pod, name, bad)
	} else {
		c.announcer.tell(pod, name, news{corev1.EventTypeNormal, "PoolReady", "LiftGate", fmt.Sprintf("GPUPool %s is ready, so its pods can be scheduled", name)})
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
		c.announcer.tell(pod, pool.Name, news{corev1.EventTypeWarning, "PoolNotAllowed", "Wait",
			fmt.Sprintf("GPUPool %s does not select this namespace, so the pod cannot start it; ask an admin", pool.Name)})
		return reconcile.Result{RequeueAfter: 5 * time.Minute}, nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(c.live.Patch(ctx, pool, client.RawPatch(types.MergePatchType, v1alpha1.DemandPatch(time.Now()))))
}

package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
)

// pendingPodController finds the pods that wait on a pool and that no watch sees: those that lost their label while we
// were away, and those whose pool has gone or changed since their gate was lifted. Watching every unscheduled pod
// would cost something for each pod in the cluster, so it lists them, and seldom.
type pendingPodController struct {
	*gateController
	resync time.Duration
}

func (c pendingPodController) setup(mgr manager.Manager) error {
	summary := func(o client.Object) string {
		pool := o.(*v1alpha1.GPUPool)
		return fmt.Sprint(pool.UID, pool.IsReady(), pool.Status.Wiring == nil, pool.DeletionTimestamp.IsZero())
	}
	return builder.ControllerManagedBy(mgr).Named("pending-pods").
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error { q.Add(singletonRequest); return nil })).
		Watches(&v1alpha1.GPUPool{}, enqueueDebounced(poll.after(0, c.resync)), builder.WithPredicates(predicate.Funcs{
			UpdateFunc: func(e event.UpdateEvent) bool { return summary(e.ObjectOld) != summary(e.ObjectNew) },
		})).
		Complete(c)
}

func (c pendingPodController) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	unlabelled, err := labels.Parse("!" + v1alpha1.WaitingForLabel)
	if err != nil {
		return reconcile.Result{}, err
	}
	var failed error
	for next := ""; ; {
		var pods corev1.PodList
		err := c.live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": ""}, client.MatchingLabelsSelector{Selector: unlabelled}, client.Limit(200), client.Continue(next))
		if err != nil {
			return reconcile.Result{}, errors.Join(failed, err)
		}
		for i := range pods.Items {
			failed = cmp.Or(c.checkPod(ctx, &pods.Items[i]), failed)
		}
		if next = pods.Continue; next != "" {
			continue
		}
		if failed != nil {
			return reconcile.Result{}, failed
		}
		return reconcile.Result{RequeueAfter: rarely.after(0, c.resync)}, nil
	}
}

func (c pendingPodController) checkPod(ctx context.Context, pod *corev1.Pod) error {
	if facts.IsGated(pod) {
		return c.handleUnlabelled(ctx, pod)
	}
	name := facts.Recorded(pod.Annotations, "pool")
	if name == "" || !pod.DeletionTimestamp.IsZero() || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	pool, err := c.getPool(ctx, name)
	if err != nil {
		return err
	}
	if warning, mismatched := c.mismatchEvent(pod, name, pool); mismatched {
		c.jobEvents.record(pod, name, warning)
	} else if !pool.IsReady() {
		// Its gate was lifted when an earlier pool of this name was deleted.
		_, err = c.demand(ctx, pod, pool)
	}
	return err
}

// poolOf returns the name of the GPUPool that a pod is meant for, or "".
func poolOf(pod *corev1.Pod) string {
	selected, isOurs := strings.CutPrefix(pod.Spec.NodeSelector[facts.NodePoolLabel], facts.NodePoolName(""))
	if !isOurs {
		selected = ""
	}
	return cmp.Or(facts.Recorded(pod.Annotations, "pool"), selected)
}

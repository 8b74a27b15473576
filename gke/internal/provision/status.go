package provision

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

const (
	networksReady = v1alpha1.NetworksReadyCondition
	nodePoolReady = v1alpha1.NodePoolReadyCondition
	// reasonNotNeeded is that of a condition with nothing to wait for.
	reasonNotNeeded = "NotNeeded"
)

func (r *reconciliation) isTrue(condition string) bool {
	return meta.IsStatusConditionTrue(r.status.Conditions, condition)
}

func (r *reconciliation) setCondition(condition string, status metav1.ConditionStatus, reason, message string) {
	// A cloud's message can be long, and the API server refuses one over 32 KiB.
	const maxMessage = 1000
	meta.SetStatusCondition(&r.status.Conditions, metav1.Condition{
		Type: condition, Status: status, Reason: reason, Message: strings.ToValidUTF8(message[:min(len(message), maxMessage)], ""), ObservedGeneration: r.pool.Generation,
	})
}

func (r *reconciliation) markReady(condition, reason, format string, args ...any) {
	r.setCondition(condition, metav1.ConditionTrue, reason, fmt.Sprintf(format, args...))
}

// markNotReady leaves the reason to report, which gives every False condition the reconciliation's problem.
func (r *reconciliation) markNotReady(conditions ...string) {
	for _, condition := range conditions {
		r.setCondition(condition, metav1.ConditionFalse, v1alpha1.StateWaitingForPods, "")
	}
}

// markNotReadyOnProblem returns err. A failure to read says nothing of the pool, and so changes no condition.
func (r *reconciliation) markNotReadyOnProblem(condition string, err error) error {
	if isProblem(err) {
		r.markNotReady(condition)
	}
	return err
}

// trackResources notes kinds of resource that have the pool's mark, for teardown to insist on.
func (r *reconciliation) trackResources(kinds ...v1alpha1.ResourceKind) {
	r.status.Resources = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.status.Resources, kinds))))
}

// recordIntent comes before anything is made. It stores the finalizer and then the kind, the second in a write that fails
// if the pool has changed meanwhile. So whatever is made belongs to a pool that knows of it.
func (r *reconciliation) recordIntent(ctx context.Context, kind v1alpha1.ResourceKind) error {
	recorded := r.status.Resources
	r.trackResources(kind)
	deleted := newProblem(poll, v1alpha1.StateDeleting, "the GPUPool was deleted while it was being built")
	err := updatePool(ctx, r.client, r.pool, func(current *v1alpha1.GPUPool) error {
		if !current.DeletionTimestamp.IsZero() {
			return deleted
		}
		if err := patchFinalizers(ctx, r.client, current, syncFinalizer); err != nil {
			return err
		}
		return patchStatus(ctx, r.client, current, func(status *v1alpha1.GPUPoolStatus) {
			status.Resources, status.AddressRange, status.NodeLimit = r.status.Resources, r.status.AddressRange, r.status.NodeLimit
		})
	})
	if err != nil {
		r.status.Resources = recorded
	}
	if apierrors.IsNotFound(err) {
		return deleted
	}
	return err
}

// finish reports the reconciliation's outcome and says when the next is due.
func (r *reconciliation) finish(ctx context.Context, err error) (reconcile.Result, error) {
	if ctx.Err() != nil {
		// We are stopping, and the error says only that.
		return reconcile.Result{}, nil //nolint:nilerr // The next leader starts afresh.
	}
	outcome := &problem{reason: v1alpha1.StateReady, message: "pods can be scheduled"}
	if err != nil {
		outcome = problemOf(err)
	} else if r.warning != nil {
		outcome = r.warning
	}
	result := reconcile.Result{RequeueAfter: outcome.retry.after(r.retryHistory.timeInState(r.pool.Name, outcome.reason), r.Resync)}
	// An outage must not hide that the pool cannot be built, or it would take pods again.
	if state := r.pool.State(); isOutage(outcome.reason) && r.pool.IsBlocked() && state.ObservedGeneration == r.pool.Generation {
		outcome = &problem{reason: state.Reason, message: state.Message, retry: outcome.retry}
	}
	if err := r.report(ctx, outcome); err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

// report records an event only once the status is saved.
func (r *reconciliation) report(ctx context.Context, outcome *problem) error {
	ready := metav1.ConditionTrue
	for _, condition := range []string{networksReady, nodePoolReady} {
		if !r.isTrue(condition) {
			r.setCondition(condition, metav1.ConditionFalse, outcome.reason, outcome.message)
			ready = metav1.ConditionFalse
		}
	}
	r.setCondition(v1alpha1.ReadyCondition, ready, outcome.reason, outcome.message)
	r.status.ObservedGeneration = r.pool.Generation

	var before metav1.Condition
	err := updateStatus(ctx, r.client, r.pool, func(status *v1alpha1.GPUPoolStatus) {
		before = (&v1alpha1.GPUPool{Status: *status}).State()
		conditions := status.Conditions
		for _, name := range []string{networksReady, nodePoolReady, v1alpha1.ReadyCondition} {
			c := *meta.FindStatusCondition(r.status.Conditions, name)
			c.LastTransitionTime = metav1.Now() // It is used only if the stored status differs.
			meta.SetStatusCondition(&conditions, c)
		}
		*status = *r.status.DeepCopy()
		status.Conditions = conditions
	})
	if err == nil && (before.Reason != outcome.reason || before.Status != ready) {
		kind := corev1.EventTypeWarning
		if outcome.retry <= poll || outcome.reason == v1alpha1.StateInUse {
			kind = corev1.EventTypeNormal
		}
		message := meta.FindStatusCondition(r.status.Conditions, v1alpha1.ReadyCondition).Message
		r.events.Eventf(r.pool, nil, kind, outcome.reason, "Provision", "%s", message)
		log.FromContext(ctx).Info("The pool's state changed", "ready", ready, "reason", outcome.reason, "message", message)
	}
	return err
}

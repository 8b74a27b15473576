package provision

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientretry "k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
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

func (p *pass) isTrue(condition string) bool {
	return meta.IsStatusConditionTrue(p.status.Conditions, condition)
}

func (p *pass) set(condition string, status metav1.ConditionStatus, reason, message string) {
	// A cloud's message can be long, and the API server refuses one over 32 KiB.
	const maxMessage = 1000
	meta.SetStatusCondition(&p.status.Conditions, metav1.Condition{
		Type: condition, Status: status, Reason: reason, Message: strings.ToValidUTF8(message[:min(len(message), maxMessage)], ""), ObservedGeneration: p.pool.Generation,
	})
}

func (p *pass) ready(condition, reason, format string, args ...any) {
	p.set(condition, metav1.ConditionTrue, reason, fmt.Sprintf(format, args...))
}

// unready leaves the reason to report, which gives every False condition the pass's problem.
func (p *pass) unready(conditions ...string) {
	for _, condition := range conditions {
		p.set(condition, metav1.ConditionFalse, v1alpha1.StateWaitingForPods, "")
	}
}

// unreadyIfFound passes on a step's error. One that says only that the step could not look changes no condition.
func (p *pass) unreadyIfFound(condition string, err error) error {
	if isFinding(err) {
		p.unready(condition)
	}
	return err
}

// record notes kinds of resource that have the pool's mark, for teardown to insist on.
func (p *pass) record(kinds ...v1alpha1.ResourceKind) {
	p.status.Resources = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.status.Resources, kinds))))
}

// claim comes before anything is made. It stores the finalizer and then the kind, the second in a write that fails
// if the pool has changed meanwhile. So whatever is made belongs to a pool that knows of it.
func (p *pass) claim(ctx context.Context, kind v1alpha1.ResourceKind) error {
	recorded := p.status.Resources
	p.record(kind)
	err := clientretry.RetryOnConflict(clientretry.DefaultRetry, func() error {
		current := &v1alpha1.GPUPool{}
		if err := p.client.Get(ctx, client.ObjectKeyFromObject(p.pool), current); client.IgnoreNotFound(err) != nil {
			return err
		}
		if current.UID != p.pool.UID || !current.DeletionTimestamp.IsZero() {
			return newProblem(poll, v1alpha1.StateDeleting, "the GPUPool was deleted while it was being built")
		}
		if before := current.DeepCopy(); followPolicy(current) {
			if err := p.client.Patch(ctx, current, unchangedSince(before)); err != nil {
				return err
			}
		}
		return patchStatus(ctx, p.client, current, func(status *v1alpha1.GPUPoolStatus) {
			status.Resources, status.AddressRange, status.NodeLimit = p.status.Resources, p.status.AddressRange, p.status.NodeLimit
		})
	})
	if err != nil {
		p.status.Resources = recorded
	}
	return err
}

// finish reports the pass's outcome and says when the next is due.
func (p *pass) finish(ctx context.Context, err error) (reconcile.Result, error) {
	if ctx.Err() != nil {
		// We are stopping, and the error says only that.
		return reconcile.Result{}, nil //nolint:nilerr // The next leader starts afresh.
	}
	outcome := &problem{reason: v1alpha1.StateReady, message: "pods can be scheduled"}
	if err != nil {
		outcome = problemOf(err)
	} else if p.caveat != nil {
		outcome = p.caveat
	}
	result := reconcile.Result{RequeueAfter: outcome.retry.after(p.histories.age(p.pool.Name, outcome.reason), p.Resync)}
	// An outage must not hide that the pool cannot be built, or it would take pods again.
	if state := p.pool.State(); isOutage(outcome.reason) && p.pool.IsBlocked() && state.ObservedGeneration == p.pool.Generation {
		outcome = &problem{reason: state.Reason, message: state.Message, retry: outcome.retry}
	}
	if err := p.report(ctx, outcome); err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

// report saves the status, and then announces it if it is news.
func (p *pass) report(ctx context.Context, outcome *problem) error {
	ready := metav1.ConditionTrue
	for _, condition := range []string{networksReady, nodePoolReady} {
		if !p.isTrue(condition) {
			p.set(condition, metav1.ConditionFalse, outcome.reason, outcome.message)
			ready = metav1.ConditionFalse
		}
	}
	p.set(v1alpha1.ReadyCondition, ready, outcome.reason, outcome.message)
	p.status.ObservedGeneration = p.pool.Generation

	var before metav1.Condition
	err := updateStatus(ctx, p.client, p.pool, func(status *v1alpha1.GPUPoolStatus) {
		before = (&v1alpha1.GPUPool{Status: *status}).State()
		conditions := status.Conditions
		for _, name := range []string{networksReady, nodePoolReady, v1alpha1.ReadyCondition} {
			c := *meta.FindStatusCondition(p.status.Conditions, name)
			c.LastTransitionTime = metav1.Now() // It is used only if the stored status differs.
			meta.SetStatusCondition(&conditions, c)
		}
		*status = *p.status.DeepCopy()
		status.Conditions = conditions
	})
	if err == nil && (before.Reason != outcome.reason || before.Status != ready) {
		kind := corev1.EventTypeWarning
		if outcome.retry <= poll || outcome.reason == v1alpha1.StateInUse {
			kind = corev1.EventTypeNormal
		}
		message := meta.FindStatusCondition(p.status.Conditions, v1alpha1.ReadyCondition).Message
		p.events.Eventf(p.pool, nil, kind, outcome.reason, "Provision", "%s", message)
		log.FromContext(ctx).Info("The pool's state changed", "ready", ready, "reason", outcome.reason, "message", message)
	}
	return err
}

// updateStatus applies change to the newest status. Several controllers write it, each its own part.
func updateStatus(ctx context.Context, live client.Client, pool *v1alpha1.GPUPool, change func(*v1alpha1.GPUPoolStatus)) error {
	return client.IgnoreNotFound(clientretry.RetryOnConflict(clientretry.DefaultRetry, func() error {
		current := &v1alpha1.GPUPool{}
		if err := live.Get(ctx, client.ObjectKeyFromObject(pool), current); err != nil || current.UID != pool.UID {
			return err
		}
		return patchStatus(ctx, live, current, change)
	}))
}

func patchStatus(ctx context.Context, live client.Client, pool *v1alpha1.GPUPool, change func(*v1alpha1.GPUPoolStatus)) error {
	before := pool.DeepCopy()
	if change(&pool.Status); equality.Semantic.DeepEqual(before.Status, pool.Status) {
		return nil
	}
	return live.Status().Patch(ctx, pool, unchangedSince(before))
}

// unchangedSince returns a patch from before, which conflicts if anyone else has written since.
func unchangedSince(before client.Object) client.Patch {
	return client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
}

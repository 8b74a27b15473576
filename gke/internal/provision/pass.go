package provision

import (
	"context"
	"strings"
	"sync"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
)

const (
	networksReady = v1alpha1.NetworksReadyCondition
	nodePoolReady = v1alpha1.NodePoolReadyCondition
)

// pass is one reconciliation. It starts from what exists and trusts nothing from the last one, so it can
// be cut off at any point.
type pass struct {
	*poolController
	pool   *v1alpha1.GPUPool
	status *v1alpha1.GPUPoolStatus
	site   plan.Site
	google *cloud.Client

	// What was found in Google Cloud.
	cluster   *containerpb.Cluster
	vpcs      map[string]*computepb.Network
	subnets   map[string]*computepb.Subnetwork
	firewalls map[string]*computepb.Firewall

	// caveat is a fault that does not keep pods from running.
	caveat *problem
}

func newPass(c *poolController, pool *v1alpha1.GPUPool) *pass {
	return &pass{poolController: c, pool: pool, status: pool.Status.DeepCopy()}
}

// build takes the pool as far as it can. A step marks a condition False only once it knows that pods
// cannot run, so an outage of Google's APIs never gates the pods of a pool that works.
func (p *pass) build(ctx context.Context) error {
	if err := p.makePlan(); err != nil {
		p.status.Wiring = nil
		p.unready(networksReady, nodePoolReady)
		return err
	}
	p.status.Wiring = p.site.Wiring()
	if err := p.reserveNetworks(ctx); err != nil {
		return err
	}
	if p.pool.Status.Wiring == nil {
		// Pods can be admitted from here on, whatever Google Cloud says and however long it takes.
		if err := p.report(ctx, newProblem(progress, v1alpha1.StateWaitingForPods, "checking the cluster")); err != nil {
			return err
		}
	}
	if err := p.checkCluster(ctx); err != nil {
		return err
	}
	// Having begun counts as demand, in case a tool has replaced the object without our annotation.
	begun := p.status.AddressRange != "" || p.isTrue(nodePoolReady) && !p.pool.Spec.NetworksOnly || p.pool.IsReady()
	if !p.pool.IsDemanded() && !begun {
		return newProblem(watch, v1alpha1.StateWaitingForPods, "nothing is built until a pod asks for this pool")
	}

	var attachments []plan.Attachment
	err := sideBySide(
		func() (err error) { attachments, err = p.buildNetworks(ctx); return err },
		func() error { return p.buildPolicy(ctx) },
	)
	if err != nil {
		return err
	}
	return p.buildNodePool(ctx, attachments)
}

func (p *pass) makePlan() (err error) {
	if p.site.Plan, err = plan.New(p.pool, p.Table); err != nil {
		return newProblem(luck, v1alpha1.StateInvalidSpec, "%v", err)
	}
	return nil
}

func (p *pass) readCluster(ctx context.Context) (err error) {
	if p.google, err = p.connect(); err != nil {
		return err
	}
	p.site.Cluster = p.google.Cluster
	p.cluster, err = p.google.GetCluster(ctx)
	return err
}

func (p *pass) checkCluster(ctx context.Context) error {
	if err := p.readCluster(ctx); err != nil {
		return err
	}
	if err := p.site.CheckCluster(p.cluster); err != nil {
		return newProblem(person, v1alpha1.StatePrerequisiteUnmet, "%v", err)
	}
	return nil
}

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

func (p *pass) ready(condition, reason, message string) {
	p.set(condition, metav1.ConditionTrue, reason, message)
}

// unready leaves the reason to report, which gives every False condition the pass's problem.
func (p *pass) unready(conditions ...string) {
	for _, condition := range conditions {
		p.set(condition, metav1.ConditionFalse, v1alpha1.StateWaitingForPods, "")
	}
}

// finish reports the pass's outcome and says when the next is due.
func (p *pass) finish(ctx context.Context, err error) (reconcile.Result, error) {
	if ctx.Err() != nil {
		// We are stopping, and the error says only that.
		return reconcile.Result{}, nil //nolint:nilerr // The next leader starts afresh.
	}
	outcome := p.caveat
	if err != nil {
		outcome = problemOf(err)
	}
	if err := p.report(ctx, outcome); err != nil {
		return reconcile.Result{}, err
	}
	if outcome == nil {
		p.ageOf(p.pool.Name, "")
		return reconcile.Result{RequeueAfter: p.Resync}, nil
	}
	return reconcile.Result{RequeueAfter: outcome.cure.retryAfter(p.ageOf(p.pool.Name, outcome.reason), p.Resync)}, nil
}

// report saves the status, and then announces it if it is news. A nil problem means that all is well.
func (p *pass) report(ctx context.Context, outcome *problem) error {
	if outcome == nil {
		outcome = &problem{reason: v1alpha1.StateReady, message: "pods can be scheduled"}
	}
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
		if c := meta.FindStatusCondition(status.Conditions, v1alpha1.ReadyCondition); c != nil {
			before = *c
		}
		conditions := status.Conditions
		for _, c := range p.status.Conditions {
			if c.Type != v1alpha1.InstallersHealthyCondition {
				c.LastTransitionTime = metav1.Now() // It is used only if the stored status differs.
				meta.SetStatusCondition(&conditions, c)
			}
		}
		*status = *p.status.DeepCopy()
		status.Conditions = conditions
	})
	if err == nil && (before.Reason != outcome.reason || before.Status != ready) {
		kind := corev1.EventTypeWarning
		if outcome.cure <= progress || outcome.reason == v1alpha1.StateInUse {
			kind = corev1.EventTypeNormal
		}
		message := meta.FindStatusCondition(p.status.Conditions, v1alpha1.ReadyCondition).Message
		p.events.Eventf(p.pool, nil, kind, outcome.reason, "Provision", "%s", message)
		log.FromContext(ctx).Info("The pool's state changed", "ready", ready, "reason", outcome.reason, "message", message)
	}
	return err
}

// sideBySide runs independent steps at once. One that fails does not stop the others: their work is kept.
func sideBySide(steps ...func() error) error {
	errs := make([]error, len(steps))
	var running sync.WaitGroup
	for i, step := range steps {
		running.Go(func() { errs[i] = step() })
	}
	running.Wait()
	return gravest(errs...)
}

// forEach is sideBySide over items.
func forEach[T any](items []T, step func(T) error) error {
	steps := make([]func() error, len(items))
	for i, item := range items {
		steps[i] = func() error { return step(item) }
	}
	return sideBySide(steps...)
}

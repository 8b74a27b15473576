package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
	"github.com/gpudirect/gpudirect/internal/facts"
)

// maxRecreations bounds how often a failed node pool is deleted and made again.
const maxRecreations = 3

func (p *pass) buildPolicy(ctx context.Context) error {
	want := p.site.Policy()
	// GKE will not let go of a policy that a node pool uses, so it needs no watching then.
	if want == nil || p.nodePool() != nil {
		return nil
	}
	have, err := p.google.GetPolicy(ctx, want.GetName())
	switch {
	case err != nil:
		return err
	case have == nil:
		return p.google.Create(ctx, want)
	}
	return p.verify(have, want)
}

// nodePool returns the node pool that has our name, whoever's it is, or nil.
func (p *pass) nodePool() *containerpb.NodePool {
	for _, pool := range p.cluster.GetNodePools() {
		if pool.GetName() == p.site.NodePoolName() {
			return pool
		}
	}
	return nil
}

func (p *pass) buildNodePool(ctx context.Context, attachments []plan.Attachment) error {
	if p.pool.Spec.NetworksOnly {
		p.ready(nodePoolReady, reasonNotNeeded, "the pool is networksOnly")
		return nil
	}
	want, have := p.site.NodePool(attachments, p.cluster.GetWorkloadIdentityConfig().GetWorkloadPool() != ""), p.nodePool()
	name := want.GetName()
	p.unready(nodePoolReady)
	switch {
	case have == nil:
		return p.createNodePool(ctx, want)
	case !p.site.OwnsNodePool(have):
		return newProblem(person, v1alpha1.StateNameTaken, "node pool %s exists and lacks this pool's mark; delete it, or give the GPUPool another name", name)
	case have.GetStatus() == containerpb.NodePool_STOPPING:
		return newProblem(progress, v1alpha1.StateCreatingNodePool, "node pool %s is being deleted, and will be made again", name)
	case plan.Difference(have, want) != "":
		return newProblem(person, v1alpha1.StateWrongShape, "node pool %s has the wrong shape: %s; delete it to have it made again", name, plan.Difference(have, want))
	case have.GetStatus() == containerpb.NodePool_ERROR:
		return p.replaceNodePool(ctx, have)
	case have.GetStatus() == containerpb.NodePool_PROVISIONING, have.GetStatus() == containerpb.NodePool_STATUS_UNSPECIFIED:
		return p.creatingNodePool()
	}

	p.status.Recreations = 0
	p.ready(nodePoolReady, v1alpha1.StateReady, fmt.Sprintf("node pool %s can scale from zero", name))
	if failure := cloud.NodePoolFailure(have); failure != nil && have.GetStatus() == containerpb.NodePool_RUNNING_WITH_ERROR {
		p.caveat = &problem{reason: problemOf(failure).reason, message: problemOf(failure).message, cure: person}
	}
	return p.resize(ctx, have)
}

func (p *pass) creatingNodePool() *problem {
	return newProblem(progress, v1alpha1.StateCreatingNodePool, "creating node pool %s at zero nodes", p.site.NodePoolName())
}

func (p *pass) createNodePool(ctx context.Context, want *containerpb.NodePool) error {
	// A create that failed may have left no pool, and then only its operation tells.
	last, err := p.google.LastOperation(ctx, want.GetName())
	switch {
	case err != nil:
		return err
	case last != nil && last.GetStatus() != containerpb.Operation_DONE:
		return p.creatingNodePool()
	}
	if failure := p.failedCreate(last); failure != nil && !p.isTimeToRetry(last, failure) {
		return failure
	}
	// The networks may have taken minutes, and the permission to spend may be gone.
	current := &v1alpha1.GPUPool{}
	if err := p.client.Get(ctx, client.ObjectKeyFromObject(p.pool), current); client.IgnoreNotFound(err) != nil {
		return err
	}
	if current.UID != p.pool.UID || !current.DeletionTimestamp.IsZero() {
		return newProblem(progress, v1alpha1.StateDeleting, "the GPUPool was deleted before its node pool was made")
	}
	if err := p.google.CreateNodePool(ctx, want); err != nil {
		return err
	}
	return p.creatingNodePool()
}

// replaceNodePool deals with a pool in error, which holds its name until it is deleted.
func (p *pass) replaceNodePool(ctx context.Context, have *containerpb.NodePool) error {
	last, err := p.google.LastOperation(ctx, have.GetName())
	if err != nil {
		return err
	}
	failure := p.failedCreate(last)
	if failure == nil {
		cause := cmp.Or(cloud.NodePoolFailure(have), errors.New("node pool "+have.GetName()+" is in error"))
		return newProblem(person, v1alpha1.StateNodePoolFailed, "%v; GKE may mend it, or you can delete it to have it made again", cause)
	}
	nodes, err := p.nodes(ctx)
	switch {
	case err != nil:
		return err
	case len(nodes) > 0 || p.status.Recreations >= maxRecreations:
		return newProblem(person, failure.reason, "%s. Node pool %s has nodes or has failed too often, so it is left; delete it to try again", failure.message, have.GetName())
	case !p.isTimeToRetry(last, failure):
		return failure
	}
	if err := p.google.DeleteNodePool(ctx, have.GetName()); err != nil {
		return err
	}
	p.status.Recreations++
	return newProblem(progress, v1alpha1.StateCreatingNodePool, "deleting node pool %s to make it again, after this: %s", have.GetName(), failure.message)
}

// failedCreate explains an operation if it is a finished create that failed.
func (p *pass) failedCreate(op *containerpb.Operation) *problem {
	if op.GetOperationType() != containerpb.Operation_CREATE_NODE_POOL || op.GetStatus() != containerpb.Operation_DONE {
		return nil
	}
	err := cloud.OperationFailure("creating node pool "+p.site.NodePoolName(), op)
	if err == nil {
		return nil
	}
	// Each attempt holds the cluster's one operation for minutes, so none is retried quickly.
	failure := problemOf(err)
	failure.cure = max(failure.cure, person)
	return failure
}

func (p *pass) isTimeToRetry(op *containerpb.Operation, failure *problem) bool {
	return time.Since(cloud.ParseTime(op.GetEndTime())) >= failure.cure.retryAfter(0, p.Resync)
}

// resize applies maxNodes. An admin's minimum is kept, where it fits.
func (p *pass) resize(ctx context.Context, have *containerpb.NodePool) error {
	old, maxNodes := have.GetAutoscaling(), p.pool.Spec.MaxNodes
	if old.GetEnabled() && old.GetTotalMaxNodeCount() == maxNodes {
		return nil
	}
	if have.GetStatus() != containerpb.NodePool_RECONCILING {
		want := p.site.NodePool(nil, false).GetAutoscaling()
		want.TotalMinNodeCount = min(old.GetTotalMinNodeCount(), maxNodes)
		if err := p.google.SetAutoscaling(ctx, have.GetName(), want); err != nil {
			return err
		}
	}
	return newProblem(progress, v1alpha1.StateResizing, "changing the limit of node pool %s to %d nodes", have.GetName(), maxNodes)
}

// nodes returns those of the pool's node pool.
func (p *pass) nodes(ctx context.Context) ([]metav1.PartialObjectMetadata, error) {
	nodes := &metav1.PartialObjectMetadataList{}
	nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	err := p.client.List(ctx, nodes, client.MatchingLabels{facts.NodePoolLabel: p.site.NodePoolName()})
	return nodes.Items, err
}

package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// maxRecreations bounds how often a failed node pool is deleted and made again unasked.
const maxRecreations = 3

// nodePool is the step for a pool's node pool.
type nodePool struct {
	pool    plan.ClusterPool
	google  *cloud.Client
	kube    client.Reader
	cluster *containerpb.Cluster
	// have is the node pool that has our name, whoever's it is, or nil.
	have *containerpb.NodePool

	// These time the retry of a create that failed.
	resync   time.Duration
	editedAt time.Time
	// recordIntent must pass before the node pool is made.
	recordIntent func() error
}

func findNodePool(cluster *containerpb.Cluster, pool *plan.Pool) *containerpb.NodePool {
	found, _ := list.Find(cluster.GetNodePools(), func(p *containerpb.NodePool) bool { return p.GetName() == pool.NodePoolName() })
	return found
}

func (n nodePool) checkMark() error {
	if n.have != nil && !n.pool.OwnsNodePool(n.have) {
		return newProblem(needsAdmin, v1alpha1.StateNameTaken, "node pool %s exists and lacks this pool's mark; delete it, or give the GPUPool another name", n.have.GetName())
	}
	return nil
}

// check fails if a node pool has our name and will not do.
func (n nodePool) check(attachments []plan.Attachment) error {
	// One that is going, or has failed, is made again from today's spec.
	if err := n.checkMark(); err != nil || n.have == nil || n.have.GetStatus() == containerpb.NodePool_STOPPING || n.have.GetStatus() == containerpb.NodePool_ERROR {
		return err
	}
	if difference := n.pool.NodePoolDifference(n.have, attachments); difference != "" {
		return newProblem(needsAdmin, v1alpha1.StateWrongShape, "node pool %s has the wrong shape: %s; delete it to have it made again", n.have.GetName(), difference)
	}
	if taint := n.pool.UntoleratedTaint(n.have); taint != "" {
		return newProblem(needsAdmin, v1alpha1.StateNodesTainted, "node pool %s has the taint %s, which keeps this pool's pods off; remove it from the node pool", n.have.GetName(), taint)
	}
	return nil
}

// ensure returns nil once pods can go to the node pool.
func (n nodePool) ensure(ctx context.Context, attachments []plan.Attachment, recreations *int32) error {
	if n.have == nil {
		return n.create(ctx, n.pool.NodePool(attachments, n.cluster))
	}
	if err := n.check(attachments); err != nil {
		return err
	}
	switch n.have.GetStatus() {
	case containerpb.NodePool_STOPPING:
		return newProblem(poll, v1alpha1.StateCreatingNodePool, "node pool %s is being deleted, and will be made again", n.have.GetName())
	case containerpb.NodePool_ERROR:
		return n.recreate(ctx, recreations)
	case containerpb.NodePool_PROVISIONING, containerpb.NodePool_STATUS_UNSPECIFIED:
		return n.creating()
	}
	*recreations = 0
	return nil
}

func (n nodePool) creating() *problem {
	return newProblem(poll, v1alpha1.StateCreatingNodePool, "creating node pool %s", n.pool.NodePoolName())
}

func (n nodePool) create(ctx context.Context, want *containerpb.NodePool) error {
	// A create that failed may have left no pool, and then only its operation tells.
	last, err := n.google.LastOperation(ctx, want.GetName())
	switch {
	case err != nil:
		return err
	case last != nil && last.GetStatus() != containerpb.Operation_DONE:
		return n.creating()
	}
	if failure := n.failedCreate(last); failure != nil && !n.isEditedSince(last) && !n.isRetryDue(last, failure) {
		return failure
	}
	// The networks may have taken minutes, and the permission to spend may be gone.
	if err := n.recordIntent(); err != nil {
		return err
	}
	return cmp.Or[error](n.google.CreateNodePool(ctx, want), n.creating())
}

// recreate deletes a node pool in error first, since that holds its name.
func (n nodePool) recreate(ctx context.Context, recreations *int32) error {
	name := n.have.GetName()
	last, err := n.google.LastOperation(ctx, name)
	if err != nil {
		return err
	}
	failure := n.failedCreate(last)
	if failure == nil {
		cause := cmp.Or(cloud.NodePoolFailure(n.have), errors.New("node pool "+name+" is in error"))
		return newProblem(needsAdmin, v1alpha1.StateNodePoolFailed, "%v; GKE may mend it, or you can delete it to have it made again", cause)
	}
	switch nodes, err := listNodes(ctx, n.kube, name); {
	case err != nil:
		return err
	case len(nodes) > 0:
		return newProblem(needsAdmin, failure.reason, "%s. Node pool %s has nodes, so it is left; delete it to try again", failure.message, name)
	case n.isEditedSince(last):
	case *recreations >= maxRecreations:
		return newProblem(needsAdmin, failure.reason, "%s. Node pool %s has failed too often, so it is left; annotate the GPUPool to try again", failure.message, name)
	case !n.isRetryDue(last, failure):
		return failure
	}
	if err := n.google.DeleteNodePool(ctx, name); err != nil {
		return err
	}
	*recreations++
	return newProblem(poll, v1alpha1.StateCreatingNodePool, "deleting node pool %s to make it again, after this: %s", name, failure.message)
}

// failedCreate explains an operation if it is a finished create that failed.
func (n nodePool) failedCreate(op *containerpb.Operation) *problem {
	if op.GetOperationType() != containerpb.Operation_CREATE_NODE_POOL || op.GetStatus() != containerpb.Operation_DONE {
		return nil
	}
	failure := problemOf(cloud.OperationFailure("creating node pool "+n.pool.NodePoolName(), op))
	if failure != nil {
		// Each attempt holds the cluster's one operation for minutes, so none is retried quickly.
		failure.retry = max(failure.retry, needsAdmin)
	}
	return failure
}

func (n nodePool) isEditedSince(op *containerpb.Operation) bool {
	return n.editedAt.After(cloud.ParseTime(op.GetEndTime()))
}

func (n nodePool) isRetryDue(op *containerpb.Operation, failure *problem) bool {
	return time.Since(cloud.ParseTime(op.GetEndTime())) >= failure.retry.after(0, n.resync)
}

// status returns the status of a node pool that can be used, given the last one or nil.
func (n nodePool) status(last *v1alpha1.NodePoolStatus, wasReady bool) *v1alpha1.NodePoolStatus {
	status := &v1alpha1.NodePoolStatus{
		Labels:         map[string]string{facts.NodePoolLabel: n.have.GetName()},
		InstanceGroups: list.Map(n.have.GetInstanceGroupUrls(), cloud.ResourceName),
	}
	maps.Copy(status.Labels, n.have.GetConfig().GetLabels())
	if minimum, _ := boundsOf(n.have); last != nil {
		status.AppliedMinimum = last.AppliedMinimum
	} else if n.isFixedSize() || (!wasReady && minimum == n.have.GetInitialNodeCount()) {
		// The spec may have changed in the minutes since the node pool was asked for.
		status.AppliedMinimum = n.have.GetInitialNodeCount()
	}
	return status
}

func (n nodePool) readyMessage() string {
	if n.isFixedSize() {
		return fmt.Sprintf("node pool %s has a fixed size", n.have.GetName())
	}
	if minimum, _ := boundsOf(n.have); minimum > 0 {
		return fmt.Sprintf("node pool %s can scale from %d", n.have.GetName(), minimum)
	}
	return fmt.Sprintf("node pool %s can scale from zero", n.have.GetName())
}

// partialFailure returns what GKE says is wrong with a node pool that is partly usable, or nil.
func (n nodePool) partialFailure() *problem {
	if n.have.GetStatus() != containerpb.NodePool_RUNNING_WITH_ERROR {
		return nil
	}
	partialFailure := problemOf(cloud.NodePoolFailure(n.have))
	if partialFailure != nil {
		partialFailure.retry = needsAdmin
	}
	return partialFailure
}

package provision

import (
	"cmp"
	"context"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
)

// isFixedSize is false for a node pool that GKE does autoscale, whatever the machine table says.
func (n nodePool) isFixedSize() bool {
	return n.pool.Machine.NodePool.FixedSize && !n.have.GetAutoscaling().GetEnabled()
}

// resize always applies maxNodes, which is the permission to spend. It applies a minimum only when the spec's differs
// from that last applied, so that an admin's stays.
func (n nodePool) resize(ctx context.Context, appliedMinimum *int32) error {
	name, spec := n.have.GetName(), n.pool.Spec
	if n.isFixedSize() {
		if *appliedMinimum == spec.MaxNodes {
			return nil
		}
		if err := n.google.SetSize(ctx, name, spec.MaxNodes); err != nil {
			return err
		}
		*appliedMinimum = spec.MaxNodes
		return newProblem(poll, v1alpha1.StateResizing, "resizing node pool %s to %d nodes", name, spec.MaxNodes)
	}
	minimum, maximum := boundsOf(n.have)
	wantedMinimum := min(minimum, spec.MaxNodes)
	if spec.MinNodes != *appliedMinimum {
		wantedMinimum = spec.MinNodes
	}
	if n.have.GetAutoscaling().GetEnabled() && minimum == wantedMinimum && maximum == spec.MaxNodes {
		*appliedMinimum = spec.MinNodes
		return nil
	}
	return cmp.Or[error](setBounds(ctx, n.google, n.have, wantedMinimum, spec.MaxNodes),
		newProblem(poll, v1alpha1.StateResizing, "changing node pool %s to scale from %d to %d nodes", name, wantedMinimum, spec.MaxNodes))
}

// boundsOf reads the autoscaler's bounds in either form. Our pods use one zone, so those for each zone are its totals.
func boundsOf(pool *containerpb.NodePool) (minimum, maximum int32) {
	a := pool.GetAutoscaling()
	return max(a.GetTotalMinNodeCount(), a.GetMinNodeCount()), max(a.GetTotalMaxNodeCount(), a.GetMaxNodeCount())
}

// setBounds keeps the form that the bounds have. It does nothing while a change is under way.
func setBounds(ctx context.Context, google *cloud.Client, pool *containerpb.NodePool, minimum, maximum int32) error {
	if pool.GetStatus() == containerpb.NodePool_RECONCILING {
		return nil
	}
	old := pool.GetAutoscaling()
	bounds := &containerpb.NodePoolAutoscaling{Enabled: true, LocationPolicy: cmp.Or(old.GetLocationPolicy(), containerpb.NodePoolAutoscaling_ANY)}
	if old.GetMinNodeCount()+old.GetMaxNodeCount() > 0 {
		bounds.MinNodeCount, bounds.MaxNodeCount = minimum, maximum
	} else {
		bounds.TotalMinNodeCount, bounds.TotalMaxNodeCount = minimum, maximum
	}
	return google.SetAutoscaling(ctx, pool.GetName(), bounds)
}

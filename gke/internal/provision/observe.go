package provision

import (
	"cmp"
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
)

// observation is what Google Cloud holds under a pool's names, as the steps that will build the rest.
type observation struct {
	vpcs     *vpcs
	policy   policy
	nodePool nodePool
	// owned are the kinds that were found with the pool's mark.
	owned []v1alpha1.ResourceKind
	// These say what is in the way, or could not be read.
	networksErr, nodePoolErr error
}

// observeCloud changes nothing. It fails if the cluster cannot be read, or cannot have the pool.
func observeCloud(ctx context.Context, kube client.Client, google *cloud.Client, pool plan.ClusterPool, savedRange string) (*observation, error) {
	if err := pool.CheckZone(); err != nil {
		return nil, newProblem(needsAdmin, v1alpha1.StatePrerequisiteUnmet, "%v", err)
	}
	cluster, err := google.GetCluster(ctx)
	if err != nil {
		return nil, err
	}
	o := &observation{
		vpcs:     &vpcs{pool: pool, google: google, kube: kube, cluster: cluster},
		policy:   policy{pool: pool, google: google},
		nodePool: nodePool{pool: pool, google: google, kube: kube, cluster: cluster, have: findNodePool(cluster, pool.Pool)},
	}
	addOwned := func(kind v1alpha1.ResourceKind, owned bool) {
		if owned {
			o.owned = append(o.owned, kind)
		}
	}
	hasNodePool := pool.OwnsNodePool(o.nodePool.have)
	addOwned(v1alpha1.ResourceNodePool, hasNodePool)
	if err := pool.CheckCluster(cluster); err != nil {
		return o, newProblem(needsAdmin, v1alpha1.StatePrerequisiteUnmet, "%v", err)
	}

	o.networksErr = o.vpcs.observe(ctx, savedRange)
	addOwned(v1alpha1.ResourceVPCs, o.vpcs.ownsAny())
	if o.networksErr == nil {
		o.networksErr = networks{Pool: pool.Pool, kube: kube}.observe(ctx, pool)
	}
	if pool.Spec.NetworksOnly {
		return o, nil
	}
	// GKE will not let go of a policy that a node pool uses, so it needs no watching then.
	if o.nodePool.have == nil {
		o.nodePoolErr = o.policy.observe(ctx)
	}
	addOwned(v1alpha1.ResourceWorkloadPolicy, o.policy.isOwned || (hasNodePool && pool.Policy() != nil))
	if len(pool.Spec.Networks) == 0 {
		o.nodePoolErr = cmp.Or(o.nodePoolErr, o.nodePool.check(pool.Attachments()))
	} else {
		// Where named Networks lead is known only once they are Ready.
		o.nodePoolErr = cmp.Or(o.nodePoolErr, o.nodePool.checkMark())
	}
	return o, nil
}

// verify checks that a resource that has our name is ours, and is as wanted.
func verify(pool plan.ClusterPool, have, want cloud.Resource) error {
	if !pool.Owns(have) {
		return newProblem(needsAdmin, v1alpha1.StateNameTaken, "%s exists and lacks this pool's mark; delete it, or give the GPUPool another name", cloud.Describe(have))
	}
	if difference := plan.Difference(have, want); difference != "" {
		return newProblem(needsAdmin, v1alpha1.StateWrongShape, "%s has the wrong shape: %s; correct it, or delete it to have it made again", cloud.Describe(have), difference)
	}
	return nil
}

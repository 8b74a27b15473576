package provision

import (
	"cmp"
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
)

// survey is what Google Cloud holds under a pool's names, as the steps that will build the rest.
type survey struct {
	vpcs     *vpcs
	policy   policy
	nodePool nodePool
	// owned are the kinds that were found with the pool's mark.
	owned []v1alpha1.ResourceKind
	// These say what is in the way, or could not be read.
	networksErr, nodePoolErr error
}

// takeSurvey changes nothing. It fails if the cluster cannot be read, or cannot have the pool.
func takeSurvey(ctx context.Context, kube client.Client, google *cloud.Client, pool *plan.Pool, savedRange string) (*survey, error) {
	site := plan.Site{Pool: pool, Cluster: google.ClusterID}
	if err := site.CheckZone(); err != nil {
		return nil, newProblem(needsAdmin, v1alpha1.StatePrerequisiteUnmet, "%v", err)
	}
	cluster, err := google.GetCluster(ctx)
	if err != nil {
		return nil, err
	}
	s := &survey{
		vpcs:     &vpcs{site: site, google: google, kube: kube, cluster: cluster},
		policy:   policy{site: site, google: google},
		nodePool: nodePool{site: site, google: google, kube: kube, cluster: cluster, have: findNodePool(cluster, pool)},
	}
	note := func(kind v1alpha1.ResourceKind, owned bool) {
		if owned {
			s.owned = append(s.owned, kind)
		}
	}
	hasNodePool := pool.OwnsNodePool(s.nodePool.have)
	note(v1alpha1.ResourceNodePool, hasNodePool)
	if err := site.CheckCluster(cluster); err != nil {
		return s, newProblem(needsAdmin, v1alpha1.StatePrerequisiteUnmet, "%v", err)
	}

	s.networksErr = s.vpcs.survey(ctx, savedRange)
	note(v1alpha1.ResourceVPCs, s.vpcs.ownsAny())
	if s.networksErr == nil {
		s.networksErr = networks{Pool: pool, kube: kube}.survey(ctx, site)
	}
	if pool.Spec.NetworksOnly {
		return s, nil
	}
	// GKE will not let go of a policy that a node pool uses, so it needs no watching then.
	if s.nodePool.have == nil {
		s.nodePoolErr = s.policy.survey(ctx)
	}
	note(v1alpha1.ResourceWorkloadPolicy, s.policy.isOwned || (hasNodePool && site.Policy() != nil))
	if len(pool.Spec.Networks) == 0 {
		s.nodePoolErr = cmp.Or(s.nodePoolErr, s.nodePool.check(site.Attachments()))
	} else {
		// Where named Networks lead is known only once they are Ready.
		s.nodePoolErr = cmp.Or(s.nodePoolErr, s.nodePool.checkMark())
	}
	return s, nil
}

// verify checks that a namesake is ours and will do.
func verify(site plan.Site, have, want cloud.Resource) error {
	if !site.Owns(have) {
		return newProblem(needsAdmin, v1alpha1.StateNameTaken, "%s exists and lacks this pool's mark; delete it, or give the GPUPool another name", cloud.Describe(have))
	}
	if difference := plan.Difference(have, want); difference != "" {
		return newProblem(needsAdmin, v1alpha1.StateWrongShape, "%s has the wrong shape: %s; correct it, or delete it to have it made again", cloud.Describe(have), difference)
	}
	return nil
}

// policy is the step that makes a pool's workload policy, if it has one.
type policy struct {
	site               plan.Site
	google             *cloud.Client
	isMissing, isOwned bool
}

func (p *policy) survey(ctx context.Context) error {
	want := p.site.Policy()
	if want == nil {
		return nil
	}
	have, err := p.google.GetPolicy(ctx, want.GetName())
	if p.isMissing, p.isOwned = have == nil, p.site.Owns(have); p.isMissing {
		return err
	}
	return verify(p.site, have, want)
}

func (p *policy) create(ctx context.Context) error {
	if !p.isMissing {
		return nil
	}
	return p.google.Create(ctx, p.site.Policy())
}

package provision

import (
	"context"

	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
)

// policy is the step that makes a pool's workload policy, if it has one.
type policy struct {
	pool               plan.ClusterPool
	google             *cloud.Client
	isMissing, isOwned bool
}

func (p *policy) observe(ctx context.Context) error {
	want := p.pool.Policy()
	if want == nil {
		return nil
	}
	have, err := p.google.GetPolicy(ctx, want.GetName())
	if p.isMissing, p.isOwned = have == nil, p.pool.Owns(have); p.isMissing {
		return err
	}
	return verify(p.pool, have, want)
}

func (p *policy) create(ctx context.Context) error {
	if !p.isMissing {
		return nil
	}
	return p.google.Create(ctx, p.pool.Policy())
}

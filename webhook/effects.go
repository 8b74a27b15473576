package webhook

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/webhook/inject"
)

// effects are what an admitted pod needs to have changed beyond itself. A dry run has none.
type effects struct {
	client client.Writer
	demand *demand
	log    logr.Logger
}

// apply fails only if the pod could not run.
func (e *effects) apply(ctx context.Context, result inject.Result) error {
	if template := result.ClaimTemplate; template != nil {
		if err := e.client.Create(ctx, template); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("creating ResourceClaimTemplate %s for the pod's NICs, which takes Kubernetes 1.34: %w", template.Name, err)
		}
	}
	if result.Pool != nil {
		// The pod is admitted all the same: once stored, it is demand itself.
		if err := e.demand.mark(ctx, result.Pool); err != nil {
			e.log.Error(err, "Could not mark a GPUPool as demanded", "pool", result.Pool.Name)
		}
	}
	return nil
}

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
	client client.Client
	demand *demandMarker
	log    logr.Logger
}

// apply fails only if the pod could not run.
func (e *effects) apply(ctx context.Context, req *request, result inject.Result) error {
	if template := result.ClaimTemplate; template != nil {
		if err := e.client.Create(ctx, template); client.IgnoreAlreadyExists(err) != nil {
			return fmt.Errorf("creating ResourceClaimTemplate %s for the pod's NICs, which takes Kubernetes 1.34: %w", template.Name, err)
		}
	}
	// A mark that is skipped or fails does no harm: once stored, the pod is demand itself.
	if result.Pool != nil {
		if err := e.demand.mark(ctx, result.Pool, req.Namespace, &req.Pod); err != nil {
			e.log.Error(err, "Could not mark a GPUPool as demanded", "pool", result.Pool.Name)
		}
	}
	return nil
}

// Package webhook is the admission endpoint. It gathers facts about the cluster from caches, asks package
// inject what to do with a pod, and answers the API server.
package webhook

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Options configure the endpoint.
type Options struct {
	Table *machineconfig.Table
}

// Setup serves /mutate on the manager's webhook server, and makes readiness wait for the caches behind it.
func Setup(ctx context.Context, mgr manager.Manager, opts Options) error {
	if err := v1alpha1.AddToScheme(mgr.GetScheme()); err != nil {
		return err
	}
	cluster, err := watchCluster(ctx, mgr)
	if err != nil {
		return fmt.Errorf("watching the cluster: %w", err)
	}
	mgr.GetWebhookServer().Register("/mutate", &handler{
		table:   opts.Table,
		facts:   cluster.factsFor,
		demand:  (&demand{client: mgr.GetClient()}).mark,
		metrics: newMetrics(ctrlmetrics.Registry),
		log:     mgr.GetLogger().WithName("webhook"),
	})
	if err := mgr.AddReadyzCheck("caches", cluster.ready); err != nil {
		return err
	}
	return mgr.AddReadyzCheck("webhook", mgr.GetWebhookServer().StartedChecker())
}

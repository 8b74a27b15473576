// Package webhook is the admission endpoint. It gathers facts about the cluster from caches, asks package
// inject what to do with a pod, and answers the API server.
package webhook

import (
	"context"
	"errors"
	"fmt"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/internal/events"
)

// Options configure the endpoint.
type Options struct {
	Table *machineconfig.Table
	// CurrentTable, if it is set, is asked for each pod, in place of Table.
	CurrentTable func() *machineconfig.Table
}

// Setup serves /mutate and /audit on the manager's webhook server, and makes readiness wait for the caches behind them.
func Setup(_ context.Context, mgr manager.Manager, opts Options) error {
	if err := errors.Join(v1alpha1.AddToScheme(mgr.GetScheme()), networkv1.Install(mgr.GetScheme())); err != nil {
		return err
	}
	if _, err := mgr.GetRESTMapper().RESTMapping(schema.GroupKind{Group: v1alpha1.GroupVersion.Group, Kind: "GPUPool"}); err != nil {
		return fmt.Errorf("watching the cluster: %w; the chart installs the GPUPool CRD", err)
	}
	live, err := client.NewWithWatch(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	logger := mgr.GetLogger().WithName("webhook")
	table := opts.CurrentTable
	if table == nil {
		table = func() *machineconfig.Table { return opts.Table }
	}
	caches, demand, reporter := newCaches(live), &demandMarker{client: live}, events.New(live, ctrlmetrics.Registry)
	mutate := handler{
		reader:       newReader(),
		wirings:      newWiringCache(),
		table:        table,
		facts:        caches.factsFor,
		agree:        caches.jobs.Agree,
		effects:      (&effects{client: live, demand: demand, log: logger}).apply,
		ensureDomain: domains{live}.ensure,
		report:       reporter.Report,
		metrics:      newMetrics(ctrlmetrics.Registry),
		log:          logger,
	}
	audit := mutate
	audit.auditOnly = true
	mgr.GetWebhookServer().Register("/mutate", &mutate)
	mgr.GetWebhookServer().Register("/audit", &audit)
	start := func(run func(context.Context)) error {
		return mgr.Add(onEveryReplica(func(ctx context.Context) { run(log.IntoContext(ctx, logger)) }))
	}
	return errors.Join(
		start(caches.run), start(caches.jobs.Sweep), start(reporter.Run),
		start((&workloadWatcher{table: table, caches: caches, demand: demand}).run),
		mgr.AddReadyzCheck("caches", caches.ready),
		mgr.AddReadyzCheck("webhook", mgr.GetWebhookServer().StartedChecker()),
	)
}

// onEveryReplica is a manager.Runnable that does not wait to lead.
type onEveryReplica func(context.Context)

func (run onEveryReplica) Start(ctx context.Context) error { run(ctx); return nil }
func (onEveryReplica) NeedLeaderElection() bool            { return false }

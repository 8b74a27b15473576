// Package serve assembles and runs the server.
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gpudirect/gpudirect/certs"
	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/internal/version"
	"github.com/gpudirect/gpudirect/webhook"
)

// Options are the flags of `gpudirect serve`.
type Options struct {
	Kubeconfig     string
	MachineTable   string
	WebhookAddress string
	MetricsAddress string
	HealthAddress  string
	ProfileAddress string
	Certs          certs.Options
	ClientCAFile   string
	ClientNames    []string
	ShutdownDelay  time.Duration
	LogLevel       slog.Level
	Provision      bool
	Provisioner    gke.Options
}

func (o Options) check() error {
	switch legacy := o.Provisioner.Legacy; {
	case legacy.MachineType != "a3-mega" && legacy.MachineType != "a3-high":
		return fmt.Errorf("--machine-type is %q, and must be a3-mega or a3-high; for any other machine, create a GPUPool", legacy.MachineType)
	case !o.Provision && (legacy.CreateNetworks || legacy.CreateNodePool):
		return errors.New("--create-networks and --create-node-pool need the provisioner; remove --provision=false")
	case len(o.ClientNames) > 0 && o.ClientCAFile == "":
		return errors.New("--client-names has no effect without --client-ca-file; add it")
	case min(o.Certs.Lifetime, o.Certs.CALifetime) < 10*time.Second:
		return errors.New("--certificate-lifetime and --ca-lifetime must be 10s or more; try 720h")
	case o.Provisioner.Resync < 100*time.Millisecond:
		return errors.New("--resync-interval is too short; try 5m")
	}
	return nil
}

// Run serves until stop is done and the requests under way have been answered.
func Run(stop context.Context, opts Options, logs io.Writer) error {
	table, err := openTable(opts.MachineTable, opts.Certs.Namespace)
	if err := errors.Join(err, opts.check()); err != nil {
		return err
	}
	if opts.ProfileAddress == "" {
		runtime.MemProfileRate = 0
	}
	log := setUpLogging(logs, opts.LogLevel)
	mgr, err := newManager(stop, &opts, log)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(stop))
	defer cancel()
	if err := webhook.Setup(ctx, mgr, webhook.Options{CurrentTable: table.current.Load}); err != nil {
		return err
	}
	if opts.Provisioner.CurrentTable = table.current.Load; opts.Provision {
		if err := gke.Setup(mgr, opts.Certs.Namespace, opts.Provisioner); err != nil {
			return err
		}
	}

	// Endpoints take a moment to drop a pod, and until they have, closing the port would refuse GPU pods.
	notStopping := func(*http.Request) error { return stop.Err() }
	if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("shutdown", notStopping)); err != nil {
		return err
	}
	context.AfterFunc(stop, func() {
		log.Info("Shutting down", "delay", opts.ShutdownDelay.String())
		time.AfterFunc(opts.ShutdownDelay, cancel)
	})

	log.Info("Starting", "version", version.String(), "machines", len(table.current.Load().Machines))
	go table.follow(ctx, log, ctrlmetrics.Registry)
	return mgr.Start(ctx)
}

func setUpLogging(out io.Writer, level slog.Level) logr.Logger {
	// From verbosity 8, client-go logs whole objects, the certificate's key among them.
	logger := slog.New(slog.NewJSONHandler(out, &slog.HandlerOptions{Level: max(level, slog.LevelDebug)}))
	log := logr.FromSlogHandler(logger.Handler())
	slog.SetDefault(logger) // net/http logs through the standard logger.
	ctrllog.SetLogger(log)
	klog.SetLogger(log)
	return log
}

// newManager returns a manager whose webhook server has a certificate of its own. It fills in the namespace.
func newManager(stop context.Context, opts *Options, log logr.Logger) (manager.Manager, error) {
	kubeconfig := kube.Kubeconfig(opts.Kubeconfig, "")
	config, err := kubeconfig.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster: %w; run in a pod, or pass --kubeconfig", err)
	}
	config.QPS = -1 // The API server's priority and fairness does the limiting.
	namespace, _, err := kubeconfig.Namespace()
	if err != nil {
		return nil, fmt.Errorf("finding our namespace: %w; pass --namespace", err)
	}
	opts.Certs.Namespace = cmp.Or(opts.Certs.Namespace, namespace)

	keeper := certs.New(opts.Certs)
	server, err := newServer(stop, *opts, keeper.GetCertificate)
	if err != nil {
		return nil, err
	}
	mgr, err := manager.New(config, manager.Options{
		Logger:                 log,
		Cache:                  cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Metrics:                metricsserver.Options{BindAddress: opts.MetricsAddress},
		PprofBindAddress:       opts.ProfileAddress,
		HealthProbeBindAddress: opts.HealthAddress,
		WebhookServer:          server,
	})
	if err == nil {
		err = keeper.Setup(mgr)
	}
	if err != nil {
		return nil, fmt.Errorf("setting up against the API server at %s: %w", config.Host, err)
	}
	return mgr, nil
}

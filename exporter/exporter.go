// Package exporter serves Prometheus metrics of one node: each container's GPU memory, each pod's GPU NIC traffic,
// and each GPU's health.
package exporter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/gpudirect/gpudirect/exporter/internal/driver"
	"github.com/gpudirect/gpudirect/exporter/internal/health"
	"github.com/gpudirect/gpudirect/exporter/internal/nic"
	"github.com/gpudirect/gpudirect/exporter/internal/pods"
	"github.com/gpudirect/gpudirect/exporter/internal/proc"
	"github.com/gpudirect/gpudirect/exporter/nvml"
)

const (
	// startupWait bounds how long serving is put off for the first listing of pods.
	startupWait = 5 * time.Second
	// refreshInterval is how often the exporter looks for itself, so that the log, /health, the NICs' rates and
	// the pods that a fault is pinned on do not depend on a scraper.
	refreshInterval = time.Minute
	// maxScrapes bounds the memory that scrapes take while they wait for a slow one.
	maxScrapes = 16
)

// Options configure Run. `gpudirect-exporter --help` explains those that are flags.
type Options struct {
	Listen        string
	NodeName      string
	NVMLLibrary   string
	NVMLTimeout   time.Duration
	HostRoot      string
	ProcRoot      string
	ProcessLabels bool

	Cluster *rest.Config
	// InPod says that the exporter runs in a pod.
	InPod   bool
	Version string
	Log     *slog.Logger
}

func (o Options) validate() error {
	switch {
	case !nvml.Supported:
		return errors.New("this build has no cgo, so it cannot load NVML; build it with a C compiler and CGO_ENABLED=1")
	case o.NodeName == "":
		return errors.New("the node's name is unknown; pass --node-name, or set NODE_NAME from spec.nodeName")
	case o.NVMLTimeout <= 0:
		return errors.New("--nvml-timeout must be above zero, such as 5s")
	}
	if info, err := os.Stat(o.ProcRoot); err != nil || !info.IsDir() {
		return fmt.Errorf("--proc-root %q is not a directory; name the node's /proc", o.ProcRoot)
	}
	return nil
}

// Run serves /metrics and /health until ctx is done. A missing driver or API server is reported, and is no error.
func Run(ctx context.Context, opts Options) error {
	if err := opts.validate(); err != nil {
		return err
	}
	c, err := newCollector(opts)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", opts.Listen)
	if err != nil {
		return fmt.Errorf("%w; give --listen a free address, such as :9401", err)
	}
	opts.Log.Info("Starting", "version", opts.Version, "node", opts.NodeName, "address", listener.Addr().String())

	go c.pods.Run(ctx)
	// Else the first scrape after each restart would show every pod's memory as unattributed.
	_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, startupWait, true, func(context.Context) (bool, error) {
		return c.pods.Synced() || c.pods.Err() != nil, nil
	})
	go wait.UntilWithContext(ctx, func(context.Context) { c.refresh() }, refreshInterval)

	server := &http.Server{Handler: routes(c), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	// There is nothing to drain or save, and shutting NVML down could hang.
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func newCollector(opts Options) (*collector, error) {
	watcher, err := pods.NewWatcher(opts.Cluster, opts.NodeName)
	if err != nil {
		return nil, fmt.Errorf("setting up against the API server at %s: %w", opts.Cluster.Host, err)
	}
	hostRoot, err := filepath.Abs(opts.HostRoot)
	if err != nil {
		return nil, err
	}
	libraries := driver.Candidates(hostRoot)
	if opts.NVMLLibrary != "" {
		libraries = []string{opts.NVMLLibrary}
	}
	c := &collector{
		counters:   prometheus.NewRegistry(),
		opts:       opts,
		metrics:    newMetrics(opts.NodeName, opts.ProcessLabels),
		pods:       watcher,
		driver:     driver.New(nvml.Open, hostRoot, libraries, opts.NVMLTimeout),
		processes:  proc.NewTable(opts.ProcRoot, opts.ProcessLabels),
		nics:       nic.NewMeter(hostRoot),
		histories:  map[string]*health.History{},
		problemLog: problemLog{log: opts.Log},
	}
	return c, c.counters.Register(c.metrics.readErrors)
}

func routes(c *collector) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(c, promhttp.HandlerOpts{
		ErrorLog:            slog.NewLogLogger(c.opts.Log.Handler(), slog.LevelError),
		MaxRequestsInFlight: maxScrapes,
		// A scrape is small, and compressing it would be much of its cost.
		DisableCompression: true,
	}))
	// It fails only for what a restart cures. An exporter that is up can at least say what is wrong.
	mux.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		if c.needsRestart.Load() {
			http.Error(w, replacedDriver.message, http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, "ok")
	})
	return mux
}

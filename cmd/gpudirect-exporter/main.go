// Command gpudirect-exporter serves Prometheus metrics of GPU memory, traffic and health by pod, for the node that it runs on.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/gpudirect/gpudirect/exporter"
	"github.com/gpudirect/gpudirect/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	opts := exporter.Options{Version: version.String(), InPod: os.Getenv("KUBERNETES_SERVICE_HOST") != ""}
	var kubeconfig string
	cmd := &cobra.Command{
		Use:           "gpudirect-exporter",
		Short:         "Serve this node's GPU memory, GPU NIC traffic and GPU faults by pod, as Prometheus metrics",
		Version:       opts.Version,
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			opts.Log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
			slog.SetDefault(opts.Log) // net/http logs through the standard logger.
			klog.SetSlogLogger(opts.Log)
			opts.NodeName = cmp.Or(opts.NodeName, os.Getenv("NODE_NAME"))
			if opts.Cluster, err = loadCluster(kubeconfig); err != nil {
				return err
			}
			return exporter.Run(cmd.Context(), opts)
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `gpudirect-exporter --help`", err)
	})
	flags := cmd.Flags()
	flags.StringVar(&opts.Listen, "listen", ":9401", "`host:port` for /metrics and /health")
	flags.StringVar(&opts.NodeName, "node-name", "", "`name` of this node, whose pods are watched (default: $NODE_NAME)")
	flags.StringVar(&kubeconfig, "kubeconfig", "", "`file` with the cluster's address and credentials (default: $KUBECONFIG, ~/.kube/config, or the pod's own)")
	flags.StringVar(&opts.NVMLLibrary, "nvml-library", "", "`path` of libnvidia-ml.so.1 (default: look where GKE, the GPU Operator and Linux distributions put it)")
	flags.DurationVar(&opts.NVMLTimeout, "nvml-timeout", 5*time.Second, "how long a scrape waits for NVML; keep it below the scraper's timeout")
	flags.StringVar(&opts.HostRoot, "host-root", "/", "`directory` where the node's root is mounted, for its driver and its /sys")
	flags.StringVar(&opts.ProcRoot, "proc-root", "/proc", "`directory` of the node's processes")
	flags.BoolVar(&opts.ProcessLabels, "process-labels", false, "give gpu_pod_memory_used_bytes a series for each process, with pid and process_name")
	return cmd
}

func loadCluster(kubeconfig string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("none is configured")
	}
	if err != nil {
		return nil, fmt.Errorf("finding the cluster: %w; run in a pod with a ServiceAccount token, or pass --kubeconfig", err)
	}
	return config, nil
}

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/top"
)

type topCommand struct {
	cluster  clusterFlags
	format   outputFormat
	opts     top.Options
	watch    bool
	interval time.Duration
}

func newTopCommand() *cobra.Command {
	var c topCommand
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show GPU memory, traffic and faults by pod across the cluster",
		Long: `Show each pod's GPU memory, the traffic on its GPU NICs, and the faults of its GPUs.

It asks each node's gpudirect-exporter through the API server, so it needs no Prometheus.`,
		Example: `  gpudirect top
  gpudirect top -n research,serving --watch
  gpudirect top -o json   # also each container, GPU and NIC`,
		Args: cobra.NoArgs,
		RunE: c.run,
	}
	c.cluster.addFlags(cmd)
	c.format.addFlag(cmd)
	flags := cmd.Flags()
	flags.StringSliceVarP(&c.opts.Namespaces, "namespace", "n", nil, "show only the pods of these `namespaces`, and their nodes")
	flags.BoolP("all-namespaces", "A", false, "show the pods of every namespace, which is the default")
	cmd.MarkFlagsMutuallyExclusive("namespace", "all-namespaces")
	flags.StringVar(&c.opts.ExporterNamespace, "exporter-namespace", "", "`namespace` that the chart is installed in (default: look in all)")
	flags.BoolVarP(&c.watch, "watch", "w", false, "refresh until interrupted")
	flags.DurationVar(&c.interval, "interval", 2*time.Second, "pause between refreshes")
	flags.DurationVar(&c.opts.Timeout, "timeout", 15*time.Second, "how long to wait for the exporters")
	return cmd
}

func (c *topCommand) run(cmd *cobra.Command, _ []string) error {
	if c.interval <= 0 || c.opts.Timeout <= 0 {
		return errors.New("--interval and --timeout must be above zero, such as 5s")
	}
	config, _, err := c.cluster.load()
	if err != nil {
		return err
	}
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return fmt.Errorf("connecting to %s: %w", config.Host, err)
	}
	ctx, out, errOut := cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	if err := c.show(ctx, client, out, errOut, ""); err != nil || !c.watch {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(c.interval):
		}
		// A watch outlives a rollout of the exporters, or a restart of the API server.
		if err := c.show(ctx, client, out, errOut, "\n"); err != nil {
			fmt.Fprintln(errOut, "error:", err)
		}
	}
}

// show prints one report. While watching, a terminal is cleared first, and any other output gets the separator.
func (c *topCommand) show(ctx context.Context, client corev1client.PodsGetter, out, errOut io.Writer, separator string) error {
	report, err := top.Gather(ctx, client, c.opts)
	if err != nil {
		return err
	}
	var frame bytes.Buffer // One write, so that the screen does not flicker.
	if c.watch && !c.format.json {
		if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
			separator = "\x1b[H\x1b[2J"
		}
		fmt.Fprintf(&frame, "%s%s, every %s\n\n", separator, time.Now().Format(time.TimeOnly), c.interval)
	}
	if err := c.format.print(&frame, report); err != nil {
		return err
	}
	if _, err := frame.WriteTo(out); err != nil {
		return err
	}
	for _, warning := range report.Warnings {
		fmt.Fprintln(errOut, "warning:", warning)
	}
	return nil
}

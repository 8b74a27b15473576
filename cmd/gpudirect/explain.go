package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/explain"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

type explainCommand struct {
	in         inputFlags
	cluster    clusterFlags
	namespace  string
	useCluster bool
	logs       bool
}

func newExplainCommand() *cobra.Command {
	var c explainCommand
	var format outputFormat
	var strict bool
	cmd := &cobra.Command{
		Use:   "explain (KIND/NAME | -f FILE)",
		Short: "Say how a workload is wired and why, and what its pods wait for",
		Long: `Say how a workload is wired and why, what is amiss with it, and what its pods wait for.

KIND is any kind of workload, or pod, written as for kubectl. With -f it explains a manifest,
and asks no cluster unless you pass --cluster, --kubeconfig or --context.

It only reads. The exit status is 1 if pods are refused, go without their wiring or log a known
failure, 2 if not but something could not be read, and otherwise 0.`,
		Example: `  gpudirect explain job/train -n team --logs
  gpudirect explain lws serve -o json
  gpudirect explain -f jobset.yaml --opt-in auto`,
		ValidArgsFunction: c.complete,
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := c.run(cmd, args)
			if err == nil {
				if file, ok := cmd.OutOrStdout().(*os.File); ok {
					report.Width, _, _ = term.GetSize(int(file.Fd())) // It is 0 for a pipe.
				}
				err = format.print(cmd.OutOrStdout(), report)
			}
			if err != nil {
				return exitError{exitUnchecked, err}
			}
			return exitWith(report.Failed() || (strict && len(report.Findings) > 0), report.IsPartial())
		},
	}
	c.in.addFlags(cmd)
	c.in.addOptInFlag(cmd)
	c.cluster.addFlags(cmd)
	format.addFlag(cmd)
	addNamespaceFlag(cmd, &c.namespace)
	cmd.Flags().BoolVar(&c.useCluster, "cluster", false, "with -f, use the facts of the kubeconfig's cluster")
	cmd.Flags().BoolVar(&c.logs, "logs", false, "also look in the pods' logs for NCCL's transport and for known failures")
	addStrictFlag(cmd, &strict)
	exitUncheckedOnBadUsage(cmd)
	return cmd
}

func (c *explainCommand) run(cmd *cobra.Command, args []string) (_ *explain.Report, err error) {
	ctx, opts, hasFiles := cmd.Context(), explain.Options{Namespace: c.namespace}, len(c.in.filenames) > 0
	kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	switch {
	case hasFiles == (len(args) > 0):
		return nil, errors.New("give either a workload, as in job/train, or a manifest with -f FILE")
	case hasFiles && c.logs:
		return nil, errors.New("a manifest has no logs; name a workload, or give a log to `gpudirect bandwidth --from-log`")
	case hasFiles:
		if opts.Documents, err = c.in.documents(cmd); err != nil {
			return nil, err
		}
	case kind == "" || name == "" || strings.Contains(name, "/"):
		return nil, fmt.Errorf("%s is not one KIND/NAME; write it as in job/train, or put -f before a file", text.Quote(strings.Join(args, " ")))
	}
	isOffline := hasFiles && !c.useCluster && c.cluster == (clusterFlags{})
	if isOffline || c.in.tablePath != "" {
		if opts.Table, err = c.in.table(); err != nil {
			return nil, err
		}
	}
	if !isOffline {
		if opts.Cluster, opts.Namespace, err = c.cluster.read(ctx, c.namespace); err != nil {
			return nil, err
		}
	}
	if hasFiles {
		return explain.Manifests(ctx, opts)
	}
	object, err := explain.NewFinder(opts.Cluster.Connection, opts.Namespace).Get(ctx, kind, name)
	if err != nil {
		return nil, err
	}
	return explain.Object(ctx, object, c.in.optIn, c.logs, opts)
}

func (c *explainCommand) complete(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	const noFiles = cobra.ShellCompDirectiveNoFileComp
	config, namespace, err := c.cluster.load()
	if err != nil || len(c.in.filenames) > 0 || len(args) > 1 || (len(args) == 1 && strings.Contains(args[0], "/")) {
		return nil, noFiles
	}
	connection, err := live.Connect(config)
	if err != nil {
		return nil, noFiles
	}
	finder := explain.NewFinder(connection, cmp.Or(c.namespace, namespace))
	if len(args) == 1 {
		return finder.Names(cmd.Context(), args[0]), noFiles
	}
	if kind, _, hasKind := strings.Cut(typed, "/"); hasKind {
		return list.Map(finder.Names(cmd.Context(), kind), func(name string) string { return kind + "/" + name }), noFiles
	}
	return list.Map(finder.Kinds(), func(kind string) string { return kind + "/" }), noFiles | cobra.ShellCompDirectiveNoSpace
}

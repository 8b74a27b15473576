package main

import (
	"github.com/spf13/cobra"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/check"
)

func newCheckCommand() *cobra.Command {
	var in inputFlags
	var cluster clusterFlags
	var opts check.Options
	var format outputFormat
	var strict bool
	run := func(cmd *cobra.Command) (report check.Report, err error) {
		if err := opts.Validate(); err != nil {
			return nil, err
		}
		if in.tablePath != "" {
			if opts.Table, err = in.table(); err != nil {
				return nil, err
			}
		}
		if len(in.filenames) > 0 {
			if opts.Documents, err = in.documents(cmd); err != nil {
				return nil, err
			}
		}
		if opts.Cluster, opts.Namespace, err = cluster.read(cmd.Context(), opts.Namespace); err != nil {
			return nil, err
		}
		if report, err = check.Run(cmd.Context(), opts); err != nil {
			return nil, err
		}
		return report, format.print(cmd.OutOrStdout(), report)
	}
	cmd := &cobra.Command{
		Use:   "check [-f FILE]",
		Short: "Say whether this cluster, and a workload on it, will work",
		Long: `Say whether this cluster, and a workload on it, will work, with the fix for each fault.

It only reads, and makes dry runs. The exit status is 1 if a check failed, 2 if none failed
but something could not be checked, and otherwise 0.`,
		Example: `  gpudirect check
  gpudirect check -f jobset.yaml -n team --skip unwired,releases`,
		Args: filesNeedTheirFlag,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := run(cmd)
			if err != nil {
				return exitError{exitUnchecked, err}
			}
			return exitWith(report.Count(check.Failed) > 0 || (strict && report.Count(check.Warning) > 0), report.Count(check.Unseen) > 0)
		},
	}
	in.addFlags(cmd)
	in.addOptInFlag(cmd)
	cluster.addFlags(cmd)
	format.addFlag(cmd)
	addNamespaceFlag(cmd, &opts.Namespace)
	cmd.Flags().StringSliceVar(&opts.Skip, "skip", nil, "`checks` to leave out")
	addStrictFlag(cmd, &strict)
	completeWith(cmd, "skip", check.Names()...)
	return cmd
}

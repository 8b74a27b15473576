package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

func newInjectCommand() *cobra.Command {
	var in input
	var cluster clusterFlags
	var surroundings manifest.Surroundings
	var diff, useCluster bool
	cmd := &cobra.Command{
		Use:   "inject -f FILE",
		Short: "Wire the pods in a manifest as the webhook would",
		Long: `Wire the pods and pod templates in a manifest as the webhook would. It needs no cluster,
but with --cluster it goes by one's nodes, Networks, GPUPools, installers and machine table.

YAML or JSON goes in and YAML comes out. Warnings go to standard error. If any pod is refused,
nothing is printed and the exit status is 1.`,
		Example: `  gpudirect inject -f job.yaml --diff
  gpudirect inject -f manifests/ --opt-in auto --diff
  gpudirect inject -f job.yaml --cluster > wired.yaml
  helm template . | gpudirect inject -f - | kubectl apply -f -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			documents, table, err := in.read(cmd)
			if err != nil {
				return err
			}
			if surroundings.Table = table; useCluster {
				err = surroundWithCluster(cmd.Context(), &surroundings, cluster, in.tablePath == "")
			} else if cluster != (clusterFlags{}) {
				err = errors.New("--kubeconfig and --context have no effect without --cluster; add it")
			}
			if err != nil {
				return err
			}
			warn := func(warning string) { fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning) }
			rendered, err := manifest.Inject(cmd.Context(), documents, &surroundings, warn)
			if err != nil {
				return err
			}
			if diff {
				_, err = io.WriteString(cmd.OutOrStdout(), rendered.Diff("wired"))
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), rendered.YAML())
			}
			return err
		},
	}
	in.addFlags(cmd)
	in.addOptInFlag(cmd)
	cmd.Flags().BoolVar(&diff, "diff", false, "show only the change, as a unified diff")
	cmd.Flags().BoolVar(&useCluster, "cluster", false, "use the facts of the kubeconfig's cluster")
	cluster.addFlags(cmd)
	addNamespaceFlag(cmd, &surroundings.Namespace)
	return cmd
}

func surroundWithCluster(ctx context.Context, s *manifest.Surroundings, flags clusterFlags, useItsTable bool) error {
	config, namespace, err := flags.load()
	if err != nil {
		return err
	}
	cluster, err := live.Read(ctx, config)
	if err != nil {
		return err
	}
	if useItsTable {
		if s.Table, err = cluster.Table(ctx); err != nil {
			return fmt.Errorf("%w; pass it with --machine-table, or /dev/null for the built-in one", err)
		}
	}
	const unreadable = "reading the cluster: %w; ask for that access, or leave out --cluster"
	if cluster.SharedErr != nil {
		return fmt.Errorf(unreadable, cluster.SharedErr)
	}
	s.Namespace, s.LiveQueues, s.LiveObjects = cmp.Or(s.Namespace, namespace), kueue.From(cluster), manifest.ObjectsFrom(cluster)
	s.Live = func(namespace string) (facts inject.Cluster, err error) {
		if facts, err = cluster.Facts(ctx, namespace); err != nil {
			err = fmt.Errorf(unreadable, err)
		}
		return facts, err
	}
	return nil
}

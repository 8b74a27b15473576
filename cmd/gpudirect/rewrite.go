package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// rewriteFlags are those of a command that prints its input again, with edits.
type rewriteFlags struct {
	in               inputFlags
	cluster          clusterFlags
	environment      manifest.Environment
	diff, useCluster bool
}

func (r *rewriteFlags) addFlags(cmd *cobra.Command) {
	r.in.addFlags(cmd)
	cmd.Flags().BoolVar(&r.diff, "diff", false, "show only the change, as a unified diff")
	cmd.Flags().BoolVar(&r.useCluster, "cluster", false, "use the facts of the kubeconfig's cluster")
	r.cluster.addFlags(cmd)
	addNamespaceFlag(cmd, &r.environment.Namespace)
}

// read returns the input, and fills in the environment.
func (r *rewriteFlags) read(cmd *cobra.Command) (documents []*manifest.Document, err error) {
	if documents, r.environment.Table, err = r.in.read(cmd); err != nil {
		return nil, err
	}
	if r.useCluster {
		err = addCluster(cmd.Context(), &r.environment, r.cluster, r.in.tablePath == "")
	} else if r.cluster != (clusterFlags{}) {
		err = errors.New("--kubeconfig and --context have no effect without --cluster; add it")
	}
	return documents, err
}

func (r *rewriteFlags) print(cmd *cobra.Command, rendered manifest.Rendered, label string) (err error) {
	if r.diff {
		_, err = io.WriteString(cmd.OutOrStdout(), rendered.Diff(label))
	} else {
		_, err = io.WriteString(cmd.OutOrStdout(), rendered.YAML())
	}
	return err
}

func warningPrinter(cmd *cobra.Command) func(string) {
	return func(warning string) { fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning) }
}

func addCluster(ctx context.Context, s *manifest.Environment, flags clusterFlags, useItsTable bool) error {
	cluster, namespace, err := flags.read(ctx, s.Namespace)
	if err != nil {
		return err
	}
	if useItsTable {
		if s.Table, err = cluster.Table(ctx); err != nil {
			return fmt.Errorf("%w; pass it with --machine-table, or /dev/null for the built-in one", err)
		}
	}
	const unreadable = "reading the cluster: %w; ask for that access, or leave out --cluster"
	if cluster.ClusterFactsErr != nil {
		return fmt.Errorf(unreadable, cluster.ClusterFactsErr)
	}
	s.Namespace = namespace
	s.UseCluster(cluster, func(namespace string) (facts inject.Cluster, err error) {
		if facts, err = cluster.Facts(ctx, namespace); err != nil {
			err = fmt.Errorf(unreadable, err)
		}
		return facts, err
	})
	return nil
}

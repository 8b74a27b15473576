package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/cleanup"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/gke"
)

func newCleanupCommand() *cobra.Command {
	var cluster clusterFlags
	var opts cleanup.Options
	var orphans orphanFlags
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Release what waits for a provisioner that is gone, or find what GPUPools left behind",
		Long: `Release the pods and GPUPools that wait for a provisioner that is gone.

Run it after gpudirect has been removed or its provisioner turned off; Helm does so by itself. It lifts
our scheduling gate from every pod, takes our finalizer off GPUPools, and stops pods from being sent to
pools that are not ready. If the webhook is gone too, it deletes any admission configuration left behind.
It refuses while a provisioner is installed, does not call Google Cloud, and is safe to repeat.

With --orphans it does none of that. It lists what has the mark of a GPUPool that no longer exists, using
your own Google credentials, and deletes it only with --delete.`,
		Example: `  gpudirect cleanup --dry-run
  gpudirect cleanup --orphans
  gpudirect cleanup --orphans --pool old --delete`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, name := range []string{"delete", "pool", "output", "project-id", "cluster-location", "cluster-name", "compute-endpoint", "container-endpoint"} {
				if cmd.Flags().Changed(name) && !orphans.wanted {
					return fmt.Errorf("--%s has no effect without --orphans; add it", name)
				}
			}
			config, _, err := cluster.load()
			if err != nil {
				return err
			}
			connection, err := live.Connect(config)
			if err != nil {
				return err
			}
			if orphans.wanted {
				return orphans.run(cmd, connection.Client, config, cluster.contextName(), opts.DryRun)
			}
			return cleanup.Run(cmd.Context(), connection.Client, opts, cmd.OutOrStdout())
		},
	}
	cluster.addFlags(cmd)
	orphans.addFlags(cmd)
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "say what would be done, and change nothing")
	cmd.Flags().BoolVar(&opts.Abandon, "abandon", false, "also let go of GPUPools that are half deleted, whose cloud resources then stay")
	cmd.MarkFlagsMutuallyExclusive("orphans", "abandon")
	return cmd
}

type orphanFlags struct {
	wanted, delete bool
	pools          []string
	google         gke.Options
	format         outputFormat
}

func (f *orphanFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.wanted, "orphans", false, "list the node pools, Networks, VPCs and the like that no GPUPool owns")
	flags.BoolVar(&f.delete, "delete", false, "with --orphans, delete what is listed and is not in use")
	flags.StringSliceVar(&f.pools, "pool", nil, "with --orphans, keep to what the GPUPools of these `names` left")
	addGoogleFlags(cmd, &f.google, "from a context that gcloud named, or else the metadata server")
	f.format.addFlag(cmd)
}

// clusterOfContext completes the flags from a context that gcloud named, as gke_PROJECT_LOCATION_NAME.
func clusterOfContext(context string, flags gke.Cluster) (gke.Cluster, error) {
	parts := strings.Split(context, "_")
	if len(parts) != 4 || parts[0] != "gke" {
		return flags, nil
	}
	named := gke.Cluster{Project: parts[1], Location: parts[2], Name: parts[3]}
	if (gke.Cluster{Project: cmp.Or(flags.Project, named.Project), Location: cmp.Or(flags.Location, named.Location), Name: cmp.Or(flags.Name, named.Name)}) != named {
		return flags, errors.New("the flags name another cluster than the context " + context + "; remove them, or pass that cluster's --context")
	}
	return named, nil
}

func (f *orphanFlags) run(cmd *cobra.Command, kube client.Client, config *rest.Config, context string, dryRun bool) (err error) {
	if f.google.Cluster, err = clusterOfContext(context, f.google.Cluster); err != nil {
		return err
	}
	orphans, err := cleanup.FindOrphans(cmd.Context(), kube, config, f.google, f.pools)
	if err == nil {
		err = f.format.print(cmd.OutOrStdout(), orphans)
	}
	if err != nil || len(orphans.Items) == 0 {
		return err
	}
	if !f.delete || dryRun {
		cmd.PrintErrln("Nothing was deleted. A GPUPool of the same name takes these up again, and --delete removes them.")
		return nil
	}
	return orphans.Delete(cmd.Context(), cmd.ErrOrStderr())
}

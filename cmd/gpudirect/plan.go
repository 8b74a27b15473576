package main

import (
	"github.com/spf13/cobra"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/plan"
	"github.com/gpudirect/gpudirect/gke"
)

func newPlanCommand() *cobra.Command {
	var in input
	var cluster gke.Cluster
	var format outputFormat
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "List what a GPUPool would create, and the IAM permissions that it needs",
		Long: `List what a GPUPool would create, and the IAM permissions that it needs.

It reads only the file, and changes nothing. Names in Google Cloud include a hash of the cluster's
location and name, which shows as HASH unless you give both.`,
		Example: "  gpudirect plan -f gpupool.yaml --cluster-location us-central1 --cluster-name training",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			documents, table, err := in.read(cmd)
			if err != nil {
				return err
			}
			plans, err := plan.New(documents, table, cluster)
			if err != nil {
				return err
			}
			return format.print(cmd.OutOrStdout(), plans)
		},
	}
	in.addFlags(cmd)
	format.addFlag(cmd)
	cmd.Flags().StringVar(&cluster.Location, "cluster-location", "", "the cluster's region, or its zone if it is zonal")
	cmd.Flags().StringVar(&cluster.Name, "cluster-name", "", "the cluster's name")
	return cmd
}

package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/plan"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/gke"
)

func newPlanCommand() *cobra.Command {
	var in inputFlags
	var cluster gke.Cluster
	var format outputFormat
	var flavors, useCluster bool
	var kube clusterFlags
	cmd := &cobra.Command{
		Use:   "plan -f FILE",
		Short: "List what a GPUPool would create, and the IAM permissions that it needs",
		Long: `List what a GPUPool would create, and the IAM permissions that it needs.

It changes nothing. With --cluster, --kubeconfig or --context it also reads that cluster, and says which
running workloads the pool would take. Names in Google Cloud include a hash of the cluster's location
and name, which shows as HASH unless you give both.`,
		Example: `  gpudirect plan -f gpupool.yaml --cluster-location us-central1 --cluster-name training
  gpudirect plan -f gpupool.yaml --cluster
  gpudirect plan -f gpupool.yaml --resource-flavor | kubectl apply -f -`,
		Args: filesNeedTheirFlag,
		RunE: func(cmd *cobra.Command, _ []string) error {
			documents, table, err := in.read(cmd)
			if err != nil {
				return err
			}
			if flavors {
				text, err := plan.ResourceFlavors(documents, table, cluster)
				if err == nil {
					_, err = io.WriteString(cmd.OutOrStdout(), text)
				}
				return err
			}
			planned := preview.Input{Documents: documents, Table: table}
			if useCluster || kube != (clusterFlags{}) {
				if planned.Cluster, planned.Namespace, err = kube.read(cmd.Context(), ""); err != nil {
					return err
				}
				if in.tablePath == "" {
					if planned.Table, err = planned.Cluster.Table(cmd.Context()); err != nil {
						return err
					}
				}
			}
			plans, err := plan.New(cmd.Context(), planned, cluster)
			if err != nil {
				return err
			}
			return format.print(cmd.OutOrStdout(), plans)
		},
	}
	in.addFlags(cmd)
	format.addFlag(cmd)
	kube.addFlags(cmd)
	cmd.Flags().BoolVar(&useCluster, "cluster", false, "say what the pool would change in the kubeconfig's cluster")
	cmd.Flags().StringVar(&cluster.Location, "cluster-location", "", "the cluster's region, or its zone if it is zonal")
	cmd.Flags().StringVar(&cluster.Name, "cluster-name", "", "the cluster's name")
	cmd.Flags().BoolVar(&flavors, "resource-flavor", false, "print only Kueue's ResourceFlavors and Topology for each GPUPool and ComputeClass, as YAML")
	cmd.MarkFlagsMutuallyExclusive("resource-flavor", "output")
	cmd.MarkFlagsMutuallyExclusive("resource-flavor", "cluster")
	return cmd
}

package main

import (
	"github.com/spf13/cobra"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
)

func newInjectCommand() *cobra.Command {
	var r rewriteFlags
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
		Args: filesNeedTheirFlag,
		RunE: func(cmd *cobra.Command, _ []string) error {
			documents, err := r.read(cmd)
			if err != nil {
				return err
			}
			rendered, err := manifest.Inject(cmd.Context(), documents, &r.environment, warningPrinter(cmd))
			if err != nil {
				return err
			}
			return r.print(cmd, rendered, "wired")
		},
	}
	r.addFlags(cmd)
	r.in.addOptInFlag(cmd)
	cmd.Flags().BoolVar(&r.environment.RequestTopology, "topology", false, "also ask Kueue's topology-aware scheduling to put the pods close together")
	return cmd
}

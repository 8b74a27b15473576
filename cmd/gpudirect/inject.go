package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
)

func newInjectCommand() *cobra.Command {
	var in input
	var diff bool
	cmd := &cobra.Command{
		Use:   "inject -f FILE",
		Short: "Wire the pods in a manifest as the webhook would, with no cluster",
		Long: `Wire the pods and pod templates in a manifest as the webhook would, with no cluster.

YAML or JSON goes in and YAML comes out. Warnings go to standard error. If any pod is refused,
nothing is printed and the exit status is 1.`,
		Example: `  gpudirect inject -f job.yaml --diff
  helm template . | gpudirect inject -f - | kubectl apply -f -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			documents, table, err := in.read(cmd)
			if err != nil {
				return err
			}
			warn := func(warning string) { fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning) }
			rendered, err := manifest.Inject(documents, table, warn)
			if err != nil {
				return err
			}
			text := rendered.YAML()
			if diff {
				if text, err = rendered.Diff(); err != nil {
					return err
				}
			}
			_, err = io.WriteString(cmd.OutOrStdout(), text)
			return err
		},
	}
	in.addFlags(cmd)
	cmd.Flags().BoolVar(&diff, "diff", false, "show only the change, as a unified diff")
	return cmd
}

package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/uninject"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

func newUninjectCommand() *cobra.Command {
	var r rewriteFlags
	var machineType string
	cmd := &cobra.Command{
		Use:   "uninject -f FILE",
		Short: "Take out of a hand-wired manifest what the webhook would put back",
		Long: `Take out of a hand-wired manifest what the webhook would put back, and opt its pod templates in.
Whatever differs from gpudirect's own wiring stays, with a warning. A template with no GPUDirect
wiring is left alone.

YAML or JSON goes in and YAML comes out. Warnings, and the count of lines saved, go to standard error.`,
		Example: `  gpudirect uninject -f job.yaml --diff
  gpudirect uninject -f job.yaml --machine-type a3-ultra > short.yaml
  gpudirect uninject -f manifests/ --cluster --diff | patch -p0`,
		Args: filesNeedTheirFlag,
		RunE: func(cmd *cobra.Command, _ []string) error {
			documents, err := r.read(cmd)
			if err != nil {
				return err
			}
			report, err := uninject.Run(cmd.Context(), documents, &r.environment, machineType)
			if err != nil {
				return err
			}
			manifest.KeepAnchors(documents)
			rendered, err := manifest.Render(documents)
			if err != nil {
				return err
			}
			for _, message := range report.Findings.Messages(finding.Warning) {
				warningPrinter(cmd)(message)
			}
			if err := r.print(cmd, rendered, "unwired"); err != nil {
				return err
			}
			fmt.Fprintln(cmd.ErrOrStderr(), describeSavings(report.Changed, rendered.LinesSaved()))
			return nil
		},
	}
	r.addFlags(cmd)
	cmd.Flags().StringVar(&machineType, "machine-type", "", "`machine` of the templates whose own selectors and wiring leave it open")
	return cmd
}

func describeSavings(templates, lines int) string {
	switch changed := "changed " + text.Count(templates, "pod template"); {
	case templates == 0:
		return "nothing was changed"
	case lines < 0:
		return changed + " and added " + text.Count(-lines, "line")
	default:
		return changed + " and saved " + text.Count(lines, "line")
	}
}

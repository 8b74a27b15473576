package main

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gpudirect/gpudirect/machineconfig"
)

// adaptToProgramName adapts the command to the name that it was started by. kubectl runs kubectl-gpudirect as a plugin, and
// kubectl_complete-gpudirect to complete that plugin's arguments.
func adaptToProgramName(root *cobra.Command, program string, args []string) {
	name := strings.TrimSuffix(filepath.Base(program), ".exe")
	if name == "kubectl_complete-gpudirect" {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	if strings.HasPrefix(name, "kubectl") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl gpudirect"}
	}
	root.SetArgs(args)
}

// completeWith offers fixed values for a flag.
func completeWith(cmd *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

func completeMachines(tablePath *string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if table, err := machineconfig.Load(*tablePath); err == nil && len(args) == 0 {
			names = table.MachineNames()
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

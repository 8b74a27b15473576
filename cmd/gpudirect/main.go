// Command gpudirect wires GPU pods for GKE's GPUDirect machines, as an admission webhook or offline.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/gpudirect/gpudirect/internal/version"
)

func main() {
	root := newRootCommand()
	adaptToProgramName(root, os.Args[0], os.Args[1:])
	err := root.Execute()
	if err == nil {
		return
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{1, err}
	}
	if exit.cause != nil {
		fmt.Fprintln(os.Stderr, "error:", exit.cause)
	}
	os.Exit(exit.status)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "gpudirect",
		Short:         "Wire GPU pods for GKE's GPUDirect machines with one annotation",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(newBandwidthCommand(), newCheckCommand(), newCleanupCommand(), newExplainCommand(), newInjectCommand(), newMachinesCommand(), newPlanCommand(), newServeCommand(), newTopCommand(), newUninjectCommand(), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), version.Describe()) },
	})
	return root
}

func addMachineTableFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "machine-table", "", "`file` to lay over the built-in machine table")
}

package main

import (
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// inputFlags are those of a command that reads manifests.
type inputFlags struct {
	filenames []string
	tablePath string
	optIn     string
}

func (in *inputFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&in.filenames, "filename", "f", nil, "`file` or folder to read, or - for standard input; may be repeated")
	cobra.CheckErr(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	addMachineTableFlag(cmd, &in.tablePath)
}

func (in *inputFlags) addOptInFlag(cmd *cobra.Command) {
	cmd.Flags().Func("opt-in", "treat each GPU template that says nothing as if its "+v1alpha1.InjectKey+" were this `value`", func(value string) error {
		mode, wrong := facts.ParseMode(v1alpha1.InjectKey, value)
		if in.optIn = string(mode); wrong != nil {
			return errors.New(wrong.Message())
		}
		return nil
	})
	completeWith(cmd, "opt-in", facts.PodModes()...)
}

func addNamespaceFlag(cmd *cobra.Command, namespace *string) {
	cmd.Flags().StringVarP(namespace, "namespace", "n", "", "`namespace` of objects that give none (default: the context's)")
}

func (in *inputFlags) read(cmd *cobra.Command) ([]*manifest.Document, *machineconfig.Table, error) {
	if len(in.filenames) == 0 {
		return nil, nil, errors.New("no input; give a file with -f FILE, or -f - for standard input")
	}
	table, err := in.table()
	if err != nil {
		return nil, nil, err
	}
	documents, err := in.documents(cmd)
	return documents, table, err
}

// builtInTable is shared, since no command changes a table.
var builtInTable = sync.OnceValues(func() (*machineconfig.Table, error) { return machineconfig.Load("") })

func (in *inputFlags) table() (*machineconfig.Table, error) {
	if in.tablePath == "" {
		return builtInTable()
	}
	return machineconfig.Load(in.tablePath)
}

// documents reads the files, and applies --opt-in.
func (in *inputFlags) documents(cmd *cobra.Command) ([]*manifest.Document, error) {
	documents, err := manifest.Read(in.filenames, cmd.InOrStdin())
	if err == nil {
		err = manifest.OptIn(documents, in.optIn)
	}
	return documents, err
}

// filesNeedTheirFlag is cobra.NoArgs, which would call a file's name an unknown command.
func filesNeedTheirFlag(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%s takes no arguments; put -f before each file or folder, as in -f %s", cmd.CommandPath(), args[0])
	}
	return nil
}

package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	bandwidthreport "github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/report"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/machineconfig"
)

type bandwidthCommand struct {
	format                      outputFormat
	tablePath, logPath, machine string
	floor                       uint16
}

func newBandwidthCommand() *cobra.Command {
	var c bandwidthCommand
	cmd := &cobra.Command{
		Use:   "bandwidth --from-log FILE",
		Short: "Judge the output of nccl-tests, or name the failures in a job's log",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := c.judgeLog(cmd)
			switch {
			case err != nil || status == nccl.Unknown:
				return exitError{exitUnchecked, err}
			case status == nccl.Failed:
				return exitError{status: exitFailed}
			}
			return nil
		},
	}
	c.format.addFlag(cmd)
	addMachineTableFlag(cmd, &c.tablePath)
	cmd.Flags().StringVar(&c.logPath, "from-log", "", "judge this `file`, or - for standard input")
	cmd.Flags().StringVar(&c.machine, "machine-type", "", "`name` of the machine")
	cmd.Flags().Uint16Var(&c.floor, "floor", 0, "the least bus bandwidth that passes, in `GB/s` (default: the machine's)")
	return cmd
}

func (c *bandwidthCommand) judgeLog(cmd *cobra.Command) (_ nccl.Status, err error) {
	standard := nccl.Standard{Floor: int(c.floor)}
	if standard.Table, err = machineconfig.Load(c.tablePath); err != nil {
		return "", err
	}
	if c.machine != "" {
		if standard.Machine, err = standard.Table.Machine(c.machine); err != nil {
			return "", err
		} else if standard.Machine.Stack == "" {
			return "", errors.New("that machine has no GPUDirect")
		}
	}
	from := cmd.InOrStdin()
	if c.logPath != "-" {
		file, err := os.Open(c.logPath)
		if err != nil {
			return "", err
		}
		defer file.Close()
		from = file
	}
	log, err := nccl.Read(from)
	if err != nil {
		return "", fmt.Errorf("%s: %w", c.logPath, err)
	}
	verdict := log.Judge(standard)
	return verdict.Status, c.format.print(cmd.OutOrStdout(), bandwidthreport.Verdict{Verdict: verdict})
}

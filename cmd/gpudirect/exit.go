package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// The exit statuses of check, explain and bandwidth.
const (
	exitFailed    = 1
	exitUnchecked = 2
)

// exitError ends the program with a status of its own. It has no cause if the output has said it all.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Unwrap() error { return e.cause }

func (e exitError) Error() string {
	if e.cause == nil {
		return fmt.Sprint("exit status ", e.status)
	}
	return e.cause.Error()
}

// exitWith ends a command whose output has said it all.
func exitWith(failed, unseen bool) error {
	switch {
	case failed:
		return exitError{status: exitFailed}
	case unseen:
		return exitError{status: exitUnchecked}
	}
	return nil
}

// exitUncheckedOnBadUsage keeps a mistyped command line from looking like a failure of what the command judges.
func exitUncheckedOnBadUsage(cmd *cobra.Command) {
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return exitError{exitUnchecked, cmd.Root().FlagErrorFunc()(cmd, err)}
	})
	if validate := cmd.Args; validate != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if err := validate(cmd, args); err != nil {
				return exitError{exitUnchecked, err}
			}
			return nil
		}
	}
}

func addStrictFlag(cmd *cobra.Command, strict *bool) {
	cmd.Flags().BoolVar(strict, "strict", false, "count a warning as a failure")
}

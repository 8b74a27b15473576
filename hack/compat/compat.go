// Package compat has the tests that fail on a break of the last release, and their baseline. See docs/development.md.
package compat

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

// baseline returns what the release had, from a file. Under `make baseline` it first stores current there.
func baseline(t *testing.T, file, current string) string {
	t.Helper()
	if os.Getenv("MOVE_BASELINE") != "" {
		require.NoError(t, os.WriteFile(file, []byte(current), 0o644))
	}
	released, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NotEmpty(t, released, file)
	return string(released)
}

func failOnBreaks(t *testing.T, file string, breaks []string) {
	t.Helper()
	if len(breaks) > 0 {
		t.Errorf("These changes break users of the last release. Restore what %s has, and add the new form beside it:\n%s", file, strings.Join(breaks, "\n"))
	}
}

// HoldLines fails the test unless each line of a baseline file is among the current ones.
func HoldLines(t *testing.T, file string, current []string) {
	t.Helper()
	current = slices.Compact(slices.Sorted(slices.Values(current)))
	var breaks []string
	for line := range strings.Lines(baseline(t, file, strings.Join(current, "\n")+"\n")) {
		if line = strings.TrimSpace(line); !slices.Contains(current, line) {
			breaks = append(breaks, "gone: "+line)
		}
	}
	failOnBreaks(t, file, breaks)
}

// Flags returns a line for each command, flag and shorthand of a program.
func Flags(cmd *cobra.Command) []string {
	lines := []string{cmd.CommandPath()}
	for _, alias := range cmd.Aliases {
		lines = append(lines, strings.TrimSuffix(cmd.CommandPath(), cmd.Name())+alias)
	}
	cmd.InitDefaultVersionFlag()
	add := func(f *pflag.Flag) {
		lines = append(lines, fmt.Sprintf("%s --%s (%s)", cmd.CommandPath(), f.Name, cmp.Or(f.Value.Type(), "text")))
		if f.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("%s --%s as -%s", cmd.CommandPath(), f.Name, f.Shorthand))
		}
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	for _, sub := range cmd.Commands() {
		lines = append(lines, Flags(sub)...)
	}
	return lines
}

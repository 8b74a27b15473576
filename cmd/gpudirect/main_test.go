package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func run(stdin string, args ...string) (stdout, stderr string, _ error) {
	var out, errOut strings.Builder
	cmd := newRootCommand()
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&errOut)
	err := cmd.Execute()
	return out.String(), errOut.String(), err
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func golden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	assert.Equal(t, read(t, path), got, "if the change is meant, run `make generate`")
}

// goldenOutput holds what a page shows below a command, up to the end of its code block.
func goldenOutput(t *testing.T, path, command, got string) {
	t.Helper()
	prompt := "$ " + command + "\n"
	block := regexp.MustCompile("(?s)" + regexp.QuoteMeta(prompt) + ".*?```")
	require.Regexp(t, block, read(t, path))
	golden(t, path, block.ReplaceAllLiteralString(read(t, path), prompt+got+"```"))
}

func TestGoldenMachineListInTheDocs(t *testing.T) {
	list, _, err := run("", "machines")
	require.NoError(t, err)
	goldenOutput(t, "../../docs/machine-table.md", "gpudirect machines", list)
}

func TestMachines(t *testing.T) {
	t.Parallel()
	out, _, err := run("", "machines", "-o", "json", "--machine-table", "../../manifests/examples/machines-time-sliced.yaml")
	require.NoError(t, err)
	type row struct {
		Name, Stack string
		Default     bool
		TimeSlices  int
	}
	var rows []row
	require.NoError(t, json.Unmarshal([]byte(out), &rows))
	assert.Contains(t, rows, row{Name: "time-sliced", Default: true, TimeSlices: 20})
	assert.Contains(t, rows, row{Name: "a3-megagpu-8g", Stack: "tcpxo"})

	out, _, err = run("", "machines", "a3-mega")
	require.NoError(t, err)
	assert.Regexp(t, `NCCL_PROTO +yes +Simple,LL128\n`, out)
	assert.Regexp(t, `v1.0.15 +v1.0.21 +default\n`, out)

	_, _, err = run("", "machines", "-o", "yaml")
	assert.ErrorContains(t, err, "must be table or json")
}

func TestABadTableStopsEveryCommandAtTheStart(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "machines.yaml")
	require.NoError(t, os.WriteFile(path, []byte("version: 1\nmachine: {}\n"), 0o600))
	for _, args := range [][]string{{"machines"}, {"inject", "-f", "-"}, {"serve", "--kubeconfig", path + ".absent"}} {
		_, _, err := run("", append(args, "--machine-table", path)...)
		assert.EqualError(t, err, path+`:2: machine: unknown field; did you mean "machines"?`)
	}
}

func TestVersion(t *testing.T) {
	t.Parallel()
	out, _, err := run("", "version")
	require.NoError(t, err)
	assert.Regexp(t, `^gpudirect \S+ \(go1`, out)
}

func TestAsAKubectlPlugin(t *testing.T) {
	t.Parallel()
	as := func(program string, args ...string) string {
		var out strings.Builder
		root := newRootCommand()
		root.SetOut(&out)
		root.SetErr(io.Discard)
		adaptToProgramName(root, "/usr/local/bin/"+program, args)
		require.NoError(t, root.Execute())
		return out.String()
	}
	assert.Contains(t, as("kubectl-gpudirect", "check", "--help"), "kubectl gpudirect check [-f FILE]")
	assert.Contains(t, as("kubectl_complete-gpudirect", "machines", ""), "\na3-mega\n")
	assert.Contains(t, as("kubectl_complete-gpudirect", "check", "--skip", ""), "\nunwired\n")
}

const commandsHead = `# Commands

<!-- Generated from the programs' help by "make generate". -->

Most days you need only [check](../check.md) before a job and [explain](../explain.md) after it. This page has the help of every command.

| Command | What it does |
|---|---|
`

func TestGoldenCommandReference(t *testing.T) {
	t.Parallel()
	var index, sections strings.Builder
	add := func(name, summary, help string) {
		fmt.Fprintf(&index, "| [%s](#%s) | %s |\n", name, strings.ReplaceAll(name, " ", "-"), summary)
		fmt.Fprintf(&sections, "\n## %s\n\n```text\n%s```\n", name, help)
	}
	for _, command := range newRootCommand().Commands() {
		help, _, err := run("", command.Name(), "--help")
		require.NoError(t, err)
		add(command.CommandPath(), command.Short, help)
	}
	// The exporter's command is in a main package of its own, which cannot be imported.
	help, err := exec.CommandContext(t.Context(), "go", "run", "-buildvcs=false", "../gpudirect-exporter", "--help").Output()
	require.NoError(t, err)
	summary, _, _ := strings.Cut(string(help), "\n")
	add("gpudirect-exporter", summary, string(help))
	golden(t, "../../docs/reference/commands.md", commandsHead+index.String()+sections.String())
}

func TestAFileWithoutItsFlagIsToldSo(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"check", "inject", "uninject", "plan"} {
		_, _, err := run("", command, "job.yaml")
		assert.ErrorContains(t, err, "-f job.yaml")
	}
}

// A script may let check's status 2 pass, and a typo must not get through that way.
func TestTheExitStatusOfAMistypedCommandLine(t *testing.T) {
	t.Parallel()
	for args, status := range map[string]int{"check --bogus": exitFailed, "check job.yaml": exitFailed, "explain --bogus": exitUnchecked} {
		_, _, err := run("", strings.Fields(args)...)
		assert.Equal(t, status, statusOf(err), args)
	}
}

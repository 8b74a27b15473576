//go:build linux

package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const program = "../../bin/gpudirect"

// shape is a way to put many Jobs in a file.
type shape struct {
	name string
	of   func(job string, count int) string
}

var (
	asDocuments = shape{"documents", func(job string, count int) string { return repeat(job, "---\n", "", count) }}
	asList      = shape{"one List", func(job string, count int) string {
		return "apiVersion: v1\nkind: List\nitems:\n" + repeat(job, "  -\n", "    ", count)
	}}
	asJobSet = shape{"one JobSet", func(job string, count int) string {
		return "apiVersion: jobset.x-k8s.io/v1alpha2\nkind: JobSet\nspec:\n  replicatedJobs:\n" + repeat(job, "    - template:\n", "        ", count)
	}}
)

func repeat(job, ahead, margin string, count int) string {
	var out strings.Builder
	for i := range count {
		out.WriteString(ahead)
		for line := range strings.Lines(strings.Replace(job, "name: train\n", fmt.Sprintf("name: train-%d\n", i), 1)) {
			out.WriteString(margin + line)
		}
	}
	return out.String()
}

// injection is one run of the program.
type injection struct {
	cpu    time.Duration
	peakMB float64
	wired  int
	stderr string
}

func injectJobs(b *testing.B, s shape, count int, flags ...string) injection {
	return runOnJobs(b, "../../manifests/examples/job.yaml", s, count, append([]string{"inject"}, flags...))
}

func runOnJobs(b *testing.B, path string, s shape, count int, args []string) injection {
	job, err := os.ReadFile(path)
	require.NoError(b, err)
	dir := b.TempDir()
	input, output := filepath.Join(dir, "jobs.yaml"), filepath.Join(dir, "out")
	require.NoError(b, os.WriteFile(input, []byte(s.of(string(job), count)), 0o600))
	out, err := os.Create(output)
	require.NoError(b, err)
	defer out.Close()

	var stderr strings.Builder
	cmd := exec.CommandContext(b.Context(), program, append(args, "-f", input)...)
	cmd.Stdout, cmd.Stderr = out, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		b.Fatal(err)
	}
	printed, err := os.ReadFile(output)
	require.NoError(b, err)
	return injection{
		cpu:    cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(),
		peakMB: float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024 / 1e6,
		wired:  bytes.Count(printed, []byte("gpudirect.dev/injected:")),
		stderr: stderr.String(),
	}
}

func buildProgram(b *testing.B) {
	built, err := exec.CommandContext(b.Context(), "go", "build", "-o", program, "../../cmd/gpudirect").CombinedOutput()
	require.NoError(b, err, string(built))
	b.ReportMetric(0, "ns/op")
}

// BenchmarkInject measures `gpudirect inject` on 300 and on 3,000 Jobs, and on input past its limits.
func BenchmarkInject(b *testing.B) {
	buildProgram(b)
	const few, many = 300, 3000
	rows := []string{"JOBS AS\tFLAGS\tCPU s, 300\tCPU s, 3,000\tPEAK MB, 3,000"}
	for _, s := range []shape{asDocuments, asList, asJobSet} {
		for _, flags := range [][]string{nil, {"--diff"}} {
			small, large := injectJobs(b, s, few, flags...), injectJobs(b, s, many, flags...)
			require.Equal(b, []int{few, many}, []int{small.wired, large.wired}, large.stderr)
			rows = append(rows, fmt.Sprintf("%s\t%s\t%.2f\t%.2f\t%.0f", s.name, strings.Join(flags, " "), small.cpu.Seconds(), large.cpu.Seconds(), large.peakMB))
			name := fmt.Sprint(s.name, " ", flags)
			defer goal(b, "CPU for each Job at 3,000, as a multiple of that at 300, for "+name, float64(large.cpu/many)/float64(small.cpu/few), 1.5)
			defer goal(b, "Peak MB at 3,000 Jobs, for "+name, large.peakMB, 400)
		}
	}
	table(rows...)

	for _, count := range []int{10_001, 100_000} {
		refused := injectJobs(b, asList, count, "--diff")
		require.Contains(b, refused.stderr, "give it in parts")
		goal(b, fmt.Sprintf("CPU seconds to refuse a List of %d Jobs", count), refused.cpu.Seconds(), 5)
	}
}

// BenchmarkUninject measures `gpudirect uninject --diff` on a List of 30 and of 300 hand-wired Jobs.
func BenchmarkUninject(b *testing.B) {
	buildProgram(b)
	msForEach := func(count int) float64 {
		run := runOnJobs(b, "../../cmd/gpudirect/testdata/uninject/by-hand.yaml", asList, count, []string{"uninject", "--diff"})
		require.Contains(b, run.stderr, fmt.Sprintf("changed %d pod templates", count))
		return run.cpu.Seconds() * 1000 / float64(count)
	}
	small, large := msForEach(30), msForEach(300)
	table("CPU ms FOR EACH OF 30\tOF 300", fmt.Sprintf("%.0f\t%.0f", small, large))
	goal(b, "CPU for each Job at 300, as a multiple of that at 30", large/small, 1.5)
}

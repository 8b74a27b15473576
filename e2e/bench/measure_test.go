//go:build linux

// Package bench measures admission against its rivals. Each benchmark prints a table, and fails if it misses a goal.
package bench

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
)

const (
	connections = 16
	rounds      = 15
)

var profileAddress = flag.String("pprof-address", "", "where gpudirect serves its profiles while it is measured")

var prepare = sync.OnceValue(func() error {
	if err := sandbox.Prepare(context.Background(), os.Stderr); err != nil {
		return err
	}
	build := exec.Command("go", "build", "-o", "../../.tools/bin/rival", "../cmd/rival")
	build.Stderr = os.Stderr
	return build.Run()
})

func start(b *testing.B, opts sandbox.Options) *sandbox.Sandbox {
	require.NoError(b, prepare())
	opts.Dir, opts.DefaultGC = b.TempDir(), true
	if *profileAddress != "" {
		opts.ServeArgs = append(opts.ServeArgs, "--pprof-address="+*profileAddress)
	}
	s, err := sandbox.Start(b.Context(), opts)
	require.NoError(b, err)
	b.Cleanup(s.Stop)
	b.ReportMetric(0, "ns/op")
	return s
}

// load calls f count times from 16 goroutines, and returns how long each call took.
func load(b *testing.B, count int, f func(i int) error) []time.Duration {
	took := make([]time.Duration, count)
	var next atomic.Int64
	var workers errgroup.Group
	for range connections {
		workers.Go(func() error {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				start := time.Now()
				if err := f(i); err != nil {
					return err
				}
				took[i] = time.Since(start)
			}
			return nil
		})
	}
	require.NoError(b, workers.Wait())
	return took
}

func cpuOf(b *testing.B, pid int) time.Duration {
	var now unix.Timespec
	require.NoError(b, unix.ClockGettime(int32(^pid<<3|2), &now)) // The ID is clock_getcpuclockid's on Linux.
	return time.Duration(now.Nano())
}

// cpuPerCall returns the CPU time that a process spends on each call of a load.
func cpuPerCall(b *testing.B, pid, count int, f func(int) error) time.Duration {
	before := cpuOf(b, pid)
	load(b, count, f)
	return (cpuOf(b, pid) - before) / time.Duration(count)
}

// series is one contender's figure in each round.
type series []time.Duration

func (s series) median() time.Duration { return slices.Sorted(slices.Values(s))[len(s)/2] }

// over compares round by round, which cancels the machine's drift.
func (s series) over(base series) float64 {
	ratios := make([]float64, len(s))
	for i := range s {
		ratios[i] = float64(s[i]) / float64(base[i])
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/2]
}

// interleave measures each contender in turn, after a round to warm up. The order turns with each round.
func interleave(count int, contenders ...func() time.Duration) []series {
	results := make([]series, len(contenders))
	for round := range count + 1 {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			if figure := contenders[i](); round > 0 {
				results[i] = append(results[i], figure)
			}
		}
	}
	return results
}

func memoryOf(b *testing.B, pid int) procfs.ProcStatus {
	process, err := procfs.NewProc(pid)
	require.NoError(b, err)
	status, err := process.NewStatus()
	require.NoError(b, err)
	return status
}

// table prints rows of tab-separated cells. The testing package would cut a benchmark's log short.
func table(rows ...string) {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w)
	for _, row := range rows {
		fmt.Fprintln(w, row)
	}
	w.Flush()
	if average, err := os.ReadFile("/proc/loadavg"); err == nil {
		fmt.Println("Load average:", strings.Fields(string(average))[0])
	}
}

func goal(b *testing.B, what string, figure, most float64) {
	b.Helper()
	verdict := "met"
	if figure > most {
		verdict = "MISSED"
		b.Fail()
	}
	fmt.Printf("%s: %.2f, against at most %v: %s\n", what, figure, most, verdict)
}

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

// BenchmarkExporterScrape takes the real exporter's whole CPU time, so go-nvml and the stand-in count against it.
//
// What a scrape reads of a process that it has seen is its comm, so that is the kernel's own file, of one of 1,000
// real processes. The cgroup files are fixtures, since making real cgroups needs root.
func BenchmarkExporterScrape(b *testing.B) {
	const gpuCount, podCount, realCount, wiredPID = 8, 160, 1000, 500
	n := newGPUNode(b)
	var pods []*corev1.Pod
	for i := range podCount {
		pods = append(pods, n.pod(fmt.Sprint("inference-server-", i), 1))
	}
	// RDMA's counters take the most files to read.
	nics := map[string]fakegpu.Bytes{"eth0": {}}
	for i := range gpuCount {
		nic := fmt.Sprint("eth", i+2)
		nics[nic] = fakegpu.Bytes{}
		require.NoError(b, n.SetRDMAPort(wiredPID, fakegpu.RDMAPort{NIC: nic, PCIAddress: fmt.Sprintf("0000:9%d:00.0", i)}))
	}
	n.networked("wired", "main", wiredPID, nics, annotated(v1alpha1.InjectedAnnotation, "stack=rdma"))
	var sleepers []int
	for range realCount {
		cmd := exec.CommandContext(b.Context(), "sleep", "600")
		require.NoError(b, cmd.Start())
		b.Cleanup(func() { _ = cmd.Wait() }) // It has been killed.
		sleepers = append(sleepers, cmd.Process.Pid)
	}

	costs := map[int]scrapeCost{}
	for _, count := range []int{1000, 10_000} {
		processes := make([][]fakegpu.Process, gpuCount)
		for i := range count {
			pid, pod := count+i, pods[i%podCount]
			n.process(pid, fakegpu.Cgroup(pod, sim.ContainerID(pod, "main")))
			comm := filepath.Join(n.ProcRoot(), fmt.Sprint(pid), "comm")
			require.NoError(b, os.Remove(comm))
			require.NoError(b, os.Symlink(fmt.Sprintf("/proc/%d/comm", sleepers[i%realCount]), comm))
			processes[i%gpuCount] = append(processes[i%gpuCount], fakegpu.Process{PID: pid, Bytes: 32 * mib, SM: 1})
		}
		var gpus []fakegpu.GPU
		for _, on := range processes {
			gpus = append(gpus, withHealth(gpuOf(on...), fakegpu.Health{Links: 18}))
		}
		n.set(gpus...)
		n.start()
		b.Run(fmt.Sprint("processes=", count), func(b *testing.B) {
			cost := measureScrapes(b, n)
			s := n.scrape()
			require.Len(b, s.Sum(podMemory, "pod"), podCount)
			require.Equal(b, values{"": float64(count * 32 * mib)}, s.Sum(podMemory))
			require.Len(b, s.Sum(nicSent, "nic"), len(nics))
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(cost.median, "cpu-ms/scrape")
			b.ReportMetric(cost.first, "cpu-ms/first-scrape")
			b.ReportMetric(cost.peakMB, "peak-rss-MB")
			costs[count] = cost
		})
		n.exporter.Kill()
	}
	assert.Less(b, costs[1000].median, 12.0, "CPU milliseconds for a scrape")
	assert.Less(b, costs[1000].peakMB, 40.0, "peak resident megabytes")
	if len(costs) == 2 {
		assert.LessOrEqual(b, costs[10_000].median/costs[1000].median, 10.0, "the cost of ten times the processes")
	}
}

// scrapeCost has CPU times in milliseconds. The median is of rounds, each long enough to include garbage collection.
type scrapeCost struct{ first, median, peakMB float64 }

func measureScrapes(b *testing.B, n *gpuNode) scrapeCost {
	mean := func(scrapes int) float64 {
		before := cpuTime(b, n.exporter.PID())
		for range scrapes {
			_, err := n.exporter.Get(b.Context(), "/metrics")
			require.NoError(b, err)
			time.Sleep(20 * time.Millisecond) // Its threads go to sleep, as between real scrapes.
		}
		return (cpuTime(b, n.exporter.PID()) - before).Seconds() * 1000 / float64(scrapes)
	}
	first, rounds := mean(1), make([]float64, 7)
	for i := range rounds {
		rounds[i] = mean(32)
	}
	slices.Sort(rounds)
	process, err := procfs.NewProc(n.exporter.PID())
	require.NoError(b, err)
	status, err := process.NewStatus()
	require.NoError(b, err)
	return scrapeCost{first: first, median: rounds[len(rounds)/2], peakMB: float64(status.VmHWM) / 1e6}
}

// cpuTime reads a process's CPU clock, which unlike /proc is finer than a tick.
func cpuTime(b *testing.B, pid int) time.Duration {
	var now unix.Timespec
	require.NoError(b, unix.ClockGettime(int32(^pid<<3|2), &now)) // The ID is clock_getcpuclockid's on Linux.
	return time.Duration(now.Nano())
}

package exporter

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/gpudirect/gpudirect/exporter/internal/driver"
	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
	"github.com/gpudirect/gpudirect/exporter/internal/health"
	"github.com/gpudirect/gpudirect/exporter/internal/nic"
	"github.com/gpudirect/gpudirect/exporter/internal/pods"
	"github.com/gpudirect/gpudirect/exporter/internal/proc"
	"github.com/gpudirect/gpudirect/exporter/internal/usage"
)

// collector reads everything at scrape time, so no series of memory or traffic outlives its process.
type collector struct {
	opts     Options
	metrics  metrics
	counters *prometheus.Registry
	pods     *pods.Watcher
	// needsRestart is read without mu, which a scrape may hold for the whole of NVML's deadline.
	needsRestart atomic.Bool

	mu        sync.Mutex
	driver    *driver.Driver
	processes *proc.Table
	nics      *nic.Meter
	// histories are by the GPU's UUID.
	histories  map[string]*health.History
	problemLog problemLog
}

// snapshot is the node at one moment.
type snapshot struct {
	// driver is nil if none works.
	driver      *driver.Info
	gpus        []gpuSnapshot
	traffic     []nic.Traffic
	nicFailures []gpu.Reason
	problems    problems
}

type gpuSnapshot struct {
	*gpu.GPU
	// shares has an entry for each of the GPU's devices.
	shares []usage.Shares
	status health.Status
}

func (c *collector) Gather() ([]*dto.MetricFamily, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &scrape{node: c.opts.NodeName, families: map[*metric]*dto.MetricFamily{}}
	c.export(s, c.takeSnapshot())
	counters, err := c.counters.Gather()
	return s.sorted(counters), err
}

// refresh brings all that the collector remembers up to date without a scrape.
func (c *collector) refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.takeSnapshot()
}

func (c *collector) takeSnapshot() (node snapshot) {
	defer c.processes.Sweep()
	reading := c.driver.Read()
	pidIsolation := c.processes.PIDIsolation(c.opts.InPod, func(cgroup *proc.Cgroup) bool {
		_, found := c.pods.Owner(cgroup.PodUID, cgroup.ContainerIDs)
		return found
	})
	node.problems = diagnose(reading, pidIsolation, c.podsErr(), c.pods.ClaimsErr())
	c.problemLog.record(reading, node.problems)
	c.needsRestart.Store(node.problems.has(replacedDriver))

	if reading.Err == nil {
		node.driver = &reading.Info
	}
	for i := range reading.GPUs {
		node.gpus = append(node.gpus, c.attributeToPods(&reading.GPUs[i], node.problems.has(noHostPID)))
	}
	if !node.problems.has(noHostPID) {
		node.traffic, node.nicFailures = c.readNICs()
	}
	return node
}

func (c *collector) podsErr() error {
	err := c.pods.Err()
	if err == nil && !c.pods.Synced() {
		return errors.New("the pods have not been listed yet")
	}
	return err
}

// attributeToPods gives a GPU's memory and its faults to the pods that are on it.
func (c *collector) attributeToPods(g *gpu.GPU, noHostPID bool) gpuSnapshot {
	snapshot := gpuSnapshot{GPU: g}
	var users []health.User
	for i := range g.Devices {
		shares := usage.Divide(&g.Devices[i], c.locate, noHostPID, c.opts.ProcessLabels)
		for consumer := range shares.Containers {
			users = append(users, health.User{Pod: health.Pod{Namespace: consumer.Namespace, Name: consumer.Pod}, MIGInstance: g.Devices[i].MIGInstance})
		}
		snapshot.shares = append(snapshot.shares, shares)
	}
	if c.histories[g.UUID] == nil {
		c.histories[g.UUID] = &health.History{}
	}
	snapshot.status = c.histories[g.UUID].Update(time.Now(), g, users)
	return snapshot
}

func (c *collector) locate(pid int) usage.Location {
	process := c.processes.Lookup(pid)
	if process == nil {
		return usage.Location{Unknown: gpu.NoProcess}
	}
	if owner, found := c.pods.Owner(process.Cgroup.PodUID, process.Cgroup.ContainerIDs); found {
		return usage.Location{Owner: owner, Name: process.Name}
	}
	if process.Cgroup.Host {
		return usage.Location{Host: true}
	}
	return usage.Location{Unknown: gpu.NoContainer}
}

func (c *collector) readNICs() ([]nic.Traffic, []gpu.Reason) {
	networks := c.pods.Networks()
	containers := make([]string, len(networks))
	for i, network := range networks {
		containers[i] = network.ContainerID
	}
	processes := c.processes.ContainerProcesses(containers)
	return c.nics.Read(time.Now(), networks, processes)
}

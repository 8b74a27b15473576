package e2e

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
	"github.com/gpudirect/gpudirect/e2e/internal/promtext"
)

const (
	deviceFault = "gpu_device_fault"
	podFault    = "gpu_pod_device_fault"
)

func withHealth(gpu fakegpu.GPU, health fakegpu.Health) fakegpu.GPU {
	gpu.Health = &health
	return gpu
}

// faultsIn returns those that some GPU has, by the labels.
func faultsIn(s promtext.Scrape, labels ...string) values {
	faults := s.Sum(deviceFault, labels...)
	maps.DeleteFunc(faults, func(_ string, has float64) bool { return has == 0 })
	return faults
}

func TestExporterNamesEachFaultBesideItsPod(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.pod("hurt", 1, 101)
	n.pod("spared", 1, 102)
	set := func(health fakegpu.Health) {
		n.set(withHealth(gpuOf(holds(101, gib)), health), withHealth(gpuOf(holds(102, gib)), fakegpu.Health{Links: 18, Blackwell: true, Recoveries: 2}), gpuOf())
	}
	set(fakegpu.Health{Links: 18})
	n.start()
	s := n.expectProblems()
	assert.Empty(t, faultsIn(s))
	assert.Len(t, s.Sum(deviceFault, "gpu", "fault"), 2*11+1, "a GPU that supports nothing says only that it can be read")
	assert.Equal(t, values{"0": 18, "1": 18}, s.Sum("gpu_device_nvlinks_up", "gpu"))
	assert.Equal(t, values{"0": 0, "1": 36}, s.Sum("gpu_device_nvlink_recoveries_total", "gpu"))

	// The masks are those of nvml.h. The last case outlasts its cause.
	for _, c := range []struct {
		health fakegpu.Health
		fault  string
	}{
		{fakegpu.Health{ClockReasons: 0x1 | 0x4}, ""}, // Idle, and at its power cap.
		{fakegpu.Health{ClockReasons: 0x20}, "thermal_slowdown"},
		{fakegpu.Health{ClockReasons: 0x8 | 0x40}, "thermal_slowdown"},
		{fakegpu.Health{ClockReasons: 0x8 | 0x80}, "power_brake"},
		{fakegpu.Health{ClockReasons: 0x8}, "hardware_slowdown"},
		{fakegpu.Health{UncorrectedECC: 3}, "uncorrected_ecc"},
		{fakegpu.Health{RemapPending: true}, "row_remap_pending"},
		{fakegpu.Health{RemapFailed: true}, "row_remap_failed"},
		{fakegpu.Health{RecoveryAction: 2}, "needs_recovery"},
		{fakegpu.Health{LinksDown: 1}, "nvlink_down"},
		{fakegpu.Health{Recoveries: 1}, "nvlink_errors"},
	} {
		c.health.Links = 18
		set(c.health)
		s, ofGPU, ofPod := n.scrape(), values{}, values{}
		if c.fault != "" {
			ofGPU["0 "+c.fault], ofPod["hurt 0 "+c.fault] = 1, 1
		}
		assert.Equal(t, ofGPU, faultsIn(s, "gpu", "fault"), "%+v", c.health)
		assert.Equal(t, ofPod, s.Sum(podFault, "pod", "gpu", "fault"), "%+v", c.health)
		assert.Equal(t, values{"0": float64(c.health.UncorrectedECC), "1": 0}, s.Sum("gpu_device_uncorrected_ecc_errors_total", "gpu"))
		assert.Empty(t, s.Sum(readErrors))
	}

	// What cannot be read is not healthy either.
	broken := withHealth(gpuOf(), fakegpu.Health{Links: 18})
	broken.Faults = fakegpu.Faults{"ecc": fakegpu.Unknown, "remap": fakegpu.Unknown, "clocks": fakegpu.Unknown, "fields": fakegpu.Unknown, "events": fakegpu.Unknown}
	n.set(broken, gpuOf(), gpuOf())
	s = n.scrape()
	assert.Equal(t, values{"unreadable": 0}, s.Sum(deviceFault, "fault"))
	assert.Subset(t, s.Sum(readErrors, "gpu", "value"),
		values{"0 ecc_errors": 1, "0 remapped_rows": 1, "0 clock_reasons": 1, "0 recovery_action": 1, "0 nvlinks": 1, "0 xid_errors": 1})
}

func TestExporterPinsAnXidOnThePodThatItEnded(t *testing.T) {
	parallel(t, exporterSlots)
	const deviceXids, podXids = "gpu_device_xid_errors_total", "gpu_pod_xid_errors_total"
	n := newGPUNode(t)
	killed := n.pod("killed", 1, 101)
	n.pod("fallen", 1, 102)
	n.pod("buggy", 1, 103)
	n.pod("neighbour", 1, 104)
	split := fakegpu.GPU{Instances: []fakegpu.Instance{{ID: 1, Device: holding(holds(103, gib))}, {ID: 2, Device: holding(holds(104, gib))}}}
	reporting := func(gpu fakegpu.GPU, xids ...fakegpu.Xid) fakegpu.GPU {
		return withHealth(gpu, fakegpu.Health{Xids: xids})
	}
	n.set(reporting(gpuOf(holds(101, gib))), reporting(gpuOf(holds(102, gib))), reporting(split))
	n.start()
	assert.Empty(t, n.scrape().Sum(deviceXids))

	n.set(
		reporting(gpuOf(), fakegpu.Xid{Code: 48}, fakegpu.Xid{Code: 48}),
		reporting(faulty(gpuOf(), "handle", fakegpu.GPUIsLost), fakegpu.Xid{Code: 79}),
		reporting(split, fakegpu.Xid{Code: 31, Instance: 1}),
	)
	n.scrape()
	require.NoError(t, n.s.Client.Delete(t.Context(), killed, client.GracePeriodSeconds(0)))
	s := n.awaitScrape(values{"fallen": 1, "buggy": 1, "neighbour": 1}, "gpu_pod_requested_gpus", "pod")
	assert.Equal(t, values{"0 48": 2, "1 79": 1, "2 31": 1}, s.Sum(deviceXids, "gpu", "xid"))
	assert.Equal(t, values{"killed 48": 2, "fallen 79": 1, "buggy 31": 1}, s.Sum(podXids, "pod", "xid"))
	assert.Equal(t, values{"0 xid": 1, "1 xid": 1, "1 unreadable": 1}, faultsIn(s, "gpu", "fault"), "Xid 31 is a program's own error")
	assert.Equal(t, values{"killed xid": 1, "fallen xid": 1, "fallen unreadable": 1}, s.Sum(podFault, "pod", "fault"))
}

// https://github.com/leptonai/gpud/issues/1170
func TestExporterTakesAGPUWithUnifiedMemoryForUp(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.pod("train", 1, 101)
	n.set(faulty(gpuOf(holds(101, gib)), "memory", fakegpu.NotSupported))
	n.start()
	s := n.expectProblems()
	assert.Equal(t, values{"0": 1}, s.Sum("gpu_device_up", "gpu"))
	assert.Equal(t, values{"train": gib}, s.Sum(podMemory, "pod"))
	for _, absent := range []string{usedMemory, restMemory, "gpu_device_memory_total_bytes", readErrors} {
		assert.Empty(t, s.Sum(absent), absent)
	}
}

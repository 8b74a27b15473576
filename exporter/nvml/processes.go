//go:build cgo

package nvml

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
)

const (
	// maxPID is Linux's PID_MAX_LIMIT.
	maxPID = 1 << 22
	// maxBytes bounds a process's memory where the device's size is unknown.
	maxBytes = 1 << 48
	// sampleWindow is how old a sample of a process's utilisation may be. Asking for those since the last
	// scrape would let two scrapers take each other's.
	sampleWindow = 5 * time.Second
)

// readProcesses merges NVML's three lists. Each gives a process's whole memory, so it counts once.
func (r *reading) readProcesses(device *gpu.Device, handles []nvml.Device) {
	var infos []nvml.ProcessInfo
	device.Listed = true
	add := func(function string, f func() ([]nvml.ProcessInfo, nvml.Return)) {
		list, ret := call(r, function, f)
		if function != computeProcesses && isUnsupported(ret) {
			return
		}
		device.Listed = r.ok(gpu.ProcessList, ret) && device.Listed
		infos = append(infos, list...)
	}
	for _, handle := range handles {
		add(computeProcesses, handle.GetComputeRunningProcesses)
		add(mpsProcesses, handle.GetMPSComputeRunningProcesses)
		add(graphicsProcesses, handle.GetGraphicsRunningProcesses)
	}

	limit := uint64(maxBytes)
	if device.Memory != nil {
		limit = device.Memory.Total
	}
	// Of one PID's entries, the first is then its largest amount that can be true.
	rank := func(info nvml.ProcessInfo) uint64 {
		if info.UsedGpuMemory > limit {
			return 0
		}
		return info.UsedGpuMemory + 1
	}
	slices.SortFunc(infos, func(a, b nvml.ProcessInfo) int {
		return cmp.Or(cmp.Compare(a.Pid, b.Pid), cmp.Compare(rank(b), rank(a)))
	})
	infos = slices.CompactFunc(infos, func(a, b nvml.ProcessInfo) bool { return a.Pid == b.Pid })

	device.Processes = make([]gpu.Process, len(infos))
	for i := range infos {
		info, process := &infos[i], &device.Processes[i]
		if info.Pid == 0 || info.Pid > maxPID {
			r.Fail(gpu.ProcessOwner, gpu.Impossible) // The entry is garbage, and so may its amount be.
			continue
		}
		process.PID = int(info.Pid)
		switch {
		case info.UsedGpuMemory == math.MaxUint64:
			r.Fail(gpu.ProcessMemory, gpu.NotAvailable)
		case info.UsedGpuMemory > limit:
			r.Fail(gpu.ProcessMemory, gpu.Impossible)
		default:
			process.Bytes = &info.UsedGpuMemory
		}
	}
}

// readProcessUtilization gives each process its newest sample. NVML has none for one that was idle.
func (r *reading) readProcessUtilization(handle nvml.Device, processes []gpu.Process) {
	if len(processes) == 0 {
		return
	}
	samples, ret := call(r, processUtilization, func() (samples []nvml.ProcessUtilizationSample, ret nvml.Return) {
		// go-nvml slices past its buffer if a sample arrives between its two calls.
		defer func() {
			if recover() != nil {
				ret = nvml.ERROR_INSUFFICIENT_SIZE
			}
		}()
		return handle.GetProcessUtilization(uint64(time.Now().Add(-sampleWindow).UnixMicro()))
	})
	if ret == nvml.ERROR_NOT_FOUND || !r.ok(gpu.ProcessUtilization, ret) {
		return
	}
	newest := make(map[int]*nvml.ProcessUtilizationSample, len(samples))
	for i, sample := range samples {
		if other := newest[int(sample.Pid)]; other == nil || sample.TimeStamp > other.TimeStamp {
			newest[int(sample.Pid)] = &samples[i]
		}
	}
	for i, process := range processes {
		if sample := newest[process.PID]; sample != nil && process.PID != 0 {
			processes[i].SMUtilization = r.ratio(gpu.ProcessUtilization, sample.SmUtil)
		}
	}
}

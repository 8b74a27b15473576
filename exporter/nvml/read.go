//go:build cgo

package nvml

import (
	"math"
	"slices"
	"strconv"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
)

// maxAttempts bounds the re-reading of a device whose memory changes between the calls.
const maxAttempts = 3

// reading is one GPU's, under way.
type reading struct {
	*library
	gpu.GPU
	isMIG bool
}

func (l *library) Read(index int) gpu.GPU {
	l.session.RLock()
	defer l.session.RUnlock()
	r := reading{library: l, GPU: gpu.GPU{Index: index}}
	r.read()
	r.readXids()
	return r.GPU
}

// ok records a failure unless the call succeeded.
func (r *reading) ok(value gpu.Value, ret nvml.Return) bool {
	if ret != nvml.SUCCESS {
		r.Fail(value, reason(ret))
	}
	return ret == nvml.SUCCESS
}

// call makes a call that needs an optional function.
func call[T any](r *reading, function string, f func() (T, nvml.Return)) (result T, _ nvml.Return) {
	if !r.has[function] {
		return result, nvml.ERROR_FUNCTION_NOT_FOUND
	}
	return f()
}

// isUnsupported tells a feature that the GPU or the driver does not have from one that failed.
func isUnsupported(ret nvml.Return) bool {
	return ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_FUNCTION_NOT_FOUND
}

func (r *reading) read() {
	handle, ret := r.nvml.DeviceGetHandleByIndex(r.Index)
	if !r.ok(gpu.WholeGPU, ret) {
		return
	}
	uuid, ret := handle.GetUUID()
	if !r.ok(gpu.WholeGPU, ret) {
		return
	}
	r.UUID = toLabelValue(uuid)
	if model, ret := call(r, name, handle.GetName); r.ok(gpu.Model, ret) {
		r.Model = toLabelValue(model)
	}
	r.watchXids(handle)
	r.readHealth(handle)

	mode, ret := call(r, migMode, func() (int, nvml.Return) {
		current, _, ret := handle.GetMigMode()
		return current, ret
	})
	if !isUnsupported(ret) && !r.ok(gpu.MIGInstances, ret) {
		return
	}
	if r.isMIG = ret == nvml.SUCCESS && mode == nvml.DEVICE_MIG_ENABLE; r.isMIG {
		// MIG turns NVLink off. NVML has no utilisation under it, and may deny the parent's memory.
		r.readInstances(handle)
		return
	}
	r.readNVLinks(handle)
	device := r.readDevice(handle)
	r.readProcessUtilization(handle, device.Processes)
	r.Devices = []gpu.Device{device}
	if rates, ret := call(r, utilization, handle.GetUtilizationRates); r.ok(gpu.Utilization, ret) {
		r.Utilization = r.ratio(gpu.Utilization, rates.Gpu)
	}
}

// readInstances groups the MIG devices by GPU instance, since its compute instances share its memory.
func (r *reading) readInstances(parent nvml.Device) {
	slots, ret := call(r, migCount, parent.GetMaxMigDeviceCount)
	if !r.ok(gpu.MIGInstances, ret) {
		return
	}
	var ids []int
	handles := map[int][]nvml.Device{}
	for slot := range slots {
		handle, ret := call(r, migHandle, func() (nvml.Device, nvml.Return) { return parent.GetMigDeviceHandleByIndex(slot) })
		if ret == nvml.ERROR_NOT_FOUND || !r.ok(gpu.MIGInstances, ret) {
			continue
		}
		if id, ret := call(r, migInstanceID, handle.GetGpuInstanceId); r.ok(gpu.MIGInstances, ret) {
			if !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
			handles[id] = append(handles[id], handle)
		}
	}
	for _, id := range ids {
		device := r.readDevice(handles[id]...)
		device.MIGInstance = strconv.Itoa(id)
		r.Devices = append(r.Devices, device)
	}
}

// readDevice reads one memory, and the processes that any of the handles has in it.
func (r *reading) readDevice(handles ...nvml.Device) (device gpu.Device) {
	earlier := len(r.Failures)
	for range maxAttempts {
		r.Failures = r.Failures[:earlier]
		device = gpu.Device{Memory: r.readMemory(handles[0])}
		r.readProcesses(&device, handles)
		if !device.Overcounted() {
			break
		}
	}
	return device
}

func (r *reading) readMemory(handle nvml.Device) *gpu.Memory {
	v2, ret := call(r, memoryV2, handle.GetMemoryInfo_v2)
	memory := &gpu.Memory{Total: v2.Total, Used: v2.Used, Reserved: &v2.Reserved}
	if isUnsupported(ret) || ret == nvml.ERROR_ARGUMENT_VERSION_MISMATCH {
		var v1 nvml.Memory
		v1, ret = call(r, memoryV1, handle.GetMemoryInfo)
		memory = &gpu.Memory{Total: v1.Total, Used: v1.Used}
	}
	// A GPU that shares the system's memory, such as the GB10, supports neither call and still lists its processes.
	if ret == nvml.ERROR_NOT_SUPPORTED || !r.ok(gpu.DeviceMemory, ret) {
		return nil
	}
	if memory.Total == 0 || memory.Total == math.MaxUint64 || memory.Used > memory.Total {
		r.Fail(gpu.DeviceMemory, gpu.Impossible)
		return nil
	}
	if memory.Reserved != nil && *memory.Reserved > memory.Total {
		r.Fail(gpu.ReservedMemory, gpu.Impossible)
		memory.Reserved = nil
	}
	return memory
}

func (r *reading) ratio(value gpu.Value, percent uint32) *float64 {
	if percent > 100 {
		r.Fail(value, gpu.Impossible)
		return nil
	}
	return new(float64(percent) / 100)
}

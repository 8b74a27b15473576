//go:build cgo

package nvml

import (
	"encoding/binary"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
)

// supported is ok for a value that many healthy GPUs lack, which is then no failure.
func (r *reading) supported(value gpu.Value, ret nvml.Return) bool {
	return !isUnsupported(ret) && r.ok(value, ret)
}

func (r *reading) readHealth(handle nvml.Device) {
	count, ret := call(r, eccErrors, func() (uint64, nvml.Return) {
		return handle.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
	})
	if r.supported(gpu.ECCErrors, ret) {
		r.Health.UncorrectedECC = &count
	}
	remap, ret := call(r, remappedRows, func() (gpu.RowRemap, nvml.Return) {
		_, _, pending, failed, ret := handle.GetRemappedRows()
		return gpu.RowRemap{Pending: pending, Failed: failed}, ret
	})
	if r.supported(gpu.RemappedRows, ret) {
		r.Health.RowRemap = &remap
	}
	r.readSlowdown(handle)
	if action := r.readField(handle, gpu.RecoveryAction, nvml.FI_DEV_GET_GPU_RECOVERY_ACTION, 1); action != nil {
		r.Health.NeedsRecovery = new(action[0] != uint64(nvml.GPU_RECOVERY_ACTION_NONE))
	}
}

func (r *reading) readSlowdown(handle nvml.Device) {
	reasons, ret := call(r, eventReasons, handle.GetCurrentClocksEventReasons)
	if ret == nvml.ERROR_FUNCTION_NOT_FOUND {
		reasons, ret = call(r, throttleReasons, handle.GetCurrentClocksThrottleReasons)
	}
	if r.supported(gpu.ClockReasons, ret) {
		r.Health.Slowdown = &gpu.Slowdown{
			Thermal:    reasons&(nvml.ClocksEventReasonSwThermalSlowdown|nvml.ClocksThrottleReasonHwThermalSlowdown) != 0,
			PowerBrake: reasons&nvml.ClocksThrottleReasonHwPowerBrakeSlowdown != 0,
			Hardware:   reasons&nvml.ClocksThrottleReasonHwSlowdown != 0,
		}
	}
}

// readNVLinks asks for fields, as NCCL does from Hopper on: one call covers every link.
func (r *reading) readNVLinks(handle nvml.Device) {
	count := r.readField(handle, gpu.NVLinks, nvml.FI_DEV_NVLINK_LINK_COUNT, 1)
	if count == nil || count[0] == 0 {
		return
	}
	links := int(min(count[0], nvml.NVLINK_MAX_LINKS))
	if states := r.readField(handle, gpu.NVLinks, nvml.FI_DEV_NVLINK_GET_STATE, links); states != nil {
		r.Health.NVLinksUp = new(uint64)
		for _, state := range states {
			if state == nvml.NVLINK_STATE_ACTIVE || state == nvml.NVLINK_STATE_SLEEP {
				*r.Health.NVLinksUp++
			}
		}
	}
	// Blackwell has only the second.
	for _, field := range []uint32{nvml.FI_DEV_NVLINK_ERROR_DL_RECOVERY, nvml.FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS} {
		if recoveries := r.readField(handle, gpu.NVLinks, field, links); recoveries != nil {
			r.Health.NVLinkRecoveries = new(uint64)
			for _, count := range recoveries {
				*r.Health.NVLinkRecoveries += count
			}
			return
		}
	}
}

// readField returns a field's value in each scope, such as a link, that has it. If one fails, it returns none.
func (r *reading) readField(handle nvml.Device, value gpu.Value, id uint32, scopes int) (numbers []uint64) {
	fields := make([]nvml.FieldValue, scopes)
	for i := range fields {
		fields[i].FieldId, fields[i].ScopeId = id, uint32(i)
	}
	// A driver that is older than a field calls it invalid.
	lacks := func(ret nvml.Return) bool { return isUnsupported(ret) || ret == nvml.ERROR_INVALID_ARGUMENT }
	if !r.has[fieldValues] {
		return nil
	}
	if ret := handle.GetFieldValues(fields); lacks(ret) || !r.ok(value, ret) {
		return nil
	}
	for _, field := range fields {
		if ret := nvml.Return(field.NvmlReturn); lacks(ret) {
			continue
		} else if !r.ok(value, ret) {
			return nil
		}
		switch nvml.ValueType(field.ValueType) {
		case nvml.VALUE_TYPE_UNSIGNED_INT, nvml.VALUE_TYPE_SIGNED_INT:
			numbers = append(numbers, uint64(binary.NativeEndian.Uint32(field.Value[:])))
		case nvml.VALUE_TYPE_UNSIGNED_LONG, nvml.VALUE_TYPE_UNSIGNED_LONG_LONG, nvml.VALUE_TYPE_SIGNED_LONG_LONG:
			numbers = append(numbers, binary.NativeEndian.Uint64(field.Value[:]))
		default:
			r.Fail(value, gpu.Impossible)
			return nil
		}
	}
	return numbers
}

// Package gpu holds what NVML says of a GPU, as plain data. A nil value is one that could not be read.
package gpu

// GPU is one reading of a physical GPU.
type GPU struct {
	Index       int
	UUID, Model string
	Utilization *float64
	// Devices is the GPU itself or, under MIG, each of its GPU instances.
	Devices  []Device
	Health   Health
	Failures []Failure
}

// Device is the unit that has memory of its own.
type Device struct {
	// MIGInstance is the ID of the GPU instance, or empty for a whole GPU.
	MIGInstance string
	// Memory is also nil for a GPU that has none of its own, but shares the system's.
	Memory *Memory
	// Processes has each PID once.
	Processes []Process
	// Listed is false if there may be more processes.
	Listed bool
}

// Memory is in bytes.
type Memory struct {
	Total, Used uint64
	// Reserved is nil with an old driver, which counts it in Used.
	Reserved *uint64
}

// Process is one that has a context on a device.
type Process struct {
	// PID is zero if the driver gave an impossible one.
	PID           int
	Bytes         *uint64
	SMUtilization *float64
}

// Failure says which value could not be read, and why. Both become labels.
type Failure struct {
	Value  Value
	Reason Reason
}

// Value names something that is read.
type Value string

// The values that can fail.
const (
	WholeGPU           Value = "gpu"
	Model              Value = "model"
	MIGInstances       Value = "mig_instances"
	DeviceMemory       Value = "memory"
	ReservedMemory     Value = "reserved_memory"
	Utilization        Value = "utilization"
	ProcessList        Value = "processes"
	ProcessMemory      Value = "process_memory"
	ProcessUtilization Value = "process_utilization"
	ProcessOwner       Value = "process_owner"
	UnattributedMemory Value = "unattributed_memory"
	XidErrors          Value = "xid_errors"
	ECCErrors          Value = "ecc_errors"
	RemappedRows       Value = "remapped_rows"
	ClockReasons       Value = "clock_reasons"
	RecoveryAction     Value = "recovery_action"
	NVLinks            Value = "nvlinks"
	NICBytes           Value = "nic_bytes"
)

// Reason is one of NVML's errors in snake case, or one of ours.
type Reason string

func (r Reason) Error() string { return string(r) }

// The reasons that code tells apart, and those that are not NVML's.
const (
	Lost         Reason = "gpu_is_lost"
	Timeout      Reason = "timeout"
	NotAvailable Reason = "not_available"
	Impossible   Reason = "impossible"
	NoProcess    Reason = "no_such_process"
	NoContainer  Reason = "unknown_container"
	NoHostPID    Reason = "no_host_pid"
	NotFound     Reason = "not_found"
	NoPermission Reason = "no_permission"
	Unknown      Reason = "unknown"
	Stale        Reason = "stale"
	NotATotal    Reason = "not_a_total"
)

// Fail records a value that could not be read.
func (g *GPU) Fail(value Value, reason Reason) {
	g.Failures = append(g.Failures, Failure{value, reason})
}

// Fault returns the first failure that leaves memory unreported, or nil.
func (g *GPU) Fault() *Failure {
	for i, f := range g.Failures {
		switch f.Value {
		case WholeGPU, MIGInstances, DeviceMemory, ProcessList:
			return &g.Failures[i]
		}
	}
	return nil
}

// Overcounted reports whether the processes hold more than the device has in use.
func (d *Device) Overcounted() bool {
	var held uint64
	for _, p := range d.Processes {
		if p.Bytes != nil {
			held += *p.Bytes
		}
	}
	return d.Memory != nil && held > d.Memory.Used
}

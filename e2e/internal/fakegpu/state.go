package fakegpu

import (
	"cmp"
	"fmt"
	"io"
	"time"
)

// State is all that the stand-in answers from.
type State struct {
	// Faults are of the calls "init" and "count".
	Faults Faults
	GPUs   []GPU
}

// GPU is a physical one. It is in MIG mode if it has Instances.
type GPU struct {
	UUID, Model string
	Utilization uint32
	Device
	Instances []Instance
	// Health is nil for a GPU that supports none of it.
	Health *Health
}

// Health is a GPU's condition.
type Health struct {
	UncorrectedECC            uint64
	RemapPending, RemapFailed bool
	// ClockReasons is NVML's mask, and RecoveryAction its enumeration.
	ClockReasons, RecoveryAction uint64
	// Links is how many NVLinks it has. The first LinksDown are inactive, and each has had Recoveries.
	Links, LinksDown, Recoveries uint64
	// Blackwell has the recoveries under another field.
	Blackwell bool
	// Xids is a log, to which a test adds. A subscriber hears those that come after it.
	Xids []Xid
}

// Xid is an error report. With Instance zero, it is about the whole GPU.
type Xid struct{ Code, Instance int }

// Instance is a MIG device. Two with one ID are compute instances that share a GPU instance.
type Instance struct {
	ID int
	Device
}

// Device has memory, in bytes.
type Device struct {
	Total, Reserved, Used uint64
	Processes             []Process
	// Faults are of the calls "handle", "uuid", "name", "memory", "utilization", "compute", "mps", "graphics",
	// "samples", "mig", "ecc", "remap", "clocks", "fields" and "events".
	Faults Faults
}

// Process is an entry of NVML's lists.
type Process struct {
	PID   int
	Bytes uint64
	// Lists is Compute if it is zero.
	Lists Lists
	// SM is the percentage in a sample that is SampleAge old. With zero there is no sample.
	SM        uint32
	SampleAge time.Duration
}

// Lists is a set of NVML's process lists.
type Lists int

// The lists.
const (
	Compute Lists = 1 << iota
	MPS
	Graphics
)

// Faults maps a call to what it does in place of answering.
type Faults map[string]Fault

// Fault is one of NVML's error codes or, below zero, a misbehaviour.
type Fault int

// The faults that tests use.
const (
	// Grow adds a sample between the call that asks for their number and the one that fetches them.
	Grow            Fault = -2
	Hang            Fault = -1
	NotSupported    Fault = 3
	NoPermission    Fault = 4
	DriverNotLoaded Fault = 9
	GPUIsLost       Fault = 15
	VersionMismatch Fault = 18
	Unknown         Fault = 999
)

func (s State) write(w io.Writer) {
	s.Faults.write(w)
	for i, g := range s.GPUs {
		fmt.Fprintln(w, "gpu", cmp.Or(g.UUID, fmt.Sprint("GPU-", i)), min(len(g.Instances), 1), g.Utilization, cmp.Or(g.Model, "Simulated GPU"))
		g.write(w)
		g.Health.write(w)
		for _, instance := range g.Instances {
			fmt.Fprintln(w, "instance", instance.ID)
			instance.write(w)
		}
	}
}

func (d Device) write(w io.Writer) {
	fmt.Fprintln(w, "memory", d.Total, d.Reserved, d.Used, len(d.Processes))
	for _, p := range d.Processes {
		fmt.Fprintln(w, cmp.Or(p.Lists, Compute), p.PID, p.Bytes, p.SM, p.SampleAge.Microseconds())
	}
	d.Faults.write(w)
}

func (h *Health) write(w io.Writer) {
	if h == nil {
		return
	}
	bit := map[bool]int{true: 1}
	fmt.Fprintln(w, "health", h.UncorrectedECC, bit[h.RemapPending], bit[h.RemapFailed], h.ClockReasons, h.RecoveryAction,
		h.Links, h.LinksDown, h.Recoveries, bit[h.Blackwell])
	for _, xid := range h.Xids {
		fmt.Fprintln(w, "xid", xid.Code, xid.Instance)
	}
}

func (f Faults) write(w io.Writer) {
	for call, fault := range f {
		fmt.Fprintln(w, "fault", call, fault)
	}
}

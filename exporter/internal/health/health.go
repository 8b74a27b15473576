// Package health turns a GPU's readings into faults, and remembers the pods that they hurt. It does no I/O.
package health

import (
	"maps"
	"slices"
	"time"

	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
)

// Fault is a value of the label fault.
type Fault string

// The faults.
const (
	Unreadable       Fault = "unreadable"
	Xid              Fault = "xid"
	UncorrectedECC   Fault = "uncorrected_ecc"
	RowRemapPending  Fault = "row_remap_pending"
	RowRemapFailed   Fault = "row_remap_failed"
	NeedsRecovery    Fault = "needs_recovery"
	NVLinkDown       Fault = "nvlink_down"
	NVLinkErrors     Fault = "nvlink_errors"
	ThermalSlowdown  Fault = "thermal_slowdown"
	PowerBrake       Fault = "power_brake"
	HardwareSlowdown Fault = "hardware_slowdown"
)

// Retention is how long an event counts for: an NVLink error, or the harm to a pod that has left the GPU since.
const Retention = time.Hour

var (
	// criticalXids are those that GKE's own health checker watches: pkg/gpu/nvidia/health_check in
	// GoogleCloudPlatform/container-engine-accelerators. Most others are a program's own errors.
	criticalXids = []uint64{48, 63, 64, 79, 119, 120, 123, 140}
	// slowdowns end no process.
	slowdowns = []Fault{ThermalSlowdown, PowerBrake, HardwareSlowdown}
)

// Pod names one.
type Pod struct{ Namespace, Name string }

// User is a pod with a process on the GPU, or on one MIG instance of it.
type User struct {
	Pod
	MIGInstance string
}

// PodFault is a fault that hurts a pod.
type PodFault struct {
	Pod
	Fault Fault
}

// PodXid is an Xid that was reported while a pod was on the GPU.
type PodXid struct {
	Pod
	Code uint64
}

// Status is what is known of one GPU.
type Status struct {
	// Faults has each that could be judged, and says whether the GPU has it.
	Faults       map[Fault]bool
	AffectedPods map[PodFault]bool
	Xids         map[uint64]uint64
	PodXids      map[PodXid]uint64
}

// History is one GPU's. The worst faults end the processes on it, so those are gone by the reading that shows the
// fault, and only the reading before can name their pods. The zero value is ready for use.
type History struct {
	// These are as last read.
	users    []User
	faults   map[Fault]bool
	reported map[gpu.Xid]uint64

	maxLinksUp   uint64
	recoveries   *uint64
	lastRecovery time.Time
	xids         map[uint64]uint64
	affectedAt   map[PodFault]time.Time
	podXids      map[PodXid]eventCount
}

type eventCount struct {
	count uint64
	last  time.Time
}

// Update takes a reading and the GPU's users in it. The status is valid until the next call.
func (h *History) Update(now time.Time, g *gpu.GPU, users []User) Status {
	if h.faults == nil {
		h.faults, h.xids, h.affectedAt, h.podXids = map[Fault]bool{}, map[uint64]uint64{}, map[PodFault]time.Time{}, map[PodXid]eventCount{}
	}
	recent := slices.Concat(h.users, users)
	// A GPU that cannot be read keeps its last users.
	if g.Fault() == nil || len(users) > 0 {
		h.users = users
	}
	h.countXids(now, g.Health.Xids, recent)

	status := Status{Faults: h.judge(now, g), AffectedPods: map[PodFault]bool{}, Xids: h.xids, PodXids: map[PodXid]uint64{}}
	for fault, has := range status.Faults {
		if has && !h.faults[fault] && !slices.Contains(slowdowns, fault) {
			for _, user := range recent {
				h.affectedAt[PodFault{user.Pod, fault}] = now
			}
		}
		if has {
			for _, user := range users {
				status.AffectedPods[PodFault{user.Pod, fault}] = true
			}
		}
		h.faults[fault] = has
	}

	maps.DeleteFunc(h.affectedAt, func(podFault PodFault, at time.Time) bool {
		return now.Sub(at) > Retention || !h.faults[podFault.Fault]
	})
	for podFault := range h.affectedAt {
		status.AffectedPods[podFault] = true
	}
	maps.DeleteFunc(h.podXids, func(_ PodXid, t eventCount) bool { return now.Sub(t.last) > Retention })
	for xid, t := range h.podXids {
		status.PodXids[xid] = t.count
	}
	return status
}

func (h *History) countXids(now time.Time, reported map[gpu.Xid]uint64, users []User) {
	if reported == nil {
		return
	}
	for xid, count := range reported {
		// The counts start again when NVML does.
		if earlier := h.reported[xid]; earlier <= count {
			count -= earlier
		}
		if count == 0 {
			continue
		}
		h.xids[xid.Code] += count
		hit := map[PodXid]bool{}
		for _, user := range users {
			if xid.MIGInstance == "" || xid.MIGInstance == user.MIGInstance {
				hit[PodXid{user.Pod, xid.Code}] = true
			}
		}
		for key := range hit {
			h.podXids[key] = eventCount{h.podXids[key].count + count, now}
		}
	}
	h.reported = reported
}

func (h *History) judge(now time.Time, g *gpu.GPU) map[Fault]bool {
	read, faults := &g.Health, map[Fault]bool{Unreadable: g.Fault() != nil}
	// No event says that an Xid is over. The reset that cures it takes stopping the exporter, which forgets it.
	if critical := slices.ContainsFunc(criticalXids, func(code uint64) bool { return h.xids[code] > 0 }); critical || read.Xids != nil {
		faults[Xid] = critical
	}
	if read.UncorrectedECC != nil {
		faults[UncorrectedECC] = *read.UncorrectedECC > 0
	}
	if remap := read.RowRemap; remap != nil {
		faults[RowRemapPending], faults[RowRemapFailed] = remap.Pending, remap.Failed
	}
	if read.NeedsRecovery != nil {
		faults[NeedsRecovery] = *read.NeedsRecovery
	}
	if slow := read.Slowdown; slow != nil {
		faults[ThermalSlowdown], faults[PowerBrake] = slow.Thermal, slow.PowerBrake
		faults[HardwareSlowdown] = slow.Hardware && !slow.Thermal && !slow.PowerBrake
	}
	// A card without its bridge has links that are never up.
	if up := read.NVLinksUp; up != nil {
		h.maxLinksUp = max(h.maxLinksUp, *up)
		faults[NVLinkDown] = *up < h.maxLinksUp
	}
	if count := read.NVLinkRecoveries; count != nil {
		if h.recoveries != nil && *count > *h.recoveries {
			h.lastRecovery = now
		}
		h.recoveries, faults[NVLinkErrors] = count, now.Sub(h.lastRecovery) <= Retention
	}
	return faults
}

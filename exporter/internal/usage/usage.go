// Package usage divides a device's memory among containers, the host and the rest. It does no I/O.
package usage

import (
	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
	"github.com/gpudirect/gpudirect/exporter/internal/pods"
)

// Whereabouts says where a process runs: on the host, in the container Owner, or neither for the reason Unknown.
type Whereabouts struct {
	pods.Owner
	Name    string
	Host    bool
	Unknown gpu.Reason
}

// Holder is a container or, where processes are kept apart, one process of it.
type Holder struct {
	pods.Owner
	PID  int
	Name string
}

// Shares divide a device. The bytes of Containers, Host and Rest sum to its use whenever Rest is not nil.
type Shares struct {
	Containers    map[Holder]uint64
	SMUtilization map[pods.Owner]float64
	Host, Rest    *uint64
	// Unattributed counts the processes whose memory is in Rest. It is nil if they could not be listed.
	Unattributed *int
	Failures     []gpu.Failure
}

// Divide gives to Rest whatever it cannot be sure of. noHostPID says that no PID can be looked up.
func Divide(device *gpu.Device, locate func(pid int) Whereabouts, noHostPID, byProcess bool) Shares {
	s := Shares{Containers: map[Holder]uint64{}, SMUtilization: map[pods.Owner]float64{}}
	var host, attributed uint64
	var unattributed int
	hostKnown := device.Listed && !noHostPID
	for _, process := range device.Processes {
		if process.PID == 0 { // Its failure is already counted.
			unattributed++
			continue
		}
		where := Whereabouts{Unknown: gpu.NoHostPID}
		if !noHostPID {
			where = locate(process.PID)
		}
		if where.Unknown == "" && !where.Host && process.SMUtilization != nil {
			// Samples are not simultaneous, so their sum can pass the whole.
			s.SMUtilization[where.Owner] = min(s.SMUtilization[where.Owner]+*process.SMUtilization, 1)
		}
		switch {
		case where.Unknown != "":
			unattributed++
			s.Failures = append(s.Failures, gpu.Failure{Value: gpu.ProcessOwner, Reason: where.Unknown})
		case process.Bytes == nil:
			unattributed++
			hostKnown = hostKnown && !where.Host
		case where.Host:
			host += *process.Bytes
		default:
			holder := Holder{Owner: where.Owner}
			if byProcess {
				holder.PID, holder.Name = process.PID, where.Name
			}
			s.Containers[holder] += *process.Bytes
			attributed += *process.Bytes
		}
	}
	if hostKnown || host > 0 {
		s.Host = &host
	}
	if device.Listed {
		s.Unattributed = &unattributed
	}
	switch {
	case device.Memory == nil:
	case attributed+host > device.Memory.Used:
		s.Failures = append(s.Failures, gpu.Failure{Value: gpu.UnattributedMemory, Reason: gpu.Impossible})
	default:
		s.Rest = new(device.Memory.Used - attributed - host)
	}
	return s
}

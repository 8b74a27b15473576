// Package usage divides a device's memory among containers, the host and the rest. It does no I/O.
package usage

import (
	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
	"github.com/gpudirect/gpudirect/exporter/internal/pods"
)

// Location says where a process runs: on the host, in the container Owner, or neither for the reason Unknown.
type Location struct {
	pods.Owner
	Name    string
	Host    bool
	Unknown gpu.Reason
}

// Consumer is a container or, where processes are kept apart, one process of it.
type Consumer struct {
	pods.Owner
	PID  int
	Name string
}

// Shares divide a device. The bytes of Containers, Host and UnattributedBytes sum to its use whenever the last is not nil.
type Shares struct {
	Containers              map[Consumer]uint64
	SMUtilization           map[pods.Owner]float64
	Host, UnattributedBytes *uint64
	// UnattributedProcesses counts the processes whose memory is in UnattributedBytes. It is nil if they could not be listed.
	UnattributedProcesses *int
	Failures              []gpu.Failure
}

// Divide leaves unattributed whatever it cannot be sure of. noHostPID says that no PID can be looked up.
func Divide(device *gpu.Device, locate func(pid int) Location, noHostPID, byProcess bool) Shares {
	s := Shares{Containers: map[Consumer]uint64{}, SMUtilization: map[pods.Owner]float64{}}
	var host, attributed uint64
	var unattributed int
	hostKnown := device.Listed && !noHostPID
	for _, process := range device.Processes {
		if process.PID == 0 { // Its failure is already counted.
			unattributed++
			continue
		}
		where := Location{Unknown: gpu.NoHostPID}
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
			consumer := Consumer{Owner: where.Owner}
			if byProcess {
				consumer.PID, consumer.Name = process.PID, where.Name
			}
			s.Containers[consumer] += *process.Bytes
			attributed += *process.Bytes
		}
	}
	if hostKnown || host > 0 {
		s.Host = &host
	}
	if device.Listed {
		s.UnattributedProcesses = &unattributed
	}
	switch {
	case device.Memory == nil:
	case attributed+host > device.Memory.Used:
		s.Failures = append(s.Failures, gpu.Failure{Value: gpu.UnattributedMemory, Reason: gpu.Impossible})
	default:
		s.UnattributedBytes = new(device.Memory.Used - attributed - host)
	}
	return s
}

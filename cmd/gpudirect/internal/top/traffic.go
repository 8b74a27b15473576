package top

import (
	"fmt"
	"io"
	"slices"
)

// NIC is one of a wired pod's.
type NIC struct {
	Name string `json:"name"`
	// Role is gpu or primary.
	Role          string `json:"role"`
	ReceivedBytes *int64 `json:"receivedBytes,omitempty"`
	SentBytes     *int64 `json:"sentBytes,omitempty"`
	// The rates are between the exporter's last two samples.
	ReceivedBytesPerSecond *float64 `json:"receivedBytesPerSecond,omitempty"`
	SentBytesPerSecond     *float64 `json:"sentBytesPerSecond,omitempty"`
}

func (s *scrape) nic(labels map[string]string) *NIC {
	pod := s.pod(labels)
	pod.Stack = labels["stack"]
	for _, nic := range pod.NICs {
		if nic.Name == labels["nic"] {
			return nic
		}
	}
	nic := &NIC{Name: labels["nic"], Role: labels["role"]}
	pod.NICs = append(pod.NICs, nic)
	return nic
}

func (s *scrape) lacksRate() bool {
	for _, pod := range s.pods {
		if slices.ContainsFunc(pod.NICs, func(nic *NIC) bool { return nic.SentBytesPerSecond == nil }) {
			return true
		}
	}
	return false
}

func (r *Report) writeTraffic(w io.Writer) {
	if !slices.ContainsFunc(r.Pods, func(p *Pod) bool { return len(p.NICs) > 0 }) {
		return
	}
	fmt.Fprintln(w, "\nNAMESPACE\tPOD\tSTACK\tGPU NICS\tIN\tOUT\tPRIMARY IN\tPRIMARY OUT")
	for _, pod := range r.Pods {
		if len(pod.NICs) == 0 {
			continue
		}
		gpu, primary := pod.traffic("gpu"), pod.traffic("primary")
		count := unknown
		if gpu.nics > 0 {
			count = fmt.Sprint(gpu.nics)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", pod.Namespace, pod.Name, pod.Stack, count,
			formatRate(gpu.in), formatRate(gpu.out), formatRate(primary.in), formatRate(primary.out))
	}
}

// traffic sums the rates of the NICs that have one role. They are nil unless each NIC has one.
type traffic struct {
	nics    int
	in, out *float64
}

func (p *Pod) traffic(role string) (f traffic) {
	complete := true
	for _, nic := range p.NICs {
		if nic.Role == role {
			f = traffic{f.nics + 1, addKnown(f.in, nic.ReceivedBytesPerSecond), addKnown(f.out, nic.SentBytesPerSecond)}
			complete = complete && nic.SentBytesPerSecond != nil
		}
	}
	if !complete {
		return traffic{nics: f.nics}
	}
	return f
}

// formatRate is in powers of ten, as NCCL's tests give bandwidth.
func formatRate(bytesPerSecond *float64) string {
	switch {
	case bytesPerSecond == nil:
		return unknown
	case *bytesPerSecond == 0:
		return "0"
	case *bytesPerSecond < 1e6:
		return fmt.Sprintf("%.1f kB/s", *bytesPerSecond/1e3)
	case *bytesPerSecond < 1e9:
		return fmt.Sprintf("%.1f MB/s", *bytesPerSecond/1e6)
	}
	return fmt.Sprintf("%.1f GB/s", *bytesPerSecond/1e9)
}

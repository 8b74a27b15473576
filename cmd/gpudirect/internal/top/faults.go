package top

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/internal/text"
)

// Fault is something that is wrong with a GPU.
type Fault struct {
	DeviceID
	Name string `json:"fault"`
	// Xids are all that the GPU has reported, if the fault is xid.
	Xids []string `json:"xids,omitempty"`
	// Pods are those that it hurts, as NAMESPACE/NAME. Some may have ended by it.
	Pods []string `json:"pods"`
}

const (
	resetGPU     = "drain the node, and reset the GPU or reboot"
	replaceNode  = "drain the node, and have it replaced"
	watchAndMove = "if it lasts, move the job and report the node"
)

var remedies = map[string]string{
	"unreadable":        "see the exporter's log",
	"xid":               resetGPU,
	"uncorrected_ecc":   resetGPU,
	"needs_recovery":    resetGPU,
	"nvlink_down":       resetGPU,
	"row_remap_pending": "reset the GPU or reboot, between jobs",
	"row_remap_failed":  replaceNode,
	"nvlink_errors":     watchAndMove,
	"thermal_slowdown":  watchAndMove,
	"power_brake":       watchAndMove,
	"hardware_slowdown": watchAndMove,
}

func (s *scrape) fault(labels map[string]string) *Fault {
	id := deviceID(labels)
	for _, fault := range s.faults {
		if fault.DeviceID == id && fault.Name == labels["fault"] {
			return fault
		}
	}
	fault := &Fault{DeviceID: id, Name: labels["fault"], Pods: []string{}}
	s.faults = append(s.faults, fault)
	return fault
}

// sortedFaults keeps only the pods of the namespaces, if any are given.
func (s *scrape) sortedFaults(namespaces []string) []*Fault {
	for _, fault := range s.faults {
		fault.Pods = slices.DeleteFunc(fault.Pods, func(pod string) bool {
			namespace, _, _ := strings.Cut(pod, "/")
			return !includesNamespace(namespaces, namespace)
		})
		slices.Sort(fault.Pods)
		if fault.Name == "xid" {
			fault.Xids = slices.SortedFunc(slices.Values(s.xids[fault.DeviceID]), text.CompareNumbered)
		}
	}
	slices.SortFunc(s.faults, func(a, b *Fault) int { return cmp.Or(a.compare(b.DeviceID), cmp.Compare(a.Name, b.Name)) })
	return s.faults
}

func (r *Report) writeFaults(w io.Writer) {
	if !slices.ContainsFunc(r.Nodes, func(n *Node) bool { return len(n.Faults) > 0 }) {
		return
	}
	fmt.Fprintln(w, "\nNODE\tGPU\tFAULT\tHURTS\tWHAT TO DO")
	for _, node := range r.Nodes {
		for _, fault := range node.Faults {
			name := strings.TrimSpace(fault.Name + " " + strings.Join(fault.Xids, ","))
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", node.Name, fault.Index, name, cmp.Or(text.List(fault.Pods, 2), "-"), cmp.Or(remedies[fault.Name], unknown))
		}
	}
}

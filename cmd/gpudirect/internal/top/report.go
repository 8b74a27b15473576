package top

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gpudirect/gpudirect/internal/text"
)

// Report is the use and the health of the cluster's GPUs. Throughout, a nil value is one that could not be read.
type Report struct {
	// Pods are ordered by memory, the most first.
	Pods     []*Pod   `json:"pods"`
	Nodes    []*Node  `json:"nodes"`
	Warnings []string `json:"warnings,omitempty"`
}

// Pod is one that requests a GPU, or uses one.
type Pod struct {
	Namespace     string `json:"namespace"`
	Name          string `json:"name"`
	Node          string `json:"node"`
	RequestedGPUs int64  `json:"requestedGPUs"`
	UsedBytes     *int64 `json:"usedBytes,omitempty"`
	// TotalBytes is the size of the devices that it uses.
	TotalBytes *int64 `json:"totalBytes,omitempty"`
	// Daemon is the container that receives for TCPX or TCPXO.
	Daemon string `json:"daemon,omitempty"`
	// Idle means that only its daemon, if anything, is on a GPU, and that every process on its node is accounted for.
	Idle bool   `json:"idle"`
	Uses []*Use `json:"uses"`
	// Stack and NICs are those of a pod that has GPU NICs.
	Stack string `json:"stack,omitempty"`
	NICs  []*NIC `json:"nics,omitempty"`
}

// Use is one container's share of one device.
type Use struct {
	Container string `json:"container"`
	DeviceID
	UsedBytes     *int64   `json:"usedBytes,omitempty"`
	SMUtilization *float64 `json:"smUtilization,omitempty"`
}

// Node is one whose exporter answered.
type Node struct {
	Name    string    `json:"name"`
	Devices []*Device `json:"devices"`
	Faults  []*Fault  `json:"faults,omitempty"`
	// PodBytes counts the pods of every namespace, whatever the filter.
	PodBytes *int64 `json:"podBytes,omitempty"`
}

// DeviceID names a GPU, or one MIG instance of it.
type DeviceID struct {
	Index       string `json:"gpu"`
	UUID        string `json:"uuid"`
	MIGInstance string `json:"migInstance,omitempty"`
}

// Device is a GPU, or one MIG instance of it.
type Device struct {
	DeviceID
	Unreadable            bool     `json:"unreadable,omitempty"`
	Model                 string   `json:"model,omitempty"`
	TotalBytes            *int64   `json:"totalBytes,omitempty"`
	UsedBytes             *int64   `json:"usedBytes,omitempty"`
	HostBytes             *int64   `json:"hostBytes,omitempty"`
	UnattributedBytes     *int64   `json:"unattributedBytes,omitempty"`
	UnattributedProcesses int      `json:"unattributedProcesses,omitempty"`
	Utilization           *float64 `json:"utilization,omitempty"`
}

func (r *Report) add(name string, s *scrape, namespaces []string) {
	node := &Node{Name: name, Devices: slices.AppendSeq([]*Device{}, maps.Values(s.devices)), Faults: s.sortedFaults(namespaces)}
	slices.SortFunc(node.Devices, func(a, b *Device) int { return a.compare(b.DeviceID) })
	allAttributed := !slices.ContainsFunc(s.problems, func(problem string) bool { return problem != "old_driver" }) &&
		!slices.ContainsFunc(node.Devices, func(d *Device) bool { return d.UnattributedProcesses > 0 })
	if allAttributed {
		node.PodBytes = new(int64)
	}
	shown := len(namespaces) == 0 || slices.ContainsFunc(node.Faults, func(f *Fault) bool { return len(f.Pods) > 0 })
	for _, pod := range s.pods {
		slices.SortFunc(pod.Uses, func(a, b *Use) int { return cmp.Or(a.compare(b.DeviceID), cmp.Compare(a.Container, b.Container)) })
		for i, use := range pod.Uses {
			pod.UsedBytes = addKnown(pod.UsedBytes, use.UsedBytes)
			if device := s.devices[use.DeviceID]; device != nil && (i == 0 || pod.Uses[i-1].DeviceID != use.DeviceID) {
				pod.TotalBytes = addKnown(pod.TotalBytes, device.TotalBytes)
			}
		}
		slices.SortFunc(pod.NICs, func(a, b *NIC) int { return text.CompareNumbered(a.Name, b.Name) })
		isBusy := slices.ContainsFunc(pod.Uses, func(use *Use) bool { return pod.Daemon == "" || use.Container != pod.Daemon })
		pod.Node, pod.Idle = name, allAttributed && !isBusy
		node.PodBytes = addKnown(node.PodBytes, pod.UsedBytes)
		if includesNamespace(namespaces, pod.Namespace) {
			r.Pods, shown = append(r.Pods, pod), true
		}
	}
	if shown {
		r.Nodes = append(r.Nodes, node)
	}
}

func includesNamespace(namespaces []string, namespace string) bool {
	return len(namespaces) == 0 || slices.Contains(namespaces, namespace)
}

func (r *Report) sort() {
	used := func(p *Pod) int64 { return *cmp.Or(p.UsedBytes, new(int64)) }
	slices.SortFunc(r.Pods, func(a, b *Pod) int {
		return cmp.Or(cmp.Compare(used(b), used(a)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(r.Nodes, func(a, b *Node) int { return cmp.Compare(a.Name, b.Name) })
}

func (id DeviceID) compare(other DeviceID) int {
	return cmp.Or(text.CompareNumbered(id.Index, other.Index), text.CompareNumbered(id.MIGInstance, other.MIGInstance), cmp.Compare(id.UUID, other.UUID))
}

// addKnown is nil if neither value is known.
func addKnown[T int64 | float64](a, b *T) *T {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}

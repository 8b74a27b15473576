package top

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

const (
	barWidth = 20
	unknown  = "?"
)

// WriteTable writes a row for each pod, each pod with GPU NICs, each node, and each fault.
func (r *Report) WriteTable(w io.Writer) {
	if len(r.Pods) == 0 {
		fmt.Fprintln(w, "No pod requests or uses a GPU.")
	} else {
		fmt.Fprintln(w, "NAMESPACE\tPOD\tNODE\tREQUESTED\tON GPU\tSM\tMEMORY\tOF THOSE GPUS")
	}
	for _, pod := range r.Pods {
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\t", pod.Namespace, pod.Name, pod.Node, pod.RequestedGPUs)
		switch {
		case !pod.Idle:
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", pod.deviceList(), pod.peakSMUtilization(), formatBytes(pod.UsedBytes), usageBar(pod.UsedBytes, pod.TotalBytes))
		case len(pod.Uses) > 0:
			fmt.Fprintf(w, "%s\t-\t%s\tidle, but for its daemon\n", pod.deviceList(), formatBytes(pod.UsedBytes))
		default:
			fmt.Fprintln(w, "-\t-\t-\tidle")
		}
	}
	r.writeTraffic(w)
	if len(r.Nodes) > 0 {
		fmt.Fprintln(w, "\nNODE\tGPUS\tPODS\tHOST\tREST\tTOTAL\tUSED")
	}
	for _, node := range r.Nodes {
		var all Device
		for _, d := range node.Devices {
			all.HostBytes, all.UnattributedBytes = addKnown(all.HostBytes, d.HostBytes), addKnown(all.UnattributedBytes, d.UnattributedBytes)
			all.UsedBytes, all.TotalBytes = addKnown(all.UsedBytes, d.UsedBytes), addKnown(all.TotalBytes, d.TotalBytes)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", node.Name, node.describeModels(),
			formatBytes(node.PodBytes), formatBytes(all.HostBytes), formatBytes(all.UnattributedBytes), formatBytes(all.TotalBytes), usageBar(all.UsedBytes, all.TotalBytes))
	}
	r.writeFaults(w)
}

// deviceList gives a MIG instance as GPU/INSTANCE.
func (p *Pod) deviceList() string {
	var names []string
	for _, use := range p.Uses {
		names = append(names, strings.TrimSuffix(use.Index+"/"+use.MIGInstance, "/"))
	}
	return cmp.Or(strings.Join(slices.Compact(names), ","), unknown)
}

func (p *Pod) peakSMUtilization() string {
	var highest *float64
	byDevice := map[DeviceID]*float64{}
	for _, use := range p.Uses {
		total := addKnown(byDevice[use.DeviceID], use.SMUtilization)
		byDevice[use.DeviceID] = total
		if total != nil && (highest == nil || *total > *highest) {
			highest = total
		}
	}
	if highest == nil {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", 100*min(*highest, 1))
}

// describeModels reads like "7 × NVIDIA L4, 1 × unreadable".
func (n *Node) describeModels() string {
	var models []string
	counts := map[string]int{}
	for i, d := range n.Devices {
		if i > 0 && n.Devices[i-1].Index == d.Index && d.MIGInstance != "" {
			continue
		}
		model := cmp.Or(d.Model, "GPU")
		if d.Unreadable {
			model = "unreadable"
		}
		if counts[model]++; counts[model] == 1 {
			models = append(models, model)
		}
	}
	for i, model := range models {
		models[i] = fmt.Sprintf("%d × %s", counts[model], model)
	}
	return cmp.Or(strings.Join(models, ", "), unknown)
}

func formatBytes(bytes *int64) string {
	switch {
	case bytes == nil:
		return unknown
	case *bytes == 0:
		return "0"
	case *bytes < 1<<30:
		return fmt.Sprintf("%.0f MiB", math.Ceil(float64(*bytes)/(1<<20)))
	}
	return fmt.Sprintf("%.1f GiB", float64(*bytes)/(1<<30))
}

func usageBar(used, total *int64) string {
	if used == nil || total == nil || *total <= 0 {
		return unknown
	}
	share := float64(*used) / float64(*total)
	filled := min(max(int(math.Round(share*barWidth)), 0), barWidth)
	return fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), 100*share)
}

package top

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/gpudirect/gpudirect/internal/text"
)

// scrape is what one exporter said.
type scrape struct {
	pods     map[[2]string]*Pod // by namespace and name
	devices  map[DeviceID]*Device
	faults   []*Fault
	xids     map[DeviceID][]string
	problems []string
}

// readFamilies guards against Prometheus' parser, which panics on some malformed lines.
func readFamilies(body []byte) (_ map[string]*dto.MetricFamily, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("it is not in Prometheus' text format")
		}
	}()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(bytes.NewReader(body))
}

func parse(body []byte) (*scrape, error) {
	families, err := readFamilies(body)
	if err == nil && families["gpu_exporter_problem"] == nil {
		err = errors.New("gpu_exporter_problem is missing")
	}
	if err != nil {
		return nil, fmt.Errorf("the answer is not gpudirect-exporter's (%w); check the pod's image", err)
	}
	s := &scrape{pods: map[[2]string]*Pod{}, devices: map[DeviceID]*Device{}, xids: map[DeviceID][]string{}}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			// What is no amount, NaN included, counts as unknown.
			if value := metric.GetGauge().GetValue() + metric.GetCounter().GetValue(); value >= 0 && value < math.MaxInt64 {
				s.record(name, labelsOf(metric), value)
			}
		}
	}
	// A GPU under MIG has its memory in its instances, and its model on itself.
	for id, device := range s.devices {
		if whole := s.devices[DeviceID{Index: id.Index, UUID: id.UUID}]; whole != nil {
			device.Model, device.Unreadable = whole.Model, whole.Unreadable
		}
	}
	for id := range s.devices {
		if id.MIGInstance != "" {
			delete(s.devices, DeviceID{Index: id.Index, UUID: id.UUID})
		}
	}
	return s, nil
}

func (s *scrape) record(name string, labels map[string]string, value float64) {
	switch name {
	case "gpu_exporter_problem":
		if value > 0 {
			s.problems = append(s.problems, labels["problem"])
		}
	case "gpu_pod_requested_gpus":
		s.pod(labels).RequestedGPUs += int64(value)
	case "gpu_pod_memory_used_bytes":
		// With process labels, one container has several series.
		use := s.use(labels)
		use.UsedBytes = addKnown(use.UsedBytes, new(int64(value)))
	case "gpu_pod_sm_utilization_ratio":
		s.use(labels).SMUtilization = &value
	case "gpu_pod_daemon_info":
		s.pod(labels).Daemon = labels["container"]
	case "gpu_pod_nic_receive_bytes_total":
		s.nic(labels).ReceivedBytes = new(int64(value))
	case "gpu_pod_nic_transmit_bytes_total":
		s.nic(labels).SentBytes = new(int64(value))
	case "gpu_pod_nic_receive_bytes_per_second":
		s.nic(labels).ReceivedBytesPerSecond = &value
	case "gpu_pod_nic_transmit_bytes_per_second":
		s.nic(labels).SentBytesPerSecond = &value
	case "gpu_pod_device_fault":
		fault := s.fault(labels)
		fault.Pods = append(fault.Pods, labels["namespace"]+"/"+labels["pod"])
	case "gpu_device_fault":
		if value > 0 {
			s.fault(labels)
		}
	case "gpu_device_xid_errors_total":
		s.xids[deviceID(labels)] = append(s.xids[deviceID(labels)], labels["xid"])
	case "gpu_device_up":
		s.device(labels).Unreadable = value == 0
	case "gpu_device_info":
		s.device(labels).Model = labels["model"]
	case "gpu_device_memory_total_bytes":
		s.device(labels).TotalBytes = new(int64(value))
	case "gpu_device_memory_used_bytes":
		s.device(labels).UsedBytes = new(int64(value))
	case "gpu_device_memory_host_bytes":
		s.device(labels).HostBytes = new(int64(value))
	case "gpu_device_memory_unattributed_bytes":
		s.device(labels).UnattributedBytes = new(int64(value))
	case "gpu_device_unattributed_processes":
		s.device(labels).UnattributedProcesses = int(value)
	case "gpu_device_utilization_ratio":
		s.device(labels).Utilization = &value
	}
}

func (s *scrape) pod(labels map[string]string) *Pod {
	key := [2]string{labels["namespace"], labels["pod"]}
	if s.pods[key] == nil {
		s.pods[key] = &Pod{Namespace: key[0], Name: key[1], Uses: []*Use{}}
	}
	return s.pods[key]
}

func (s *scrape) use(labels map[string]string) *Use {
	pod, id := s.pod(labels), deviceID(labels)
	for _, use := range pod.Uses {
		if use.Container == labels["container"] && use.DeviceID == id {
			return use
		}
	}
	use := &Use{Container: labels["container"], DeviceID: id}
	pod.Uses = append(pod.Uses, use)
	return use
}

func (s *scrape) device(labels map[string]string) *Device {
	id := deviceID(labels)
	if s.devices[id] == nil {
		s.devices[id] = &Device{DeviceID: id}
	}
	return s.devices[id]
}

func deviceID(labels map[string]string) DeviceID {
	return DeviceID{Index: labels["gpu"], UUID: labels["uuid"], MIGInstance: labels["mig_instance"]}
}

// labelsOf returns values that are safe to print to a terminal.
func labelsOf(metric *dto.Metric) map[string]string {
	labels := make(map[string]string, len(metric.GetLabel()))
	for _, pair := range metric.GetLabel() {
		labels[pair.GetName()] = text.OneLine(pair.GetValue())
	}
	return labels
}

package exporter

import (
	"strconv"

	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
	"github.com/gpudirect/gpudirect/exporter/internal/nic"
	"github.com/gpudirect/gpudirect/exporter/internal/pods"
)

// export turns a snapshot into series.
func (c *collector) export(s *scrape, node snapshot) {
	m := &c.metrics
	for _, g := range node.gpus {
		index := strconv.Itoa(g.Index)
		m.countFailures(index, g.Failures...)
		s.putBool(m.up, g.Fault() == nil, index, g.UUID)
		if g.Model != "" {
			s.put(m.info, 1, index, g.UUID, g.Model)
		}
		putKnown(s, m.utilization, g.Utilization, index, g.UUID)
		m.exportMemory(s, g, index, c.opts.ProcessLabels)
		m.exportHealth(s, g, index)
	}
	for _, traffic := range node.traffic {
		m.exportTraffic(s, traffic)
	}
	for _, reason := range node.nicFailures {
		m.countFailures("", gpu.Failure{Value: gpu.NICBytes, Reason: reason})
	}
	for _, r := range c.pods.Requests() {
		s.put(m.podRequests, float64(r.Count), r.Namespace, r.Pod, r.Resource)
	}
	for _, daemon := range c.pods.Daemons() {
		s.put(m.podDaemon, 1, daemon.Namespace, daemon.Pod, daemon.Container)
	}

	for _, kind := range problemKinds {
		s.putBool(m.problem, node.problems.has(kind), kind.name)
	}
	s.put(m.buildInfo, 1, c.opts.Version)
	if node.driver != nil {
		s.put(m.driverInfo, 1, node.driver.Version, node.driver.Path)
	}
}

func (m *metrics) countFailures(index string, failures ...gpu.Failure) {
	for _, f := range failures {
		m.readErrors.WithLabelValues(index, string(f.Value), string(f.Reason)).Inc()
	}
}

func (m *metrics) exportMemory(s *scrape, g gpuSnapshot, index string, processLabels bool) {
	for i, device := range g.Devices {
		labels, shares := []string{index, g.UUID, device.MIGInstance}, g.shares[i]
		if memory := device.Memory; memory != nil {
			s.put(m.total, float64(memory.Total), labels...)
			s.put(m.used, float64(memory.Used), labels...)
			putKnown(s, m.reserved, memory.Reserved, labels...)
		}
		m.countFailures(index, shares.Failures...)
		putKnown(s, m.host, shares.Host, labels...)
		putKnown(s, m.unattributed, shares.UnattributedBytes, labels...)
		putKnown(s, m.unattributedProcesses, shares.UnattributedProcesses, labels...)
		of := func(o pods.Owner) []string {
			return []string{o.Namespace, o.Pod, o.Container, index, g.UUID, device.MIGInstance}
		}
		for consumer, bytes := range shares.Containers {
			labels := of(consumer.Owner)
			if processLabels {
				labels = append(labels, strconv.Itoa(consumer.PID), consumer.Name)
			}
			s.put(m.podMemory, float64(bytes), labels...)
		}
		for owner, ratio := range shares.SMUtilization {
			s.put(m.podSMUtilization, ratio, of(owner)...)
		}
	}
}

func (m *metrics) exportHealth(s *scrape, g gpuSnapshot, index string) {
	putKnown(s, m.eccErrors, g.Health.UncorrectedECC, index, g.UUID)
	putKnown(s, m.nvlinksUp, g.Health.NVLinksUp, index, g.UUID)
	putKnown(s, m.nvlinkRecoveries, g.Health.NVLinkRecoveries, index, g.UUID)
	for fault, has := range g.status.Faults {
		s.putBool(m.fault, has, index, g.UUID, string(fault))
	}
	for podFault := range g.status.AffectedPods {
		s.put(m.podFault, 1, podFault.Namespace, podFault.Name, index, g.UUID, string(podFault.Fault))
	}
	for code, count := range g.status.Xids {
		s.put(m.xids, float64(count), index, g.UUID, strconv.FormatUint(code, 10))
	}
	for xid, count := range g.status.PodXids {
		s.put(m.podXids, float64(count), xid.Namespace, xid.Name, index, g.UUID, strconv.FormatUint(xid.Code, 10))
	}
}

func (m *metrics) exportTraffic(s *scrape, t nic.Traffic) {
	role := "gpu"
	if t.Primary {
		role = "primary"
	}
	labels := []string{t.Namespace, t.Pod, t.NIC, role, string(t.Stack)}
	s.put(m.nicReceived, float64(t.Total.Received), labels...)
	s.put(m.nicSent, float64(t.Total.Sent), labels...)
	if rate := t.PerSecond; rate != nil {
		s.put(m.nicReceiveRate, rate.Received, labels...)
		s.put(m.nicSendRate, rate.Sent, labels...)
	}
}

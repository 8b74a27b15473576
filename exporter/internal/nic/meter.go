// Package nic measures the traffic of the NICs that are in a pod's network namespace.
package nic

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/gpudirect/gpudirect/exporter/internal/deadline"
	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
	"github.com/gpudirect/gpudirect/exporter/internal/pods"
)

const (
	// timeout is for a NIC's firmware, or a pod's file system, that does not answer.
	timeout = 2 * time.Second
	// minRateInterval is the least time that a rate is taken over, however close two scrapes are.
	minRateInterval = time.Second
	// maxDecreases is how often the TCPXO daemon's numbers may go down before we stop taking them for totals. Its
	// source does not say that they are, and amounts for each period would go down half of the time.
	maxDecreases = 2
)

// Bytes are amounts, or rates, in each direction.
type Bytes[T uint64 | float64] struct{ Received, Sent T }

// Traffic is one NIC's.
type Traffic struct {
	Namespace, Pod, NIC string
	Stack               pods.Stack
	Primary             bool
	Total               Bytes[uint64]
	// PerSecond is nil until there are two samples.
	PerSecond *Bytes[float64]
}

// Meter remembers enough of each pod to give rates. It is not safe for concurrent use.
type Meter struct {
	hostRoot string
	pods     map[pods.Network]*podMeter
}

// podMeter is one pod's, for as long as the container that it looks through runs.
type podMeter struct {
	call deadline.Call[result]
	nics map[string]*history
}

type result struct {
	samples map[string]sample
	err     error
}

// history has the samples that a NIC's rate is taken between.
type history struct {
	earlier, later sample
	decreases      int
}

// NewMeter takes the directory where the node's root is mounted.
func NewMeter(hostRoot string) *Meter { return &Meter{hostRoot: hostRoot} }

// Read reads the pods side by side, and says why each value that is missing is. processes maps a container's ID to
// the directory in /proc of one of its processes.
func (m *Meter) Read(now time.Time, networks []pods.Network, processes map[string]string) (traffic []Traffic, failures []gpu.Reason) {
	meters, started := make(map[pods.Network]*podMeter, len(networks)), map[pods.Network]*podMeter{}
	for _, network := range networks {
		pod := cmp.Or(m.pods[network], &podMeter{nics: map[string]*history{}})
		meters[network] = pod
		process, found := processes[network.ContainerID]
		readPod := func() (r result) {
			r.samples, r.err = read(network, process, m.hostRoot, now)
			return r
		}
		switch {
		case !found:
			failures = append(failures, gpu.NoProcess)
		case !pod.call.Start(readPod):
			failures = append(failures, gpu.Timeout)
		default:
			started[network] = pod
		}
	}
	m.pods = meters

	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	for network, pod := range started {
		switch r, ok := pod.call.Wait(ctx); {
		case !ok:
			failures = append(failures, gpu.Timeout)
		case r.err != nil:
			failures = append(failures, reason(r.err))
		default:
			measured, failed := pod.record(network, r.samples)
			traffic, failures = append(traffic, measured...), append(failures, failed...)
		}
	}
	return traffic, failures
}

func (m *podMeter) record(network pods.Network, samples map[string]sample) (traffic []Traffic, failures []gpu.Reason) {
	if network.Stack == "" && len(samples) <= 1 {
		return nil, nil // It has no GPU NIC after all.
	}
	maps.DeleteFunc(m.nics, func(name string, _ *history) bool { _, present := samples[name]; return !present })
	for name, s := range samples {
		if s.err != nil {
			failures = append(failures, reason(s.err))
			continue
		}
		if m.nics[name] == nil {
			m.nics[name] = &history{later: s}
		}
		h, primary := m.nics[name], name == network.Primary
		if h.add(s); h.decreases > maxDecreases && network.Stack == pods.TCPXO && !primary {
			failures = append(failures, gpu.NotATotal)
			continue
		}
		traffic = append(traffic, Traffic{
			Namespace: network.Namespace, Pod: network.Pod, NIC: name, Stack: cmp.Or(network.Stack, pods.RDMA), Primary: primary,
			Total: s.Bytes, PerSecond: h.rate(),
		})
	}
	return traffic, failures
}

func (h *history) add(s sample) {
	switch {
	case s.Received < h.later.Received || s.Sent < h.later.Sent:
		*h = history{later: s, decreases: h.decreases + 1}
	case s.at.Sub(h.later.at) >= minRateInterval:
		h.earlier, h.later = h.later, s
	}
}

func (h *history) rate() *Bytes[float64] {
	if h.earlier.at.IsZero() {
		return nil
	}
	seconds := h.later.at.Sub(h.earlier.at).Seconds()
	return &Bytes[float64]{float64(h.later.Received-h.earlier.Received) / seconds, float64(h.later.Sent-h.earlier.Sent) / seconds}
}

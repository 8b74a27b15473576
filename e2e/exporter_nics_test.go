package e2e

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/internal/facts"
)

const (
	nicReceived = "gpu_pod_nic_receive_bytes_total"
	nicSent     = "gpu_pod_nic_transmit_bytes_total"
)

func annotated(key, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

// withDaemon wires a pod as its user would by hand.
func withDaemon(stack string, command ...string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.InitContainers = []corev1.Container{{
			Name: "rxdm", Image: "example.com/gpudirect-" + stack + "/tcpgpudmarxd-dev:v1", Command: command, RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
		}}
	}
}

// networked creates a running pod, and gives one of its containers a process with the NICs.
func (n *gpuNode) networked(name, container string, pid int, nics map[string]fakegpu.Bytes, changes ...func(*corev1.Pod)) {
	n.t.Helper()
	pod := n.create(name, 8, changes...)
	require.NoError(n.t, n.SetNetDevices(pid, nics))
	n.process(pid, fakegpu.Cgroup(pod, sim.ContainerID(pod, container)))
	n.awaitPhase(pod, corev1.PodRunning)
}

// kernelsCounters have a few bytes for each GPU NIC, as under the stacks whose traffic passes the kernel by.
var kernelsCounters = map[string]fakegpu.Bytes{"lo": {Received: 7}, "eth0": {Received: 100, Sent: 200}, "eth1": {Received: 1}, "eth2": {Received: 2}, "eth3": {Received: 3}}

func TestExporterReadsTheTCPXODaemonsCounters(t *testing.T) {
	parallel(t, exporterSlots)
	const rate = "gpu_pod_nic_transmit_bytes_per_second"
	n := newGPUNode(t)
	n.networked("train", "rxdm", 101, kernelsCounters, withDaemon("tcpxo", "sh", "-c", `/fts/entrypoint.sh --nic_metric_directory="/run/stats"; sleep 1`))
	n.networked("old-daemon", "rxdm", 102, kernelsCounters, withDaemon("tcpxo"))
	file := func(nic string) string { return n.ProcessPath(101, "root/run/stats/"+nic+"_stats") }
	write := func(nic string, sent uint64, at time.Time) {
		require.NoError(t, n.SetDaemonStats(101, "/run/stats", nic, fakegpu.Bytes{Received: 5e9, Sent: sent}))
		require.NoError(t, os.Chtimes(file(nic), at, at))
	}
	// It is ahead, so that no file grows stale on a slow machine.
	start := time.Now().Add(time.Hour)
	write("eth1", 10e9, start)
	write("eth2", 10e9, time.Now().Add(-2*time.Minute))
	require.NoError(t, os.WriteFile(file("eth3")+".Xk3s9Q", []byte("1,1"), 0o600))
	n.set(gpuOf())
	n.start()
	s := n.expectProblems()
	assert.Equal(t, values{"train eth0 primary tcpxo": 100, "train eth1 gpu tcpxo": 5e9, "old-daemon eth0 primary tcpxo": 100}, s.Sum(nicReceived, "pod", "nic", "role", "stack"))
	assert.Equal(t, values{"nic_bytes stale": 2, "nic_bytes not_found": 2}, s.Sum(readErrors, "value", "reason"))
	assert.Equal(t, values{"train rxdm": 1, "old-daemon rxdm": 1}, s.Sum("gpu_pod_daemon_info", "pod", "container"))
	assert.NotContains(t, s.Sum(rate, "nic"), "eth1")

	write("eth1", 90e9, start.Add(10*time.Second))
	for range 2 {
		assert.EqualValues(t, 8e9, n.scrape().Sum(rate, "nic")["eth1"], "the rate goes by the daemon's period, and not by the scrapes")
	}

	// A file that is garbled, or no file of the pod's own, is left out.
	outside := filepath.Join(n.Root, "outside")
	require.NoError(t, os.WriteFile(outside, []byte("1,1"), 0o600))
	for name, plant := range map[string]func(string) error{
		"half a line": func(path string) error { return os.WriteFile(path, []byte("12"), 0o600) },
		"a pipe":      func(path string) error { return unix.Mkfifo(path, 0o600) },
		"a link":      func(path string) error { return os.Symlink(outside, path) },
	} {
		require.NoError(t, plant(file("eth3")))
		assert.NotContains(t, n.scrape().Sum(nicSent, "nic"), "eth3", name)
		require.NoError(t, os.Remove(file("eth3")))
	}
	assert.EqualValues(t, 3, n.scrape().Sum(readErrors, "reason")["impossible"])

	// One fall is a reset, and many show that the numbers are not totals.
	for i, sent := range []uint64{3e9, 2e9, 1e9} {
		write("eth1", sent, start.Add(time.Duration(i+2)*10*time.Second))
		s = n.scrape()
		_, shown := s.Sum(nicSent, "nic")["eth1"]
		assert.Equal(t, i < 2, shown, "after %d falls", i+1)
		assert.NotContains(t, s.Sum(rate, "nic"), "eth1")
	}
	assert.Contains(t, s.Sum(readErrors, "reason"), "not_a_total")
}

func TestExporterReadsTheCountersOfRDMAPorts(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	byHand := annotated(facts.InterfacesAnnotation, "[]")
	n.networked("shared", "main", 101, kernelsCounters, annotated(v1alpha1.InjectedAnnotation, "machine=a4-highgpu-8g,stack=rdma"))
	n.networked("exclusive", "main", 102, kernelsCounters, byHand)
	n.networked("no-rdma", "main", 103, kernelsCounters, byHand)
	n.networked("on-the-node", "main", 104, kernelsCounters, annotated(v1alpha1.InjectedAnnotation, "stack=rdma"), func(pod *corev1.Pod) { pod.Spec.HostNetwork = true })
	require.NoError(t, n.SetRDMAPort(101, fakegpu.RDMAPort{NIC: "eth2", PCIAddress: "0000:91:00.0", Bytes: fakegpu.Bytes{Received: 4000, Sent: 8000}}))
	require.NoError(t, n.SetRDMAPort(101, fakegpu.RDMAPort{NIC: "eth3", PCIAddress: "0000:92:00.0"}))
	require.NoError(t, n.SetRDMAPort(102, fakegpu.RDMAPort{NIC: "eth2", PCIAddress: "0000:93:00.0", Exclusive: true, Bytes: fakegpu.Bytes{Received: 40, Sent: 80}}))
	n.set(gpuOf())
	n.start()
	s := n.expectProblems()
	assert.Equal(t, values{"shared eth0 rdma": 100, "shared eth2 rdma": 4000, "shared eth3 rdma": 0, "exclusive eth0 rdma": 100, "exclusive eth2 rdma": 40},
		s.Sum(nicReceived, "pod", "nic", "stack"))
	assert.Equal(t, values{"gpu": 8080, "primary": 400}, s.Sum(nicSent, "role"))
	assert.Empty(t, s.Sum(readErrors))

	require.NoError(t, os.RemoveAll(filepath.Join(n.Root, "sys/bus/pci/devices/0000:91:00.0/infiniband/mlx5_0/ports")))
	s = n.scrape()
	assert.NotContains(t, s.Sum(nicReceived, "pod", "nic"), "shared eth2")
	assert.Equal(t, values{"nic_bytes not_found": 1}, s.Sum(readErrors, "value", "reason"))
}

func TestExporterSurvivesNICCountersThatHang(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.networked("stuck", "rxdm", 101, nil, withDaemon("tcpx"))
	n.networked("fine", "rxdm", 102, kernelsCounters, withDaemon("tcpx"))
	require.NoError(t, os.Remove(n.ProcessPath(101, "net/dev")))
	require.NoError(t, unix.Mkfifo(n.ProcessPath(101, "net/dev"), 0o600))
	n.start()
	s := n.awaitScrape(values{"fine": 106}, nicReceived, "pod")
	assert.Contains(t, s.Sum(readErrors, "value", "reason"), "nic_bytes timeout")
}

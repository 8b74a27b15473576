package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
	"github.com/gpudirect/gpudirect/e2e/internal/promtext"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

const (
	mib = 1 << 20
	gib = 1 << 30

	podMemory  = "gpu_pod_memory_used_bytes"
	hostMemory = "gpu_device_memory_host_bytes"
	restMemory = "gpu_device_memory_unattributed_bytes"
	usedMemory = "gpu_device_memory_used_bytes"
	readErrors = "gpu_exporter_read_errors_total"
)

var exporterAlone = sandbox.Options{OffGKE: true, Exporter: true, HelmArgs: []string{"--set", "webhook.enabled=false"}}

// exporterSlots are more than the others', since a test here starts no control plane and mostly waits.
var exporterSlots = make(chan struct{}, 8)

// The exporter's tests share the monitored sandbox, which starts when the first asks for it.
var (
	monitoredDir   string
	stopMonitored  = func() {}
	startMonitored = sync.OnceValues(func() (*sandbox.Sandbox, error) {
		opts := exporterAlone
		opts.Dir = monitoredDir
		s, err := sandbox.Start(context.Background(), opts)
		if err == nil {
			stopMonitored = s.Stop
		}
		return s, err
	})
)

// gpuNode is a node whose driver and processes a test sets by hand. The DaemonSet leaves it alone.
type gpuNode struct {
	*fakegpu.Machine
	t testing.TB
	s *sandbox.Sandbox
	// name is also that of its pods' namespace.
	name     string
	exporter *sandbox.Exporter
}

func newGPUNode(t testing.TB) *gpuNode {
	t.Helper()
	s, err := startMonitored()
	require.NoError(t, err)
	machine, err := fakegpu.New(t.TempDir())
	require.NoError(t, err)
	n := &gpuNode{Machine: machine, t: t, s: s, name: newNamespace(t, s, "")}
	node := sim.Node(n.name, 0)
	require.NoError(t, s.Client.Create(t.Context(), node))
	// The sandbox would otherwise go on renewing its lease.
	t.Cleanup(func() { assert.NoError(t, s.Client.Delete(context.WithoutCancel(t.Context()), node)) })
	return n
}

// start installs the driver and starts the exporter.
func (n *gpuNode) start(args ...string) {
	n.t.Helper()
	require.NoError(n.t, n.InstallDriver(n.s.StandIn("nvml")))
	n.startExporter(args...)
}

func (n *gpuNode) startExporter(args ...string) {
	n.t.Helper()
	exporter, err := n.s.StartExporter(n.t.Context(), sandbox.ExporterOptions{Node: n.name, Machine: n.Machine, Args: args})
	require.NoError(n.t, err)
	n.exporter = exporter
	n.t.Cleanup(func() {
		exporter.Kill()
		log, _ := exporter.Log()
		if assert.NotContains(n.t, log, "DATA RACE"); n.t.Failed() {
			n.t.Log(log)
		}
	})
}

// create makes a pod on the node that runs until it is deleted.
func (n *gpuNode) create(name string, gpus int64, changes ...func(*corev1.Pod)) *corev1.Pod {
	n.t.Helper()
	pod := newPod(n.name, gpus)
	pod.Name, pod.Spec.NodeName, pod.Spec.RestartPolicy = name, n.name, corev1.RestartPolicyAlways
	for _, change := range changes {
		change(pod)
	}
	require.NoError(n.t, n.s.Client.Create(n.t.Context(), pod))
	return pod
}

// pod creates one, and gives its container a process with each PID.
func (n *gpuNode) pod(name string, gpus int64, pids ...int) *corev1.Pod {
	n.t.Helper()
	pod := n.create(name, gpus)
	for _, pid := range pids {
		n.process(pid, fakegpu.Cgroup(pod, sim.ContainerID(pod, "main")))
	}
	return pod
}

func (n *gpuNode) awaitPhase(pod *corev1.Pod, phase corev1.PodPhase) {
	n.t.Helper()
	await(n.t, pod.Name, func(ctx context.Context) error {
		if err := n.s.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil || pod.Status.Phase == phase {
			return err
		}
		return fmt.Errorf("it is %s", pod.Status.Phase)
	})
}

func (n *gpuNode) process(pid int, cgroup string) {
	n.t.Helper()
	require.NoError(n.t, n.StartProcess(pid, "python", cgroup))
}

func (n *gpuNode) set(gpus ...fakegpu.GPU) {
	n.t.Helper()
	require.NoError(n.t, n.Set(fakegpu.State{GPUs: gpus}))
}

// holding returns a device of 80 GiB on which the processes, and 10 MiB more, are in use.
func holding(processes ...fakegpu.Process) fakegpu.Device {
	device := fakegpu.Device{Total: 80 * gib, Reserved: 500 * mib, Used: 10 * mib, Processes: processes}
	for _, process := range processes {
		if process.Bytes <= device.Total {
			device.Used += process.Bytes
		}
	}
	return device
}

func gpuOf(processes ...fakegpu.Process) fakegpu.GPU {
	return fakegpu.GPU{Device: holding(processes...)}
}

func holds(pid int, bytes uint64) fakegpu.Process { return fakegpu.Process{PID: pid, Bytes: bytes} }

func faulty(gpu fakegpu.GPU, call string, fault fakegpu.Fault) fakegpu.GPU {
	gpu.Faults = fakegpu.Faults{call: fault}
	return gpu
}

// scrape also holds every scrape to the promise that the parts sum to the whole.
func (n *gpuNode) scrape() promtext.Scrape {
	n.t.Helper()
	text, err := n.exporter.Get(n.t.Context(), "/metrics")
	require.NoError(n.t, err)
	s, err := promtext.Parse(strings.NewReader(text))
	require.NoError(n.t, err)
	by := func(name string) values { return s.Sum(name, "gpu", "mig_instance") }
	for device, rest := range by(restMemory) {
		require.Equal(n.t, by(usedMemory)[device], by(podMemory)[device]+by(hostMemory)[device]+rest, "device %s", device)
	}
	return s
}

// awaitScrape is for what the exporter learns from its watch, a moment after the test does.
func (n *gpuNode) awaitScrape(want values, name string, labels ...string) (s promtext.Scrape) {
	n.t.Helper()
	await(n.t, name, func(context.Context) error {
		if s = n.scrape(); !assert.ObjectsAreEqual(want, s.Sum(name, labels...)) {
			return fmt.Errorf("it is %v, and not %v", s.Sum(name, labels...), want)
		}
		return nil
	})
	return s
}

// expectProblems checks that the exporter has just these, and has logged each once however often it is scraped.
func (n *gpuNode) expectProblems(want ...string) promtext.Scrape {
	n.t.Helper()
	n.scrape()
	s := n.scrape()
	var got []string
	for problem, value := range s.Sum("gpu_exporter_problem", "problem") {
		if value != 0 {
			got = append(got, problem)
		}
	}
	assert.ElementsMatch(n.t, want, got)
	for _, problem := range want {
		assert.Equal(n.t, 1, strings.Count(n.log(), `"problem":"`+problem+`"`), "log lines for %s", problem)
	}
	return s
}

func (n *gpuNode) log() string {
	log, err := n.exporter.Log()
	require.NoError(n.t, err)
	return log
}

type values = map[string]float64

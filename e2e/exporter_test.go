package e2e

import (
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

func TestExporterLabelsProcessesOnRequest(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	pod := n.pod("train", 2, 101)
	require.NoError(t, n.StartProcess(102, "a \"b\"\xe2\x82", fakegpu.Cgroup(pod, sim.ContainerID(pod, "main"))))
	n.set(gpuOf(holds(101, gib), holds(102, 2*gib)), gpuOf(holds(101, 4*gib)))
	n.start("--process-labels")
	assert.Equal(t, values{"0 101 python": gib, `0 102 a "b"?`: 2 * gib, "1 101 python": 4 * gib}, n.scrape().Sum(podMemory, "gpu", "pid", "process_name"))
}

func TestExporterGivesUtilisationWhereNVMLHasIt(t *testing.T) {
	parallel(t, exporterSlots)
	const sm = "gpu_pod_sm_utilization_ratio"
	n := newGPUNode(t)
	n.pod("busy", 1, 101, 102)
	n.pod("was-busy", 1, 103)
	n.pod("garbled", 1, 104)
	gpu := gpuOf(
		fakegpu.Process{PID: 101, SM: 90, SampleAge: time.Second}, fakegpu.Process{PID: 101, SM: 25}, fakegpu.Process{PID: 102, SM: 50},
		fakegpu.Process{PID: 103, SM: 99, SampleAge: time.Minute}, fakegpu.Process{PID: 104, SM: math.MaxUint32},
	)
	gpu.Utilization = 80
	n.set(gpu, faulty(gpuOf(), "utilization", fakegpu.Unknown))
	n.start()
	s := n.scrape()
	assert.Equal(t, values{"busy": 0.75}, s.Sum(sm, "pod"))
	assert.Equal(t, values{"0": 0.8}, s.Sum("gpu_device_utilization_ratio", "gpu"))
	assert.Equal(t, values{"0 process_utilization impossible": 1, "1 utilization unknown": 1}, s.Sum(readErrors, "gpu", "value", "reason"))

	n.set(faulty(gpu, "samples", fakegpu.Grow), gpuOf())
	s = n.expectProblems()
	assert.Empty(t, s.Sum(sm))
	assert.Len(t, s.Sum(podMemory, "pod"), 3)
}

func TestExporterCountsTheGPUsThatPodsHold(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	one := resource.MustParse("1")
	n.pod("cpu-only", 0)
	n.create("with-init", 2, func(pod *corev1.Pod) {
		pod.Spec.InitContainers = newPod("", 4).Spec.Containers
		pod.Spec.InitContainers[0].Name = "init"
	})
	n.create("slice", 0, func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/mig-1g.10gb": one, "nvidia.com/gpumem": one}
	})
	newGPUNode(t).pod("elsewhere", 1)
	n.awaitPhase(n.create("ended", 1, func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever }), corev1.PodSucceeded)
	n.start()
	n.awaitScrape(values{"with-init nvidia.com/gpu": 4, "slice nvidia.com/mig-1g.10gb": 1}, "gpu_pod_requested_gpus", "pod", "resource")
}

func TestExporterNamesAPodBeforeItsContainerIDIsPublished(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.start()
	single := n.create("single", 1)
	pair := n.create("pair", 1, func(pod *corev1.Pod) {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "second", Image: "s"})
	})
	n.process(101, fakegpu.Cgroup(single, strings.Repeat("a", 64)))
	n.process(102, fakegpu.Cgroup(pair, strings.Repeat("b", 64)))
	n.set(gpuOf(holds(101, gib), holds(102, 2*gib)))
	n.awaitScrape(values{"single main": gib, "pair": 2 * gib}, podMemory, "pod", "container")
}

func TestExporterLeavesOutWhatDoesNotAddUp(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.pod("train", 1, 101)
	overcounted := gpuOf(holds(101, 2*gib))
	overcounted.Used = gib
	n.set(overcounted, faulty(gpuOf(holds(101, gib)), "compute", fakegpu.Unknown), faulty(gpuOf(holds(101, gib)), "memory", fakegpu.NoPermission))
	n.start()
	s := n.scrape()
	assert.Equal(t, values{"0": 2 * gib, "2": gib}, s.Sum(podMemory, "gpu"))
	assert.Equal(t, values{"0": 0, "2": 0}, s.Sum(hostMemory, "gpu"))
	assert.Equal(t, values{"1": gib + 10*mib}, s.Sum(restMemory, "gpu"))
	assert.Equal(t, values{"0 unattributed_memory": 1, "1 processes": 1, "2 memory": 1}, s.Sum(readErrors, "gpu", "value"))
}

func TestExporterSurvivesAnOldDriver(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.DriverDir = "somewhere/else"
	n.pod("train", 1, 101, 102)
	n.set(withHealth(gpuOf(holds(101, gib), holds(102, 2*gib)), fakegpu.Health{ClockReasons: 0x20}))
	require.NoError(t, n.InstallDriver(n.s.StandIn("nvml-old")))
	n.startExporter("--nvml-library", n.Library())
	s := n.expectProblems("old_driver")
	assert.Equal(t, values{"train": 3 * gib}, s.Sum(podMemory, "pod"))
	assert.Empty(t, s.Sum("gpu_device_memory_reserved_bytes"))
	assert.Equal(t, values{"0": 510 * mib}, s.Sum(restMemory, "gpu"))
	assert.Contains(t, n.log(), "nvmlDeviceGetMemoryInfo_v2")
	assert.Equal(t, values{"unreadable": 0, "uncorrected_ecc": 0, "thermal_slowdown": 1, "power_brake": 0, "hardware_slowdown": 0}, s.Sum(deviceFault, "fault"))
}

func TestExporterSurvivesALostGPU(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.pod("train", 2, 101)
	first, second := gpuOf(holds(101, gib)), gpuOf(holds(101, 2*gib))
	first.UUID, second.UUID = "GPU-first", "GPU-second"
	n.set(first, second)
	n.start()
	n.expectProblems()
	// The driver either fails the GPU's calls, or stops counting it.
	for _, gpus := range [][]fakegpu.GPU{{faulty(first, "handle", fakegpu.GPUIsLost), second}, {second}} {
		n.set(gpus...)
		s := n.expectProblems("gpu_lost")
		assert.Equal(t, values{"GPU-first": 0, "GPU-second": 1}, s.Sum("gpu_device_up", "uuid"))
		assert.Equal(t, values{"GPU-second": 2 * gib}, s.Sum(podMemory, "uuid"))
	}
	n.set(first, second)
	n.expectProblems()
	assert.Contains(t, n.log(), `"ended":"gpu_lost"`)
}

func TestExporterSurvivesACallThatHangs(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.pod("train", 2, 101)
	n.set(faulty(gpuOf(holds(101, gib)), "compute", fakegpu.Hang), gpuOf(holds(101, 2*gib)))
	n.start("--nvml-timeout=2s")
	assert.Equal(t, values{"1": 2 * gib}, n.expectProblems("nvml_timeout").Sum(podMemory, "gpu"))
	n.set(gpuOf(holds(101, 4*gib)), gpuOf())
	n.awaitScrape(values{"0": 4 * gib}, podMemory, "gpu")

	require.NoError(t, n.Set(fakegpu.State{Faults: fakegpu.Faults{"count": fakegpu.Hang}}))
	s := n.scrape()
	assert.Empty(t, s.Sum(podMemory))
	assert.EqualValues(t, 1, s.Sum("gpu_exporter_problem", "problem")["nvml_timeout"])
	health, err := n.exporter.Get(t.Context(), "/health")
	require.NoError(t, err)
	assert.Equal(t, "ok", health)
}

func TestExporterAsksForARestartOnlyWhenTheDriverIsReplaced(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.set(gpuOf())
	n.start()
	n.expectProblems()
	broken := fakegpu.State{Faults: fakegpu.Faults{"init": fakegpu.VersionMismatch, "count": fakegpu.VersionMismatch}}
	require.NoError(t, n.Set(broken))
	assert.Empty(t, n.scrape().Sum(usedMemory))
	_, err := n.exporter.Get(t.Context(), "/health")
	require.NoError(t, err)
	n.set(gpuOf())
	assert.Len(t, n.expectProblems().Sum(usedMemory), 1)

	require.NoError(t, n.Set(broken))
	require.NoError(t, n.InstallDriver(n.s.StandIn("nvml")))
	n.expectProblems("replaced_driver")
	_, err = n.exporter.Get(t.Context(), "/health")
	assert.ErrorContains(t, err, "503")
}

func TestExporterKeepsNamesWhileTheAPIServerIsAway(t *testing.T) {
	parallel(t, exporterSlots)
	const problem = "gpu_exporter_problem"
	n := newGPUNode(t)
	n.pod("known", 1, 101)
	n.set(gpuOf(holds(101, gib)))
	kubeconfig, cut, restore := breakableAPIServer(t, n)
	n.start("--kubeconfig", kubeconfig)
	healthy := n.expectProblems().Sum(problem, "problem")

	cut()
	n.pod("new", 1, 102)
	n.set(gpuOf(holds(101, gib), holds(102, 2*gib)))
	healthy["no_api_server"] = 1
	n.awaitScrape(healthy, problem, "problem")
	s := n.expectProblems("no_api_server")
	assert.Equal(t, values{"known": gib}, s.Sum(podMemory, "pod"))
	assert.Equal(t, values{"0": 2*gib + 10*mib}, s.Sum(restMemory, "gpu"))

	restore()
	n.awaitScrape(values{"known": gib, "new": 2 * gib}, podMemory, "pod")
	n.expectProblems()
}

// breakableAPIServer puts a proxy before the real one, and checks that each request is for the node's pods alone.
func breakableAPIServer(t *testing.T, n *gpuNode) (kubeconfig string, cut, restore func()) {
	config, err := clientcmd.BuildConfigFromFlags("", n.s.ExporterKubeconfig())
	require.NoError(t, err)
	transport, err := rest.TransportFor(config)
	require.NoError(t, err)
	target, err := url.Parse(config.Host)
	require.NoError(t, err)
	proxy := &httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) {
		assert.Equal(t, "/api/v1/pods spec.nodeName="+n.name, r.In.URL.Path+" "+r.In.URL.Query().Get("fieldSelector"))
		r.SetURL(target)
	}}
	server := httptest.NewServer(proxy)
	cut = func() { server.Config.Close() }
	restore = func() {
		listener, err := net.Listen("tcp", server.Listener.Addr().String())
		require.NoError(t, err)
		server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: proxy}}
		server.Start()
	}
	t.Cleanup(cut)
	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}},
		CurrentContext: "proxy",
	}, kubeconfig))
	return kubeconfig, cut, restore
}

func TestExporterRefusesBadFlags(t *testing.T) {
	parallel(t, exporterSlots)
	for args, want := range map[string]string{
		"":                                "pass --node-name",
		"--node-name=n --proc-root=/none": `--proc-root "/none" is not a directory`,
		"--node-name=n --listen=9401":     "give --listen a free address",
		"--node-name=n --nvml-timeout=0":  "--nvml-timeout must be above zero",
		"--kubeconfig=/none":              "pass --kubeconfig",
	} {
		_, stderr, err := runProgram(t, shared, "", "gpudirect-exporter", strings.Fields(args)...)
		assert.Error(t, err, args)
		assert.Contains(t, stderr, want)
	}
}

package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

// Each test here is a fault that another GPU monitor has had reported in public. Two more, which need the
// DaemonSet, are in exporter_cluster_test.go.

// https://github.com/NVIDIA/dcgm-exporter/issues/587
func TestExporterGivesEachPodOnASharedGPUItsOwnMemory(t *testing.T) {
	parallel(t, exporterSlots)
	n, want := newGPUNode(t), values{}
	processes := []fakegpu.Process{holds(50, 300*mib)}
	n.process(50, "0::/system.slice/Xorg.service")
	for i := 1; i <= 20; i++ {
		name := fmt.Sprint("slice-", i)
		n.pod(name, 1, 100+i, 200+i)
		processes = append(processes, holds(100+i, uint64(i)*100*mib), holds(200+i, mib))
		want[fmt.Sprintf("%s %[1]s %s main 0 GPU-0", n.name, name)] = float64(i*100*mib + mib)
	}
	n.set(gpuOf(processes...))
	n.start()
	s := n.expectProblems()
	assert.Equal(t, want, s.Sum(podMemory, "node", "namespace", "pod", "container", "gpu", "uuid"))
	assert.Equal(t, values{"0": 300 * mib}, s.Sum(hostMemory, "gpu"))
	assert.Equal(t, values{"0": 10 * mib}, s.Sum(restMemory, "gpu"))
	assert.Equal(t, values{"0": 80 * gib}, s.Sum("gpu_device_memory_total_bytes", "gpu"))
	assert.Equal(t, values{"0": 500 * mib}, s.Sum("gpu_device_memory_reserved_bytes", "gpu"))
	assert.Empty(t, s.Sum(readErrors))
}

// https://github.com/NVIDIA/dcgm-exporter/issues/725 and https://github.com/NVIDIA/go-nvml/issues/28
func TestExporterCountsAnMPSClientOnce(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.pod("seven-slots", 7, 101, 102)
	n.pod("renderer", 1, 103)
	n.set(gpuOf(
		fakegpu.Process{PID: 101, Bytes: 1 * gib, Lists: fakegpu.Compute | fakegpu.MPS},
		fakegpu.Process{PID: 102, Bytes: 2 * gib, Lists: fakegpu.MPS},
		fakegpu.Process{PID: 102, Bytes: math.MaxUint64, Lists: fakegpu.Compute},
		fakegpu.Process{PID: 103, Bytes: 4 * gib, Lists: fakegpu.Graphics},
		fakegpu.Process{PID: math.MaxUint32, Bytes: 8 * gib, Lists: fakegpu.MPS},
	))
	n.start()
	s := n.scrape()
	assert.Equal(t, values{"seven-slots": 3 * gib, "renderer": 4 * gib}, s.Sum(podMemory, "pod"))
	assert.Equal(t, values{"0": 8*gib + 10*mib}, s.Sum(restMemory, "gpu"))
	assert.Equal(t, values{"process_owner impossible": 1}, s.Sum(readErrors, "value", "reason"))
}

// https://github.com/NVIDIA/nvidia-container-toolkit/issues/842 and https://github.com/NVIDIA/dcgm-exporter/issues/272
func TestExporterWalksMIGAndSurvivesAGPUThatDeniesAccess(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	for i, name := range []string{"a", "b", "c", "whole"} {
		n.pod(name, 1, 101+i)
	}
	slice := func(id int, used uint64, p fakegpu.Process) fakegpu.Instance {
		return fakegpu.Instance{ID: id, Device: fakegpu.Device{Total: 20 * gib, Used: used, Processes: []fakegpu.Process{p}}}
	}
	// The first two are compute instances of one GPU instance, so each reports the memory of both.
	split := fakegpu.GPU{Instances: []fakegpu.Instance{slice(3, 3*gib, holds(101, gib)), slice(3, 3*gib, holds(102, 2*gib)), slice(5, 5*gib, holds(103, 4*gib))}}
	n.set(faulty(split, "memory", fakegpu.NoPermission), faulty(gpuOf(), "handle", fakegpu.NoPermission), gpuOf(holds(104, 8*gib)))
	n.start()
	s := n.expectProblems("gpu_unreadable")
	assert.Equal(t, values{"a 0 3": gib, "b 0 3": 2 * gib, "c 0 5": 4 * gib, "whole 2": 8 * gib}, s.Sum(podMemory, "pod", "gpu", "mig_instance"))
	assert.Equal(t, values{"0 3": 3 * gib, "0 5": 5 * gib, "2": 8*gib + 10*mib}, s.Sum(usedMemory, "gpu", "mig_instance"))
	assert.Equal(t, values{"0": 1, "1": 0, "2": 1}, s.Sum("gpu_device_up", "gpu"))
	assert.Equal(t, values{"2": 0}, s.Sum("gpu_device_utilization_ratio", "gpu"))
	assert.Equal(t, values{"1 gpu no_permission": 2}, s.Sum(readErrors, "gpu", "value", "reason"))
}

// https://github.com/inspektor-gadget/inspektor-gadget/pull/3085 and https://github.com/cnvrg/metagpu/pull/3
func TestExporterFindsEveryKindOfContainerUnderEveryCgroupLayout(t *testing.T) {
	parallel(t, exporterSlots)
	layouts := []string{
		"0::/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podU_ID.slice/cri-containerd-CID.scope",
		"0::/kubepods.slice/kubepods-podU_ID.slice/crio-CID.scope/container",
		"0::/kubepods/burstable/podU-ID/CID",
		"0::/../../../kubepods-burstable.slice/kubepods-burstable-podU_ID.slice/docker-CID.scope",
		"0::/../../podU-ID/crio-CID",
		"0::/../cri-containerd-CID.scope",
		"0::/system.slice/containerd.service/kubepods-burstable-podU_ID.slice:cri-containerd:CID",
		"12:rdma:/\n11:devices:/kubepods/podU-ID/CID\n4:cpu,cpuacct:/kubepods/podU-ID/CID\n0::/system.slice/containerd.service",
		"5:memory:/k8s.io/CID\n0::/",
	}
	n := newGPUNode(t)
	pod := n.create("mixed", 1, func(pod *corev1.Pod) {
		pod.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "i"}, {Name: "sidecar", Image: "s", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
	})
	n.awaitPhase(pod, corev1.PodRunning)
	pod.Spec.EphemeralContainers = []corev1.EphemeralContainer{{EphemeralContainerCommon: corev1.EphemeralContainerCommon{Name: "debug", Image: "d"}}}
	require.NoError(t, n.s.Client.SubResource("ephemeralcontainers").Update(t.Context(), pod))
	pod.Status.EphemeralContainerStatuses = []corev1.ContainerStatus{{Name: "debug", ContainerID: "cri-o://" + sim.ContainerID(pod, "debug")}}
	require.NoError(t, n.s.Client.Status().Update(t.Context(), pod))

	want, gpus := values{}, make([]fakegpu.GPU, len(layouts))
	for i, layout := range layouts {
		var processes []fakegpu.Process
		for j, name := range []string{"init", "sidecar", "main", "debug"} {
			uid, pid := string(pod.UID), 100+10*i+j
			n.process(pid, strings.NewReplacer("U-ID", uid, "U_ID", strings.ReplaceAll(uid, "-", "_"), "CID", sim.ContainerID(pod, name)).Replace(layout))
			processes, want[fmt.Sprint(i, " mixed ", name)] = append(processes, holds(pid, uint64(pid)*mib)), float64(pid*mib)
		}
		gpus[i] = gpuOf(processes...)
	}
	n.set(gpus...)
	n.start()
	n.awaitScrape(want, podMemory, "gpu", "pod", "container")
}

// https://github.com/NVIDIA/nvidia-docker/issues/1483
func TestExporterWithoutHostPIDSaysSoAndMatchesNoLocalProcess(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.pod("unrelated", 0, 7)
	n.set(gpuOf(holds(4242, 2*gib)))
	n.start()
	s := n.expectProblems() // A PID that is not there proves nothing.
	assert.Equal(t, values{"process_owner no_such_process": 2}, s.Sum(readErrors, "value", "reason"))

	require.NoError(t, os.Symlink("1", filepath.Join(n.ProcRoot(), "self")))
	n.set(gpuOf(holds(7, gib), holds(4242, 2*gib)))
	s = n.expectProblems("no_host_pid")
	assert.Empty(t, s.Sum(podMemory))
	assert.Empty(t, s.Sum(hostMemory))
	assert.Equal(t, values{"0": 3*gib + 10*mib}, s.Sum(restMemory, "gpu"))
	assert.Contains(t, n.log(), "set hostPID: true")
}

// https://github.com/NVIDIA/dcgm-exporter/issues/523 and https://github.com/NVIDIA/dcgm-exporter/issues/484
func TestExporterWaitsForADriverThatComesLate(t *testing.T) {
	parallel(t, exporterSlots)
	for _, dir := range []string{fakegpu.OnGKE, fakegpu.UnderOperator} {
		n := newGPUNode(t)
		n.DriverDir = dir
		n.pod("train", 1, 101)
		n.startExporter()
		if len(n.scrape().Sum("gpu_exporter_driver_info")) > 0 {
			t.Skip("this machine has a real NVIDIA driver, which the exporter found")
		}
		s := n.expectProblems("no_driver")
		assert.Empty(t, s.Sum(usedMemory))
		assert.Equal(t, values{"train": 1}, s.Sum("gpu_pod_requested_gpus", "pod"))
		assert.Contains(t, n.log(), n.Library())

		// An installer is part of the way through the file, and then has yet to load the kernel's module.
		require.NoError(t, n.Set(fakegpu.State{Faults: fakegpu.Faults{"init": fakegpu.DriverNotLoaded}}))
		require.NoError(t, os.WriteFile(n.Library(), []byte("\x7fELF"), 0o600))
		assert.EqualValues(t, 1, n.scrape().Sum("gpu_exporter_problem", "problem")["no_driver"])
		require.NoError(t, n.InstallDriver(n.s.StandIn("nvml")))
		assert.EqualValues(t, 1, n.scrape().Sum("gpu_exporter_problem", "problem")["no_driver"])
		assert.Contains(t, n.log(), "nvmlInit: driver_not_loaded")

		n.set(gpuOf(holds(101, gib)))
		s = n.expectProblems()
		assert.Equal(t, values{"train": gib}, s.Sum(podMemory, "pod"))
		assert.Equal(t, values{n.Library(): 1}, s.Sum("gpu_exporter_driver_info", "library"))
	}
}

// https://github.com/Syllo/nvtop/issues/432
func TestExporterLeavesOutMemoryThatIsNotAvailable(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	n.pod("unknown", 1, 101)
	n.pod("absurd", 1, 102)
	n.pod("known", 1, 103)
	n.set(gpuOf(holds(101, math.MaxUint64), holds(102, 81*gib), holds(103, gib)))
	n.start()
	s := n.scrape()
	assert.Equal(t, values{"known": gib}, s.Sum(podMemory, "pod"))
	assert.Equal(t, values{"process_memory not_available": 1, "process_memory impossible": 1}, s.Sum(readErrors, "value", "reason"))
	assert.Equal(t, values{"0": 2}, s.Sum("gpu_device_unattributed_processes", "gpu"))
}

// https://github.com/XuehaiPan/nvitop/issues/106 and https://github.com/Project-HAMi/volcano-vgpu-device-plugin/issues/130
func TestExporterKeepsNoSeriesOrOwnerPastItsProcess(t *testing.T) {
	parallel(t, exporterSlots)
	n := newGPUNode(t)
	first, other := n.pod("train", 1, 101, 102), n.pod("other", 1)
	n.set(gpuOf(holds(101, gib), holds(102, 2*gib)))
	n.start()
	assert.Equal(t, values{"train": 3 * gib}, n.scrape().Sum(podMemory, "pod", "pid", "process_name"))

	n.process(101, fakegpu.Cgroup(other, sim.ContainerID(other, "main")))
	assert.Equal(t, values{"train": 2 * gib, "other": gib}, n.scrape().Sum(podMemory, "pod"), "a PID is reused")

	require.NoError(t, n.EndProcess(101))
	n.set(gpuOf(holds(102, 2*gib)))
	assert.Equal(t, values{"train": 2 * gib}, n.scrape().Sum(podMemory, "pod"), "a process ends")

	// The pod is replaced under its name, and its old process lingers.
	require.NoError(t, n.s.Client.Delete(t.Context(), first, client.GracePeriodSeconds(0)))
	n.pod("train", 1, 103)
	n.set(gpuOf(holds(102, 2*gib), holds(103, 4*gib)))
	s := n.awaitScrape(values{"train": 4 * gib}, podMemory, "pod")
	assert.Equal(t, values{"0": 2*gib + 10*mib}, s.Sum(restMemory, "gpu"))
}

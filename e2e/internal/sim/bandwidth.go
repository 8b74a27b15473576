package sim

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/fakenccl"
	"github.com/gpudirect/gpudirect/internal/list"
)

// FaultAnnotation on a node holds one of the faults below, which then spoils every bandwidth test on it.
const FaultAnnotation = "sandbox.invalid/fault"

// The faults.
const (
	FaultSlow = "slow"
	// FaultSockets leaves the figure as high as it was.
	FaultSockets = "sockets"
	FaultWrong   = "wrong"
	FaultCrash   = "crash"
	FaultHang    = "hang"
	FaultDaemon  = "daemon"
)

// fabrics have made-up bandwidths, in GB/s.
var fabrics = map[string]struct {
	transport string
	bandwidth float64
}{
	"a3-highgpu-8g": {"GPUDirectTCPX_v7", 70}, "a3-edgegpu-8g": {"GPUDirectTCPX_v7", 70}, "a3-megagpu-8g": {"FasTrak", 180},
	"a3-ultragpu-8g": {"gIB", 300}, "a4-highgpu-8g": {"gIB", 300}, "a4x-highgpu-4g": {"gIB", 190},
}

// Process is the state of a pod's first container.
type Process struct {
	Log    string
	Exited bool
	Status int32
}

// Runtime is asked again and again about each running pod of a bandwidth test, until its process has exited.
type Runtime func(context.Context, *corev1.Pod) (Process, error)

// SetRuntime replaces the made-up runs of bandwidth tests.
func (s *Simulation) SetRuntime(r Runtime) { s.runtime.Store(&r) }

func variable(pod *corev1.Pod, name string) string {
	for _, v := range pod.Spec.Containers[0].Env {
		if v.Name == name {
			return v.Value
		}
	}
	return ""
}

func isBandwidthTest(pod *corev1.Pod) bool { return variable(pod, "TEST_PROGRAM") != "" }

func daemonOf(pod *corev1.Pod) (corev1.Container, bool) {
	return list.Find(pod.Spec.InitContainers, func(c corev1.Container) bool { return strings.Contains(c.Image, "tcpgpudmarxd") })
}

// runBandwidthTest moves a scheduled pod one step on.
func (s *Simulation) runBandwidthTest(ctx context.Context, pod *corev1.Pod) error {
	if pod.Status.Phase == corev1.PodPending {
		return s.startBandwidthTest(ctx, pod)
	}
	process, err := (*s.runtime.Load())(ctx, pod)
	if s.logs.Store(ContainerID(pod, pod.Spec.Containers[0].Name), process.Log); err != nil || !process.Exited {
		return err
	}
	if process.Status == 0 {
		return s.setPhase(ctx, pod, corev1.PodSucceeded)
	}
	pod = s.inPhase(pod, corev1.PodFailed)
	ended := pod.Status.ContainerStatuses[0].State.Terminated
	ended.ExitCode, ended.Reason = process.Status, "Error"
	return s.Status().Update(ctx, pod)
}

func (s *Simulation) startBandwidthTest(ctx context.Context, pod *corev1.Pod) error {
	var node corev1.Node
	if err := errors.Join(s.cache.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node), s.advertise(ctx, pod.Spec.NodeName)); err != nil {
		return err
	}
	daemon, hasDaemon := daemonOf(pod)
	if node.Annotations[FaultAnnotation] != FaultDaemon || !hasDaemon {
		return s.setPhase(ctx, pod, corev1.PodRunning)
	}
	if len(pod.Status.InitContainerStatuses) > 0 {
		return nil
	}
	pod = pod.DeepCopy()
	s.logs.Store(ContainerID(pod, daemon.Name), "E0102 03:04:05.000006 7 fastrak_gpumem_manager.cc:1] CUDA initialization failed\n")
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{
		Name: daemon.Name, Image: daemon.Image, RestartCount: 3, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
	}}
	return s.Status().Update(ctx, pod)
}

// Resolves reports whether cluster DNS would give the pod's address for a name in its namespace.
func (s *Simulation) Resolves(ctx context.Context, name string, pod *corev1.Pod) bool {
	var service corev1.Service
	return name == pod.Spec.Hostname+"."+pod.Spec.Subdomain && s.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: pod.Spec.Subdomain}, &service) == nil &&
		service.Spec.ClusterIP == corev1.ClusterIPNone && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// makeUpRun is the usual Runtime. The first pod prints the results once it finds the second, which ends after it.
func (s *Simulation) makeUpRun(ctx context.Context, pod *corev1.Pod) (Process, error) {
	var process Process
	gpus := pod.Spec.Containers[0].Resources.Limits[gpuResource]
	for i := range gpus.Value() {
		process.Log += fmt.Sprintf("GPU-simulated-%s-%d, %d MiB\n", pod.Spec.NodeName, i, gpuMemory/mebibyte)
	}
	pods, err := s.Pods(ctx)
	i := slices.IndexFunc(pods, func(other corev1.Pod) bool {
		return other.UID != pod.UID && other.Labels[batchv1.ControllerUidLabel] == pod.Labels[batchv1.ControllerUidLabel] && other.Status.Phase != corev1.PodPending
	})
	if i < 0 {
		return process, err
	}
	peer := &pods[i]
	if pod.Annotations[batchv1.JobCompletionIndexAnnotation] != "0" {
		process.Exited = peer.Status.Phase != corev1.PodRunning
		return process, nil
	}
	if time.Since(peer.Status.StartTime.Time) < runTime || !s.Resolves(ctx, variable(pod, "TEST_PEER"), peer) {
		return process, nil
	}
	run, faults, err := s.fabricBetween(ctx, pod, peer)
	run.GPUs = int(gpus.Value())
	switch {
	case err != nil:
	case faults[FaultHang]:
		process.Log += run.Start()
	case faults[FaultCrash]:
		process.Log += run.Start() + run.Entry("NCCL WARN NET/gIB : Got completion from peer 198.18.0.2<4000> with status=12 opcode=0 len=0")
		process.Exited, process.Status = true, 3
	default:
		process.Log, process.Exited = process.Log+run.String(), true
	}
	return process, err
}

func (s *Simulation) fabricBetween(ctx context.Context, pods ...*corev1.Pod) (run fakenccl.Run, faults map[string]bool, _ error) {
	run, faults = fakenccl.Run{MinBytes: 1 << 20, MaxBytes: 8 << 30}, map[string]bool{}
	names := ""
	for _, pod := range pods {
		var node corev1.Node
		if err := s.cache.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node); err != nil {
			return run, nil, err
		}
		fabric := fabrics[node.Labels[corev1.LabelInstanceTypeStable]]
		run.Hosts, run.Transport, run.Bandwidth = append(run.Hosts, pod.Spec.Hostname), fabric.transport, fabric.bandwidth
		run.Model = "Simulated " + strings.ToUpper(strings.TrimPrefix(node.Labels[acceleratorLabel], "nvidia-"))
		faults[node.Annotations[FaultAnnotation]], names = true, names+node.Name

		networks, _ := networksOf(pod) // The warden has read them.
		if _, hasDaemon := daemonOf(pod); len(networks)+len(pod.Spec.ResourceClaims) == 0 || (fabric.transport != "gIB" && !hasDaemon) {
			faults[FaultSockets] = true
		}
		if node.Labels[acceleratorLabel] == "nvidia-gb200" && variable(pod, "NCCL_MNNVL_ENABLE") != "0" {
			run.Notes = []string{"NCCL INFO Channel 00/0 : 3[3] -> 4[0] via P2P/MNNVL"}
		}
	}
	run.Bandwidth *= 1 + float64(crc32.ChecksumIEEE([]byte(names))%30)/1000
	if faults[FaultSlow] {
		run.Bandwidth *= 0.55
	}
	if faults[FaultSockets] {
		run.Transport = "Socket"
	}
	if faults[FaultWrong] {
		run.Wrong = 4
	}
	return run, faults, nil
}

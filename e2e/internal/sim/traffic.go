package sim

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
	"github.com/gpudirect/gpudirect/internal/facts"
)

// These rates are made up, in bytes a second.
const (
	gpuNICRate  = 9e9
	socketsRate = 6e9
	controlRate = 2e6
)

// countTraffic gives each wired pod that works traffic on its GPU NICs or, with NCCL_NET=Socket, on its primary one.
func (g *GPUs) countTraffic(node string, pods []corev1.Pod) error {
	if time.Since(g.counted) < time.Second {
		return nil
	}
	g.counted = time.Now()
	var errs []error
	for _, pod := range pods {
		if pod.Spec.NodeName == node && pod.Status.Phase == corev1.PodRunning && pod.Annotations[facts.InterfacesAnnotation] != "" {
			errs = append(errs, g.countPodTraffic(&pod))
		}
	}
	return errors.Join(errs...)
}

func (g *GPUs) countPodTraffic(pod *corev1.Pod) error {
	workload := pod.Spec.Containers[0]
	primary, fast := controlRate, gpuNICRate
	if slices.Index(workload.Command, "sleep") == 0 {
		primary, fast = 0, 0
	} else if slices.Contains(workload.Env, corev1.EnvVar{Name: "NCCL_NET", Value: "Socket"}) {
		primary, fast = socketsRate, 0
	}
	// A rate swells and ebbs by a tenth.
	seconds := time.Since(pod.Status.StartTime.Time).Seconds()
	after := func(rate float64) fakegpu.Bytes {
		bytes := uint64(rate * (seconds + 2*math.Sin(seconds/20)))
		return fakegpu.Bytes{Received: bytes, Sent: bytes}
	}

	container, statsDirectory := workload.Name, ""
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if strings.Contains(c.Image, "tcpgpudmarxd") {
			container = c.Name
			_, flags, _ := strings.Cut(strings.Join(c.Args, " "), "--nic_metric_directory=")
			statsDirectory, _, _ = strings.Cut(flags, " ")
		}
	}
	pid, err := g.process(pod, container)
	errs, kernel := []error{err}, map[string]fakegpu.Bytes{"eth0": after(primary)}
	record := pod.Annotations[v1alpha1.InjectedAnnotation] + ","
	for i := 1; i <= 9; i++ {
		nic := fmt.Sprint("eth", i)
		if !strings.Contains(pod.Annotations[facts.InterfacesAnnotation], nic) {
			continue
		}
		kernel[nic] = fakegpu.Bytes{}
		switch {
		case strings.Contains(record, "stack=tcpx,"):
			kernel[nic] = after(fast)
		case strings.Contains(record, "stack=rdma,") && i > 1:
			errs = append(errs, g.machine.SetRDMAPort(pid, fakegpu.RDMAPort{NIC: nic, PCIAddress: fmt.Sprintf("0000:9%d:00.0", i), Bytes: after(fast)}))
		case statsDirectory != "":
			errs = append(errs, g.machine.SetDaemonStats(pid, statsDirectory, nic, after(fast)))
		}
	}
	return errors.Join(append(errs, g.machine.SetNetDevices(pid, kernel))...)
}

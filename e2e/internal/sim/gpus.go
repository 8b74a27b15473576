package sim

import (
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
)

const (
	mebibyte  = 1 << 20
	gpuMemory = 80 << 30
	// hostPID is a daemon of the node's that has a context on the first GPU.
	hostPID = 900

	// HotGPUAnnotation on a new node holds the index of a GPU that heat slows down.
	HotGPUAnnotation = "sandbox.gpudirect.dev/hot-gpu"
	// thermalSlowdown is NVML's nvmlClocksEventReasonSwThermalSlowdown.
	thermalSlowdown = 0x20
)

// GPUs are one node's. The amounts are made up: each container has a process on each GPU that it requested, and
// holds an amount that its pod's name decides. One whose command is sleep holds none.
type GPUs struct {
	machine *fakegpu.Machine
	model   string
	hot     string
	// holders has the ID of the container that each GPU is given to, or is empty.
	holders []string
	pids    map[string]int
	last    fakegpu.State
	// counted is when the NICs' counters were last written.
	counted time.Time
}

// MemoryOf returns the bytes that a pod of that name holds on each of its GPUs.
func MemoryOf(pod string) uint64 {
	return uint64(8<<10+crc32.ChecksumIEEE([]byte(pod))%(64<<10)) * mebibyte
}

// UtilizationOf returns the percentage of each of its GPUs that a pod of that name keeps busy.
func UtilizationOf(pod string) uint32 { return 30 + crc32.ChecksumIEEE([]byte(pod))%70 }

// NewGPUs gives the machine as many GPUs as the node has.
func NewGPUs(machine *fakegpu.Machine, node *corev1.Node) (*GPUs, error) {
	count := node.Status.Capacity[gpuResource]
	model := "Simulated " + strings.ToUpper(strings.TrimPrefix(node.Labels[acceleratorLabel], "nvidia-"))
	g := &GPUs{machine: machine, model: model, hot: node.Annotations[HotGPUAnnotation], holders: make([]string, count.Value()), pids: map[string]int{}}
	return g, errors.Join(machine.StartProcess(hostPID, "monitor", "0::/system.slice/monitor.service"), g.Run(node.Name, nil))
}

// Run makes the driver and /proc show those of the pods that are running on the node.
func (g *GPUs) Run(node string, pods []corev1.Pod) error {
	var errs []error
	processes := map[string]fakegpu.Process{}
	wanted := map[string]int64{}
	for _, pod := range pods {
		for _, c := range pod.Spec.Containers {
			count := c.Resources.Limits[gpuResource]
			if pod.Spec.NodeName != node || pod.Status.Phase != corev1.PodRunning || count.IsZero() {
				continue
			}
			id := ContainerID(&pod, c.Name)
			wanted[id] = count.Value()
			if slices.Index(c.Command, "sleep") == 0 {
				continue
			}
			pid, err := g.process(&pod, c.Name)
			errs = append(errs, err)
			processes[id] = fakegpu.Process{PID: pid, Bytes: MemoryOf(pod.Name), SM: UtilizationOf(pod.Name)}
		}
	}
	g.assign(wanted)
	errs = append(errs, g.countTraffic(node, pods))

	var state fakegpu.State
	for i, holder := range g.holders {
		device := fakegpu.Device{Total: gpuMemory, Reserved: 512 * mebibyte, Used: 4 * mebibyte}
		if process, ok := processes[holder]; ok {
			device.Processes = append(device.Processes, process)
		}
		if i == 0 {
			device.Processes = append(device.Processes, fakegpu.Process{PID: hostPID, Bytes: 64 * mebibyte})
		}
		for _, process := range device.Processes {
			device.Used += process.Bytes
		}
		health := &fakegpu.Health{Links: 18}
		if g.hot == fmt.Sprint(i) {
			health.ClockReasons = thermalSlowdown
		}
		state.GPUs = append(state.GPUs, fakegpu.GPU{
			UUID: fmt.Sprintf("GPU-simulated-%s-%d", node, i), Model: g.model, Utilization: processes[holder].SM, Device: device, Health: health,
		})
	}
	if !reflect.DeepEqual(state, g.last) {
		g.last, errs = state, append(errs, g.machine.Set(state))
	}
	return errors.Join(errs...)
}

// process returns the PID of a container's process, which it starts if need be.
func (g *GPUs) process(pod *corev1.Pod, container string) (pid int, err error) {
	id := ContainerID(pod, container)
	if g.pids[id] == 0 {
		g.pids[id] = hostPID + 1 + len(g.pids)
		err = g.machine.StartProcess(g.pids[id], "python", fakegpu.Cgroup(pod, id))
	}
	return g.pids[id], err
}

// assign frees the GPUs of containers that have gone, and gives free ones to those that have too few.
func (g *GPUs) assign(wanted map[string]int64) {
	for i, holder := range g.holders {
		if wanted[holder] == 0 {
			g.holders[i] = ""
		} else {
			wanted[holder]--
		}
	}
	for id, count := range wanted {
		for range count {
			if free := slices.Index(g.holders, ""); free >= 0 {
				g.holders[free] = id
			}
		}
	}
}

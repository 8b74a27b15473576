package decide

import (
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

const (
	// VisibleDevicesVariable lists the GPUs that CUDA may use.
	VisibleDevicesVariable = "CUDA_VISIBLE_DEVICES"
	// MPIArgsVariable holds mpirun's flags to forward the others: ranks started over SSH inherit none.
	MPIArgsVariable = "GPUDIRECT_MPI_ARGS"
)

// workloadContainers returns those that get variables: the ones with GPUs, or else all of a launcher's.
func (r *request) workloadContainers() []facts.Container {
	if len(r.gpuContainers) > 0 {
		return r.gpuContainers
	}
	return facts.Containers(r.pod)[len(r.pod.Spec.InitContainers):]
}

func (t *target) libraryPath() []string {
	return list.Unique(slices.Concat(t.extraLibraryPath, t.stack.LibraryPath))
}

func workloads(t *target, r release, plugin Plugin) []Workload {
	return list.Map(t.workloadContainers(), func(c facts.Container) Workload {
		w := Workload{Container: c, Variables: variablesFor(t, c, r), LibraryPath: t.libraryPath()}
		w.onlyLaunches = t.askedMode == facts.Env
		if w.LaunchesRanks = w.onlyLaunches || runsMPIRun(t.pod, c); !w.onlyLaunches {
			w.Mounts = neededMounts(t.stack.Mounts, t.stack, t.pod.Spec.HostNetwork)
			warnOfSplitGPUs(t, c)
		}
		usePlugin(t, &w, plugin)
		checkTransport(t, &w)
		return w
	})
}

// workloadsWithoutNCCL is for workloads that use the NICs without NCCL, as NIXL, UCX and NVSHMEM do.
func workloadsWithoutNCCL(t *target) []Workload {
	return list.Map(t.gpuContainers, func(c facts.Container) Workload {
		w := Workload{Container: c, Mounts: t.stack.Mounts, LibraryPath: t.libraryPath()}
		w.dropNodePlugin(t.stack)
		return w
	})
}

// runsMPIRun tells a container that runs mpirun beside ranks of its own.
func runsMPIRun(pod *facts.Pod, c facts.Container) bool {
	mentions := func(text string) bool { return strings.Contains(text, MPIArgsVariable) }
	return facts.Meta(pod).Labels[facts.JobRoleLabel] == "launcher" || slices.ContainsFunc(c.Command, mentions) ||
		slices.ContainsFunc(c.Args, mentions) || slices.ContainsFunc(c.Env, func(e facts.EnvVar) bool { return mentions(e.Value) })
}

func warnOfSplitGPUs(t *target, c facts.Container) {
	if gpus := t.gpusOf(c, t.machine); !c.RunsToCompletionFirst() && gpus < int64(t.machine.GPUs) && t.takesAllOf(t.machine) {
		t.warn(finding.SplitGPUs.Cause("%s has %d of the node's %d GPUs, and GPUDirect is known to work only with all of them in one container", c, gpus, t.machine.GPUs).
			Fix("request them all in one"))
	}
}

// neededMounts leaves out those that privilege on the node's network makes needless.
func neededMounts(mounts []machineconfig.Mount, stack *machineconfig.Stack, onHost bool) []machineconfig.Mount {
	return list.Filter(mounts, func(m machineconfig.Mount) bool {
		return !onHost || !slices.Contains(stack.HostNetwork.OmitMounts, m.Name)
	})
}

func variablesFor(t *target, c facts.Container, r release) Variables {
	variables := make(Variables, 0, 32)
	for name, value := range t.machine.Variables(r.Value) {
		variables = append(variables, facts.EnvVar{Name: name, Value: value})
	}
	// A launcher's network says nothing about its workers'.
	if t.pod.Spec.HostNetwork && t.askedMode != facts.Env {
		for _, name := range t.stack.HostNetwork.OmitEnv {
			variables.remove(name)
		}
	}
	switch transport, _ := variables.Get(TransportVariable); {
	case isTrue(t.pinTransport) && transport == "" && t.stack.Transport != "":
		variables.set(TransportVariable, t.stack.Transport)
	case isFalse(t.pinTransport), r.omitsTransport:
		variables.remove(TransportVariable)
	}
	if gpus := t.gpusOf(c, t.machine); gpus > 0 && gpus < int64(t.machine.GPUs) {
		// It would list devices that the container does not have.
		variables.remove(VisibleDevicesVariable)
	}
	if daemon := t.stack.Daemon; daemon != nil && daemon.Socket != nil {
		variables.set(daemon.Socket.Variable, daemon.Socket.Directory)
	}
	return variables
}

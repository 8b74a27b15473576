package decide

import (
	"slices"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

const (
	// VisibleDevicesVariable lists the GPUs that CUDA may use.
	VisibleDevicesVariable = "CUDA_VISIBLE_DEVICES"
	// MPIArgsVariable holds mpirun's flags to forward the others: ranks started over SSH inherit none.
	MPIArgsVariable   = "GPUDIRECT_MPI_ARGS"
	transportVariable = "NCCL_NET"
)

// workloads returns the containers that get variables: those with GPUs, or else all of a launcher's.
func workloads(t *target, r release) []Workload {
	containers := facts.GPUContainers(t.pod)
	if len(containers) == 0 {
		containers = facts.Containers(t.pod)[len(t.pod.Spec.InitContainers):]
	}
	return list.Map(containers, func(c facts.Container) Workload {
		w := Workload{Container: c, Variables: variablesFor(t, c, r), LibraryPath: list.Unique(slices.Concat(t.extraLibraryPath, t.stack.LibraryPath))}
		if w.LaunchesRanks = t.asked == facts.Env; w.LaunchesRanks {
			return w
		}
		if !c.RunsToCompletionFirst() && c.GPUs() < int64(t.machine.GPUs) {
			t.warn(finding.SplitGPUs.Cause("%s has %d of the node's %d GPUs, and GPUDirect is known to work only with all of them in one container", c, c.GPUs(), t.machine.GPUs).
				Fix("request them all in one"))
		}
		w.Mounts = neededMounts(t, t.stack.Mounts)
		return w
	})
}

// neededMounts leaves out those that a hostNetwork pod's privilege makes needless.
func neededMounts(t *target, mounts []machineconfig.Mount) []machineconfig.Mount {
	return list.Filter(mounts, func(m machineconfig.Mount) bool {
		return !t.pod.Spec.HostNetwork || !slices.Contains(t.stack.HostNetwork.OmitMounts, m.Name)
	})
}

func variablesFor(t *target, c facts.Container, r release) Variables {
	variables := make(Variables, 0, 32)
	for name, value := range t.machine.Variables(r.Value) {
		variables = append(variables, facts.EnvVar{Name: name, Value: value})
	}
	// A launcher's network says nothing about its workers'.
	if t.pod.Spec.HostNetwork && t.asked != facts.Env {
		for _, name := range t.stack.HostNetwork.OmitEnv {
			variables.remove(name)
		}
	}
	switch transport, _ := variables.Get(transportVariable); {
	case isTrue(t.pinTransport) && transport == "" && t.stack.Transport != "":
		variables.set(transportVariable, t.stack.Transport)
	case isFalse(t.pinTransport), r.unpinned:
		variables.remove(transportVariable)
	}
	if gpus := c.GPUs(); gpus > 0 && gpus < int64(t.machine.GPUs) {
		// It would list devices that the container does not have.
		variables.remove(VisibleDevicesVariable)
	}
	if daemon := t.stack.Daemon; daemon != nil && daemon.Socket != nil {
		variables.set(daemon.Socket.Variable, daemon.Socket.Directory)
	}
	return variables
}

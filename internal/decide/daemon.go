package decide

import (
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// ownDaemon returns the daemon that the pod has already, or nil.
func ownDaemon(t *target) (*facts.Container, *finding.Finding) {
	found := facts.Daemons(t.pod, t.table)
	if len(found) == 0 {
		return nil, nil
	}
	// An admin's table may give two stacks one image, so the expected name settles it.
	first := found[0]
	mine := first.Stack == t.stack.Name || (t.stack.Daemon != nil && facts.IsDaemonImage(t.stack, first.Image) && first.Name == t.stack.Daemon.Name)
	switch {
	case len(found) > 1:
		return nil, finding.DaemonConflict.Cause("%s and %s are both GPUDirect daemons", first, found[1]).Fix("remove at least one")
	case !mine:
		return nil, finding.DaemonConflict.Cause("%s is the %s daemon, but %s uses %s", first, first.Stack, t.machine.Name, t.stack.Name).Fix("remove the container")
	case first.GPUs() > 0:
		return nil, finding.DaemonConflict.Cause("%s is taken for the %s daemon, which must not request GPUs", first, t.stack.Name).Fix("rename it, or move the request to the workload")
	}
	return &first.Container, nil
}

func planDaemon(t *target, own *facts.Container, release *machineconfig.Release) *Daemon {
	if t.stack.Daemon == nil {
		return nil
	}
	return &Daemon{
		Own:       own,
		Image:     t.table.Mirror(t.stack.Daemon.Image) + ":" + release.Daemon,
		Mounts:    neededMounts(t, t.stack.Daemon.Mounts),
		Uncounted: own == nil && t.cluster.Admitting && facts.Meta(t.pod).Labels[facts.PodSetLabel] != "",
	}
}

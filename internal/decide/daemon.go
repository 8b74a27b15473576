package decide

import (
	"cmp"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// ownDaemon returns the daemon that the pod has already, or nil.
func ownDaemon(t *target) (*facts.Container, *finding.Finding) {
	found := t.ownDaemons
	if len(found) == 0 {
		return nil, nil
	}
	// An admin's table may give two stacks one image, so the expected name settles it.
	first := found[0]
	mine := first.MayBeOf(t.stack) || (t.stack.Daemon != nil && facts.IsDaemonImage(t.stack, first.Image) && first.Name == t.stack.Daemon.Name)
	switch {
	case len(found) > 1:
		return nil, finding.DaemonConflict.Cause("%s and %s are both GPUDirect daemons", first, found[1]).Fix("remove at least one")
	case !mine:
		return nil, finding.DaemonConflict.Cause("%s is the %s daemon, but %s uses %s", first, cmp.Or(first.Stack, "GPUDirect"), t.machine.Name, t.stack.Name).Fix("remove the container")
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
		Own:            own,
		Image:          t.table.Mirror(t.stack.Daemon.Image) + ":" + release.Daemon,
		Mounts:         neededMounts(t.stack.Daemon.Mounts, t.stack, t.pod.Spec.HostNetwork),
		Privileged:     t.pod.Spec.HostNetwork && t.stack.HostNetwork.PrivilegedDaemon && (isTrue(t.Privileged) || !hasDevicesAndMounts(t, own)),
		Bounds:         daemonBounds(t),
		UnknownToQueue: own == nil && t.cluster.Admitting && facts.Meta(t.pod).Labels[facts.PodSetLabel] != "",
	}
}

// hasDevicesAndMounts reports whether the pod's own daemon has the devices and mounts with which it needs no privilege.
func hasDevicesAndMounts(t *target, own *facts.Container) bool {
	return own != nil && facts.Meta(t.pod).Annotations[facts.DevicesAnnotationPrefix+own.Name] != "" &&
		list.All(t.stack.Daemon.Mounts, func(want machineconfig.Mount) bool {
			return !want.MustWrite || hasHostMount(t.pod, *own, want)
		})
}

func hasHostMount(pod *facts.Pod, c facts.Container, want machineconfig.Mount) bool {
	seen := facts.HostPathAt(pod, c.MountCovering(want.MountPath), want.MountPath)
	return seen != "" && seen == want.HostPath
}

// pullSecrets returns the admin's Secrets, for a pod that gets an image of ours.
func pullSecrets(t *target) []string {
	// The API server has given a pod that is being admitted its service account's already.
	if len(t.table.ImagePullSecrets) > 0 && len(t.pod.Spec.ImagePullSecrets) == 0 && !t.cluster.Admitting {
		t.warn(finding.PullSecretsHidden.Cause("the pod now lists imagePullSecrets, and so no longer gets those of its service account").
			Fix("list any that it needs in the template, or let the webhook act on %s", v1alpha1.InjectKey))
	}
	return t.table.ImagePullSecrets
}

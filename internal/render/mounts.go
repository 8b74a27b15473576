package render

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

const volumePrefix = "gpudirect-"

// mountHost gives a container the node's directories. One that it sees already, by whatever volume, is reused.
func mountHost(c *containerEditor, mounts []machineconfig.Mount) *finding.Finding {
	for _, want := range mounts {
		cover := c.MountCovering(want.MountPath)
		switch {
		case facts.HostPathAt(c.pod, cover, want.MountPath) == want.HostPath:
			if cover.ReadOnly && want.MustWrite {
				return finding.MountConflict.Cause("%s mounts %s read-only, and %s writes to it", c, text.Quote(cover.MountPath), c.plan.Mode.Value).Fix("remove readOnly")
			}
		case cover != nil && (facts.MountPath(cover) == want.MountPath || facts.IsWithin(facts.MountPath(cover), facts.DriverDirectory)):
			return mountConflict(c, cover, want)
		default:
			name := c.ensureVolume(want.Name, facts.Volume{HostPath: &corev1.HostPathVolumeSource{Path: want.HostPath}}, func(v facts.Volume) bool {
				return v.HostPath != nil && path.Clean(v.HostPath.Path) == want.HostPath
			})
			c.addMount(corev1.VolumeMount{Name: name, MountPath: want.MountPath, ReadOnly: want.ReadOnly})
		}
		for _, dir := range c.plan.Stack.LibraryPath {
			// A mount below ours can still hide the libraries.
			if rest, below := strings.CutPrefix(dir, want.MountPath+"/"); below {
				if cover := c.MountCovering(dir); facts.HostPathAt(c.pod, cover, dir) != path.Join(want.HostPath, rest) {
					return mountConflict(c, cover, want)
				}
			}
		}
	}
	return nil
}

// mountPlugin gives a container the volume with the pod's copy of the plugin.
func mountPlugin(c *containerEditor, m *corev1.VolumeMount) *finding.Finding {
	if m == nil {
		return nil
	}
	if theirs := c.MountAt(facts.MountPath(m)); theirs != nil {
		return finding.MountConflict.Cause("%s mounts volume %s at %s, where the pod's NCCL plugin must be", c, text.Quote(theirs.Name), text.Quote(theirs.MountPath)).
			Fix("move that mount or remove it")
	}
	c.addMount(*m)
	return nil
}

func mountConflict(c *containerEditor, theirs *corev1.VolumeMount, want machineconfig.Mount) *finding.Finding {
	what := "volume " + text.Quote(theirs.Name)
	if host := facts.HostPathAt(c.pod, theirs, facts.MountPath(theirs)); host != "" {
		what += " (the node's " + text.Quote(host) + ")"
	}
	fix := "move that mount or remove it"
	if want.MountPath != facts.DriverDirectory && want.MountPath == c.plan.Stack.Plugin.NodeDirectory {
		fix += ", or if it holds the pod's own plugin, set the annotation " + v1alpha1.PluginAnnotation + ": pod"
	}
	return finding.MountConflict.Cause("%s mounts %s at %s, but %s needs the node's %s at %s", c, what, text.Quote(theirs.MountPath), c.plan.Mode.Value, want.HostPath, want.MountPath).
		Fix("%s", fix)
}

// mountSharedMemory replaces the runtime's 64 MB /dev/shm, which NCCL overruns.
func mountSharedMemory(c *containerEditor) {
	if c.pod.Spec.HostIPC || c.MountAt(facts.SharedMemory) != nil {
		return
	}
	// Containers share /dev/shm by default, so take another GPU container's before making one.
	for _, other := range c.workloads() {
		if m := other.MountAt(facts.SharedMemory); m != nil && m.SubPath+m.SubPathExpr == "" && isMemory(facts.FindVolume(c.pod, m.Name)) {
			c.addMount(corev1.VolumeMount{Name: m.Name, MountPath: facts.SharedMemory})
			return
		}
	}
	name := c.ensureVolume("shm", facts.Volume{EmptyDir: &facts.EmptyDir{Medium: corev1.StorageMediumMemory}}, nil)
	c.addMount(corev1.VolumeMount{Name: name, MountPath: facts.SharedMemory})
}

func isMemory(v facts.Volume) bool {
	return v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumMemory
}

// ensureVolume returns the name of a volume that is equivalent, or else adds v under a name that is free.
func (e *editor) ensureVolume(name string, v facts.Volume, equivalent func(facts.Volume) bool) string {
	if equivalent != nil {
		if i := slices.IndexFunc(e.pod.Spec.Volumes, equivalent); i >= 0 {
			return e.pod.Spec.Volumes[i].Name
		}
	}
	v.Name = text.FreeName(volumePrefix+name, e.volumeNameTaken)
	appendItem(&e.patch, "/spec/volumes", &e.pod.Spec.Volumes, v)
	return v.Name
}

// volumeNameTaken also looks at mounts, since a StatefulSet's template mounts claims that it does not list.
func (e *editor) volumeNameTaken(name string) bool {
	return facts.FindVolume(e.pod, name).Name != "" || slices.ContainsFunc(facts.Containers(e.pod), func(c facts.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == name })
	})
}

func (c *containerEditor) addMount(m corev1.VolumeMount) {
	appendItem(c.edits, c.path+"/volumeMounts", &c.VolumeMounts, m)
}

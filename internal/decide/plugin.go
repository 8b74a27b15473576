package decide

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// PluginSource is where the NCCL plugin comes from, as the plugin annotation says it.
type PluginSource string

// The sources.
const (
	PluginOnNode PluginSource = "node"
	PluginInPod  PluginSource = "pod"
)

// libDirVariable is how Google's scripts, and so users, say where the plugin's libraries are.
const libDirVariable = "NCCL_LIB_DIR"

// Plugin is the copy of the NCCL plugin that the workloads load.
type Plugin struct {
	Source PluginSource
	// own is nil unless an init container brings it.
	own *facts.OwnPlugin
	// mount is how the first workload that has it mounts its volume.
	mount *corev1.VolumeMount
}

func choosePlugin(t *target) Choice[Plugin] {
	byAnnotation := Reason{FromPod, "the pod says so", v1alpha1.PluginAnnotation}
	if t.pluginSource == PluginOnNode {
		return Choice[Plugin]{Plugin{Source: PluginOnNode}, byAnnotation}
	}
	containers := t.workloadContainers()
	brought := facts.OwnPlugins(t.pod, t.table, containers)
	if own, found := list.Find(brought, func(p facts.OwnPlugin) bool { return p.Stack == t.stack.Name }); found {
		user, _ := list.Find(containers, func(c facts.Container) bool { return c.MountOf(own.Volume) != nil })
		return Choice[Plugin]{Plugin{PluginInPod, &own, user.MountOf(own.Volume)}, Reason{FromPod, "an init container copies it into a volume", own.Name}}
	}
	for _, other := range brought {
		t.warn(finding.PluginOfOtherStack.Cause("%s brings the plugin for %s, which does not work on %s", other.Container, other.Stack, t.machine.Name).
			Fix("remove it, or use the image for %s", t.stack.Name))
	}
	switch {
	case t.pluginSource == PluginInPod:
		return Choice[Plugin]{Plugin{Source: PluginInPod}, byAnnotation}
	case t.stack.Installer.Name == "" && len(t.machine.OmitMounts) > 0:
		return Choice[Plugin]{Plugin{Source: PluginInPod}, Reason{FromTable, "on this machine the workload's image brings it", ""}}
	}
	return Choice[Plugin]{Plugin{Source: PluginOnNode}, Reason{FromTable, "the pod is not seen to bring one", ""}}
}

// librariesFor returns the directory in which a container sees the pod's copy of the plugin. It is "" for the node's.
func (p Plugin) librariesFor(t *target, c facts.Container) string {
	named, _ := c.LiteralEnv(libDirVariable)
	named = path.Clean(named)
	isUsable := path.IsAbs(named) && !strings.ContainsAny(named, ":$")
	if p.mount != nil {
		mount := c.MountOf(p.mount.Name)
		if mount == nil {
			mount = p.mount
		}
		dir := facts.MountPath(mount)
		switch {
		case isUsable && facts.IsWithin(named, dir):
			return named
		case path.Base(dir) == facts.PluginLibraries || path.Base(mount.SubPath) == facts.PluginLibraries:
			return dir
		}
		return path.Join(dir, facts.PluginLibraries)
	}
	switch usual := path.Join(t.stack.Plugin.PodDirectory, facts.PluginLibraries); {
	case t.pluginSource != PluginInPod:
		return ""
	case isUsable:
		return named
	default:
		if own, _ := c.LiteralEnv(facts.LibraryPathVariable); t.stack.Daemon != nil && !strings.Contains(own, usual) && !slices.Contains(t.extraLibraryPath, usual) {
			t.warn(finding.PluginAssumed.Cause("%s does not say where its image has the plugin, so %s was assumed", c, usual).Fix("name the directory in the variable %s", libDirVariable))
		}
		return usual
	}
}

// usePlugin points a workload at the pod's copy of the plugin, if it has one, and away from the node's.
func usePlugin(t *target, w *Workload, p Plugin) {
	libraries := p.librariesFor(t, w.Container)
	if libraries == "" {
		return
	}
	node := t.stack.Plugin.NodeDirectory
	nodeLibraries := path.Join(node, facts.PluginLibraries)
	// The driver's directory may hold the node's plugin too, and must stay.
	isOnlyPlugin := func(dir string) bool { return node != facts.DriverDirectory && facts.IsWithin(dir, node) }

	w.Mounts = list.Filter(w.Mounts, func(m machineconfig.Mount) bool { return !isOnlyPlugin(m.MountPath) })
	if p.mount != nil && w.MountOf(p.mount.Name) == nil && !w.onlyLaunches {
		w.PluginMount = p.mount
	}
	w.PluginPath, w.NodePluginPath = libraries, list.Filter(t.stack.LibraryPath, func(dir string) bool { return dir != libraries })
	w.LibraryPath = list.Unique(slices.Concat([]string{libraries}, list.Filter(w.LibraryPath, func(dir string) bool { return !isOnlyPlugin(dir) })))
	for i, v := range w.Variables {
		if facts.IsWithin(v.Value, nodeLibraries) {
			w.Variables[i].Value = libraries + v.Value[len(nodeLibraries):]
		} else if facts.IsWithin(v.Value, node) {
			w.Variables[i].Value = path.Join(path.Dir(libraries), v.Value[len(node):])
		}
	}
	if named, _ := w.LiteralEnv(libDirVariable); slices.Contains(w.NodePluginPath, path.Clean(named)) {
		t.warn(finding.PluginShadowed.Cause("%s: %s names the node's directory, and a script that follows it loads the node's plugin in place of the pod's", w.Container, libDirVariable).
			Fix("set it to %s, or remove it", text.Escape(libraries)))
	}
}

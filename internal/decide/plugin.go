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
	PluginOnNode    PluginSource = "node"
	PluginInPod     PluginSource = "pod"
	PluginDelivered PluginSource = "deliver"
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

func choosePlugin(t *target, installers []installer) (Choice[Plugin], *finding.Finding) {
	chosen := func(p Plugin, reason Reason) (Choice[Plugin], *finding.Finding) {
		return Choice[Plugin]{p, reason}, nil
	}
	byAnnotation := Reason{FromPod, "the pod says so", v1alpha1.PluginAnnotation}
	if t.pluginSource == PluginOnNode {
		return chosen(Plugin{Source: PluginOnNode}, byAnnotation)
	}
	containers := t.workloadContainers()
	brought := facts.OwnPlugins(t.pod, t.table, containers)
	if own, found := list.Find(brought, func(p facts.OwnPlugin) bool { return p.Stack == t.stack.Name }); found {
		user, _ := list.Find(containers, func(c facts.Container) bool { return c.MountOf(own.Volume) != nil })
		plugin := Plugin{PluginInPod, &own, user.MountOf(own.Volume)}
		if own.Name == DeliveryContainer {
			plugin.Source = PluginDelivered
		}
		return chosen(plugin, Reason{FromPod, "an init container copies it into a volume", own.Name})
	}
	for _, other := range brought {
		t.warn(finding.PluginOfOtherStack.Cause("%s brings the plugin for %s, which does not work on %s", other.Container, other.Stack, t.machine.Name).
			Fix("remove it, or use the image for %s", t.stack.Name))
	}
	switch reason := reasonToDeliver(t, installers); {
	case t.pluginSource == PluginInPod:
		return chosen(Plugin{Source: PluginInPod}, byAnnotation)
	case t.pluginSource == PluginDelivered && (t.machine.PluginInImage || t.stack.Plugin.Image == ""):
		return Choice[Plugin]{}, invalid("annotation %s: the table has no image that delivers the plugin for %s", v1alpha1.PluginAnnotation, t.machine.Name).
			Fix("remove it, and install the plugin in the workload's image")
	case t.machine.PluginInImage:
		return chosen(Plugin{Source: PluginInPod}, Reason{FromTable, "on this machine the workload's image brings it", ""})
	case t.pluginSource == PluginDelivered:
		return chosen(deliveredPlugin(t), byAnnotation)
	case facts.FindVolume(t.pod, DeliveryContainer).EmptyDir != nil:
		return chosen(deliveredPlugin(t), Reason{FromPod, "the pod has our volume for it", DeliveryContainer})
	case reason != Reason{}:
		return chosen(deliveredPlugin(t), reason)
	case hasManagedInstaller(t):
		return chosen(Plugin{Source: PluginOnNode}, Reason{FromInstaller, "GKE installs it on the pod's nodes", facts.ManagedInstallerLabel})
	}
	return chosen(Plugin{Source: PluginOnNode}, Reason{FromTable, "the pod is not seen to bring one", ""})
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

// dropNodePlugin leaves out what serves only the node's plugin. The driver's directory may hold that too, and must stay.
func (w *Workload) dropNodePlugin(stack *machineconfig.Stack) {
	if node := stack.Plugin.NodeDirectory; node != facts.DriverDirectory {
		w.Mounts = list.Filter(w.Mounts, func(m machineconfig.Mount) bool { return !facts.IsWithin(m.MountPath, node) })
		w.LibraryPath = list.Filter(w.LibraryPath, func(dir string) bool { return !facts.IsWithin(dir, node) })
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
	w.dropNodePlugin(t.stack)
	if p.mount != nil && w.MountOf(p.mount.Name) == nil && !w.onlyLaunches {
		w.PluginMount = p.mount
	}
	w.PluginPath, w.NodePluginPath = libraries, list.Filter(t.stack.LibraryPath, func(dir string) bool { return dir != libraries })
	w.LibraryPath = list.Unique(slices.Concat([]string{libraries}, w.LibraryPath))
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

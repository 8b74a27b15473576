package decide

import (
	"cmp"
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
	own   *facts.OwnPlugin
	place facts.PluginLocation
	// mount is how the first workload that sees it mounts its volume.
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
	if own, found := list.Find(t.ownPlugins, func(p facts.OwnPlugin) bool { return slices.Contains(p.Stacks, t.stack.Name) }); found {
		plugin := Plugin{Source: PluginInPod, own: &own, place: own.PluginLocation}
		for _, c := range slices.Backward(t.workloadContainers()) {
			mount, _ := own.MountIn(c)
			plugin.mount = cmp.Or(mount, plugin.mount)
		}
		if own.Name == DeliveryContainer {
			plugin.Source = PluginDelivered
		}
		return chosen(plugin, Reason{FromPod, "an init container copies it into a volume", own.Name})
	}
	for _, other := range t.ownPlugins {
		t.warn(finding.PluginOfOtherStack.Cause("%s brings the plugin for %s, which does not work on %s", other.Container, strings.Join(other.Stacks, " or "), t.machine.Name).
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
	if p.mount == nil && t.pluginSource != PluginInPod {
		return ""
	}
	usual := path.Join(t.stack.Plugin.PodDirectory, facts.PluginLibraries)
	// With no volume, it is in the image.
	dir, root, guessed := usual, "/", true
	if p.mount != nil {
		var mount *corev1.VolumeMount
		if mount, dir = p.place.MountIn(c); mount == nil {
			mount, dir = p.place.MountIn(facts.Container{ContainerSpec: &facts.ContainerSpec{VolumeMounts: []corev1.VolumeMount{*p.mount}}})
		}
		root, guessed = facts.MountPath(mount), p.place.Guessed
	}
	fits := func(dir string) bool {
		return path.IsAbs(dir) && !strings.ContainsAny(dir, ":$") && facts.IsWithin(dir, root)
	}
	if named, _ := c.LiteralEnv(libDirVariable); fits(path.Clean(named)) {
		return path.Clean(named)
	}
	if !guessed {
		return dir
	}
	libraryPath, _ := c.LiteralEnv(facts.LibraryPathVariable)
	listed := list.Map(slices.Concat(strings.Split(libraryPath, ":"), t.extraLibraryPath), path.Clean)
	switch inVolume, found := list.Find(listed, fits); {
	case slices.Contains(listed, dir) || (dir == usual && (p.mount != nil || t.stack.Daemon == nil)):
	case found && p.mount != nil:
		return inVolume
	default:
		t.warn(finding.PluginAssumed.Cause("%s does not say where the libraries of the pod's plugin are, so %s was assumed", c, text.Escape(dir)).
			Fix("name the directory in the variable %s", libDirVariable))
	}
	return dir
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
	if seen, _ := p.place.MountIn(w.Container); seen == nil && !w.onlyLaunches {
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

package decide

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// The init containers that wiring adds. A later pass knows them by these names.
const (
	DeliveryContainer = "gpudirect-plugin"
	WaitContainer     = "gpudirect-wait"
)

// Delivery is the init container by which we bring the plugin, into a volume of its name.
type Delivery struct {
	Image   string
	Command []string
}

// Wait is the init container that holds the workload back until the node's installer has put the plugin in place.
type Wait struct {
	// Image is the installer's own, which the node pulls anyway.
	Image   string
	Mount   machineconfig.Mount
	Seconds int32
	// Installer says whom it waits for.
	Installer string
}

// reasonToDeliver is empty unless a pod that says nothing and brings no plugin should get one from us.
func reasonToDeliver(t *target, installers []installer) Reason {
	// A pod that mounts a plugin's directory itself, as one that was wired by hand does, has made its choice.
	nodeMount, _ := nodePluginMount(t.stack)
	mountsIt := slices.ContainsFunc(t.workloadContainers(), func(c facts.Container) bool {
		return c.MountAt(t.stack.Plugin.PodDirectory) != nil || hasHostMount(t.pod, c, nodeMount)
	})
	switch {
	case mountsIt || t.stack.Plugin.Image == "" || t.table.DefaultPlugin == string(PluginOnNode):
	case t.table.DefaultPlugin == string(PluginDelivered):
		return Reason{FromTable, "it is the admin's default", "defaultPlugin"}
	case lacksInstaller(t, installers) && !t.stack.Plugin.NeedsInstaller && !hasManagedInstaller(t):
		return Reason{FromInstaller, "no installer is seen for the pod's nodes", ""}
	}
	return Reason{}
}

func nodePluginMount(stack *machineconfig.Stack) (_ machineconfig.Mount, found bool) {
	return list.Find(stack.Mounts, func(m machineconfig.Mount) bool { return facts.IsWithin(m.MountPath, stack.Plugin.NodeDirectory) })
}

func deliveredPlugin(t *target) Plugin {
	return Plugin{
		Source: PluginDelivered, place: facts.PluginLocation{Volume: DeliveryContainer, Libraries: "/" + facts.PluginLibraries},
		mount: &corev1.VolumeMount{Name: DeliveryContainer, MountPath: t.stack.Plugin.PodDirectory},
	}
}

func pluginImage(t *target, release *machineconfig.Release) string {
	return t.table.Mirror(cmp.Or(t.machine.PluginImage, t.stack.Plugin.Image)) + ":" + release.Name
}

func hasInitContainer(pod *facts.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c facts.ContainerSpec) bool { return c.Name == name })
}

func planDelivery(t *target, plugin Plugin, release *machineconfig.Release) *Delivery {
	if plugin.Source != PluginDelivered || hasInitContainer(t.pod, DeliveryContainer) {
		return nil
	}
	return &Delivery{pluginImage(t, release), t.stack.Plugin.Command}
}

// planWait is for a new node, where the pod and the installer start at the same time. It is nil where no installer is
// known to come, since the pod would wait in vain.
func planWait(t *target, plugin Plugin, release *machineconfig.Release, installers []installer) *Wait {
	if plugin.Source != PluginOnNode || !t.cluster.Complete || t.table.PluginWaitSeconds <= 0 || isFalse(t.waitForPlugin) || hasInitContainer(t.pod, WaitContainer) {
		return nil
	}
	mount, found := nodePluginMount(t.stack)
	mount.ReadOnly, mount.MustWrite = true, false
	switch {
	case !found:
	case len(installers) > 0:
		return &Wait{facts.PluginImage(installers[0].DaemonSet, t.table, t.machine), mount, t.table.PluginWaitSeconds, "DaemonSet " + installers[0].String()}
	case hasManagedInstaller(t):
		return &Wait{pluginImage(t, release), mount, t.table.PluginWaitSeconds, "GKE's managed installer"}
	}
	return nil
}

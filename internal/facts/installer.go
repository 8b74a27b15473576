package facts

import (
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/machineconfig"
)

// PluginTag returns the tag of the machine's plugin that the DaemonSet installs, if it is such an installer.
// The tag is empty for an image that has only a digest.
func (d DaemonSet) PluginTag(table *machineconfig.Table, m *machineconfig.Machine) (tag string, installs bool) {
	plugin, installs := d.plugin(table, m)
	return plugin.tag, installs
}

// PluginImage returns the image of the machine's plugin that an installer runs.
func PluginImage(d DaemonSet, table *machineconfig.Table, m *machineconfig.Machine) string {
	plugin, _ := d.plugin(table, m)
	return plugin.whole
}

func (d DaemonSet) plugin(table *machineconfig.Table, m *machineconfig.Machine) (_ image, installs bool) {
	mine := table.StackOf(m).Installer
	for _, c := range d.containers {
		matchScore := d.matchScore(c, mine)
		if matchScore == 0 || !d.MayRunOn(m) {
			continue
		}
		// TCPX's and TCPXO's images end alike, so in a flat mirror only a name tells them apart.
		isBestMatch := true
		for _, other := range table.Stacks {
			isBestMatch = isBestMatch && d.matchScore(c, other.Installer) <= matchScore
		}
		if isBestMatch {
			return c, true
		}
	}
	return image{}, false
}

// mayInstall reports whether the DaemonSet could count as an installer of any stack.
func (d DaemonSet) mayInstall(table *machineconfig.Table) bool {
	if !slices.Contains(table.InstallerNamespaces, d.Namespace) {
		return false
	}
	for _, stack := range table.Stacks {
		if slices.ContainsFunc(d.containers, func(c image) bool { return d.matchScore(c, stack.Installer) > 0 }) {
			return true
		}
	}
	return false
}

// matchScore rates how surely a container holds an installer's plugin. Zero means that it does not.
func (d DaemonSet) matchScore(c image, installer machineconfig.Installer) int {
	hasBase := slices.ContainsFunc(installer.Images, func(end string) bool { return endsInPath(end, c.base) })
	switch {
	case hasBase && slices.ContainsFunc(installer.Images, func(end string) bool { return endsInPath(c.repository, end) }):
		return 3
	case installer.Name != "" && (c.container == installer.Name || (hasBase && d.Name == installer.Name)):
		return 2
	case hasBase:
		return 1
	}
	return 0
}

// endsInPath reports whether end is the last elements of a path, or all of them.
func endsInPath(path, end string) bool {
	rest, found := strings.CutSuffix(path, end)
	return found && (rest == "" || rest[len(rest)-1] == '/')
}

// FollowedPluginTag is PluginTag for a DaemonSet that admission follows: one in the table's installerNamespaces.
func FollowedPluginTag(d DaemonSet, table *machineconfig.Table, m *machineconfig.Machine) (tag string, installs bool) {
	if !slices.Contains(table.InstallerNamespaces, d.Namespace) {
		return "", false
	}
	return d.PluginTag(table, m)
}

// FollowOwnInstallers has a newly parsed table follow the installers of gpudirect's own namespace, where the chart
// puts them. Whoever can write a DaemonSet there can replace the webhook too.
func FollowOwnInstallers(table *machineconfig.Table, namespace string) {
	if namespace != "" && !slices.Contains(table.InstallerNamespaces, namespace) {
		table.InstallerNamespaces = append(table.InstallerNamespaces, namespace)
	}
}

// ChartValue returns the setting by which the chart runs a DaemonSet that a stack names, or "" if it has none.
func ChartValue(daemonSet string) string {
	key, has := map[string]string{
		"nccl-tcpx-installer": "tcpxInstaller", "nccl-tcpxo-installer": "tcpxoInstaller", "nccl-rdma-installer": "rdmaInstaller", "device-injector": "deviceInjector",
	}[daemonSet]
	if !has {
		return ""
	}
	return "nodeComponents." + key + ".enabled=true"
}

// FulfillsDaemonSet reports whether a DaemonSet does, on a machine's nodes, the job of one that its stack names.
func FulfillsDaemonSet(d DaemonSet, name string, table *machineconfig.Table, m *machineconfig.Machine) bool {
	if name != table.StackOf(m).Installer.Name {
		return d.Name == name && d.MayRunOn(m)
	}
	_, installs := FollowedPluginTag(d, table, m)
	return installs
}

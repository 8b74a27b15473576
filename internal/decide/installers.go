package decide

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// installer is a DaemonSet with the tag of the plugin that it installs.
type installer struct {
	facts.DaemonSet
	tag string
}

// installersFor returns those that run where the pod can. It judges by the labels that the pod's nodes are sure to
// have, since there may be none yet.
func installersFor(t *target, selector map[string]string) (found []installer) {
	labels := map[string]string{}
	if t.gpus > 0 {
		maps.Copy(labels, selector)
		maps.Copy(labels, t.pod.Spec.NodeSelector)
	}
	if t.pool != nil {
		maps.Copy(labels, t.pool.selector)
	}
	for _, ds := range t.cluster.DaemonSets {
		if tag, installs := facts.FollowedPluginTag(ds, t.table, t.machine); installs && facts.MayRunWith(ds, labels) {
			found = append(found, installer{ds, tag})
		}
	}
	if len(found) > 1 {
		if onNodes := list.Filter(found, func(i installer) bool { return slices.ContainsFunc(t.nodes, i.RunsOn) }); len(onNodes) > 0 {
			return onNodes
		}
	}
	return found
}

// hasManagedInstaller reports whether GKE itself installs the plugin on the pod's nodes. Its DaemonSet is not documented.
func hasManagedInstaller(t *target) bool {
	return t.class.installs(t.stack.Name) || t.allNodesHave(facts.ManagedInstallerLabel, t.stack.Name)
}

// lacksInstaller is false where the cluster was not read, or the stack has no installer.
func lacksInstaller(t *target, installers []installer) bool {
	return len(installers) == 0 && t.cluster.Complete && t.stack.Installer.Name != ""
}

// newestRelease returns the release for the newest plugin, since that is what an upgrade ends on.
func newestRelease(stack *machineconfig.Stack, installers []installer) (newest releaseChoice, known bool) {
	for _, i := range installers {
		r, exact := stack.ReleaseFor(i.tag)
		if r != nil && (newest.Value == nil || version.MustParseGeneric(r.Name).GreaterThan(version.MustParseGeneric(newest.Value.Name))) {
			newest, known = releaseChoice{r, Reason{FromInstaller, "the nodes' installer has it", i.String()}}, exact
		}
	}
	return newest, known
}

// warnOfInstallers warns wherever the pod's nodes may have another plugin than it was wired for.
func warnOfInstallers(t *target, chosen release, installers []installer, pinned *machineconfig.Release) {
	if lacksInstaller(t, installers) && !hasManagedInstaller(t) {
		t.warn(finding.InstallerMissing.Cause("no DaemonSet is seen to install the %s plugin on the pod's %s nodes, and %s", t.stack.Name, t.machine.Name, chosen).
			Fix("`gpudirect check` says how to install it"))
	}
	for _, i := range installers {
		switch r, known := t.stack.ReleaseFor(i.tag); {
		case !known && pinned != nil:
		case r == nil:
			t.warn(finding.UnknownRelease.Cause("the tag of the plugin in DaemonSet %s tells no release, so %s", i, chosen).
				Fix("give the image a version as its tag, or set pinnedRelease in the machine table"))
		case !known:
			t.warn(finding.UnknownRelease.Cause("DaemonSet %s installs plugin %s, which is not in the machine table, so %s", i, text.Quote(i.tag), chosen).
				Fix("upgrade gpudirect, or add the release to the table"))
		case r != pinned && pinned != nil:
			t.warn(finding.InstallerMismatch.Cause("%s is pinned, but DaemonSet %s installs %s", pinned.Name, i, r.Name).Fix("remove the pin unless the two work together"))
		case r != chosen.Value && len(installers) > 1:
			t.warn(finding.InstallerMismatch.Cause("DaemonSet %s installs %s on some of the pod's nodes, and %s", i, r.Name, chosen).Fix("select nodes that have one plugin"))
		}
		if len(t.nodes) > 0 && !slices.ContainsFunc(t.nodes, i.RunsOn) {
			t.warn(finding.InstallerMissing.Cause("DaemonSet %s selects none of the pod's nodes, so they may have no plugin, and %s", i, chosen).Fix("widen its selector"))
		}
		if facts.IsRollingOut(i.DaemonSet) {
			t.warn(finding.InstallerRollingOut.Cause("DaemonSet %s is rolling out, so some nodes may have another plugin, and %s", i, chosen).
				Fix("before a long job, wait for `kubectl -n %s rollout status daemonset/%s`", i.Namespace, i.Name))
		}
	}
}

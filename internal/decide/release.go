package decide

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

type releaseChoice = Choice[*machineconfig.Release]

// release is the plugin release that a pod is wired for.
type release struct {
	releaseChoice
	// unpinned is set for a plugin that is not in the table. It may call its transport otherwise, and with our
	// NCCL_NET, NCCL would then not start.
	unpinned bool
}

func (r release) String() string {
	chosen := "the pod was wired for " + r.Value.Name
	if r.Value.Daemon != "" {
		chosen += " (daemon " + r.Value.Daemon + ")"
	}
	if r.unpinned {
		chosen += ", with no " + transportVariable + " to keep NCCL from falling back to TCP"
	}
	return chosen
}

// chooseRelease takes the first of these that there is: the release of the pod's own daemon, the pod's pin, the
// admin's, the installer's, and the table's default.
func chooseRelease(t *target, daemon *facts.Container, selector map[string]string) (r release, _ *finding.Finding) {
	pinned := releaseChoice{t.stack.PinnedReleaseOn(t.machine), Reason{FromTable, "the admin pins it", "pinnedRelease"}}
	if t.releaseName != "" {
		named, known := t.stack.ReleaseFor(t.releaseName)
		if pinned = (releaseChoice{named, Reason{FromPod, "the pod pins it", v1alpha1.ReleaseAnnotation}}); !known {
			return r, invalid("annotation %s: %s is not a release of %s", v1alpha1.ReleaseAnnotation, text.Quote(t.releaseName), t.stack.Name).
				Fix("see `gpudirect machines %s`, or ask an admin to add it to the machine table", t.machine.Name)
		}
	}
	installers := installersFor(t, selector)
	installed, known := newestOf(t.stack, installers)
	usual := releaseChoice{t.stack.DefaultReleaseOn(t.machine), Reason{FromTable, "it is the default, and no installer tells another", "defaultRelease"}}
	r.releaseChoice, _ = list.Find([]releaseChoice{pinned, installed, usual}, func(c releaseChoice) bool { return c.Value != nil })
	if expected := r.Value; daemon != nil && daemon.Image != "" && !facts.RunsDaemonOf(daemon.Image, expected) {
		if own := facts.ReleaseOfDaemon(t.stack, daemon.Image); own != nil {
			r.releaseChoice = releaseChoice{own, Reason{FromPod, "the pod has its daemon", daemon.Name}}
			t.warn(finding.DaemonMismatch.Cause("%s is the daemon of plugin %s, and the pod was completed for that release", daemon, own.Name).
				Fix("the nodes are taken to have %s, so remove the container unless they do not", expected.Name))
		} else {
			t.warn(finding.DaemonMismatch.Cause("%s has a tag that is not in the machine table, so the pod was completed for plugin %s, whose daemon is %s", daemon, expected.Name, expected.Daemon).
				Fix("use that tag, unless yours is known to work with the plugin"))
		}
	}
	r.unpinned = pinned.Value == nil && len(installers) > 0 && !known && t.pinTransport == nil && r.Value.Env[transportVariable] != nil
	warnOfInstallers(t, r, installers, pinned.Value)
	for _, other := range t.cluster.JobReleases {
		// A release of another stack belongs to a part of the job that runs on other machines.
		if other != r.Value.Name && t.stack.Releases[other] != nil {
			t.warn(finding.MixedReleases.Cause("other pods of this job were wired for plugin %s, and this one for %s", other, r.Value.Name).Fix("restart the whole job, so that its ranks agree"))
		}
	}
	warnOfUnconfirmed(t, t.machine.Name, t.machine.Provenance)
	warnOfUnconfirmed(t, t.stack.Name+" "+r.Value.Name, r.Value.Provenance)
	return r, nil
}

func warnOfUnconfirmed(t *target, what string, p machineconfig.Provenance) {
	if len(p.Unconfirmed) > 0 {
		t.warn(finding.Unconfirmed.Cause("%s has unconfirmed values (%s)", what, strings.Join(list.SortedKeys(p.Unconfirmed), ", ")).
			Fix("run an NCCL test before a long job, and see `gpudirect machines %s`", t.machine.Name))
	}
}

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
		if tag, installs := facts.Installs(ds, t.table, t.machine); installs && facts.MayRunWith(ds, labels) {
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

// newestOf returns the release for the newest plugin, since that is what an upgrade ends on.
func newestOf(stack *machineconfig.Stack, installers []installer) (newest releaseChoice, known bool) {
	for _, i := range installers {
		r, exact := stack.ReleaseFor(i.tag)
		if r != nil && (newest.Value == nil || version.MustParseGeneric(r.Name).GreaterThan(version.MustParseGeneric(newest.Value.Name))) {
			newest, known = releaseChoice{r, Reason{FromInstaller, "the nodes' installer has it", i.String()}}, exact
		}
	}
	return newest, known
}

// warnOfInstallers speaks up wherever the pod's nodes may have another plugin than it was wired for.
func warnOfInstallers(t *target, chosen release, installers []installer, pinned *machineconfig.Release) {
	if len(installers) == 0 && t.cluster.Complete && t.stack.Installer.Name != "" {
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

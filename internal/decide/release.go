package decide

import (
	"strings"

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
	// omitsTransport is set for a plugin that is not in the table. It may call its transport otherwise, and with our
	// NCCL_NET, NCCL would then not start.
	omitsTransport bool
}

func (r release) String() string {
	chosen := "the pod was wired for " + r.Value.Name
	if r.Value.Daemon != "" {
		chosen += " (daemon " + r.Value.Daemon + ")"
	}
	if r.omitsTransport {
		chosen += ", with no " + TransportVariable + " to keep NCCL from falling back to TCP"
	}
	return chosen
}

// chooseRelease settles which release the daemon and the variables must match.
func chooseRelease(t *target, plugin Plugin, daemon *facts.Container, installers []installer) (r release, _ *finding.Finding) {
	pinned := releaseChoice{t.stack.PinnedReleaseOn(t.machine), Reason{FromTable, "the admin pins it", "pinnedRelease"}}
	if t.releaseName != "" {
		named, known := t.stack.ReleaseFor(t.releaseName)
		if pinned = (releaseChoice{named, Reason{FromPod, "the pod pins it", v1alpha1.ReleaseAnnotation}}); !known {
			return r, invalid("annotation %s: %s is not a release of %s", v1alpha1.ReleaseAnnotation, text.Quote(t.releaseName), t.stack.Name).
				Fix("see `gpudirect machines %s`, or ask an admin to add it to the machine table", t.machine.Name)
		}
	}
	if daemon != nil && daemon.Image == "" {
		daemon = nil
	}
	switch {
	case plugin.Source == PluginOnNode:
		r = releaseOfNodes(t, pinned, daemon, installers)
	case plugin.Source == PluginDelivered && plugin.own == nil:
		r.releaseChoice = firstKnown(releaseOfDaemon(t, daemon), pinned, defaultRelease(t))
		if pinned.Source == FromPod || (daemon != nil && pinned.Value != nil && facts.RunsDaemonOf(daemon.Image, pinned.Value)) {
			r.releaseChoice = pinned
		}
		warnOfOtherDaemon(t, daemon, r.Value)
	default:
		r = releaseOfPod(t, pinned, daemon, plugin.own)
	}
	if plugin.Source != PluginOnNode && t.stack.Plugin.NeedsInstaller && lacksInstaller(t, installers) {
		t.warn(finding.InstallerMissing.Cause("no DaemonSet is seen to prepare the pod's %s nodes for %s, which a plugin in the pod needs too", t.machine.Name, t.stack.Name).
			Fix("`gpudirect check` says how to install %s", t.stack.Installer.Name))
	}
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

func defaultRelease(t *target) releaseChoice {
	return releaseChoice{t.stack.DefaultReleaseOn(t.machine), Reason{FromTable, "it is the default, and nothing tells another", "defaultRelease"}}
}

// releaseOfDaemon is empty if the pod has no daemon, or one that is not in the table.
func releaseOfDaemon(t *target, daemon *facts.Container) releaseChoice {
	if daemon == nil {
		return releaseChoice{}
	}
	return releaseChoice{facts.ReleaseOfDaemon(t.stack, daemon.Image), Reason{FromPod, "the pod has its daemon", daemon.Name}}
}

func warnOfOtherDaemon(t *target, daemon *facts.Container, plugin *machineconfig.Release) {
	if daemon != nil && !facts.RunsDaemonOf(daemon.Image, plugin) {
		t.warn(finding.DaemonMismatch.Cause("%s is not the daemon of the pod's plugin %s", daemon, plugin.Name).Fix("give it the tag %s, or remove it to get that one", plugin.Daemon))
	}
}

func firstKnown(choices ...releaseChoice) releaseChoice {
	first, _ := list.Find(choices, func(c releaseChoice) bool { return c.Value != nil })
	return first
}

// mayRenameTransport reports whether a plugin that is not in the table could fail with a release's NCCL_NET.
func mayRenameTransport(t *target, r *machineconfig.Release) bool {
	return t.pinTransport == nil && r.Env[TransportVariable] != nil
}

// releaseOfNodes takes the first of these that there is: the release of the pod's own daemon, the pod's pin, the
// admin's, the installer's, and the table's default.
func releaseOfNodes(t *target, pinned releaseChoice, daemon *facts.Container, installers []installer) (r release) {
	installed, known := newestRelease(t.stack, installers)
	r.releaseChoice = firstKnown(pinned, installed, defaultRelease(t))
	if expected := r.Value; daemon != nil && !facts.RunsDaemonOf(daemon.Image, expected) {
		if own := releaseOfDaemon(t, daemon); own.Value != nil {
			r.releaseChoice = own
			t.warn(finding.DaemonMismatch.Cause("%s is the daemon of plugin %s, and the pod was completed for that release", daemon, own.Value.Name).
				Fix("the nodes are taken to have %s, so remove the container unless they do not", expected.Name))
		} else {
			t.warn(finding.DaemonMismatch.Cause("%s has a tag that is not in the machine table, so the pod was completed for plugin %s, whose daemon is %s", daemon, expected.Name, expected.Daemon).
				Fix("use that tag, unless yours is known to work with the plugin"))
		}
	}
	r.omitsTransport = pinned.Value == nil && len(installers) > 0 && !known && mayRenameTransport(t, r.Value)
	warnOfInstallers(t, r, installers, pinned.Value)
	return r
}

// releaseOfPod is for a plugin that the pod brings, of which the nodes tell nothing. It takes the pod's pin, the
// plugin's tag, the pod's own daemon, or else the default.
func releaseOfPod(t *target, pinned releaseChoice, daemon *facts.Container, own *facts.OwnPlugin) (r release) {
	var ofTag, nearest, ofDaemon releaseChoice
	if pinned.Source != FromPod {
		// The admin's pin describes the nodes, and here stands in only for the default.
		pinned = releaseChoice{}
	}
	if own != nil {
		if tagged, known := t.stack.ReleaseFor(own.Tag); known {
			ofTag = releaseChoice{tagged, Reason{FromPod, "the pod's plugin has that tag", own.Name}}
		} else {
			nearest = releaseChoice{tagged, Reason{FromPod, "it is the nearest to the tag of the pod's plugin", own.Name}}
		}
	}
	// The daemon that we would add tells nothing: it may be ours, from an earlier pass.
	guess := firstKnown(nearest, defaultRelease(t))
	if daemon != nil && !facts.RunsDaemonOf(daemon.Image, guess.Value) {
		ofDaemon = releaseOfDaemon(t, daemon)
	}
	sure := firstKnown(pinned, ofTag, ofDaemon)
	r.releaseChoice = firstKnown(sure, guess)
	r.omitsTransport = sure.Value == nil && mayRenameTransport(t, r.Value)
	switch {
	case ofTag.Value != nil && ofTag.Value != r.Value:
		t.warn(finding.InstallerMismatch.Cause("%s is pinned, but %s brings plugin %s", r.Value.Name, own.Container, ofTag.Value.Name).Fix("remove the pin unless the two work together"))
	case sure.Value != nil:
		warnOfOtherDaemon(t, daemon, r.Value)
	case t.stack.Daemon == nil:
		// With no daemon to match, an unknown release is wired as any other.
	case own != nil:
		t.warn(finding.UnknownRelease.Cause("%s brings plugin %s, which is not in the machine table, so %s", own.Container, text.Quote(own.Tag), r).
			Fix("use a release from `gpudirect machines %s`, or name one that it works as in the annotation %s", t.machine.Name, v1alpha1.ReleaseAnnotation))
	default:
		t.warn(finding.UnknownRelease.Cause("nothing tells the release of the plugin in the pod's image, so %s", r).Fix("name it in the annotation %s", v1alpha1.ReleaseAnnotation))
	}
	return r
}

func warnOfUnconfirmed(t *target, what string, p machineconfig.Provenance) {
	if len(p.Unconfirmed) > 0 {
		t.warn(finding.Unconfirmed.Cause("%s has unconfirmed values (%s)", what, strings.Join(list.SortedKeys(p.Unconfirmed), ", ")).
			Fix("run an NCCL test before a long job, and see `gpudirect machines %s`", t.machine.Name))
	}
}

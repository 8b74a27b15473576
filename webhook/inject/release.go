package inject

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpudirect/gpudirect/machineconfig"
)

// chooseRelease takes the release of the pod's own daemon, if it has one, and otherwise the table's default.
func (w *wiring) chooseRelease(daemon *slot) {
	installed := w.stack.DefaultReleaseOn(w.machine)
	w.release = installed
	if daemon != nil && daemon.Image != "" && !runsDaemonOf(daemon.Image, installed) {
		if own := releaseOfDaemon(w.stack, daemon.Image); own != nil {
			w.release = own
			w.warn("%s is the daemon of plugin %s, and the pod was completed for that release; the nodes are taken to have %s, so remove the container unless they do not",
				daemon, own.Name, installed.Name)
		} else {
			w.warn("%s has a tag that is not in the machine table, so the pod was completed for plugin %s, whose daemon is %s", daemon, installed.Name, installed.Daemon)
		}
	}
	w.warnUnconfirmed(w.machine.Name, w.machine.Provenance)
	w.warnUnconfirmed(w.stack.Name+" "+w.release.Name, w.release.Provenance)
}

// releaseOfDaemon returns the newest release that a daemon image belongs to, or nil.
func releaseOfDaemon(s *machineconfig.Stack, image string) *machineconfig.Release {
	for _, r := range slices.Backward(s.SortedReleases()) {
		if runsDaemonOf(image, r) {
			return r
		}
	}
	return nil
}

// runsDaemonOf compares numbers, since Google writes the same tag as v1.0.9 and as v1.0.09.
func runsDaemonOf(image string, r *machineconfig.Release) bool {
	_, tag := splitImage(image)
	want, _, _ := strings.Cut(r.Daemon, "@")
	if tag == want {
		return true
	}
	a, errA := version.ParseGeneric(tag)
	b, errB := version.ParseGeneric(want)
	return errA == nil && errB == nil && a.EqualTo(b)
}

func splitImage(image string) (repository, tag string) {
	image, _, _ = strings.Cut(image, "@")
	dir, base := path.Split(image)
	base, tag, _ = strings.Cut(base, ":")
	return dir + base, tag
}

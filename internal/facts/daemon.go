package facts

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Daemon is a container of a pod that is some stack's daemon.
type Daemon struct {
	Container
	// Stack is empty where a mirror has dropped all that tells TCPX's from TCPXO's.
	Stack string
}

// MayBeOf reports whether it can be a stack's daemon.
func (d Daemon) MayBeOf(s *machineconfig.Stack) bool {
	return d.Stack == s.Name || (d.Stack == "" && s.Daemon != nil)
}

// Daemons returns those that a pod has.
func Daemons(p *Pod, table *machineconfig.Table) (found []Daemon) {
	stacks := list.Filter(list.SortedKeys(table.Stacks), func(name string) bool { return table.Stacks[name].Daemon != nil })
	for _, c := range Containers(p) {
		// The image outranks the name: people copy tcpx-daemon into TCPXO pods.
		stack, ok := list.Find(stacks, func(name string) bool { return IsDaemonImage(table.Stacks[name], c.Image) })
		if !ok {
			stack, ok = list.Find(stacks, func(name string) bool { return table.Stacks[name].Daemon.Name == c.Name })
		}
		if ok || slices.ContainsFunc(stacks, func(name string) bool { return hasDaemonImageName(table.Stacks[name], c.Image) }) {
			found = append(found, Daemon{c, stack})
		}
	}
	return found
}

// IsDaemonImage knows the image in any registry. Both stacks' images have the same last element, so it
// takes the element before, or a tag of this stack, to tell them apart.
func IsDaemonImage(s *machineconfig.Stack, image string) bool {
	if !hasDaemonImageName(s, image) {
		return false
	}
	repository, _ := SplitImage(image)
	return path.Base(path.Dir(repository)) == path.Base(path.Dir(s.Daemon.Image)) || ReleaseOfDaemon(s, image) != nil
}

func hasDaemonImageName(s *machineconfig.Stack, image string) bool {
	repository, _ := SplitImage(image)
	name := path.Base(s.Daemon.Image)
	return endsInPath(repository, name) || strings.HasSuffix(repository, "-"+name)
}

// ReleaseOfDaemon returns the newest release that a daemon image belongs to, or nil.
func ReleaseOfDaemon(s *machineconfig.Stack, image string) *machineconfig.Release {
	for _, r := range slices.Backward(s.SortedReleases()) {
		if RunsDaemonOf(image, r) {
			return r
		}
	}
	return nil
}

// RunsDaemonOf compares numbers, since Google writes the same tag as v1.0.9 and as v1.0.09.
func RunsDaemonOf(image string, r *machineconfig.Release) bool {
	_, tag := SplitImage(image)
	want, _, _ := strings.Cut(r.Daemon, "@")
	if tag == want {
		return true
	}
	a, errA := version.ParseGeneric(tag)
	b, errB := version.ParseGeneric(want)
	return errA == nil && errB == nil && a.EqualTo(b)
}

// SplitImage drops any digest.
func SplitImage(image string) (repository, tag string) {
	image, _, _ = strings.Cut(image, "@")
	dir, base := path.Split(image)
	base, tag, _ = strings.Cut(base, ":")
	return dir + base, tag
}

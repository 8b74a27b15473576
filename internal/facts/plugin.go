package facts

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// OwnPlugin is an NCCL plugin that an init container copies into a volume of the pod.
type OwnPlugin struct {
	Container
	// Stacks has several only where nothing tells TCPX's image from TCPXO's.
	Stacks []string
	Tag    string
	PluginLocation
}

// PluginLocation is the directory of a volume that holds a plugin's libraries.
type PluginLocation struct {
	Volume, Libraries string
	// Guessed is set where the init container's command does not say.
	Guessed bool
}

// MountIn returns the mount by which a container sees the libraries, and where. The mount is nil if it does not.
func (p PluginLocation) MountIn(c Container) (_ *corev1.VolumeMount, dir string) {
	for i := range c.VolumeMounts {
		m := &c.VolumeMounts[i]
		if shown := path.Join("/", m.SubPath); m.Name == p.Volume && IsWithin(p.Libraries, shown) {
			return m, path.Join(MountPath(m), p.Libraries[len(shown):])
		}
	}
	return nil, ""
}

// OwnPlugins returns the plugins that the pod brings for any of its workloads. It goes by the shape, and not by names.
func OwnPlugins(p *Pod, table *machineconfig.Table, workloads []Container) (found []OwnPlugin) {
	isSeen := func(place PluginLocation) bool {
		return slices.ContainsFunc(workloads, func(w Container) bool { m, _ := place.MountIn(w); return m != nil })
	}
	for i := range p.Spec.InitContainers {
		c := Container{&p.Spec.InitContainers[i], true, i}
		// One with GPUs is a test that runs in the plugin's image.
		if stacks := stacksOfPlugin(table, c); len(stacks) > 0 && c.GPUs() == 0 {
			if place, ok := list.Find(append(copyTargets(c), guessedLocations(p, c)...), isSeen); ok {
				_, tag := SplitImage(c.Image)
				found = append(found, OwnPlugin{c, stacks, tag, place})
			}
		}
	}
	return found
}

// stacksOfPlugin knows the image in any registry, and its variants, such as -diagnostic-arm64. TCPX's and TCPXO's
// end alike, so it takes the element before, the directory that is copied or the tag's major version to tell them apart.
func stacksOfPlugin(table *machineconfig.Table, c Container) (stacks []string) {
	repository, tag := SplitImage(c.Image)
	// How surely the image is of a stack, from the least.
	const byName, byMajorVersion, byCopiedDirectory, byRepository = 1, 2, 3, 4
	best := byName
	for _, name := range list.SortedKeys(table.Stacks) {
		s := table.Stacks[name]
		known, found := list.Find(s.Installer.Images, func(known string) bool {
			return strings.Contains(path.Base(repository), strings.TrimSuffix(path.Base(known), "-dev"))
		})
		if !found {
			continue
		}
		matchScore := byName
		if copied := copyPattern.FindStringSubmatch(c.CommandLine()); strings.HasSuffix(path.Dir(repository), path.Dir(known)) {
			matchScore = byRepository
		} else if copied != nil && copied[1] == path.Base(s.Plugin.PodDirectory) {
			matchScore = byCopiedDirectory
		} else if v, err := version.ParseGeneric(tag); err == nil && v.Major() == version.MustParseGeneric(s.DefaultRelease).Major() {
			matchScore = byMajorVersion
		}
		if matchScore > best {
			stacks, best = nil, matchScore
		}
		if matchScore == best {
			stacks = append(stacks, name)
		}
	}
	return stacks
}

// The plugin's image installs into a directory of /var/lib, from which a command copies all or only the libraries.
const installRoot = "/var/lib/"

var copyPattern = regexp.MustCompile(`\bcp(?:\s+-\S+)*\s+["']?` + installRoot + `(\w+)(/` + PluginLibraries + `)?(/[.*])?/?["']?\s+["']?(/[^\s"';&|$]*)(?:[\s"';&|]|$)`)

// copyTargets returns where the container's cp commands put the libraries.
func copyTargets(c Container) (places []PluginLocation) {
	for _, match := range copyPattern.FindAllStringSubmatch(c.CommandLine(), 10) {
		name, onlyLibraries, onlyContents, target := match[1], match[2] != "", match[3] != "", match[4]
		// Into a directory that exists, cp puts the source under its own name.
		under := !onlyContents && (strings.HasSuffix(target, "/") || c.MountAt(path.Clean(target)) != nil)
		if under && !onlyLibraries {
			target = path.Join(target, name)
		}
		if under || !onlyLibraries {
			target = path.Join(target, PluginLibraries)
		}
		if m := c.MountCovering(path.Clean(target)); m != nil {
			places = append(places, PluginLocation{m.Name, PathInVolume(m, path.Clean(target)), false})
		}
	}
	return places
}

// guessedLocations is for a container that installs in a way that cannot be read. The likeliest volume comes first.
func guessedLocations(p *Pod, c Container) []PluginLocation {
	commandLine := c.CommandLine()
	if commandLine != "" && !strings.Contains(commandLine, "install") && !strings.Contains(commandLine, installRoot) {
		return nil
	}
	var named, others []PluginLocation
	for i := range c.VolumeMounts {
		m := &c.VolumeMounts[i]
		dir := MountPath(m)
		place := PluginLocation{m.Name, path.Join("/", m.SubPath, PluginLibraries), path.Dir(dir)+"/" != installRoot}
		if path.Base(dir) == PluginLibraries {
			place.Libraries = path.Dir(place.Libraries)
		}
		switch {
		case m.ReadOnly || dir == SharedMemory:
		case !place.Guessed || strings.Contains(commandLine, dir):
			named = append(named, place)
		case FindVolume(p, m.Name).EmptyDir != nil:
			others = append(others, place)
		}
	}
	return append(named, others...)
}

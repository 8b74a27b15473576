package facts

import (
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// OwnPlugin is an NCCL plugin that an init container copies into a volume of the pod.
type OwnPlugin struct {
	Container
	Stack, Tag, Volume string
}

// OwnPlugins returns the plugins that the pod brings for any of its workloads. It goes by the shape, and not by names or paths.
func OwnPlugins(p *Pod, table *machineconfig.Table, workloads []Container) (found []OwnPlugin) {
	for i := range p.Spec.InitContainers {
		c := Container{&p.Spec.InitContainers[i], true, i}
		// One with GPUs is a test that runs in the plugin's image.
		if stack := stackOfPluginImage(table, c.Image); stack != "" && c.GPUs() == 0 {
			if volume := pluginVolume(p, c, workloads); volume != "" {
				_, tag := SplitImage(c.Image)
				found = append(found, OwnPlugin{c, stack, tag, volume})
			}
		}
	}
	return found
}

// stackOfPluginImage knows the image in any registry, and its variants, such as -diagnostic-arm64. TCPX's and TCPXO's
// end alike, so it takes the element before, or else the tag's major version, to tell them apart.
func stackOfPluginImage(table *machineconfig.Table, image string) (stack string) {
	repository, tag := SplitImage(image)
	best := 0
	for _, name := range list.SortedKeys(table.Stacks) {
		s := table.Stacks[name]
		for _, known := range s.Installer.Images {
			if !strings.Contains(path.Base(repository), strings.TrimSuffix(path.Base(known), "-dev")) {
				continue
			}
			likeness := 1
			if strings.HasSuffix(path.Dir(repository), path.Dir(known)) {
				likeness = 3
			} else if v, err := version.ParseGeneric(tag); err == nil && v.Major() == version.MustParseGeneric(s.DefaultRelease).Major() {
				likeness = 2
			}
			if likeness > best {
				stack, best = name, likeness
			}
		}
	}
	return stack
}

// pluginVolume returns the likeliest of the volumes that the init container writes to and a workload reads, or "".
func pluginVolume(p *Pod, installer Container, workloads []Container) (volume string) {
	best, commandLine := 0, installer.CommandLine()
	for i := range installer.VolumeMounts {
		m := &installer.VolumeMounts[i]
		v := FindVolume(p, m.Name)
		if m.ReadOnly || MountPath(m) == SharedMemory || !slices.ContainsFunc(workloads, func(w Container) bool { return w.MountOf(m.Name) != nil }) {
			continue
		}
		likeness := 0
		if strings.Contains(commandLine, MountPath(m)) {
			likeness += 2
		}
		if v.EmptyDir != nil {
			likeness++
		}
		if likeness > best {
			volume, best = m.Name, likeness
		}
	}
	return volume
}

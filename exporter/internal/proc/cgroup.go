package proc

import (
	"regexp"
	"slices"
	"strings"
)

// Cgroup is what a process's control groups say of where it runs.
type Cgroup struct {
	// PodUID is empty where the path has none, as when the kubelet makes no cgroups for pods.
	PodUID string
	// ContainerIDs are outermost first. There are several where a node is a container, or a container runs others.
	ContainerIDs []string
	// Host means that it is certainly in no pod.
	Host bool
}

// The kubelet writes a UID with dashes under cgroupfs and underscores under systemd. A static pod's has neither.
var podPattern = regexp.MustCompile(`(?:^|[/-])pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})(?:$|[/.])`)

const containerIDLength = 64

// parseCgroup looks for IDs and not for a layout. That differs with the cgroup version, the driver and the
// runtime, and a private cgroup namespace replaces the start of the path with "..".
func parseCgroup(text string) Cgroup {
	c := Cgroup{Host: text != ""}
	var previous string
	for line := range strings.Lines(text) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		_, path, ok := strings.Cut(rest, ":")
		if !ok {
			return Cgroup{}
		} else if path == previous { // Under v1, most hierarchies repeat one path.
			continue
		}
		previous = path
		ids := containerIDs(path)
		for _, id := range ids {
			if !slices.Contains(c.ContainerIDs, id) {
				c.ContainerIDs = append(c.ContainerIDs, id)
			}
		}
		uid := podUID(path)
		if c.PodUID == "" {
			c.PodUID = uid
		}
		if uid != "" || strings.Contains(path, "kubepods") || len(ids) > 1 || len(ids) == 1 && !isDockerPath(path) {
			c.Host = false
		}
	}
	return c
}

func podUID(path string) string {
	if !strings.Contains(path, "pod") {
		return ""
	}
	if match := podPattern.FindStringSubmatch(path); match != nil {
		return strings.ReplaceAll(match[1], "_", "-")
	}
	return ""
}

func containerIDs(path string) (ids []string) {
	for word := range strings.FieldsFuncSeq(path, func(r rune) bool { return (r < '0' || r > '9') && (r < 'a' || r > 'f') }) {
		if len(word) == containerIDLength {
			ids = append(ids, word)
		}
	}
	return ids
}

// isDockerPath reports whether the path is where Docker puts a container that the kubelet did not ask for.
func isDockerPath(path string) bool {
	return strings.Contains(path, "/system.slice/docker-") || strings.Contains(path, "/docker/")
}

package proc

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// PIDIsolation returns evidence that the exporter is not in the node's PID namespace, or is empty if there is none.
// inPod says that the exporter runs in a pod, and belongsToPod reports whether a cgroup is that of a pod on this node.
//
// It is no evidence that the namespace is not the kernel's first, since a node may itself be a container. Nor is a
// PID that cannot be found, since its process may have just ended.
func (t *Table) PIDIsolation(inPod bool, belongsToPod func(*Cgroup) bool) string {
	read := func(path string) string {
		text, _ := t.readFile(filepath.Join(t.root, path)) // What cannot be read is no evidence.
		return string(text)
	}
	self, err := os.Readlink(filepath.Join(t.root, "self"))
	initsCgroup := read("1/cgroup")
	switch {
	case self == "1":
		return "the exporter is PID 1"
	case err == nil && t.isProcfs && self != strconv.Itoa(os.Getpid()):
		return t.root + " is of another PID namespace than the exporter"
	case strings.TrimSpace(read("1/comm")) == "pause":
		return "PID 1 is a pod's pause process"
	case inPod && initsCgroup != "" && initsCgroup == read("self/cgroup"):
		return "PID 1 is in the exporter's own container"
	case belongsToPod(new(parseCgroup(initsCgroup))):
		return "PID 1 is in a pod"
	}
	return ""
}

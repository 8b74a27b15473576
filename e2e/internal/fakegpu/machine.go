// Package fakegpu is the part of a GPU node that the exporter reads: a driver, a /proc and a /sys. The driver is a C
// stand-in for libnvidia-ml.so.1, which `make cluster-tools` builds and the exporter loads through real go-nvml.
package fakegpu

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Where a node has its driver.
const (
	OnGKE         = "home/kubernetes/bin/nvidia/lib64"
	UnderOperator = "run/nvidia/driver/usr/lib64"
)

// Machine is a directory in the shape of a node's root.
type Machine struct {
	Root string
	// DriverDir is relative to Root.
	DriverDir string

	serial int
}

// New returns a machine with no driver, whose only process is the host's init.
func New(root string) (*Machine, error) {
	m := &Machine{Root: root, DriverDir: OnGKE}
	return m, m.StartProcess(1, "systemd", "0::/init.scope")
}

// Library returns where the driver is, or will be.
func (m *Machine) Library() string { return filepath.Join(m.Root, m.DriverDir, "libnvidia-ml.so.1") }

// ProcRoot returns the machine's /proc.
func (m *Machine) ProcRoot() string { return filepath.Join(m.Root, "proc") }

// ProcessPath returns the path of a file in a process's directory.
func (m *Machine) ProcessPath(pid int, name string) string {
	return filepath.Join(m.ProcRoot(), strconv.Itoa(pid), name)
}

// InstallDriver copies a build of the stand-in into place.
func (m *Machine) InstallDriver(standIn string) error {
	library, err := os.ReadFile(standIn)
	if err != nil {
		return fmt.Errorf("%w; `make cluster-tools` builds it", err)
	}
	return replace(m.Library(), library)
}

// Set changes what the driver says, from the next scrape on.
func (m *Machine) Set(state State) error {
	m.serial++
	var text bytes.Buffer
	fmt.Fprintln(&text, m.serial)
	state.write(&text)
	return replace(m.Library()+".state", text.Bytes())
}

// StartProcess adds a process to /proc, in place of any with its PID.
func (m *Machine) StartProcess(pid int, name, cgroup string) error {
	dir := filepath.Join(m.ProcRoot(), strconv.Itoa(pid))
	return errors.Join(replace(dir+"/comm", []byte(name+"\n")), replace(dir+"/cgroup", []byte(cgroup+"\n")))
}

// EndProcess takes a process out of /proc.
func (m *Machine) EndProcess(pid int) error {
	return os.RemoveAll(filepath.Join(m.ProcRoot(), strconv.Itoa(pid)))
}

// Cgroup returns a container's, as containerd has it under systemd and cgroup v2.
func Cgroup(pod *corev1.Pod, containerID string) string {
	return fmt.Sprintf("0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod%s.slice/cri-containerd-%s.scope",
		strings.ReplaceAll(string(pod.UID), "-", "_"), containerID)
}

// replace never lets a reader see half a file.
func replace(path string, content []byte) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+".new", content, 0o600), os.Rename(path+".new", path))
}

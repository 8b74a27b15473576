package facts

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/list"
)

// Paths in a container.
const (
	// TokenDirectory is where the API server mounts a pod's credentials.
	TokenDirectory = "/var/run/secrets/kubernetes.io/serviceaccount"
	// DriverDirectory is where GKE's device plugin mounts the driver. Anything else there hides it.
	DriverDirectory = "/usr/local/nvidia"
	SharedMemory    = "/dev/shm"
	// PluginLibraries is the directory of a plugin that holds PluginFile, which NCCL loads.
	PluginLibraries = "lib64"
	PluginFile      = "libnccl-net.so"
)

// Container is a container with its place in the pod.
type Container struct {
	*ContainerSpec
	Init  bool
	Index int
}

// Containers returns a pod's in the order in which they start.
func Containers(p *Pod) []Container {
	all := make([]Container, 0, len(p.Spec.InitContainers)+len(p.Spec.Containers))
	for i := range p.Spec.InitContainers {
		all = append(all, Container{&p.Spec.InitContainers[i], true, i})
	}
	for i := range p.Spec.Containers {
		all = append(all, Container{&p.Spec.Containers[i], false, i})
	}
	return all
}

// GPUContainers returns those that request GPUs, or use a resource claim, which may be for some.
func GPUContainers(p *Pod) []Container {
	return list.Filter(Containers(p), func(c Container) bool { return c.GPUs() > 0 || (c.Resources != nil && len(c.Resources.Claims) > 0) })
}

// MayUseGPUs reports whether the pod requests GPUs, or has a resource claim, which may be for some.
func MayUseGPUs(p *Pod) bool { return len(p.Spec.ResourceClaims) > 0 || GPUs(p) > 0 }

// GPUs returns what the scheduler reserves: the most that the containers hold at one time.
func GPUs(p *Pod) int64 {
	var peak, running int64
	for _, c := range Containers(p) {
		if peak = max(peak, running+c.GPUs()); !c.RunsToCompletionFirst() {
			running += c.GPUs()
		}
	}
	return peak
}

// GPUs returns how many the container requests.
func (c Container) GPUs() int64 {
	if c.Resources == nil {
		return 0
	}
	limit, request := c.Resources.Limits[GPUResource], c.Resources.Requests[GPUResource]
	return max(limit.Value(), request.Value(), 0)
}

// ResourceNames returns what the container has a request or a limit for, in order.
func (c Container) ResourceNames() []corev1.ResourceName {
	if c.Resources == nil {
		return nil
	}
	return list.Unique(append(list.SortedKeys(c.Resources.Limits), list.SortedKeys(c.Resources.Requests)...))
}

func (c Container) String() string {
	if c.Init {
		return fmt.Sprintf("init container %q", c.Name)
	}
	return fmt.Sprintf("container %q", c.Name)
}

// RunsToCompletionFirst tells an ordinary init container from a native sidecar or an app container.
func (c Container) RunsToCompletionFirst() bool {
	return c.Init && c.RestartPolicy != corev1.ContainerRestartPolicyAlways
}

// IsPrivileged reports whether the container's securityContext says so.
func (c Container) IsPrivileged() bool {
	return c.SecurityContext != nil && c.SecurityContext.Privileged != nil && *c.SecurityContext.Privileged
}

// Uses reports whether the container uses the pod's resource claim of that name.
func (c Container) Uses(claim string) bool {
	return c.Resources != nil && slices.ContainsFunc(c.Resources.Claims, func(used corev1.ResourceClaim) bool { return used.Name == claim })
}

// MountCovering returns the mount that decides what the container sees at dir: the deepest at or above it.
func (c Container) MountCovering(dir string) (cover *corev1.VolumeMount) {
	deepest := ""
	for i := range c.VolumeMounts {
		if at := MountPath(&c.VolumeMounts[i]); IsWithin(dir, at) && len(at) >= len(deepest) {
			cover, deepest = &c.VolumeMounts[i], at
		}
	}
	return cover
}

// MountAt returns the mount whose path is dir, or nil.
func (c Container) MountAt(dir string) *corev1.VolumeMount {
	if m := c.MountCovering(dir); m != nil && MountPath(m) == dir {
		return m
	}
	return nil
}

// MountPath is clean and absolute, as the kubelet makes it.
func MountPath(m *corev1.VolumeMount) string {
	if path.IsAbs(m.MountPath) {
		return path.Clean(m.MountPath)
	}
	return path.Join("/", m.MountPath)
}

// PathInVolume returns which directory of its volume a mount shows at dir.
func PathInVolume(m *corev1.VolumeMount, dir string) string {
	return path.Join("/", m.SubPath, strings.TrimPrefix(dir, MountPath(m)))
}

// HostPathAt returns the node's directory that a mount shows at dir, or "" if it shows something else or is nil.
func HostPathAt(p *Pod, m *corev1.VolumeMount, dir string) string {
	if m == nil {
		return ""
	}
	if v := FindVolume(p, m.Name); v.HostPath != nil && m.SubPathExpr == "" {
		return path.Join(v.HostPath.Path, PathInVolume(m, dir))
	}
	return ""
}

// IsWithin reports whether a clean path is at or below another.
func IsWithin(dir, parent string) bool {
	rest, below := strings.CutPrefix(dir, parent)
	return parent == "/" || (below && (rest == "" || rest[0] == '/'))
}

package machineconfig

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/gpudirect/gpudirect/internal/list"
)

// Stack is one way to do GPUDirect: tcpx, tcpxo or rdma.
type Stack struct {
	Name string `json:"-"`
	Provenance
	// DefaultMachine is chosen among this stack's machines when nothing else settles it.
	DefaultMachine string `json:"defaultMachine,omitempty"`
	// DefaultRelease is the plugin release that the nodes are taken to have where no installer tells.
	DefaultRelease string `json:"defaultRelease"`
	// PinnedRelease is used whatever the installer tells.
	PinnedRelease string `json:"pinnedRelease,omitempty"`
	// Transport is NCCL's name for the plugin, for a pod that asks to pin it.
	Transport string `json:"transport,omitempty"`

	// FirstInterface numbers the first GPU NIC: 1 means eth1.
	FirstInterface int `json:"firstInterface"`
	// AnyInterfaceName is set where the plugin finds the GPU NICs whatever a pod calls them.
	AnyInterfaceName bool `json:"anyInterfaceName,omitempty"`

	// LibraryPath, Mounts, Capabilities and Env go to each GPU container.
	LibraryPath  []string            `json:"libraryPath"`
	Mounts       []Mount             `json:"mounts"`
	Capabilities []corev1.Capability `json:"capabilities,omitempty"`
	Env          Env                 `json:"env"`
	// FreeEnv lists the variables that a pod may set as it likes, with no warning.
	FreeEnv []string `json:"freeEnv,omitempty"`
	// PolicyVariable names the checker's policy file. A pod that changes it is not held to Release.Enforced.
	PolicyVariable string `json:"policyVariable,omitempty"`

	// MTU is that of the GPU NICs' VPCs.
	MTU int32 `json:"mtu"`
	// RoCE is set where the GPU NICs share one VPC with the zone's RoCE profile. Otherwise each has its own.
	RoCE bool `json:"roce,omitempty"`
	// DaemonSets names what must run on each node: the plugin's installer, and any device injector.
	DaemonSets []string `json:"daemonSets,omitempty"`
	// Installer is the one of those that installs the plugin.
	Installer Installer `json:"installer,omitzero"`
	// Manifests holds the address of each one's manifest.
	Manifests map[string]string `json:"manifests,omitempty"`

	Bandwidth BandwidthTest `json:"bandwidth,omitzero"`

	Plugin      Plugin              `json:"plugin,omitzero"`
	HostNetwork HostNetwork         `json:"hostNetwork"`
	Daemon      *Daemon             `json:"daemon,omitempty"`
	Releases    map[string]*Release `json:"releases"`
}

// Installer tells a DaemonSet that installs a stack's plugin.
type Installer struct {
	// Name is that of the DaemonSet, and of its container with the plugin's image.
	Name string `json:"name"`
	// Images are the ends of that image's name, which a mirror leaves as they are.
	Images []string `json:"images,omitempty"`
}

// Plugin says where a stack's NCCL plugin is found. Its libraries are in lib64 below each directory.
type Plugin struct {
	// NodeDirectory is where a container sees the node's copy, and PodDirectory is the usual place for a pod's own.
	NodeDirectory string `json:"nodeDirectory"`
	PodDirectory  string `json:"podDirectory"`
	// NeedsInstaller is set where the installer also prepares the node, so that a pod's own copy does not replace it.
	NeedsInstaller bool `json:"needsInstaller,omitempty"`
	// Image delivers the plugin to a pod, by a Command that copies it to DeliveryDirectory. Its tag is the release's name.
	Image   string   `json:"image,omitempty"`
	Command []string `json:"command,omitempty"`
}

// DeliveryDirectory is where Plugin.Command finds the volume that the workload sees at Plugin.PodDirectory.
const DeliveryDirectory = "/target"

// Env holds variables by name. A nil value removes a variable that a lower layer sets.
type Env map[string]*string

// Mount is a directory of the node, mounted in a container.
type Mount struct {
	// Name is the volume's name, less our prefix.
	Name      string `json:"name"`
	HostPath  string `json:"hostPath"`
	MountPath string `json:"mountPath"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
	// MustWrite is set where a pod's own read-only mount of the directory would not do.
	MustWrite bool `json:"mustWrite,omitempty"`
}

// HostNetwork is how a pod on the node's network differs.
type HostNetwork struct {
	PrivilegedDaemon   bool     `json:"privilegedDaemon,omitempty"`
	PrivilegedWorkload bool     `json:"privilegedWorkload,omitempty"`
	OmitMounts         []string `json:"omitMounts,omitempty"`
	OmitEnv            []string `json:"omitEnv,omitempty"`
}

// Daemon is a stack's sidecar, the receive data path manager.
type Daemon struct {
	Provenance
	Name string `json:"name"`
	// Image has no tag: that is Release.Daemon.
	Image           string              `json:"image"`
	ImagePullPolicy corev1.PullPolicy   `json:"imagePullPolicy"`
	Command         []string            `json:"command"`
	Capabilities    []corev1.Capability `json:"capabilities,omitempty"`
	Env             map[string]string   `json:"env,omitempty"`
	Devices         []string            `json:"devices,omitempty"`
	Mounts          []Mount             `json:"mounts,omitempty"`
	Socket          *Socket             `json:"socket,omitempty"`

	// HealthVariable tells the daemon where to write Release.HealthFile, and the startup probe waits
	// StartupSeconds for it.
	HealthVariable string `json:"healthVariable,omitempty"`
	StartupSeconds int32  `json:"startupSeconds,omitempty"`

	// Requests and Limits are the admin's resources for the sidecar in every pod.
	Requests corev1.ResourceList `json:"requests,omitempty"`
	Limits   corev1.ResourceList `json:"limits,omitempty"`
	// Guaranteed is both request and limit in a pod of that QoS class, where nobody asked for others.
	Guaranteed corev1.ResourceList `json:"guaranteed"`
}

// SidecarResources returns the names of the resources that the daemon can be given.
func SidecarResources() []string { return []string{"cpu", "memory", "ephemeral-storage"} }

// Socket is the directory through which the plugin talks to the daemon.
type Socket struct {
	Directory string `json:"directory"`
	// Flag gives the directory to the daemon, and Variable gives it to the plugin.
	Flag     string `json:"flag"`
	Variable string `json:"variable"`
}

// Release is one version of a stack's NCCL plugin, with the daemon and variables that go with it.
type Release struct {
	// Name is the plugin image's tag.
	Name string `json:"-"`
	Provenance
	Note string `json:"note,omitempty"`
	// Daemon is the daemon image's tag.
	Daemon     string   `json:"daemon,omitempty"`
	DaemonArgs []string `json:"daemonArgs,omitempty"`
	// HealthFile appears once the daemon has started. Without one there is no startup probe.
	HealthFile string `json:"healthFile,omitempty"`
	// Env overrides the stack's variables.
	Env Env `json:"env,omitempty"`
	// Enforced lists the variables for which the node's checker aborts on any other value.
	Enforced []string `json:"enforced,omitempty"`
}

func (s *Stack) withOverrides(m *Machine) *Stack {
	c := *s
	c.Mounts = slices.DeleteFunc(slices.Clone(s.Mounts), func(mount Mount) bool { return slices.Contains(m.OmitMounts, mount.Name) })
	c.Manifests = map[string]string{}
	maps.Copy(c.Manifests, s.Manifests)
	maps.Copy(c.Manifests, m.Manifests)
	if m.LibraryPath != nil {
		c.LibraryPath = m.LibraryPath
	}
	if m.Capabilities != nil {
		c.Capabilities = m.Capabilities
	}
	if m.DaemonSets != nil {
		c.DaemonSets = m.DaemonSets
		if !slices.Contains(m.DaemonSets, s.Installer.Name) {
			c.Installer = Installer{}
		}
	}
	return &c
}

// DefaultReleaseOn returns the release that pods on the machine get where no installer tells.
func (s *Stack) DefaultReleaseOn(m *Machine) *Release {
	return cmp.Or(s.PinnedReleaseOn(m), s.Releases[cmp.Or(m.DefaultRelease, s.DefaultRelease)])
}

// PinnedReleaseOn returns the release that the admin has pinned for the machine, or nil.
func (s *Stack) PinnedReleaseOn(m *Machine) *Release {
	return s.Releases[cmp.Or(m.PinnedRelease, s.PinnedRelease)]
}

// ReleaseFor returns the release that a plugin's tag names, whatever suffix such as -1 either has. For a tag
// that is not in the table, it returns the nearest that is older, or the oldest; for one that is no version, nil.
func (s *Stack) ReleaseFor(tag string) (_ *Release, known bool) {
	if r, ok := s.Releases[tag]; ok {
		return r, true
	}
	plugin, err := version.ParseGeneric(tag)
	if err != nil {
		return nil, false
	}
	releases := s.SortedReleases()
	for _, r := range slices.Backward(releases) {
		if v := version.MustParseGeneric(r.Name); plugin.AtLeast(v) {
			return r, plugin.EqualTo(v)
		}
	}
	return releases[0], false
}

// SortedReleases returns the releases from oldest to newest.
func (s *Stack) SortedReleases() []*Release {
	return slices.SortedFunc(maps.Values(s.Releases), func(a, b *Release) int {
		// Validation has parsed every name.
		order, _ := version.MustParseGeneric(a.Name).Compare(b.Name)
		return cmp.Or(order, cmp.Compare(a.Name, b.Name))
	})
}

// Variables returns the workload's variables for a release on a machine, LD_LIBRARY_PATH aside.
func (s *Stack) Variables(r *Release, m *Machine) map[string]string {
	return mergeEnv(s.Env, r.Env, m.Env)
}

func mergeEnv(layers ...Env) map[string]string {
	size := 0
	for _, layer := range layers {
		size += len(layer)
	}
	variables := make(map[string]string, size)
	for _, layer := range layers {
		for name, value := range layer {
			if value == nil {
				delete(variables, name)
			} else {
				variables[name] = *value
			}
		}
	}
	return variables
}

// Variables yields what its stack's Variables returns for one of the table's releases, in name order.
func (m *Machine) Variables(r *Release) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		if m.stack == nil {
			return
		}
		sorted, cached := m.sortedVariables.Load(r)
		if !cached {
			values := m.stack.Variables(r, m)
			sorted = list.Map(list.SortedKeys(values), func(name string) corev1.EnvVar { return corev1.EnvVar{Name: name, Value: values[name]} })
			m.sortedVariables.Store(r, sorted)
		}
		for _, v := range sorted.([]corev1.EnvVar) {
			if !yield(v.Name, v.Value) {
				return
			}
		}
	}
}

package machineconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"
)

// GKE's node labels.
const (
	// AcceleratorLabel names the GPU model.
	AcceleratorLabel = "cloud.google.com/gke-accelerator"
	// DRANETLabel is "true" on nodes that offer their GPU NICs to resource claims.
	DRANETLabel = "cloud.google.com/gke-networking-dra-driver"
)

// Machine is one kind of GPU node.
type Machine struct {
	Name string `json:"-"`
	Provenance
	Aliases []string `json:"aliases,omitempty"`
	// NeverAssumed keeps a machine from making a pod's choice ambiguous: the pod or the cluster must point to it.
	// Such a machine also gives way to an admin's that has one of its names.
	NeverAssumed bool `json:"neverAssumed,omitempty"`

	// Accelerator is the value of AcceleratorLabel. It is empty off GKE.
	Accelerator string `json:"accelerator,omitempty"`
	// InstanceTypes are the values of the node's instance-type label. One that ends in * is a prefix.
	// With an accelerator, the default is the machine's name.
	InstanceTypes []string `json:"instanceTypes,omitempty"`
	// NodeSelector holds further labels that every such node has, and that pods must select.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	Taints       []Taint           `json:"taints,omitempty"`

	GPUs int `json:"gpus"`
	// TimeSlices is how many ways each GPU is shared, if it is.
	TimeSlices int `json:"timeSlices,omitempty"`

	// Stack is empty for a machine that gets scheduling only.
	Stack string `json:"stack,omitempty"`
	// DefaultRelease and PinnedRelease override the stack's.
	DefaultRelease string `json:"defaultRelease,omitempty"`
	PinnedRelease  string `json:"pinnedRelease,omitempty"`
	// NICs is the number of GPU NICs, and Networks are their Networks' default names, in order.
	NICs     int      `json:"nics,omitempty"`
	Networks []string `json:"networks,omitempty"`
	// OptionalNetwork goes on eth1 if the cluster has a Network of that name.
	OptionalNetwork string `json:"optionalNetwork,omitempty"`
	// DRANET is set where pods get the GPU NICs by a resource claim, and never by Networks.
	DRANET bool `json:"dranet,omitempty"`
	// SharedByClaims is set where pods that claim their GPUs can share a node, each GPU with the NIC on its PCIe root.
	SharedByClaims bool `json:"sharedByClaims,omitempty"`
	// PluginImage overrides the stack's. PluginInImage is set where there is none, and the workload's image must bring the plugin.
	PluginImage   string `json:"pluginImage,omitempty"`
	PluginInImage bool   `json:"pluginInImage,omitempty"`
	// ComputeDomain is set where NVLink between nodes needs a ComputeDomain claim.
	ComputeDomain bool `json:"computeDomain,omitempty"`
	// Topology is how close together a job's nodes should be.
	Topology Topology `json:"topology,omitzero"`
	// Env overrides the variables of the stack and the release.
	Env Env `json:"env,omitempty"`

	// LibraryPath, Capabilities, DaemonSets and entries of Manifests replace the stack's, and OmitMounts
	// names mounts of the stack to leave out. Table.StackOf applies them. An empty list replaces too, so it must
	// survive the JSON by which basedOn copies a machine.
	LibraryPath  []string            `json:"libraryPath,omitzero"`
	Capabilities []corev1.Capability `json:"capabilities,omitzero"`
	DaemonSets   []string            `json:"daemonSets,omitzero"`
	Manifests    map[string]string   `json:"manifests,omitempty"`
	OmitMounts   []string            `json:"omitMounts,omitempty"`

	// Capacities are the ways in which Google sells the machine, as a GPUPool names them. None means all.
	Capacities []string `json:"capacities,omitempty"`
	NodePool   NodePool `json:"nodePool,omitzero"`
	// Bandwidth overrides the stack's, field by field. Table.BandwidthTestOf applies it.
	Bandwidth BandwidthTest `json:"bandwidth,omitzero"`

	stack *Stack
	// sortedVariables has a []corev1.EnvVar for each *Release that was asked for, so that admission sorts nothing.
	sortedVariables *sync.Map
}

// Topology is what a job asks of Kueue's topology-aware scheduling.
type Topology struct {
	// Level is one of Table.TopologyLevels. Unless it is Required, Kueue starts there and widens until the job fits.
	Level    string `json:"level,omitempty"`
	Required bool   `json:"required,omitempty"`
}

// NodePool is what GKE needs to know, beyond the above, to make a node pool of a machine.
type NodePool struct {
	// GKEVersions holds the oldest version that works, and then the first patch of each later minor
	// version whose early patches do not.
	GKEVersions []string `json:"gkeVersions,omitempty"`
	// DiskType is the boot disk's, where GKE's default will not do.
	DiskType  string `json:"diskType,omitempty"`
	LocalSSDs int32  `json:"localSSDs,omitempty"`
	// Topology is that of the workload policy, for a machine that needs one.
	Topology        string `json:"topology,omitempty"`
	MaxNodes        int32  `json:"maxNodes,omitempty"`
	ReservationOnly bool   `json:"reservationOnly,omitempty"`
	// GPUChoices lists the GPU counts that a pool chooses from, where the machine type does not fix it.
	GPUChoices []int32 `json:"gpuChoices,omitempty"`
	// Labels go on the nodes, and each gets HugePages pages of 2 MiB.
	Labels    map[string]string `json:"labels,omitempty"`
	HugePages int32             `json:"hugePages,omitempty"`
	// FixedSize is set where GKE cannot autoscale a node pool.
	FixedSize bool `json:"fixedSize,omitempty"`
	// MaxCompactNodes bounds a node pool with compact placement, and CompactFlexStart allows that with flex-start.
	MaxCompactNodes  int32 `json:"maxCompactNodes,omitempty"`
	CompactFlexStart bool  `json:"compactFlexStart,omitempty"`
	// Unshielded is set where the nodes have no Secure Boot, and older GKE versions need Shielded GKE Nodes off.
	Unshielded bool `json:"unshielded,omitempty"`
}

// Versions of GKE that managed DRANET needs: for its claims, and for a node pool whose networks GKE makes.
const (
	DRANETVersion         = "1.34.1-gke.1829001"
	DRANETNodePoolVersion = "1.34.1-gke.2037000"
)

// NeededVersion returns the version of GKE to upgrade to, or "" if have will do or cannot be read. The
// minimums are as in NodePool.GKEVersions.
func NeededVersion(have string, minimums ...string) string {
	current, err := version.ParseSemantic(have)
	if err != nil {
		return ""
	}
	for i, text := range minimums {
		// Semantic versioning orders the numbers after "gke." as GKE does.
		if minimum, err := version.ParseSemantic(text); err == nil && current.LessThan(minimum) && (i == 0 || current.Minor() == minimum.Minor()) {
			return text
		}
	}
	return ""
}

func (m *Machine) names() []string { return append([]string{m.Name}, m.Aliases...) }

// Labels returns the labels that a pod selects to reach this kind of node, instance type aside.
func (m *Machine) Labels() map[string]string {
	labels := make(map[string]string, len(m.NodeSelector)+1)
	maps.Copy(labels, m.NodeSelector)
	if m.Accelerator != "" {
		labels[AcceleratorLabel] = m.Accelerator
	}
	return labels
}

// Capacity returns how much nvidia.com/gpu one node offers.
func (m *Machine) Capacity() int {
	return m.GPUs * max(m.TimeSlices, 1)
}

// HasInstanceType reports whether a node with that instance-type label can be this machine.
func (m *Machine) HasInstanceType(value string) bool {
	return slices.ContainsFunc(m.InstanceTypes, func(own string) bool {
		if prefix, ok := strings.CutSuffix(own, "*"); ok {
			return strings.HasPrefix(value, prefix) && len(validation.IsValidLabelValue(value)) == 0
		}
		return own == value
	})
}

// Taint is a node taint, written as kubectl takes it: key[=value]:Effect.
type Taint struct {
	Key    string
	Value  string
	Effect corev1.TaintEffect
}

func (t Taint) String() string {
	return (&corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}).ToString()
}

// MarshalText implements encoding.TextMarshaler.
func (t Taint) MarshalText() ([]byte, error) {
	return []byte(t.String()), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Taint) UnmarshalText(text []byte) error {
	pair, effect, _ := strings.Cut(string(text), ":")
	t.Key, t.Value, _ = strings.Cut(pair, "=")
	t.Effect = corev1.TaintEffect(effect)
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	if !slices.Contains(effects, t.Effect) || len(validation.IsQualifiedName(t.Key))+len(validation.IsValidLabelValue(t.Value)) > 0 {
		return fmt.Errorf("%q is not a taint; write key=value:Effect, where Effect is one of %v", text, effects)
	}
	return nil
}

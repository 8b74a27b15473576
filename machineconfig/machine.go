package machineconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// AcceleratorLabel is the node label in which GKE names the GPU model.
const AcceleratorLabel = "cloud.google.com/gke-accelerator"

// Machine is one kind of GPU node.
type Machine struct {
	Name string `json:"-"`
	Provenance
	Aliases []string `json:"aliases,omitempty"`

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
	// DefaultRelease overrides the stack's.
	DefaultRelease string `json:"defaultRelease,omitempty"`
	// NICs is the number of GPU NICs, and Networks are their Networks' default names, in order.
	NICs     int      `json:"nics,omitempty"`
	Networks []string `json:"networks,omitempty"`
	// OptionalNetwork goes on eth1 if the cluster has a Network of that name.
	OptionalNetwork string `json:"optionalNetwork,omitempty"`
	// ComputeDomain is set where NVLink between nodes needs a ComputeDomain claim.
	ComputeDomain bool `json:"computeDomain,omitempty"`
	// Env overrides the variables of the stack and the release.
	Env Env `json:"env,omitempty"`

	NodePool NodePool `json:"nodePool,omitzero"`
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
}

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

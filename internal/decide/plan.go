package decide

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Plan is everything that was chosen for a pod. It has no machine if the pod is left alone.
type Plan struct {
	Settings Settings
	// Audit is set if the plan is only to be reported.
	Audit bool
	// JobChoice is what the pod's job must remember, unless it has that already.
	JobChoice *v1alpha1.JobChoice

	Mode      Choice[facts.Mode]
	Machine   Choice[*machineconfig.Machine]
	Pool      Choice[*v1alpha1.GPUPool]
	Placement Choice[Placement]

	// The rest is for a pod that gets more than scheduling.
	Stack   *machineconfig.Stack
	NICs    Choice[NICs]
	Plugin  Choice[Plugin]
	Release Choice[*machineconfig.Release]
	// ManagedInstaller is set where GKE itself installs the plugin on the pod's nodes.
	ManagedInstaller bool
	// At most one of Delivery and Wait is set.
	Delivery *Delivery
	Wait     *Wait
	// PullSecrets are for the images that wiring adds.
	PullSecrets []string
	// Daemon is nil where the pod gets none.
	Daemon    *Daemon
	Workloads []Workload
	Channel   Choice[Channel]
}

// Enforced lists the variables for which the node's checker aborts on any other value.
func (p *Plan) Enforced() []string {
	if p.Release.Value == nil {
		return nil
	}
	return p.Release.Value.Enforced
}

// Choice is a value with the reason for it.
type Choice[T any] struct {
	Value T
	Reason
}

// Reason says what settled a choice. It is empty where there was none to make.
type Reason struct {
	Source Source
	// Why is a constant, so that admission formats nothing.
	Why string
	// From is the key or the object that settled it, if there is one.
	From string
}

// Source is whose word a choice follows.
type Source string

// The sources, from the strongest to the weakest.
const (
	FromPod       Source = "Pod"
	FromNamespace Source = "Namespace"
	FromJob       Source = "Job"
	FromClass     Source = "ComputeClass"
	FromPool      Source = "Pool"
	FromNodes     Source = "Nodes"
	FromNetworks  Source = "Networks"
	FromInstaller Source = "Installer"
	FromDriver    Source = "DRADriver"
	FromTable     Source = "Table"
)

// Placement brings a pod to its machine.
type Placement struct {
	// Selector holds the labels to add. It is empty where Kueue or a ComputeClass places the pod.
	Selector map[string]string
	Taints   []machineconfig.Taint
	// Gated holds the pod until its pool is ready.
	Gated bool
}

// NICs says how a pod gets the GPU NICs: as the node's own, by a resource claim, or by Networks.
type NICs struct {
	Host bool

	Claim *corev1.PodResourceClaim
	// WithGPUs is set where the claim also holds GPUs, so that only the containers that have it may have it.
	WithGPUs bool
	// Pairs replace the pod's claims for GPUs, where it has part of a node.
	Pairs []Pair
	// Template is the claim's, if that has yet to be created.
	Template *resourcev1.ResourceClaimTemplate

	// Own are the interfaces that the pod lists itself, and Added complete them.
	Own, Added []facts.Interface
	// Networks are those of both lists, the default one aside.
	Networks []string
	// Requested is set where we must add the extended resources that GKE's own webhook normally does.
	Requested bool
	// networkSet is empty where the pod's own list does not tell which Networks are the GPU NICs'.
	networkSet networkSet
}

// Daemon is a pod's sidecar.
type Daemon struct {
	// Own is the container that the pod has already, or nil.
	Own    *facts.Container
	Image  string
	Mounts []machineconfig.Mount
	// Privileged is set where the daemon reaches the devices in no other way.
	Privileged bool
	Bounds     map[corev1.ResourceName]*Bounds
	// UnknownToQueue is set where a queue has sized the pod without it.
	UnknownToQueue bool
}

// Workload is a container that gets variables.
type Workload struct {
	facts.Container
	Variables   Variables
	LibraryPath []string
	// Mounts are the node's directories that it needs.
	Mounts []machineconfig.Mount
	// PluginPath is the directory of the pod's own copy of the plugin, which must come before those of NodePluginPath.
	PluginPath     string
	NodePluginPath []string
	// PluginMount is set if the container lacks the volume with that copy.
	PluginMount *corev1.VolumeMount
	// LaunchesRanks is set for one that runs mpirun, and so needs the flags that forward its variables.
	LaunchesRanks bool
	onlyLaunches  bool
}

package v1alpha1

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/json"
)

// GPUPool is permission to build a GPU node pool, and the networks that it needs.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name=Machine,type=string,JSONPath=`.spec.machineType`
// +kubebuilder:printcolumn:name=Zone,type=string,JSONPath=`.spec.zone`
// +kubebuilder:printcolumn:name=Capacity,type=string,JSONPath=`.spec.capacity`
// +kubebuilder:printcolumn:name=Max,type=integer,JSONPath=`.spec.maxNodes`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Installers,type=string,JSONPath=`.status.conditions[?(@.type=="InstallersHealthy")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,27}[a-z0-9])?$')",message="the name goes into the node pool's, so it must start with a letter and have at most 29 letters, digits and hyphens"
// +kubebuilder:validation:XValidation:rule="self.spec.maxNodes <= oldSelf.spec.maxNodes || self.spec.maxNodes <= oldSelf.?status.?nodeLimit.orValue(self.spec.maxNodes)",message="maxNodes is above status.nodeLimit, the most that this pool's subnets or machine allow; create another GPUPool"
// +kubebuilder:validation:XValidation:rule="(has(self.spec.nodes) ? has(oldSelf.spec.nodes) && self.spec.nodes == oldSelf.spec.nodes : !has(oldSelf.spec.nodes)) || !oldSelf.?status.?nodePool.hasValue()",message="nodes cannot change once the node pool exists; create another GPUPool"
type GPUPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec GPUPoolSpec `json:"spec"`
	// +optional
	Status GPUPoolStatus `json:"status,omitzero"`

	// Unreadable says what could not be decoded, if anything. The spec is then incomplete, and must not be acted on.
	Unreadable string `json:"-"`
}

// UnmarshalJSON reads what it can of a pool that has a name. An API server can store a number that does not fit its
// field, and an error for that pool would fail every list of them all.
func (p *GPUPool) UnmarshalJSON(data []byte) error {
	type fields GPUPool
	p.Unreadable = ""
	err := json.UnmarshalCaseSensitivePreserveInts(data, (*fields)(p))
	if err == nil || p.Name == "" {
		return err
	}
	p.Unreadable = err.Error()
	return nil
}

// GPUPoolSpec is what may be built. Only minNodes, maxNodes, provisioning, priority, cordoned, namespaceSelector and
// deletionPolicy can always change.
//
// +kubebuilder:validation:XValidation:rule="self.?minNodes.orValue(0) <= self.maxNodes",message="minNodes is above maxNodes"
// +kubebuilder:validation:XValidation:rule="(self.capacity == 'Reservation') == has(self.reservation)",message="set reservation if, and only if, capacity is Reservation"
// +kubebuilder:validation:XValidation:rule="!has(self.networks) || !has(self.addressRange)",message="addressRange is for new subnets, and a pool that names networks makes none; remove one of them"
// +kubebuilder:validation:XValidation:rule="self.?dranet.orValue(false) == oldSelf.?dranet.orValue(false)",message="dranet cannot change; create another GPUPool"
// +kubebuilder:validation:XValidation:rule="!self.?dranet.orValue(false) || (!has(self.networks) && !has(self.addressRange) && !self.?networksOnly.orValue(false))",message="with dranet, GKE makes the networks; remove networks, networksOnly and addressRange"
// +kubebuilder:validation:XValidation:rule="self.machineType == oldSelf.machineType && (has(self.gpusPerNode) ? has(oldSelf.gpusPerNode) && self.gpusPerNode == oldSelf.gpusPerNode : !has(oldSelf.gpusPerNode)) && self.zone == oldSelf.zone",message="machineType, gpusPerNode and zone cannot change; create another GPUPool"
// +kubebuilder:validation:XValidation:rule="self.capacity == oldSelf.capacity && (has(self.reservation) ? has(oldSelf.reservation) && self.reservation == oldSelf.reservation : !has(oldSelf.reservation))",message="capacity and reservation cannot change; create another GPUPool"
// +kubebuilder:validation:XValidation:rule="(has(self.networks) ? has(oldSelf.networks) && self.networks == oldSelf.networks : !has(oldSelf.networks)) && (has(self.addressRange) ? has(oldSelf.addressRange) && self.addressRange == oldSelf.addressRange : !has(oldSelf.addressRange)) && self.?networksOnly.orValue(false) == oldSelf.?networksOnly.orValue(false)",message="networks, addressRange and networksOnly cannot change; create another GPUPool"
// +kubebuilder:validation:XValidation:rule="(has(self.serviceAccount) ? has(oldSelf.serviceAccount) && self.serviceAccount == oldSelf.serviceAccount : !has(oldSelf.serviceAccount)) && (has(self.taints) ? has(oldSelf.taints) && self.taints == oldSelf.taints : !has(oldSelf.taints))",message="serviceAccount and taints cannot change; create another GPUPool"
type GPUPoolSpec struct {
	// MachineType is a name, alias or -nolssd type from `gpudirect machines`. N1 needs a full type, and gpusPerNode.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	MachineType string `json:"machineType"`

	// GPUsPerNode is for N1 machines, whose type does not fix it.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	GPUsPerNode int32 `json:"gpusPerNode,omitempty"`

	// Zone is where the nodes go. It must be in the cluster's region.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z]+-[a-z]+[0-9]+-[a-z0-9]+$')",message="must be a zone, such as us-central1-a"
	Zone string `json:"zone"`

	// MaxNodes is how far GKE's autoscaler may grow the pool. It also sizes the subnets, so it can later
	// grow only to status.nodeLimit.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=15000
	MaxNodes int32 `json:"maxNodes"`

	// MinNodes is how many nodes the pool is built with, and how far the autoscaler may shrink it.
	// The default is 0. Raising it later adds no node until a pod needs one.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=15000
	MinNodes int32 `json:"minNodes,omitempty"`

	// Priority decides among the pools that fit a pod. The highest wins, and then the oldest. The default is 0.
	// +kubebuilder:validation:Minimum=-1000000
	// +kubebuilder:validation:Maximum=1000000
	Priority int32 `json:"priority,omitempty"`

	// Cordoned keeps new jobs from the pool. Jobs that have begun on it still get their pods.
	Cordoned bool `json:"cordoned,omitempty"`

	// Provisioning is Lazy, to build when the first pod asks, or Eager, to build at once.
	// +kubebuilder:default=Lazy
	Provisioning Provisioning `json:"provisioning,omitempty"`

	// Capacity is how nodes are obtained. Not every machine is sold in every way. Pods get the matching selector and toleration.
	// +kubebuilder:default=OnDemand
	Capacity Capacity `json:"capacity,omitempty"`

	// Reservation names the reservation to use, in the form
	// `[projects/PROJECT/reservations/]NAME[/reservationBlocks/BLOCK[/reservationSubBlocks/SUBBLOCK]]`.
	// +kubebuilder:validation:MaxLength=320
	// +kubebuilder:validation:Pattern=`^(projects/[a-z0-9.:-]+/reservations/)?[a-z]([-a-z0-9]{0,61}[a-z0-9])?(/reservationBlocks/[-a-z0-9]+(/reservationSubBlocks/[-a-z0-9]+)?)?$`
	Reservation string `json:"reservation,omitempty"`

	// NamespaceSelector chooses the namespaces whose pods trigger the pool and are wired to it. The default is all.
	// It is not access control: any pod that tolerates the nodes' taints can scale a pool that exists.
	// +kubebuilder:validation:XValidation:rule="size(self.?matchLabels.orValue({})) <= 64 && (!has(self.matchExpressions) || (size(self.matchExpressions) <= 64 && self.matchExpressions.all(e, !has(e.values) || size(e.values) <= 1024)))",message="has at most 64 labels and 64 expressions, each of at most 1024 values; label the namespaces instead"
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// Taints go on the nodes. Pods that are wired to the pool tolerate them.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	Taints []Taint `json:"taints,omitempty"`

	// Networks names existing Networks to use, in NIC order, so that none is created. For an RDMA machine
	// the first is that of the second gVNIC.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=41
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	// +listType=atomic
	Networks []string `json:"networks,omitempty"`

	// DRANET has GKE make an RDMA machine's networks, and gives pods their NICs by a resource claim. A4X Max
	// has it without asking. It needs GKE 1.34.1-gke.2037000 or later, and does not work on a Shared VPC.
	DRANET bool `json:"dranet,omitempty"`

	// NetworksOnly leaves the node pool to someone else.
	NetworksOnly bool `json:"networksOnly,omitempty"`

	// AddressRange is an IPv4 range, such as 192.168.0.0/19, to divide evenly among the new subnets. The default is a free private one.
	// +kubebuilder:validation:MaxLength=18
	// +kubebuilder:validation:Pattern=`^([0-9]{1,3}\.){3}[0-9]{1,3}/[0-9]{1,2}$`
	AddressRange string `json:"addressRange,omitempty"`

	// ServiceAccount is the email address of the nodes' Google service account. The default is Compute Engine's,
	// or the cluster's for auto-provisioned nodes if no node pool uses Compute Engine's.
	// +kubebuilder:validation:MaxLength=254
	// +kubebuilder:validation:Pattern=`^[^@ ]+@[^@ ]+$`
	ServiceAccount string `json:"serviceAccount,omitempty"`

	// Nodes holds further settings of the nodes. It can change until the node pool exists.
	// +optional
	Nodes NodeSettings `json:"nodes,omitzero"`

	// DeletionPolicy is Retain, to keep what was built when the GPUPool is deleted, or Delete.
	// +kubebuilder:default=Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// Provisioning says when a pool is built.
// +kubebuilder:validation:Enum=Lazy;Eager
type Provisioning string

// The values of Provisioning.
const (
	ProvisioningLazy  Provisioning = "Lazy"
	ProvisioningEager Provisioning = "Eager"
)

// Capacity says how nodes are obtained.
// +kubebuilder:validation:Enum=OnDemand;Spot;Reservation;FlexStart;Queued
type Capacity string

// The values of Capacity.
const (
	CapacityOnDemand    Capacity = "OnDemand"
	CapacitySpot        Capacity = "Spot"
	CapacityReservation Capacity = "Reservation"
	CapacityFlexStart   Capacity = "FlexStart"
	// CapacityQueued nodes come only through a ProvisioningRequest.
	CapacityQueued Capacity = "Queued"
)

// DeletionPolicy says what happens to a deleted GPUPool's resources.
// +kubebuilder:validation:Enum=Retain;Delete
type DeletionPolicy string

// The values of DeletionPolicy.
const (
	DeletionPolicyRetain DeletionPolicy = "Retain"
	DeletionPolicyDelete DeletionPolicy = "Delete"
)

// Taint is a node taint.
type Taint struct {
	// Key is the taint's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=316
	Key string `json:"key"`
	// Value may be empty.
	// +kubebuilder:validation:MaxLength=63
	Value string `json:"value,omitempty"`
	// Effect says what happens to a pod that does not tolerate the taint.
	// +kubebuilder:validation:Enum=NoSchedule;PreferNoSchedule;NoExecute
	Effect corev1.TaintEffect `json:"effect"`
}

// IsReady reports whether pods can be scheduled to the pool.
func (p *GPUPool) IsReady() bool {
	return meta.IsStatusConditionTrue(p.Status.Conditions, ReadyCondition)
}

// IsDemanded reports whether the pool should be built.
func (p *GPUPool) IsDemanded() bool {
	return p.Spec.Provisioning == ProvisioningEager || metav1.HasAnnotation(p.ObjectMeta, DemandedAnnotation)
}

// DemandPatch returns the JSON merge patch that marks a GPUPool as demanded.
func DemandPatch(now time.Time) []byte {
	return fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, DemandedAnnotation, now.UTC().Format(time.RFC3339))
}

// Serves reports whether a namespace with these labels may use the pool. A selector that is not valid selects none.
func (p *GPUPool) Serves(namespaceLabels map[string]string) bool {
	if p.Spec.NamespaceSelector == nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(p.Spec.NamespaceSelector)
	return err == nil && selector.Matches(labels.Set(namespaceLabels))
}

// GPUPoolList is a list of GPUPools.
//
// +kubebuilder:object:root=true
type GPUPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []GPUPool `json:"items"`
}

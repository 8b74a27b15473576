package v1alpha1

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A GPUPool's state is the reason of its Ready condition. These say that nothing is wrong.
const (
	StateReady              = "Ready"
	StateWaitingForPods     = "WaitingForPods"
	StateCreatingNetworks   = "CreatingNetworks"
	StateWaitingForNetworks = "WaitingForNetworks"
	StateCreatingNodePool   = "CreatingNodePool"
	StateResizing           = "Resizing"
	StateDeleting           = "Deleting"
)

// States that pass by themselves.
const (
	StateCloudUnavailable = "CloudUnavailable"
	StateRateLimited      = "RateLimited"
	StateClusterBusy      = "ClusterBusy"
	StateResourceNotReady = "ResourceNotReady"
	StateResourceInUse    = "ResourceInUse"
	StateNotFound         = "NotFound"
	StateAlreadyExists    = "AlreadyExists"
	StateKubernetesError  = "KubernetesError"
)

// States in which the pool is as it should be, and lacks something that an admin or Google can give.
const (
	StateNoCredentials      = "NoCredentials"
	StateUnknownCluster     = "UnknownCluster"
	StatePermissionDenied   = "PermissionDenied"
	StateQuotaExceeded      = "QuotaExceeded"
	StateStockout           = "Stockout"
	StateTokenScope         = "TokenScope"
	StateReservationFull    = "ReservationFull"
	StateScaleUpFailed      = "ScaleUpFailed"
	StateNodesTainted       = "NodesTainted"
	StateNodePoolFailed     = "NodePoolFailed"
	StateInUse              = "InUse"
	StateProvisionerRemoved = "ProvisionerRemoved"
)

// States of a pool that works, but not as well as it should.
const (
	StateMixedNetworking      = "MixedNetworking"
	StateLowMTU               = "LowMTU"
	StateAddressRangeTooSmall = "AddressRangeTooSmall"
)

// States of a pool that cannot be built as it is declared.
const (
	StateInvalidSpec         = "InvalidSpec"
	StateInvalidRequest      = "InvalidRequest"
	StatePrerequisiteUnmet   = "PrerequisiteUnmet"
	StatePolicyViolated      = "PolicyViolated"
	StateReservationNotFound = "ReservationNotFound"
	StateTooManyNetworks     = "TooManyNetworks"
	StateNameTaken           = "NameTaken"
	StateWrongShape          = "WrongShape"
	StateAddressRangeClash   = "AddressRangeClash"
	StateNetworkMissing      = "NetworkMissing"
	StateNetworkRejected     = "NetworkRejected"
)

// State returns the Ready condition, whose reason is the pool's state and whose message gives the cause and the
// fix. It is empty until the provisioner has seen the pool.
func (p *GPUPool) State() metav1.Condition {
	if c := meta.FindStatusCondition(p.Status.Conditions, ReadyCondition); c != nil {
		return *c
	}
	return metav1.Condition{}
}

// IsRoutineState reports whether a state is part of a pool's usual life, and so needs nobody's attention.
func IsRoutineState(state string) bool {
	return slices.Contains([]string{
		StateReady, StateWaitingForPods, StateCreatingNetworks, StateWaitingForNetworks, StateCreatingNodePool, StateResizing, StateDeleting,
	}, state)
}

// IsBlocked reports whether the pool cannot be built as it is declared. Such a pool takes only pods that name it.
func (p *GPUPool) IsBlocked() bool {
	lacks := func(condition string) bool { return meta.IsStatusConditionFalse(p.Status.Conditions, condition) }
	return (!p.IsReady() || lacks(NetworksReadyCondition) || lacks(NodePoolReadyCondition)) && slices.Contains([]string{
		StateInvalidSpec, StateInvalidRequest, StatePrerequisiteUnmet, StatePolicyViolated, StateReservationNotFound, StateTooManyNetworks,
		StateNameTaken, StateWrongShape, StateAddressRangeClash, StateNetworkMissing, StateNetworkRejected,
	}, p.State().Reason)
}

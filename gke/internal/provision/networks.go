package provision

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
	"github.com/gpudirect/gpudirect/internal/list"
)

// networks is the step for a pool's Networks and parameter sets, which are objects in the cluster.
type networks struct {
	*plan.Pool
	kube client.Client
}

// reserve makes the pool's Networks before any demand. They cost nothing with no parameter set
// behind them, and GKE refuses a pod that names a missing one, which would leave no demand to see.
func (n networks) reserve(ctx context.Context, reserving sync.Locker, recordIntent func() error) error {
	if missing, _, err := n.missing(ctx); err != nil || len(missing) == 0 {
		return err
	}
	reserving.Lock()
	defer reserving.Unlock()
	missing, all, err := n.missing(ctx)
	if err != nil {
		return err
	}
	if err := n.CheckNetworkCount(all); err != nil {
		return newProblem(needsAdmin, v1alpha1.StateTooManyNetworks, "%v", err)
	}
	if err := recordIntent(); err != nil {
		return err
	}
	return forEachInParallel(missing, func(want client.Object) error { return n.create(ctx, want) })
}

// missing returns the pool's Networks that the cluster lacks, and all that it has.
func (n networks) missing(ctx context.Context) (missing []client.Object, _ []networkv1.Network, _ error) {
	var all networkv1.NetworkList
	if err := n.kube.List(ctx, &all); err != nil {
		return nil, nil, fmt.Errorf("listing the Networks: %w", err)
	}
	for _, nic := range n.NICs {
		want := n.Network(nic)
		have, exists := list.Find(all.Items, func(o networkv1.Network) bool { return o.Name == want.Name })
		ref := have.Spec.ParametersRef
		if !exists {
			missing = append(missing, want)
		} else if err := n.verify(&have, have.Spec.Type == want.Spec.Type && ref != nil && ref.Name == want.Spec.ParametersRef.Name); err != nil {
			return nil, nil, err
		}
	}
	return missing, all.Items, nil
}

func describeObject(o client.Object) string {
	return reflect.TypeOf(o).Elem().Name() + " " + o.GetName()
}

func (n networks) create(ctx context.Context, want client.Object) error {
	if err := n.kube.Create(ctx, want); err != nil {
		return fmt.Errorf("making %s: %w", describeObject(want), err)
	}
	return nil
}

// verify checks that an object that has our name is ours, and is as wanted.
func (n networks) verify(have client.Object, fits bool) error {
	switch what := describeObject(have); {
	case !n.OwnsObject(have):
		return newProblem(needsAdmin, v1alpha1.StateNameTaken,
			"%s exists and lacks this pool's label %s; delete it, give the GPUPool another name, or list the Networks in spec.networks", what, v1alpha1.OwnerLabel)
	case !fits:
		return newProblem(needsAdmin, v1alpha1.StateWrongShape, "%s differs from what this pool needs, and GKE cannot change it; delete it to have it made again", what)
	case !have.GetDeletionTimestamp().IsZero():
		return newProblem(backOff, v1alpha1.StateWaitingForNetworks, "%s is being deleted, and will be made again once GKE lets it go", what)
	}
	return nil
}

// observe finds what keeps the Networks from ever being Ready: a parameter set in the way, or a fault of named ones.
func (n networks) observe(ctx context.Context, pool plan.ClusterPool) error {
	if len(n.NICs) == 0 {
		return nil
	}
	if !n.MakesNetworks() {
		if _, err := n.attachments(ctx); err != nil && problemOf(err).reason != v1alpha1.StateWaitingForNetworks {
			return err
		}
		return nil
	}
	var all networkv1.GKENetworkParamSetList
	if err := n.kube.List(ctx, &all); err != nil {
		return fmt.Errorf("listing the GKENetworkParamSets: %w", err)
	}
	for i, at := range pool.Attachments() {
		want := n.ParamSet(n.NICs[i], at)
		if have, exists := list.Find(all.Items, func(o networkv1.GKENetworkParamSet) bool { return o.Name == want.Name }); exists {
			if err := n.verify(&have, have.Spec.VPC == at.VPC && have.Spec.VPCSubnet == at.Subnet && have.Spec.DeviceMode == want.Spec.DeviceMode); err != nil {
				return err
			}
		}
	}
	return nil
}

// ensureParamSet relies on the observation for one that exists.
func (n networks) ensureParamSet(ctx context.Context, nic plan.NIC, at plan.Attachment) error {
	err := n.kube.Get(ctx, client.ObjectKey{Name: nic.Network}, &networkv1.GKENetworkParamSet{})
	if apierrors.IsNotFound(err) {
		return n.create(ctx, n.ParamSet(nic, at))
	}
	return err
}

// attachments returns where the nodes' NICs attach, once GKE has found every Network Ready.
func (n networks) attachments(ctx context.Context) ([]plan.Attachment, error) {
	attachments, errs := make([]plan.Attachment, len(n.NICs)), make([]error, len(n.NICs))
	for i, nic := range n.NICs {
		attachments[i], errs[i] = n.attachment(ctx, nic)
	}
	return attachments, mostSevere(errs...)
}

func (n networks) attachment(ctx context.Context, nic plan.NIC) (at plan.Attachment, _ error) {
	network, params := &networkv1.Network{}, &networkv1.GKENetworkParamSet{}
	if err := n.kube.Get(ctx, client.ObjectKey{Name: nic.Network}, network); apierrors.IsNotFound(err) {
		return at, newProblem(needsAdmin, v1alpha1.StateNetworkMissing, "Network %s does not exist; create it, or create the GPUPool again without spec.networks", nic.Network)
	} else if err != nil {
		return at, err
	}
	ref := network.Spec.ParametersRef
	if network.Spec.Type != networkv1.DeviceNetworkType || ref == nil {
		return at, newProblem(needsAdmin, v1alpha1.StateWrongShape, "Network %s must be of type Device, with a GKENetworkParamSet; create it again that way", nic.Network)
	}
	if err := n.kube.Get(ctx, client.ObjectKey{Name: ref.Name}, params); apierrors.IsNotFound(err) {
		return at, n.explainMissingParamSet(ctx, network)
	} else if err != nil {
		return at, err
	}
	switch ready := meta.FindStatusCondition(params.Status.Conditions, "Ready"); {
	case params.Spec.DeviceMode != nic.Mode:
		return at, newProblem(needsAdmin, v1alpha1.StateWrongShape,
			"Network %s has deviceMode %q, and its place in spec.networks needs %s; check their order", nic.Network, params.Spec.DeviceMode, nic.Mode)
	case ready != nil && ready.Status == metav1.ConditionFalse:
		return at, newProblem(needsAdmin, v1alpha1.StateNetworkRejected,
			"GKE rejects GKENetworkParamSet %s with %s: %s; mend that, and if GKE does not look again, delete it and Network %s", params.Name, ready.Reason, ready.Message, nic.Network)
	case !meta.IsStatusConditionTrue(network.Status.Conditions, "Ready") || !network.DeletionTimestamp.IsZero():
		// The watch on Networks ends this wait, so polling would only spend cloud reads.
		return at, newProblem(onEvent, v1alpha1.StateWaitingForNetworks, "waiting for GKE to find the Networks Ready")
	}
	// GKE's autoscaler matches a pool to its Networks by exactly these strings.
	return plan.Attachment{VPC: params.Spec.VPC, Subnet: params.Spec.VPCSubnet}, nil
}

func (n networks) explainMissingParamSet(ctx context.Context, network *networkv1.Network) error {
	owner := &v1alpha1.GPUPool{}
	if name := network.Labels[v1alpha1.OwnerLabel]; name != "" {
		if err := n.kube.Get(ctx, client.ObjectKey{Name: name}, owner); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	switch {
	case owner.Name == "":
		return newProblem(backOff, v1alpha1.StateNetworkMissing, "GKENetworkParamSet %s, which Network %s needs, does not exist; create it", network.Spec.ParametersRef.Name, network.Name)
	case owner.Name == n.Name || (owner.IsDemanded() && !owner.IsBlocked()):
		return newProblem(backOff, v1alpha1.StateWaitingForNetworks, "waiting for GPUPool %s to build Network %s", owner.Name, network.Name)
	}
	return newProblem(backOff, v1alpha1.StateNetworkMissing, "Network %s is GPUPool %s's, which has not built it; set that pool's provisioning to Eager", network.Name, owner.Name)
}

// checkMixedNetworking warns the later of two pools, one with DRANET and one with Device Networks.
func (n networks) checkMixedNetworking(ctx context.Context, self *v1alpha1.GPUPool) *problem {
	if !n.Spec.DRANET && len(n.NICs) == 0 {
		return nil
	}
	var pools v1alpha1.GPUPoolList
	var all networkv1.NetworkList
	if err := cmp.Or(n.kube.List(ctx, &pools), n.kube.List(ctx, &all)); err != nil {
		return problemOf(err)
	}
	isEarlier := func(o v1alpha1.GPUPool) bool {
		return cmp.Or(o.CreationTimestamp.Compare(self.CreationTimestamp.Time), cmp.Compare(o.Name, self.Name)) < 0
	}
	earlier := list.Filter(all.Items, func(network networkv1.Network) bool {
		if i := slices.IndexFunc(pools.Items, func(o v1alpha1.GPUPool) bool { return o.Name == network.Labels[v1alpha1.OwnerLabel] }); i >= 0 {
			return isEarlier(pools.Items[i])
		}
		return !network.CreationTimestamp.After(self.CreationTimestamp.Time)
	})
	if err := n.CheckMixedNetworking(list.Filter(pools.Items, isEarlier), earlier); err != nil {
		return newProblem(needsAdmin, v1alpha1.StateMixedNetworking, "%v", err)
	}
	return nil
}

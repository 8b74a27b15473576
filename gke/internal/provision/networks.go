package provision

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"strings"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
)

// reserveNetworks makes the pool's Networks before any demand. They cost nothing with no parameter set
// behind them, and GKE refuses a pod that names a missing one, which would leave no demand to see.
func (p *pass) reserveNetworks(ctx context.Context) error {
	switch {
	case p.site.Spec.DRANET:
		p.ready(networksReady, reasonNotNeeded, "GKE makes the networks with the node pool")
		p.status.NodeLimit = p.site.Machine.NodePool.MaxNodes
		return nil
	case len(p.site.NICs) == 0:
		p.ready(networksReady, reasonNotNeeded, "this machine has no GPU NICs")
		return nil
	case !p.hasNetworkAPI:
		p.unready(networksReady)
		return newProblem(person, v1alpha1.StatePrerequisiteUnmet, "the cluster has no Network API, so it lacks GKE's multi-networking; that is fixed when a cluster is created, so use another")
	case !p.site.MakesNetworks():
		return nil
	}
	err := forEach(p.site.NICs, func(nic plan.NIC) error {
		want, have := p.site.Network(nic), &networkv1.Network{}
		return p.ensureObject(ctx, want, have, func() bool {
			return have.Spec.Type == want.Spec.Type && have.Spec.ParametersRef != nil && have.Spec.ParametersRef.Name == want.Spec.ParametersRef.Name
		})
	})
	if err != nil && problemOf(err).reason != v1alpha1.StateKubernetesError {
		p.unready(networksReady)
	}
	if err != nil && problemOf(err).reason == v1alpha1.StateNameTaken {
		// Pods must not be wired to someone else's Network.
		p.status.Wiring = nil
	}
	return err
}

// ensureObject creates want, or reads its namesake into have and checks that it is ours and fits.
func (p *pass) ensureObject(ctx context.Context, want, have client.Object, fits func() bool) error {
	what := reflect.TypeOf(want).Elem().Name() + " " + want.GetName()
	err := p.client.Get(ctx, client.ObjectKeyFromObject(want), have)
	switch {
	case apierrors.IsNotFound(err):
		err = p.client.Create(ctx, want)
	case err != nil:
	case !p.site.OwnsObject(have):
		return newProblem(person, v1alpha1.StateNameTaken, "%s exists and lacks this pool's label %s; delete it, give the GPUPool another name, or list the Networks in spec.networks", what, v1alpha1.OwnerLabel)
	case !fits():
		return newProblem(person, v1alpha1.StateWrongShape, "%s differs from what this pool needs, and GKE cannot change it; delete it to have it made again", what)
	case !have.GetDeletionTimestamp().IsZero():
		return newProblem(patience, v1alpha1.StateWaitingForNetworks, "%s is being deleted, and will be made again once GKE lets it go", what)
	}
	if err != nil {
		return fmt.Errorf("making %s: %w", what, err)
	}
	return nil
}

// buildNetworks returns where the nodes' NICs attach, once every Network is Ready.
func (p *pass) buildNetworks(ctx context.Context) ([]plan.Attachment, error) {
	if len(p.site.NICs) == 0 {
		return nil, nil
	}
	if err := p.readNetworks(ctx); err != nil {
		return nil, err
	}
	if p.site.MakesNetworks() {
		if err := p.buildVPCs(ctx); err != nil {
			return nil, err
		}
	}
	attachments := make([]plan.Attachment, len(p.site.NICs))
	errs := make([]error, len(p.site.NICs))
	for i, nic := range p.site.NICs {
		attachments[i], errs[i] = p.awaitNetwork(ctx, nic)
	}
	err := gravest(errs...)
	if err == nil && !p.site.MakesNetworks() {
		err = p.inspectBorrowed(attachments)
	}
	if err != nil {
		if problemOf(err).reason != v1alpha1.StateKubernetesError {
			p.unready(networksReady)
		}
		return nil, err
	}
	p.ready(networksReady, v1alpha1.StateReady, fmt.Sprintf("%d Networks are Ready", len(attachments)))
	return attachments, p.checkRoom(ctx, attachments)
}

// awaitNetwork returns a Network's attachment if GKE has found it Ready.
func (p *pass) awaitNetwork(ctx context.Context, nic plan.NIC) (at plan.Attachment, _ error) {
	network, params := &networkv1.Network{}, &networkv1.GKENetworkParamSet{}
	if err := p.client.Get(ctx, client.ObjectKey{Name: nic.Network}, network); apierrors.IsNotFound(err) {
		return at, newProblem(person, v1alpha1.StateNetworkMissing, "Network %s does not exist; create it, or create the GPUPool again without spec.networks", nic.Network)
	} else if err != nil {
		return at, err
	}
	ref := network.Spec.ParametersRef
	if network.Spec.Type != networkv1.DeviceNetworkType || ref == nil {
		return at, newProblem(person, v1alpha1.StateWrongShape, "Network %s must be of type Device, with a GKENetworkParamSet; create it again that way", nic.Network)
	}
	if err := p.client.Get(ctx, client.ObjectKey{Name: ref.Name}, params); apierrors.IsNotFound(err) {
		if owner := network.Labels[v1alpha1.OwnerLabel]; owner != "" && owner != p.pool.Name {
			return at, newProblem(person, v1alpha1.StateNetworkMissing, "Network %s is GPUPool %s's, which has not built it; set that pool's provisioning to Eager", nic.Network, owner)
		}
		return at, newProblem(patience, v1alpha1.StateNetworkMissing, "GKENetworkParamSet %s, which Network %s needs, does not exist; create it", ref.Name, nic.Network)
	} else if err != nil {
		return at, err
	}
	switch verdict := meta.FindStatusCondition(params.Status.Conditions, "Ready"); {
	case params.Spec.DeviceMode != nic.Mode:
		return at, newProblem(person, v1alpha1.StateWrongShape, "Network %s has deviceMode %q, and its place in spec.networks needs %s; check their order", nic.Network, params.Spec.DeviceMode, nic.Mode)
	case verdict != nil && verdict.Status == metav1.ConditionFalse:
		return at, newProblem(person, v1alpha1.StateNetworkRejected, "GKE rejects GKENetworkParamSet %s with %s: %s; mend that, and if GKE does not look again, delete it and Network %s",
			params.Name, verdict.Reason, verdict.Message, nic.Network)
	case !meta.IsStatusConditionTrue(network.Status.Conditions, "Ready") || !network.DeletionTimestamp.IsZero():
		// The watch on Networks ends this wait, so polling would only spend cloud reads.
		return at, newProblem(watch, v1alpha1.StateWaitingForNetworks, "waiting for GKE to find the Networks Ready")
	}
	// GKE's autoscaler matches a pool to its Networks by exactly these strings.
	return plan.Attachment{VPC: params.Spec.VPC, Subnet: params.Spec.VPCSubnet}, nil
}

// inspectBorrowed checks the VPCs behind Networks that someone else made. A Shared VPC's cannot be seen from here.
func (p *pass) inspectBorrowed(attachments []plan.Attachment) error {
	var slow []string
	for i, at := range attachments {
		vpc := p.vpcs[plan.BareName(at.VPC)]
		if vpc == nil || p.site.OnSharedVPC(p.cluster) {
			continue
		}
		if profile := plan.BareName(vpc.GetNetworkProfile()); p.site.NICs[i].Mode == networkv1.RDMA && profile != p.site.RoCEProfile() {
			return newProblem(person, v1alpha1.StateWrongShape, "VPC %s has network profile %q, and nodes in %s need %s; name that zone's Networks", at.VPC, profile, p.pool.Spec.Zone, p.site.RoCEProfile())
		}
		// An RDMA machine's second gVNIC carries no GPU traffic.
		if isGPUNIC := !p.site.Stack.RoCE || i > 0; isGPUNIC && vpc.GetMtu() < p.site.Stack.MTU {
			slow = append(slow, fmt.Sprintf("%s (%d)", at.VPC, vpc.GetMtu()))
		}
	}
	if len(slow) > 0 {
		p.caveat = newProblem(person, v1alpha1.StateLowMTU, "GPUDirect is tuned for an MTU of %d, which these VPCs lack: %s; replace them, for example by a GPUPool without spec.networks",
			p.site.Stack.MTU, strings.Join(slow, ", "))
	}
	return nil
}

// checkRoom records how many nodes the subnets hold, and warns if the pools that share them could outgrow that.
func (p *pass) checkRoom(ctx context.Context, attachments []plan.Attachment) error {
	var room int32
	for _, at := range attachments {
		if cidr, err := netip.ParsePrefix(p.subnets[plan.BareName(at.Subnet)].GetIpCidrRange()); err == nil && (room == 0 || plan.NodesIn(cidr.Bits()) < room) {
			room = plan.NodesIn(cidr.Bits())
		}
	}
	if room == 0 {
		return nil
	}
	p.limitNodes(room)
	var pools v1alpha1.GPUPoolList
	if err := p.client.List(ctx, &pools); err != nil {
		return err
	}
	var wanted int32
	for i := range pools.Items {
		if other := &pools.Items[i]; !other.Spec.NetworksOnly && usesNetwork(other, p.status.Wiring.Networks[0]) {
			wanted += other.Spec.MaxNodes
		}
	}
	if wanted > room {
		p.caveat = newProblem(person, v1alpha1.StateAddressRangeTooSmall, "the GPUPools on these Networks allow %d nodes, and the subnets hold %d; lower their maxNodes", wanted, room)
	}
	return nil
}

// limitNodes sets the bound that the CRD's validation holds maxNodes to.
func (p *pass) limitNodes(room int32) {
	if most := p.site.Machine.NodePool.MaxNodes; most > 0 && !p.pool.Spec.NetworksOnly {
		room = min(room, most)
	}
	p.status.NodeLimit = room
}

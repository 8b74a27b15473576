package provision

import (
	"context"
	"net/netip"
	"slices"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
	"github.com/gpudirect/gpudirect/internal/list"
)

// chooseBlock settles the pool's addresses, unless its status has them already, and so what is wanted.
func (v *vpcs) chooseBlock(ctx context.Context, savedRange string) error {
	block, err := netip.ParsePrefix(savedRange)
	if err != nil {
		if block, err = v.findBlock(ctx); err != nil {
			return err
		}
	}
	v.block, v.wanted = block, v.site.VPCs(block)
	return nil
}

func (v *vpcs) findBlock(ctx context.Context) (netip.Prefix, error) {
	block, given := v.site.Block()
	// A GPUPool that is made again takes up the subnets that it left behind.
	for _, at := range v.site.Attachments() {
		if subnet := v.subnets[at.Subnet]; subnet != nil && v.site.Owns(subnet) && !given {
			cidr, err := netip.ParsePrefix(subnet.GetIpCidrRange())
			return v.site.BlockOf(cidr), err
		}
	}
	var pools v1alpha1.GPUPoolList
	if err := v.kube.List(ctx, &pools); err != nil {
		return block, err
	}
	var taken []netip.Prefix
	var holders []string
	take := func(holder string, cidrs ...string) {
		for _, text := range cidrs {
			if cidr, err := netip.ParsePrefix(text); err == nil {
				taken, holders = append(taken, cidr), append(holders, holder)
			}
		}
	}
	take("the cluster's pods and services", v.cluster.GetClusterIpv4Cidr(), v.cluster.GetServicesIpv4Cidr())
	take("the control plane", v.cluster.GetPrivateClusterConfig().GetMasterIpv4CidrBlock())
	for _, other := range pools.Items {
		if other.Name != v.site.Name {
			take("GPUPool "+other.Name, other.Status.AddressRange, other.Spec.AddressRange)
		}
	}
	clusterVPC := plan.BareName(v.cluster.GetNetworkConfig().GetNetwork())
	for _, name := range list.SortedKeys(v.subnets) {
		// An admin who names a range may overlap other VPCs. Left to ourselves, we overlap nothing.
		if subnet := v.subnets[name]; !given || plan.BareName(subnet.GetNetwork()) == clusterVPC {
			take("subnet "+name, subnet.GetIpCidrRange())
			for _, secondary := range subnet.GetSecondaryIpRanges() {
				take("subnet "+name, secondary.GetIpCidrRange())
			}
		}
	}
	if !given {
		if block, free := v.site.FreeBlock(taken); free {
			return block, nil
		}
		return block, newProblem(needsAdmin, v1alpha1.StateAddressRangeClash, "no private /%d is free; create the GPUPool again with an addressRange", v.site.BlockBits())
	}
	if i := slices.IndexFunc(taken, block.Overlaps); i >= 0 {
		return block, newProblem(needsAdmin, v1alpha1.StateAddressRangeClash, "addressRange %s overlaps %s of %s; create the GPUPool again with another, or with none", block, taken[i], holders[i])
	}
	return block, nil
}

// checkRoom returns how many nodes the subnets hold, or 0 if they cannot be seen, and warns if the pools that share
// them could outgrow that.
func (v *vpcs) checkRoom(ctx context.Context, attachments []plan.Attachment) (room int32, caveat *problem) {
	for _, at := range attachments {
		if cidr, err := netip.ParsePrefix(v.subnets[plan.BareName(at.Subnet)].GetIpCidrRange()); err == nil && (room == 0 || plan.NodesIn(cidr.Bits()) < room) {
			room = plan.NodesIn(cidr.Bits())
		}
	}
	if room == 0 {
		return 0, nil
	}
	var pools v1alpha1.GPUPoolList
	if err := v.kube.List(ctx, &pools); err != nil {
		return room, problemOf(err)
	}
	var wanted int32
	for i := range pools.Items {
		if other := &pools.Items[i]; !other.Spec.NetworksOnly && usesNetwork(other, v.site.NICs[len(v.site.NICs)-1].Network) {
			wanted += other.Spec.MaxNodes
		}
	}
	if wanted > room {
		caveat = newProblem(needsAdmin, v1alpha1.StateAddressRangeTooSmall, "the GPUPools on these Networks allow %d nodes, and the subnets hold %d; lower their maxNodes", wanted, room)
	}
	return room, caveat
}

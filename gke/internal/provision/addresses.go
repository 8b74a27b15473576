package provision

import (
	"context"
	"net/netip"
	"slices"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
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
	v.block, v.wanted = block, v.pool.VPCs(block)
	return nil
}

func (v *vpcs) findBlock(ctx context.Context) (netip.Prefix, error) {
	block, given := v.pool.Block()
	// A GPUPool that is made again takes up the subnets that it left behind.
	for _, at := range v.pool.Attachments() {
		if subnet := v.subnets[at.Subnet]; subnet != nil && v.pool.Owns(subnet) && !given {
			cidr, err := netip.ParsePrefix(subnet.GetIpCidrRange())
			return v.pool.BlockOf(cidr), err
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
		if other.Name != v.pool.Name {
			take("GPUPool "+other.Name, other.Status.AddressRange, other.Spec.AddressRange)
		}
	}
	clusterVPC := cloud.ResourceName(v.cluster.GetNetworkConfig().GetNetwork())
	for _, name := range list.SortedKeys(v.subnets) {
		// An admin who names a range may overlap other VPCs. Left to ourselves, we overlap nothing.
		if subnet := v.subnets[name]; !given || cloud.ResourceName(subnet.GetNetwork()) == clusterVPC {
			take("subnet "+name, subnet.GetIpCidrRange())
			for _, secondary := range subnet.GetSecondaryIpRanges() {
				take("subnet "+name, secondary.GetIpCidrRange())
			}
		}
	}
	if !given {
		if block, free := v.pool.FreeBlock(taken); free {
			return block, nil
		}
		return block, newProblem(needsAdmin, v1alpha1.StateAddressRangeClash, "no private /%d is free; create the GPUPool again with an addressRange", v.pool.BlockBits())
	}
	if i := slices.IndexFunc(taken, block.Overlaps); i >= 0 {
		return block, newProblem(needsAdmin, v1alpha1.StateAddressRangeClash, "addressRange %s overlaps %s of %s; create the GPUPool again with another, or with none", block, taken[i], holders[i])
	}
	return block, nil
}

// checkSubnetCapacity returns how many nodes the subnets hold, or 0 if they cannot be seen, and warns if the pools that share
// them could outgrow that.
func (v *vpcs) checkSubnetCapacity(ctx context.Context, attachments []plan.Attachment) (capacity int32, warning *problem) {
	for _, at := range attachments {
		if cidr, err := netip.ParsePrefix(v.subnets[cloud.ResourceName(at.Subnet)].GetIpCidrRange()); err == nil && (capacity == 0 || plan.MaxNodesInSubnet(cidr.Bits()) < capacity) {
			capacity = plan.MaxNodesInSubnet(cidr.Bits())
		}
	}
	if capacity == 0 {
		return 0, nil
	}
	var pools v1alpha1.GPUPoolList
	if err := v.kube.List(ctx, &pools); err != nil {
		return capacity, problemOf(err)
	}
	var wanted int32
	for i := range pools.Items {
		if other := &pools.Items[i]; !other.Spec.NetworksOnly && usesNetwork(other, v.pool.NICs[len(v.pool.NICs)-1].Network) {
			wanted += other.Spec.MaxNodes
		}
	}
	if wanted > capacity {
		warning = newProblem(needsAdmin, v1alpha1.StateAddressRangeTooSmall, "the GPUPools on these Networks allow %d nodes, and the subnets hold %d; lower their maxNodes", wanted, capacity)
	}
	return capacity, warning
}

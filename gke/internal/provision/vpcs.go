package provision

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"cloud.google.com/go/compute/apiv1/computepb"
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
)

func (p *pass) readNetworks(ctx context.Context) error {
	return sideBySide(
		func() (err error) { p.vpcs, err = p.google.ListVPCs(ctx); return err },
		func() (err error) { p.subnets, err = p.google.ListSubnets(ctx); return err },
		func() (err error) {
			if p.site.MakesNetworks() {
				p.firewalls, err = p.google.ListFirewalls(ctx)
			}
			return err
		},
	)
}

// existing returns the namesake of a VPC, subnet or firewall rule.
func (p *pass) existing(want cloud.Resource) (have cloud.Resource, exists bool) {
	switch want.(type) {
	case *computepb.Network:
		have, exists = p.vpcs[want.GetName()]
	case *computepb.Subnetwork:
		have, exists = p.subnets[want.GetName()]
	case *computepb.Firewall:
		have, exists = p.firewalls[want.GetName()]
	}
	return have, exists
}

// buildVPCs makes each VPC, then its subnets and rule, and each subnet's parameter set as soon as it can.
func (p *pass) buildVPCs(ctx context.Context) error {
	block, err := p.allocate(ctx)
	if err != nil {
		return err
	}
	vpcs := p.site.VPCs(block)
	if err := p.survey(ctx, vpcs); err != nil {
		return err
	}
	create := func(want cloud.Resource) error {
		if _, exists := p.existing(want); exists {
			return nil
		}
		return p.google.Create(ctx, want)
	}
	attachments := p.site.Attachments()
	return forEach(vpcs, func(vpc plan.VPC) error {
		if err := create(vpc.Network); err != nil {
			return err
		}
		return forEach(vpc.Contents(), func(r cloud.Resource) error {
			_, isSubnet := r.(*computepb.Subnetwork)
			if err := create(r); err != nil || !isSubnet {
				return err
			}
			// Never before its subnet: GKE may not check a parameter set twice.
			i := slices.IndexFunc(attachments, func(at plan.Attachment) bool { return at.Subnet == r.GetName() })
			want, have := p.site.ParamSet(p.site.NICs[i], attachments[i]), &networkv1.GKENetworkParamSet{}
			return p.ensureObject(ctx, want, have, func() bool {
				return have.Spec.VPC == want.Spec.VPC && have.Spec.VPCSubnet == want.Spec.VPCSubnet && have.Spec.DeviceMode == want.Spec.DeviceMode
			})
		})
	})
}

// survey checks all that exists before anything is made, and says so if something will be.
func (p *pass) survey(ctx context.Context, vpcs []plan.VPC) error {
	missing, needsProfile := 0, false
	for _, vpc := range vpcs {
		for _, want := range append(vpc.Contents(), vpc.Network) {
			have, exists := p.existing(want)
			if !exists {
				missing++
				needsProfile = needsProfile || (want == cloud.Resource(vpc.Network) && vpc.Network.NetworkProfile != nil)
			} else if err := p.verify(have, want); err != nil {
				// An admin's edit to our firewall rule is reported, but is no reason to stop a pool that works.
				if _, isRule := want.(*computepb.Firewall); isRule && p.site.Owns(have) {
					p.caveat = problemOf(err)
					continue
				}
				p.unready(networksReady)
				return err
			}
		}
	}
	if missing == 0 {
		return nil
	}
	p.unready(networksReady)
	if needsProfile {
		if offered, err := p.google.HasNetworkProfile(ctx, p.site.RoCEProfile()); err != nil {
			return err
		} else if !offered {
			return newProblem(luck, v1alpha1.StatePrerequisiteUnmet, "zone %s has no RoCE network profile; create the GPUPool in a zone that offers %s", p.pool.Spec.Zone, p.site.InstanceType)
		}
	}
	// A retry keeps the fault in view until it is over.
	if !slices.Contains([]string{"", v1alpha1.StateWaitingForPods, v1alpha1.StateReady}, p.pool.State().Reason) {
		return nil
	}
	return p.report(ctx, newProblem(progress, v1alpha1.StateCreatingNetworks, "creating %d VPCs, subnets and firewall rules in %s", missing, p.status.AddressRange))
}

// verify checks that a namesake is ours and will do.
func (p *pass) verify(have, want cloud.Resource) error {
	if !p.site.Owns(have) {
		return newProblem(person, v1alpha1.StateNameTaken, "%s exists and lacks this pool's mark; delete it, or give the GPUPool another name", cloud.Describe(have))
	}
	if difference := plan.Difference(have, want); difference != "" {
		return newProblem(person, v1alpha1.StateWrongShape, "%s has the wrong shape: %s; correct it, or delete it to have it made again", cloud.Describe(have), difference)
	}
	return nil
}

// allocate returns the pool's block of addresses, which it saves before any subnet is made.
func (p *pass) allocate(ctx context.Context) (netip.Prefix, error) {
	if block, err := netip.ParsePrefix(p.status.AddressRange); err == nil {
		return block, nil
	}
	p.allocateMu.Lock()
	defer p.allocateMu.Unlock()
	block, err := p.chooseBlock(ctx)
	if err != nil {
		return block, err
	}
	p.status.AddressRange = block.String()
	p.limitNodes(plan.NodesIn(p.site.Subnet(block, 0).Bits()))
	return block, updateStatus(ctx, p.client, p.pool, func(status *v1alpha1.GPUPoolStatus) {
		status.AddressRange, status.NodeLimit = p.status.AddressRange, p.status.NodeLimit
	})
}

func (p *pass) chooseBlock(ctx context.Context) (netip.Prefix, error) {
	block, given := p.site.Block()
	// A GPUPool that is made again takes up the subnets that it left behind.
	for _, at := range p.site.Attachments() {
		if subnet := p.subnets[at.Subnet]; subnet != nil && p.site.Owns(subnet) && !given {
			cidr, err := netip.ParsePrefix(subnet.GetIpCidrRange())
			return p.site.BlockOf(cidr), err
		}
	}
	var pools v1alpha1.GPUPoolList
	if err := p.client.List(ctx, &pools); err != nil {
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
	take("the cluster's pods and services", p.cluster.GetClusterIpv4Cidr(), p.cluster.GetServicesIpv4Cidr())
	take("the control plane", p.cluster.GetPrivateClusterConfig().GetMasterIpv4CidrBlock())
	for _, other := range pools.Items {
		if other.UID != p.pool.UID {
			take("GPUPool "+other.Name, other.Status.AddressRange, other.Spec.AddressRange)
		}
	}
	clusterVPC := plan.BareName(p.cluster.GetNetworkConfig().GetNetwork())
	for _, name := range slices.Sorted(maps.Keys(p.subnets)) {
		// An admin who names a range may overlap other VPCs. Left to ourselves, we overlap nothing.
		if subnet := p.subnets[name]; !given || plan.BareName(subnet.GetNetwork()) == clusterVPC {
			take("subnet "+name, subnet.GetIpCidrRange())
			for _, secondary := range subnet.GetSecondaryIpRanges() {
				take("subnet "+name, secondary.GetIpCidrRange())
			}
		}
	}
	if !given {
		if block, free := p.site.FreeBlock(taken); free {
			return block, nil
		}
		return block, newProblem(person, string(cloud.RangeClash), "no private /%d is free; create the GPUPool again with an addressRange", p.site.BlockBits())
	}
	if i := slices.IndexFunc(taken, block.Overlaps); i >= 0 {
		return block, newProblem(person, string(cloud.RangeClash), "addressRange %s overlaps %s of %s; create the GPUPool again with another, or with none", block, taken[i], holders[i])
	}
	return block, nil
}

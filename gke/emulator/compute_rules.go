package emulator

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
)

func isRoCEProfile(name string) bool {
	zone, ok := strings.CutSuffix(name, "-vpc-roce")
	return ok && slices.Contains(gpuZones, zone)
}

func (e *Emulator) admitVPC(vpc *computepb.Network) *Fault {
	defaultMTU := int32(1460)
	if vpc.NetworkProfile != nil {
		if !isRoCEProfile(lastElement(vpc.GetNetworkProfile())) {
			return notFound(vpc.GetNetworkProfile())
		}
		vpc.NetworkProfile, defaultMTU = new(computeLink("global/networkProfiles/"+lastElement(vpc.GetNetworkProfile()))), 8896
	}
	vpc.Mtu, vpc.SelfLink = new(cmp.Or(vpc.GetMtu(), defaultMTU)), new(computeLink("global/networks/"+vpc.GetName()))
	switch {
	case vpc.AutoCreateSubnetworks == nil:
		return invalid("Legacy networks cannot be created.")
	case vpc.GetMtu() < 1300 || vpc.GetMtu() > 8896:
		return invalid("Invalid value for field 'resource.mtu': '%d'.", vpc.GetMtu())
	case len(e.state.VPCs) >= e.state.NetworkQuota:
		return NetworkQuota()
	}
	return nil
}

// readyVPC resolves a reference, which must be a link and not a bare name.
func (e *Emulator) readyVPC(reference string) (*computepb.Network, *Fault) {
	vpc := e.state.VPCs[lastElement(reference)]
	switch {
	case !strings.Contains(reference, "global/networks/"):
		return nil, invalid("Invalid value for field 'resource.network': '%s'. The URL is malformed.", reference)
	case vpc == nil:
		return nil, notFound(reference)
	case e.isChanging("global/networks/" + vpc.GetName()):
		return nil, NotReady()
	}
	return vpc, nil
}

func (e *Emulator) admitSubnet(subnet *computepb.Subnetwork) *Fault {
	vpc, fault := e.readyVPC(subnet.GetNetwork())
	if fault != nil {
		return fault
	}
	subnet.Network = vpc.SelfLink
	cidr, err := netip.ParsePrefix(subnet.GetIpCidrRange())
	if err != nil || cidr != cidr.Masked() || cidr.Bits() > 29 {
		return invalid("Invalid value for field 'resource.ipCidrRange': '%s'.", subnet.GetIpCidrRange())
	}
	if vpc.NetworkProfile != nil && subnet.GetPrivateIpGoogleAccess() {
		return invalid("The network profile does not allow Private Google Access.")
	}
	for _, other := range e.state.Subnets {
		if other.GetNetwork() == vpc.GetSelfLink() && netip.MustParsePrefix(other.GetIpCidrRange()).Overlaps(cidr) {
			return RangeClash()
		}
	}
	return nil
}

func (e *Emulator) admitFirewall(rule *computepb.Firewall) *Fault {
	vpc, fault := e.readyVPC(cmp.Or(rule.GetNetwork(), "global/networks/default"))
	switch {
	case fault != nil:
		return fault
	case vpc.NetworkProfile != nil:
		return invalid("The network profile does not allow VPC firewall rules.")
	case len(rule.Allowed)+len(rule.Denied) == 0:
		return invalid("Exactly one of 'allowed' and 'denied' must be specified.")
	}
	rule.Network, rule.Priority = vpc.SelfLink, new(cmp.Or(rule.GetPriority(), 1000))
	return nil
}

func admitPolicy(policy *computepb.ResourcePolicy) *Fault {
	if w := policy.GetWorkloadPolicy(); w.GetAcceleratorTopology() != "" && w.GetType() != "HIGH_THROUGHPUT" {
		return invalid("An accelerator topology needs the type HIGH_THROUGHPUT.")
	}
	return nil
}

func (s *State) userOfVPC(name string) string {
	for _, subnet := range s.Subnets {
		if lastElement(subnet.GetNetwork()) == name {
			return subnet.GetName()
		}
	}
	for _, rule := range s.Firewalls {
		if lastElement(rule.GetNetwork()) == name {
			return rule.GetName()
		}
	}
	return ""
}

func (s *State) userOfSubnet(name string) string {
	for _, pool := range s.Cluster.NodePools {
		for _, nic := range pool.GetNetworkConfig().GetAdditionalNodeNetworkConfigs() {
			if nic.GetSubnetwork() == name {
				return pool.GetName()
			}
		}
	}
	return ""
}

func (s *State) userOfPolicy(name string) string {
	for _, pool := range s.Cluster.NodePools {
		if pool.GetPlacementPolicy().GetPolicyName() == name {
			return pool.GetName()
		}
	}
	return ""
}

package plan

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
)

// Names and marks are how a later release finds what this one built. They must not change.

// Site is a pool in one cluster.
type Site struct {
	*Pool
	Cluster cloud.ClusterID
}

// VPC is a VPC of ours with what lives in it.
type VPC struct {
	Network *computepb.Network
	Subnets []*computepb.Subnetwork
	// Firewall is nil on a RoCE VPC, which takes no such rules and admits all traffic.
	Firewall *computepb.Firewall
}

// Contents returns what can be made once the VPC exists.
func (v VPC) Contents() (contents []cloud.Resource) {
	for _, subnet := range v.Subnets {
		contents = append(contents, subnet)
	}
	if v.Firewall != nil {
		contents = append(contents, v.Firewall)
	}
	return contents
}

// Attachment is a NIC's VPC and subnet, by their bare names.
type Attachment struct{ VPC, Subnet string }

// cloudName includes a hash of the cluster, since a project's clusters share one space of names.
func (s Site) cloudName(suffix string) string {
	if s.Cluster.Location == "" || s.Cluster.Name == "" {
		return "gpudirect-HASH-" + s.Name + "-" + suffix // Only a preview has no cluster.
	}
	hash := sha256.Sum256([]byte(s.Cluster.Location + "/" + s.Cluster.Name))
	return fmt.Sprintf("gpudirect-%x-%s-%s", hash[:3], s.Name, suffix)
}

// mark goes in a description, since these resources have no labels.
func (s Site) mark() string {
	return v1alpha1.OwnerLabel + "=" + s.Cluster.Location + "/" + s.Cluster.Name + "/" + s.Name
}

// Owns reports whether a resource carries this pool's mark.
func (s Site) Owns(r cloud.Resource) bool {
	return slices.Contains(strings.Fields(r.GetDescription()), s.mark())
}

// Owner returns the name of the GPUPool of a cluster whose mark a resource carries, or "".
func Owner(cluster cloud.ClusterID, r cloud.Resource) string {
	prefix := Site{&Pool{}, cluster}.mark()
	for word := range strings.FieldsSeq(r.GetDescription()) {
		if name, marked := strings.CutPrefix(word, prefix); marked {
			return name
		}
	}
	return ""
}

// Attachments returns where the NICs of a pool that makes its networks are attached.
func (s Site) Attachments() (attachments []Attachment) {
	for _, nic := range s.NICs {
		attachments = append(attachments, Attachment{VPC: s.cloudName(nic.vpc), Subnet: s.cloudName(nic.subnet)})
	}
	return attachments
}

// RoCEProfile is the name of the network profile that ties an RDMA VPC to the pool's zone.
func (p *Pool) RoCEProfile() string { return p.Spec.Zone + "-vpc-roce" }

// VPCs returns what a pool that makes its networks builds in a block of addresses.
func (s Site) VPCs(block netip.Prefix) (vpcs []VPC) {
	global := "projects/" + s.Cluster.Project + "/global/"
	for i, at := range s.Attachments() {
		subnet := &computepb.Subnetwork{
			Name: &at.Subnet, Description: new(s.mark()), Network: new(global + "networks/" + at.VPC), IpCidrRange: new(s.Subnet(block, i).String()),
		}
		if i > 0 && s.NICs[i].vpc == s.NICs[i-1].vpc {
			vpcs[len(vpcs)-1].Subnets = append(vpcs[len(vpcs)-1].Subnets, subnet)
			continue
		}
		vpc := VPC{Subnets: []*computepb.Subnetwork{subnet}, Network: &computepb.Network{
			Name: &at.VPC, Description: new(s.mark()), Mtu: new(s.Stack.MTU),
			AutoCreateSubnetworks: new(false), // Left out, it asks for a legacy network.
			RoutingConfig:         &computepb.NetworkRoutingConfig{RoutingMode: new("REGIONAL")},
		}}
		if s.NICs[i].Mode == networkv1.RDMA {
			vpc.Network.NetworkProfile = new(global + "networkProfiles/" + s.RoCEProfile())
		} else {
			vpc.Firewall = &computepb.Firewall{
				Name: &at.VPC, Description: new(s.mark()), Network: subnet.Network, Direction: new("INGRESS"), SourceRanges: []string{block.String()},
				Allowed: []*computepb.Allowed{{IPProtocol: new("tcp")}, {IPProtocol: new("udp")}, {IPProtocol: new("icmp")}},
			}
		}
		vpcs = append(vpcs, vpc)
	}
	return vpcs
}

// PolicyName is the name of the pool's workload policy, if it has one.
func (s Site) PolicyName() string { return s.cloudName("policy") }

// Policy returns the workload policy that the node pool needs, or nil.
func (s Site) Policy() *computepb.ResourcePolicy {
	if s.Machine.NodePool.Topology == "" || s.Spec.NetworksOnly {
		return nil
	}
	return &computepb.ResourcePolicy{Name: new(s.PolicyName()), Description: new(s.mark()), WorkloadPolicy: &computepb.ResourcePolicyWorkloadPolicy{
		Type: new("HIGH_THROUGHPUT"), AcceleratorTopology: new(s.Machine.NodePool.Topology),
	}}
}

func (p *Pool) objectMeta(nic NIC) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: nic.Network, Labels: map[string]string{v1alpha1.OwnerLabel: p.Name}}
}

// OwnsObject reports whether a Network or parameter set carries this pool's mark.
func (p *Pool) OwnsObject(o metav1.Object) bool {
	return o.GetLabels()[v1alpha1.OwnerLabel] == p.Name
}

// Network returns a NIC's Network. Its parameter set has the same name.
func (p *Pool) Network(nic NIC) *networkv1.Network {
	return &networkv1.Network{ObjectMeta: p.objectMeta(nic), Spec: networkv1.NetworkSpec{
		Type:          networkv1.DeviceNetworkType,
		ParametersRef: &networkv1.NetworkParametersReference{Group: networkv1.GroupName, Kind: "GKENetworkParamSet", Name: nic.Network},
	}}
}

// ParamSet returns a NIC's GKENetworkParamSet.
func (p *Pool) ParamSet(nic NIC, at Attachment) *networkv1.GKENetworkParamSet {
	return &networkv1.GKENetworkParamSet{ObjectMeta: p.objectMeta(nic), Spec: networkv1.GKENetworkParamSetSpec{VPC: at.VPC, VPCSubnet: at.Subnet, DeviceMode: nic.Mode}}
}

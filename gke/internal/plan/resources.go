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

// ClusterPool is a pool in one cluster.
type ClusterPool struct {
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
func (p ClusterPool) cloudName(suffix string) string {
	if p.Cluster.Location == "" || p.Cluster.Name == "" {
		return "gpudirect-HASH-" + p.Name + "-" + suffix // Only a preview has no cluster.
	}
	hash := sha256.Sum256([]byte(p.Cluster.Location + "/" + p.Cluster.Name))
	return fmt.Sprintf("gpudirect-%x-%s-%s", hash[:3], p.Name, suffix)
}

// mark goes in a description, since these resources have no labels.
func (p ClusterPool) mark() string {
	return v1alpha1.OwnerLabel + "=" + p.Cluster.Location + "/" + p.Cluster.Name + "/" + p.Name
}

// Owns reports whether a resource carries this pool's mark.
func (p ClusterPool) Owns(r cloud.Resource) bool {
	return slices.Contains(strings.Fields(r.GetDescription()), p.mark())
}

// Owner returns the name of the GPUPool of a cluster whose mark a resource carries, or "".
func Owner(cluster cloud.ClusterID, r cloud.Resource) string {
	prefix := ClusterPool{&Pool{}, cluster}.mark()
	for word := range strings.FieldsSeq(r.GetDescription()) {
		if name, marked := strings.CutPrefix(word, prefix); marked {
			return name
		}
	}
	return ""
}

// Attachments returns where the NICs of a pool that makes its networks are attached.
func (p ClusterPool) Attachments() (attachments []Attachment) {
	for _, nic := range p.NICs {
		attachments = append(attachments, Attachment{VPC: p.cloudName(nic.vpc), Subnet: p.cloudName(nic.subnet)})
	}
	return attachments
}

// RoCEProfile is the name of the network profile that ties an RDMA VPC to the pool's zone.
func (p *Pool) RoCEProfile() string { return p.Spec.Zone + "-vpc-roce" }

// VPCs returns what a pool that makes its networks builds in a block of addresses.
func (p ClusterPool) VPCs(block netip.Prefix) (vpcs []VPC) {
	global := "projects/" + p.Cluster.Project + "/global/"
	for i, at := range p.Attachments() {
		subnet := &computepb.Subnetwork{
			Name: &at.Subnet, Description: new(p.mark()), Network: new(global + "networks/" + at.VPC), IpCidrRange: new(p.Subnet(block, i).String()),
		}
		if i > 0 && p.NICs[i].vpc == p.NICs[i-1].vpc {
			vpcs[len(vpcs)-1].Subnets = append(vpcs[len(vpcs)-1].Subnets, subnet)
			continue
		}
		vpc := VPC{Subnets: []*computepb.Subnetwork{subnet}, Network: &computepb.Network{
			Name: &at.VPC, Description: new(p.mark()), Mtu: new(p.Stack.MTU),
			AutoCreateSubnetworks: new(false), // Left out, it asks for a legacy network.
			RoutingConfig:         &computepb.NetworkRoutingConfig{RoutingMode: new("REGIONAL")},
		}}
		if p.NICs[i].Mode == networkv1.RDMA {
			vpc.Network.NetworkProfile = new(global + "networkProfiles/" + p.RoCEProfile())
		} else {
			vpc.Firewall = &computepb.Firewall{
				Name: &at.VPC, Description: new(p.mark()), Network: subnet.Network, Direction: new("INGRESS"), SourceRanges: []string{block.String()},
				Allowed: []*computepb.Allowed{{IPProtocol: new("tcp")}, {IPProtocol: new("udp")}, {IPProtocol: new("icmp")}},
			}
		}
		vpcs = append(vpcs, vpc)
	}
	return vpcs
}

// PolicyName is the name of the pool's workload policy, if it has one.
func (p ClusterPool) PolicyName() string { return p.cloudName("policy") }

// Policy returns the workload policy that the node pool needs, or nil.
func (p ClusterPool) Policy() *computepb.ResourcePolicy {
	if p.Machine.NodePool.Topology == "" || p.Spec.NetworksOnly {
		return nil
	}
	return &computepb.ResourcePolicy{Name: new(p.PolicyName()), Description: new(p.mark()), WorkloadPolicy: &computepb.ResourcePolicyWorkloadPolicy{
		Type: new("HIGH_THROUGHPUT"), AcceleratorTopology: new(p.Machine.NodePool.Topology),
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

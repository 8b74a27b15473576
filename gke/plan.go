package gke

import (
	"fmt"
	"net/netip"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Plan is what a GPUPool would create.
type Plan struct {
	Pool string `json:"pool"`
	// Machine is its name in the machine table.
	Machine string `json:"machine"`
	// Resources are in the order of creation.
	Resources   []Resource `json:"resources"`
	Permissions []string   `json:"permissions"`
	// Wiring is what the pool's status will say.
	Wiring v1alpha1.Wiring `json:"wiring"`
	// Notes are what else must be granted or known.
	Notes []string `json:"notes,omitempty"`
	// CapacityError is set if Google does not sell the machine in this way. Only a node pool that exists is then used.
	CapacityError string `json:"capacityError,omitempty"`
}

// Resource is a thing in Google Cloud or in the cluster.
type Resource struct {
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Details string `json:"details"`
}

// NewPlan works from the spec alone, and calls nothing. Without the cluster's name and location, resources'
// names show HASH where those go in.
func NewPlan(pool *v1alpha1.GPUPool, table *machineconfig.Table, cluster Cluster) (Plan, error) {
	valid, err := plan.New(pool, table)
	if err != nil {
		return Plan{}, err
	}
	resolved := plan.ClusterPool{Pool: valid, Cluster: cloud.ClusterID(cluster)}
	if err := resolved.CheckZone(); err != nil && cluster.Location != "" {
		return Plan{}, err
	}
	p := Plan{Pool: pool.Name, Machine: resolved.Machine.Name, Resources: []Resource{}, Permissions: resolved.Permissions(), Wiring: *resolved.Wiring(), Notes: notes(valid)}
	if err := resolved.CheckCapacity(); err != nil {
		p.CapacityError = err.Error()
	}
	add := func(kind, name, format string, args ...any) {
		p.Resources = append(p.Resources, Resource{Kind: kind, Name: name, Details: fmt.Sprintf(format, args...)})
	}
	if resolved.MakesNetworks() {
		for _, nic := range resolved.NICs {
			add("Network", nic.Network, "type Device; free, and made at once")
		}
		block, given := resolved.Block()
		if !given {
			block = netip.PrefixFrom(netip.IPv4Unspecified(), resolved.BlockBits())
		}
		for _, vpc := range resolved.VPCs(block) {
			for _, r := range append([]cloud.Resource{vpc.Network}, vpc.Contents()...) {
				add(cloud.Kind(r), r.GetName(), "%s", describeResource(r, given))
			}
		}
		for _, nic := range resolved.NICs {
			add("GKENetworkParamSet", nic.Network, "%s on the NIC's subnet", nic.Mode)
		}
	}
	if policy := resolved.Policy(); policy != nil {
		add(cloud.Kind(policy), policy.GetName(), "topology %s; the node pool then holds a whole sub-block of the reservation", resolved.Machine.NodePool.Topology)
	}
	if !pool.Spec.NetworksOnly {
		add("node pool", resolved.NodePoolName(), "%s", describeNodePool(valid))
	}
	return p, nil
}

// CheckConflicts says what stands in a pool's way in a cluster that has these other pools and Networks. An error is
// something that keeps it from being built.
func CheckConflicts(pool *v1alpha1.GPUPool, table *machineconfig.Table, others []v1alpha1.GPUPool, networks []networkv1.Network) (warning string, _ error) {
	resolved, err := plan.New(pool, table)
	if err != nil {
		return "", err
	}
	if mixed := resolved.CheckMixedNetworking(others, networks); mixed != nil {
		warning = mixed.Error()
	}
	return warning, resolved.CheckNetworkCount(networks)
}

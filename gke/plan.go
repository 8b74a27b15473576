package gke

import (
	"fmt"
	"net/netip"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
	"github.com/gpudirect/gpudirect/internal/text"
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
	// Unsold is set if Google does not sell the machine in this way. Only a node pool that exists is then used.
	Unsold string `json:"unsold,omitempty"`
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
	resolved, err := plan.New(pool, table)
	if err != nil {
		return Plan{}, err
	}
	site := plan.Site{Pool: resolved, Cluster: cloud.ClusterID(cluster)}
	if err := site.CheckZone(); err != nil && cluster.Location != "" {
		return Plan{}, err
	}
	p := Plan{Pool: pool.Name, Machine: site.Machine.Name, Resources: []Resource{}, Permissions: site.Permissions(), Wiring: *site.Wiring(), Notes: notes(resolved)}
	if err := resolved.CheckCapacity(); err != nil {
		p.Unsold = err.Error()
	}
	add := func(kind, name, format string, args ...any) {
		p.Resources = append(p.Resources, Resource{Kind: kind, Name: name, Details: fmt.Sprintf(format, args...)})
	}
	if site.MakesNetworks() {
		for _, nic := range site.NICs {
			add("Network", nic.Network, "type Device; free, and made at once")
		}
		block, given := site.Block()
		if !given {
			block = netip.PrefixFrom(netip.IPv4Unspecified(), site.BlockBits())
		}
		for _, vpc := range site.VPCs(block) {
			for _, r := range append([]cloud.Resource{vpc.Network}, vpc.Contents()...) {
				add(cloud.Kind(r), r.GetName(), "%s", describe(r, given))
			}
		}
		for _, nic := range site.NICs {
			add("GKENetworkParamSet", nic.Network, "%s on the NIC's subnet", nic.Mode)
		}
	}
	if policy := site.Policy(); policy != nil {
		add(cloud.Kind(policy), policy.GetName(), "topology %s; the node pool then holds a whole sub-block of the reservation", site.Machine.NodePool.Topology)
	}
	if !pool.Spec.NetworksOnly {
		add("node pool", site.NodePoolName(), "%s", describeNodePool(resolved))
	}
	return p, nil
}

// CheckBeside says what stands in a pool's way in a cluster that has these other pools and Networks. An error is
// something that keeps it from being built.
func CheckBeside(pool *v1alpha1.GPUPool, table *machineconfig.Table, others []v1alpha1.GPUPool, networks []networkv1.Network) (warning string, _ error) {
	resolved, err := plan.New(pool, table)
	if err != nil {
		return "", err
	}
	if mixed := resolved.CheckNeighbours(others, networks); mixed != nil {
		warning = mixed.Error()
	}
	return warning, resolved.CheckNetworkCount(networks)
}

func describeNodePool(p *plan.Pool) string {
	spec := p.Spec
	size := fmt.Sprintf("%d to %d", spec.MinNodes, spec.MaxNodes)
	switch {
	case p.Machine.NodePool.FixedSize || spec.MinNodes == spec.MaxNodes:
		size = fmt.Sprint(spec.MaxNodes)
	case p.Machine.NodePool.Topology != "":
		size = fmt.Sprint("0 or ", spec.MaxNodes)
	}
	nics := fmt.Sprint(len(p.NICs), " additional NICs")
	if spec.DRANET {
		nics = "NICs for DRANET, on networks that GKE makes"
	}
	return fmt.Sprintf("%s %s nodes in %s, %s, each with %d %s and %s", size, p.InstanceType, spec.Zone, spec.Capacity, p.GPUs, p.Machine.Accelerator, nics)
}

func notes(p *plan.Pool) (notes []string) {
	add := func(when bool, format string, args ...any) {
		if when {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	spec, limits := p.Spec, p.Machine.NodePool
	if spec.NetworksOnly {
		return nil
	}
	add(true, "The node pool has %s.", strings.Join(settings(p), ", "))
	add(limits.FixedSize, "It does not autoscale: once it is built it keeps %d nodes, whether or not pods run.", spec.MaxNodes)
	add(limits.Topology != "" && !limits.FixedSize && spec.MinNodes == 0, "It scales as a whole, so one pod starts all %d nodes.", spec.MaxNodes)
	add(limits.Unshielded, "Older GKE versions need Shielded GKE Nodes off for %s.", p.Machine.Name)
	add(spec.DRANET, "GKE's own service agent, service-PROJECT_NUMBER@container-engine-robot.iam.gserviceaccount.com, needs roles/compute.networkAdmin to make the networks.")
	add(strings.HasPrefix(spec.Reservation, "projects/"), "If the reservation is another project's, that project must give compute.reservations.list to this project's GKE service agent.")
	return notes
}

// settings reads the request itself, so that it cannot say otherwise.
func settings(p *plan.Pool) (said []string) {
	pool := plan.Site{Pool: p}.NodePool(nil, nil)
	config, upgrades := pool.GetConfig(), pool.GetUpgradeSettings()
	add := func(when bool, format string, args ...any) {
		if when {
			said = append(said, fmt.Sprintf(format, args...))
		}
	}
	add(pool.Management == nil || pool.Management.GetAutoUpgrade(), "auto-upgrade on")
	add(upgrades.GetStrategy() != 0, "the %s upgrade strategy", upgrades.GetStrategy())
	add(upgrades.GetMaxUnavailable() > 0, "upgrades that need no spare node")
	add(pool.Version != "", "GKE %s", pool.Version)
	add(p.Spec.Nodes.CompactPlacement, "compact placement")
	add(p.Spec.Nodes.PlacementPolicy != "", "the placement policy %s", p.Spec.Nodes.PlacementPolicy)
	add(config.DiskSizeGb > 0, "a boot disk of %d GB", config.DiskSizeGb)
	add(config.BootDiskKmsKey != "", "the disk key %s", plan.BareName(config.BootDiskKmsKey))
	add(config.GetShieldedInstanceConfig().GetEnableSecureBoot(), "Secure Boot")
	add(p.LocalSSDs() > 0, "%s", text.Count(int(p.LocalSSDs()), "local SSD"))
	add(strings.HasSuffix(p.InstanceType, "-nolssd"), "no local SSDs")
	return said
}

func describe(resource cloud.Resource, rangeIsKnown bool) string {
	switch r := resource.(type) {
	case *computepb.Network:
		return strings.TrimSuffix(fmt.Sprintf("MTU %d, %s", r.GetMtu(), plan.BareName(r.GetNetworkProfile())), ", ")
	case *computepb.Subnetwork:
		if _, length, _ := strings.Cut(r.GetIpCidrRange(), "/"); !rangeIsKnown {
			return "a free private /" + length
		}
		return r.GetIpCidrRange()
	}
	return "admits TCP, UDP and ICMP from the pool's subnets"
}

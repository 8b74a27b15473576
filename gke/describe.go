package gke

import (
	"fmt"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
	"github.com/gpudirect/gpudirect/internal/text"
)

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

// phrases collects those that apply.
type phrases []string

func (p *phrases) addIf(applies bool, format string, args ...any) {
	if applies {
		*p = append(*p, fmt.Sprintf(format, args...))
	}
}

func notes(p *plan.Pool) (notes phrases) {
	spec, limits := p.Spec, p.Machine.NodePool
	if spec.NetworksOnly {
		return nil
	}
	notes.addIf(true, "The node pool has %s.", strings.Join(describeSettings(p), ", "))
	notes.addIf(limits.FixedSize, "It does not autoscale: once it is built it keeps %d nodes, whether or not pods run.", spec.MaxNodes)
	notes.addIf(limits.Topology != "" && !limits.FixedSize && spec.MinNodes == 0, "It scales as a whole, so one pod starts all %d nodes.", spec.MaxNodes)
	notes.addIf(limits.Unshielded, "Older GKE versions need Shielded GKE Nodes off for %s.", p.Machine.Name)
	notes.addIf(spec.DRANET, "GKE's own service agent, service-PROJECT_NUMBER@container-engine-robot.iam.gserviceaccount.com, needs roles/compute.networkAdmin to make the networks.")
	notes.addIf(strings.HasPrefix(spec.Reservation, "projects/"), "If the reservation is another project's, that project must give compute.reservations.list to this project's GKE service agent.")
	return notes
}

// describeSettings reads the request itself, so that it cannot say otherwise.
func describeSettings(p *plan.Pool) (settings phrases) {
	pool := plan.ClusterPool{Pool: p}.NodePool(nil, nil)
	config, upgrades := pool.GetConfig(), pool.GetUpgradeSettings()
	settings.addIf(pool.Management == nil || pool.Management.GetAutoUpgrade(), "auto-upgrade on")
	settings.addIf(upgrades.GetStrategy() != 0, "the %s upgrade strategy", upgrades.GetStrategy())
	settings.addIf(upgrades.GetMaxUnavailable() > 0, "upgrades that need no spare node")
	settings.addIf(pool.Version != "", "GKE %s", pool.Version)
	settings.addIf(p.Spec.Nodes.CompactPlacement, "compact placement")
	settings.addIf(p.Spec.Nodes.PlacementPolicy != "", "the placement policy %s", p.Spec.Nodes.PlacementPolicy)
	settings.addIf(config.DiskSizeGb > 0, "a boot disk of %d GB", config.DiskSizeGb)
	settings.addIf(config.BootDiskKmsKey != "", "the disk key %s", cloud.ResourceName(config.BootDiskKmsKey))
	settings.addIf(config.GetShieldedInstanceConfig().GetEnableSecureBoot(), "Secure Boot")
	settings.addIf(p.LocalSSDs() > 0, "%s", text.Count(int(p.LocalSSDs()), "local SSD"))
	settings.addIf(p.IsNoLocalSSDType(), "no local SSDs")
	return settings
}

func describeResource(resource cloud.Resource, rangeIsKnown bool) string {
	switch r := resource.(type) {
	case *computepb.Network:
		return strings.TrimSuffix(fmt.Sprintf("MTU %d, %s", r.GetMtu(), cloud.ResourceName(r.GetNetworkProfile())), ", ")
	case *computepb.Subnetwork:
		if _, length, _ := strings.Cut(r.GetIpCidrRange(), "/"); !rangeIsKnown {
			return "a free private /" + length
		}
		return r.GetIpCidrRange()
	}
	return "admits TCP, UDP and ICMP from the pool's subnets"
}

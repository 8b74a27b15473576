package emulator

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
)

// family is what Google offers under some machine types. It is written out here, and not read from the
// machine table, so that the two can disagree.
type family struct {
	// types matches the machine types. Its group, if it matches, is the GPU count.
	types       *regexp.Regexp
	accelerator string
	localSSDs   int32
	hyperdisk   bool
	// unsold lists the ways in which it cannot be had.
	unsold []string
}

const onDemand, spot, flexStart, reserved = "on demand", "as Spot VMs", "by flex-start", "by reservation"

// anySSDs stands for the local SSDs of a family whose node pools choose how many.
const anySSDs = -1

var families = []family{
	{regexp.MustCompile(`^a3-highgpu-(8)g(?:-nolssd)?$`), "nvidia-h100-80gb", 16, false, nil},
	{regexp.MustCompile(`^a3-edgegpu-(8)g(?:-nolssd)?$`), "nvidia-h100-80gb", 16, false, []string{flexStart}},
	{regexp.MustCompile(`^a3-highgpu-([124])g(?:-nolssd)?$`), "nvidia-h100-80gb", 0, false, []string{onDemand, reserved}},
	{regexp.MustCompile(`^a3-megagpu-(8)g(?:-nolssd)?$`), "nvidia-h100-mega-80gb", 16, false, nil},
	{regexp.MustCompile(`^a3-ultragpu-(8)g(?:-nolssd)?$`), "nvidia-h200-141gb", 32, true, []string{onDemand}},
	{regexp.MustCompile(`^a4-highgpu-(8)g(?:-nolssd)?$`), "nvidia-b200", 32, true, []string{onDemand}},
	{regexp.MustCompile(`^a4x-highgpu-(4)g(?:-nolssd)?$`), "nvidia-gb200", 4, true, []string{onDemand, spot, flexStart}},
	{regexp.MustCompile(`^a4x-maxgpu-(4)g-metal(?:-nolssd)?$`), "nvidia-gb300", 4, true, []string{onDemand, spot, flexStart}},
	{regexp.MustCompile(`^a2-(?:high|mega)gpu-(\d+)g$`), "nvidia-tesla-a100", anySSDs, false, nil},
	{regexp.MustCompile(`^a2-ultragpu-(\d)g(?:-nolssd)?$`), "nvidia-a100-80gb", 0, false, nil},
	{regexp.MustCompile(`^g2-standard-\d+()$`), "nvidia-l4", anySSDs, false, nil},
	{regexp.MustCompile(`^g4-standard-\d+()$`), "nvidia-rtx-pro-6000", anySSDs, false, nil},
	{regexp.MustCompile(`^n1-[a-z]+-\d+()$`), "nvidia-tesla-t4", anySSDs, false, nil},
}

func (e *Emulator) admitNodePool(pool *containerpb.NodePool) *Fault {
	switch {
	case len(pool.GetName()) >= 40 || !namePattern.MatchString(pool.GetName()):
		return invalid("Node_pool.name must be less than 40 characters, and a valid name.")
	case e.state.Cluster.GetAutopilot().GetEnabled():
		return invalid("Autopilot node pools cannot be accessed or modified.")
	case slices.ContainsFunc(pool.Locations, func(zone string) bool { return !slices.Contains(gpuZones, zone) }):
		return invalid("Machine type %q is not available in %v.", pool.GetConfig().GetMachineType(), pool.Locations)
	}
	return cmp.Or(admitMachine(pool.GetConfig()), admitAutoscaling(pool.GetConfig(), pool.Autoscaling), admitCapacity(pool), e.admitReservation(pool),
		e.admitManagement(pool), e.admitNICs(pool), e.admitPlacement(pool))
}

func capacityOf(config *containerpb.NodeConfig) string {
	switch {
	case config.GetReservationAffinity().GetConsumeReservationType() == containerpb.ReservationAffinity_SPECIFIC_RESERVATION:
		return reserved
	case config.GetFlexStart():
		return flexStart
	case config.GetSpot():
		return spot
	}
	return onDemand
}

func admitMachine(config *containerpb.NodeConfig) *Fault {
	i := slices.IndexFunc(families, func(f family) bool { return f.types.MatchString(config.GetMachineType()) })
	if i < 0 {
		return invalid("Unknown machine type %q.", config.GetMachineType())
	}
	f, accelerators := families[i], config.GetAccelerators()
	count := f.types.FindStringSubmatch(config.GetMachineType())[1]
	if strings.HasSuffix(config.GetMachineType(), "-nolssd") {
		f.localSSDs = 0
	}
	switch ssds := config.GetEphemeralStorageLocalSsdConfig().GetLocalSsdCount() + config.GetLocalNvmeSsdBlockConfig().GetLocalSsdCount(); {
	case slices.Contains(f.unsold, capacityOf(config)):
		return invalid("Machine type %q is not offered %s.", config.MachineType, capacityOf(config))
	case config.EphemeralStorageLocalSsdConfig != nil && config.LocalNvmeSsdBlockConfig != nil:
		return invalid("Local SSDs are either ephemeral storage or raw blocks.")
	case len(accelerators) != 1 || accelerators[0].AcceleratorType != f.accelerator || (count != "" && count != strconv.FormatInt(accelerators[0].AcceleratorCount, 10)):
		return invalid("Machine type %q does not come with these accelerators.", config.MachineType)
	case f.hyperdisk && config.DiskType != "hyperdisk-balanced":
		return invalid("Machine type %q needs the disk type hyperdisk-balanced.", config.MachineType)
	case ssds != 0 && ssds != f.localSSDs && f.localSSDs != anySSDs:
		return invalid("Machine type %q has %d local SSDs.", config.MachineType, f.localSSDs)
	}
	return nil
}

func admitAutoscaling(config *containerpb.NodeConfig, a *containerpb.NodePoolAutoscaling) *Fault {
	if a.GetEnabled() && strings.HasPrefix(config.GetMachineType(), "a4x-maxgpu-") {
		return invalid("Machine type %q does not support autoscaling.", config.MachineType)
	}
	if a.GetTotalMaxNodeCount()+a.GetTotalMinNodeCount() > 0 && a.GetMaxNodeCount()+a.GetMinNodeCount() > 0 || a.GetTotalMinNodeCount() > a.GetTotalMaxNodeCount() {
		return invalid("Give either the total bounds or those for each zone, with the minimum at most the maximum.")
	}
	return nil
}

func admitCapacity(pool *containerpb.NodePool) *Fault {
	config, affinity := pool.GetConfig(), pool.GetConfig().GetReservationAffinity()
	autoRepair := pool.Management == nil || pool.Management.AutoRepair
	switch {
	case capacityOf(config) == reserved && (affinity.Key != "compute.googleapis.com/reservation-name" || len(affinity.Values) == 0 || config.Spot):
		return invalid("A specific reservation needs its key and a value, and excludes Spot.")
	case pool.GetQueuedProvisioning().GetEnabled() && !config.GetFlexStart():
		return invalid("Queued provisioning needs flex-start.")
	case config.GetFlexStart() && (config.Spot || autoRepair || pool.InitialNodeCount > 0 ||
		affinity.GetConsumeReservationType() != containerpb.ReservationAffinity_NO_RESERVATION ||
		pool.GetAutoscaling().GetLocationPolicy() != containerpb.NodePoolAutoscaling_ANY):
		return invalid("Flex-start needs zero nodes, autoscaling with the policy ANY, no reservation, no auto-repair and no Spot.")
	}
	return nil
}

func (e *Emulator) admitReservation(pool *containerpb.NodePool) *Fault {
	for _, name := range pool.GetConfig().GetReservationAffinity().GetValues() {
		switch left, exists := e.state.Reservations[name]; {
		case e.state.Reservations == nil:
		case !exists:
			return reservationNotFound(name, pool.Name, strings.Join(pool.Locations, ","))
		case left < max(pool.InitialNodeCount, 1):
			return ReservationFull()
		}
	}
	return nil
}

// admitManagement holds a pool to the cluster's release channel and the organisation's policies.
func (e *Emulator) admitManagement(pool *containerpb.NodePool) *Fault {
	switch channel := e.state.Cluster.GetReleaseChannel().GetChannel(); {
	case channel != 0 && pool.Management != nil && !pool.Management.AutoUpgrade:
		return invalid("Auto_upgrade cannot be false when release_channel %s is set.", channel)
	case pool.GetConfig().GetFlexStart() && pool.GetUpgradeSettings().GetStrategy() != containerpb.NodePoolUpdateStrategy_SHORT_LIVED:
		return invalid("Flex-start supports only short-lived upgrades.")
	case slices.Contains(e.state.Constraints, RestrictNonCMEK) && pool.GetConfig().GetBootDiskKmsKey() == "":
		return constraintViolated(RestrictNonCMEK)
	}
	return nil
}

func (e *Emulator) admitNICs(pool *containerpb.NodePool) *Fault {
	switch network := pool.GetNetworkConfig(); {
	case network.GetAcceleratorNetworkProfile() == "":
	case network.AcceleratorNetworkProfile != "auto" || len(pool.Locations) != 1 || len(network.AdditionalNodeNetworkConfigs) > 0:
		return invalid("The accelerator network profile must be auto, in one zone, and with no additional networks.")
	}
	var seen []string
	for _, nic := range pool.GetNetworkConfig().GetAdditionalNodeNetworkConfigs() {
		vpc, subnet := e.state.VPCs[nic.Network], e.state.Subnets[nic.Subnetwork]
		switch {
		case !e.state.Cluster.GetNetworkConfig().GetEnableMultiNetworking():
			return invalid("The cluster does not have multi-networking.")
		case vpc == nil || subnet == nil || subnet.GetNetwork() != vpc.GetSelfLink() || e.isChanging("regions/"+region+"/subnetworks/"+nic.Subnetwork):
			return invalid("Subnetwork %q of network %q was not found.", nic.Subnetwork, nic.Network)
		case slices.Contains(seen, nic.Subnetwork):
			return invalid("Subnetwork %q is given twice.", nic.Subnetwork)
		case vpc.NetworkProfile != nil && (len(pool.Locations) != 1 || lastElement(vpc.GetNetworkProfile()) != pool.Locations[0]+"-vpc-roce"):
			return invalid("Network %q takes instances only in its profile's zone.", nic.Network)
		}
		seen = append(seen, nic.Subnetwork)
	}
	return nil
}

func (e *Emulator) admitPlacement(pool *containerpb.NodePool) *Fault {
	name := pool.GetPlacementPolicy().GetPolicyName()
	policy := e.state.Policies[name]
	switch {
	case name != "" && (policy == nil || e.isChanging("regions/"+region+"/resourcePolicies/"+name)):
		return invalid("Resource policy %q was not found.", name)
	case pool.GetPlacementPolicy().GetType() == containerpb.NodePool_PlacementPolicy_COMPACT && (len(pool.Locations) != 1 || pool.GetQueuedProvisioning().GetEnabled()):
		return invalid("Compact placement needs one zone, and no queued provisioning.")
	case !strings.HasPrefix(pool.GetConfig().GetMachineType(), "a4x-"):
	case policy.GetWorkloadPolicy().GetAcceleratorTopology() != "1x72" || max(pool.GetAutoscaling().GetTotalMaxNodeCount(), pool.InitialNodeCount) > 18:
		return invalid("An A4X node pool needs a workload policy of topology 1x72, and has at most 18 nodes.")
	}
	return nil
}

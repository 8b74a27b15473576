package plan

import (
	"errors"
	"fmt"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// CheckZone fails if the pool is outside the cluster's region.
func (p ClusterPool) CheckZone() error {
	if facts.RegionOf(p.Spec.Zone) != p.Cluster.Region() {
		return fmt.Errorf("zone %s is outside the cluster's region; create a GPUPool in %s", p.Spec.Zone, p.Cluster.Region())
	}
	return nil
}

// CheckCluster returns every other reason why the pool cannot work in the cluster, or nil.
func (p ClusterPool) CheckCluster(cluster *containerpb.Cluster) error {
	var unmet []string
	require := func(ok bool, format string, args ...any) {
		if !ok {
			unmet = append(unmet, fmt.Sprintf(format, args...))
		}
	}
	require(p.Spec.NetworksOnly || !cluster.GetAutopilot().GetEnabled(), "on Autopilot, GKE makes the node pools; create a GPUPool with networksOnly")
	if p.Stack != nil {
		network, addresses := cluster.GetNetworkConfig(), cluster.GetIpAllocationPolicy()
		const fixed = "; that is fixed when a cluster is created, so use another"
		require(network.GetDatapathProvider() == containerpb.DatapathProvider_ADVANCED_DATAPATH, "the cluster lacks Dataplane V2"+fixed)
		require(p.Spec.DRANET || network.GetEnableMultiNetworking(),
			"the cluster lacks multi-networking; an update of the cluster may be able to turn it on, and otherwise use another")
		require(addresses.GetUseIpAliases(), "the cluster is not VPC-native"+fixed)
		require(p.Spec.DRANET || addresses.GetStackType() != containerpb.StackType_IPV4_IPV6, "the cluster is dual-stack, which multi-networking does not support; use an IPv4 cluster")
		require(!p.MakesNetworks() || !p.OnSharedVPC(cluster),
			"the cluster is on a Shared VPC, so its GPU networks must be in the host project; make them there, and name their Networks in spec.networks")
	}
	have := cluster.GetCurrentMasterVersion()
	if p.Spec.DRANET {
		require(!p.OnSharedVPC(cluster), "GKE makes no networks for DRANET on a Shared VPC; use another cluster, or Networks made in the host project")
		require(machineconfig.NeededVersion(have, machineconfig.DRANETNodePoolVersion) == "",
			"DRANET pools do not work on GKE %s; upgrade the cluster to %s or later", have, machineconfig.DRANETNodePoolVersion)
	}
	needed := machineconfig.NeededVersion(have, p.Machine.NodePool.GKEVersions...)
	require(needed == "", "%s does not work on GKE %s; upgrade the cluster to %s or later", p.Machine.Name, have, needed)
	if len(unmet) > 0 {
		return errors.New(strings.Join(unmet, "; and "))
	}
	return nil
}

// OnSharedVPC reports whether the cluster's VPC is another project's.
func (p ClusterPool) OnSharedVPC(cluster *containerpb.Cluster) bool {
	_, rest, _ := strings.Cut(cluster.GetNetworkConfig().GetNetwork(), "projects/")
	project, _, _ := strings.Cut(rest, "/")
	return project != "" && project != p.Cluster.Project
}

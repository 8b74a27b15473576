package plan

import (
	"cmp"
	"maps"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
)

// ownerResourceLabel is a node pool's mark. A node pool is in one cluster, so the GPUPool's name is enough.
const ownerResourceLabel = "gpudirect-owner"

var taintEffects = map[corev1.TaintEffect]containerpb.NodeTaint_Effect{
	corev1.TaintEffectNoSchedule:       containerpb.NodeTaint_NO_SCHEDULE,
	corev1.TaintEffectPreferNoSchedule: containerpb.NodeTaint_PREFER_NO_SCHEDULE,
	corev1.TaintEffectNoExecute:        containerpb.NodeTaint_NO_EXECUTE,
}

// NodePoolOwner returns the name of the GPUPool whose mark a node pool carries, or "".
func NodePoolOwner(pool *containerpb.NodePool) string {
	return pool.GetConfig().GetResourceLabels()[ownerResourceLabel]
}

// OwnsNodePool reports whether a node pool carries this pool's mark.
func (p *Pool) OwnsNodePool(pool *containerpb.NodePool) bool { return NodePoolOwner(pool) == p.Name }

// NodePool returns the node pool to create in a cluster, which may be nil. Fast Socket stays off: it conflicts with every stack.
func (p ClusterPool) NodePool(attachments []Attachment, cluster *containerpb.Cluster) *containerpb.NodePool {
	pool := &containerpb.NodePool{
		Name:          p.NodePoolName(),
		Locations:     []string{p.Spec.Zone},
		Version:       p.Spec.Nodes.Version,
		Config:        p.nodeConfig(),
		NetworkConfig: &containerpb.NodeNetworkConfig{},
	}
	for _, at := range attachments {
		pool.NetworkConfig.AdditionalNodeNetworkConfigs = append(pool.NetworkConfig.AdditionalNodeNetworkConfigs,
			&containerpb.AdditionalNodeNetworkConfig{Network: at.VPC, Subnetwork: at.Subnet})
	}
	if p.Spec.DRANET {
		pool.NetworkConfig.AcceleratorNetworkProfile = "auto"
	}
	if pool.InitialNodeCount = p.Spec.MaxNodes; !p.Machine.NodePool.FixedSize {
		pool.InitialNodeCount, pool.Autoscaling = p.Spec.MinNodes, &containerpb.NodePoolAutoscaling{
			Enabled: true, TotalMinNodeCount: p.Spec.MinNodes, TotalMaxNodeCount: p.Spec.MaxNodes, LocationPolicy: containerpb.NodePoolAutoscaling_ANY,
		}
	}
	if name := cmp.Or(p.Policy().GetName(), p.Spec.Nodes.PlacementPolicy); name != "" {
		pool.PlacementPolicy = &containerpb.NodePool_PlacementPolicy{PolicyName: name}
	} else if p.Spec.Nodes.CompactPlacement {
		pool.PlacementPolicy = &containerpb.NodePool_PlacementPolicy{Type: containerpb.NodePool_PlacementPolicy_COMPACT}
	}
	p.setCapacity(pool)
	p.setSecurity(pool.Config, cluster)
	return pool
}

func (p *Pool) nodeConfig() *containerpb.NodeConfig {
	nodes := p.Spec.Nodes
	config := &containerpb.NodeConfig{
		MachineType: p.InstanceType,
		Accelerators: []*containerpb.AcceleratorConfig{{
			AcceleratorType:             p.Machine.Accelerator,
			AcceleratorCount:            int64(p.GPUs),
			GpuDriverInstallationConfig: &containerpb.GPUDriverInstallationConfig{GpuDriverVersion: containerpb.GPUDriverInstallationConfig_LATEST.Enum()},
		}},
		Gvnic:          &containerpb.VirtualNIC{Enabled: true},
		ImageType:      "COS_CONTAINERD",
		DiskType:       cmp.Or(nodes.BootDisk.Type, p.Machine.NodePool.DiskType),
		DiskSizeGb:     nodes.BootDisk.SizeGB,
		ResourceLabels: map[string]string{ownerResourceLabel: p.Name},
		Labels:         facts.NodePoolLabels(p.Spec, p.Machine),
	}
	maps.Copy(config.ResourceLabels, nodes.ResourceLabels)
	if pages := p.Machine.NodePool.HugePages; pages > 0 {
		config.LinuxNodeConfig = &containerpb.LinuxNodeConfig{Hugepages: &containerpb.LinuxNodeConfig_HugepagesConfig{HugepageSize2M: &pages}}
	}
	if count := p.LocalSSDs(); nodes.LocalSSDs.Raw {
		config.LocalNvmeSsdBlockConfig = &containerpb.LocalNvmeSsdBlockConfig{LocalSsdCount: count}
	} else if count > 0 {
		config.EphemeralStorageLocalSsdConfig = &containerpb.EphemeralStorageLocalSsdConfig{LocalSsdCount: count}
	}
	for _, t := range p.Spec.Taints {
		config.Taints = append(config.Taints, &containerpb.NodeTaint{Key: t.Key, Value: t.Value, Effect: taintEffects[t.Effect]})
	}
	return config
}

// LocalSSDs returns how many each node is given.
func (p *Pool) LocalSSDs() int32 {
	if p.IsNoLocalSSDType() {
		return 0
	}
	return cmp.Or(p.Machine.NodePool.LocalSSDs, p.Spec.Nodes.LocalSSDs.Count)
}

// IsNoLocalSSDType reports whether the nodes are a machine's -nolssd variant.
func (p *Pool) IsNoLocalSSDType() bool { return strings.HasSuffix(p.InstanceType, "-nolssd") }

func (p *Pool) setCapacity(pool *containerpb.NodePool) {
	config := pool.Config
	noReservation := &containerpb.ReservationAffinity{ConsumeReservationType: containerpb.ReservationAffinity_NO_RESERVATION}
	switch p.Spec.Capacity {
	case v1alpha1.CapacitySpot:
		config.Spot, config.ReservationAffinity = true, noReservation
	case v1alpha1.CapacityReservation:
		config.ReservationAffinity = &containerpb.ReservationAffinity{
			ConsumeReservationType: containerpb.ReservationAffinity_SPECIFIC_RESERVATION,
			Key:                    "compute.googleapis.com/reservation-name",
			Values:                 []string{p.Spec.Reservation},
		}
		// The default upgrade first adds a node, for which a full reservation has no room.
		pool.UpgradeSettings = &containerpb.NodePool_UpgradeSettings{MaxSurge: 0, MaxUnavailable: 1}
	case v1alpha1.CapacityFlexStart, v1alpha1.CapacityQueued:
		config.FlexStart, config.ReservationAffinity = new(true), noReservation
		// Flex-start forbids auto-repair, and a release channel forbids turning auto-upgrade off.
		pool.Management = &containerpb.NodeManagement{AutoUpgrade: true}
		pool.UpgradeSettings = &containerpb.NodePool_UpgradeSettings{Strategy: containerpb.NodePoolUpdateStrategy_SHORT_LIVED.Enum()}
	}
	if p.Spec.Capacity == v1alpha1.CapacityQueued {
		pool.QueuedProvisioning = &containerpb.NodePool_QueuedProvisioning{Enabled: true}
	}
}

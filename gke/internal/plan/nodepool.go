package plan

import (
	"maps"

	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// ownerResourceLabel is a node pool's mark. A node pool is in one cluster, so the GPUPool's name is enough.
const ownerResourceLabel = "gpudirect-owner"

var taintEffects = map[corev1.TaintEffect]containerpb.NodeTaint_Effect{
	corev1.TaintEffectNoSchedule:       containerpb.NodeTaint_NO_SCHEDULE,
	corev1.TaintEffectPreferNoSchedule: containerpb.NodeTaint_PREFER_NO_SCHEDULE,
	corev1.TaintEffectNoExecute:        containerpb.NodeTaint_NO_EXECUTE,
}

// OwnsNodePool reports whether a node pool carries this pool's mark.
func (p *Plan) OwnsNodePool(pool *containerpb.NodePool) bool {
	return pool.GetConfig().GetResourceLabels()[ownerResourceLabel] == p.Name
}

// NodePool returns the node pool, at zero nodes. Fast Socket stays off: it conflicts with every stack.
func (s Site) NodePool(attachments []Attachment, workloadIdentity bool) *containerpb.NodePool {
	config := &containerpb.NodeConfig{
		MachineType: s.InstanceType,
		Accelerators: []*containerpb.AcceleratorConfig{{
			AcceleratorType:             s.Machine.Accelerator,
			AcceleratorCount:            int64(s.GPUs),
			GpuDriverInstallationConfig: &containerpb.GPUDriverInstallationConfig{GpuDriverVersion: containerpb.GPUDriverInstallationConfig_LATEST.Enum()},
		}},
		Gvnic:          &containerpb.VirtualNIC{Enabled: true},
		ImageType:      "COS_CONTAINERD",
		DiskType:       s.Machine.NodePool.DiskType,
		ServiceAccount: s.Spec.ServiceAccount,
		ResourceLabels: map[string]string{ownerResourceLabel: s.Name},
		Labels:         map[string]string{},
	}
	maps.Copy(config.Labels, s.Machine.NodePool.Labels)
	if pages := s.Machine.NodePool.HugePages; pages > 0 {
		config.LinuxNodeConfig = &containerpb.LinuxNodeConfig{Hugepages: &containerpb.LinuxNodeConfig_HugepagesConfig{HugepageSize2M: &pages}}
	}
	// The Compute Engine default account is often a project editor, so it gets only what pulling images takes.
	// GKE adds the scopes for logs and metrics.
	config.OauthScopes = []string{"https://www.googleapis.com/auth/devstorage.read_only"}
	if s.Spec.ServiceAccount != "" {
		config.OauthScopes = []string{"https://www.googleapis.com/auth/cloud-platform"}
	}
	// Other instance types of a machine are its -nolssd variants.
	if count := s.Machine.NodePool.LocalSSDs; count > 0 && s.InstanceType == s.Machine.InstanceTypes[0] {
		config.EphemeralStorageLocalSsdConfig = &containerpb.EphemeralStorageLocalSsdConfig{LocalSsdCount: count}
	}
	if workloadIdentity {
		config.WorkloadMetadataConfig = &containerpb.WorkloadMetadataConfig{Mode: containerpb.WorkloadMetadataConfig_GKE_METADATA}
	}
	for _, t := range s.Spec.Taints {
		config.Taints = append(config.Taints, &containerpb.NodeTaint{Key: t.Key, Value: t.Value, Effect: taintEffects[t.Effect]})
	}
	pool := &containerpb.NodePool{
		Name:          s.NodePoolName(),
		Locations:     []string{s.Spec.Zone},
		Config:        config,
		NetworkConfig: &containerpb.NodeNetworkConfig{},
		Autoscaling:   &containerpb.NodePoolAutoscaling{Enabled: true, TotalMaxNodeCount: s.Spec.MaxNodes, LocationPolicy: containerpb.NodePoolAutoscaling_ANY},
	}
	for _, at := range attachments {
		pool.NetworkConfig.AdditionalNodeNetworkConfigs = append(pool.NetworkConfig.AdditionalNodeNetworkConfigs,
			&containerpb.AdditionalNodeNetworkConfig{Network: at.VPC, Subnetwork: at.Subnet})
	}
	if s.Spec.DRANET {
		config.Labels[machineconfig.DRANETLabel], pool.NetworkConfig.AcceleratorNetworkProfile = "true", "auto"
	}
	if policy := s.Policy(); policy != nil {
		pool.PlacementPolicy = &containerpb.NodePool_PlacementPolicy{PolicyName: policy.GetName()}
	}
	s.setCapacity(pool)
	return pool
}

func (p *Plan) setCapacity(pool *containerpb.NodePool) {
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
	case v1alpha1.CapacityFlexStart, v1alpha1.CapacityQueued:
		config.FlexStart, config.ReservationAffinity = new(true), noReservation
		// Flex-start forbids auto-repair. Google's Cluster Toolkit also turns auto-upgrade off on a queued pool.
		pool.Management = &containerpb.NodeManagement{AutoUpgrade: p.Spec.Capacity != v1alpha1.CapacityQueued}
	}
	if p.Spec.Capacity == v1alpha1.CapacityQueued {
		pool.QueuedProvisioning = &containerpb.NodePool_QueuedProvisioning{Enabled: true}
		config.Labels[facts.QueuedLabel] = "true"
	}
}

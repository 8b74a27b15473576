package plan

import (
	"cmp"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"

	"github.com/gpudirect/gpudirect/internal/list"
)

// setSecurity takes from the cluster what the spec leaves open, since an organisation's policies hold for every node
// pool alike. The cluster answers by its defaults for auto-provisioned nodes, or by what all its node pools have.
func (p *Pool) setSecurity(config *containerpb.NodeConfig, cluster *containerpb.Cluster) {
	defaults := cluster.GetAutoscaling().GetAutoprovisioningNodePoolDefaults()
	others := list.Map(list.Filter(cluster.GetNodePools(), func(pool *containerpb.NodePool) bool { return NodePoolOwner(pool) == "" }), (*containerpb.NodePool).GetConfig)

	config.BootDiskKmsKey = cmp.Or(p.Spec.Nodes.BootDisk.KMSKey, defaults.GetBootDiskKmsKey(), commonValue(others, (*containerpb.NodeConfig).GetBootDiskKmsKey))

	secureBoot := !p.Machine.NodePool.Unshielded && (defaults.GetShieldedInstanceConfig().GetEnableSecureBoot() ||
		commonValue(others, func(c *containerpb.NodeConfig) bool { return c.GetShieldedInstanceConfig().GetEnableSecureBoot() }))
	if *cmp.Or(p.Spec.Nodes.SecureBoot, &secureBoot) {
		config.ShieldedInstanceConfig = &containerpb.ShieldedInstanceConfig{EnableSecureBoot: true, EnableIntegrityMonitoring: true}
	}

	// Where Compute Engine's account is in use it works, and a pool that names none has always meant it.
	const computeAccount = "default"
	config.ServiceAccount = p.Spec.ServiceAccount
	if account := defaults.GetServiceAccount(); config.ServiceAccount == "" && account != computeAccount &&
		!slices.ContainsFunc(cluster.GetNodePools(), func(pool *containerpb.NodePool) bool { return pool.GetConfig().GetServiceAccount() == computeAccount }) {
		config.ServiceAccount = account
	}
	// That account is often a project editor, so it gets only what pulling images takes. GKE adds the scopes for logs and metrics.
	config.OauthScopes = []string{"https://www.googleapis.com/auth/devstorage.read_only"}
	if config.ServiceAccount != "" {
		config.OauthScopes = []string{"https://www.googleapis.com/auth/cloud-platform"}
	}
	if cluster.GetWorkloadIdentityConfig().GetWorkloadPool() != "" {
		config.WorkloadMetadataConfig = &containerpb.WorkloadMetadataConfig{Mode: containerpb.WorkloadMetadataConfig_GKE_METADATA}
	}
}

// commonValue returns the value that every node pool has, or else the zero value.
func commonValue[T comparable](configs []*containerpb.NodeConfig, value func(*containerpb.NodeConfig) T) (agreed T) {
	if values := list.Unique(list.Map(configs, value)); len(values) == 1 {
		return values[0]
	}
	return agreed
}

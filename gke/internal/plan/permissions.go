package plan

import (
	"slices"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// Permissions returns the IAM permissions that the provisioner uses for this pool.
func (p ClusterPool) Permissions() []string {
	permissions := []string{"container.clusters.get"}
	add := func(when bool, names ...string) {
		if when {
			permissions = append(permissions, names...)
		}
	}
	deletes, hasPolicy := p.Spec.DeletionPolicy == v1alpha1.DeletionPolicyDelete, p.Policy() != nil
	add(!p.Spec.NetworksOnly, "container.clusters.update", "container.operations.list", "iam.serviceAccounts.actAs")
	add(len(p.NICs) > 0, "compute.networks.list", "compute.subnetworks.list")
	add(p.MakesNetworks(), "compute.networks.create", "compute.networks.updatePolicy", "compute.subnetworks.create",
		"compute.firewalls.create", "compute.firewalls.list", "compute.globalOperations.get", "compute.regionOperations.get")
	add(p.MakesNetworks() && p.Stack.RoCE, "compute.networkProfiles.get")
	add(p.MakesNetworks() && deletes, "compute.networks.delete", "compute.subnetworks.delete", "compute.firewalls.delete")
	add(hasPolicy, "compute.resourcePolicies.create", "compute.resourcePolicies.get", "compute.regionOperations.get")
	add(hasPolicy && deletes, "compute.resourcePolicies.delete")
	slices.Sort(permissions)
	return slices.Compact(permissions)
}

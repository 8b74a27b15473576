package plan

import (
	"fmt"
	"slices"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/list"
)

// maxNetworks is GKE's documented limit on a cluster's pod networks.
const maxNetworks = 50

// CheckNetworkCount fails if the pool's Networks would take the cluster past GKE's limit. A pool that has some passes.
func (p *Pool) CheckNetworkCount(existing []networkv1.Network) error {
	hasSome := slices.ContainsFunc(existing, func(n networkv1.Network) bool { return p.OwnsObject(&n) })
	if !p.MakesNetworks() || hasSome || len(existing)+len(p.NICs) <= maxNetworks {
		return nil
	}
	return fmt.Errorf("the cluster has %d Networks, this pool needs %d more, and GKE allows %d; name another pool's in spec.networks, or delete unused ones",
		len(existing), len(p.NICs), maxNetworks)
}

// CheckMixedNetworking fails if the pool mixes DRANET and Device Networks in one cluster, which Google does not support.
// It is given what the cluster had before the pool, so that only the later of two is blamed.
func (p *Pool) CheckMixedNetworking(pools []v1alpha1.GPUPool, networks []networkv1.Network) error {
	const fix = "Google does not support both in one cluster, so use one kind throughout, or another cluster"
	if network, found := list.Find(networks, func(n networkv1.Network) bool { return n.Spec.Type == networkv1.DeviceNetworkType }); found && p.Spec.DRANET {
		return fmt.Errorf("this pool uses DRANET, and the cluster has Device Networks such as %s; %s", network.Name, fix)
	}
	if pool, found := list.Find(pools, func(o v1alpha1.GPUPool) bool { return o.Status.Wiring != nil && o.Status.Wiring.DRANET }); found && len(p.NICs) > 0 {
		return fmt.Errorf("this pool uses Device Networks, and GPUPool %s uses DRANET; %s", pool.Name, fix)
	}
	return nil
}

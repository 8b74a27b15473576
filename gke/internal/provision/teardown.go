package provision

import (
	"context"
	"maps"
	"slices"

	"cloud.google.com/go/container/apiv1/containerpb"
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
)

// tearDown deletes what carries the pool's mark, in the reverse of the order it was built in, and returns nil
// once nothing is left. It goes by the mark and not by the spec, which an earlier namesake's may differ from.
func (p *pass) tearDown(ctx context.Context) error {
	p.unready(networksReady, nodePoolReady)
	// A pool that never needed Compute Engine may lack the permissions to look there.
	hasNetworks, hasPolicy := p.status.AddressRange != "", p.status.AddressRange != ""
	if p.makePlan() == nil {
		hasNetworks, hasPolicy = hasNetworks || p.site.MakesNetworks(), p.site.Policy() != nil
	} else {
		p.site.Plan = &plan.Plan{Name: p.pool.Name}
	}
	steps := []func(context.Context) error{p.readCluster, p.deleteNodePool}
	if hasPolicy {
		steps = append(steps, p.deletePolicy)
	}
	if hasNetworks && p.hasNetworkAPI {
		steps = append(steps, p.awaitBorrowers, p.deleteNetworkObjects, p.deleteVPCs)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) deleteNodePool(ctx context.Context) error {
	have := p.nodePool()
	if have == nil || !p.site.OwnsNodePool(have) {
		return nil
	}
	if have.GetStatus() != containerpb.NodePool_STOPPING {
		if err := p.awaitWorkloads(ctx); err != nil {
			return err
		}
		if err := p.google.DeleteNodePool(ctx, have.GetName()); err != nil {
			return err
		}
	}
	return newProblem(progress, v1alpha1.StateDeleting, "deleting node pool %s", have.GetName())
}

// awaitWorkloads fails while a pod runs on the pool, other than those that run on every node.
func (p *pass) awaitWorkloads(ctx context.Context) error {
	nodes, err := p.nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		var pods corev1.PodList
		if err := p.client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node.Name}); err != nil {
			return err
		}
		for _, pod := range pods.Items {
			owner := metav1.GetControllerOf(&pod)
			isAgent := owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
			if !isAgent && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
				return inUse("pod %s/%s runs on node %s", pod.Namespace, pod.Name, node.Name)
			}
		}
	}
	return nil
}

func inUse(format string, args ...any) *problem {
	return newProblem(patience, v1alpha1.StateInUse, format+"; deletion waits for that to end, or for deletionPolicy to be set to Retain", args...)
}

func (p *pass) deletePolicy(ctx context.Context) error {
	have, err := p.google.GetPolicy(ctx, p.site.PolicyName())
	if err != nil || have == nil || !p.site.Owns(have) {
		return err
	}
	return p.google.Delete(ctx, have)
}

// awaitBorrowers fails while another GPUPool or node pool is on the pool's networks.
func (p *pass) awaitBorrowers(ctx context.Context) (err error) {
	var pools v1alpha1.GPUPoolList
	if err := p.client.List(ctx, &pools); err != nil {
		return err
	}
	networks, err := p.ownedObjects(ctx, "Network")
	if err != nil {
		return err
	}
	for _, network := range networks {
		if i := slices.IndexFunc(pools.Items, func(o v1alpha1.GPUPool) bool {
			return slices.Contains(o.Spec.Networks, network.Name) && o.UID != p.pool.UID
		}); i >= 0 {
			return inUse("GPUPool %s names this pool's Networks", pools.Items[i].Name)
		}
		if network.Annotations[networkv1.NetworkInUseAnnotationKey] == networkv1.NetworkInUseAnnotationValTrue {
			return inUse("a pod uses Network %s", network.Name)
		}
	}
	if p.vpcs, err = p.google.ListVPCs(ctx); err != nil {
		return err
	}
	for _, pool := range p.cluster.GetNodePools() {
		for _, nic := range pool.GetNetworkConfig().GetAdditionalNodeNetworkConfigs() {
			if p.site.Owns(p.vpcs[plan.BareName(nic.GetNetwork())]) {
				return inUse("node pool %s is attached to VPC %s", pool.GetName(), nic.GetNetwork())
			}
		}
	}
	return nil
}

func (p *pass) ownedObjects(ctx context.Context, kind string) ([]metav1.PartialObjectMetadata, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(networkAPI.WithKind(kind + "List"))
	err := p.client.List(ctx, list, client.MatchingLabels{v1alpha1.OwnerLabel: p.pool.Name})
	return list.Items, err
}

// deleteNetworkObjects waits for GKE's finalizers: first the Networks', then the parameter sets'.
func (p *pass) deleteNetworkObjects(ctx context.Context) error {
	for _, kind := range []string{"Network", "GKENetworkParamSet"} {
		objects, err := p.ownedObjects(ctx, kind)
		if err != nil {
			return err
		}
		err = forEach(objects, func(object metav1.PartialObjectMetadata) error {
			object.SetGroupVersionKind(networkAPI.WithKind(kind))
			if err := p.client.Delete(ctx, &object, client.Preconditions{UID: &object.UID}); client.IgnoreNotFound(err) != nil {
				return err
			}
			return newProblem(progress, v1alpha1.StateDeleting, "deleting the Networks, and then their VPCs")
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) deleteVPCs(ctx context.Context) error {
	err := sideBySide(
		func() error { return deleteOwned(ctx, p, p.google.ListFirewalls) },
		func() error { return deleteOwned(ctx, p, p.google.ListSubnets) },
	)
	if err != nil {
		return err
	}
	return deleteOwned(ctx, p, p.google.ListVPCs)
}

func deleteOwned[R cloud.Resource](ctx context.Context, p *pass, list func(context.Context) (map[string]R, error)) error {
	all, err := list(ctx)
	if err != nil {
		return err
	}
	owned := slices.DeleteFunc(slices.Collect(maps.Values(all)), func(r R) bool { return !p.site.Owns(r) })
	return forEach(owned, func(r R) error { return p.google.Delete(ctx, r) })
}

package provision

import (
	"context"
	"net/netip"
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

// tearDown deletes what carries the pool's mark, in the reverse of the order it was built in. It returns
// nil once nothing is left.
func (p *pass) tearDown(ctx context.Context) error {
	p.unready(networksReady, nodePoolReady)
	if err := p.makePlan(); err != nil {
		if p.status.AddressRange == "" && p.status.NodeLimit == 0 && !p.pool.IsDemanded() {
			return nil // It never had a plan to build by.
		}
		return newProblem(person, reasonInvalidSpec, "%v; what was built cannot be worked out, so mend the machine table, or set deletionPolicy to Retain", err)
	}
	for _, step := range []func(context.Context) error{p.readCluster, p.deleteNodePool, p.deletePolicy, p.deleteNetworks} {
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
	return newProblem(progress, reasonDeleting, "deleting node pool %s", have.GetName())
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
	return newProblem(patience, reasonInUse, format+"; deletion waits for that to end, or for deletionPolicy to be set to Retain", args...)
}

func (p *pass) deletePolicy(ctx context.Context) error {
	want := p.site.Policy()
	if want == nil {
		return nil
	}
	have, err := p.google.GetPolicy(ctx, want.GetName())
	if err != nil || have == nil || !p.site.Owns(have) {
		return err
	}
	return p.google.Delete(ctx, have)
}

func (p *pass) deleteNetworks(ctx context.Context) error {
	if !p.site.MakesNetworks() || !p.hasNetworkAPI {
		return nil
	}
	for _, step := range []func(context.Context) error{p.awaitBorrowers, p.deleteNetworkObjects, p.readNetworks} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	remove := func(r cloud.Resource) error {
		if have, exists := p.existing(r); exists && p.site.Owns(have) {
			return p.google.Delete(ctx, have)
		}
		return nil
	}
	// Only the names matter here, so any block will do.
	return forEach(p.site.VPCs(netip.MustParsePrefix("10.0.0.0/8")), func(vpc plan.VPC) error {
		if err := forEach(vpc.Contents(), remove); err != nil {
			return err
		}
		return remove(vpc.Network)
	})
}

// awaitBorrowers fails while another GPUPool or node pool is on the pool's networks.
func (p *pass) awaitBorrowers(ctx context.Context) error {
	var pools v1alpha1.GPUPoolList
	if err := p.client.List(ctx, &pools); err != nil {
		return err
	}
	for _, other := range pools.Items {
		if slices.ContainsFunc(p.site.NICs, func(nic plan.NIC) bool { return slices.Contains(other.Spec.Networks, nic.Network) }) {
			return inUse("GPUPool %s names this pool's Networks", other.Name)
		}
	}
	for _, pool := range p.cluster.GetNodePools() {
		for _, nic := range pool.GetNetworkConfig().GetAdditionalNodeNetworkConfigs() {
			if slices.ContainsFunc(p.site.Attachments(), func(at plan.Attachment) bool { return at.VPC == plan.BareName(nic.GetNetwork()) }) {
				return inUse("node pool %s is attached to VPC %s", pool.GetName(), nic.GetNetwork())
			}
		}
	}
	return nil
}

// deleteNetworkObjects waits for GKE's finalizers: first the Networks', then the parameter sets'.
func (p *pass) deleteNetworkObjects(ctx context.Context) error {
	for _, kind := range []func() client.Object{
		func() client.Object { return &networkv1.Network{} },
		func() client.Object { return &networkv1.GKENetworkParamSet{} },
	} {
		err := forEach(p.site.NICs, func(nic plan.NIC) error {
			object := kind()
			if err := p.client.Get(ctx, client.ObjectKey{Name: nic.Network}, object); err != nil || !p.site.OwnsObject(object) {
				return client.IgnoreNotFound(err)
			}
			if object.GetAnnotations()[networkv1.NetworkInUseAnnotationKey] == networkv1.NetworkInUseAnnotationValTrue {
				return inUse("a pod uses Network %s", nic.Network)
			}
			if err := p.client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}); err != nil {
				return client.IgnoreNotFound(err)
			}
			return newProblem(progress, reasonDeleting, "deleting the Networks, and then their VPCs")
		})
		if err != nil {
			return err
		}
	}
	return nil
}

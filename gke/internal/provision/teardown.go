package provision

import (
	"cmp"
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
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// teardown deletes what carries a pool's mark, in the reverse of the order it was built in. It goes by the mark and
// not by the spec, which an earlier namesake's may differ from, so it looks for every kind.
type teardown struct {
	kube          client.Client
	pool          plan.ClusterPool
	hasNetworkAPI bool
	// requiredKinds must be seen to be gone. Any other kind is skipped if it cannot be read, since the
	// pool may never have had the permission. Those that are found are added.
	requiredKinds []v1alpha1.ResourceKind
	// retriesOutages keeps an outage from being a reason to skip a kind.
	retriesOutages bool
	// stopsGrowth is off for a caller that will not wait for a node pool that is in use.
	stopsGrowth bool

	// These are nil if Google Cloud is skipped.
	google  *cloud.Client
	cluster *containerpb.Cluster
}

func newTeardown(kube client.Client, pool string, hasNetworkAPI bool) *teardown {
	return &teardown{kube: kube, pool: plan.ClusterPool{Pool: &plan.Pool{Name: pool}}, hasNetworkAPI: hasNetworkAPI}
}

// run returns nil once nothing is left.
func (t *teardown) run(ctx context.Context, connect func() (*cloud.Client, error)) error {
	steps := []func(context.Context) error{t.deleteNodePool, t.deletePolicy, t.awaitNetworkUsers, t.awaitNodePools, t.deleteObjects, t.deleteVPCs}
	var err error
	if t.google, t.cluster, err = readCluster(ctx, connect); err == nil {
		t.pool.Cluster = t.google.ClusterID
	} else if err := t.ignoreUnlessRequired(err, v1alpha1.ResourceNodePool, v1alpha1.ResourceWorkloadPolicy, v1alpha1.ResourceVPCs); err != nil {
		return err
	} else {
		steps = []func(context.Context) error{t.awaitNetworkUsers, t.deleteObjects}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	// A read that was cut off looks like one that is skipped.
	return ctx.Err()
}

func (t *teardown) ignoreUnlessRequired(err error, kinds ...v1alpha1.ResourceKind) error {
	isRequired := slices.ContainsFunc(kinds, func(kind v1alpha1.ResourceKind) bool { return slices.Contains(t.requiredKinds, kind) })
	if err != nil && (isRequired || (t.retriesOutages && isOutage(problemOf(err).reason))) {
		return err
	}
	return nil
}

func (t *teardown) deleteNodePool(ctx context.Context) error {
	name, have := t.pool.NodePoolName(), findNodePool(t.cluster, t.pool.Pool)
	deleting := newProblem(poll, v1alpha1.StateDeleting, "deleting node pool %s", name)
	if have == nil && slices.Contains(t.requiredKinds, v1alpha1.ResourceNodePool) {
		// A create may have been accepted and not show yet.
		if last, err := t.google.LastOperation(ctx, name); err != nil || (last != nil && last.GetStatus() != containerpb.Operation_DONE) {
			return cmp.Or[error](err, deleting)
		}
	}
	if !t.pool.OwnsNodePool(have) {
		return nil
	}
	if t.requiredKinds = append(t.requiredKinds, v1alpha1.ResourceNodePool); have.GetStatus() == containerpb.NodePool_STOPPING {
		return deleting
	}
	nodes, err := listNodes(ctx, t.kube, name)
	if err != nil {
		return err
	}
	if busy := t.awaitWorkloads(ctx, nodes); isProblem(busy) && t.stopsGrowth {
		return cmp.Or(t.stopGrowth(ctx, have, int32(len(nodes))), busy)
	} else if busy != nil {
		return busy
	}
	return cmp.Or[error](t.google.DeleteNodePool(ctx, name), deleting)
}

// stopGrowth lowers the limit to the nodes that there are. The autoscaler stays on, to remove those that fall idle.
func (t *teardown) stopGrowth(ctx context.Context, pool *containerpb.NodePool, nodes int32) error {
	minimum, maximum := boundsOf(pool)
	if !pool.GetAutoscaling().GetEnabled() || (minimum == 0 && maximum <= nodes) {
		return nil
	}
	return setBounds(ctx, t.google, pool, 0, min(maximum, nodes))
}

// awaitWorkloads fails while a pod runs on the nodes, other than those that run on every node.
func (t *teardown) awaitWorkloads(ctx context.Context, nodes []metav1.PartialObjectMetadata) error {
	for _, node := range nodes {
		var pods corev1.PodList
		if err := t.kube.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node.Name}); err != nil {
			return err
		}
		for _, pod := range pods.Items {
			owner := metav1.GetControllerOf(&pod)
			isDaemonOrStatic := owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
			if !isDaemonOrStatic && !facts.HasEnded(&pod) {
				return inUse("pod %s/%s runs on node %s", pod.Namespace, pod.Name, node.Name)
			}
		}
	}
	return nil
}

const inUseFix = "; deletion waits for that to end, or for deletionPolicy to be set to Retain"

func inUse(format string, args ...any) *problem {
	return newProblem(backOff, v1alpha1.StateInUse, format+inUseFix, args...)
}

func (t *teardown) deletePolicy(ctx context.Context) error {
	have, err := t.google.GetPolicy(ctx, t.pool.PolicyName())
	if !t.pool.Owns(have) {
		return t.ignoreUnlessRequired(err, v1alpha1.ResourceWorkloadPolicy)
	}
	t.requiredKinds = append(t.requiredKinds, v1alpha1.ResourceWorkloadPolicy)
	return t.google.Delete(ctx, have)
}

// awaitNetworkUsers fails while another GPUPool or a pod is on the pool's Networks.
func (t *teardown) awaitNetworkUsers(ctx context.Context) error {
	pools, poolsErr := listPools(ctx, t.kube)
	networks, err := t.ownedObjects(ctx, "Network")
	if err := cmp.Or(err, poolsErr); err != nil {
		return err
	}
	for _, network := range networks {
		if pool, found := list.Find(pools, func(o v1alpha1.GPUPool) bool {
			return slices.Contains(o.Spec.Networks, network.Name) && o.Name != t.pool.Name
		}); found {
			return inUse("GPUPool %s names this pool's Networks", pool.Name)
		}
		if network.Annotations[networkv1.NetworkInUseAnnotationKey] == networkv1.NetworkInUseAnnotationValTrue {
			return inUse("a pod uses Network %s", network.Name)
		}
	}
	return nil
}

// awaitNodePools fails while another node pool is on the pool's VPCs.
func (t *teardown) awaitNodePools(ctx context.Context) error {
	all, err := t.google.ListVPCs(ctx)
	if slices.ContainsFunc(list.SortedKeys(all), func(name string) bool { return t.pool.Owns(all[name]) }) {
		t.requiredKinds = append(t.requiredKinds, v1alpha1.ResourceVPCs)
	}
	for _, pool := range t.cluster.GetNodePools() {
		for _, nic := range pool.GetNetworkConfig().GetAdditionalNodeNetworkConfigs() {
			if t.pool.Owns(all[cloud.ResourceName(nic.GetNetwork())]) {
				return inUse("node pool %s is attached to VPC %s", pool.GetName(), nic.GetNetwork())
			}
		}
	}
	return t.ignoreUnlessRequired(err, v1alpha1.ResourceVPCs)
}

func (t *teardown) ownedObjects(ctx context.Context, kind string) ([]metav1.PartialObjectMetadata, error) {
	if !t.hasNetworkAPI {
		return nil, nil
	}
	return listMetadata(ctx, t.kube, networkAPI.WithKind(kind), client.MatchingLabels{v1alpha1.OwnerLabel: t.pool.Name})
}

// networkKinds are in the order of their deletion.
var networkKinds = []string{"Network", "GKENetworkParamSet"}

// deleteObjects waits for GKE's finalizers: first the Networks', then the parameter sets'.
func (t *teardown) deleteObjects(ctx context.Context) error {
	for _, kind := range networkKinds {
		objects, err := t.ownedObjects(ctx, kind)
		if err != nil {
			return err
		}
		err = forEachInParallel(objects, func(object metav1.PartialObjectMetadata) error {
			object.SetGroupVersionKind(networkAPI.WithKind(kind))
			if err := t.kube.Delete(ctx, &object, client.Preconditions{UID: &object.UID}); client.IgnoreNotFound(err) != nil {
				return err
			}
			return newProblem(poll, v1alpha1.StateDeleting, "deleting the Networks, and then their VPCs")
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// deleteVPCs relies on awaitNodePools to have looked: a subnet or a rule cannot outlast its VPC.
func (t *teardown) deleteVPCs(ctx context.Context) error {
	if !slices.Contains(t.requiredKinds, v1alpha1.ResourceVPCs) {
		return nil
	}
	err := inParallel(
		func() error { return deleteOwned(ctx, t, t.google.ListFirewalls) },
		func() error { return deleteOwned(ctx, t, t.google.ListSubnets) },
	)
	if err != nil {
		return err
	}
	return deleteOwned(ctx, t, t.google.ListVPCs)
}

func deleteOwned[R cloud.Resource](ctx context.Context, t *teardown, listAll func(context.Context) (map[string]R, error)) error {
	all, err := listAll(ctx)
	if err != nil {
		return err
	}
	owned := list.Filter(slices.Collect(maps.Values(all)), func(r R) bool { return t.pool.Owns(r) })
	return forEachInParallel(owned, func(r R) error { return t.google.Delete(ctx, r) })
}

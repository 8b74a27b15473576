package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
	"github.com/gpudirect/gpudirect/internal/list"
)

// Orphan is a resource with the mark of a GPUPool that does not exist.
type Orphan struct {
	Pool string `json:"pool"`
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// FindOrphans returns them by pool, in the order in which they would be deleted. It also returns the kinds that it may
// not list, since an identity that never made a kind has no need of that.
func FindOrphans(ctx context.Context, kube client.Client, google *cloud.Client) (orphans []Orphan, denied []error, _ error) {
	cluster, err := google.GetCluster(ctx)
	if err != nil {
		return nil, nil, problemOf(err)
	}
	marked := []Orphan{}
	for _, pool := range cluster.GetNodePools() {
		// Anyone can copy a label to a node pool of their own, but ours also has our name.
		if owner := (&plan.Pool{Name: plan.NodePoolOwner(pool)}); owner.NodePoolName() == pool.GetName() {
			marked = append(marked, Orphan{owner.Name, "node pool", pool.GetName()})
		}
	}
	for _, kind := range networkKinds {
		objects, err := listMetadata(ctx, kube, networkAPI.WithKind(kind), client.HasLabels{v1alpha1.OwnerLabel})
		if err != nil && !meta.IsNoMatchError(err) {
			return nil, nil, err
		}
		for _, o := range objects {
			marked = append(marked, Orphan{o.Labels[v1alpha1.OwnerLabel], kind, o.Name})
		}
	}
	for _, err := range []error{
		addMarked(ctx, &marked, google.ClusterID, google.ListPolicies), addMarked(ctx, &marked, google.ClusterID, google.ListFirewalls),
		addMarked(ctx, &marked, google.ClusterID, google.ListSubnets), addMarked(ctx, &marked, google.ClusterID, google.ListVPCs),
	} {
		if cloud.ClassOf(err) == cloud.Permission {
			denied = append(denied, err)
		} else if err != nil {
			return nil, nil, err
		}
	}
	// The pools are read last, so that one that was created meanwhile keeps what it has built.
	pools, err := listPools(ctx, kube)
	if err != nil {
		return nil, nil, err
	}
	orphans = slices.DeleteFunc(marked, func(o Orphan) bool { return o.Pool == "" || hasPool(pools, o.Pool) })
	slices.SortStableFunc(orphans, func(a, b Orphan) int { return cmp.Compare(a.Pool, b.Pool) })
	return orphans, denied, nil
}

func hasPool(pools []v1alpha1.GPUPool, name string) bool {
	return slices.ContainsFunc(pools, func(pool v1alpha1.GPUPool) bool { return pool.Name == name })
}

func addMarked[R cloud.Resource](ctx context.Context, marked *[]Orphan, cluster cloud.ClusterID, listAll func(context.Context) (map[string]R, error)) error {
	all, err := listAll(ctx)
	for _, name := range list.SortedKeys(all) {
		*marked = append(*marked, Orphan{plan.Owner(cluster, all[name]), cloud.Kind(all[name]), name})
	}
	return err
}

// DeleteOrphans tears down what has a pool's mark, and tells progress of each thing that it waits for. It fails rather
// than wait for something that is in use, and stops if a GPUPool takes the name.
func DeleteOrphans(ctx context.Context, kube client.Client, google *cloud.Client, pool string, progress func(string)) error {
	// GKE can be busy with another change for tens of minutes.
	const resync, timeout = 5 * time.Minute, time.Hour
	hasNetworkAPI, err := servesNetworks(kube.RESTMapper())
	if err != nil {
		return err
	}
	step := newTeardown(kube, pool, hasNetworkAPI)
	step.requiredKinds, step.retriesOutages = []v1alpha1.ResourceKind{v1alpha1.ResourceNodePool}, true
	for began, lastMessage := time.Now(), ""; ; {
		pools, err := listPools(ctx, kube)
		if err != nil {
			return err
		}
		if hasPool(pools, pool) {
			return fmt.Errorf("GPUPool %s exists, so what has its mark is left", pool)
		}
		switch p := problemOf(step.run(ctx, func() (*cloud.Client, error) { return google, nil })); {
		case p == nil:
			return nil
		case p.reason == v1alpha1.StateInUse:
			return fmt.Errorf("%s; try again once that has ended", strings.TrimSuffix(p.message, inUseFix))
		case p.retry > backOff || p.reason == v1alpha1.StateKubernetesError || time.Since(began) > timeout:
			return p
		default:
			if p.message != lastMessage {
				lastMessage = p.message
				progress(lastMessage)
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(p.retry.after(time.Since(began), resync)):
			}
		}
	}
}

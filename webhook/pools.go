package webhook

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// newPoolGrace is how long after a GPUPool's creation a pod may wait for its Networks to be reserved. That
// takes milliseconds, but `kubectl apply` of a pool and a pod together is faster.
const newPoolGrace = 4 * time.Second

// settledPools returns the pools, after a short wait for any that the provisioner has not seen yet.
func settledPools(ctx context.Context, pools *view[*v1alpha1.GPUPool]) (list []*v1alpha1.GPUPool) {
	isNew := func(p *v1alpha1.GPUPool) bool {
		return p.Status.ObservedGeneration == 0 && time.Since(p.CreationTimestamp.Time) < newPoolGrace
	}
	if list = pools.list(); !slices.ContainsFunc(list, isNew) {
		return list
	}
	// If the wait runs out, the pod is judged by the pools as they are.
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, newPoolGrace, false, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(pools.list(), isNew), nil
	})
	return pools.list()
}

// demand marks a pool when the first pod is wired to it. GKE may yet refuse that pod for its Networks, and
// a refused pod is never stored, so the provisioner could not learn of it otherwise.
type demand struct {
	client client.Writer
	// marked holds, by pool name, the version that was marked, so that a burst of pods writes once.
	marked sync.Map
}

func (d *demand) mark(ctx context.Context, pool *v1alpha1.GPUPool) error {
	if pool.IsDemanded() {
		return nil
	}
	if previous, _ := d.marked.Swap(pool.Name, pool.ResourceVersion); previous == pool.ResourceVersion {
		return nil
	}
	err := d.client.Patch(ctx, pool.DeepCopy(), client.RawPatch(types.MergePatchType, v1alpha1.DemandPatch(time.Now())))
	if err != nil {
		d.marked.Delete(pool.Name)
	}
	return err
}

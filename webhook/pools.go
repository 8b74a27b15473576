package webhook

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/webhook/internal/mirror"
)

// `kubectl apply` of a pod with its pool or Networks is faster than our cache, and than the provisioner's reserving
// of a pool's Networks. Both take milliseconds, so the pod waits for them, up to these times.
const (
	cacheGrace   = 500 * time.Millisecond
	newPoolGrace = 4 * time.Second
	pollInterval = 10 * time.Millisecond
)

// awaitPools waits a little for the named pool, and for any that is new.
func awaitPools(ctx context.Context, pools *mirror.View[*v1alpha1.GPUPool], named string) {
	start := time.Now()
	isNamed := func(p *v1alpha1.GPUPool) bool { return p.Name == named }
	isNew := func(p *v1alpha1.GPUPool) bool {
		return p.Status.ObservedGeneration == 0 && time.Since(p.CreationTimestamp.Time) < newPoolGrace
	}
	for {
		list, waited := pools.List(ungrouped), time.Since(start)
		isAwaited := named != "" && waited < cacheGrace && !slices.ContainsFunc(list, isNamed)
		if waited > newPoolGrace || ctx.Err() != nil || (!isAwaited && !slices.ContainsFunc(list, isNew)) {
			return
		}
		time.Sleep(pollInterval)
	}
}

// demandMarker marks a pool when the first pod is wired to it. GKE may yet refuse that pod for its Networks, and
// a refused pod is never stored, so the provisioner could not learn of it otherwise.
type demandMarker struct {
	client client.Client
	// marked holds, by pool name, the version that was marked, so that a burst of pods writes once.
	marked sync.Map
}

// mark passes over a pod that a quota will refuse, since the API server applies quotas after us.
func (d *demandMarker) mark(ctx context.Context, pool *v1alpha1.GPUPool, namespace string, pod *facts.Pod) error {
	if marked, _ := d.marked.Load(pool.Name); pool.IsDemanded() || marked == pool.ResourceVersion || exceedsQuota(ctx, d.client, namespace, pod) {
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

package provision

import (
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/emulator"
	"github.com/gpudirect/gpudirect/internal/list"
)

func TestNothingIsMadeBeforeTheFinalizerIsStored(t *testing.T) {
	for _, spec := range []string{a4xPool, l4Pool} {
		runInWorld(t, spec, func(w *world) {
			pool := w.create("p", spec)
			w.cloud.Intercept(func(method string) *emulator.Fault {
				if strings.HasSuffix(method, ".insert") || method == createNodePool {
					stored := pool.DeepCopy()
					w.refresh(stored)
					assert.Contains(w, stored.Finalizers, v1alpha1.TeardownFinalizer, method)
					assert.NotEmpty(w, stored.Status.Resources, method)
				}
				return nil
			})
			// The finalizer's own controller never gets a turn.
			for range 3 {
				w.pass(pool)
				w.readyNetworks()
			}
			assert.Equal(w, w.planned(pool), w.inventory())
		})
	}
}

func TestAPoolThatGoesDuringItsFirstPassLeavesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.create("l4", l4Pool)
		w.cloud.Intercept(func(method string) *emulator.Fault {
			if method == "container.operations.list" {
				assert.NoError(w, w.kube.Delete(w.ctx, pool.DeepCopy()))
			}
			return nil
		})
		w.pass(pool)
		assert.Equal(w, "gone", w.state(pool))
		assert.Empty(w, w.inventory())
	})
}

func TestDeletingAPoolWhileItIsBuilt(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.create("high", "machineType: a3-high, provisioning: Eager")
		go w.pass(pool.DeepCopy())
		time.Sleep(50 * time.Millisecond)
		require.Contains(w, w.state(pool), "CreatingNetworks")
		w.edit(pool, "deletionPolicy: Delete")
		_, err := finalizerController{w.kube}.Reconcile(w.ctx, pool)
		require.NoError(w, err)
		require.NoError(w, w.kube.Delete(w.ctx, pool))
		time.Sleep(time.Minute)
		w.awaitState(pool, "gone")
		assert.Empty(w, w.inventory())
	})
}

func TestByDefaultAllIsKeptAndANamesakeTakesItUp(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("mega", "maxNodes: 1000")
		addresses, operations := pool.Status.AddressRange, started(w.cloud.Calls())
		w.delete(pool)
		// It is lazy, and has nothing to wait for.
		pool = w.create("mega", "maxNodes: 1000, deletionPolicy: Delete")
		w.awaitReady(pool)
		assert.Equal(w, addresses, pool.Status.AddressRange)
		assert.Equal(w, operations, started(w.cloud.Calls()))
	})
}

func TestANamesakeWithAnotherSpecReportsAndRemovesWhatWasKept(t *testing.T) {
	for later, want := range map[string]string{
		strings.Replace(a4xPool, "Eager", "Lazy", 1): "False NodesTainted",
		highPool: "False WrongShape",
		l4Pool:   "False WrongShape",
		"machineType: none, deletionPolicy: Delete": "False InvalidSpec",
	} {
		runInWorld(t, later, func(w *world) {
			w.delete(w.built("kept", "machineType: a4x, capacity: Reservation, reservation: r, taints: [{key: team, value: a, effect: NoSchedule}]"))
			pool := w.create("kept", later)
			w.awaitState(pool, want)
			w.delete(pool)
			assert.Empty(w, w.inventory())
		})
	}
}

func TestTeardownNeedsOnlyThePermissionsOfWhatWasBuilt(t *testing.T) {
	denyCompute := func(w *world, kind string) {
		w.cloud.Intercept(func(method string) *emulator.Fault {
			if strings.HasPrefix(method, "compute."+kind) {
				return emulator.PermissionDenied(method)
			}
			return nil
		})
	}
	runInWorld(t, "no Compute Engine", func(w *world) {
		denyCompute(w, "")
		w.delete(w.built("l4", l4Pool))
		assert.Empty(w, w.inventory())
	})
	runInWorld(t, "no policies, and a machine that has left the table", func(w *world) {
		denyCompute(w, "resourcePolicies")
		pool := w.built("high", highPool)
		w.edit(pool, "machineType: none")
		w.delete(pool)
		assert.Empty(w, w.inventory())
	})
	runInWorld(t, "what was built must be seen to go", func(w *world) {
		pool := w.built("a4x", a4xPool)
		require.NoError(w, w.kube.Delete(w.ctx, pool))
		for _, kind := range []string{"resourcePolicies", "networks"} {
			denyCompute(w, kind)
			w.awaitState(pool, "False PermissionDenied", kind)
		}
		w.cloud.Intercept(nil)
		w.awaitState(pool, "gone")
		assert.Empty(w, w.inventory())
	})
	runInWorld(t, "an outage holds a pool that built nothing for only a few minutes", func(w *world) {
		w.fail("container.clusters.get", emulator.ConnectionReset())
		pool := w.create("high", highPool)
		w.step()
		began := time.Now()
		w.delete(pool)
		assert.InDelta(w, 3, time.Since(began).Minutes(), 2)
	})
}

func TestTeardownStopsGrowthFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("l4", l4Pool+", minNodes: 2, maxNodes: 8")
		w.addNode(pool, "busy", "job")
		w.addNode(pool, "idle", "")
		bounds := func() []int32 {
			w.awaitState(pool, "False InUse", "pod default/job runs on node busy")
			time.Sleep(time.Second)
			minimum, maximum := boundsOf(w.nodePool(pool))
			return []int32{minimum, maximum}
		}
		require.NoError(w, w.kube.Delete(w.ctx, pool))
		assert.Equal(w, []int32{0, 2}, bounds())
		require.NoError(w, w.kube.Delete(w.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "idle"}}))
		assert.Equal(w, []int32{0, 1}, bounds())

		require.NoError(w, w.kube.Delete(w.ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "job"}}))
		w.awaitState(pool, "gone")
		assert.Empty(w, w.inventory())
	})
}

func TestOrphans(t *testing.T) {
	inWorld(t, func(w *world) {
		kept, old := w.built("kept", highPool), w.built("old", "machineType: a4x, capacity: Reservation, reservation: r")
		w.cloud.With(func(state *emulator.State) {
			state.VPCs["elsewhere"] = &computepb.Network{Name: new("elsewhere"), Description: new(v1alpha1.OwnerLabel + "=us-central1/sandbox-2/old")}
			state.Cluster.NodePools = append(state.Cluster.NodePools, &containerpb.NodePool{Name: "copy", Config: state.NodePool("gpudirect-old").Config})
		})
		find := func() (found []string, denied []error) {
			orphans, denied, err := FindOrphans(w.ctx, w.kube, w.pools.cloud)
			require.NoError(w, err)
			return list.Map(orphans, func(o Orphan) string { return o.Kind + " " + o.Name }), denied
		}
		remove := func(name string) error { return DeleteOrphans(w.ctx, w.kube, w.pools.cloud, name, func(string) {}) }
		found, _ := find()
		assert.Empty(w, found)

		w.delete(old)
		operations := started(w.cloud.Calls())
		found, _ = find()
		assert.ElementsMatch(w, w.planned(old), found)
		w.fail("compute.resourcePolicies.list", emulator.PermissionDenied("compute.resourcePolicies.list"))
		fewer, denied := find()
		assert.Equal(w, []int{len(found) - 1, 1}, []int{len(fewer), len(denied)})
		require.ErrorContains(w, remove("kept"), "GPUPool kept exists")
		assert.Equal(w, operations, started(w.cloud.Calls()))

		w.addNode(old, "busy", "job")
		require.EqualError(w, remove("old"), "pod default/job runs on node busy; try again once that has ended")
		assert.Equal(w, operations, started(w.cloud.Calls()), "a pool in use is left as it is")
		require.NoError(w, w.kube.Delete(w.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "busy"}}))
		require.NoError(w, remove("old"))
		assert.ElementsMatch(w, append(w.planned(kept), "VPC elsewhere", "node pool copy"), w.inventory())
	})
}

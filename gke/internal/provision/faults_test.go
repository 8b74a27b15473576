package provision

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/emulator"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
)

// crashAt stops the provisioner at its nth call from now, which gets the fault.
func (w *world) crashAt(n int, fault *emulator.Fault) {
	calls := 0
	w.cloud.Intercept(func(string) *emulator.Fault {
		switch calls++; {
		case calls < n:
			return nil
		case calls > n:
			return emulator.ConnectionReset()
		}
		w.stop()
		return fault
	})
}

// restartAfterCall has a new provisioner reach the goal after the nth call, and reports whether there was an nth.
func (w *world) restartAfterCall(n int, fault *emulator.Fault, pool *v1alpha1.GPUPool, goal string) (crashed bool) {
	w.crashAt(n, fault)
	w.until(func() string {
		if crashed = w.ctx.Err() != nil; crashed || strings.HasPrefix(w.state(pool), goal) {
			return ""
		}
		return w.state(pool)
	})
	w.cloud.Intercept(nil)
	w.restart()
	w.awaitState(pool, goal)
	return crashed
}

func TestStoppingAfterEveryCloudCallLeavesNothingDoubledOrOrphaned(t *testing.T) {
	for name, fault := range map[string]*emulator.Fault{"answered": nil, "answer lost": emulator.LostAnswer()} {
		t.Run(name, func(t *testing.T) {
			n := 1
			for more := true; more; n++ {
				inWorld(t, func(w *world) {
					pool := w.create("a4x", a4xPool)
					building := w.restartAfterCall(n, fault, pool, "True Ready")
					require.Equal(w, w.planned(pool), w.inventory(), "after call %d", n)

					require.NoError(w, w.kube.Delete(w.Context(), pool))
					deleting := w.restartAfterCall(n, fault, pool, "gone")
					require.Empty(w, w.inventory(), "after call %d", n)
					for operation, count := range started(w.cloud.Calls()) {
						require.Equal(w, 1, count, "%s, after call %d", operation, n)
					}
					more = building || deleting
				})
				require.Less(t, n, 100, "a pool should not take so many calls")
			}
			t.Logf("stopped at each of %d calls", n-2)
			assert.Greater(t, n, 25)
		})
	}
}

// recovers ends the fault, and sees the pool built as planned and then removed.
func (w *world) recovers(pool *v1alpha1.GPUPool) {
	w.Helper()
	w.cloud.Intercept(nil)
	w.awaitReady(pool)
	assert.Equal(w, w.planned(pool), w.inventory())
	w.delete(pool)
	assert.Empty(w, w.inventory())
}

const createNodePool = "container.nodePools.create"

func TestEachErrorGivesItsConditionAndPasses(t *testing.T) {
	const vpcs, subnets, rules, pools = "compute.networks.insert", "compute.subnetworks.insert", "compute.firewalls.insert", createNodePool
	for _, tt := range []struct {
		method string
		fault  *emulator.Fault
		want   []string
	}{
		{"container.clusters.get", emulator.PermissionDenied("container.clusters.get"), []string{"PermissionDenied", "container.clusters.get", "gpudirect plan"}},
		{"container.clusters.get", emulator.TokenScope(), []string{"TokenScope", "no role mends this", "Workload Identity"}},
		{vpcs, emulator.TokenScope(), []string{"TokenScope"}},
		{vpcs, emulator.NetworkQuota(), []string{"QuotaExceeded", "'NETWORKS'", "raise that quota"}},
		{vpcs, emulator.NetworkQuota().InOperation(), []string{"QuotaExceeded", "'NETWORKS'"}},
		{vpcs, emulator.RateLimit(), []string{"RateLimited"}},
		{vpcs, emulator.TooManyRequests(), []string{"RateLimited"}},
		{vpcs, emulator.ServerError(), []string{"CloudUnavailable"}},
		{vpcs, emulator.ConnectionReset(), []string{"CloudUnavailable"}},
		{subnets, emulator.NotReady(), []string{"ResourceNotReady"}},
		{subnets, emulator.OperationInProgress(), []string{"ResourceNotReady"}},
		{subnets, emulator.RangeClash(), []string{"AddressRangeClash", "addressRange"}},
		{subnets, emulator.RangeClash().InOperation(), []string{"AddressRangeClash"}},
		{rules, emulator.PermissionDenied("compute.networks.updatePolicy"), []string{"PermissionDenied", "compute.networks.updatePolicy"}},
		{pools, emulator.ClusterBusy(), []string{"ClusterBusy", "one change at a time"}},
		{pools, emulator.TooManyOperations(), []string{"ClusterBusy"}},
		{pools, emulator.GPUQuota(), []string{"QuotaExceeded", "regional quota"}},
		{pools, emulator.GPUQuota().InOperation(), []string{"QuotaExceeded", "raise that quota"}},
		{pools, emulator.Stockout(), []string{"Stockout", "another zone"}},
		{pools, emulator.ReservationFull(), []string{"ReservationFull", "used up, or is for another machine type"}},
		{pools, emulator.ReservationFull().InOperation(), []string{"ReservationFull"}},
		{pools, emulator.PermissionDenied("container.clusters.update"), []string{"PermissionDenied", "container.clusters.update"}},
		{pools, emulator.NoActAs(), []string{"PermissionDenied", "service account"}},
		{pools, emulator.BadRequest(), []string{"InvalidRequest"}},
		{pools, emulator.ServerError(), []string{"CloudUnavailable"}},
	} {
		runInWorld(t, tt.method+" "+tt.want[0], func(w *world) {
			w.fail(tt.method, tt.fault)
			pool := w.create("high", highPool)
			w.awaitState(pool, append(tt.want, "False ")...)
			w.recovers(pool)
		})
	}
}

// These go through the real search for credentials, and so need a listener and the real clock.
func TestTheMetadataServersErrors(t *testing.T) {
	for _, tt := range []struct{ method, reason, fix string }{
		{"metadata.get", "UnknownCluster", "set --project-id"},
		{"metadata.token", "NoCredentials", "Workload Identity"},
	} {
		t.Run(tt.reason, func(t *testing.T) {
			google := emulator.Start(emulator.Options{})
			defer google.Close()
			t.Setenv("GCE_METADATA_HOST", google.MetadataHost())
			t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", "")
			t.Setenv("HOME", t.TempDir())
			w := newWorld(t, google)
			w.pools.cloud, w.pools.Resync = nil, 50*time.Millisecond
			w.pools.Cloud = cloud.Config{ComputeEndpoint: google.URL(), ContainerEndpoint: google.URL()}
			w.fail(tt.method, emulator.BadRequest())

			t.Log("a pool that built nothing in Google Cloud goes without a word from it")
			pool := w.create("high", highPool)
			w.awaitState(pool, "False "+tt.reason, tt.fix)
			w.delete(pool)
			assert.Empty(t, w.inventory())

			pool = w.create("high", highPool)
			w.awaitState(pool, "False "+tt.reason)
			w.recovers(pool)
		})
	}
}

func TestAReservationThatIsMissingOrFull(t *testing.T) {
	inWorld(t, func(w *world) {
		reserve := func(left map[string]int32) { w.cloud.With(func(state *emulator.State) { state.Reservations = left }) }
		reserve(map[string]int32{})
		pool := w.create("l4", l4Pool+", capacity: Reservation, reservation: r")
		w.awaitState(pool, "False ReservationNotFound", `reservation "r" not found`, "check the name and block", "compute.reservations.list")
		assert.Equal(w, 5*time.Minute, w.pass(pool))
		reserve(map[string]int32{"r": 0})
		w.awaitState(pool, "False ReservationFull")
		reserve(map[string]int32{"r": 2})
		w.recovers(pool)
	})
}

func TestAnOrganisationPolicyIsNamedWithTheFieldThatMeetsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cloud.With(func(state *emulator.State) {
			state.Constraints = []string{emulator.RestrictNonCMEK, emulator.RequireShieldedVM}
		})
		pool := w.create("l4", l4Pool+", minNodes: 1")
		w.awaitState(pool, "False PolicyViolated", "constraints/gcp.restrictNonCmekServices", "spec.nodes.bootDisk.kmsKey")
		assert.Equal(w, 5*time.Minute, w.pass(pool))
		w.edit(pool, "nodes: {bootDisk: {kmsKey: "+diskKey+"}}")
		w.awaitState(pool, "False PolicyViolated", "constraints/compute.requireShieldedVm", "spec.nodes.secureBoot")
		w.edit(pool, "nodes: {secureBoot: true}")
		w.recovers(pool)
	})
}

func TestAFailedNodePoolIsMadeAgainOnlySoOften(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fail(createNodePool, emulator.GPUQuota().InOperation())
		pool := w.create("l4", l4Pool)
		w.awaitState(pool, "False QuotaExceeded", "has failed too often")
		assert.Equal(w, 4, started(w.cloud.Calls())[createNodePool+" nodePools/gpudirect-l4"])

		w.cloud.Intercept(nil)
		w.cloud.With(func(state *emulator.State) { state.Cluster.NodePools = state.Cluster.NodePools[:1] })
		w.awaitReady(pool)
		assert.Zero(w, pool.Status.Recreations)
	})
}

func TestAnAnnotationRetriesAFailedNodePoolAtOnce(t *testing.T) {
	for _, keepsPool := range []bool{true, false} {
		runInWorld(t, fmt.Sprint("GKE keeps it: ", keepsPool), func(w *world) {
			w.fail(createNodePool, emulator.Stockout())
			pool := w.create("l4", l4Pool)
			w.awaitState(pool, "False Stockout")
			w.cloud.Intercept(nil)
			if !keepsPool {
				w.cloud.With(func(state *emulator.State) { state.Cluster.NodePools = state.Cluster.NodePools[:1] })
			}
			time.Sleep(time.Second)
			w.annotate(pool, v1alpha1.DemandedAnnotation)
			require.Equal(w, 30*time.Minute, w.pass(pool), "a pod's demand is no admin's word")

			w.annotate(pool, "retry")
			asked := time.Now()
			w.awaitReady(pool)
			assert.Less(w, time.Since(asked), time.Minute)
		})
	}
}

func TestAPoolThatWorksStaysReadyThroughTroubles(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("mega", "")
		for _, method := range []string{"container.clusters.get", "compute.subnetworks.list"} {
			w.fail(method, emulator.ServerError())
			w.awaitState(pool, "True CloudUnavailable")
			w.cloud.Intercept(nil)
			w.awaitReady(pool)
		}
		w.nodePool(pool, func(p *containerpb.NodePool) {
			p.Status, p.Conditions = containerpb.NodePool_RUNNING_WITH_ERROR, []*containerpb.StatusCondition{{Message: "[GCE_STOCKOUT]: no more"}}
		})
		w.awaitState(pool, "True Stockout")
	})
}

func TestAnOutageDoesNotOpenAPoolThatCannotBeBuilt(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.create("far", "addressRange: 10.4.0.0/16")
		w.awaitState(pool, "False AddressRangeClash")
		w.fail("container.clusters.get", emulator.ServerError())
		w.step()
		assert.True(w, w.refresh(pool) && pool.IsBlocked(), w.state(pool))
	})
}

func TestANewPoolGetsItsWiringHoweverSlowGoogleIs(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.create("mega", "")
		// The client itself retries a 503 until the call's time is up.
		w.fail("container.clusters.get", emulator.Unavailable())
		go w.pass(pool.DeepCopy())
		time.Sleep(2 * time.Second)
		assert.Contains(w, w.state(pool), "checking the cluster")
		assert.NotNil(w, pool.Status.Wiring)
		time.Sleep(time.Minute)
	})
}

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/gke/emulator"
)

// An A4X pool has every kind of resource.
const a4xPool = "machineType: a4x, capacity: Reservation, reservation: r, provisioning: Eager, deletionPolicy: Delete"

func TestStoppingAfterEveryCloudCallLeavesNothingDoubledOrOrphaned(t *testing.T) {
	s := newGKE(t, sandbox.Options{HelmArgs: noProvisioner})
	// interrupt stops a provisioner at its nth call and has a new one finish. It reports whether there was an nth.
	interrupt := func(n int, fault *emulator.Fault, finished func(context.Context) error) bool {
		ctx, crash := context.WithCancel(t.Context())
		calls := 0
		var crashed atomic.Bool
		s.Cloud.Intercept(func(method string) *emulator.Fault {
			switch {
			case strings.HasPrefix(method, "metadata."):
				return nil
			case crashed.Load():
				// The first provisioner is dead to Google from here, however long it takes to stop.
				time.AfterFunc(0, crash)
				return emulator.ConnectionReset()
			}
			if calls++; calls < n {
				return nil
			}
			crashed.Store(true)
			time.AfterFunc(20*time.Millisecond, crash)
			return fault
		})
		stop := s.provision(ctx, t)
		await(t, "the call or the end", func(poll context.Context) error {
			select {
			case <-ctx.Done():
				return nil
			default:
				return finished(poll)
			}
		})
		stop()
		s.Cloud.Intercept(nil)
		if crashed.Load() {
			stop = s.provision(t.Context(), t)
			await(t, fmt.Sprint("a new provisioner to finish after call ", n), finished)
			stop()
		}
		return crashed.Load()
	}

	for _, fault := range []*emulator.Fault{nil, emulator.LostAnswer()} {
		want := s.planned(t, newPool(t, "a4x", a4xPool))
		n := 1
		for more := true; more; n++ {
			first := len(s.Cloud.Calls())
			pool := s.createPool(t, "a4x", a4xPool)
			building := interrupt(n, fault, func(ctx context.Context) error {
				if err := s.Client.Get(ctx, client.ObjectKeyFromObject(pool), pool); err != nil || pool.IsReady() {
					return err
				}
				return fmt.Errorf("%v", pool.Status.Conditions)
			})
			require.Equal(t, want, s.inventory(t), "after call %d", n)

			require.NoError(t, s.Client.Delete(t.Context(), pool))
			deleting := interrupt(n, fault, func(ctx context.Context) error { return s.isGone(ctx, pool) })
			require.Empty(t, s.inventory(t), "after call %d", n)
			for operation, count := range started(s.Cloud.Calls()[first:]) {
				require.Equal(t, 1, count, "%s, after call %d", operation, n)
			}
			more = building || deleting
			require.Less(t, n, 100, "a pool should not take so many calls")
		}
		t.Logf("stopped at each of %d calls", n-2)
		assert.Greater(t, n, 25)
	}
}

const highPool = "machineType: a3-high, provisioning: Eager, deletionPolicy: Delete"

// recovers ends the fault, and sees the pool built as planned and then removed.
func (s gkeSandbox) recovers(t *testing.T, pool *v1alpha1.GPUPool) {
	t.Helper()
	s.Cloud.Intercept(nil)
	s.awaitReady(t, pool)
	assert.Equal(t, s.planned(t, pool), s.inventory(t))
	s.deletePool(t, pool)
}

func TestEachErrorGivesItsConditionAndPasses(t *testing.T) {
	s := newGKE(t, sandbox.Options{HelmArgs: []string{"--set", "provisioner.resyncInterval=150ms"}})
	const vpcs, subnets, rules, pools = "compute.networks.insert", "compute.subnetworks.insert", "compute.firewalls.insert", "container.nodePools.create"
	for i, tt := range []struct {
		method string
		fault  *emulator.Fault
		want   []string
	}{
		{"container.clusters.get", emulator.PermissionDenied("container.clusters.get"), []string{"PermissionDenied", "container.clusters.get", "gpudirect plan"}},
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
		{pools, emulator.PermissionDenied("container.clusters.update"), []string{"PermissionDenied", "container.clusters.update"}},
		{pools, emulator.NoActAs(), []string{"PermissionDenied", "service account"}},
		{pools, emulator.BadRequest(), []string{"InvalidRequest"}},
		{pools, emulator.ServerError(), []string{"CloudUnavailable"}},
	} {
		t.Run(fmt.Sprint(tt.method, " ", tt.want[0]), func(t *testing.T) {
			s.Cloud.Intercept(failing(tt.method, tt.fault))
			pool := s.createPool(t, fmt.Sprint("p", i), highPool)
			s.awaitState(t, pool, append(tt.want, "False ")...)
			s.recovers(t, pool)
		})
	}
}

func TestEachErrorThatNeedsAFreshProvisionerGivesItsConditionAndPasses(t *testing.T) {
	s := newGKE(t, sandbox.Options{HelmArgs: noProvisioner})
	// A provisioner keeps what the metadata server has once told it.
	for _, tt := range []struct{ method, reason, fix string }{
		{"metadata.get", "UnknownCluster", "set --project-id"},
		{"metadata.token", "NoCredentials", "Workload Identity"},
	} {
		t.Run(tt.method+" "+tt.reason, func(t *testing.T) {
			s.Cloud.Intercept(failing(tt.method, emulator.BadRequest()))
			s.provision(t.Context(), t)
			pool := s.createPool(t, strings.ToLower(tt.reason), highPool)
			s.awaitState(t, pool, "False "+tt.reason, tt.fix)
			s.recovers(t, pool)
		})
	}

	// These leave a failed node pool, which is made again only three times. A provisioner that waits longer than
	// the test would shows the condition and spends none of those, however slow the machine.
	for _, tt := range []struct {
		fault       *emulator.Fault
		reason, fix string
	}{
		{emulator.GPUQuota().InOperation(), "QuotaExceeded", "raise that quota"},
		{emulator.Stockout(), "Stockout", "another zone"},
	} {
		t.Run("a failed node pool "+tt.reason, func(t *testing.T) {
			s.Cloud.Intercept(failing("container.nodePools.create", tt.fault))
			stop := s.provision(t.Context(), t, func(opts *gke.Options) { opts.Resync = 3 * time.Minute })
			pool := s.createPool(t, strings.ToLower(tt.reason), highPool)
			s.awaitState(t, pool, "False "+tt.reason, tt.fix)
			stop()
			s.Cloud.Intercept(nil)
			s.provision(t.Context(), t)
			s.recovers(t, pool)
		})
	}
}

func TestAFailedNodePoolIsMadeAgainOnlySoOften(t *testing.T) {
	s := newGKE(t, sandbox.Options{HelmArgs: impatient})
	s.Cloud.Intercept(failing("container.nodePools.create", emulator.GPUQuota().InOperation()))
	pool := s.createPool(t, "l4", "machineType: g2-standard-4, provisioning: Eager")
	s.awaitState(t, pool, "False QuotaExceeded", "has failed too often")
	assert.Equal(t, 4, started(s.Cloud.Calls())["container.nodePools.create nodePools/gpudirect-l4"])

	s.Cloud.Intercept(nil)
	s.Cloud.With(func(state *emulator.State) { state.Cluster.NodePools = state.Cluster.NodePools[:1] })
	s.awaitReady(t, pool)
	assert.Zero(t, pool.Status.Recreations)
}

func TestAPoolThatWorksStaysReadyThroughTroubles(t *testing.T) {
	s := newGKE(t, sandbox.Options{HelmArgs: impatient})
	pool := s.createPool(t, "mega", "provisioning: Eager")
	s.awaitReady(t, pool)
	for method, reason := range map[string]string{"container.clusters.get": "CloudUnavailable", "compute.subnetworks.list": "CloudUnavailable"} {
		s.Cloud.Intercept(failing(method, emulator.ServerError()))
		s.awaitState(t, pool, "True "+reason)
		s.Cloud.Intercept(nil)
		s.awaitReady(t, pool)
	}
	s.Cloud.With(func(state *emulator.State) {
		nodePool := state.NodePool("gpudirect-mega")
		nodePool.Status = containerpb.NodePool_RUNNING_WITH_ERROR
		nodePool.Conditions = []*containerpb.StatusCondition{{Message: "[GCE_STOCKOUT]: no more"}}
	})
	s.awaitState(t, pool, "True Stockout")
}

func TestNamesakesAreNeverUsedChangedOrDeleted(t *testing.T) {
	s := newGKE(t, sandbox.Options{HelmArgs: impatient})
	var vpc string
	for _, r := range s.plan(t, newPool(t, "high", highPool)).Resources {
		if r.Kind == "VPC" {
			vpc = r.Name
		}
	}
	for what, plant := range map[string]func(){
		"Network high-gpu-2": func() {
			network := &networkv1.Network{ObjectMeta: metav1.ObjectMeta{Name: "high-gpu-2"}, Spec: networkv1.NetworkSpec{Type: networkv1.L3NetworkType}}
			require.NoError(t, s.Client.Create(t.Context(), network))
		},
		vpc: func() { s.Cloud.With(func(state *emulator.State) { state.AddVPC(vpc, 8244, "10.99.0.0/24") }) },
		"node pool gpudirect-high": func() {
			s.Cloud.With(func(state *emulator.State) {
				state.Cluster.NodePools = append(state.Cluster.NodePools, &containerpb.NodePool{Name: "gpudirect-high", Status: containerpb.NodePool_RUNNING})
			})
		},
	} {
		plant()
		theirs := s.inventory(t)
		pool := s.createPool(t, "high", highPool)
		s.awaitState(t, pool, "False NameTaken", what+" exists and lacks this pool's")
		s.deletePool(t, pool)
		require.Equal(t, theirs, s.inventory(t))

		require.NoError(t, s.Client.DeleteAllOf(t.Context(), &networkv1.Network{}))
		s.Cloud.With(func(state *emulator.State) {
			delete(state.VPCs, vpc)
			delete(state.Subnets, vpc)
			state.Cluster.NodePools = state.Cluster.NodePools[:1]
		})
	}

	// https://github.com/GoogleCloudPlatform/container-engine-accelerators/issues/580
	pool := s.createPool(t, "high", highPool)
	s.awaitReady(t, pool)
	s.Cloud.With(func(state *emulator.State) {
		config := state.NodePool("gpudirect-high").NetworkConfig
		config.AdditionalNodeNetworkConfigs = append(config.AdditionalNodeNetworkConfigs, &containerpb.AdditionalNodeNetworkConfig{Subnetwork: "surplus"})
	})
	s.awaitState(t, pool, "False WrongShape", `number of additional NICs is "5", and should be "4"`)
	s.Cloud.With(func(state *emulator.State) { state.VPCs[vpc].Mtu = new(int32(1460)) })
	s.awaitState(t, pool, "False WrongShape", `MTU is "1460", and should be "8244"`)
}

func TestLosingTheLeaseStopsOnlyTheProvisioner(t *testing.T) {
	s := newGKE(t, sandbox.Options{})
	isLeading := func(want bool) func(context.Context) error {
		return func(ctx context.Context) error {
			if scrape, err := s.Server.Metrics(ctx); err != nil || strings.Contains(scrape, "gpudirect_gates_lifted_total") == want {
				return err
			}
			return errors.New("not yet")
		}
	}
	await(t, "the lead", isLeading(true))
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "gpudirect-provisioner"}}
	await(t, "the lease to be taken", func(ctx context.Context) error {
		err := s.Client.Get(ctx, client.ObjectKeyFromObject(lease), lease)
		lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("another"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())}
		return errors.Join(err, s.Client.Update(ctx, lease))
	})
	await(t, "the provisioner to stop", isLeading(false))
	require.NoError(t, s.AwaitWebhook(t.Context()))
	pool := s.createPool(t, "mega", "provisioning: Eager")
	require.ErrorContains(t, s.Client.Create(t.Context(), newPod("default", 8, v1alpha1.PoolAnnotation, "mega")), "whether gpudirect's provisioner is running")
	require.Empty(t, s.Cloud.Calls())

	require.NoError(t, s.Client.Delete(t.Context(), lease))
	s.awaitReady(t, pool)
}

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/gke/emulator"
)

// These count calls to Google Cloud, so they take turns. What needs no API server is tested in gke/internal/provision.
func TestPoolsOnTwoReplicas(t *testing.T) {
	s := newGKE(t, sandbox.Options{Replicas: 2})
	assert.Empty(t, s.Cloud.Calls(), "with no GPUPool, Google Cloud is never called")
	t.Run("five hundred pods build each thing once", s.fiveHundredPods)
	t.Run("every kind of pool is built and runs a pod", s.everyKindOfPool)
	t.Run("losing the lease stops only the provisioner", s.losingTheLease)
}

func (s gkeSandbox) fiveHundredPods(t *testing.T) {
	pool := s.createPool(t, "burst", "")
	s.awaitState(t, pool, "WaitingForPods")
	burst := func(count int, scheduler string) {
		// Other tests share the machine, and a webhook call that times out would fail this one for no fault of ours.
		var creating errgroup.Group
		creating.SetLimit(16)
		for range count {
			pod := labelled(newPod("default", 8, v1alpha1.InjectKey, "auto"), "scheduler", scheduler)
			pod.Spec.SchedulerName = scheduler
			creating.Go(func() error { return s.Client.Create(t.Context(), pod) })
		}
		require.NoError(t, creating.Wait())
	}
	// The networks are built meanwhile, and every pod is gated.
	s.Cloud.Intercept(failing("container.operations.list", emulator.PermissionDenied("container.operations.list")))
	defer s.Cloud.Intercept(nil)
	burst(500, "none")
	s.Cloud.Intercept(nil)
	s.nudge(t, pool)
	s.awaitReady(t, pool)
	await(t, "every gate to lift", func(ctx context.Context) error {
		var pods corev1.PodList
		if err := s.Client.List(ctx, &pods, client.HasLabels{v1alpha1.WaitingForLabel}, client.Limit(1)); err != nil || len(pods.Items) == 0 {
			return err
		}
		return fmt.Errorf("%s is gated", pods.Items[0].Name)
	})
	for _, replica := range s.Replicas {
		assert.Positive(t, metric(t, replica, admissions+`{outcome="wired"`), "each replica took part")
	}
	assert.Equal(t, s.planned(t, pool), s.inventory(t))
	creates := 0
	for _, call := range s.Cloud.Calls() {
		if strings.HasSuffix(call.Method, ".insert") || strings.HasSuffix(call.Method, ".create") {
			creates++
		}
	}
	assert.Equal(t, 3*8+1, creates, "requests to create, refused ones included")

	// A ready pool is checked by the clock, and not by its pods: they come, run and end without a read.
	before := len(s.Cloud.Calls())
	burst(4, corev1.DefaultSchedulerName)
	await(t, "pods to run", func(ctx context.Context) error {
		var pods corev1.PodList
		if err := s.Client.List(ctx, &pods, client.MatchingFields{"status.phase": "Succeeded"}); err != nil || len(pods.Items) == 4 {
			return err
		}
		return fmt.Errorf("%d have", len(pods.Items))
	})
	assert.Len(t, s.Cloud.Calls(), before)
}

func (s gkeSandbox) everyKindOfPool(t *testing.T) {
	const reserved = ", capacity: Reservation, reservation: r"
	kinds := []struct {
		name, spec string
		gpus       int64
	}{
		{"mega", "machineType: a3-megagpu-8g-nolssd", 8},
		{"high", "machineType: a3-highgpu-8g, capacity: Spot, addressRange: 10.200.0.0/22", 8},
		{"edge", "machineType: a3-edgegpu-8g-nolssd, taints: [{key: team, value: a, effect: NoSchedule}]", 8},
		{"ultra", "machineType: a3-ultra, capacity: FlexStart", 8},
		{"a4", "machineType: a4, zone: us-central1-b, capacity: Reservation, reservation: projects/p/reservations/r/reservationBlocks/b", 8},
		{"a4x", "machineType: a4x" + reserved, 4},
		{"dranet", "machineType: a4, dranet: true" + reserved, 8},
		{"max", "machineType: a4x-max, maxNodes: 1" + reserved, 4},
		{"l4", "machineType: g2-standard-24", 1},
		{"t4", "machineType: n1-standard-8, gpusPerNode: 2", 2},
	}
	built, promised := s.cloudInventory(), s.inventory(t)
	for _, kind := range kinds {
		pool := s.createPool(t, kind.name, kind.spec)
		s.awaitState(t, pool, "False WaitingForPods")
		plan := s.plan(t, pool)
		for _, r := range plan.Resources {
			promised = append(promised, r.Kind+" "+r.Name)
		}
		assert.Equal(t, plan.Wiring, *pool.Status.Wiring)
	}
	require.Equal(t, built, s.cloudInventory(), "nothing is built before a pod asks")
	pods := map[string]*corev1.Pod{}
	for _, kind := range kinds {
		pods[kind.name] = newPod("default", kind.gpus, v1alpha1.PoolAnnotation, kind.name)
	}
	// This one names no pool, and selects what Google's guides do.
	pods["dranet"] = newPod("default", 8, v1alpha1.InjectKey, "auto")
	pods["dranet"].Spec.NodeSelector = map[string]string{
		"cloud.google.com/gke-accelerator": "nvidia-b200", "cloud.google.com/reservation-affinity": "specific", "gke.networks.io/accelerator-network-profile": "auto",
	}
	for _, pod := range pods {
		require.NoError(t, s.Client.Create(t.Context(), pod))
	}
	for name, pod := range pods {
		s.awaitPod(t, pod)
		assert.Contains(t, pod.Spec.NodeName, "gke-gpudirect-"+name+"-")
	}
	slices.Sort(promised)
	assert.Equal(t, promised, s.inventory(t))
	assert.Equal(t, "true", s.node(t, pods["dranet"]).Labels[sim.DRANETLabel])
	// The scheduler placed the two DRANET pods, so it found their NICs through this template.
	require.NoError(t, s.Client.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: "gpudirect-rdma-8"}, &resourcev1.ResourceClaimTemplate{}))
}

func (s gkeSandbox) node(t *testing.T, pod *corev1.Pod) (node corev1.Node) {
	require.NoError(t, s.Client.Get(t.Context(), client.ObjectKey{Name: pod.Spec.NodeName}, &node))
	return node
}

func (s gkeSandbox) losingTheLease(t *testing.T) {
	hasLeader := func(want bool) func(context.Context) error {
		return func(ctx context.Context) error {
			leads := false
			for _, replica := range s.Replicas {
				scrape, err := replica.Metrics(ctx)
				if leads = leads || strings.Contains(scrape, "gpudirect_gates_lifted_total"); err != nil {
					return err
				}
			}
			if leads != want {
				return errors.New("not yet")
			}
			return nil
		}
	}
	await(t, "the lead", hasLeader(true))
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "gpudirect-provisioner"}}
	await(t, "the lease to be taken", func(ctx context.Context) error {
		err := s.Client.Get(ctx, client.ObjectKeyFromObject(lease), lease)
		lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("another"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro())}
		return errors.Join(err, s.Client.Update(ctx, lease))
	})
	await(t, "the provisioner to stop", hasLeader(false))
	require.NoError(t, s.AwaitWebhook(t.Context()))
	calls := s.Cloud.Calls()
	pool := s.createPool(t, "late", "machineType: g2-standard-4, provisioning: Eager")
	require.ErrorContains(t, s.Client.Create(t.Context(), newPod("default", 1, v1alpha1.PoolAnnotation, "late")), "whether gpudirect's provisioner is running")
	require.Equal(t, calls, s.Cloud.Calls())

	require.NoError(t, s.Client.Delete(t.Context(), lease))
	s.awaitReady(t, pool)
}

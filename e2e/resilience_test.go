package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
)

// stream creates pods that opt in, 10 a second, and counts how they fare.
type stream struct {
	mu       sync.Mutex
	created  int
	failures []error
	stop     func()
}

func startStream(t *testing.T, s *sandbox.Sandbox) *stream {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	st := &stream{stop: func() { cancel(); running.Wait() }}
	t.Cleanup(st.stop)
	for range 2 {
		running.Go(func() {
			wait.NonSlidingUntilWithContext(ctx, func(context.Context) {
				pod := newPod("default", 8, v1alpha1.InjectKey, "tcpxo")
				pod.Spec.SchedulerName = "none"
				err := s.Client.Create(context.WithoutCancel(ctx), pod)
				st.mu.Lock()
				defer st.mu.Unlock()
				if err == nil {
					st.created++
				} else {
					st.failures = append(st.failures, err)
				}
			}, 200*time.Millisecond)
		})
	}
	return st
}

// take returns the counts since the last call.
func (st *stream) take() (created int, failures []error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	created, failures, st.created, st.failures = st.created, st.failures, 0, nil
	return created, failures
}

// awaitRecovery returns how many pods failed before ten in a row did not.
func (st *stream) awaitRecovery(t *testing.T) (failed int) {
	streak := 0
	await(t, "pods to be admitted again", func(context.Context) error {
		created, failures := st.take()
		if streak, failed = streak+created, failed+len(failures); len(failures) > 0 {
			streak = 0
		}
		if streak < 10 {
			return errors.Join(append(failures, errors.New("too few in a row"))...)
		}
		return nil
	})
	return failed
}

// https://github.com/hashicorp/vault-helm/issues/580
func TestAStreamOfPodsSurvivesRotationRestartsAndCrashes(t *testing.T) {
	t.Parallel() // It is long and mostly waits, so it takes no slot.
	s := gkeSandbox{ownSandbox(t, sandbox.Options{Replicas: 3, Networks: vpcs, ServeArgs: []string{"--ca-lifetime=45s", "--certificate-lifetime=30s"}})}
	const expiry = `gpudirect_certificate_expiry_timestamp_seconds{certificate="`
	pods := startStream(t, s.Sandbox)

	// Each value of the metric is one certificate in use.
	cas, leaves := map[int]bool{}, map[int]bool{}
	observe := func(replica *sandbox.Server) {
		cas[metric(t, replica, expiry+`ca"}`)], leaves[metric(t, replica, expiry+`serving"}`)] = true, true
	}
	for _, replica := range s.Replicas {
		observe(replica)
		require.NoError(t, replica.Terminate())
		require.NoError(t, replica.Wait())
		require.NoError(t, replica.Start(t.Context()))
	}
	var leavesAtThirdCA int
	await(t, "two rotations of the CA, and a certificate from the last", func(context.Context) error {
		if observe(s.Server); len(cas) < 3 {
			leavesAtThirdCA = len(leaves)
		}
		if len(leaves) <= max(leavesAtThirdCA, 2) {
			return fmt.Errorf("there have been %d CAs and %d certificates", len(cas), len(leaves))
		}
		return nil
	})
	created, failures := pods.take()
	require.Empty(t, failures)
	t.Logf("%d pods and no failure, through 3 restarts, %d CAs and %d certificates", created, len(cas), len(leaves))

	var leader *sandbox.Server
	await(t, "a leader", func(ctx context.Context) error {
		for _, replica := range s.Replicas {
			if scrape, _ := replica.Metrics(ctx); strings.Contains(scrape, "gpudirect_gates_lifted_total") {
				leader = replica
				return nil
			}
		}
		return errors.New("no replica runs the provisioner")
	})
	start := time.Now()
	leader.Kill()
	t.Logf("kill -9 of the leader: %d pods failed", pods.awaitRecovery(t))
	s.awaitReady(t, s.createPool(t, "after-kill", "machineType: g2-standard-24, provisioning: Eager"))
	t.Logf("a new leader had built a pool after %.0f s", time.Since(start).Seconds())

	require.NoError(t, s.RestartAPIServer(t.Context()))
	start = time.Now()
	pods.take()
	t.Logf("restart of the API server: %d pods failed once it was ready, within %.1f s", pods.awaitRecovery(t), time.Since(start).Seconds())
	s.awaitReady(t, s.createPool(t, "after-restart", "machineType: g2-standard-48, provisioning: Eager"))
	require.NoError(t, s.Sim.CreateNetworks(t.Context(), 8896, rdmas...))
	awaitWiring(t, s.Sandbox, newPod("default", 8, v1alpha1.MachineTypeAnnotation, "a4"), "stack=rdma")

	pods.stop()
	var stored corev1.PodList
	require.NoError(t, s.Client.List(t.Context(), &stored, client.InNamespace("default")))
	require.Greater(t, len(stored.Items), created)
	for _, pod := range stored.Items {
		assert.True(t, len(sidecars(&pod)) == 1 && strings.Contains(pod.Annotations["networking.gke.io/interfaces"], "vpc8"), pod.Name)
	}
	t.Logf("all %d stored pods are wired", len(stored.Items))
}

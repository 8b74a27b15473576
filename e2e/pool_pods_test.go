package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/gke/emulator"
)

func TestTheFirstPodGetsPastGKEsOwnWebhook(t *testing.T) {
	s := newGKE(t, sandbox.Options{})
	assert.Empty(t, s.Cloud.Calls(), "with no GPUPool, Google Cloud is never called")
	for name, mode := range map[string]sim.WardenMode{"always": sim.AdmitAlways, "if-exists": sim.DenyIfMissing} {
		s.Sim.SetWarden(mode)
		// kubectl sends the pod right behind the pool, before the provisioner has seen it.
		pool, pod := newPool(t, name, "machineType: a3-high"), newPod("default", 8, v1alpha1.PoolAnnotation, name)
		pool.APIVersion, pool.Kind, pod.APIVersion, pod.Kind, pod.Name = v1alpha1.GroupVersion.String(), "GPUPool", "v1", "Pod", name
		_, stderr, err := runProgram(t, s.Sandbox, string(marshal(t, pool))+string(marshal(t, pod)), "kubectl", "create", "-f", "-")
		require.NoError(t, err, stderr)
		s.awaitPod(t, pod)
	}

	s.Sim.SetWarden(sim.DenyUnlessReady)
	pool := s.createPool(t, "if-ready", "")
	s.awaitState(t, pool, "WaitingForPods")
	job := jobOf("train", newPod("default", 8, v1alpha1.InjectKey, "tcpxo"), 2)
	require.NoError(t, s.Client.Create(t.Context(), job))
	assert.Len(t, awaitJob(t, s.Sandbox, "default", "train"), 2)
	s.awaitEvent(t, job, "is not Ready")
}

func TestWhoCanStartAPool(t *testing.T) {
	s := newGKE(t, sandbox.Options{})
	require.NoError(t, s.CreateNamespace(t.Context(), "team", map[string]string{"team": "a"}))
	pool := s.createPool(t, "mega", "namespaceSelector: {matchLabels: {team: a}}")
	s.awaitState(t, pool, "WaitingForPods")

	dryRun := newPod("team", 8, v1alpha1.InjectKey, "auto")
	require.NoError(t, s.Client.Create(t.Context(), dryRun, client.DryRunAll))
	assert.Equal(t, "mega", dryRun.Labels[v1alpha1.WaitingForLabel])
	require.ErrorContains(t, s.Client.Create(t.Context(), newPod("default", 8, v1alpha1.PoolAnnotation, "mega")), "namespaceSelector leaves this namespace out")
	forged := labelled(newPod("default", 8), v1alpha1.WaitingForLabel, "mega")
	forged.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: v1alpha1.ProvisioningGate}}
	require.NoError(t, s.Client.Create(t.Context(), forged))
	s.awaitEvent(t, forged, "PoolNotAllowed")
	require.NoError(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(pool), pool))
	require.False(t, pool.IsDemanded())

	// A gated pod is demand by itself, should the webhook's mark be lost.
	stored := labelled(newPod("team", 8), v1alpha1.WaitingForLabel, "mega")
	stored.Spec.SchedulingGates = forged.Spec.SchedulingGates
	require.NoError(t, s.Client.Create(t.Context(), stored))
	s.awaitReady(t, pool)
}

func TestGatesAndEvents(t *testing.T) {
	s := newGKE(t, sandbox.Options{HelmArgs: impatient})
	s.Cloud.Intercept(failing("compute.networks.insert", emulator.NetworkQuota()))
	gated := func(pool string) *corev1.Pod {
		s.awaitState(t, s.createPool(t, pool, ""), "WaitingForPods")
		pod := newPod("default", 8, v1alpha1.PoolAnnotation, pool)
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/first"}, {Name: "kueue.x-k8s.io/admission"}}
		require.NoError(t, s.Client.Create(t.Context(), pod))
		require.Len(t, pod.Spec.SchedulingGates, 3)
		s.awaitEvent(t, pod, "waiting for GPUPool "+pool+": creating VPC")
		return pod
	}
	awaitRelease := func(pod *corev1.Pod, event string) {
		s.awaitEvent(t, pod, event)
		require.NoError(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		assert.Equal(t, []corev1.PodSchedulingGate{{Name: "example.com/first"}, {Name: "kueue.x-k8s.io/admission"}}, pod.Spec.SchedulingGates)
		assert.NotContains(t, pod.Labels, v1alpha1.WaitingForLabel)
	}
	kept, dropped := gated("kept"), gated("dropped")
	assert.Equal(t, 1, metric(t, s.Server, `gpudirect_gated_pods{pool="kept"}`))
	assert.Zero(t, metric(t, s.Server, `gpudirect_pool_condition{condition="Ready",pool="kept",reason="QuotaExceeded"}`))
	assert.Positive(t, metric(t, s.Server, `gpudirect_cloud_requests_total{method="compute.networks.insert",outcome="QuotaExceeded"}`))
	table, _, err := runProgram(t, s.Sandbox, "", "kubectl", "get", "gpupools", "kept")
	require.NoError(t, err)
	assert.Regexp(t, `kept +a3-mega +us-central1-a +OnDemand +2 +False +QuotaExceeded +Missing`, table)

	s.deletePool(t, &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: "dropped"}})
	awaitRelease(dropped, "PoolDeleted")
	s.Cloud.Intercept(nil)
	awaitRelease(kept, "PoolReady")
	assert.Equal(t, 2, metric(t, s.Server, "gpudirect_gates_lifted_total"))
}

func TestFiveHundredPodsOnTwoReplicasBuildEachThingOnce(t *testing.T) {
	s := newGKE(t, sandbox.Options{Replicas: 2, Cloud: emulator.Options{OperationTime: time.Second}})
	pool := s.createPool(t, "mega", "")
	s.awaitState(t, pool, "WaitingForPods")
	burst := func(count int) {
		var creating sync.WaitGroup
		// Other tests share the machine, and a webhook call that times out would fail this one for no fault of ours.
		slots := make(chan struct{}, 100)
		for range count {
			creating.Go(func() {
				slots <- struct{}{}
				defer func() { <-slots }()
				assert.NoError(t, s.Client.Create(t.Context(), newPod("default", 8, v1alpha1.InjectKey, "auto")))
			})
		}
		creating.Wait()
	}
	burst(500)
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
	burst(50)
	await(t, "pods to run", func(ctx context.Context) error {
		var pods corev1.PodList
		if err := s.Client.List(ctx, &pods, client.MatchingFields{"status.phase": "Succeeded"}); err != nil || len(pods.Items) >= 4 {
			return err
		}
		return fmt.Errorf("%d have", len(pods.Items))
	})
	assert.Len(t, s.Cloud.Calls(), before)
}

func TestTheCommandLineWiresAPodToAPoolInItsInput(t *testing.T) {
	s := newGKE(t, sandbox.Options{})
	pool, pod := s.createPool(t, "a4", "machineType: a4, provisioning: Eager"), newPod("", 8, v1alpha1.InjectKey, "auto")
	s.awaitReady(t, pool)
	file := v1alpha1.GPUPool{TypeMeta: metav1.TypeMeta{Kind: "GPUPool"}, ObjectMeta: metav1.ObjectMeta{Name: pool.Name}, Spec: pool.Spec}
	pod.Kind = "Pod"
	out, stderr, err := runProgram(t, s.Sandbox, string(marshal(t, pod))+string(marshal(t, file)), "gpudirect", "inject", "-f", "-")
	require.NoError(t, err, stderr)
	var offline corev1.Pod
	require.NoError(t, yaml.Unmarshal([]byte(strings.Split(out, "---\n")[0]), &offline))
	pod.Namespace = "default"
	require.NoError(t, s.Client.Create(t.Context(), pod, client.DryRunAll))
	assert.Equal(t, pod.Annotations, offline.Annotations)
	assert.Equal(t, pod.Spec.NodeSelector, offline.Spec.NodeSelector)
	assert.Empty(t, offline.Spec.SchedulingGates)
}

package e2e

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/gke/emulator"
)

func (c team) firstPod() {
	defer c.Sim.SetWarden(sim.DenyIfMissing)
	var pods []*corev1.Pod
	for name, mode := range map[string]sim.WardenMode{"always": sim.AdmitAlways, "if-exists": sim.DenyIfMissing} {
		c.Sim.SetWarden(mode)
		// kubectl sends the pod right behind the pool, before the provisioner has seen it.
		pool, pod := newPool(c.T, name, c.onlyHere()+"machineType: a3-high"), newPod(c.namespace, 8, v1alpha1.PoolAnnotation, name)
		pod.APIVersion, pod.Kind, pod.Name = "v1", "Pod", name
		kubectl(c.T, c.Sandbox, fileOf(c.T, pool)+string(marshal(c.T, pod)), "create", "-f", "-")
		pods = append(pods, pod)
	}

	c.Sim.SetWarden(sim.DenyUnlessReady)
	c.awaitState(c.T, c.pool("if-ready", "machineType: a3-high"), "WaitingForPods")
	job := jobOf("train", newPod(c.namespace, 8, v1alpha1.PoolAnnotation, "if-ready"), 2)
	c.create(job)
	assert.Len(c, awaitJob(c.T, c.Sandbox, c.namespace, "train"), 2)
	c.awaitEvent(c.T, job, "is not Ready")
	for _, pod := range pods {
		c.awaitPod(c.T, pod)
	}
}

func (c team) whoCanStart() {
	pool := c.pool("start", "machineType: g2-standard-4")
	c.awaitState(c.T, pool, "WaitingForPods")

	dryRun := newPod(c.namespace, 1, v1alpha1.PoolAnnotation, "start")
	require.NoError(c, c.Client.Create(c.Context(), dryRun, client.DryRunAll))
	assert.Equal(c, "start", dryRun.Labels[v1alpha1.WaitingForLabel])
	require.ErrorContains(c, c.Client.Create(c.Context(), newPod("default", 1, v1alpha1.PoolAnnotation, "start")), "namespaceSelector leaves this namespace out")
	forged := labelled(newPod("default", 8), v1alpha1.WaitingForLabel, "start")
	forged.Spec.SchedulerName, forged.Spec.SchedulingGates = "none", []corev1.PodSchedulingGate{{Name: v1alpha1.ProvisioningGate}}
	c.create(forged)
	c.awaitEvent(c.T, forged, "PoolNotAllowed")
	c.refresh(pool)
	require.False(c, pool.IsDemanded())

	// A gated pod is demand by itself, should the webhook's mark be lost.
	stored := labelled(newPod(c.namespace, 8), v1alpha1.WaitingForLabel, "start")
	stored.Spec = forged.Spec
	c.create(stored)
	c.awaitReady(c.T, pool)
}

func (c team) gatesAndEvents() {
	c.Cloud.Intercept(failing("compute.networks.insert", emulator.NetworkQuota()))
	defer c.Cloud.Intercept(nil)
	others := []corev1.PodSchedulingGate{{Name: "example.com/first"}, {Name: "kueue.x-k8s.io/admission"}}
	gated := func(name string) (*v1alpha1.GPUPool, *corev1.Pod) {
		pool, pod := c.pool(name, "machineType: a3-high"), newPod(c.namespace, 8, v1alpha1.PoolAnnotation, name)
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, others...)
		c.create(pod)
		require.Len(c, pod.Spec.SchedulingGates, 3)
		c.awaitEvent(c.T, pod, "waiting for GPUPool "+name+": creating VPC")
		return pool, pod
	}
	awaitRelease := func(pod *corev1.Pod, event string) {
		c.awaitEvent(c.T, pod, event)
		c.refresh(pod)
		assert.Equal(c, others, pod.Spec.SchedulingGates)
		assert.NotContains(c, pod.Labels, v1alpha1.WaitingForLabel)
	}
	lifted := metric(c.T, c.Server, "gpudirect_gates_lifted_total")
	kept, waiting := gated("kept")
	dropped, stranded := gated("dropped")
	assert.Equal(c, 1, metric(c.T, c.Server, `gpudirect_gated_pods{pool="kept"}`))
	assert.Zero(c, metric(c.T, c.Server, `gpudirect_pool_condition{condition="Ready",pool="kept",reason="QuotaExceeded"}`))
	assert.Positive(c, metric(c.T, c.Server, `gpudirect_cloud_requests_total{method="compute.networks.insert",outcome="QuotaExceeded"}`))
	table, _, err := runProgram(c.T, c.Sandbox, "", "kubectl", "get", "gpupools", "kept")
	require.NoError(c, err)
	assert.Regexp(c, `kept +a3-high +us-central1-a +OnDemand +2 +False +QuotaExceeded +Missing`, table)

	c.deletePool(c.T, dropped)
	awaitRelease(stranded, "PoolDeleted")
	c.Cloud.Intercept(nil)
	c.nudge(c.T, kept)
	awaitRelease(waiting, "PoolReady")
	assert.Equal(c, lifted+2, metric(c.T, c.Server, "gpudirect_gates_lifted_total"))
}

func (c team) queuedPool() {
	c.awaitReady(c.T, c.pool("queued", "machineType: a3-highgpu-1g, capacity: Queued, provisioning: Eager"))
	// Its nodes come only through a ProvisioningRequest, which the sandbox lacks, so no pod can run.
	pod := newPod(c.namespace, 1, v1alpha1.MachineTypeAnnotation, "a3-highgpu-1g")
	require.NoError(c, c.Client.Create(c.Context(), pod, client.DryRunAll))
	assert.Equal(c, "true", pod.Spec.NodeSelector["cloud.google.com/gke-queued"])
	assert.Contains(c, fmt.Sprint(pod.Spec.Tolerations), "cloud.google.com/gke-queued Equal true NoSchedule")
}

func (c team) commandLine() {
	pool, pod := c.pool("a4x", "machineType: a4x, capacity: Reservation, reservation: r"), newPod("", 4, v1alpha1.InjectKey, "rdma", v1alpha1.PluginAnnotation, "node")
	pod.Kind = "Pod"
	out, stderr, err := runProgram(c.T, c.Sandbox, string(marshal(c.T, pod))+fileOf(c.T, pool), "gpudirect", "inject", "-f", "-")
	require.NoError(c, err, stderr)
	var offline corev1.Pod
	require.NoError(c, yaml.Unmarshal([]byte(strings.Split(out, "---\n")[0]), &offline))
	pod.Namespace = c.namespace
	require.NoError(c, c.Client.Create(c.Context(), pod, client.DryRunAll))
	assert.Equal(c, pod.Annotations, offline.Annotations)
	assert.Equal(c, pod.Spec.NodeSelector, offline.Spec.NodeSelector)
	assert.Empty(c, offline.Spec.SchedulingGates)
}

func (c team) stockout() {
	failScaleUp := func(cause string) {
		c.Cloud.With(func(state *emulator.State) { state.ScaleUpFailures["gpudirect-scarce"] = cause })
	}
	failScaleUp("GCE out of resources")
	pool := c.pool("scarce", "machineType: g2-standard-4")
	c.create(jobOf("train", newPod(c.namespace, 1, v1alpha1.PoolAnnotation, "scarce"), 1))
	c.awaitState(c.T, pool, "True Stockout", `with "GCE out of resources"; the zone is out of this machine`)
	explained(c).says("job/train", 0, "1 pod waits for a node of GPUPool scarce", "Stockout +GKE's autoscaler failed to add a node at 20")
	assert.Equal(c, 1, metric(c.T, c.Server, `gpudirect_pool_condition{condition="ScaleUpFailed",pool="scarce",reason="Stockout"}`))

	failScaleUp("")
	c.awaitReady(c.T, pool)
	assert.Nil(c, meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ScaleUpFailedCondition))

	c.Log("the autoscaler's own status tells too")
	pool = c.pool("backoff", "machineType: g2-standard-8, provisioning: Eager")
	c.awaitReady(c.T, pool)
	status := &corev1.ConfigMap{Data: map[string]string{"status": fmt.Sprintf(
		"nodeGroups: [{name: %s, scaleUp: {status: Backoff, backoffInfo: {errorCode: QUOTA_EXCEEDED}}}]", pool.Status.NodePool.InstanceGroups[0])}}
	status.Namespace, status.Name = "kube-system", "cluster-autoscaler-status"
	c.create(status)
	c.awaitState(c.T, pool, "True QuotaExceeded")
}

// awaitRelease waits for a pod to lose its gates.
func (c team) awaitRelease(pod *corev1.Pod) {
	c.Helper()
	await(c, "the gate of "+pod.Name+" to lift", func(ctx context.Context) error {
		if err := c.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod); err != nil || len(pod.Spec.SchedulingGates) == 0 {
			return err
		}
		return fmt.Errorf("it has %v", pod.Spec.SchedulingGates)
	})
}

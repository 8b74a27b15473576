package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/gke/emulator"
)

// team is one test's part of a cluster: a namespace, and pools that serve only that.
type team struct {
	*testing.T
	gkeSandbox
	namespace string
}

func TestPoolsInOneCluster(t *testing.T) {
	// With this resync, work under way is polled every 50 ms, and a pool at rest costs little.
	s := newGKE(t, sandbox.Options{HelmArgs: []string{"--set", "provisioner.resyncInterval=15s",
		"--set", "legacy.createNetworks=true,legacy.createNodePool=true,legacy.machineType=a3-high,provisioner.projectId=" + emulator.Project}})
	s.Cloud.With(func(state *emulator.State) { state.Reservations = map[string]int32{} })
	alone := func(name string, test func(team)) {
		t.Run(name, func(t *testing.T) { test(team{t, s, newNamespace(t, s.Sandbox, "")}) })
	}
	// All at once, they would keep the API server too busy to call a webhook in time.
	turns := make(chan struct{}, 3)
	beside := func(name string, test func(team)) {
		alone(name, func(c team) { parallel(c.T, turns); test(c) })
	}
	alone("the flags of Google's webhook declare an eager pool", team.legacyFlags)
	alone("the first pod gets past GKE's own webhook", team.firstPod)
	alone("gates and events", team.gatesAndEvents)
	alone("installer health is reported and holds no pod", team.installerHealth)
	alone("an unreadable pool harms only itself", team.unreadablePool)
	beside("a pool's life", team.life)
	beside("a pool on another's networks", team.borrowedNetworks)
	beside("who can start a pool", team.whoCanStart)
	beside("a queued pool", team.queuedPool)
	beside("the command line wires a pod to a pool in its input", team.commandLine)
	beside("a second pool refuses nobody", team.secondPool)
	beside("a pool that cannot be built takes only pods that name it", team.blockedPool)
	beside("a pod that loses its label is released", team.lostLabel)
	beside("a gate patch that is refused is reported", team.refusedPatch)
	beside("a job is spoken to once", team.oneVoice)
	beside("replace and delete leave nothing behind", team.replaceAndDelete)
	beside("a new pool of the same name leaves nothing behind", team.namesake)
	beside("orphans are listed, and deleted when asked", team.orphans)
	beside("a pool that is being deleted is closed and does not grow", team.closing)
	beside("a pod that a quota refuses builds nothing", team.quota)
	beside("a lazy pool whose name is taken says so", team.nameTaken)
	beside("a stockout shows in the status and in explain", team.stockout)
}

// pool returns one that the provisioner has seen.
func (c team) pool(name, spec string) *v1alpha1.GPUPool {
	c.Helper()
	pool := c.createPool(c.T, name, c.onlyHere()+spec)
	c.awaitState(c.T, pool)
	return pool
}

func (c team) onlyHere() string {
	return "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: " + c.namespace + "}}, "
}

// stuck returns a lazy L4 pool whose reservation is full until unstick.
func (c team) stuck(name string) *v1alpha1.GPUPool {
	c.Cloud.With(func(state *emulator.State) { state.Reservations[name] = 0 })
	return c.pool(name, "machineType: g2-standard-4, capacity: Reservation, reservation: "+name)
}

func (c team) unstick(pool *v1alpha1.GPUPool) {
	c.Cloud.With(func(state *emulator.State) { state.Reservations[pool.Name] = 10 })
	c.nudge(c.T, pool)
	c.awaitReady(c.T, pool)
}

func (c team) create(objects ...client.Object) {
	c.Helper()
	for _, object := range objects {
		require.NoError(c, c.Client.Create(c.Context(), object))
	}
}

func (c team) refresh(object client.Object) {
	c.Helper()
	require.NoError(c, c.Client.Get(c.Context(), client.ObjectKeyFromObject(object), object))
}

// running returns a pod that is on one of a pool's nodes, and does not end.
func (c team) running(pool *v1alpha1.GPUPool) *corev1.Pod {
	pod := newPod(c.namespace, int64(pool.Status.Wiring.GPUs), v1alpha1.PoolAnnotation, pool.Name)
	pod.Spec.RestartPolicy = corev1.RestartPolicyAlways
	c.create(pod)
	c.awaitEvent(c.T, pod, "Scheduled")
	return pod
}

func (c team) awaitGone(object client.Object) {
	c.Helper()
	await(c, object.GetName()+" to go", func(ctx context.Context) error { return c.isGone(ctx, object) })
}

func (c team) legacyFlags() {
	pool := &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: "a3-high"}}
	c.awaitReady(c.T, pool)
	assert.Equal(c, v1alpha1.GPUPoolSpec{
		MachineType: "a3-highgpu-8g", Zone: "us-central1-b", MaxNodes: 4, Provisioning: "Eager", Capacity: "Spot", DeletionPolicy: "Retain",
	}, pool.Spec)
	assert.Equal(c, c.planned(c.T, pool), c.inventory(c.T))
	pod := labelled(newPod(c.namespace, 8), v1alpha1.LegacyInjectLabel, "tcpx")
	c.create(pod)
	c.awaitPod(c.T, pod)

	c.Log("with no pool, a pod gets that webhook's Networks where they exist")
	require.NoError(c, c.patchSpec(c.T, pool, "deletionPolicy: Delete"))
	c.deletePool(c.T, pool)
	require.NoError(c, c.Sim.CreateNetworks(c.Context(), 1460, "vpc-1", "vpc-2", "vpc-3", "vpc-4"))
	await(c, "a pod to get them", func(ctx context.Context) error {
		return c.Client.Create(ctx, labelled(newPod(c.namespace, 8), v1alpha1.LegacyInjectLabel, "tcpx"), client.DryRunAll)
	})
	pool = c.pool("old", "machineType: a3-high, provisioning: Eager, deletionPolicy: Delete, networks: [vpc-1, vpc-2, vpc-3, vpc-4]")
	c.awaitState(c.T, pool, "True LowMTU")
	pod = labelled(newPod(c.namespace, 8), v1alpha1.LegacyInjectLabel, "tcpx")
	c.create(pod)
	c.awaitPod(c.T, pod)
	c.deletePool(c.T, pool)
	assert.Subset(c, c.inventory(c.T), []string{"Network vpc-1", "VPC vpc-1"}, "they are not the pool's to delete")
	kubectl(c.T, c.Sandbox, "", "delete", "networks,gkenetworkparamsets", "--all", "--wait=false")
}

func (c team) life() {
	pool := c.pool("life", "machineType: a3-high, provisioning: Eager, deletionPolicy: Delete")
	c.awaitReady(c.T, pool)
	built := c.inventoryOf(c.T, pool)
	require.Equal(c, c.planned(c.T, pool), built)

	c.Log("maxNodes is applied, and what cannot change is refused")
	require.NoError(c, c.patchSpec(c.T, pool, "maxNodes: 1000"))
	c.awaitReady(c.T, pool)
	c.Cloud.With(func(state *emulator.State) {
		assert.EqualValues(c, 1000, state.NodePool("gpudirect-life").Autoscaling.TotalMaxNodeCount)
	})
	require.ErrorContains(c, c.patchSpec(c.T, pool, "maxNodes: 1020"), "above status.nodeLimit")
	for _, change := range []string{
		"machineType: a4", "zone: us-central1-b", "gpusPerNode: 8", "capacity: Spot", "networks: [a]", "networksOnly: true",
		"addressRange: 10.0.0.0/16", "serviceAccount: a@b", "taints: [{key: a, effect: NoSchedule}]", "nodes: {secureBoot: true}",
	} {
		require.ErrorContains(c, c.patchSpec(c.T, pool, change), "cannot change", change)
	}
	require.NoError(c, c.patchSpec(c.T, c.pool("unbuilt", "machineType: g2-standard-4"), "nodes: {secureBoot: true}"))

	c.Log("a deleted Network is made again")
	network := &networkv1.Network{ObjectMeta: metav1.ObjectMeta{Name: "life-gpu-3"}}
	require.NoError(c, c.Client.Delete(c.Context(), network))
	await(c, "it to come back", func(ctx context.Context) error {
		return c.Client.Get(ctx, client.ObjectKeyFromObject(network), network)
	})
	c.awaitReady(c.T, pool)

	c.Log("deletion waits for a running pod, and not for a DaemonSet's")
	agent := sim.DeviceInjector()
	agent.Namespace, agent.Spec.Template.Spec.NodeSelector = c.namespace, pool.Status.Wiring.NodeSelector
	c.create(agent)
	pod := c.running(pool)
	c.awaitEvent(c.T, agent, "SuccessfulCreate")
	require.NoError(c, c.Client.Delete(c.Context(), pool))
	c.awaitState(c.T, pool, "False InUse", "pod "+c.namespace+"/"+pod.Name)
	require.Equal(c, built, c.inventoryOf(c.T, pool))
	require.ErrorContains(c, c.Client.Create(c.Context(), newPod(c.namespace, 8, v1alpha1.PoolAnnotation, "life")), "is being deleted")
	require.NoError(c, c.Client.Delete(c.Context(), pod))
	c.awaitGone(pool)
	assert.Empty(c, c.inventoryOf(c.T, pool))
}

func (c team) borrowedNetworks() {
	owner := c.pool("nets", "machineType: a3-high, networksOnly: true, provisioning: Eager, addressRange: 10.9.0.0/26")
	c.awaitReady(c.T, owner)
	user := c.pool("user", "machineType: a3-high, networks: [nets-gpu-1, nets-gpu-2, nets-gpu-3, nets-gpu-4]")
	c.awaitState(c.T, user, "WaitingForPods")
	pod := newPod(c.namespace, 8, v1alpha1.PoolAnnotation, "user")
	c.create(pod)
	c.awaitPod(c.T, pod)
	assert.Equal(c, []string{"node pool gpudirect-user"}, c.inventoryOf(c.T, user))
	assert.NotContains(c, strings.Join(c.inventoryOf(c.T, owner), "\n"), "node pool")
	// Each /28 holds eleven nodes.
	require.ErrorContains(c, c.patchSpec(c.T, user, "maxNodes: 12"), "above status.nodeLimit")
}

// https://github.com/GoogleCloudPlatform/container-engine-accelerators/pull/562
func (c team) installerHealth() {
	const healthy = v1alpha1.InstallersHealthyCondition
	pool := c.pool("mega", "")
	c.awaitCondition(c.T, pool, healthy, "False Missing", "nccl-tcpxo-installer")

	elsewhere, injector := sim.TCPXOInstaller(), sim.DeviceInjector()
	elsewhere.Namespace, elsewhere.Spec.Template.Spec.NodeSelector = "default", map[string]string{"cloud.google.com/gke-accelerator": "nvidia-l4"}
	// No node has room for this, so its pods never start.
	injector.Spec.Template.Spec.Containers[0].Resources = newPod("", 99).Spec.Containers[0].Resources
	c.create(elsewhere, injector)
	c.awaitCondition(c.T, c.pool("plain", "machineType: g2-standard-4"), healthy, "True NotNeeded")
	c.awaitCondition(c.T, pool, healthy, "False Missing", "nccl-tcpxo-installer")
	c.create(sim.TCPXOInstaller())
	c.awaitCondition(c.T, pool, healthy, "True Healthy")

	pod := newPod(c.namespace, 8, v1alpha1.InjectKey, "tcpxo")
	c.create(pod)
	c.awaitCondition(c.T, pool, healthy, "False Unhealthy", "device-injector has 0 of ")
	c.awaitPod(c.T, pod)
	for _, daemonSet := range []client.Object{elsewhere, injector} {
		require.NoError(c, c.Client.Delete(c.Context(), daemonSet))
	}
}

func (c team) orphans() {
	cleanup := func(args ...string) (stdout string, _ error) {
		stdout, stderr, err := runProgram(c.T, c.Sandbox, "", "gpudirect",
			slices.Concat([]string{"cleanup", "--orphans", "--compute-endpoint", c.Cloud.URL(), "--container-endpoint", c.Cloud.URL()}, args)...)
		if err != nil {
			err = fmt.Errorf("%w: %s", err, stderr)
		}
		return stdout, err
	}
	pool := c.pool("left", "machineType: g2-standard-4, provisioning: Eager")
	c.awaitReady(c.T, pool)
	_, err := cleanup("--pool", "left", "--delete")
	require.ErrorContains(c, err, `no GPUPool "left" has left anything behind`)

	c.deletePool(c.T, pool)
	for _, args := range [][]string{nil, {"--pool", "left", "--delete", "--dry-run"}} {
		listed, err := cleanup(args...)
		require.NoError(c, err)
		assert.Regexp(c, `\nleft +node pool +gpudirect-left\n`, listed)
		assert.NotContains(c, listed, "mega")
	}
	require.Len(c, c.inventoryOf(c.T, pool), 1)
	_, err = cleanup("--pool", "left", "--delete")
	require.NoError(c, err)
	assert.Empty(c, c.inventoryOf(c.T, pool))
}

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

var withKueue = flag.Bool("kueue", false, "run the tests that need the real Kueue and JobSet controllers")

// kubectl runs it on a manifest, and fails the test if it fails.
func kubectl(t *testing.T, s *sandbox.Sandbox, manifest string, args ...string) string {
	t.Helper()
	out, stderr, err := runProgram(t, s, manifest, "kubectl", args...)
	require.NoError(t, err, stderr)
	return out
}

func example(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "manifests", "examples", name))
	require.NoError(t, err)
	return string(text)
}

func TestOperatorsWorkloads(t *testing.T) {
	s := newGKE(t, sandbox.Options{HelmArgs: impatient})
	// The server is running by now, so it has to notice that Kueue has come.
	require.NoError(t, s.InstallCRDs(t.Context(), "kueue.x-k8s.io_workloads", "kueue.x-k8s.io_resourceflavors", "kueue.x-k8s.io_clusterqueues",
		"kueue.x-k8s.io_localqueues", "kueue.x-k8s.io_topologies", "jobset.x-k8s.io_jobsets", "leaderworkerset.x-k8s.io_leaderworkersets", "ray.io_rayclusters",
		"kubeflow.org_mpijobs", "kubeflow.org_pytorchjobs", "trainer.kubeflow.org_trainingruntimes"))
	kubectl(t, s.Sandbox, sandbox.LooseCRD("resource.nvidia.com", "v1beta1", "ComputeDomain", "computedomains"), "create", "-f", "-")
	require.NoError(t, s.InstallCRD(t.Context(), sandbox.ClassCRD))
	kubectl(t, s.Sandbox, sandbox.LooseCRD("batch.volcano.sh", "v1alpha1", "Job", "jobs"), "create", "-f", "-")
	kubectl(t, s.Sandbox, "", "wait", "--for=condition=Established", "crd", "computedomains.resource.nvidia.com", "jobs.batch.volcano.sh")

	t.Run("every example is injected and accepted", func(t *testing.T) {
		files, err := filepath.Glob("../manifests/examples/*.yaml")
		require.NoError(t, err)
		files = slices.DeleteFunc(files, func(file string) bool { return !strings.Contains(example(t, filepath.Base(file)), "\nkind: ") })
		require.GreaterOrEqual(t, len(files), 7)
		for _, file := range append(files, "../cmd/gpudirect/testdata/operators.yaml") {
			wired, stderr, err := runProgram(t, s.Sandbox, "", "gpudirect", "inject", "-f", strings.TrimPrefix(file, "../"))
			require.NoError(t, err, stderr)
			// One example has pods for the exporter to show, and one is wired by hand. They do not opt in.
			optsIn := strings.Contains(wired, "containers:") && !slices.Contains([]string{"gpu-pods.yaml", "hand-wired.yaml"}, filepath.Base(file))
			assert.Equal(t, optsIn, strings.Contains(wired, v1alpha1.InjectedAnnotation), file)
			assert.Contains(t, kubectl(t, s.Sandbox, wired, "create", "--dry-run=server", "--validate=strict", "-f", "-"), "created", file)
		}
	})

	t.Run("a pending Workload is demand", func(t *testing.T) {
		spot, onDemand, high := s.createPool(t, "spot", "capacity: Spot"), s.createPool(t, "mega", "priority: 1"), s.createPool(t, "high", "machineType: a3-high")
		for _, pool := range []*v1alpha1.GPUPool{spot, onDemand, high} {
			s.awaitState(t, pool, "WaitingForPods")
		}
		submit := func(name, spec, mode string) {
			pod := newPod("", 8, v1alpha1.InjectKey, mode)
			kubectl(t, s.Sandbox, fmt.Sprintf(`{"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": {"name": %q}, "spec": {%s, "podSets": [{"name": "main", "template": %s}]}}`,
				name, spec, marshal(t, corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: pod.Annotations}, Spec: pod.Spec})), "create", "-f", "-")
		}
		kubectl(t, s.Sandbox, strings.NewReplacer("gpudirect-mega", "by-hand", "nvidia-h100-mega-80gb", "nvidia-h100-80gb", "a3-megagpu-8g", "a3-highgpu-8g").
			Replace(strings.Join(strings.Split(example(t, "jobset-kueue.yaml"), "---\n")[1:4], "---\n")), "create", "-f", "-")
		submit("a-inactive", `"active": false`, "tcpx")
		submit("a-queue-for-other-nodes", `"queueName": "training"`, "tcpx")
		// Until it has its flavor, it would start the pool of the higher priority.
		submit("b-either-pool", `"active": false`, "tcpxo")
		flavors, _, err := runProgram(t, s.Sandbox, "{kind: GPUPool, metadata: {name: spot}, spec: "+string(marshal(t, spot.Spec))+"}", "gpudirect", "plan", "-f", "-", "--resource-flavor")
		require.NoError(t, err)
		kubectl(t, s.Sandbox, flavors, "create", "-f", "-")
		kubectl(t, s.Sandbox, "", "patch", "workloads.kueue.x-k8s.io", "b-either-pool", "--subresource=status", "--type=merge", "-p",
			`{"status": {"admission": {"clusterQueue": "q", "podSetAssignments": [{"name": "main", "flavors": {"nvidia.com/gpu": "spot"}}]}}}`)
		kubectl(t, s.Sandbox, "", "patch", "workloads.kueue.x-k8s.io", "b-either-pool", "--type=merge", "-p", `{"spec": {"active": true}}`)
		s.awaitReady(t, spot)
		s.awaitState(t, onDemand, "WaitingForPods")
		s.awaitState(t, high, "WaitingForPods")

		submit("c-one-pool", `"active": true`, "tcpx")
		s.awaitReady(t, high)
	})

	t.Run("so is one whose GPUs are claimed", func(t *testing.T) {
		pool, namespace := s.createPool(t, "l4", "machineType: g2-standard-96"), newNamespace(t, s.Sandbox, "auto")
		s.awaitState(t, pool, "WaitingForPods")
		kubectl(t, s.Sandbox, gpuClaimTemplate+flavorFor("l4", "cloud.google.com/gke-nodepool: gpudirect-l4")+queueFor(namespace, []string{"claimed-gpus"}, "l4")+
			"---\n{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {name: w}, spec: {queueName: q, podSets: [{name: main, template: {spec: {"+claimedGPUs+"}}}]}}",
			"create", "-n", namespace, "-f", "-")
		s.awaitReady(t, pool)
	})

	t.Run("a StatefulSet's pod is wired for the flavor that it awaits", func(t *testing.T) {
		namespace := newNamespace(t, s.Sandbox, "")
		kubectl(t, s.Sandbox, flavorFor("a4", "cloud.google.com/gke-accelerator: nvidia-b200")+queueFor(namespace, []string{"nvidia.com/gpu"}, "a4")+
			queuedStatefulSet(namespace, "kueue.x-k8s.io/pod-suspending-parent: statefulset, gpudirect.dev/dranet: 'true'"), "create", "-f", "-")
		var pod corev1.Pod
		await(t, "its pod", func(ctx context.Context) error {
			return s.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "s-0"}, &pod)
		})
		assert.Equal(t, "nvidia-b200", pod.Spec.NodeSelector["cloud.google.com/gke-accelerator"])
	})
}

// https://github.com/kubernetes-sigs/kueue/issues/13046
func TestAParentsTemplateIsNeverChanged(t *testing.T) {
	namespace := newNamespace(t, shared, "tcpxo")
	job := jobOf("queued", newPod(namespace, 8, v1alpha1.InjectKey, "tcpxo"), 1)
	job.Labels, job.Spec.Suspend = map[string]string{"kueue.x-k8s.io/prebuilt-workload-name": "w", v1alpha1.InjectKey: "tcpxo"}, new(true)
	require.NoError(t, shared.Client.Create(t.Context(), job))
	require.NoError(t, shared.Client.Patch(t.Context(), job, client.RawPatch("application/merge-patch+json", []byte(`{"spec": {"suspend": false}}`))))
	assert.Len(t, sidecars(&awaitJob(t, shared, namespace, job.Name)[0]), 1)
	require.NoError(t, shared.Client.Get(t.Context(), client.ObjectKeyFromObject(job), job))
	assert.Empty(t, job.Spec.Template.Spec.InitContainers)
	assert.Len(t, job.Spec.Template.Annotations, 1)
}

func TestKueueAdmitsAJobSetToALazyPool(t *testing.T) {
	if !*withKueue {
		t.Skip("`make test-kueue` runs this")
	}
	s := newGKE(t, sandbox.Options{HelmArgs: impatient, Objects: []client.Object{sim.TCPXOInstaller(), sim.DeviceInjector()}})
	require.NoError(t, s.StartKueue(t.Context(), ""))
	kubectl(t, s.Sandbox, example(t, "gpupool.yaml"), "apply", "-f", "-")
	pool := &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: "mega"}}
	s.awaitState(t, pool, "WaitingForPods")

	// With no quota there are no pods, so only the Workload can start the pool.
	manifest := example(t, "jobset-kueue.yaml")
	await(t, "Kueue's webhooks", func(context.Context) error {
		_, stderr, err := runProgram(t, s.Sandbox, strings.Replace(manifest, "nominalQuota: 128", "nominalQuota: 0", 1), "kubectl", "apply", "-f", "-")
		if err != nil {
			return errors.New(stderr)
		}
		return nil
	})
	s.awaitReady(t, pool)
	var pods corev1.PodList
	require.NoError(t, s.Client.List(t.Context(), &pods, client.InNamespace("default")))
	require.Empty(t, pods.Items)
	assert.Equal(t, "passed", runCheck(t, s.Sandbox, manifest, "-f", "-").statusOf("queue"))

	kubectl(t, s.Sandbox, strings.Split(manifest, "---\n")[2], "apply", "-f", "-")
	kubectl(t, s.Sandbox, "", "wait", "--for=condition=Completed", "jobset/train", "--timeout=2m")
	require.NoError(t, s.Client.List(t.Context(), &pods, client.MatchingLabels{batchv1.JobNameLabel: "train-workers-0"}))
	require.Len(t, pods.Items, 2)
	for _, pod := range pods.Items {
		assert.Equal(t, "workers", pod.Labels["kueue.x-k8s.io/podset"])
		assert.Equal(t, "machine=a3-megagpu-8g,stack=tcpxo,release=v1.0.15,pool=mega", pod.Annotations[v1alpha1.InjectedAnnotation])
		assert.Contains(t, pod.Spec.NodeName, "gke-gpudirect-mega-")
	}
}

package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

const admissions = "gpudirect_admissions_total"

func TestEachWayToOptInWiresEachStack(t *testing.T) {
	plain := newNamespace(t, shared, "")
	for _, stack := range []struct {
		mode, machine, pool, variable string
		gpus                          int64
	}{
		{"tcpx", "a3-highgpu-8g", "high", "NCCL_GPUDIRECTTCPX_SOCKET_IFNAME", 8},
		{"tcpxo", "a3-megagpu-8g", "mega", "NCCL_FASTRAK_IFNAME", 8},
		{"rdma", "a3-ultragpu-8g", "ultra", "NCCL_IB_TC", 8},
		{"rdma", "a4x-highgpu-4g", "a4x", "NCCL_PXN_C2C", 4},
	} {
		onPool := func(pod *corev1.Pod) *corev1.Pod {
			pod.Spec.NodeSelector = map[string]string{"cloud.google.com/gke-nodepool": stack.pool}
			return pod
		}
		for way, pod := range map[string]*corev1.Pod{
			"annotation":      newPod(plain, stack.gpus, v1alpha1.InjectKey, " "+strings.ToUpper(stack.mode)),
			"label":           labelled(newPod(plain, stack.gpus), v1alpha1.InjectKey, stack.mode),
			"legacy label":    labelled(newPod(plain, stack.gpus), v1alpha1.LegacyInjectLabel, stack.mode),
			"machine type":    newPod(plain, stack.gpus, v1alpha1.MachineTypeAnnotation, stack.machine),
			"auto":            onPool(newPod(plain, stack.gpus, v1alpha1.InjectKey, "auto")),
			"namespace":       newPod(newNamespace(t, shared, stack.mode), stack.gpus),
			"namespace, true": onPool(newPod(newNamespace(t, shared, "true"), stack.gpus)),
		} {
			t.Run(stack.machine+" by "+way, func(t *testing.T) {
				require.NoError(t, shared.Client.Create(t.Context(), pod, client.DryRunAll))
				assert.Contains(t, pod.Annotations[v1alpha1.InjectedAnnotation], "machine="+stack.machine+",stack="+stack.mode+",")
				assert.Contains(t, pod.Annotations["networking.gke.io/interfaces"], "eth4")
				assert.True(t, slices.ContainsFunc(pod.Spec.Containers[0].Env, func(e corev1.EnvVar) bool { return e.Name == stack.variable }))
				assert.Equal(t, stack.mode != "rdma", slices.Contains(sidecars(pod), stack.mode+"-daemon"))
			})
		}
	}
	assert.Positive(t, metric(t, shared.Server, admissions+`{outcome="wired",stack="rdma"}`))
	assert.Equal(t, metric(t, shared.Server, admissions), metric(t, shared.Server, "gpudirect_admission_duration_seconds_count"))
}

func TestJobsLandOnTheirMachinesAndFinish(t *testing.T) {
	namespace := newNamespace(t, shared, "")
	pods := map[string]*corev1.Pod{
		"high-0":  newPod(namespace, 8, v1alpha1.InjectKey, "tcpx"),
		"mega-0":  newPod(namespace, 8, v1alpha1.InjectKey, "tcpxo"),
		"ultra-0": newPod(namespace, 8, v1alpha1.InjectKey, "rdma"),
		"a4x-0":   newPod(namespace, 4, v1alpha1.InjectKey, "rdma"),
		"l4-0":    newPod(namespace, 1, v1alpha1.MachineTypeAnnotation, "g2-standard-24"),
	}
	for node, pod := range pods {
		require.NoError(t, shared.Client.Create(t.Context(), jobOf(node, pod, 1)))
	}
	for node := range pods {
		assert.Equal(t, node, awaitJob(t, shared, namespace, node)[0].Spec.NodeName)
	}
}

func jobOf(name string, pod *corev1.Pod, count int32) *batchv1.Job {
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}, Spec: batchv1.JobSpec{
		Completions: &count, Parallelism: &count,
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec},
	}}
}

// awaitJob returns a Job's pods once it is complete.
func awaitJob(t *testing.T, s *sandbox.Sandbox, namespace, name string) []corev1.Pod {
	t.Helper()
	await(t, "Job "+name, func(ctx context.Context) error {
		var job batchv1.Job
		if err := s.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &job); err != nil || job.Status.CompletionTime != nil {
			return err
		}
		return fmt.Errorf("its status is %+v", job.Status)
	})
	var pods corev1.PodList
	require.NoError(t, s.Client.List(t.Context(), &pods, client.InNamespace(namespace), client.MatchingLabels{batchv1.JobNameLabel: name}))
	return pods.Items
}

// bystanders returns pods that must never reach the webhook.
func bystanders(t *testing.T, s *sandbox.Sandbox) map[string]*corev1.Pod {
	plain, optedIn := newNamespace(t, s, ""), newNamespace(t, s, "tcpxo")
	require.NoError(t, s.CreateNamespace(t.Context(), "kube-system", nil))
	zero := newPod(optedIn, 0)
	zero.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("0"), "cpu": resource.MustParse("1")}
	pods := map[string]*corev1.Pod{
		"no labels, annotations or resources": newPod(plain, 0),
		"a GPU pod that says nothing":         labelled(newPod(plain, 8, "a", "b"), "c", "d"),
		"off":                                 newPod(plain, 8, v1alpha1.InjectKey, " Off ", v1alpha1.MachineTypeAnnotation, "a4"),
		"off by the legacy label":             labelled(newPod(plain, 8), v1alpha1.LegacyInjectLabel, "false"),
		"off in a namespace that opts in":     labelled(newPod(optedIn, 8), v1alpha1.InjectKey, "off"),
		"no GPU in a namespace that opts in":  newPod(optedIn, 0),
		"zero GPUs there":                     zero,
		"a namespace that opts out":           newPod(newNamespace(t, s, "off"), 8),
		"kube-system":                         newPod("kube-system", 8, v1alpha1.InjectKey, "tcpxo"),
	}
	// This also holds the chart's list of known keys to the code's.
	for _, key := range v1alpha1.PodAnnotations() {
		if !slices.Contains([]string{v1alpha1.InjectKey, v1alpha1.MachineTypeAnnotation, v1alpha1.PoolAnnotation}, key) {
			pods["only "+key] = newPod(plain, 8, key, "x")
		}
	}
	for _, key := range v1alpha1.PodLabels()[1:] {
		pods["only the label "+key] = labelled(newPod(plain, 8), key, "x")
	}
	return pods
}

func TestAPodThatDidNotOptInNeverReachesTheWebhook(t *testing.T) {
	for name, pod := range bystanders(t, shared) {
		before := metric(t, shared.Server, admissions)
		require.NoError(t, shared.Client.Create(t.Context(), pod, client.DryRunAll), name)
		assert.Equal(t, before, metric(t, shared.Server, admissions), name)
	}
}

func TestNoPodMatchesBothEntries(t *testing.T) {
	namespace := newNamespace(t, shared, "tcpxo")
	// Neither pod is changed, so neither is reinvoked.
	for _, pod := range []*corev1.Pod{wiredPod(t, shared, newPod(namespace, 8)), wiredPod(t, shared, newPod(namespace, 8, v1alpha1.InjectKey, "tcpxo"))} {
		before := metric(t, shared.Server, admissions)
		require.NoError(t, shared.Client.Create(t.Context(), pod, client.DryRunAll))
		assert.Equal(t, before+1, metric(t, shared.Server, admissions))
	}
}

func testRequireLabel(t *testing.T, s *sandbox.Sandbox) {
	plain, optedIn := newNamespace(t, s, ""), newNamespace(t, s, "tcpxo")
	kubectl(t, s, renderAdmission(t, s, "--set", "webhook.requireLabel=true"), "replace", "--filename", "-")
	await(t, "the new configuration", func(ctx context.Context) error {
		return s.Client.Create(ctx, newPod(plain, 8, v1alpha1.InjectKey, "misspelt"), client.DryRunAll)
	})
	awaitWiring(t, s, newPod(optedIn, 8), "stack=tcpxo")
	awaitWiring(t, s, newPod(optedIn, 8, v1alpha1.InjectKey, "schedule", v1alpha1.MachineTypeAnnotation, "a4"), "stack=schedule")
	wired := wiredPod(t, s, labelled(newPod(plain, 8), v1alpha1.InjectKey, "tcpxo"))

	ignored := bystanders(t, s)
	ignored["an annotation alone"] = newPod(plain, 8, v1alpha1.InjectKey, "tcpxo")
	for name, pod := range ignored {
		before := metric(t, s.Server, admissions)
		require.NoError(t, s.Client.Create(t.Context(), pod, client.DryRunAll), name)
		assert.Equal(t, before, metric(t, s.Server, admissions), name)
	}
	awaitFinding(t, s, example(t, "job.yaml"), "dry-run failed: opt in by label", "-f", "-", "-n", plain)

	// An audit is no opt-in, so an annotation is only reported there. A label is the pod's own word.
	audited := newNamespace(t, s, "audit")
	await(t, "the audit of an annotated pod", func(ctx context.Context) error {
		pod := newPod(audited, 8, v1alpha1.InjectKey, "tcpxo")
		require.NoError(t, s.Client.Create(ctx, pod, client.DryRunAll))
		require.NotContains(t, pod.Annotations, v1alpha1.InjectedAnnotation)
		if metric(t, s.Server, admissions+`{outcome="would_wire"`) == 0 {
			return os.ErrNotExist
		}
		return nil
	})
	wiredPod(t, s, labelled(newPod(audited, 8), v1alpha1.InjectKey, "tcpxo"))
	assert.NoError(t, s.Client.Create(t.Context(), damagedCopy(audited), client.DryRunAll))

	nics := wiredPod(t, s, labelled(newPod(plain, 8, v1alpha1.MachineTypeAnnotation, "a4", v1alpha1.DRANETAnnotation, "true"), v1alpha1.InjectKey, "nics"))
	delete(nics.Labels, v1alpha1.InjectKey)
	nics.Spec.Containers[0].Resources.Claims = nil
	assert.ErrorContains(t, s.Client.Create(t.Context(), nics, client.DryRunAll), "lacks the resource claim")

	delete(wired.Labels, v1alpha1.InjectKey)
	wired.Spec.InitContainers = nil
	assert.ErrorContains(t, s.Client.Create(t.Context(), wired, client.DryRunAll), "lacks the sidecar")
}

func TestAPodThatNoLaterWebhookChangesCostsOneCall(t *testing.T) {
	for _, stack := range []string{"tcpx", "tcpxo"} {
		// With hostNetwork it has no Networks, so GKE's webhook leaves it alone.
		pod := newPod(newNamespace(t, shared, ""), 8, v1alpha1.InjectKey, stack, v1alpha1.PrivilegedAnnotation, "true")
		pod.Spec.HostNetwork = true
		before := metric(t, shared.Server, admissions)
		wiredPod(t, shared, pod)
		assert.Equal(t, before+1, metric(t, shared.Server, admissions), stack)
		assert.Contains(t, fmt.Sprint(pod.Spec.Containers[0].VolumeMounts), "kube-api-access")
		assert.NotContains(t, fmt.Sprint(pod.Spec.InitContainers), "kube-api-access")
	}
}

func wiredPod(t *testing.T, s *sandbox.Sandbox, pod *corev1.Pod) *corev1.Pod {
	require.NoError(t, s.Client.Create(t.Context(), pod, client.DryRunAll))
	require.Contains(t, pod.Annotations, v1alpha1.InjectedAnnotation)
	return pod
}

func TestANamespacesLabelTakesEffectAtOnce(t *testing.T) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: newNamespace(t, shared, "")}}
	namespace.Labels = map[string]string{v1alpha1.InjectKey: "tcpxo"}
	require.NoError(t, shared.Client.Update(t.Context(), namespace))
	// The API server's own cache can be behind too. Once it calls us, the pod must be wired.
	await(t, "a call", func(ctx context.Context) error {
		pod, before := newPod(namespace.Name, 0), metric(t, shared.Server, admissions)
		pod.Spec.InitContainers = []corev1.Container{newPod("", 8).Spec.Containers[0]}
		pod.Spec.InitContainers[0].Name = "only-gpu-user"
		require.NoError(t, shared.Client.Create(ctx, pod, client.DryRunAll))
		if metric(t, shared.Server, admissions) == before {
			return os.ErrNotExist
		}
		assert.Contains(t, pod.Annotations, v1alpha1.InjectedAnnotation)
		return nil
	})
}

func TestRefusalsAndWarningsReachKubectl(t *testing.T) {
	create := func(annotation string) (string, error) {
		_, stderr, err := runProgram(t, shared, `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "annotations": {`+annotation+`}},
			"spec": {"containers": [{"name": "c", "image": "i", "resources": {"limits": {"nvidia.com/gpu": 4}}}]}}`, "kubectl", "create", "--dry-run=server", "-f", "-")
		return stderr, err
	}
	stderr, err := create(`"gpudirect.dev/inject": "tcpxo"`)
	require.Error(t, err)
	assert.Contains(t, stderr, `admission webhook "pod.gpudirect.dev" denied the request: tcpxo needs exactly the 8 GPUs`)

	stderr, err = create(`"gpudirect.dev/machine-type": "a3-mega"`)
	require.NoError(t, err)
	assert.Contains(t, stderr, "Warning: gpudirect: GPUDirect needs all 8 GPUs")

	stderr, err = create(`"gpudirect.dev/injcet": "auto"`)
	require.NoError(t, err)
	assert.Contains(t, stderr, "did you mean gpudirect.dev/inject?")
}

// https://github.com/bank-vaults/bank-vaults/issues/515
func TestSidecarResourcesSatisfyAQuota(t *testing.T) {
	namespace := newNamespace(t, shared, "tcpxo")
	require.NoError(t, shared.Client.Create(t.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "quota"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"requests.cpu": resource.MustParse("10"), "limits.memory": resource.MustParse("10Gi")}},
	}))
	create := func(ctx context.Context, annotations ...string) error {
		pod := newPod(namespace, 8, annotations...)
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("1")}
		pod.Spec.Containers[0].Resources.Limits["memory"] = resource.MustParse("1Gi")
		return shared.Client.Create(ctx, pod, client.DryRunAll)
	}
	await(t, "the quota to be enforced", func(ctx context.Context) error {
		if err := create(ctx); !strings.Contains(fmt.Sprint(err), "must specify limits.memory for: tcpxo-daemon") {
			return fmt.Errorf("creating a pod gives %w", err)
		}
		return nil
	})
	await(t, "the quota's status", func(ctx context.Context) error {
		return create(ctx, v1alpha1.SidecarRequestsAnnotation, "cpu=1", v1alpha1.SidecarLimitsAnnotation, "memory=2Gi")
	})
}

func TestAClusterAsItIsSetUp(t *testing.T) {
	s := newGKE(t, sandbox.Options{Networks: rdmas, HelmArgs: []string{"--set", "machineTable=installerNamespaces: [kube-system]"}}).Sandbox
	step(t, s, "wiring follows nodes and Networks as they come and go", testNodesAndNetworksComeAndGo)
	require.NoError(t, s.Sim.CreateNetworks(t.Context(), 8244, vpcs...))
	require.NoError(t, sim.AddNodes(t.Context(), s.Client, sim.GKENode("mega-0", "a3-megagpu-8g", "mega", vpcs...)))
	step(t, s, "the chart's node components are followed in its own namespace", testNodeComponentsAreFollowed)
	step(t, s, "with requireLabel an annotation counts only in a namespace that opts in", testRequireLabel)
}

func testNodesAndNetworksComeAndGo(t *testing.T, s *sandbox.Sandbox) {
	expect := func(want string) {
		await(t, want, func(ctx context.Context) error {
			pod := newPod("default", 8, v1alpha1.InjectKey, "auto")
			err := s.Client.Create(ctx, pod, client.DryRunAll)
			if got := fmt.Sprint(err, pod.Annotations); !strings.Contains(got, want) {
				return fmt.Errorf("got %s", got)
			}
			return nil
		})
	}
	expect("wired differently")
	node := sim.GKENode("a4-0", "a4-highgpu-8g", "a4")
	require.NoError(t, sim.AddNodes(t.Context(), s.Client, node))
	expect("machine=a4-highgpu-8g")
	require.NoError(t, s.Sim.CreateNetworks(t.Context(), 8896, "gvnic-1"))
	expect(`"eth1","network":"gvnic-1"`)
	require.NoError(t, s.Client.Delete(t.Context(), node))
	expect("wired differently")
}

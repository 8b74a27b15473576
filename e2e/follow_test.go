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
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

// setPlugin changes the tag of an installer's image, and returns once that has rolled out.
func setPlugin(t *testing.T, s *sandbox.Sandbox, tag string) {
	t.Helper()
	ds := sim.TCPXOInstaller()
	repository, _, _ := strings.Cut(ds.Spec.Template.Spec.InitContainers[0].Image, ":")
	require.NoError(t, s.Client.Patch(t.Context(), ds, client.RawPatch(types.JSONPatchType,
		fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/template/spec/initContainers/0/image", "value": "%s:%s"}]`, repository, tag))))
	awaitRollout(t, s, ds)
}

func awaitRollout(t *testing.T, s *sandbox.Sandbox, ds *appsv1.DaemonSet) {
	t.Helper()
	await(t, ds.Name+" to roll out", func(ctx context.Context) error {
		err := s.Client.Get(ctx, client.ObjectKeyFromObject(ds), ds)
		if status, want := ds.Status, ds.Status.DesiredNumberScheduled; want == 0 || status.ObservedGeneration < ds.Generation || status.UpdatedNumberScheduled < want || status.NumberReady < want {
			return errors.Join(err, fmt.Errorf("its status is %+v", status))
		}
		return err
	})
}

// awaitWiring waits until a dry run of the pod gives an error, or a pod, that holds every text.
func awaitWiring(t *testing.T, s *sandbox.Sandbox, pod *corev1.Pod, texts ...string) {
	t.Helper()
	await(t, fmt.Sprintf("a pod with %q", texts), func(ctx context.Context) error {
		wired := pod.DeepCopy()
		got := fmt.Sprint(s.Client.Create(ctx, wired, client.DryRunAll), string(marshal(t, wired)))
		if slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(got, text) }) {
			return errors.New(got)
		}
		return nil
	})
}

func TestWiringFollowsTheCluster(t *testing.T) {
	// xpk's names, attached in an order that they do not tell.
	var networks []string
	for _, n := range []int{7, 0, 1, 2, 3, 4, 5, 6} {
		networks = append(networks, fmt.Sprintf("xpk-gpunet-%d-subnet", n))
	}
	dranet := sim.GKENode("a4-0", "a4-highgpu-8g", "a4")
	dranet.Labels[sim.DRANETLabel] = "true"
	s := newGKE(t, sandbox.Options{
		Networks: networks,
		Nodes:    []*corev1.Node{sim.GKENode("mega-0", "a3-megagpu-8g", "mega", networks...), dranet},
		Objects:  []client.Object{sim.TCPXOInstaller()},
	})
	pod := newPod("default", 8, v1alpha1.InjectKey, "tcpxo")

	t.Run("its Networks", func(t *testing.T) {
		awaitWiring(t, s.Sandbox, pod, `\"eth1\",\"network\":\"xpk-gpunet-7-subnet\"`, `\"eth8\",\"network\":\"xpk-gpunet-6-subnet\"`)
		err := s.Client.Create(t.Context(), newPod("default", 8, v1alpha1.InjectKey, "tcpx"))
		assert.ErrorContains(t, err, `"pod.gpudirect.dev" denied the request: Network "vpc1" does not exist`)
	})

	// https://github.com/NVIDIA/aicr/issues/2296
	t.Run("its installer, with no restart", func(t *testing.T) {
		awaitWiring(t, s.Sandbox, pod, "tcpgpudmarxd-dev:v1.0.21", `"Simple,LL128"`)
		// A pod that stays Pending, so that the Job has one from before the change.
		job := jobOf("straddles", pod.DeepCopy(), 2)
		job.Spec.Parallelism, job.Spec.Template.Spec.NodeSelector = new(int32(1)), map[string]string{"not": "yet"}
		require.NoError(t, s.Client.Create(t.Context(), job))
		await(t, "the Job's first pod", func(ctx context.Context) error {
			var pods corev1.PodList
			if err := s.Client.List(ctx, &pods, client.MatchingLabels{batchv1.JobNameLabel: job.Name}); err != nil || len(pods.Items) == 1 {
				return err
			}
			return errors.New("there is none")
		})

		setPlugin(t, s.Sandbox, "v1.0.8-1")
		awaitWiring(t, s.Sandbox, pod, "tcpgpudmarxd-dev:v1.0.14", `"NCCL_PROTO","value":"Simple"`)
		require.NoError(t, s.Client.Patch(t.Context(), job, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"parallelism": 2}}`))))
		s.awaitEvent(t, job, "MixedReleases: other pods of this job")
		s.awaitEvent(t, job, "PluginRelease: other pods of this job were wired for plugin v1.0.15, and this one for v1.0.8-1")
	})

	t.Run("on the command line too", func(t *testing.T) {
		out, stderr, err := runProgram(t, s.Sandbox, "", "gpudirect", "inject", "--cluster", "-f", "manifests/examples/job.yaml")
		require.NoError(t, err, stderr)
		var job batchv1.Job
		require.NoError(t, yaml.UnmarshalStrict([]byte(out), &job))
		assert.Equal(t, wiredPod(t, s.Sandbox, pod.DeepCopy()).Annotations, job.Spec.Template.Annotations)
	})

	t.Run("its DRANET nodes", func(t *testing.T) {
		rdma := newPod("default", 8, v1alpha1.InjectKey, "rdma")
		key := client.ObjectKey{Namespace: "default", Name: "gpudirect-rdma-8"}
		awaitWiring(t, s.Sandbox, rdma, key.Name)
		require.Error(t, s.Client.Get(t.Context(), key, &resourcev1.ResourceClaimTemplate{}), "a dry run makes nothing")

		// The webhook never sees kube-system, so this shows that the output works by itself.
		require.NoError(t, s.CreateNamespace(t.Context(), "kube-system", nil))
		rdma.TypeMeta, rdma.Name, rdma.Namespace = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, "offline", "kube-system"
		out, stderr, err := runProgram(t, s.Sandbox, string(marshal(t, rdma)), "gpudirect", "inject", "--cluster", "-f", "-")
		require.NoError(t, err, stderr)
		_, stderr, err = runProgram(t, s.Sandbox, out, "kubectl", "create", "-f", "-")
		require.NoError(t, err, stderr)
		s.awaitPod(t, rdma)
		assert.Equal(t, "a4-0", rdma.Spec.NodeName)
	})
}

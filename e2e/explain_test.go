package e2e

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/gke/emulator"
)

// explained is a namespace of one subtest.
type explained struct {
	*testing.T
	gkeSandbox
	namespace string
}

// says waits until explain exits with a status, and prints every pattern.
func (e explained) says(args string, status int, patterns ...string) (out string) {
	e.Helper()
	await(e, "explain "+args, func(context.Context) error {
		var stderr string
		var err error
		out, stderr, err = runProgram(e.T, e.Sandbox, "", "gpudirect", append([]string{"explain", "-n", e.namespace}, strings.Fields(args)...)...)
		exit, _ := errors.AsType[*exec.ExitError](err)
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(out + stderr) {
				return fmt.Errorf("no %q in\n%s%s", pattern, out, stderr)
			}
		}
		if (exit == nil && status != 0) || (exit != nil && exit.ExitCode() != status) {
			return fmt.Errorf("the exit status is not %d (%w) for\n%s", status, err, out)
		}
		return nil
	})
	return out
}

func (e explained) kubectl(manifest string, args ...string) string {
	e.Helper()
	return kubectl(e.T, e.Sandbox, manifest, append(args, "-n", e.namespace)...)
}

func (e explained) create(object client.Object) {
	e.Helper()
	require.NoError(e, e.Client.Create(e.Context(), object))
}

// pod is one that finds no node, and so stays.
func (e explained) pod(gpus int64, annotations ...string) *corev1.Pod {
	pod := newPod(e.namespace, gpus, annotations...)
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1000")}
	return pod
}

// viewer returns the flag for a user who may read only the namespace.
func (e explained) viewer() string {
	e.kubectl("", "create", "role", "view", "--verb=get,list", "--resource=pods,jobs,events,limitranges,namespaces")
	e.kubectl("", "create", "rolebinding", "view", "--role=view", "--user=viewer")
	return " --kubeconfig " + impersonating(e, e.Sandbox, "viewer")
}

func TestExplain(t *testing.T) {
	s := newGKE(t, sandbox.Options{
		HelmArgs: impatient, Networks: vpcs, Objects: []client.Object{sim.TCPXOInstaller()},
		Nodes: []*corev1.Node{sim.GKENode("mega-0", "a3-megagpu-8g", "mega", vpcs...)},
	})
	require.NoError(t, s.InstallCRDs(t.Context(), "kueue.x-k8s.io_workloads", "leaderworkerset.x-k8s.io_leaderworkersets"))
	subtest := func(name string, test func(explained)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(explained{t, s, newNamespace(t, s.Sandbox, "")})
		})
	}

	subtest("a Job that ran", func(e explained) {
		e.create(jobOf("train", newPod(e.namespace, 8, v1alpha1.InjectKey, "auto"), 2))
		out := e.says("job train", 0, "2 Succeeded", "2 pods were wired", `nics +vpc\[1-8\] +the pod's nodes are attached`, "release +v1.0.15 +the nodes' installer has it")
		assert.Equal(e, 1, strings.Count(out, "LibraryPathHidden"))
		assert.NotContains(e, out, "≠")
		e.says("job/train"+e.viewer(), 2, `nics +vpc\[1-8\]`, "release +v1.0.15 +recorded on the pod", "You may not read .*gpupools.* nodes", "LibraryPathHidden")
		e.says("job/trian", 2, `did you mean "train"`)
		e.says("jbo/train", 2, `did you mean "job"`)
		completions, _, err := runProgram(e.T, e.Sandbox, "", "gpudirect", "__complete", "explain", "-n", e.namespace, "job/")
		require.NoError(e, err)
		assert.Contains(e, completions, "job/train\n")
		saved := runCheck(e.T, e.Sandbox, e.kubectl("", "get", "jobs,pods", "-o", "yaml"), "-f", "-")
		assert.Equal(e, "passed", saved.statusOf("dry-run"), saved.results)
	})

	subtest("pods that are refused", func(e explained) {
		e.create(jobOf("part", newPod(e.namespace, 4, v1alpha1.InjectKey, "tcpxo"), 2))
		out := e.says("job/part", 1, "2 pods wait to be created", "refused the pod for PartialNode")
		assert.Equal(e, 1, strings.Count(out, "needs exactly the 8 GPUs"))
		nameless := newPod(e.namespace, 8, v1alpha1.InjectKey, "tcpxo")
		nameless.Spec.ServiceAccountName = "nobody"
		e.create(jobOf("nameless", nameless, 1))
		e.says("job/nameless", 1, "1 pod would be wired", `last try .*"nobody" not found`)
	})

	subtest("a Deployment that has changed", func(e explained) {
		e.kubectl(fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "serve"}, "spec": {"replicas": 3, "selector": {"matchLabels": {"a": "b"}},
			"template": {"metadata": {"labels": {"a": "b"}, "annotations": {"gpudirect.dev/inject": "auto"}}, "spec": {"containers": %s}}}}`, marshal(e.T, e.pod(8).Spec.Containers)), "create", "-f", "-")
		e.says("deploy/serve", 0, "3 pods wait for a node\n +scheduler .*Insufficient cpu")
		var pods corev1.PodList
		require.NoError(e, e.Client.List(e.Context(), &pods, client.InNamespace(e.namespace)))
		pod := pods.Items[0]
		e.create(&corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: e.namespace, Name: "scale"}, Reason: "FailedScaleUp", Message: "out of resources",
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: e.namespace, Name: pod.Name, UID: pod.UID},
		})
		e.kubectl("", "patch", "deployment", "serve", "-p", `{"spec": {"paused": true, "template": {"metadata": {"annotations": {"gpudirect.dev/release": "v1.0.16"}}}}}`)
		e.says("deploy/serve", 0, "autoscaler +out of resources", "release +v1.0.15 +recorded on the pod\n +≠ a new pod would get v1.0.16")
		e.says("pod/"+pod.Name, 0, "1 pod was wired", "1 pod waits for a node", "the nodes' installer has it")
	})

	subtest("a pool that cannot be built", func(e explained) {
		e.Cloud.Intercept(failing("container.nodePools.create", emulator.GPUQuota()))
		e.create(jobOf("early", e.pod(8, v1alpha1.InjectKey, "tcpxo"), 1))
		e.says("job/early", 0, "pool +none", "1 pod waits for a node")
		e.awaitState(e.T, e.createPool(e.T, "big", "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "+e.namespace+"}}"), "WaitingForPods")
		e.create(jobOf("train", newPod(e.namespace, 8, v1alpha1.InjectKey, "tcpxo"), 3))
		e.says("job/train", 0, "pool +big", "3 pods wait behind the gate for GPUPool big\n +QuotaExceeded .*raise that quota")
		e.says("job/train"+e.viewer(), 2, "pool +big", "3 pods wait behind the gate for GPUPool big\n +provisioner .*quota")
		e.says("job/early", 0, "pool +none .*\n +≠ a new job would get big")
	})

	subtest("a queue", func(e explained) {
		job := jobOf("train", newPod(e.namespace, 8, v1alpha1.InjectKey, "tcpxo"), 4)
		job.Spec.Suspend = new(true)
		e.create(job)
		e.says("job/train", 0, "4 pods would be wired", "4 pods wait to be resumed")
		e.kubectl(fmt.Sprintf(`{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {name: w, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: train, uid: %q}]},
			spec: {queueName: q, podSets: [{name: main, count: 4, template: {spec: {containers: [{name: c}]}}}]}}`, job.UID), "create", "-f", "-")
		e.kubectl("", "patch", "workloads.kueue.x-k8s.io", "w", "--subresource=status", "--type=merge", "-p",
			`{"status": {"conditions": [{"type": "QuotaReserved", "status": "False", "reason": "Pending", "message": "16 more needed", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}}`)
		assert.NotContains(e, e.says("job/train", 0, "4 pods wait in queue q\n +Kueue +16 more needed"), "resumed")
	})

	subtest("an operator's pods", func(e explained) {
		leader, worker := e.pod(0), e.pod(8, v1alpha1.InjectKey, "tcpxo")
		worker.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/wait"}}
		template := func(pod *corev1.Pod) []byte {
			return marshal(e.T, corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: pod.Annotations}, Spec: pod.Spec})
		}
		uid := e.kubectl(fmt.Sprintf(`{"apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet", "metadata": {"name": "serve"},
			"spec": {"leaderWorkerTemplate": {"size": 2, "leaderTemplate": %s, "workerTemplate": %s}}}`, template(leader), template(worker)), "create", "-f", "-", "-o", "jsonpath={.metadata.uid}")
		leader.OwnerReferences = []metav1.OwnerReference{{APIVersion: "leaderworkerset.x-k8s.io/v1", Kind: "LeaderWorkerSet", Name: "serve", UID: types.UID(uid), Controller: new(true)}}
		e.create(leader)
		worker.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(leader, corev1.SchemeGroupVersion.WithKind("Pod"))}
		e.create(worker)
		e.create(e.pod(8, v1alpha1.InjectKey, "tcpxo"))
		e.says("lws/serve", 0, ": 2 Pending", "1 pod of leader was left alone: no GPU", "1 pod of worker was wired", "1 pod waits behind the scheduling gate example.com/wait")
	})

	subtest("pods from before the opt-in", func(e explained) {
		pod := e.pod(8)
		e.create(pod)
		e.says("pod/"+pod.Name, 1, "left alone: nothing opts in", "✗ NotOptedIn")
		e.says("pod/"+pod.Name+" --opt-in auto", 0, "1 pod was left alone", "1 pod would be wired")
		e.kubectl("", "label", "namespace", e.namespace, v1alpha1.InjectKey+"=auto")
		e.says("pod/"+pod.Name, 1, "✗ AdmittedUnwired")
	})

	subtest("a pod's own plugin", func(e explained) {
		e.create(jobOf("train", e.pod(8, v1alpha1.InjectKey, "tcpxo", v1alpha1.PluginAnnotation, "pod"), 1))
		assert.NotContains(e, e.says("job/train", 0, "1 pod was wired", "plugin +pod +the pod"), "≠")
	})

	subtest("a bare pod", func(e explained) {
		pod := e.pod(8, v1alpha1.InjectKey, "tcpxo")
		e.create(pod)
		e.says("po/"+pod.Name, 0, `nics +vpc\[1-8\] +recorded on the pod`)
		pod = e.pod(8, v1alpha1.InjectKey, "tcpxo")
		pod.APIVersion, pod.Kind, pod.Name, pod.GenerateName = "v1", "Pod", "applied", ""
		e.kubectl(string(marshal(e.T, pod)), "apply", "-f", "-")
		e.says("po/applied", 0, `nics +vpc\[1-8\] +the pod's nodes are attached`)
	})
}

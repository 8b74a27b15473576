package e2e

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

type checkResult struct {
	Check, Status, Message, Fix, Code string
	AlsoAt                            []string
}

type checkReport struct {
	results []checkResult
	exit    int
}

func runCheck(t *testing.T, s *sandbox.Sandbox, stdin string, args ...string) (report checkReport) {
	t.Helper()
	out, stderr, err := runProgram(t, s, stdin, "gpudirect", append([]string{"check", "-o", "json"}, args...)...)
	require.Empty(t, stderr)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		report.exit = exit.ExitCode()
	}
	report.results = unmarshal[[]checkResult](t, []byte(out))
	return report
}

func (r checkReport) statusOf(check string) string {
	var statuses []string
	for _, result := range r.results {
		if result.Check == check {
			statuses = append(statuses, result.Status)
		}
	}
	return strings.Join(statuses, ",")
}

// awaitFinding waits for a result that holds the text, when it is read as "check status: message; fix [code]".
func awaitFinding(t *testing.T, s *sandbox.Sandbox, stdin, text string, args ...string) (report checkReport) {
	t.Helper()
	check, rest, _ := strings.Cut(text, ": ")
	await(t, "the finding "+text, func(context.Context) error {
		report = runCheck(t, s, stdin, args...)
		if !slices.ContainsFunc(report.results, func(r checkResult) bool {
			return r.Check+" "+r.Status == check && strings.Contains(r.Message+"; "+r.Fix+" ["+r.Code+"]", rest) && (r.Fix != "" || r.Status == "passed")
		}) {
			return fmt.Errorf("the report is %+v", report.results)
		}
		return nil
	})
	assert.Equal(t, slices.ContainsFunc(report.results, func(r checkResult) bool { return r.Status == "failed" }), report.exit == 1)
	return report
}

func TestEachCheckPassesAndFails(t *testing.T) {
	s := newGKE(t, sandbox.Options{
		Networks: vpcs,
		Nodes:    []*corev1.Node{sim.GKENode("mega-0", "a3-megagpu-8g", "mega", vpcs...)},
		Objects:  []client.Object{sim.TCPXOInstaller(), sim.DeviceInjector()},
	})
	awaitRollout(t, s.Sandbox, sim.TCPXOInstaller())
	awaitRollout(t, s.Sandbox, sim.DeviceInjector())
	t.Run("of a workload", s.checksOfAWorkload)
	t.Run("of the cluster, which this leaves broken", s.checksOfTheCluster)
}

func (s gkeSandbox) checksOfTheCluster(t *testing.T) {
	healthy := runCheck(t, s.Sandbox, "", "--strict")
	require.Zero(t, healthy.exit, healthy.results)
	require.Len(t, healthy.results, 10)
	finds := func(text string) { t.Helper(); awaitFinding(t, s.Sandbox, "", text) }
	withNode := func(machine string, networks []string, edit func(*corev1.Node), texts ...string) {
		t.Helper()
		node := sim.GKENode("odd-0", machine, "odd", networks...)
		edit(node)
		require.NoError(t, s.Client.Create(t.Context(), node))
		for _, text := range texts {
			finds(text)
		}
		require.NoError(t, s.Client.Delete(t.Context(), node))
	}
	asIs := func(*corev1.Node) {}

	// https://github.com/GoogleCloudPlatform/container-engine-accelerators/issues/580
	withNode("a3-megagpu-8g", append([]string{"gvnic"}, vpcs...), asIs, "nics failed: node pool odd (odd-0) has 9 additional NICs, and a3-megagpu-8g needs exactly 8")
	// https://github.com/llm-d/llm-d/issues/1730
	withNode("a3-megagpu-8g", vpcs, func(n *corev1.Node) { delete(n.Status.Allocatable, "networking.gke.io.networks/vpc3") },
		"networks failed: does not advertise networking.gke.io.networks/vpc3, so pods stay Pending; only the .IP resources are there")
	// https://github.com/NVIDIA/aicr/issues/2290
	withNode("a3-highgpu-8g", vpcs[:4], func(n *corev1.Node) {
		n.Status.NodeInfo.KubeletVersion, n.Status.NodeInfo.OSImage = "v1.34.1-gke.100", "Ubuntu 24.04"
	},
		"gke-version failed: upgrade it to 1.34.5-gke.1153000", "prerequisites failed: needs Container-Optimized OS")
	withNode("a3-ultragpu-8g", nil, asIs, "prerequisites warning: mixes RDMA with TCPX or TCPXO", `networks failed: Network "rdma-0" does not exist`, "installers passed: ")
	withNode("a4-highgpu-8g", nil, func(n *corev1.Node) { n.Labels[sim.DRANETLabel] = "true" }, "prerequisites warning: mixes DRANET with Networks", "networks passed: ")

	kubectl(t, s.Sandbox, "", "delete", "gkenetworkparamset", "vpc8", "--wait=false")
	kubectl(t, s.Sandbox, "", "patch", "network", "vpc8", "--type=merge", "-p", `{"spec": {"parametersRef": {"name": "gone"}}}`)
	finds("networks failed: Network vpc8 is not Ready")

	s.awaitState(t, s.createPool(t, "far", "zone: europe-west4-a"), "PrerequisiteUnmet")
	finds("pools failed: GPUPool far reports PrerequisiteUnmet")

	// https://github.com/NVIDIA/aicr/issues/2837
	run := func(name string, pod *corev1.Pod) {
		pod.Name, pod.Spec.NodeName, pod.Spec.RestartPolicy = name, "mega-0", corev1.RestartPolicyAlways
		require.NoError(t, s.Client.Create(t.Context(), pod))
	}
	run("wired", newPod("default", 8, v1alpha1.InjectKey, "auto"))
	finds("unwired passed: 1 pod on whole GPUDirect nodes")
	run("slow", newPod("default", 8))
	finds("unwired warning: 1 pod on whole nodes with no GPU NICs, so any traffic between nodes is plain TCP: default/slow")
	setPlugin(t, s.Sandbox, "v1.0.16")
	finds("releases warning: 1 running pod wired for plugin v1.0.15, where new pods get v1.0.16: default/wired")
	setPlugin(t, s.Sandbox, "v1.2.0")
	finds("installers warning: which is not in the machine table, so the pod was wired for v1.0.17")

	// https://github.com/GoogleCloudPlatform/container-engine-accelerators/pull/562
	kubectl(t, s.Sandbox, "", "-n", "kube-system", "patch", "daemonset", "device-injector", "-p", `{"spec": {"template": {"spec": {"schedulerName": "none"}}}}`)
	finds("installers failed: DaemonSet kube-system/device-injector has 0 of 1 pods ready")
	kubectl(t, s.Sandbox, "", "-n", "kube-system", "patch", "daemonset", "device-injector", "-p", `{"spec": {"template": {"spec": {"tolerations": null}}}}`)
	finds("installers failed: selects 1 GPU node and wants pods on 0")

	s.Server.Kill()
	finds("install failed: pods that opt in are refused")
	finds("certificate unseen: the webhook did not answer")
	kubectl(t, s.Sandbox, "", "patch", "mutatingwebhookconfiguration", "gpudirect", "--type=json", "-p", `[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]`)
	finds("certificate failed: has no CA in its caBundle")
	kubectl(t, s.Sandbox, "", "delete", "validatingadmissionpolicybinding", "gpudirect")
	finds("install warning: admission policy")
	kubectl(t, s.Sandbox, "", "delete", "mutatingwebhookconfiguration", "gpudirect")
	finds("install failed: there is no MutatingWebhookConfiguration")
	awaitFinding(t, s.Sandbox, example(t, "job.yaml"), "dry-run failed: its pod is admitted unwired", "-f", "-")
}

func (s gkeSandbox) checksOfAWorkload(t *testing.T) {
	job := strings.Replace(example(t, "job.yaml"), "inject: tcpxo\n", "inject: tcpxo\n        gpudirect.dev/extra-library-path: ''\n", 1)
	edited := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(job) }
	finds := func(manifest, text string, args ...string) checkReport {
		t.Helper()
		return awaitFinding(t, s.Sandbox, manifest, text, append(args, "-f", "-")...)
	}
	healthy := runCheck(t, s.Sandbox, job, "-f", "-", "--strict")
	require.Zero(t, healthy.exit, healthy.results)
	require.Len(t, healthy.results, 17)

	finds(edited("gpudirect.dev/inject: tcpxo", "a: b", "name: train\n", "name: train\n  labels: {gpudirect.dev/inject: tcpxo}\n"), "opt-in failed: move it to the pod template's metadata")
	finds(edited("inject: tcpxo", "inject: true"), "opt-in failed: put it in quotes")
	finds(edited("gpu: 8", "gpu: 4"), "wiring failed: needs exactly the 8 GPUs")
	finds(edited("completions:", "completion:"), `dry-run failed: unknown field "spec.completion"`)
	finds(edited("restartPolicy:", "serviceAccountName: later\n      restartPolicy:")+"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: later}}",
		"dry-run unseen: the input has yet to create")

	// https://github.com/decocms/studio/pull/3335
	require.NoError(t, s.CreateNamespace(t.Context(), "strict", map[string]string{"pod-security.kubernetes.io/enforce": "baseline"}))
	finds(job, "pod-security failed: (hostPath volumes, NET_ADMIN); use another namespace", "-n", "strict")
	finds(job+"---\n{kind: Namespace, metadata: {name: strict}}", "pod-security failed: level baseline", "-n", "strict")
	finds(job, "dry-run failed: violates PodSecurity", "-n", "strict")

	// https://github.com/kubeflow/trainer/issues/2794
	require.NoError(t, s.CreateNamespace(t.Context(), "meshed", map[string]string{"istio-injection": "enabled"}))
	assert.Zero(t, finds(job, `mesh warning: sidecar.istio.io/inject: "false"`, "-n", "meshed").exit)
	assert.Equal(t, 1, runCheck(t, s.Sandbox, job, "-f", "-", "-n", "meshed", "--strict").exit)
	assert.Zero(t, runCheck(t, s.Sandbox, job, "-f", "-", "-n", "meshed", "--strict", "--skip", "mesh").exit)

	// https://github.com/bank-vaults/bank-vaults/issues/515
	require.NoError(t, s.CreateNamespace(t.Context(), "capped", nil))
	kubectl(t, s.Sandbox, "", "-n", "capped", "create", "quota", "q", "--hard=requests.cpu=100,limits.memory=100Gi,requests.nvidia.com/gpu=16")
	sized := edited("nvidia.com/gpu: 8", "nvidia.com/gpu: 8\n              cpu: 10\n            requests: {cpu: 1}", "limits:\n", "limits:\n              memory: 10Gi\n")
	finds(sized, "quota failed: needs limits.memory and requests.cpu of every container, and tcpxo-daemon has none; size the sidecar", "-n", "capped")
	sized = strings.Replace(sized, "inject: tcpxo\n", "inject: tcpxo\n        gpudirect.dev/sidecar-limits: cpu=1,memory=2Gi\n", 1)
	finds(sized, "quota passed: fit every ResourceQuota", "-n", "capped")
	finds(strings.ReplaceAll(sized, ": 2\n", ": 3\n"), "quota failed: needs 24 of requests.nvidia.com/gpu, and ResourceQuota q allows 16", "-n", "capped")
	finds(strings.Replace(sized, "parallelism: 2", "parallelism: 8", 1), "quota passed: ", "-n", "capped")
	finds("{kind: LeaderWorkerSet, apiVersion: a/v1, spec: {replicas: 2, leaderWorkerTemplate: {size: 4, workerTemplate: {spec: {containers: [{name: c, resources: {limits: {nvidia.com/gpu: 8}}}]}}}}}",
		"quota failed: needs 64 of requests.nvidia.com/gpu", "-n", "capped")

	// These come from the input, so the cluster needs no Kueue.
	queued := edited("name: train\n", "name: train\n  labels: {kueue.x-k8s.io/queue-name: q}\n")
	queues := func(flavors string) string {
		return queued + "---\n{kind: LocalQueue, metadata: {name: q}, spec: {clusterQueue: all}}\n" +
			"---\n{kind: ClusterQueue, metadata: {name: all}, spec: {resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [" + flavors + "]}]}}\n" +
			"---\n{kind: ResourceFlavor, metadata: {name: l4}, spec: {nodeLabels: {cloud.google.com/gke-accelerator: nvidia-l4}}}\n" +
			"---\n{kind: ResourceFlavor, metadata: {name: mega}, spec: {nodeLabels: {cloud.google.com/gke-nodepool: mega}}}\n"
	}
	finds(queued, "queue failed: install Kueue and create the queue")
	finds(queues("{name: mega}"), "queue passed: (mega)")
	either := queues("{name: l4}, {name: mega}")
	finds(either, "queue failed: may give it flavor l4, under which it is refused")
	finds(strings.Replace(either, "inject: tcpxo", "inject: auto", 1), "queue warning: it gets no GPUDirect")
	finds(strings.Replace(either, "restartPolicy:", "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: "+
		"[{matchExpressions: [{key: cloud.google.com/gke-accelerator, operator: NotIn, values: [nvidia-l4]}]}]}}}\n      restartPolicy:", 1), "queue passed: (mega)")
	finds(strings.Replace(queues("{name: mega}"), "{cloud.google.com/gke-nodepool: mega}", "{}", 1), "queue warning: may choose another machine")
	finds(edited("inject: tcpxo", "inject: tcpx\n        gpudirect.dev/privileged: 'true'", "restartPolicy:", "hostNetwork: true\n      restartPolicy:"),
		"installers failed: no DaemonSet device-injector runs on a3-highgpu-8g nodes; upgrade the chart with --set nodeComponents.")

	// A user who may only read, and then one who may do nothing.
	kubeconfig := impersonating(t, s.Sandbox, "reader")
	blind := finds(job, "installers unseen: daemonsets.apps is forbidden", "--kubeconfig", kubeconfig)
	assert.Equal(t, 2, blind.exit)
	for _, result := range blind.results {
		assert.True(t, result.Status == "unseen" || result.Check == "opt-in" || result.Check == "queue", result)
	}
	kubectl(t, s.Sandbox, example(t, "checker-role.yaml"), "create", "-f", "-")
	kubectl(t, s.Sandbox, "", "create", "clusterrolebinding", "reader", "--clusterrole=gpudirect-check", "--user=reader")
	kubectl(t, s.Sandbox, "", "create", "role", "submit", "--verb=create", "--resource=pods,jobs")
	kubectl(t, s.Sandbox, "", "create", "rolebinding", "submit", "--role=submit", "--user=reader")
	assert.Zero(t, finds(job, "dry-run passed: ", "--kubeconfig", kubeconfig, "--strict").exit)
}

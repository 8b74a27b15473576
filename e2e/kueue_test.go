package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/internal/list"
)

const eightGPUs = "containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 8}}}]"

// queueFor returns a LocalQueue and a ClusterQueue with a namespace's name, and ample quota of each resource in each flavor.
func queueFor(namespace string, resources []string, flavors ...string) string {
	quotas := strings.Join(list.Map(resources, func(name string) string { return "{name: " + name + ", nominalQuota: 64}" }), ", ")
	return fmt.Sprintf(`---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: q, namespace: %[1]s}, spec: {clusterQueue: %[1]s}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: %[1]s}, spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [%s], flavors: [%s]}]}}
`, namespace, strings.Join(resources, ", "), strings.Join(list.Map(flavors, func(name string) string { return "{name: " + name + ", resources: [" + quotas + "]}" }), ", "))
}

func flavorFor(name, label string) string {
	return "---\n{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: " + name + "}, spec: {nodeLabels: {" + label + "}}}\n"
}

func queuedJobIn(namespace string, pods int, annotations, spec string) string {
	return fmt.Sprintf(`---
{apiVersion: batch/v1, kind: Job, metadata: {name: j, namespace: %s, labels: {kueue.x-k8s.io/queue-name: q}},
 spec: {parallelism: %[2]d, completions: %[2]d, template: {metadata: {annotations: {%s}}, spec: {restartPolicy: Never, %s}}}}
`, namespace, pods, annotations, spec)
}

func TestKueueWithClaimsTopologyAndStatefulSets(t *testing.T) {
	if !*withKueue {
		t.Skip("`make test-kueue` runs this")
	}
	// Only the nodes with odd numbers are close to each other.
	nodes := []*corev1.Node{sim.GKENode("ultra-0", "a3-ultragpu-8g", "ultra", rdmas...), sim.GKENode("a4-0", "a4-highgpu-8g", "a4")}
	nodes[1].Labels[sim.DRANETLabel] = "true"
	for i, subblock := range []string{"a", "b", "c", "b", "d"} {
		node := sim.GKENode(fmt.Sprint("mega-", i), "a3-megagpu-8g", "gpudirect-mega", vpcs...)
		for level, value := range map[string]string{"block": "a", "subblock": subblock, "host": node.Name} {
			node.Labels["cloud.google.com/gce-topology-"+level] = value
		}
		nodes = append(nodes, node)
	}
	s := newGKE(t, sandbox.Options{Nodes: nodes, Networks: append(vpcs[:8:8], rdmas...), Objects: []client.Object{sim.TCPXOInstaller(), sim.DeviceInjector()}}).Sandbox
	require.NoError(t, s.StartKueue(t.Context(), "resources: {deviceClassMappings: [{name: rdma-nics, deviceClassNames: [mrdma.google.com]}]}"))
	gpus := []string{"nvidia.com/gpu"}
	output := func(t *testing.T, input string, args ...string) string {
		t.Helper()
		out, stderr, err := runProgram(t, s, input, "gpudirect", append(args, "-f", "-")...)
		require.NoError(t, err, stderr)
		return out
	}
	await(t, "Kueue's webhooks", func(context.Context) error {
		_, stderr, err := runProgram(t, s, flavorFor("ultra", "cloud.google.com/gke-accelerator: nvidia-h200-141gb")+flavorFor("a4", "cloud.google.com/gke-accelerator: nvidia-b200"), "kubectl", "apply", "-f", "-")
		if err != nil {
			return errors.New(stderr)
		}
		return nil
	})
	awaitOutput := func(t *testing.T, text string, args ...string) {
		t.Helper()
		await(t, text, func(context.Context) error {
			if out, stderr, _ := runProgram(t, s, "", "kubectl", args...); !strings.Contains(out, text) {
				return errors.New(out + stderr)
			}
			return nil
		})
	}

	t.Run("a Job that asks for a topology gets the nodes of one subblock", func(t *testing.T) {
		t.Parallel()
		namespace := newNamespace(t, s, "")
		kubectl(t, s, output(t, example(t, "gpupool.yaml"), "plan", "--resource-flavor")+queueFor(namespace, gpus, "mega-topology"), "create", "-f", "-")
		job := queuedJobIn(namespace, 2, "gpudirect.dev/inject: tcpxo", eightGPUs)
		awaitFinding(t, s, job, "queue warning: [NoTopologyRequest]", "-f", "-")
		job = output(t, job, "inject", "--topology", "--cluster")
		awaitFinding(t, s, job, "queue passed: (mega-topology)", "-f", "-")
		kubectl(t, s, job, "create", "-f", "-")
		assert.ElementsMatch(t, []string{"mega-1", "mega-3"}, list.Map(awaitJob(t, s, namespace, "j"), func(p corev1.Pod) string { return p.Spec.NodeName }))
	})

	t.Run("our claim is admitted once it has the quota that check asks for", func(t *testing.T) {
		t.Parallel()
		namespace := newNamespace(t, s, "")
		kubectl(t, s, queueFor(namespace, gpus, "a4"), "create", "-f", "-")
		job := output(t, queuedJobIn(namespace, 1, "gpudirect.dev/machine-type: a4", eightGPUs), "inject", "--cluster")
		awaitFinding(t, s, job, "queue failed: the pod requests rdma-nics, which queue q does not cover", "-f", "-")
		kubectl(t, s, job, "create", "-f", "-")
		awaitOutput(t, "rdma-nics unavailable", "get", "workloads.kueue.x-k8s.io", "-n", namespace, "-o", "jsonpath={..conditions}")

		kubectl(t, s, queueFor(namespace, append(gpus[:1:1], "rdma-nics"), "a4"), "apply", "-f", "-")
		awaitFinding(t, s, job, "queue passed: (a4)", "-f", "-")
		awaitOutput(t, `"rdma-nics":"8"`, "get", "workloads.kueue.x-k8s.io", "-n", namespace, "-o", "jsonpath={..resourceUsage}")
		awaitOutput(t, "gpudirect-rdma-8", "get", "pods", "-n", namespace, "-o", "jsonpath={..resourceClaimTemplateName}")
	})

	t.Run("a claim with no mapping is inadmissible, as check says", func(t *testing.T) {
		t.Parallel()
		namespace := newNamespace(t, s, "")
		kubectl(t, s, queueFor(namespace, []string{"claimed-gpus"}, "a4")+gpuClaimTemplate, "create", "-n", namespace, "-f", "-")
		job := queuedJobIn(namespace, 1, "gpudirect.dev/inject: auto", claimedGPUs)
		awaitFinding(t, s, job, "queue failed: deviceClassMappings: [{name: claimed-gpus, deviceClassNames: [gpu.nvidia.com]}]", "-f", "-")
		kubectl(t, s, job, "create", "-f", "-")
		awaitOutput(t, "gpu.nvidia.com is not mapped", "get", "workloads.kueue.x-k8s.io", "-n", namespace, "-o", "jsonpath={..conditions}")
	})

	t.Run("bandwidth goes through a queue, and leaves nothing in it", func(t *testing.T) {
		t.Parallel()
		f := fabricTest{gkeSandbox{s}, t, newNamespace(t, s, "")}
		f.addNodes("a3-highgpu-8g", "", "")
		kubectl(t, s, flavorFor(f.name, "cloud.google.com/gke-nodepool: "+f.name)+queueFor(f.name, gpus, f.name), "create", "-f", "-")
		out, _ := f.run(0, "--machine-type", "a3-high", "--queue", "q", "--yes")
		assert.Regexp(t, `Transport: +GPUDirectTCPX`, out)
		assert.Contains(t, kubectl(t, s, "", "events", "-n", f.name), "Admitted by clusterQueue "+f.name)
		awaitOutput(t, "[]", "get", "workloads.kueue.x-k8s.io", "-n", f.name, "-o", "jsonpath={.items}")
	})

	t.Run("a StatefulSet is wired for its flavor's machine", func(t *testing.T) {
		t.Parallel()
		namespace := newNamespace(t, s, "")
		kubectl(t, s, queueFor(namespace, gpus, "ultra")+queuedStatefulSet(namespace, ""), "create", "-f", "-")
		awaitOutput(t, "Running ultra-0 machine=a3-ultragpu-8g", "get", "pod", "s-0", "-n", namespace, "-o", `jsonpath={.status.phase} {.spec.nodeName} {.metadata.annotations.gpudirect\.dev/injected}`)
	})

	t.Run("a StatefulSet does not start under a flavor for another machine", func(t *testing.T) {
		t.Parallel()
		namespace := newNamespace(t, s, "")
		kubectl(t, s, queueFor(namespace, gpus, "a4", "ultra")+queuedStatefulSet(namespace, "gpudirect.dev/machine-type: a3-ultra"), "create", "-f", "-")
		awaitOutput(t, "will not run if Kueue gives it a4", "events", "-n", namespace)
		awaitOutput(t, "FailedToStart", "get", "workloads.kueue.x-k8s.io", "-n", namespace, "-o", "jsonpath={..conditions}")
		assert.Empty(t, kubectl(t, s, "", "get", "pod", "s-0", "-n", namespace, "-o", "jsonpath={.spec.nodeName}"))
	})
}

const claimedGPUs = "resourceClaims: [{name: gpus, resourceClaimTemplateName: devices}], containers: [{name: a, image: a, resources: {claims: [{name: gpus}]}}]"

func queuedStatefulSet(namespace, annotations string) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: s, namespace: %s, labels: {kueue.x-k8s.io/queue-name: q}},
 spec: {selector: {matchLabels: {app: s}}, template: {metadata: {labels: {app: s, %s: auto}, annotations: {%s}}, spec: {%s}}}}
`, namespace, v1alpha1.InjectKey, annotations, eightGPUs)
}

const gpuClaimTemplate = `---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: devices},
 spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu.nvidia.com, count: 8}}]}}}}
`

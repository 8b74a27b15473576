package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	ultraClass = "---\n{apiVersion: cloud.google.com/v1, kind: ComputeClass, metadata: {name: ultra}, spec: {priorities: [{machineType: a3-ultragpu-8g}]}}\n"
	gpuLimit   = "containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: %d}}}]"
)

func queuedJob(pods int, annotations, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: batch/v1, kind: Job, metadata: {name: j, labels: {kueue.x-k8s.io/queue-name: q}},"+
		" spec: {parallelism: %d, template: {metadata: {annotations: {%s}}, spec: {%s}}}}\n", pods, annotations, spec)
}

// queueOf returns a queue that covers one resource, with one flavor.
func queueOf(resource, flavor string) string {
	return "---\n{kind: LocalQueue, metadata: {name: q}, spec: {clusterQueue: all}}\n---\n{kind: ResourceFlavor, metadata: {name: f}, spec: {" + flavor + "}}\n" +
		"---\n{kind: ClusterQueue, metadata: {name: all}, spec: {resourceGroups: [{coveredResources: [" + resource + "], flavors: [{name: f}]}]}}\n"
}

// explained returns the report on one line. Findings that are fatal are in it too.
func explained(input string) string {
	out, _, err := run(input, "explain", "-f", "-")
	return strings.Join(strings.Fields(fmt.Sprint(out, err)), " ")
}

func TestGoldenFlavors(t *testing.T) {
	t.Parallel()
	out, _, err := run(read(t, examplePool)+ultraClass+"---\n{kind: GPUPool, metadata: {name: l4}, spec: {machineType: g2-standard-24, zone: us-central1-a, maxNodes: 1}}",
		"plan", "-f", "-", "--resource-flavor")
	require.NoError(t, err)
	golden(t, "testdata/flavors.yaml", out)
}

func TestInjectAsksForTheTopologyThatSuitsTheMachine(t *testing.T) {
	t.Parallel()
	const subblock = "-topology: cloud.google.com/gce-topology-subblock"
	for _, c := range []struct {
		machine    string
		pods, gpus int
		want       string
	}{
		{"a3-mega", 2, 8, "podset-preferred-topology: kubernetes.io/hostname"},
		{"a4x", 18, 4, "podset-required" + subblock},
		{"a4x", 19, 4, "podset-preferred" + subblock},
		{"a4x, kueue.x-k8s.io/podset-unconstrained-topology: 'true'", 2, 4, "podset-unconstrained-topology"},
		{"a3-mega", 2, 1, ""},
	} {
		job := queuedJob(c.pods, "gpudirect.dev/machine-type: "+c.machine, fmt.Sprintf(gpuLimit, c.gpus))
		out, _, err := run(job, "inject", "-f", "-", "--topology")
		require.NoError(t, err)
		assert.Contains(t, out, c.want)
		assert.Equal(t, min(len(c.want), 1), strings.Count(out, "kueue.x-k8s.io/podset-"), out)
	}
	job := queuedJob(2, "gpudirect.dev/inject: tcpxo", fmt.Sprintf(gpuLimit, 8)) + queueOf("nvidia.com/gpu", "")
	_, warnings, err := run(job, "inject", "-f", "-", "--topology")
	require.NoError(t, err)
	assert.Contains(t, warnings, "has no GPU flavor for these nodes that has the topology it asks for")
	out, _ := injected(t, job)
	assert.NotContains(t, out, "topology")
}

func TestAJobOverSeveralNodesIsToldToAskForATopology(t *testing.T) {
	t.Parallel()
	warns := func(pods, gpus int, annotations, flavor string) bool {
		return strings.Contains(explained(queuedJob(pods, "gpudirect.dev/machine-type: "+annotations, fmt.Sprintf(gpuLimit, gpus))+queueOf("nvidia.com/gpu", flavor)), "NoTopologyRequest")
	}
	assert.True(t, warns(2, 8, "a4", "topologyName: t"))
	assert.True(t, warns(2, 4, "a4x", ""), "NVLink needs one")
	assert.False(t, warns(2, 8, "a4", ""), "the queue cannot give one")
	assert.False(t, warns(1, 8, "a4", "topologyName: t"))
	assert.False(t, warns(2, 8, "a4, kueue.x-k8s.io/podset-required-topology: x", "topologyName: t"))
}

func TestAFlavorNeverPutsAMachinesLabelsBesideAClass(t *testing.T) {
	t.Parallel()
	const byClass, byMachine = "cloud.google.com/compute-class: ultra", "cloud.google.com/gke-accelerator: nvidia-h200-141gb"
	job := func(selector string) string {
		return ultraClass + queuedJob(1, "gpudirect.dev/machine-type: a3-ultra", "nodeSelector: {"+selector+"}, "+fmt.Sprintf(gpuLimit, 8))
	}
	out, _ := injected(t, job("")+queueOf("nvidia.com/gpu", "nodeLabels: {"+byClass+"}"))
	assert.Equal(t, 2, strings.Count(out, byClass))
	assert.NotContains(t, out, "gke-accelerator")

	conflict := job(byClass) + queueOf("nvidia.com/gpu", "nodeLabels: {"+byMachine+"}")
	_, warnings := injected(t, conflict)
	assert.Contains(t, warnings, "Kueue will not admit it")
	assert.Contains(t, explained(conflict), "selects cloud.google.com/gke-accelerator beside a ComputeClass")
}

func TestAQueuedClaimGetsItsMappingAndQuota(t *testing.T) {
	t.Parallel()
	const onUltra = "nodeLabels: {cloud.google.com/gke-accelerator: nvidia-h200-141gb}"
	job := queuedJob(3, "gpudirect.dev/machine-type: a3-ultra, gpudirect.dev/dranet: 'true'", fmt.Sprintf(gpuLimit, 8)) + queueOf("nvidia.com/gpu", onUltra)
	assert.NotContains(t, explained(job), "mapping", "Kueue never sees the webhook's claim in a Job's pod")
	wired, warnings := injected(t, job)
	assert.Contains(t, warnings, "the pod now claims mrdma.google.com")
	assert.Contains(t, explained(wired), "deviceClassMappings: [{name: rdma-nics, deviceClassNames: [mrdma.google.com]}]")
	assert.Contains(t, explained(wired), "[{name: rdma-nics, nominalQuota: 24}]")

	claiming := func(request string) string {
		return "{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpus}, spec: {spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu.nvidia.com, " + request + "}}]}}}}\n" +
			queuedJob(1, "gpudirect.dev/inject: tcpxo", "resourceClaims: [{name: gpus, resourceClaimTemplateName: gpus}], containers: [{name: a, image: a, resources: {claims: [{name: gpus}]}}]") +
			queueOf("accelerators", onUltra)
	}
	assert.Contains(t, explained(claiming("count: 8")), "no GPU flavor under which the pod can be wired (f: tcpxo runs on")
	assert.Contains(t, explained(claiming("allocationMode: All")), "has allocationMode: All")
}

package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	byLimit = "containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: 8}}}]"
	byClaim = "containers: [{name: main, image: app, resources: {claims: [{name: mine}]}}], resourceClaims: [{name: mine, resourceClaimTemplateName: gpus}]"
	onA4    = "gpudirect.dev/inject: rdma, gpudirect.dev/machine-type: a4"
)

func podWith(annotations, spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: team, annotations: {" + annotations + "}}, spec: {" + spec + "}}\n"
}

func classWith(spec string) string {
	return "{apiVersion: cloud.google.com/v1, kind: ComputeClass, metadata: {name: fast}, spec: {" + spec + "}}\n---\n"
}

func templateWith(version, devices string) string {
	return "{apiVersion: resource.k8s.io/" + version + ", kind: ResourceClaimTemplate, metadata: {name: gpus, namespace: team}, spec: {spec: {devices: {" + devices + "}}}}\n---\n"
}

func requesting(class string, count int) string {
	return fmt.Sprintf("requests: [{name: a, exactly: {deviceClassName: %s, count: %d}}]", class, count)
}

func TestInjectReadsClassesAndClaims(t *testing.T) {
	t.Parallel()
	const (
		inClass    = "nodeSelector: {cloud.google.com/compute-class: fast}, " + byLimit
		tcpxo      = "gpudirect.dev/inject: tcpxo"
		onDRANET   = onA4 + ", gpudirect.dev/dranet: 'true'"
		selectors  = "gke-accelerator|instance-type"
		interfaces = "networking.gke.io/interfaces"
	)
	limited := func(resource string) string { return strings.Replace(byLimit, "nvidia.com/gpu", resource, 1) }
	eight := requesting("gpu.nvidia.com", 8)
	for name, c := range map[string]struct{ input, has, lacks, warns, refuses string }{
		"a class with DRANET": {
			input: classWith("nodePoolConfig: {dra: {networking: {enabled: true}}}, priorities: [{machineType: a4-highgpu-8g}]") + podWith("gpudirect.dev/inject: rdma", inClass),
			has:   "machine=a4-highgpu-8g(?s:.*)gpudirect-rdma-8", lacks: selectors + "|" + interfaces,
		},
		"a namespace's class": {
			input: "{apiVersion: v1, kind: Namespace, metadata: {name: team, labels: {cloud.google.com/default-compute-class: fast}}}\n---\n" +
				classWith("priorities: [{machineType: a3-megagpu-8g}]") + podWith("gpudirect.dev/inject: auto", byLimit),
			has: "machine=a3-megagpu-8g,stack=tcpxo", lacks: selectors,
		},
		"a mixed class":     {input: classWith("priorities: [{machineType: a3-megagpu-8g}, {machineType: a3-highgpu-8g}]") + podWith(tcpxo, inClass), refuses: "ComputeClass fast .*a3-highgpu-8g.*a3-megagpu-8g"},
		"a malformed class": {input: classWith("priorities: 7") + podWith(tcpxo, inClass), has: "stack=tcpxo", lacks: selectors, warns: "ClassUnread"},
		"another family":    {input: podWith(tcpxo, "nodeSelector: {cloud.google.com/machine-family: a4}, "+byLimit), refuses: "machine-family=a4"},
		"another product":   {input: podWith(tcpxo, "nodeSelector: {nvidia.com/gpu.product: NVIDIA-H200}, "+byLimit), refuses: "gpu.product=NVIDIA-H200"},
		"a misspelt GPU":    {input: podWith(tcpxo, limited("nvidia.com/gpus")), refuses: `did you mean nvidia.com/gpu\?`},
		"a slice":           {input: podWith(onA4, limited("nvidia.com/mig-1g.23gb")), refuses: "mig-1g.23gb.*whole GPUs"},
		"a shared GPU":      {input: podWith(tcpxo, limited("nvidia.com/gpu.shared")), refuses: "gpu.shared.*whole GPUs"},
		"GPUs come second":  {input: podWith(onA4, strings.Replace(byLimit, "[", "[{name: proxy, image: a}, ", 1)), refuses: `"proxy".*"main".*DRANET`},

		"a whole node by claim": {input: templateWith("v1", eight) + podWith(onDRANET, byClaim), has: "gpudirect-rdma-8(?s:.*)NCCL_NET", lacks: interfaces + "|limits"},
		"v1beta2":               {input: templateWith("v1beta2", eight) + podWith(onA4, byClaim), has: "stack=rdma"},
		"v1beta1":               {input: templateWith("v1beta1", "requests: [{name: a, deviceClassName: gpu.nvidia.com, count: 8}]") + podWith(onA4, byClaim), has: "stack=rdma"},
		"a claim by its name": {
			input: podWith(onA4, strings.Replace(byClaim, "Template", "", 1)) + "---\n{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: gpus, namespace: team}, spec: {devices: {" + eight + "}}}",
			has:   "stack=rdma",
		},
		"a pod's own pair": {
			input: templateWith("v1", "requests: [{name: a, exactly: {deviceClassName: gpu.nvidia.com}}, {name: b, exactly: {deviceClassName: mrdma.google.com}}]") + podWith(onA4, byClaim),
			has:   "stack=rdma", lacks: interfaces + "|gpudirect-(rdma|pair)-",
		},
		"part of a node":       {input: templateWith("v1", requesting("gpu.nvidia.com", 2)) + podWith(onA4, byClaim), has: "name: gpudirect-pair-(?s:.*)pcieRoot(?s:.*)kind: Pod", lacks: interfaces},
		"a missing template":   {input: podWith(onA4, byClaim), lacks: "stack=", warns: `ResourceClaimTemplate "gpus"`},
		"a malformed template": {input: templateWith("v1beta1", "requests: [{name: a, count: all}]") + podWith(onA4, byClaim), refuses: ":1: ResourceClaimTemplate gpus cannot be read"},
	} {
		t.Run(name, func(t *testing.T) {
			out, warnings, err := run(c.input, "inject", "-f", "-")
			if c.refuses != "" {
				assert.Regexp(t, c.refuses, err)
				return
			}
			require.NoError(t, err)
			assert.Regexp(t, c.has, out)
			assert.Contains(t, warnings, c.warns)
			if c.lacks != "" {
				assert.NotRegexp(t, c.lacks, out)
			}
			again, _, err := run(out, "inject", "-f", "-")
			require.NoError(t, err)
			assert.Equal(t, out, again)
		})
	}
}

func jobSetOf(name string, templates ...string) string {
	var jobs strings.Builder
	head := "apiVersion: jobset.x-k8s.io/v1alpha2\nkind: JobSet\nmetadata: {name: " + name + ", namespace: team}\nspec:\n  replicatedJobs:\n"
	for i, template := range templates {
		fmt.Fprintf(&jobs, "    - name: job%d\n      template:\n        spec:\n          template: {%s}\n", i, template)
	}
	return head + jobs.String()
}

func TestATemplateWithClaimedGPUsIsAGPUTemplate(t *testing.T) {
	t.Parallel()
	silent := "spec: {nodeSelector: {cloud.google.com/gke-accelerator: nvidia-b200}, " + byClaim + "}"
	for class, isGPU := range map[string]bool{"gpu.nvidia.com": true, "fpga.example.com": false} {
		template := templateWith("v1", requesting(class, 8))
		out, _, err := run(template+jobSetOf("a", silent), "inject", "-f", "-", "--opt-in", "auto")
		require.NoError(t, err)
		assert.Equal(t, isGPU, strings.Contains(out, "gpudirect.dev/inject:"), class)
		assert.Equal(t, isGPU, strings.Contains(out, "stack=rdma"), class)

		_, warnings, err := run(template+jobSetOf("a", silent, "metadata: {annotations: {"+onA4+"}}, spec: {"+byLimit+"}"), "inject", "-f", "-")
		require.NoError(t, err)
		assert.Equal(t, isGPU, strings.Contains(warnings, "HalfWiredJob"), class)

		out, _, _ = run(template+jobSetOf("a", silent), "explain", "-f", "-")
		assert.Equal(t, isGPU, strings.Contains(out, "NotOptedIn"), out)
	}
	out, _, _ := run(podWith(onA4, byClaim), "explain", "-f", "-")
	assert.Contains(t, out, "NoGPUs", "with no cluster, a template that is not in the input may well exist")
}

func TestInjectPrintsAComputeDomainForEachJob(t *testing.T) {
	t.Parallel()
	worker := "metadata: {annotations: {gpudirect.dev/machine-type: a4x}}, spec: {" + strings.Replace(byLimit, "8", "4", 1) + "}"
	input := jobSetOf("rdma", worker, worker) + "---\n" + jobSetOf("$NAME", worker)
	out, warnings, err := run(input, "inject", "-f", "-")
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(out, "kind: ComputeDomain"))
	assert.Equal(t, 2, strings.Count(out, "resourceClaimTemplateName: gpudirect-domain-jobset-rdma}"))
	assert.Regexp(t, "resourceClaimTemplateName: gpudirect-domain-[0-9a-f]+}", out)
	assert.Contains(t, out, "numNodes: 0")
	assert.Contains(t, warnings, "DRADriverAssumed")
	again, _, err := run(out, "inject", "-f", "-")
	require.NoError(t, err)
	assert.Equal(t, out, again)

	explained, _, err := run(input, "explain", "-f", "-")
	require.NoError(t, err)
	assert.Regexp(t, "nvlink +a ComputeDomain for the job", explained)

	const driver = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: d, namespace: kube-system}, spec: {template: {spec: {containers: [{name: compute-domains, image: 'a:v25.3.1'}]}}}}\n---\n"
	out, warnings, err = run(driver+input, "inject", "-f", "-")
	require.NoError(t, err)
	assert.NotContains(t, out, "ComputeDomain")
	assert.Contains(t, warnings, "NVLinkOff")
}

func TestInjectReadsOnlyTheChannelOfTheUsersComputeDomain(t *testing.T) {
	t.Parallel()
	out, _, err := run("{apiVersion: resource.nvidia.com/v1beta1, kind: ComputeDomain, metadata: {name: d}, spec: {numNodes: FILL_IN}}", "inject", "-f", "-")
	require.NoError(t, err)
	assert.Contains(t, out, "FILL_IN")
}

func TestUninjectKeepsWhatClassesAndClaimsGive(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"a4x", "a4x-max", "claimed-gpus", "compute-class"} {
		wired, _, err := run("", "inject", "-f", "../../manifests/examples/"+name+".yaml")
		require.NoError(t, err)
		stripped, _, err := run(wired, "uninject", "-f", "-")
		require.NoError(t, err)
		assert.NotRegexp(t, "LD_LIBRARY_PATH|gpudirect-domain-", stripped, name)
		rewired, _, err := run(stripped, "inject", "-f", "-")
		require.NoError(t, err)
		assert.ElementsMatch(t, strings.Fields(wired), strings.Fields(rewired), name)
	}
}

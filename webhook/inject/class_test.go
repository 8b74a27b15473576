package inject_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

const (
	classLabel = "cloud.google.com/compute-class"
	inClass    = "nodeSelector: {" + classLabel + ": fast}"
	withDRANET = "nodePoolConfig: {dra: {networking: {enabled: true}}}"
)

// withClass adds the ComputeClass fast.
func withClass(t *testing.T, cluster inject.Cluster, spec string) inject.Cluster {
	t.Helper()
	var object unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal([]byte("{apiVersion: cloud.google.com/v1, kind: ComputeClass, metadata: {name: fast}, spec: {"+spec+"}}"), &object))
	class, err := inject.ComputeClassOf(&object)
	require.NoError(t, err)
	cluster.ComputeClasses = append(cluster.ComputeClasses, class)
	return cluster
}

func TestAPodInAClassGetsItsMachineAndNoSelector(t *testing.T) {
	cluster := withClass(t, withPools(inject.Cluster{}, highPool("a", "r-a")), "priorities: [{machineType: a3-highgpu-8g, spot: true}, {machineType: n2-standard-4}, {machineType: a3-edgegpu-8g}]")
	byNamespace := func(key string) inject.Cluster {
		c := cluster
		c.NamespaceLabels = map[string]string{key: "fast"}
		return c
	}
	for name, g := range map[string]given{
		"a selector":                {spec: inClass, cluster: cluster},
		"an affinity":               {spec: affinity(expression(classLabel, "In", "fast")), cluster: cluster},
		"its namespace":             {cluster: byNamespace("cloud.google.com/default-compute-class")},
		"its namespace's other key": {cluster: byNamespace("cloud.google.com/default-compute-class-non-daemonset")},
	} {
		t.Run(name, func(t *testing.T) {
			g.mode = "auto"
			w := g.wire(t)
			assert.Equal(t, "a3-highgpu-8g", w.Machine)
			assert.Equal(t, "tcpx", w.Stack)
			assert.Nil(t, w.Pool)
			assert.Subset(t, map[string]string{classLabel: "fast"}, w.Spec.NodeSelector)
			assert.Contains(t, w.Spec.Tolerations, corev1.Toleration{Key: classLabel, Operator: "Equal", Value: "fast", Effect: "NoSchedule"})
		})
	}
	ofDaemonSet := given{mode: "tcpxo", metadata: "ownerReferences: [{kind: DaemonSet, controller: true}]", cluster: byNamespace("cloud.google.com/default-compute-class-non-daemonset")}
	assert.Contains(t, ofDaemonSet.wire(t).Spec.NodeSelector, accelerator)
}

func TestWhatAClassCannotGiveIsRefused(t *testing.T) {
	const mega, high = "{machineType: a3-megagpu-8g}", "{gpu: {type: nvidia-h100-80gb, count: 8}}"
	for name, c := range map[string]struct {
		spec, annotations string
		says              []string
	}{
		"two stacks":             {"priorities: [" + mega + ", " + high + "]", "~/machine-type: a3-mega", []string{"ComputeClass fast", "a3-megagpu-8g", "a3-highgpu-8g", "split it"}},
		"a whole family":         {"priorities: [{machineFamily: a3}]", "", []string{"a3-ultragpu-8g", "split it"}},
		"an unknown GPU":         {"priorities: [" + mega + ", {gpu: {type: nvidia-z1}}]", "", []string{"nvidia-z1"}},
		"an unknown GPU machine": {"priorities: [" + mega + ", {machineType: a9-highgpu-8g}]", "", []string{"a9-highgpu-8g"}},
		"another machine":        {"priorities: [" + mega + "]", onA4, []string{"gives a3-megagpu-8g", "a4-highgpu-8g"}},
		"another stack":          {"priorities: [" + mega + "]", "~/inject: rdma", []string{"ComputeClass fast"}},
		"too few GPUs":           {"priorities: [{gpu: {type: nvidia-l4, count: 1}}]", "", []string{"gives no machine"}},
		"a GPUPool":              {"priorities: [" + mega + "]", "~/pool: a", []string{"GPUPool", "ComputeClass fast"}},
		"shared GPUs":            {"priorities: [{machineType: a3-megagpu-8g, gpu: {gpuSharing: {sharingStrategy: MPS}}}]", "~/inject: tcpxo", []string{"shares its GPUs"}},
		"DRANET for TCPXO":       {withDRANET + ", priorities: [" + mega + "]", "", []string{"turns DRANET on"}},
		"Networks on DRANET":     {withDRANET + ", priorities: [{machineFamily: a4}]", "~/networks: 'r-[0-7]'", []string{"only to a resource claim"}},
		"a profile alone":        {"priorities: [{machineFamily: a4, acceleratorNetworkProfile: auto}]", "", []string{"nodePoolConfig.dra.networking.enabled"}},
	} {
		t.Run(name, func(t *testing.T) {
			given{metadata: "labels: {gpudirect: auto}", annotations: c.annotations, spec: inClass, cluster: withClass(t, inject.Cluster{Complete: true}, c.spec)}.refused(t, c.says...)
		})
	}
}

func TestAClassDecidesClaimsAndTheInstaller(t *testing.T) {
	cluster := withClass(t, inject.Cluster{Complete: true}, withDRANET+", priorities: [{machineType: a4-highgpu-8g, acceleratorNetworkProfile: auto, gpuDirect: rdma}]")
	w := given{mode: "rdma", annotations: "~/extra-library-path: ''", spec: inClass, cluster: cluster}.wire(t)
	assert.Equal(t, "gpudirect-rdma-8", *w.Spec.ResourceClaims[0].ResourceClaimTemplateName)
	assert.NotContains(t, w.Annotations, interfaces)
	assert.Equal(t, "node", w.Plugin)
	assert.Equal(t, []string{"gpudirect-wait"}, w.initNames())
	assert.Empty(t, w.Warnings)
}

func TestMachinesOfAClassThatAreWiredAlike(t *testing.T) {
	small := withClass(t, inject.Cluster{}, "priorities: [{gpu: {type: nvidia-l4, count: 1}}, {gpu: {type: nvidia-tesla-t4, count: 1}}, {machineType: a3-megagpu-8g}]")
	assert.Equal(t, "schedule", given{mode: "auto", gpus: 1, spec: inClass, cluster: small}.wire(t).Stack)
	assert.Equal(t, "tcpxo", given{mode: "auto", spec: inClass, cluster: small}.wire(t).Stack, "the others are too small")

	fallback := withClass(t, inject.Cluster{}, "priorities: [{machineFamily: a4}, {gpu: {type: nvidia-l4, count: 1, gpuSharing: {maxSharedClientsPerGPU: 2}}}]")
	assert.Equal(t, "rdma", given{mode: "auto", spec: inClass, cluster: fallback}.wire(t).Stack)

	uncounted := withClass(t, inject.Cluster{}, "priorities: [{machineFamily: a4}, {machineType: g2-standard-4, gpu: {type: nvidia-l4, gpuSharing: {maxSharedClientsPerGPU: 2}}}]")
	assert.Equal(t, "rdma", given{mode: "auto", spec: inClass, cluster: uncounted}.wire(t).Stack, "the machine type tells that it is too small")

	two := withClass(t, withClass(t, inject.Cluster{}, withDRANET+", priorities: [{machineFamily: a4}]"), withDRANET+", priorities: [{machineFamily: a4, spot: true}]")
	two.ComputeClasses[1].Name = "cheap"
	assert.Len(t, given{mode: "auto", spec: affinity(expression(classLabel, "In", "fast, cheap")), cluster: two}.wire(t).Spec.ResourceClaims, 1)

	rdma := withClass(t, inject.Cluster{}, "priorities: [{machineType: a3-ultragpu-8g}, {machineFamily: a4}]")
	assert.Equal(t, "nics", given{mode: "nics", spec: inClass, cluster: rdma}.wire(t).Stack)
	given{mode: "rdma", spec: inClass, cluster: rdma}.refused(t, "wired differently")
}

func TestClassesThatDifferInDRANET(t *testing.T) {
	const a4 = "priorities: [{machineFamily: a4}]"
	besideDRANET := func(other string) given {
		cluster := withClass(t, withClass(t, inject.Cluster{}, withDRANET+", "+a4), other)
		cluster.ComputeClasses[1].Name = "plain"
		return given{mode: "auto", spec: affinity(expression(classLabel, "In", "fast, plain")), cluster: cluster}
	}
	besideDRANET(a4).refused(t, "ComputeClass fast turns DRANET on and plain does not", "select one")
	besideDRANET("priorities: [{machineType: a3-megagpu-8g}]").refused(t, "wired differently")
	assert.Len(t, besideDRANET("priorities: [{gpu: {type: nvidia-l4, count: 1}}]").wire(t).Spec.ResourceClaims, 1, "the other is too small")

	const mega = "priorities: [{machineType: a3-megagpu-8g}]"
	tcpxo := besideDRANET(mega)
	tcpxo.cluster.ComputeClasses[0] = withClass(t, inject.Cluster{}, withDRANET+", "+mega).ComputeClasses[0]
	assert.Len(t, tcpxo.wire(t).Networks, 8, "TCPXO can have only Networks, so there is no choice to make")

	for name, c := range map[string]struct {
		change           func(*given)
		claims, networks int
	}{
		"a selector for one": {func(g *given) { g.spec += ", " + inClass }, 1, 0},
		"an affinity against one": {func(g *given) {
			g.spec = affinity("{matchExpressions: [{key: " + classLabel + ", operator: In, values: [fast, plain]}, {key: " + classLabel + ", operator: NotIn, values: [fast]}]}")
		}, 0, 8},
		"selecting DRANET's nodes": {func(g *given) { g.spec += ", nodeSelector: {" + machineconfig.DRANETLabel + ": 'true'}" }, 1, 0},
		"asking for a claim":       {func(g *given) { g.annotations = "~/dranet: 'true'" }, 1, 0},
		"naming Networks":          {func(g *given) { g.annotations = "~/networks: 'r-[0-7]'" }, 0, 8},
		"the node's NICs":          {func(g *given) { g.spec, g.annotations = g.spec+", hostNetwork: true", "~/privileged: 'true'" }, 0, 0},
		"scheduling only":          {func(g *given) { g.mode = "schedule" }, 0, 0},
	} {
		g := besideDRANET(a4)
		c.change(&g)
		w := g.wire(t)
		assert.Equal(t, "a4-highgpu-8g", w.Machine, name)
		assert.Len(t, w.Spec.ResourceClaims, c.claims, name)
		assert.Len(t, w.Networks, c.networks, name)
		assert.NotContains(t, w.codes(), "ClassUnread", name)
	}
}

func TestModeEnvInAClassOfMachinesWithNoStack(t *testing.T) {
	given{mode: "env", gpus: 1, spec: inClass, cluster: withClass(t, inject.Cluster{}, "priorities: [{machineFamily: g2}]")}.refused(t, "has no stack")
}

func TestAClassOfNodePoolsIsKnownByTheirNodes(t *testing.T) {
	const spec = "priorities: [{nodepools: [mega]}]"
	assert.Equal(t, "tcpxo", given{mode: "auto", spec: inClass, cluster: withClass(t, nodes(highNode, "m a3-megagpu-8g nvidia-h100-mega-80gb mega"), spec)}.wire(t).Stack)
	empty := withClass(t, nodes(highNode), spec)
	assert.Equal(t, "rdma", given{annotations: onA4, spec: inClass, cluster: empty}.wire(t).Stack)
	given{mode: "auto", spec: inClass, cluster: empty, table: "{version: 1, defaultMachine: a4}"}.refused(t, "nothing tells", "machine-type")
}

func TestAClassThatLeavesDoubtDrawsAWarning(t *testing.T) {
	w := given{mode: "tcpxo", spec: inClass}.wire(t)
	assert.Contains(t, w.codes(), "ClassUnread")
	assert.NotContains(t, w.Spec.NodeSelector, accelerator)

	anyway := withClass(t, inject.Cluster{}, "whenUnsatisfiable: ScaleUpAnyway, priorities: [{machineType: a3-megagpu-8g}]")
	assert.Contains(t, given{mode: "auto", spec: inClass, cluster: anyway}.wire(t).codes(), "ClassMayVary")
	both := "nodeSelector: {" + classLabel + ": fast, " + accelerator + ": nvidia-h100-mega-80gb}"
	assert.Contains(t, given{mode: "auto", spec: both, cluster: anyway}.wire(t).codes(), "SelectorBesideClass")
}

func TestOtherSelectorsNarrowTheMachine(t *testing.T) {
	for selector, want := range map[string]string{
		"cloud.google.com/machine-family: a4":           "a4-highgpu-8g",
		"cloud.google.com/machine-type: a3-megagpu-8g":  "a3-megagpu-8g",
		"nvidia.com/gpu.product: NVIDIA-H200":           "a3-ultragpu-8g",
		"nvidia.com/gpu.product: NVIDIA-B200":           "a4-highgpu-8g",
		"nvidia.com/gpu.product: NVIDIA-A100-SXM4-40GB": "a2-highgpu-8g",
	} {
		assert.Equal(t, want, given{mode: "auto", spec: "nodeSelector: {" + selector + "}"}.wire(t).Machine, selector)
	}
	assert.Equal(t, "tcpxo", given{mode: "tcpxo", spec: "nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}"}.wire(t).Stack)
	given{mode: "tcpxo", spec: "nodeSelector: {cloud.google.com/machine-family: a4}"}.refused(t, "cloud.google.com/machine-family=a4")
	given{mode: "tcpx", spec: "nodeSelector: {nvidia.com/gpu.product: NVIDIA-H200}"}.refused(t, "nvidia.com/gpu.product=NVIDIA-H200")
	given{mode: "auto", spec: "nodeSelector: {nvidia.com/gpu.product: NVIDIA-L40S}", table: "{version: 1, defaultMachine: a4}"}.refused(t, "NVIDIA-L40S")
}

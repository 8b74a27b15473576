package inject_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/webhook/inject"
)

const (
	megaNode = "mega-0 a3-megagpu-8g nvidia-h100-mega-80gb mega"
	highNode = "high-0 a3-highgpu-8g nvidia-h100-80gb high"
	edgeNode = "edge-0 a3-edgegpu-8g nvidia-h100-80gb edge"
	l4Node   = "l4-0 g2-standard-24 nvidia-l4 l4"
	cpuNode  = "cpu-0 e2-standard-8 none cpu"

	selectH100 = "nodeSelector: {" + accelerator + ": nvidia-h100-80gb}"
)

func TestChoosingTheMachine(t *testing.T) {
	mixed := nodes(megaNode, highNode, l4Node, cpuNode)
	for name, tt := range map[string]struct {
		given
		machine, stack string
		// instanceType is what the pod selects in the end.
		instanceType string
	}{
		"a named machine selects its instance type": {given{annotations: "~/machine-type: a3-mega"}, "a3-megagpu-8g", "tcpxo", "a3-megagpu-8g"},
		"a named variant": {given{annotations: "~/machine-type: a3-edgegpu-8g-nolssd"}, "a3-edgegpu-8g", "tcpx", "a3-edgegpu-8g-nolssd"},
		"the variant that the cluster has": {
			given{annotations: "~/machine-type: a4x", gpus: 4, cluster: nodes("n a4x-highgpu-4g-nolssd nvidia-gb200 p")}, "a4x-highgpu-4g", "rdma", "a4x-highgpu-4g-nolssd",
		},
		"an N1 type":                      {given{annotations: "~/machine-type: n1-standard-8", gpus: 1}, "n1-t4", "schedule", "n1-standard-8"},
		"an N1 type by selector":          {given{mode: "auto", gpus: 1, spec: "nodeSelector: {" + instanceType + ": n1-highmem-4}"}, "n1-t4", "schedule", "n1-highmem-4"},
		"the N1 family":                   {given{annotations: "~/machine-type: t4", gpus: 1}, "n1-t4", "schedule", ""},
		"the stack alone":                 {given{mode: "tcpxo"}, "a3-megagpu-8g", "tcpxo", ""},
		"tcpx defaults to A3 High":        {given{mode: "tcpx"}, "a3-highgpu-8g", "tcpx", ""},
		"tcpx follows the nodes":          {given{mode: "tcpx", cluster: nodes(edgeNode)}, "a3-edgegpu-8g", "tcpx", ""},
		"rdma and the GPU count":          {given{mode: "rdma", gpus: 4}, "a4x-highgpu-4g", "rdma", ""},
		"a selector and the GPU count":    {given{mode: "auto", spec: selectH100}, "a3-highgpu-8g", "tcpx", ""},
		"machines that are wired alike":   {given{mode: "auto", gpus: 2, spec: "nodeSelector: {" + accelerator + ": nvidia-l4}"}, "g2-standard-24", "schedule", ""},
		"affinity":                        {given{mode: "auto", spec: affinity(expression(accelerator, "In", "nvidia-b200"))}, "a4-highgpu-8g", "rdma", ""},
		"NotIn":                           {given{mode: "rdma", spec: affinity(expression(instanceType, "NotIn", "a4-highgpu-8g"))}, "a3-ultragpu-8g", "rdma", ""},
		"the architecture":                {given{mode: "auto", gpus: 4, spec: "nodeSelector: {kubernetes.io/arch: arm64}"}, "a4x-highgpu-4g", "rdma", ""},
		"nodeName":                        {given{mode: "auto", spec: "nodeName: high-0", cluster: mixed}, "a3-highgpu-8g", "tcpx", ""},
		"a node pool":                     {given{mode: "auto", spec: "nodeSelector: {cloud.google.com/gke-nodepool: mega}", cluster: mixed}, "a3-megagpu-8g", "tcpxo", ""},
		"a node pool beats the default":   {given{mode: "auto", gpus: 1, spec: "nodeSelector: {cloud.google.com/gke-nodepool: l4}", cluster: mixed, table: "defaultMachine: a4"}, "g2-standard-24", "schedule", ""},
		"a DaemonSet's node":              {given{mode: "auto", spec: affinity("{matchFields: [{key: metadata.name, operator: In, values: [mega-0]}]}"), cluster: mixed}, "a3-megagpu-8g", "tcpxo", ""},
		"the only nodes that fit":         {given{mode: "auto", cluster: nodes(megaNode, l4Node, cpuNode)}, "a3-megagpu-8g", "tcpxo", ""},
		"nodes beat the default":          {given{mode: "auto", cluster: nodes(megaNode), table: "defaultMachine: a4"}, "a3-megagpu-8g", "tcpxo", ""},
		"the default among the nodes":     {given{mode: "auto", cluster: mixed, table: "defaultMachine: a3-high"}, "a3-highgpu-8g", "tcpx", ""},
		"a machine with no nodes yet":     {given{mode: "tcpxo", cluster: nodes(highNode)}, "a3-megagpu-8g", "tcpxo", ""},
		"the pod's own daemon":            {given{mode: "auto", others: "{name: d, image: '" + tcpxoImage + ":v1.0.21'}"}, "a3-megagpu-8g", "tcpxo", ""},
		"a lookalike with other wiring":   {given{mode: "tcpx", table: "machines: {a3-edgegpu-8g: {env: {A: b}}}"}, "a3-highgpu-8g", "tcpx", "a3-highgpu-8g"},
		"schedule on a GPUDirect machine": {given{mode: "schedule", cluster: nodes(megaNode)}, "a3-megagpu-8g", "schedule", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := tt.wire(t)
			assert.Equal(t, []string{tt.machine, tt.stack, tt.instanceType}, []string{w.Machine, w.Stack, w.Spec.NodeSelector[instanceType]})
			assert.NotEmpty(t, w.Spec.NodeSelector[accelerator])
		})
	}
}

func TestNoMachineOrSeveralIsARefusal(t *testing.T) {
	given{mode: "rdma"}.refused(t, "a4-highgpu-8g, a3-ultragpu-8g, which are wired differently", "gpudirect.dev/machine-type")
	given{mode: "auto", cluster: nodes(megaNode, highNode)}.refused(t, "a3-highgpu-8g, a3-megagpu-8g, which")
	given{mode: "auto", spec: affinity(expression(accelerator, "In", "nvidia-b200"), expression(accelerator, "In", "nvidia-l4"))}.refused(t, "wired differently")
	given{mode: "auto", spec: "nodeSelector: {" + accelerator + ": nvidia-tesla-v100}"}.refused(t, "matches no machine in the table")
	given{annotations: "~/machine-type: a3-mega", spec: selectH100}.refused(t, "rules out its nodes", accelerator+"=nvidia-h100-mega-80gb")
	given{annotations: "~/machine-type: a3-edgegpu-8g-nolssd", spec: "nodeSelector: {" + instanceType + ": a3-edgegpu-8g}"}.refused(t, "rules out its nodes")
	given{annotations: "~/machine-type: g2-standard-4", gpus: 2}.refused(t, "requests 2 GPUs", "g2-standard-4, has 1")
	given{mode: "tcpxo", spec: "nodeName: high-0", cluster: nodes(highNode, megaNode)}.refused(t, "allow only a3-highgpu-8g")
	given{annotations: "~/machine-type: a3-mega", spec: "nodeSelector: {cloud.google.com/gke-nodepool: high}", cluster: nodes(highNode)}.refused(t, "node high-0 is a3-highgpu-8g")
	given{mode: "auto", spec: "nodeName: cpu-0", cluster: nodes(cpuNode, megaNode)}.refused(t, "node cpu-0 is no GPU machine")
	given{mode: "env", annotations: "~/machine-type: g2-standard-4", main: "resources: {}"}.refused(t, "has no stack")
}

func TestAGuessAboutAnEmptyNodePoolIsWarnedOf(t *testing.T) {
	g := given{mode: "auto", spec: "nodeSelector: {cloud.google.com/gke-nodepool: empty}", cluster: nodes(megaNode)}
	g.refused(t, "wired differently")
	g.table = "defaultMachine: a4"
	assert.Contains(t, g.wire(t).warned(), "the default machine a4-highgpu-8g was assumed")
}

func TestPartOfANodeGetsSchedulingOnly(t *testing.T) {
	w := given{annotations: "~/machine-type: a3-mega", gpus: 4}.wire(t)
	assert.Equal(t, "machine=a3-megagpu-8g,stack=schedule", w.Annotations[record])
	assert.Contains(t, w.warned(), "GPUDirect needs all 8 GPUs")
	assert.Empty(t, w.main().Env)
	assert.Empty(t, w.Spec.Volumes)
	assert.Empty(t, given{mode: "schedule", annotations: "~/machine-type: a3-mega", gpus: 4}.wire(t).Warnings)
}

func TestTolerationsAreAddedOnlyWhereNoneCovers(t *testing.T) {
	for tolerations, added := range map[string]int{
		"{operator: Exists}": 0,
		"{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}":                            1,
		"{key: nvidia.com/gpu, value: present}, {key: kubernetes.io/arch, operator: Exists}":     0,
		"{key: nvidia.com/gpu, value: other}, {key: kubernetes.io/arch, value: arm64}":           1,
		"{key: nvidia.com/gpu, operator: Exists, effect: NoExecute}, {key: a, operator: Exists}": 2,
	} {
		g := given{mode: "rdma", gpus: 4, spec: "tolerations: [" + tolerations + "]"}
		before := given{spec: g.spec}.wire(t).Spec.Tolerations
		assert.Len(t, g.wire(t).Spec.Tolerations, len(before)+added, tolerations)
	}
}

func TestATimeSlicedClusterOffGKE(t *testing.T) {
	table, err := os.ReadFile("../../manifests/examples/machines-time-sliced.yaml")
	require.NoError(t, err)
	g := given{mode: "auto", gpus: 1, table: string(table)}
	w := g.wire(t)
	assert.Equal(t, map[string]string{"gpu": "true"}, w.Spec.NodeSelector)
	assert.Equal(t, []corev1.Toleration{{Key: "nvidia.com/gpu", Operator: "Exists", Effect: "NoSchedule"}}, w.Spec.Tolerations)
	assert.Empty(t, w.Warnings)

	g.gpus = 20
	assert.Contains(t, g.wire(t).warned(), "gives no more memory or compute")
	g.gpus = 21
	g.refused(t, "time-sliced, has 20")

	// With no default, the pod's selector or the nodes tell.
	g = given{mode: "auto", gpus: 1, table: "machines: {mine: {nodeSelector: {gpu: true}, gpus: 1}}", spec: "nodeSelector: {gpu: 'true'}"}
	assert.Equal(t, "mine", g.wire(t).Machine)
	g.spec, g.cluster = "", inject.Cluster{Nodes: []inject.Node{{Name: "n", Labels: map[string]string{"gpu": "true", instanceType: "k3s"}}}}
	assert.Equal(t, "mine", g.wire(t).Machine)
}

func TestRDMAWiringByHandRulesOutTheDefaultMachine(t *testing.T) {
	g := given{mode: "auto", table: "defaultMachine: a3-mega", annotations: ownNICs("eth2=rdma-0")}
	g.refused(t, "a4-highgpu-8g, a3-ultragpu-8g, which are wired differently")
	g.annotations, g.spec, g.main = "", "resourceClaims: [{name: rdma}]", "resources: {limits: {nvidia.com/gpu: 8}, claims: [{name: rdma}]}"
	g.refused(t, "a4-highgpu-8g, a3-ultragpu-8g, which are wired differently")
}

func TestALauncherIsToldToNameItsWorkersMachine(t *testing.T) {
	launcher := given{mode: "env", main: "resources: {}"}
	_, err := launcher.try(t, launcher.json(t))
	require.ErrorContains(t, err, "gpudirect.dev/machine-type")
	assert.NotContains(t, err.Error(), "select the label", "a launcher's selectors say nothing of its workers")
}

package inject_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/webhook/inject"
)

const onDRANET = onA4 + ", ~/dranet: 'true'"

func gpuRequest(fields string) string {
	return "{name: gpu, exactly: {deviceClassName: gpu.nvidia.com, " + fields + "}}"
}

// claiming gives main its GPUs by a claim from a template with these requests.
func (g given) claiming(t *testing.T, requests string) given {
	t.Helper()
	var template resourcev1.ResourceClaimTemplate
	require.NoError(t, yaml.UnmarshalStrict([]byte("{metadata: {name: cards}, spec: {spec: {devices: {requests: ["+requests+"]}}}}"), &template))
	g.cluster.ClaimTemplates = append(g.cluster.ClaimTemplates, inject.ClaimTemplateOf(&template))
	g.spec, g.main = "resourceClaims: [{name: mine, resourceClaimTemplateName: cards}]", "resources: {claims: [{name: mine}]}"
	return g
}

func TestClaimedGPUsCount(t *testing.T) {
	for _, fields := range []string{"count: 8", "allocationMode: All"} {
		w := given{annotations: onDRANET}.claiming(t, gpuRequest(fields)).wire(t)
		assert.Equal(t, []string{"cards", "gpudirect-rdma-8"}, w.templates())
		assert.Equal(t, "gIB", env(w.main())["NCCL_NET"])
		assert.Empty(t, w.main().Resources.Limits)
		assert.Equal(t, "nvidia.com/gpu", w.Spec.Tolerations[0].Key)
		assert.Equal(t, []string{"LibraryPathHidden"}, w.codes())
	}
	optedIn := nodes(highNode)
	optedIn.NamespaceLabels = map[string]string{"gpudirect.dev/inject": "auto"}
	assert.Equal(t, "tcpx", given{cluster: optedIn}.claiming(t, gpuRequest("count: 8")).wire(t).Stack)
	assert.Equal(t, inject.Result{}, given{cluster: optedIn}.claiming(t, "{name: a, exactly: {deviceClassName: fpga.example}}").wire(t).Result)
	assert.Contains(t, given{annotations: "~/machine-type: a4x"}.claiming(t, gpuRequest("count: 4")).wire(t).codes(), "ComputeDomainMissing")
}

func TestPartOfANodeGetsANICForEachClaimedGPU(t *testing.T) {
	w := given{annotations: onDRANET, others: "{name: proxy, image: a}"}.claiming(t, gpuRequest("count: 3, selectors: [{cel: {expression: 'true'}}]")).wire(t)
	require.NotNil(t, w.ClaimTemplate)
	name := w.ClaimTemplate.Name
	assert.Equal(t, "rdma", w.Stack)
	assert.Equal(t, []string{name, name, name}, w.templates())
	assert.Len(t, w.main().Resources.Claims, 3)
	assert.Empty(t, w.Spec.Containers[1].Resources.Claims)
	assert.Equal(t, []string{"LibraryPathHidden"}, w.codes())
	got, err := yaml.Marshal(w.ClaimTemplate.Spec.Spec.Devices)
	require.NoError(t, err)
	assert.YAMLEq(t, `
requests:
  - {name: gpu, exactly: {deviceClassName: gpu.nvidia.com, allocationMode: ExactCount, count: 1, selectors: [{cel: {expression: 'true'}}]}}
  - {name: gpudirect-nic, exactly: {deviceClassName: mrdma.google.com, allocationMode: ExactCount, count: 1}}
constraints: [{requests: [gpu, gpudirect-nic], matchAttribute: resource.kubernetes.io/pcieRoot}]`, string(got))

	own := given{mode: "rdma", annotations: onA4}.claiming(t, gpuRequest("count: 2")+", {name: nic, exactly: {deviceClassName: mrdma.google.com, count: 2}}").wire(t)
	assert.Equal(t, []string{"cards"}, own.templates())
	assert.Equal(t, []string{"NICsNotPaired", "LibraryPathHidden"}, own.codes())
}

func TestWherePartOfANodeGetsNoNICs(t *testing.T) {
	four := gpuRequest("count: 4")
	onNetworks := nodes("n a4-highgpu-8g nvidia-b200 p")
	for name, g := range map[string]given{
		"GPUs of the device plugin": {annotations: onDRANET, gpus: 4},
		"nodes with Networks":       given{annotations: onA4, cluster: onNetworks}.claiming(t, four),
		"no sign of DRANET":         given{annotations: onA4}.claiming(t, four),
		"A4X":                       given{annotations: "~/machine-type: a4x, ~/dranet: 'true'"}.claiming(t, gpuRequest("count: 2")),
		"a claim of several parts":  given{annotations: onDRANET}.claiming(t, four+", {name: b, exactly: {deviceClassName: fpga.example}}"),
	} {
		w := g.wire(t)
		assert.Equal(t, "schedule", w.Stack, name)
		assert.Equal(t, []string{"PartOfNode"}, w.codes(), name)
	}
	given{mode: "rdma", cluster: onNetworks}.claiming(t, four).refused(t, "exactly the 8 GPUs", "DRANET")
	assert.Len(t, given{mode: "rdma", annotations: onA4}.claiming(t, four).wire(t).Spec.ResourceClaims, 4, "a named stack is taken at its word")
}

func TestModeNICsGivesTheDriverAndNoNCCLSettings(t *testing.T) {
	w := given{mode: "nics", annotations: onA4, cluster: seenWith()}.wire(t)
	assert.Len(t, w.Networks, 8)
	assert.Equal(t, map[string]string{libraryPath: "/usr/local/nvidia/lib64"}, env(w.main()))
	assert.Equal(t, map[string]string{"/usr/local/nvidia": "/home/kubernetes/bin/nvidia", "/dev/shm": "gpudirect-shm"}, w.mounts(w.main()))
	assert.Empty(t, w.Spec.InitContainers)
	assert.Equal(t, "machine=a4-highgpu-8g,stack=nics", w.Annotations[record])
	assert.Len(t, given{mode: "nics", annotations: onA4}.claiming(t, gpuRequest("count: 1")).wire(t).Spec.ResourceClaims, 1)
	given{mode: "nics", annotations: "~/machine-type: a3-mega"}.refused(t, "nics runs on")
}

func TestAPodThatMeantToAskForGPUsIsToldWhyItGetsNothing(t *testing.T) {
	requesting := func(mode, resource string) given {
		return given{mode: mode, main: "resources: {limits: {" + resource + ": 1}}"}
	}
	for resource, advice := range map[string]string{
		"nvidia.com/gpus": "did you mean nvidia.com/gpu?", "nvidia.com/GPU": "did you mean", "nvidia.com/mig-1g.10gb": "whole GPUs", "nvidia.com/gpu.shared": "whole GPUs",
	} {
		requesting("tcpxo", resource).refused(t, resource, advice)
		assert.Contains(t, requesting("auto", resource).wire(t).warned(), resource)
	}
	assert.Contains(t, requesting("tcpxo", "nvidia.com/GH100").wire(t).warned(), "nvidia.com/GH100")
	assert.Empty(t, requesting("tcpxo", "cpu").wire(t).Warnings)

	slice := requesting("auto", "nvidia.com/mig-1g.5gb")
	slice.annotations = "~/machine-type: a2-highgpu-1g"
	assert.Equal(t, "schedule", slice.wire(t).Stack)
	assert.Contains(t, slice.wire(t).warned(), "nvidia.com/mig-1g.5gb")

	given{mode: "rdma", spec: "nodeSelector: {nvidia.com/gpu.product: NVIDIA-H200-SHARED}"}.refused(t, "whole GPUs")
	const partitioned = "nodeSelector: {cloud.google.com/gke-gpu-partition-size: 1g.10gb}"
	given{mode: "tcpxo", spec: partitioned}.refused(t, "gke-gpu-partition-size")
	assert.Equal(t, "schedule", given{annotations: onA4, spec: partitioned}.wire(t).Stack)
	given{mode: "rdma"}.claiming(t, "{name: a, exactly: {deviceClassName: mig.nvidia.com}}").refused(t, "MIG")
}

func TestAClaimThatCannotBeCountedIsNamed(t *testing.T) {
	assert.Contains(t, given{mode: "rdma"}.claiming(t, "{name: a, firstAvailable: [{name: b, deviceClassName: gpu.nvidia.com}]}").wire(t).warned(), `"mine" lists alternatives`)
	assert.Contains(t, given{mode: "rdma"}.claiming(t, "{name: a, exactly: {deviceClassName: big-gpu.example}}").wire(t).warned(), "big-gpu.example")
	unused := given{mode: "rdma"}.claiming(t, gpuRequest("count: 8"))
	unused.main = "resources: {}"
	assert.Contains(t, unused.wire(t).warned(), "no container uses")
	unseen := given{mode: "rdma"}.claiming(t, gpuRequest("count: 8"))
	unseen.cluster = inject.Cluster{}
	assert.Contains(t, unseen.wire(t).warned(), `ResourceClaimTemplate "cards"`)
	unseen.cluster = inject.Cluster{Complete: true, Admitting: true}
	unseen.refused(t, `ResourceClaimTemplate "cards"`, "create that first")
}

func TestAPodThatIsShortOfGPUsIsToldOfAClaimThatWasNotCounted(t *testing.T) {
	for says, requests := range map[string]string{
		`ResourceClaimTemplate "cards"`: "",
		"lists alternatives":            "{name: a, firstAvailable: [{name: b, deviceClassName: gpu.nvidia.com}]}",
		"big-gpu.example":               "{name: a, exactly: {deviceClassName: big-gpu.example}}",
	} {
		g := given{annotations: onA4}.claiming(t, requests)
		if g.main = "resources: {limits: {nvidia.com/gpu: 4}, claims: [{name: mine}]}"; requests == "" {
			g.cluster = inject.Cluster{}
		}
		w := g.wire(t)
		assert.Equal(t, []string{"PartOfNode"}, w.codes())
		assert.Contains(t, w.warned(), `claim "mine"`)
		assert.Contains(t, w.warned(), says)
		g.mode = "rdma"
		g.refused(t, "exactly the 8 GPUs", `claim "mine"`, says)
	}
}

func TestWithRDMANetworksTheGPUContainerMustBeFirst(t *testing.T) {
	g := given{annotations: onA4, main: "resources: {}", others: "{name: trainer, image: a, resources: {limits: {nvidia.com/gpu: 8}}}"}
	g.refused(t, `"main"`, `"trainer"`, "DRANET")
	assert.NotEmpty(t, g.rewire(t, patched(t, g.json(t), `[{"op": "replace", "path": "/spec/containers/0/name", "value": "gke-gcsfuse-sidecar"}]`)).Patch)
	for _, fine := range []string{onDRANET, "~/machine-type: a3-mega"} {
		g.annotations = fine
		assert.NotEmpty(t, g.wire(t).Patch)
	}
}

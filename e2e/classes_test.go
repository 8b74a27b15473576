package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

func TestClassesClaimsAndDomains(t *testing.T) {
	s := newGKE(t, sandbox.Options{
		Networks: rdmas[:4], Nodes: []*corev1.Node{sim.ExampleClassNode("class-0"), sim.ExampleClassNode("class-1")},
		APIServerArgs: []string{"--enable-admission-plugins=OwnerReferencesPermissionEnforcement"},
	})
	// The server is running by now, so it has to notice each API that comes.
	kubectl(t, s.Sandbox, sandbox.LooseCRD("jobset.x-k8s.io", "v1alpha2", "JobSet", "jobsets"), "create", "-f", "-")
	for name, test := range map[string]func(*testing.T, gkeSandbox){
		"a Job that selects a class completes":            testAJobThatSelectsAClass,
		"two pods share a node, each GPU with its NIC":    testTwoPodsShareANode,
		"claimed GPUs count everywhere":                   testClaimedGPUsCountEverywhere,
		"each A4X job has a ComputeDomain while it lasts": testEachJobHasAComputeDomain,
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t, s) })
	}
}

func testAJobThatSelectsAClass(t *testing.T, s gkeSandbox) {
	namespace := newNamespace(t, s.Sandbox, "")
	selecting := func(class string, annotations ...string) *corev1.Pod {
		pod := newPod(namespace, 8, annotations...)
		pod.Spec.NodeSelector = map[string]string{sim.ClassLabel: class}
		return pod
	}
	require.NoError(t, s.Sim.RefuseSelectorsBesideClasses(t.Context()))
	conflicting := selecting("a4-rdma")
	conflicting.Spec.NodeSelector[corev1.LabelInstanceTypeStable] = "a4-highgpu-8g"
	awaitWiring(t, s.Sandbox, conflicting, "may not select a machine")

	unread := func(class string) {
		pod := wiredPod(t, s.Sandbox, selecting(class, v1alpha1.MachineTypeAnnotation, "a3-ultra", v1alpha1.DRANETAnnotation, "true"))
		assert.Len(t, pod.Spec.NodeSelector, 1)
	}
	unread("a4-rdma")
	manifest := example(t, "compute-class.yaml")
	awaitFinding(t, s.Sandbox, manifest, "prerequisites failed: has no ComputeClass API, so class a4-rdma cannot be created", "-f", "-", "-n", namespace)
	require.NoError(t, s.InstallCRD(t.Context(), sandbox.ClassCRD))
	report := runCheck(t, s.Sandbox, manifest, "-f", "-", "-n", namespace)
	for _, check := range []string{"installers", "networks", "pools"} {
		assert.Equal(t, "passed", report.statusOf(check), report.results)
	}

	const class = "{apiVersion: cloud.google.com/v1, kind: ComputeClass, metadata: {name: %s}, spec: %s}\n---\n"
	kubectl(t, s.Sandbox, fmt.Sprintf(class, "malformed", "{priorities: 7}")+manifest, "apply", "-n", namespace, "-f", "-")
	unread("malformed")
	for _, pod := range awaitJob(t, s.Sandbox, namespace, "in-class") {
		assert.Contains(t, pod.Annotations[v1alpha1.InjectedAnnotation], "machine=a4-highgpu-8g,stack=rdma")
		assert.Equal(t, map[string]string{sim.ClassLabel: "a4-rdma"}, pod.Spec.NodeSelector)
		assert.Equal(t, "gpudirect-rdma-8", *pod.Spec.ResourceClaims[0].ResourceClaimTemplateName)
		assert.Contains(t, pod.Spec.NodeName, "class-")
	}

	// No node tells this class's machine, so the pod is wired only if the class is seen at once.
	out := kubectl(t, s.Sandbox, fmt.Sprintf(class, "new", "{priorities: [{machineType: g2-standard-96}]}")+
		"{apiVersion: v1, kind: Pod, metadata: {name: at-once, annotations: {gpudirect.dev/inject: auto}}, spec: {nodeSelector: {"+sim.ClassLabel+": new}, "+
		"containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: 8}}}]}}", "apply", "-n", namespace, "-f", "-", "-o", "yaml")
	assert.Contains(t, out, "machine=g2-standard-96")

	require.NoError(t, s.CreateNamespace(t.Context(), "by-default", map[string]string{"cloud.google.com/default-compute-class": "a4-rdma"}))
	pod := wiredPod(t, s.Sandbox, newPod("by-default", 8, v1alpha1.InjectKey, "auto"))
	assert.Contains(t, pod.Annotations[v1alpha1.InjectedAnnotation], "machine=a4-highgpu-8g,stack=rdma")
	assert.Empty(t, pod.Spec.NodeSelector)
}

func (s gkeSandbox) awaitRunning(t *testing.T, namespace string, count int) []corev1.Pod {
	t.Helper()
	return awaitPods(t, s.Sandbox, namespace, count, client.MatchingFields{"status.phase": "Running"})
}

func testTwoPodsShareANode(t *testing.T, s gkeSandbox) {
	namespace := newNamespace(t, s.Sandbox, "")
	require.NoError(t, s.Sim.AddNodeWithClaimedGPUs(t.Context(), sim.GKENode("ultra-0", "a3-ultragpu-8g", "ultra")))
	kubectl(t, s.Sandbox, example(t, "claimed-gpus.yaml"), "apply", "-n", namespace, "-f", "-")
	pods := s.awaitRunning(t, namespace, 2)

	var published resourcev1.ResourceSliceList
	require.NoError(t, s.Client.List(t.Context(), &published, client.MatchingFields{resourcev1.ResourceSliceSelectorNodeName: "ultra-0"}))
	rootOf := map[string]string{}
	for _, slice := range published.Items {
		for _, device := range slice.Spec.Devices {
			rootOf[device.Name] = *device.Attributes[sim.PCIeRoot].StringValue
		}
	}
	for _, pod := range pods {
		assert.Equal(t, "ultra-0", pod.Spec.NodeName)
		assert.Len(t, pod.Spec.Containers[0].Resources.Claims, 4)
		for _, status := range pod.Status.ResourceClaimStatuses {
			var claim resourcev1.ResourceClaim
			require.NoError(t, s.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: *status.ResourceClaimName}, &claim))
			devices := claim.Status.Allocation.Devices.Results
			require.Len(t, devices, 2)
			gpu, nic := devices[0].Device, devices[1].Device
			assert.Regexp(t, "^gpu-. nic-.$", gpu+" "+nic)
			assert.Equal(t, rootOf[gpu], rootOf[nic])
			delete(rootOf, gpu)
			delete(rootOf, nic)
		}
	}
	assert.Empty(t, rootOf, "every device is given out")

	out, stderr, err := runProgram(t, s.Sandbox, "", "gpudirect", "explain", "deployment/decode", "-n", namespace)
	require.NoError(t, err, out+stderr)
	assert.Regexp(t, `stack +nics`, out)
	assert.NotContains(t, out, "no GPU is requested")

	damaged := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "copy", Annotations: pods[0].Annotations}, Spec: pods[0].Spec}
	damaged.Annotations[v1alpha1.InjectKey], damaged.Spec.Containers[0].Resources.Claims = "off", nil
	assert.ErrorContains(t, s.Client.Create(t.Context(), damaged, client.DryRunAll), "recorded as wired for nics, but lacks the resource claim")
}

func testClaimedGPUsCountEverywhere(t *testing.T, s gkeSandbox) {
	optedIn, plain := newNamespace(t, s.Sandbox, "auto"), newNamespace(t, s.Sandbox, "")
	node := sim.GKENode("claimed-0", "a4-highgpu-8g", "claimed")
	require.NoError(t, s.Sim.AddNodeWithClaimedGPUs(t.Context(), node))
	// The pod comes an instant after the claim that it names.
	claiming := func(namespace, name, class string) *corev1.Pod {
		require.NoError(t, s.Client.Create(t.Context(), &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: resourcev1.ResourceClaimSpec{
			Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "all", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: class, Count: 8}}}},
		}}))
		pod := newPod(namespace, 0)
		pod.Spec.NodeSelector = map[string]string{"cloud.google.com/gke-nodepool": "claimed"}
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "mine", ResourceClaimName: &name}}
		pod.Spec.Containers[0].Resources.Claims = []corev1.ResourceClaim{{Name: "mine"}}
		return pod
	}
	wired := wiredPod(t, s.Sandbox, claiming(optedIn, "gpus", "gpu.nvidia.com"))
	assert.Contains(t, wired.Annotations[v1alpha1.InjectedAnnotation], "machine=a4-highgpu-8g,stack=rdma")
	other := claiming(optedIn, "fpgas", "fpga.example.com")
	require.NoError(t, s.Client.Create(t.Context(), other, client.DryRunAll))
	assert.Empty(t, other.Annotations)

	audited := newNamespace(t, s.Sandbox, "audit")
	require.NoError(t, s.Client.Create(t.Context(), jobOf("audited", held(claiming(audited, "gpus", "gpu.nvidia.com")), 1)))
	awaitEvents(t, s.Sandbox, audited, []string{"WouldBeWired"}, "Normal WouldBeWired Job/audited")

	unwired := claiming(plain, "gpus", "gpu.nvidia.com")
	unwired.Spec.RestartPolicy = corev1.RestartPolicyAlways
	require.NoError(t, s.Client.Create(t.Context(), unwired))
	s.awaitRunning(t, plain, 1)
	awaitFinding(t, s.Sandbox, "", "unwired warning: with no GPU NICs, so any traffic between nodes is plain TCP: "+plain+"/"+unwired.Name)
}

// domainCRD holds a ComputeDomain to the fields that NVIDIA's v25.8.0 requires.
const domainCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: computedomains.resource.nvidia.com}, spec: {
  group: resource.nvidia.com, scope: Namespaced, names: {kind: ComputeDomain, plural: computedomains}, versions: [{name: v1beta1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, required: [numNodes, channel], x-kubernetes-validations: [{rule: self == oldSelf}], properties: {
    numNodes: {type: integer},
    channel: {type: object, required: [resourceClaimTemplate], properties: {resourceClaimTemplate: {type: object, required: [name], properties: {name: {type: string}}}}}}}}}}}]}}`

func testEachJobHasAComputeDomain(t *testing.T, s gkeSandbox) {
	namespace := newNamespace(t, s.Sandbox, "")
	onA4X := func() *corev1.Pod { return held(newPod(namespace, 4, v1alpha1.MachineTypeAnnotation, "a4x")) }
	// channelOf fails unless a Job's two pods claim the same.
	channelOf := func(job string) string {
		pods := awaitPods(t, s.Sandbox, namespace, 2, inJob(job))
		require.Equal(t, pods[0].Spec.ResourceClaims, pods[1].Spec.ResourceClaims)
		for _, claim := range pods[0].Spec.ResourceClaims {
			assert.Equal(t, []corev1.ResourceClaim{{Name: claim.Name}}, pods[0].Spec.Containers[0].Resources.Claims)
			return *claim.ResourceClaimTemplateName
		}
		return ""
	}
	awaitDomains := func(want ...string) {
		t.Helper()
		slices.Sort(want)
		await(t, fmt.Sprintf("the ComputeDomains %q", want), func(context.Context) error {
			got := strings.Fields(kubectl(t, s.Sandbox, "", "get", "computedomains", "-n", namespace, "-o",
				`jsonpath={range .items[*]}{.spec.channel.resourceClaimTemplate.name},{.spec.numNodes},{range .metadata.ownerReferences[*]}{.kind}/{.name}{end} {end}`))
			if !slices.Equal(got, want) {
				return fmt.Errorf("they are %q", got)
			}
			return nil
		})
	}
	ofAJob := onA4X()
	ofAJob.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: "tried", UID: "1", Controller: new(true)}}

	require.NoError(t, s.Client.Create(t.Context(), sim.DRADriver("v25.8.0")))
	await(t, "the driver to be seen without its API", func(context.Context) error {
		_, warnings, _ := runProgram(t, s.Sandbox, string(marshal(t, withKind(ofAJob))), "kubectl", "create", "--dry-run=server", "-f", "-")
		if !strings.Contains(warnings, "no ComputeDomain can be created") {
			return fmt.Errorf("the warnings are %q", warnings)
		}
		return nil
	})
	early := jobOf("early", onA4X(), 2)
	early.Spec.Parallelism = new(int32(1))
	require.NoError(t, s.Client.Create(t.Context(), early))
	assert.Contains(t, awaitEvents(t, s.Sandbox, namespace, []string{"NVLinkOff"}, "Warning NVLinkOff Job/early"), "NVLink between nodes is off")

	require.NoError(t, s.InstallCRD(t.Context(), domainCRD))
	awaitWiring(t, s.Sandbox, ofAJob, "gpudirect-domain-")
	s.merge(t, early, `{"spec": {"parallelism": 2}}`)
	assert.Empty(t, channelOf("early"), "a job's pods agree")
	awaitDomains()

	first := s.createParent(t, namespace, "jobset.x-k8s.io/v1alpha2", "JobSet", "first")
	second := s.createParent(t, namespace, "jobset.x-k8s.io/v1alpha2", "JobSet", "second")
	require.NoError(t, s.Client.Create(t.Context(), jobInSet(first, "first-a", 0, onA4X())))
	require.NoError(t, s.Client.Create(t.Context(), jobInSet(first, "first-b", 0, onA4X())))
	require.NoError(t, s.Client.Create(t.Context(), jobInSet(second, "second-a", 0, onA4X())))
	assert.Equal(t, channelOf("first-a"), channelOf("first-b"))
	kept := channelOf("second-a") + ",0,JobSet/second"
	awaitDomains(channelOf("first-a")+",0,JobSet/first", kept)

	// Each controller of a job that is known only by a label keeps its domain.
	for _, name := range []string{"part-a", "part-b"} {
		require.NoError(t, s.Client.Create(t.Context(), jobOf(name, labelled(onA4X(), "training.kubeflow.org/job-name", "parts"), 2)))
		channelOf(name)
	}
	require.NoError(t, s.Client.Delete(t.Context(), first))
	awaitDomains(kept, channelOf("part-b")+",0,Job/part-aJob/part-b")
}

func withKind(pod *corev1.Pod) *corev1.Pod {
	pod.APIVersion, pod.Kind = "v1", "Pod"
	return pod
}

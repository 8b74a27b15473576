package inject_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// Each test here is a fault that another injector, or a GPUDirect user, has reported in public.

// https://github.com/doitintl/kube-secrets-init/issues/53
func TestUnknownFieldsSurvive(t *testing.T) {
	w := given{mode: "tcpx", spec: "futureField: a", main: "futureField: b, env: [{name: X, futureField: c}], securityContext: {futureField: d}"}.wire(t)
	type future struct{ FutureField string }
	var pod struct {
		Spec struct {
			future
			Containers []struct {
				future
				Env             []future
				SecurityContext future
			}
		}
	}
	require.NoError(t, json.Unmarshal(w.raw, &pod))
	c := pod.Spec.Containers[0]
	assert.Equal(t, "abcd", pod.Spec.FutureField+c.FutureField+c.Env[len(c.Env)-1].FutureField+c.SecurityContext.FutureField)
	for _, op := range w.Patch {
		assert.Equal(t, "add", op.Op)
		assert.NotRegexp(t, `^/spec/containers(/\d+(/env)?)?$`, op.Path)
	}
}

// https://github.com/GoogleCloudPlatform/gcs-fuse-csi-driver/issues/322
func TestALostRestartPolicyIsRestored(t *testing.T) {
	g := given{mode: "tcpxo"}
	w := g.rewire(t, patched(t, g.wire(t).raw, `[
		{"op": "remove", "path": "/spec/initContainers/0/restartPolicy"},
		{"op": "add", "path": "/spec/initContainers/0", "value": {"name": "neighbour", "image": "n"}}]`))
	assert.Len(t, w.Patch, 1)
	assert.Nil(t, w.Spec.InitContainers[0].RestartPolicy)
	assert.Equal(t, new(corev1.ContainerRestartPolicyAlways), w.sidecar().RestartPolicy)
}

// https://github.com/Azure/azure-workload-identity/issues/1744
func TestASecondPassLooksAtTheWiringAndNotAtNamesOrTheRecord(t *testing.T) {
	g := given{mode: "tcpx", metadata: "name: before"}
	first := g.wire(t)
	assert.Empty(t, g.rewire(t, patched(t, first.raw, `[
		{"op": "add", "path": "/metadata/name", "value": "after"},
		{"op": "add", "path": "/spec/containers/-", "value": {"name": "proxy", "image": "p"}}]`)).Patch)

	copied := given{mode: "tcpx", annotations: "~/injected: '" + first.Annotations[record] + "'"}.wire(t)
	assert.Equal(t, first.Spec, copied.Spec)
}

// https://github.com/istio/istio/issues/11045
func TestTheDaemonIsANativeSidecarAndGoesLast(t *testing.T) {
	for _, stack := range []string{"tcpx", "tcpxo"} {
		w := given{mode: stack, spec: "restartPolicy: Never, initContainers: [{name: fetch, image: f}]"}.wire(t)
		assert.Len(t, w.Spec.Containers, 1)
		assert.Equal(t, corev1.Container{Name: "fetch", Image: "f"}, w.Spec.InitContainers[0])
		assert.Equal(t, stack+"-daemon", w.sidecar().Name)
		assert.Equal(t, new(corev1.ContainerRestartPolicyAlways), w.sidecar().RestartPolicy)
		assert.Contains(t, w.Annotations, "devices.gke.io/container."+w.sidecar().Name)
	}
}

// https://github.com/istio/istio/pull/8636
func TestNothingDependsOnThePodsName(t *testing.T) {
	assert.Equal(t, given{mode: "tcpxo", metadata: "name: a, namespace: b"}.wire(t).Patch, given{mode: "tcpxo", metadata: "generateName: job-"}.wire(t).Patch)
}

// https://github.com/DataDog/datadog-agent/issues/12820
func TestOurVariablesGoFirstAndNoneTwice(t *testing.T) {
	w := given{mode: "tcpxo", main: "env: [{name: Z, value: $(NCCL_LIB_DIR)/a}, {name: NCCL_DEBUG, value: INFO}, {name: A, value: b}]"}.wire(t)
	list := w.main().Env
	assert.Equal(t, []corev1.EnvVar{{Name: "Z", Value: "$(NCCL_LIB_DIR)/a"}, {Name: "NCCL_DEBUG", Value: "INFO"}, {Name: "A", Value: "b"}}, list[len(list)-3:])
	assert.Contains(t, env(w.main()), "NCCL_LIB_DIR")
	assert.Len(t, env(w.main()), len(list))
}

// https://github.com/open-telemetry/opentelemetry-operator/issues/1393
func TestValuesThatCannotBeSeen(t *testing.T) {
	w := given{mode: "tcpxo", main: "env: [{name: LD_LIBRARY_PATH, valueFrom: {configMapKeyRef: {name: c, key: k}}}]"}.wire(t)
	assert.Empty(t, env(w.main())["LD_LIBRARY_PATH"])
	assert.Contains(t, w.warned(), "LD_LIBRARY_PATH comes from valueFrom")
	assert.Contains(t, w.Annotations[record], "unmerged=LD_LIBRARY_PATH")

	w = given{mode: "tcpxo", annotations: "~/skip-env: nccl_debug", main: "envFrom: [{configMapRef: {name: c}}]"}.wire(t)
	assert.Contains(t, w.warned(), "uses envFrom, and the variables added here win")
	assert.NotContains(t, env(w.main()), "NCCL_DEBUG")
	assert.Contains(t, env(w.main()), "NCCL_DEBUG_SUBSYS")

	assert.NotContains(t, given{mode: "tcpxo", main: "envFrom: [{prefix: APP_, configMapRef: {name: c}}]"}.wire(t).warned(), "envFrom")
}

// https://github.com/open-telemetry/opentelemetry-operator/issues/1884
func TestTheImagesLibraryPathIsNotHiddenSilently(t *testing.T) {
	assert.Contains(t, given{mode: "tcpxo"}.wire(t).warned(), "hides any value in the image")
	assert.Contains(t, given{mode: "tcpxo", main: "env: [{name: LD_LIBRARY_PATH, value: '$(LD_LIBRARY_PATH):/a'}]"}.wire(t).warned(), "does not expand to the image's value")

	extra := given{mode: "tcpxo", annotations: "~/extra-library-path: '/opt/a:/opt/b/'"}.wire(t)
	assert.Equal(t, "/opt/a:/opt/b:/usr/local/nvidia/lib64", env(extra.main())["LD_LIBRARY_PATH"])
	assert.Empty(t, extra.Warnings)

	alone := given{mode: "tcpxo", annotations: "~/skip-env: LD_LIBRARY_PATH"}.wire(t)
	assert.NotContains(t, env(alone.main()), "LD_LIBRARY_PATH")
	assert.Empty(t, alone.Warnings)
}

// https://github.com/aws/amazon-eks-pod-identity-webhook/issues/159
func TestMountAndVolumeCollisions(t *testing.T) {
	w := given{
		mode: "tcpx",
		spec: `volumes: [{name: libraries, emptyDir: {}}, {name: gpudirect-sys, emptyDir: {}}, {name: gpudirect-socket, configMap: {name: c}},
			{name: driver, hostPath: {path: /home/kubernetes/bin/nvidia/}}]`,
		main: "volumeMounts: [{name: libraries, mountPath: /tmp}, {name: gpudirect-sys, mountPath: /dev/shm/}, {name: driver, mountPath: /usr/local/nvidia/}]",
	}.wire(t)
	assert.Equal(t, map[string]string{
		"/tmp": "libraries", "/dev/shm/": "gpudirect-sys", "/usr/local/nvidia/": "/home/kubernetes/bin/nvidia/", "/run/tcpx": "gpudirect-socket-2",
	}, w.mounts(w.main()))
	assert.Equal(t, "/sys", w.mounts(w.sidecar())["/hostsysfs"])

	// The slip in Google's earlier webhook: lib64 mounted one level too high.
	given{
		mode: "tcpxo",
		spec: "volumes: [{name: nvidia, hostPath: {path: /home/kubernetes/bin/nvidia/lib64}}]",
		main: "volumeMounts: [{name: nvidia, mountPath: /usr/local/nvidia}]",
	}.refused(t, `container "main" mounts volume "nvidia"`, "needs the node's /home/kubernetes/bin/nvidia/lib64 at /usr/local/nvidia/lib64")
}

// https://github.com/bank-vaults/bank-vaults/issues/515
func TestSidecarResourcesComeFromTheClusterAndThePod(t *testing.T) {
	assert.Zero(t, given{mode: "tcpxo"}.wire(t).sidecar().Resources)

	g := given{mode: "tcpxo", table: "stacks: {tcpxo: {daemon: {requests: {cpu: 1}, limits: {memory: 1Gi}}}}"}
	assert.Equal(t, "requests cpu=1, limits memory=1Gi", resources(g.wire(t).sidecar()))
	g.annotations = "~/sidecar-requests: ' CPU = 250m, memory=1Gi', ~/sidecar-limits: memory=4Gi"
	assert.Equal(t, "requests cpu=250m memory=1Gi, limits memory=4Gi", resources(g.wire(t).sidecar()))
	g.annotations = "~/sidecar-requests: memory=2Gi"
	g.refused(t, "memory request of 2Gi is above its limit of 1Gi")
}

// https://github.com/istio/istio/issues/33283
func TestAGuaranteedPodStaysGuaranteed(t *testing.T) {
	g := given{mode: "tcpxo", main: "resources: {limits: {cpu: 100, memory: 1Ti, nvidia.com/gpu: 8}}"}
	w := g.wire(t)
	assert.Equal(t, "requests cpu=1 memory=2Gi, limits cpu=1 memory=2Gi", resources(w.sidecar()))
	assert.Contains(t, w.warned(), "gets cpu=1,memory=2Gi so that the pod stays Guaranteed, and a queue")

	g.annotations = "~/sidecar-requests: cpu=4, ~/sidecar-limits: memory=8Gi"
	assert.Equal(t, "requests cpu=4 memory=8Gi, limits cpu=4 memory=8Gi", resources(g.wire(t).sidecar()))
	g.annotations = "~/sidecar-requests: cpu=1, ~/sidecar-limits: cpu=2"
	assert.Contains(t, g.wire(t).warned(), "turns this Guaranteed pod into a Burstable one")

	g.annotations, g.spec = "", "resources: {limits: {cpu: 101, memory: 1Ti}}"
	assert.Zero(t, g.wire(t).sidecar().Resources, "pod-level resources")
	g.spec = "initContainers: [{name: fetch, image: f}]"
	assert.Zero(t, g.wire(t).sidecar().Resources, "the init container makes the pod Burstable")
}

// https://github.com/linkerd/linkerd2/issues/9671
func TestTheSidecarIsRootInANonRootPod(t *testing.T) {
	w := given{mode: "tcpxo", spec: "securityContext: {runAsNonRoot: true, runAsUser: 1000}"}.wire(t)
	assert.Equal(t, new(int64(0)), w.sidecar().SecurityContext.RunAsUser)
	assert.Equal(t, new(false), w.sidecar().SecurityContext.RunAsNonRoot)
	assert.Nil(t, w.main().SecurityContext)
}

// https://github.com/kubernetes/kubernetes/issues/96986
func TestTheFirstContainerStaysFirstAndBystandersAreUntouched(t *testing.T) {
	w := given{mode: "tcpx", annotations: "kubectl.kubernetes.io/default-container: logs", others: "{name: logs, image: l}"}.wire(t)
	assert.Equal(t, "main", w.main().Name)
	assert.Equal(t, []corev1.Container{{Name: "logs", Image: "l"}}, w.Spec.Containers[1:])
	assert.Equal(t, "logs", w.Annotations["kubectl.kubernetes.io/default-container"])
}

// https://github.com/NVIDIA/aicr/issues/2290
func TestAStackOnTheWrongHardwareIsRefused(t *testing.T) {
	given{mode: "tcpxo", spec: "nodeSelector: {" + accelerator + ": nvidia-h100-80gb}"}.refused(t, "tcpxo runs on a3-megagpu-8g", "a3-highgpu-8g")
	given{mode: "tcpxo", gpus: 4}.refused(t, "exactly the 8 GPUs", "the pod requests 4")
	given{mode: "tcpx", gpus: 4, spec: "nodeSelector: {" + instanceType + ": a3-highgpu-4g}"}.refused(t, "allow only a3-highgpu-4g")
}

// https://github.com/vllm-project/vllm/issues/18859
func TestTheLibraryPathIsMergedTheirsFirst(t *testing.T) {
	for theirs, want := range map[string]string{
		"/opt/nccl/lib":                   "/opt/nccl/lib:/usr/local/nvidia/lib64",
		"/opt/nccl/lib:":                  "/opt/nccl/lib:/usr/local/nvidia/lib64",
		"":                                "/usr/local/nvidia/lib64",
		"/usr/local/nvidia/lib64/:/opt/a": "/usr/local/nvidia/lib64/:/opt/a",
		"$(NCCL_LIB_DIR):/opt/a":          "$(NCCL_LIB_DIR):/opt/a",
		"$$(NCCL_LIB_DIR)":                "$$(NCCL_LIB_DIR):/usr/local/nvidia/lib64",
	} {
		c := given{mode: "tcpxo", main: "env: [{name: LD_LIBRARY_PATH, value: '" + theirs + "'}]"}.wire(t).main()
		assert.Equal(t, want, env(c)["LD_LIBRARY_PATH"])
		assert.Len(t, env(c), len(c.Env))
	}
}

// https://github.com/AI-Hypercomputer/xpk/pull/965
func TestSharedMemory(t *testing.T) {
	w := given{mode: "tcpxo"}.wire(t)
	assert.Equal(t, "gpudirect-shm", w.mounts(w.main())["/dev/shm"])
	assert.Contains(t, w.Spec.Volumes, corev1.Volume{Name: "gpudirect-shm", VolumeSource: corev1.VolumeSource{
		EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory},
	}})
	for _, g := range []given{
		{mode: "tcpxo", spec: "hostIPC: true"},
		{mode: "tcpxo", spec: "volumes: [{name: mine, emptyDir: {medium: Memory, sizeLimit: 1Gi}}]", main: "volumeMounts: [{name: mine, mountPath: /dev/shm}]"},
	} {
		assert.NotContains(t, string(g.wire(t).raw), "gpudirect-shm")
	}
}

// https://github.com/NVIDIA/JAX-Toolbox/pull/1590
func TestAnMPILauncherGetsTheWorkersVariablesAndNothingElse(t *testing.T) {
	for _, machine := range []string{"a3-high", "a3-mega", "a4"} {
		annotation := "~/machine-type: " + machine
		launcher := given{mode: "env", annotations: annotation, main: "resources: {}", spec: "hostNetwork: true, nodeSelector: {" + instanceType + ": e2-standard-8}"}.wire(t)
		variables := env(launcher.main())
		flags := variables["GPUDIRECT_MPI_ARGS"]
		delete(variables, "GPUDIRECT_MPI_ARGS")
		assert.Equal(t, env(given{annotations: annotation}.wire(t).main()), variables)
		assert.Len(t, strings.Fields(flags), 2*len(variables))
		for name := range variables {
			assert.Contains(t, flags+" ", "-x "+name+" ")
		}
		launcher.Spec.Containers[0].Env = nil
		assert.Equal(t, corev1.PodSpec{
			HostNetwork: true, NodeSelector: map[string]string{instanceType: "e2-standard-8"}, Containers: []corev1.Container{{Name: "main", Image: "app"}},
		}, launcher.Spec)
		assert.NotContains(t, launcher.Annotations, interfaces)
	}
	assert.Empty(t, given{mode: "tcpxo", main: "resources: {}"}.wire(t).Patch, "a launcher with the workers' mode")
}

func resources(c corev1.Container) string {
	describe := func(list corev1.ResourceList) (text string) {
		for _, name := range []corev1.ResourceName{"cpu", "memory"} {
			if amount, ok := list[name]; ok {
				text += " " + string(name) + "=" + amount.String()
			}
		}
		return text
	}
	return "requests" + describe(c.Resources.Requests) + ", limits" + describe(c.Resources.Limits)
}

package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const byHand = "testdata/uninject/by-hand.yaml"

// uninjected also checks that a second pass finds nothing.
func uninjected(t *testing.T, input string, flags ...string) (stdout, stderr string) {
	t.Helper()
	stdout, stderr, err := run(input, append([]string{"uninject", "-f", "-"}, flags...)...)
	require.NoError(t, err)
	diff, _, err := run(stdout, append([]string{"uninject", "-f", "-", "--diff"}, flags...)...)
	require.NoError(t, err)
	assert.Empty(t, diff, "a second pass")
	return stdout, stderr
}

func replaced(t *testing.T, text, old, with string) string {
	t.Helper()
	require.Contains(t, text, old)
	return strings.Replace(text, old, with, 1)
}

func TestGoldenUninject(t *testing.T) {
	t.Parallel()
	input := read(t, byHand)
	out, said := uninjected(t, input)
	golden(t, "testdata/uninject/by-hand.unwired.yaml", out)
	assert.Contains(t, said, "kept what differs from gpudirect's: mount /dev/shm; variable NCCL_DEBUG;")
	assert.Contains(t, said, fmt.Sprintf("changed 1 pod template and saved %d lines", strings.Count(input, "\n")-strings.Count(out, "\n")))

	wired, _ := injected(t, out)
	for _, back := range []string{`"network":"fabric-8"`, "tcpgpudmarxd-dev:v1.0.18", "- path: /dev/nvidia7", "NCCL_FASTRAK_NUM_FLOWS", "nvidia-h100-mega-80gb"} {
		assert.NotContains(t, out, back)
		assert.Contains(t, wired, back)
	}
}

func TestUninjectUndoesInject(t *testing.T) {
	t.Parallel()
	const pod = "kind: Pod\nmetadata:\n  annotations: {%s}\nspec:\n%s  containers:\n  - name: main\n    resources:\n      limits: {nvidia.com/gpu: %d%s}\n%s"
	inputs := map[string]string{
		"guaranteed":   fmt.Sprintf(pod, "gpudirect.dev/inject: tcpx", "", 8, ", cpu: 4, memory: 1Gi", ""),
		"host network": fmt.Sprintf(pod, `gpudirect.dev/inject: tcpxo, gpudirect.dev/privileged: "true"`, "  hostNetwork: true\n", 8, "", ""),
		"by selector":  fmt.Sprintf(pod, "gpudirect.dev/inject: auto", "  nodeSelector: {cloud.google.com/gke-accelerator: nvidia-b200}\n", 8, "", ""),
		"settings":     fmt.Sprintf(pod, "gpudirect.dev/inject: tcpxo, gpudirect.dev/release: v1.0.7, gpudirect.dev/networks: 'n-[1-8]'", "", 8, "", ""),
		"own plugin": fmt.Sprintf(pod, "gpudirect.dev/inject: tcpxo", "  volumes: [{name: p, emptyDir: {}}]\n  initContainers:\n"+
			"  - {name: fetch, image: gpudirect-tcpxo/nccl-plugin-gpudirecttcpx-dev:v1.0.7, volumeMounts: [{name: p, mountPath: /out}]}\n", 8, "",
			"    volumeMounts: [{name: p, mountPath: /opt/plugin}]\n"),
		"own variables": fmt.Sprintf(pod, "gpudirect.dev/machine-type: a3-ultra", "", 8, "",
			"    env:\n    - {name: LD_LIBRARY_PATH, value: /opt/lib}\n    - {name: A, value: $(NCCL_NET)}\n"),
	}
	for _, machine := range []string{"a3-high", "a3-mega", "a4", "a4x", "a4x-max", "t4"} {
		gpus := map[bool]int{true: 4, false: 8}[strings.HasPrefix(machine, "a4x") || machine == "t4"]
		inputs[machine] = fmt.Sprintf(pod, "gpudirect.dev/machine-type: "+machine, "", gpus, "", "")
	}
	for _, example := range []string{"job.yaml", "mpijob.yaml", "ray.yaml"} {
		inputs[example] = read(t, filepath.Join(filepath.Dir(exampleJob), example))
	}
	for name, input := range inputs {
		t.Run(name, func(t *testing.T) {
			wired, _ := injected(t, input)
			require.Contains(t, wired, "gpudirect.dev/injected")
			out, said := uninjected(t, wired)
			assert.YAMLEq(t, input, out)
			assert.Equal(t, strings.Count(input, "---\n"), strings.Count(out, "---\n"))
			assert.NotContains(t, said, "warning")
		})
	}
}

func TestUninjectSaysThatAQueuedTemplateKeepsItsSelector(t *testing.T) {
	t.Parallel()
	wired, _ := injected(t, read(t, "../../manifests/examples/jobset-kueue.yaml"))
	out, said := uninjected(t, wired)
	assert.Contains(t, out, "nodeSelector:")
	assert.NotContains(t, out, "tcpxo-daemon")
	assert.Contains(t, said, "Kueue chooses a flavor by them")
}

func TestWhatDiffersFromOursStays(t *testing.T) {
	t.Parallel()
	const daemonEnd = "            - {name: sysctl, mountPath: /hostprocsysfs}\n"
	for name, c := range map[string]struct{ old, with, stays, says string }{
		"a flag of the daemon":     {"--num_nics=8", "--num_nics=8 --verbose", "--verbose", "daemon (command)"},
		"work in its script":       {"echo starting", "echo 1 > /hostsysfs/x", "name: sysctl", "daemon (command)"},
		"its image":                {"us-docker.pkg.dev/gce-ai-infra", "mirror.example", "mirror.example", "daemon (image)"},
		"its resources":            {daemonEnd, daemonEnd + "          resources: {requests: {cpu: 2}}\n", "cpu: 2", "daemon (resources)"},
		"another field of it":      {daemonEnd, daemonEnd + "          workingDir: /tmp\n", "workingDir", "daemon (workingDir)"},
		"a rule that names it":     {"  completions: 2\n", "  podFailurePolicy: {rules: [{onExitCodes: {containerName: tcpxo-daemon}}]}\n", "- name: tcpxo-daemon", ""},
		"a mount that is writable": {", readOnly: true}", "}", "name: driver", "/usr/local/nvidia/lib64 (writable)"},
		"one more device":          {"          - path: /dev/nvidia7\n", "          - path: /dev/nvidia7\n          - path: /dev/fuse\n", "/dev/fuse", "annotation devices.gke.io"},
		"a library path":           {"              value: /usr/local/nvidia/lib64", "              value: /opt/lib:/usr/local/nvidia/lib64", "/opt/lib:/usr/local/nvidia/lib64", "LD_LIBRARY_PATH"},
		"a wider toleration":       {"value: present, effect: NoSchedule", "operator: Exists", "operator: Exists", "toleration nvidia.com/gpu"},
		"what a queue reads":       {"  name: train\n", "  name: train\n  labels: {kueue.x-k8s.io/queue-name: q}\n", "nvidia-h100-mega-80gb", ""},
		// Ours go first, so this would begin to expand.
		"a reference from above": {"            - name: NCCL_SOCKET_IFNAME\n", "            - {name: EARLY, value: $(NCCL_SOCKET_IFNAME)}\n            - name: NCCL_SOCKET_IFNAME\n", "- name: NCCL_SOCKET_IFNAME", ""},
	} {
		t.Run(name, func(t *testing.T) {
			out, said := uninjected(t, replaced(t, read(t, byHand), c.old, c.with))
			assert.Contains(t, out, c.stays)
			assert.Contains(t, said, c.says)
			assert.NotContains(t, out, "NCCL_FASTRAK_NUM_FLOWS", "the rest still goes")
		})
	}
}

const rdmaByHand = `kind: Pod
metadata:
  annotations:
    networking.gke.io/interfaces: '[{"interfaceName":"eth0","network":"default"},{"interfaceName":"eth1","network":"second"},
      {"interfaceName":"eth2","network":"a"},{"interfaceName":"eth3","network":"b"},{"interfaceName":"eth4","network":"c"},{"interfaceName":"eth5","network":"d"}]'
spec:
  initContainers:
  - name: fetch
    image: us-docker.pkg.dev/gce-ai-infra/gpudirect-gib/nccl-plugin-gib-arm64:v1.1.0
    volumeMounts: [{name: plugin, mountPath: /out}]
  containers:
  - name: main
    resources: {limits: {nvidia.com/gpu: 4}}
    volumeMounts: [{name: plugin, mountPath: /opt/gib}]
  volumes: [{name: plugin, emptyDir: {}}]
`

func TestAPodKeepsItsPluginAndItsOtherNICs(t *testing.T) {
	t.Parallel()
	out, said := uninjected(t, rdmaByHand)
	assert.Equal(t, rdmaByHand, out)
	assert.Contains(t, said, "name one with --machine-type [StillHandWired]")

	out, _ = uninjected(t, rdmaByHand, "--machine-type", "a4x")
	_, spec, _ := strings.Cut(rdmaByHand, "spec:")
	assert.True(t, strings.HasSuffix(out, spec), out)
	assert.Contains(t, out, "gpudirect.dev/networks: a,b,c,d")
	assert.Contains(t, out, `"second"`)
	assert.NotContains(t, out, "eth2")

	_, _, err := run(rdmaByHand, "uninject", "-f", "-", "--machine-type", "a4y")
	assert.ErrorContains(t, err, "--machine-type")
}

func TestWhatIsNotWiredOrCannotBeIsLeftAlone(t *testing.T) {
	t.Parallel()
	job := read(t, byHand)
	for input, says := range map[string]string{
		"kind: Pod\nspec:\n  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]\n  " + strings.Trim(gpuSpec[6:], "{}") + "\n": "",
		"# Licence\n---\nkind:  ConfigMap\ndata: &a {b: c}\n":                     "",
		replaced(t, job, "team: speech", "gpudirect.dev/inject: off"):             "",
		replaced(t, job, "nvidia.com/gpu: 8", "cpu: 8"):                           "",
		replaced(t, job, "nvidia.com/gpu: 8", "nvidia.com/gpu: 4"):                "all the GPUs",
		replaced(t, job, `value: "2"`, `value: "3"`):                              "would refuse it (EnvMismatch)",
		replaced(t, job, "team: speech", "gpudirect.dev/inject: not-a-real-mode"): "would refuse it (InvalidValue)",
	} {
		out, said := uninjected(t, input)
		assert.Equal(t, input, out)
		assert.Contains(t, said, says)
		assert.Equal(t, says != "", strings.Contains(said, "warning"), said)
		assert.Contains(t, said, "nothing was changed")
	}
}

func TestUninjectKeepsTheAnchorsThatStillHold(t *testing.T) {
	t.Parallel()
	const input = `kind: LeaderWorkerSet
spec:
  leaderTemplate: &pod
    metadata:
      annotations: {gpudirect.dev/inject: tcpxo}
    spec: &spec
      containers:
        - env: &env
            - {name: NCCL_CROSS_NIC, value: "0"}
            - {name: MINE, value: a}
          name: main
          volumeMounts: [{name: a, mountPath: /dev/aperture_devices}]
          resources: {limits: {nvidia.com/gpu: 8}}
      volumes: [{name: a, hostPath: {path: /dev/aperture_devices}}]
  workerTemplate: *pod
  spareTemplate:
    <<: *pod
    spec:
      <<: *spec
      hostname: spare
  cpuTemplate:
    spec:
      containers:
        - {name: main, env: *env}
`
	want := strings.NewReplacer(
		"            - {name: NCCL_CROSS_NIC, value: \"0\"}\n", "",
		"          volumeMounts: [{name: a, mountPath: /dev/aperture_devices}]\n", "",
		"      volumes: [{name: a, hostPath: {path: /dev/aperture_devices}}]\n", "",
		"env: *env", `env: [{name: NCCL_CROSS_NIC, value: "0"}, {name: MINE, value: a}]`,
	).Replace(input)
	out, _ := uninjected(t, input)
	assert.Equal(t, want, out)
}

func TestUninjectTakesAnyNumberOfVariablesInFewTrials(t *testing.T) {
	t.Parallel()
	var many strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&many, "            - {name: V%d, value: $(V%d)$(V%[2]d)}\n", i+1, i)
	}
	out, _, err := run(replaced(t, read(t, byHand), "            # Gloo", many.String()+"            # Gloo"), "uninject", "-f", "-")
	require.NoError(t, err)
	assert.Contains(t, out, many.String())
	assert.NotContains(t, out, "NCCL_FASTRAK_NUM_FLOWS")
}

func TestACronJobIsQueuedByTheLabelOfItsJobs(t *testing.T) {
	t.Parallel()
	wired, _ := injected(t, "{kind: CronJob, spec: {jobTemplate: {metadata: {labels: {kueue.x-k8s.io/queue-name: q}}, spec: {template: {"+optedInPod+"}}}}}")
	out, said := uninjected(t, wired)
	assert.Contains(t, out, "nodeSelector:")
	assert.Contains(t, said, "Kueue chooses a flavor by them")
}

func TestAPluginIsThePodsOwnOnlyIfAContainerWithGPUsSeesIt(t *testing.T) {
	t.Parallel()
	const (
		seesPlugin = "volumeMounts: [{name: plugin, mountPath: /opt/gib}]"
		pod        = "volumes: [{name: plugin, emptyDir: {}}], resourceClaims: [{name: mine, resourceClaimTemplateName: gpus}], " +
			"initContainers: [{name: fetch, image: mirror.example/nccl-plugin-gib-custom, volumeMounts: [{name: plugin, mountPath: /out}]}], containers: [%s]"
	)
	byClaim := templateWith("v1", requesting("gpu.nvidia.com", 8)) + podWith("", fmt.Sprintf(pod, "{name: main, resources: {claims: [{name: mine}]}, "+seesPlugin+"}"))
	out, _ := uninjected(t, byClaim, "--machine-type", "a4")
	assert.Contains(t, out, "gpudirect.dev/inject: rdma")

	otherDevice := templateWith("v1", requesting("fpga.example", 1)) + podWith("", fmt.Sprintf(pod,
		"{name: main, resources: {limits: {nvidia.com/gpu: 8}}}, {name: tool, resources: {claims: [{name: mine}]}, "+seesPlugin+"}"))
	out, _ = uninjected(t, otherDevice, "--machine-type", "a4")
	assert.Equal(t, otherDevice, out)
}

package inject_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func (w wired) initNames() (names []string) {
	for _, c := range w.Spec.InitContainers {
		names = append(names, c.Name)
	}
	return names
}

func TestADeliveredPluginMatchesTheDaemon(t *testing.T) {
	w := given{
		mode: "tcpxo", annotations: "~/plugin: deliver, ~/release: v1.0.12", table: "{version: 1, registryMirrors: {us-docker.pkg.dev/gce-ai-infra: m.example}}",
		spec: "securityContext: {runAsNonRoot: true}, initContainers: [{name: theirs, image: a, resources: {limits: {cpu: 1, memory: 1Gi}}}]",
		main: "resources: {limits: {nvidia.com/gpu: 8, cpu: 9, memory: 9Gi}}", cluster: seenWith(installer(tcpxoPlugin + ":v1.0.15")),
	}.wire(t)
	require.Equal(t, []string{"theirs", "gpudirect-plugin", "tcpxo-daemon"}, w.initNames())
	plugin := w.Spec.InitContainers[1]
	assert.Equal(t, "m.example/gpudirect-tcpxo/nccl-plugin-gpudirecttcpx-dev:v1.0.12", plugin.Image)
	assert.Equal(t, "m.example/gpudirect-tcpxo/tcpgpudmarxd-dev:v1.0.18", w.sidecar().Image)
	assert.Equal(t, "gpudirect-plugin", w.mounts(plugin)["/target"])
	assert.Equal(t, "gpudirect-plugin", w.mounts(w.main())["/usr/local/tcpxo"])
	assert.Equal(t, "/usr/local/tcpxo/lib64:/usr/local/nvidia/lib64", env(w.main())[libraryPath])
	assert.False(t, *plugin.SecurityContext.RunAsNonRoot)
	assert.Equal(t, corev1.ResourceList{"cpu": w.main().Resources.Limits["cpu"], "memory": w.main().Resources.Limits["memory"]}, plugin.Resources.Limits, "the pod stays Guaranteed")
	assert.NotContains(t, w.codes(), "InstallerMismatch")
}

func TestWhenThePluginIsDeliveredUnasked(t *testing.T) {
	const handWired = "volumes: [{name: g, hostPath: {path: /home/kubernetes/bin/gib}}]"
	for name, c := range map[string]struct {
		given
		want string
	}{
		"RDMA with no installer":     {given{annotations: onA4, cluster: seenWith()}, "deliver"},
		"TCPX with no installer":     {given{mode: "tcpx", cluster: seenWith()}, "deliver"},
		"TCPXO with no installer":    {given{mode: "tcpxo", cluster: seenWith()}, "node"},
		"no cluster to look at":      {given{annotations: onA4}, "node"},
		"the admin's default":        {given{mode: "tcpxo", table: "{version: 1, defaultPlugin: deliver}"}, "deliver"},
		"the admin's other default":  {given{annotations: onA4, table: "{version: 1, defaultPlugin: node}", cluster: seenWith()}, "node"},
		"the pod's word":             {given{annotations: onA4 + ", ~/plugin: node", cluster: seenWith()}, "node"},
		"a pod wired for the node's": {given{annotations: onA4, spec: handWired, main: "volumeMounts: [{name: g, mountPath: /usr/local/gib}]", cluster: seenWith()}, "node"},
		"GKE's own installer":        {given{annotations: onA4, spec: "nodeSelector: {cloud.google.com/gke-gpudirect: rdma}", cluster: seenWith()}, "node"},
		"A4X Max":                    {given{gpus: 4, annotations: "~/machine-type: a4x-max", table: "{version: 1, defaultPlugin: deliver}"}, "pod"},
	} {
		assert.Equal(t, c.want, c.wire(t).Plugin, name)
	}
	assert.Equal(t, gibPlugin+"-arm64:v1.1.0", given{gpus: 4, annotations: "~/machine-type: a4x, ~/plugin: deliver"}.wire(t).sidecar().Image)
	given{gpus: 4, annotations: "~/machine-type: a4x-max, ~/plugin: deliver"}.refused(t, "install the plugin in the workload's image")
}

func TestADeliveryThatAnotherWebhookRemovedIsRestored(t *testing.T) {
	g := given{annotations: onA4, cluster: seenWith()}
	w := g.wire(t)
	assert.Equal(t, w.Spec, g.rewire(t, patched(t, w.raw, `[{"op": "remove", "path": "/spec/initContainers"}]`)).Spec)
}

func TestAPodWaitsForItsNodesInstaller(t *testing.T) {
	cluster := seenWith(installer(tcpxoPlugin + ":v1.0.15" + digest))
	w := given{mode: "tcpxo", cluster: cluster, spec: "initContainers: [{name: a, image: a}, {name: b, image: a, resources: {limits: {nvidia.com/gpu: 8}}}]"}.wire(t)
	require.Equal(t, []string{"a", "gpudirect-wait", "b", "tcpxo-daemon"}, w.initNames())
	assert.Equal(t, tcpxoPlugin+":v1.0.15"+digest, w.Spec.InitContainers[1].Image, "the node pulls it anyway")
	assert.Equal(t, "/home/kubernetes/bin/nvidia/lib64", w.mounts(w.Spec.InitContainers[1])["/usr/local/nvidia/lib64"])

	for name, g := range map[string]given{
		"the pod's word":   {annotations: "~/wait-for-plugin: 'false'", cluster: cluster},
		"the admin's word": {table: "{version: 1, pluginWaitSeconds: 0}", cluster: cluster},
		"no installer":     {cluster: seenWith()},
	} {
		g.mode = "tcpxo"
		assert.Equal(t, []string{"tcpxo-daemon"}, g.wire(t).initNames(), name)
	}
}

func TestTheWaitEndsWithThePluginOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	command := given{mode: "tcpxo", cluster: seenWith(installer(tcpxoPlugin + ":v1.0.15")), table: "{version: 1, pluginWaitSeconds: 1}"}.wire(t).Spec.InitContainers[0].Command
	dir := t.TempDir()
	require.Equal(t, "/usr/local/nvidia", command[4])
	command[4] = dir
	out, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "DaemonSet kube-system/nccl-tcpxo-installer has not put the NCCL plugin on this node")

	require.NoError(t, os.Mkdir(filepath.Join(dir, "lib64"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "lib64", "libnccl-net.so"), nil, 0o600))
	assert.NoError(t, exec.CommandContext(t.Context(), command[0], command[1:]...).Run())
}

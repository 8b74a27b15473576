package e2e

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

func renderDaemonSets(t *testing.T, args ...string) (all []facts.DaemonSet) {
	t.Helper()
	objects := renderObjects(t, args...)
	for key := range objects {
		if strings.HasPrefix(key, "DaemonSet/") {
			all = append(all, facts.DaemonSetOf(new(objectAs[appsv1.DaemonSet](t, objects, key))))
		}
	}
	return all
}

func TestChartsNodeComponentsFollowTheMachineTable(t *testing.T) {
	parallel(t, slots)
	assert.Empty(t, renderDaemonSets(t))
	for _, own := range []string{"", "\ufeffregistryMirrors:\r\n  us-docker.pkg.dev: far.example\r\n  us-docker.pkg.dev/gce: wrong.example\r\n" +
		"  us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo: near.example/flat\r\nstacks: {tcpxo: {pinnedRelease: v1.0.14}, rdma: {pinnedRelease: v1.1.2}}\r\n"} {
		table, err := machineconfig.Parse("table", []byte(own))
		require.NoError(t, err)
		var values []string
		for _, stack := range table.Stacks {
			values = append(values, list.Map(stack.DaemonSets, facts.ChartValue)...)
		}
		all := renderDaemonSets(t, "--set", strings.Join(values, ","), "--set-literal", "machineTable="+own)
		for _, m := range table.SortedMachines() {
			var needed []string
			stack := table.StackOf(m)
			if stack != nil {
				needed = list.Filter(stack.DaemonSets, func(name string) bool { return name != "asapd-lite" })
			}
			running := list.Filter(all, func(ds facts.DaemonSet) bool { return ds.MayRunOn(m) })
			require.Len(t, running, len(needed), m.Name)
			for _, name := range needed {
				ds, found := list.Find(running, func(ds facts.DaemonSet) bool { return facts.FulfillsDaemonSet(ds, name, table, m) })
				require.True(t, found, "%s on %s", name, m.Name)
				for _, instanceType := range m.InstanceTypes {
					assert.True(t, ds.RunsOn(facts.Node{Labels: map[string]string{corev1.LabelInstanceTypeStable: instanceType}}), "%s on %s", name, instanceType)
				}
				if name == stack.Installer.Name {
					assert.Equal(t, table.Mirror(cmp.Or(m.PluginImage, stack.Plugin.Image))+":"+stack.DefaultReleaseOn(m).Name, facts.PluginImage(ds, table, m))
				}
			}
		}
	}
}

func testNodeComponentsAreFollowed(t *testing.T, s *sandbox.Sandbox) {
	awaitFinding(t, s, "", "installers failed: no DaemonSet device-injector runs on a3-megagpu-8g nodes; upgrade the chart with --set nodeComponents.deviceInjector.enabled=true")

	kubectl(t, s, "", "label", "--overwrite", "namespace", sandbox.Namespace, "pod-security.kubernetes.io/enforce=privileged")
	kubectl(t, s, renderChart(t, "--show-only", "templates/node-components.yaml", "--set", facts.ChartValue("device-injector"), "--set", facts.ChartValue("nccl-tcpxo-installer"),
		"--set", "nodeComponents.tcpxoInstaller.release=v1.0.16"), "create", "--validate=strict", "-f", "-")
	awaitFinding(t, s, "", "installers passed: device-injector, nccl-tcpxo-installer (v1.0.16)")
	pod := newPod("default", 8, v1alpha1.InjectKey, "auto")
	require.NoError(t, s.Client.Create(t.Context(), pod))
	assert.Contains(t, pod.Annotations[v1alpha1.InjectedAnnotation], "release=v1.0.16")
}

func TestChartsInstallerNeverRewritesALibrary(t *testing.T) {
	parallel(t, slots)
	from, to, shims := t.TempDir(), t.TempDir(), t.TempDir()
	write := func(path, content string) { require.NoError(t, os.WriteFile(path, []byte(content), 0o755)) }
	mv, err := exec.LookPath("mv")
	require.NoError(t, err)
	if exec.Command(mv, "--version").Run() != nil {
		t.Skip("the script is for an image with GNU's tools")
	}
	write(filepath.Join(shims, "mv"), "#!/bin/sh\necho \"$2\"\nexec "+mv+" \"$@\"\n")
	publish := func() (string, error) {
		cmd := exec.CommandContext(t.Context(), "sh", "../manifests/chart/files/node/publish.sh", from, to)
		cmd.Env = []string{"PATH=" + shims + ":" + os.Getenv("PATH")}
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	write(filepath.Join(to, "libcuda.so"), "the driver's")
	write(filepath.Join(to, "libnccl.so.2"), "old")
	require.NoError(t, os.Link(filepath.Join(to, "libnccl.so.2"), filepath.Join(shims, "in-use")))
	write(filepath.Join(from, "libnccl.so.2"), "new")
	require.NoError(t, os.Symlink("libnccl.so.2", filepath.Join(from, "libnccl.so")))

	out, err := publish()
	require.Error(t, err)
	assert.Contains(t, out, "nothing is installed")

	write(filepath.Join(from, facts.PluginFile), "plugin")
	out, err = publish()
	require.NoError(t, err, out)
	assert.Equal(t, []string{"./libnccl.so.2", "./libnccl.so", "./" + facts.PluginFile}, strings.Fields(out)[:3])
	for path, want := range map[string]string{shims + "/in-use": "old", to + "/libnccl.so": "new", to + "/libcuda.so": "the driver's"} {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, want, string(content), path)
	}
	left, err := os.ReadDir(to)
	require.NoError(t, err)
	assert.Len(t, left, 4)
}

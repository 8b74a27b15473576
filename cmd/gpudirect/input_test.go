package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func folderOf(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return dir
}

func TestAFolderGivesItsManifestsInNameOrder(t *testing.T) {
	t.Parallel()
	named := func(name string) string {
		return strings.Replace(read(t, exampleJob), "name: train\n", "name: "+name+"\n", 1)
	}
	dir := folderOf(t, map[string]string{
		"a/deep/job.yml":     named("first"),
		"b.json":             `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "second"}}`,
		"c.yaml":             named("third"),
		"c.yaml.orig":        named("backup"),
		".git/job.yaml":      named("hidden"),
		"Chart.yaml":         "apiVersion: v2\nname: chart\n",
		"values.yaml":        "kind: Deployment\nautoscaling: {apiVersion: autoscaling/v2}\n",
		"kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nmetadata: {name: k}\n",
		"templates/a.yaml":   "{{- if .Values.on }}\n" + named("templated") + "{{- end }}\n",
		"templates/b.yaml":   named("{{ .Release.Name }}"),
		"tokens.json":        "[1, 2",
	})
	require.NoError(t, os.Symlink(dir, filepath.Join(dir, "a", "loop.yaml")))

	out, warnings, err := run("", "inject", "-f", dir)
	require.NoError(t, err)
	assert.Equal(t, []string{"\n  name: first", "\n  name: second", "\n  name: third"}, regexp.MustCompile(`\n  name: .*`).FindAllString(out, -1))
	assert.Equal(t, 2, strings.Count(out, "gpudirect.dev/injected"))
	assert.Contains(t, warnings, filepath.Join(dir, "Chart.yaml"))

	_, _, err = run("", "inject", "-f", filepath.Join(dir, "Chart.yaml"))
	assert.ErrorContains(t, err, "it has no kind", "a file that is named must be a manifest")
	_, _, err = run("", "inject", "-f", filepath.Join(dir, "templates"))
	assert.ErrorContains(t, err, "render it")
	_, _, err = run("", "inject", "-f", folderOf(t, map[string]string{"a.yaml": named("a"), "b.yaml": named("b\n c: [")}))
	assert.ErrorContains(t, err, "b.yaml:", "a broken manifest is not passed over")
}

func TestTheLimitsHoldForAllFilesTogether(t *testing.T) {
	t.Parallel()
	const object = "apiVersion: v1\nkind: List\nmetadata: {}\n"
	for want, half := range map[string]string{
		"the input is over 32 MiB":               object + "a: " + strings.Repeat("x", 17<<20),
		"the input has over 1500000 values":      object + "a: [" + strings.Repeat("1,", 800_000) + "]",
		"the input has over 10000 pod templates": object + "items:\n" + strings.Repeat("- {kind: Pod, spec: {containers: [a]}}\n", 5001),
	} {
		_, _, err := run("", "inject", "-f", folderOf(t, map[string]string{"a.yaml": half, "b.yaml": half}))
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "b.yaml")
	}
}

const (
	gpuSpec    = "spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 8}}}]}"
	optedInPod = "metadata: {name: p, annotations: {gpudirect.dev/inject: tcpxo, gpudirect.dev/extra-library-path: ''}}, " + gpuSpec
)

func TestWhatKubectlGetPrints(t *testing.T) {
	t.Parallel()
	for input, wired := range map[string]int{
		"{apiVersion: v1, kind: List, items: []}":                            0,
		"{apiVersion: v1, kind: PodList, items: null}":                       0,
		"{apiVersion: v1, kind: PodList, items: [{" + optedInPod + "}]}":     1,
		"{kind: JobList, items: [{spec: {template: {" + optedInPod + "}}}]}": 1,
		"{kind: Job, spec: {template: {" + optedInPod + "}}, status: {last: {" + optedInPod + "}}, metadata: {managedFields: [{" + optedInPod + "}]}}": 1,
	} {
		out, _ := injected(t, input)
		assert.Equal(t, wired, strings.Count(out, "gpudirect.dev/injected"), input)
	}

	// Wired by an older version, or for Networks that only its cluster knows.
	live := "kind: Pod\nmetadata: {uid: a, annotations: {gpudirect.dev/inject: tcpxo, gpudirect.dev/injected: stack=tcpxo}}\n" + gpuSpec + "\n"
	out, warnings := injected(t, live)
	assert.Equal(t, live, out)
	assert.Empty(t, warnings)
}

func TestAnotherGroupsKindIsNotTakenForOurs(t *testing.T) {
	t.Parallel()
	job := strings.Replace(read(t, exampleJob), "gpudirect.dev/inject: tcpxo", "a: b", 1)
	out, _ := injected(t, job+"---\n{apiVersion: other.example/v1, kind: GPUPool, spec: {size: 1}}\n"+
		"---\n{apiVersion: other.example/v1, kind: Namespace, metadata: {name: team, labels: {gpudirect.dev/inject: tcpxo}}}\n"+
		"---\n{kind: Pod, metadata: {namespace: team}, "+gpuSpec+"}")
	assert.NotContains(t, out, "gpudirect.dev/injected")
}

func TestAQueueIsMatchedByGroupAndNamespace(t *testing.T) {
	t.Parallel()
	const decoy = "---\n{apiVersion: %s, kind: LocalQueue, metadata: {name: training, namespace: %q}, spec: {clusterQueue: absent}}\n---\n"
	input := read(t, examplePool) + read(t, "../../manifests/examples/jobset-kueue.yaml")
	for _, decoy := range []string{fmt.Sprintf(decoy, "kueue.x-k8s.io/v1beta2", "elsewhere"), fmt.Sprintf(decoy, "other.example/v1", "")} {
		_, warnings := injected(t, decoy+input+decoy)
		assert.NotContains(t, warnings, "flavor")
	}
}

func TestOptInSpeaksForGPUTemplatesThatSayNothing(t *testing.T) {
	t.Parallel()
	for pod, want := range map[string]string{
		gpuSpec:                                 "gpudirect.dev/inject: tcpxo",
		"metadata: {annotations: }, " + gpuSpec: "gpudirect.dev/inject: tcpxo",
		"metadata: {labels: {gpudirect.dev/inject: 'off'}}, " + gpuSpec: "",
		"spec: {containers: [{name: cpu}]}":                             "",
	} {
		input := "{kind: Job, spec: {template: {" + pod + "}}}\n"
		out, _, err := run(input, "inject", "-f", "-", "--opt-in", "tcpxo")
		require.NoError(t, err)
		if want == "" {
			assert.Equal(t, input, out)
			continue
		}
		assert.Contains(t, out, want)
		assert.Contains(t, out, "tcpxo-daemon")
	}

	_, _, err := run("", "inject", "--opt-in", "tcpx0")
	assert.ErrorContains(t, err, `did you mean "tcpx"?`)
	_, _, err = run("", "plan", "--opt-in", "auto")
	assert.ErrorContains(t, err, "unknown flag")
	offered, _, err := run("", "__complete", "check", "--opt-in", "")
	require.NoError(t, err)
	assert.Contains(t, offered, "\nrdma\n")
}

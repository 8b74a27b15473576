package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/machineconfig"
)

const exampleJob = "../../manifests/examples/job.yaml"

func injected(t *testing.T, input string) (stdout, stderr string) {
	t.Helper()
	stdout, stderr, err := run(input, "inject", "-f", "-")
	require.NoError(t, err)
	return stdout, stderr
}

func TestGoldenWorkloads(t *testing.T) {
	t.Parallel()
	out, warnings := injected(t, read(t, "testdata/workloads.yaml"))
	golden(t, "testdata/workloads.wired.yaml", out)
	assert.Empty(t, warnings)
	assert.Equal(t, 9, strings.Count(out, "gpudirect.dev/injected"))

	again, _ := injected(t, out)
	assert.Equal(t, out, again)
}

func TestTheDiffHoldsOnlyAdditions(t *testing.T) {
	t.Parallel()
	diff, warnings, err := run("", "inject", "-f", exampleJob, "-f", exampleJob, "-f", exampleJob, "--diff")
	require.NoError(t, err)
	assert.Contains(t, diff, "\n+      initContainers:\n")
	assert.NotRegexp(t, `\n-`, diff)
	assert.Contains(t, warnings, "warning: "+exampleJob+":11: Job train: ")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	job := read(t, exampleJob)
	want, _ := injected(t, job)
	asJSON, err := yaml.YAMLToJSON([]byte(job))
	require.NoError(t, err)
	asUTF16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(job)
	require.NoError(t, err)
	for name, input := range map[string]string{
		"JSON":              string(asJSON),
		"JSON with escapes": strings.NewReplacer("/", `\/`, ",", ",\n\t").Replace(string(asJSON)),
		"BOM and CRLF":      "\ufeff" + strings.ReplaceAll(job, "\n", "\r\n"),
		"CR alone":          strings.ReplaceAll(job, "\n", "\r"),
		"UTF-16":            asUTF16,
		"empty documents":   "---\n---\n" + job + "---\n# nothing\n",
		"a repeated key":    strings.Replace(job, "          resources:\n", "          resources: {}\n          resources:\n", 1),
	} {
		t.Run(name, func(t *testing.T) {
			got, _ := injected(t, input)
			assert.YAMLEq(t, want, got)
			assert.NotContains(t, got, "---")
		})
	}
}

func TestABareBooleanIsQuotedSoThatKubectlTakesIt(t *testing.T) {
	t.Parallel()
	out, _ := injected(t, strings.Replace(read(t, exampleJob), "inject: tcpxo", "inject: off", 1))
	assert.Contains(t, out, `gpudirect.dev/inject: "off"`)
	diff, _, err := run(strings.Replace(read(t, exampleJob), "inject: tcpxo", "inject: off", 1), "inject", "-f", "-", "--diff")
	require.NoError(t, err)
	assert.Contains(t, diff, "\n-        gpudirect.dev/inject: off\n")
}

func TestANamespaceInTheInputOptsItsPodsIn(t *testing.T) {
	t.Parallel()
	job := strings.NewReplacer("gpudirect.dev/inject: tcpxo", "a: b", "name: train\n", "name: train\n  namespace: team\n").Replace(read(t, exampleJob))
	out, warnings := injected(t, job)
	assert.NotContains(t, out, "tcpxo-daemon")
	assert.Contains(t, warnings, "nothing was wired")

	out, _ = injected(t, job+"---\n{apiVersion: v1, kind: Namespace, metadata: {name: team, labels: {gpudirect.dev/inject: tcpxo}}}")
	assert.Contains(t, out, "tcpxo-daemon")
}

func TestAnOptInOnTheParentIsWarnedOf(t *testing.T) {
	t.Parallel()
	job := strings.NewReplacer("gpudirect.dev/inject: tcpxo", "a: b", "name: train\n", "name: train\n  labels: {gpudirect: tcpxo}\n").Replace(read(t, exampleJob))
	_, warnings := injected(t, job)
	assert.Contains(t, warnings, "stdin:6: Job train: gpudirect has no effect here; move it to the pod template's metadata")
}

func TestAFailureNamesItsPlaceAndPrintsNothing(t *testing.T) {
	t.Parallel()
	job := read(t, exampleJob)
	edit := func(from, to string) string { return strings.Replace(job, from, to, 1) }
	for input, want := range map[string]string{
		job + "---\n" + edit("gpu: 8", "gpu: 4"):                                            "stdin:34: Job train is refused: tcpxo needs exactly the 8 GPUs",
		edit("gpu: 8", "gpu: eight"):                                                        "stdin:22: Job train: spec.containers.resources.limits.nvidia.com/gpu must be an amount",
		edit("image:", "env: [{name: A, value: a}, {name: B, value: 1}]\n          image:"): `stdin:18: Job train: spec.containers.env.value must be a string; write "1"`,
		edit("image:", "env: {A: a}\n          image:"):                                     "stdin:18: Job train: spec.containers.env must be a list",
		edit("  parallelism", "\tparallelism"):                                              "stdin:7: found a tab character",
		"```yaml\n" + job:                                                                   "stdin:1: found character that cannot start any token",
		"just text":                                                                         "stdin:1: this is not a Kubernetes object",
		"":                                                                                  "the input is empty",
		"kind: Pod\nspec: &loop {a: *loop}":                                                 "contains itself",
	} {
		out, _, err := run(input, "inject", "-f", "-")
		require.ErrorContains(t, err, want)
		assert.Empty(t, out)
	}
}

func TestAFoldedScriptKeepsItsLineBreaks(t *testing.T) {
	t.Parallel()
	const input = "kind: ConfigMap\ndata:\n  run: >\n    torchrun \\\n      train.py\n"
	out, _ := injected(t, input)
	assert.YAMLEq(t, input, out)
}

func TestGoldenOperatorsWorkloads(t *testing.T) {
	t.Parallel()
	out, warnings := injected(t, read(t, "testdata/operators.yaml"))
	golden(t, "testdata/operators.wired.yaml", out)
	assert.Empty(t, warnings)
	assert.Equal(t, 7, strings.Count(out, "gpudirect.dev/injected"))
	assert.Equal(t, 1, strings.Count(out, "kind: ResourceClaimTemplate"), "once for the pods that share it")

	again, _ := injected(t, out)
	assert.Equal(t, out, again)
}

// https://github.com/NVIDIA/aicr/issues/2295
func TestOptInsThatReachNoPod(t *testing.T) {
	t.Parallel()
	const optIn, pod = "metadata: {name: a, labels: {gpudirect.dev/inject: auto}}", "spec: {containers: [{name: node}]}"
	for input, want := range map[string]string{
		"{kind: TrainJob, " + optIn + ", spec: {runtimeRef: {name: r}}}":                                         "put it on the pod template of the runtime",
		"{kind: TrainJob, spec: {annotations: {gpudirect.dev/inject: auto}}}":                                    "put it on the pod template of the runtime",
		"{kind: JobSet, spec: {replicatedJobs: [{template: {" + optIn + ", spec: {template: {" + pod + "}}}}]}}": "move it to the pod template's metadata",
		"{kind: ClusterTrainingRuntime, spec: {template: {" + optIn + ", " + pod + "}}}":                         "get their GPUs from each TrainJob",
	} {
		_, warnings := injected(t, input)
		assert.Contains(t, warnings, want)
	}
	_, warnings := injected(t, "{kind: Job, "+optIn+", spec: {template: {"+optIn+", "+pod+"}}}")
	assert.NotContains(t, warnings, "no effect")
}

// https://github.com/Qiskit/qiskit-serverless/issues/774
func TestAJobSetsHostnamesAreWorkedOut(t *testing.T) {
	t.Parallel()
	jobSet := strings.NewReplacer("name: train\n", "name: a-long-experiment\n", "restartPolicy:", "setHostnameAsFQDN: true\n              restartPolicy:").
		Replace(read(t, "../../manifests/examples/jobset-kueue.yaml"))
	_, warnings := injected(t, jobSet)
	assert.Contains(t, warnings, fmt.Sprintf("hostname has %d characters", len("a-long-experiment-workers-0-1.a-long-experiment.default.svc.cluster.local")))
}

func TestAQueuedTemplateStaysWithinItsQueuesFlavors(t *testing.T) {
	t.Parallel()
	pool, jobSet := read(t, examplePool), read(t, "../../manifests/examples/jobset-kueue.yaml")
	out, warnings := injected(t, pool+jobSet)
	assert.Contains(t, out, "pool=mega")
	assert.NotContains(t, warnings, "flavor")

	out, warnings = injected(t, pool+strings.Replace(jobSet, "gpudirect-mega", "by-hand", 1))
	assert.NotContains(t, out, "pool=mega")
	assert.Equal(t, 2, strings.Count(out, "gke-nodepool: by-hand"))
	assert.Contains(t, warnings, "selects the nodes of flavor mega")

	_, warnings = injected(t, pool+jobSet[strings.LastIndex(jobSet, "---"):])
	assert.Contains(t, warnings, "only if queue training has a flavor for that pool")
}

func TestFilesThatWouldExhaustMemory(t *testing.T) {
	t.Parallel()
	var bomb strings.Builder
	bomb.WriteString("kind: List\na0: &a0 [x, x, x, x, x, x, x, x, x]\n")
	for i := range 12 {
		fmt.Fprintf(&bomb, "a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
	}
	var wide strings.Builder
	for i := range 6000 {
		fmt.Fprintf(&wide, "k%d: v\n", i)
	}
	for _, c := range [][2]string{
		{bomb.String(), "too large with its aliases written out"},
		{"kind: List\na: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 100) + "]", "too large with its aliases written out"},
		{"kind: Pod\na: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), "stdin:2: this is nested more than 200 deep"},
		{"kind: Pod\na: [" + strings.Repeat("1,", 2_000_000) + "]", "has over 1500000 values"},
		{"kind: Pod\n" + wide.String(), "has over 5000 keys"},
		{strings.Repeat(" ", 32<<20+1), "over 32 MiB"},
		{strings.Replace(read(t, exampleJob), "gpu: 8", `gpu: "1e-999999999"`, 1), "stdin:22: Job train: spec.containers.resources.limits.nvidia.com/gpu"},
	} {
		_, _, err := run(c[0], "inject", "-f", "-")
		assert.ErrorContains(t, err, c[1])
	}
	_, _, err := run(`{"kind": "A"}`+"\n\n"+`{"kind": "B"}`+"\n"+`{"no": "kind"}`, "inject", "-f", "-")
	assert.ErrorContains(t, err, "stdin:4: this is not a Kubernetes object", "a stream of JSON keeps its line numbers")
}

// FuzzInject holds that any input gives an error, or output that is read again and needs no more wiring.
func FuzzInject(f *testing.F) {
	examples, err := filepath.Glob("../../manifests/examples/*.yaml")
	require.NoError(f, err)
	for _, path := range append(examples, "testdata/operators.yaml") {
		data, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(string(data))
	}
	f.Add(`{"kind": "List", "items": [{"kind": "Pod", "metadata": {"labels": {"gpudirect": "tcpx"}}, "spec": {"containers": [{"resources": {"limits": {"nvidia.com/gpu": 8}}}]}}]}`)
	table, err := machineconfig.Load("")
	require.NoError(f, err)
	inject := func(input string) (manifest.Rendered, error) {
		documents, err := manifest.Read([]string{"-"}, strings.NewReader(input))
		if err != nil {
			return nil, err
		}
		return manifest.Inject(context.Background(), documents, &manifest.Environment{Table: table}, func(string) {})
	}
	f.Fuzz(func(t *testing.T, input string) {
		once, err := inject(input)
		if err != nil {
			return
		}
		twice, err := inject(once.YAML())
		require.NoError(t, err, once.YAML())
		require.NotContains(t, twice.Diff("wired"), "gpudirect-")
	})
}

package manifest

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

var seeds = flag.Uint64("seeds", 300, "how many documents to generate")

func injectText(t *testing.T, table *machineconfig.Table, input string) (Rendered, error) {
	documents, err := Read([]string{"-"}, strings.NewReader(input))
	if err != nil {
		return nil, err
	}
	return Inject(t.Context(), documents, &Environment{Table: table}, func(string) {})
}

var loadBuiltInTable = sync.OnceValues(func() (*machineconfig.Table, error) { return machineconfig.Load("") })

func builtInTable(t *testing.T) *machineconfig.Table {
	table, err := loadBuiltInTable()
	require.NoError(t, err)
	return table
}

// wiredAsJSON is what the output must mean: kubectl's reading of the input, with each Job's patch.
func wiredAsJSON(t *testing.T, table *machineconfig.Table, input string) string {
	data, err := kubeyaml.YAMLToJSON([]byte(input))
	require.NoError(t, err, input)
	type job struct{ Spec struct{ Template inject.Pod } }
	var document struct {
		job
		Items []job
	}
	require.NoError(t, json.Unmarshal(data, &document))
	jobs := map[string]job{"": document.job}
	for i, item := range document.Items {
		jobs[fmt.Sprint("/items/", i)] = item
	}
	var operations []inject.Operation
	for path, job := range jobs {
		result, err := inject.Wire(&job.Spec.Template, table, inject.Cluster{})
		require.NoError(t, err)
		for _, op := range result.Patch {
			op.Path = path + "/spec/template" + op.Path
			operations = append(operations, op)
		}
	}
	require.NotEmpty(t, operations)
	encoded, err := json.Marshal(operations)
	require.NoError(t, err)
	patch, err := jsonpatch.DecodePatch(encoded)
	require.NoError(t, err)
	data, err = patch.Apply(data)
	require.NoError(t, err)
	return string(data)
}

func cutIntoPiecesOf(t *testing.T, size int) {
	usual, usualSpliced := pieceSize, maxSpliced
	pieceSize, maxSpliced = size, size
	t.Cleanup(func() { pieceSize, maxSpliced = usual, usualSpliced })
}

func TestTheWiringAsideInputAndOutputDecodeAlike(t *testing.T) {
	table := builtInTable(t)
	for group, size := range []int{2000, 2000, 100, 4} {
		t.Run(fmt.Sprint("pieces of ", size), func(t *testing.T) {
			cutIntoPiecesOf(t, size)
			for seed := uint64(group); seed < *seeds; seed += 4 {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					t.Parallel()
					input := (&author{Rand: rand.New(rand.NewPCG(seed, 0))}).document()
					documents, err := Read([]string{"-"}, strings.NewReader(input))
					require.NoError(t, err, input)
					if group == 1 {
						KeepAnchors(documents)
					}
					rendered, err := Inject(t.Context(), documents, &Environment{Table: table}, func(string) {})
					require.NoError(t, err, input)
					got, err := kubeyaml.YAMLToJSON([]byte(rendered.YAML()))
					require.NoError(t, err, rendered.YAML())
					require.JSONEq(t, wiredAsJSON(t, table, input), string(got), input)
				})
			}
		})
	}
}

const gpuPod = "kind: Pod\nmetadata: {annotations: {gpudirect.dev/inject: tcpxo}}\nspec:\n  containers:\n  - resources: {limits: {nvidia.com/gpu: 8}}\n"

func TestFormsThatLibrariesGetWrong(t *testing.T) {
	for extra, want := range map[string]string{
		"{<<: {a: 1, b: 1}, <<: {b: 2}}": `{"a": 1, "b": 2}`,
		"{<<: [{a: 1}, {a: 2}]}":         `{"a": 1}`,
		"{a: 1, <<: {a: 2, b: 2}, b: 3}": `{"a": 2, "b": 3}`,
		"{on: 1, 'on': 2, yes: 3}":       `{"true": 3, "on": 2}`,
		"{emptyDir: }":                   `{"emptyDir": null}`,
		"|2\n  \tloss\n  run\t0.5\n":     `"\tloss\nrun\t0.5\n"`,
		">\n  torchrun \\\n    train.py": `"torchrun \\\n  train.py\n"`,
	} {
		rendered, err := injectText(t, builtInTable(t), gpuPod+"extra: "+extra)
		require.NoError(t, err)
		var got struct{ Extra json.RawMessage }
		require.NoError(t, kubeyaml.Unmarshal([]byte(rendered.YAML()), &got))
		assert.JSONEq(t, want, string(got.Extra), extra)
	}
}

func TestWhatCannotBeKeptIsRefused(t *testing.T) {
	for extra, want := range map[string]string{
		"! 12":                       "stdin:1: kubectl reads `{\"extra\":\"12\"",
		"{[a]: b}":                   "stdin:6: a key must be a string",
		"{<<: 1}":                    "stdin:6: << takes a mapping",
		"!!int many":                 "stdin:6: cannot decode !!str `many` as a !!int",
		"1\nb:\u00a0c\nd: e":         "no-break spaces",
		"1\n```\n":                   "Markdown code fence",
		"{\n// a\n\"b\": 1}":         "// comments",
		".inf":                       "stdin:1: kubectl cannot read this",
		"&a 1\n---\nkind: A\nb: *a":  "unknown anchor 'a'",
		"1\n---\nkind: A\n\tb: c":    "stdin:8: found a tab",
		"1\n...\nkind: Lost\nb: c\n": "did not find expected <document start>",
	} {
		_, err := injectText(t, builtInTable(t), gpuPod+"extra: "+extra)
		assert.ErrorContains(t, err, want)
	}
}

func TestADocumentThatNeedsNoChangeIsLeftAsWritten(t *testing.T) {
	const other = "kind:   ConfigMap\n\ndata: &d\n    a: >\n        b\nmore: {<<: *d, <<: *d, c: }\n"
	rendered, err := injectText(t, builtInTable(t), "# Licence\n---\n"+gpuPod+"---\n"+other)
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(rendered.YAML(), "# Licence\n"))
	assert.True(t, strings.HasSuffix(rendered.YAML(), "\n---\n"+other))
}

func TestPiecesMakeTheSameTextAndADiffThatPatchApplies(t *testing.T) {
	item := "  # A pod.\n  - " + strings.ReplaceAll(strings.TrimSpace(gpuPod), "\n", "\n    ") + "\n"
	item = strings.NewReplacer("      - ", "        - ", " {annotations: ", "\n      annotations: ", "tcpxo}}", "tcpxo}").Replace(item)
	input := "kind: List\nitems:\n" + item + "  - {kind: Secret} # Small.\n" + item + "---\nkind:  Secret\n\n---\n" +
		"kind: List\nitems:\n" + strings.Replace(item, "tcpxo}", "rdma, gpudirect.dev/machine-type: a4, gpudirect.dev/dranet: true}", 1)
	whole, err := injectText(t, builtInTable(t), input)
	require.NoError(t, err)
	require.Contains(t, whole.YAML(), "kind: ResourceClaimTemplate")
	for _, size := range []int{pieceSize, 60} {
		cutIntoPiecesOf(t, size)
		rendered, err := injectText(t, builtInTable(t), input)
		require.NoError(t, err)
		assert.Equal(t, whole.YAML(), rendered.YAML())

		assert.Equal(t, rendered.YAML(), patched(t, input, rendered))
	}
}

func TestTheDiffAppliesToAFileWithBlankLinesAndItsOwnSpacing(t *testing.T) {
	spaced := strings.NewReplacer("\n", "\n\n", "8}}", "8 } }   # All.").Replace(gpuPod)
	input := "---\n" + spaced + "---\n# Empty.\n---\n" + spaced + "---\n"
	rendered, err := injectText(t, builtInTable(t), input)
	require.NoError(t, err)
	result := patched(t, input, rendered)
	assert.Contains(t, result, "8 } }   # All.")
	assert.YAMLEq(t, rendered.YAML(), result)
	again, err := injectText(t, builtInTable(t), result)
	require.NoError(t, err)
	assert.Empty(t, again.Diff("wired"))
}

func TestLinesThatNeedNoChangeStayAsTheyWereWritten(t *testing.T) {
	const input = `# A job.
kind: Pod

metadata:
    annotations:
        gpudirect.dev/inject:   tcpxo   # Fast.
        note: a text that
            goes on

spec:
    containers:
        -   name: main
            args: [a,
                   b]
            # Ours.
            env:
            - name: A
              value: >
                folded
                text

            resources: {limits: {nvidia.com/gpu: 8}}
#   hostNetwork: true
`
	rendered, err := injectText(t, builtInTable(t), input)
	require.NoError(t, err)
	assert.NotRegexp(t, `\n-`, rendered.Diff("wired"))
	assert.Equal(t, rendered.YAML(), patched(t, input, rendered))
	assert.Contains(t, rendered.YAML(), "\n        gpudirect.dev/injected: ")
}

func patched(t *testing.T, input string, rendered Rendered) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pods.yaml")
	require.NoError(t, os.WriteFile(path, []byte(input), 0o600))
	patch := exec.CommandContext(t.Context(), "patch", "--fuzz=0", path)
	patch.Stdin = strings.NewReader(rendered.Diff("wired"))
	said, err := patch.CombinedOutput()
	require.NoError(t, err, string(said))
	assert.NotContains(t, string(said), "offset")
	result, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(result)
}

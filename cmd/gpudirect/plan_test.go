package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const examplePool = "../../manifests/examples/gpupool.yaml"

func TestGoldenPlan(t *testing.T) {
	out, _, err := run("", "plan", "-f", examplePool)
	require.NoError(t, err)
	golden(t, "testdata/plan.txt", out)
}

func TestPlanNamesTheLineOfAMistake(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(read(t, examplePool), from, to, 1) }
	for input, want := range map[string]string{
		edit("maxNodes", "maxnodes"):     "stdin:10: GPUPool mega: spec.maxnodes is not a known field",
		edit("Nodes: 16", "Nodes: '16'"): "stdin:10: GPUPool mega: spec.maxNodes must be a whole number",
		edit("central1-a", "central1"):   `stdin:3: GPUPool mega: spec.zone is "us-central1", and must be a zone`,
		read(t, exampleJob):              "the input has no GPUPool",
	} {
		_, _, err := run(input, "plan", "-f", "-")
		assert.ErrorContains(t, err, want)
	}
}

func TestTheExamplesFlavorIsTheOneThatPlanPrints(t *testing.T) {
	flavor, _, err := run("", "plan", "-f", "../../manifests/examples/gpupool.yaml", "--resource-flavor")
	require.NoError(t, err)
	assert.YAMLEq(t, strings.Split(read(t, "../../manifests/examples/jobset-kueue.yaml"), "---\n")[1], strings.Split(flavor, "---\n")[0])
}

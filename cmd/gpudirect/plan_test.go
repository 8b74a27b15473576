package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpudirect/gpudirect/gke"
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

func poolFile(name, spec string) string {
	return "---\n{apiVersion: gpudirect.dev/v1alpha1, kind: GPUPool, metadata: {name: " + name + "}, spec: {zone: us-central1-a, maxNodes: 8, " + spec + "}}\n"
}

func TestPlanSaysWhatGoogleWillDo(t *testing.T) {
	const reserved = ", capacity: Reservation, reservation: r"
	for spec, patterns := range map[string][]string{
		"machineType: a3-mega, capacity: Queued":       {`Network +8 +p-gpu-\[1-8\] `, "auto-upgrade on, the SHORT_LIVED upgrade strategy"},
		"machineType: a3-megagpu-8g-nolssd" + reserved: {"a3-megagpu-8g-nolssd nodes", `VPC +8 `, "no local SSDs"},
		"machineType: a4x" + reserved:                  {"0 or 8 a4x", "one pod starts all 8 nodes", `subnet +5 +\S+-gvnic, \S+-rdma-\[0-3\] `},
		"machineType: a4x-max" + reserved:              {" 8 a4x-max", "does not autoscale: once it is built it keeps 8 nodes"},
		"machineType: a4, dranet: true" + reserved:     {"needs roles/compute.networkAdmin"},
	} {
		out, _, err := run(poolFile("p", spec), "plan", "-f", "-")
		require.NoError(t, err, spec)
		for _, pattern := range patterns {
			assert.Regexp(t, pattern, out)
		}
	}
	out, _, err := run(poolFile("p", "machineType: a3-mega"), "plan", "-f", "-", "-o", "json")
	require.NoError(t, err)
	assert.Equal(t, 41, strings.Count(out, `"kind"`), "JSON keeps every resource")
}

func TestPlanRefusesWhatCannotBeBuilt(t *testing.T) {
	for spec, want := range map[string]string{
		"machineType: a4": "stdin:2: GPUPool p: a4-highgpu-8g is not sold as OnDemand; set spec.capacity to one of Spot, FlexStart, Queued, Reservation",
		"machineType: a3-high, capacity: Reservation, reservation: projects/p/zones/z/reservations/r": "[projects/PROJECT/reservations/]NAME",
		"machineType: a3-high, gpusPerNode: 0":                                                        "spec.gpusPerNode must be greater than or equal to 1",
		"machineType: a3-high, networks: []":                                                          "spec.networks must have at least 1 items",
		"machineType: a3-high, gpusPerNode: 4294967296":                                               "spec.gpusPerNode",
	} {
		_, _, err := run(poolFile("p", spec), "plan", "-f", "-")
		assert.ErrorContains(t, err, want)
	}
}

func TestPlanRefusesAZoneOutsideTheClustersRegion(t *testing.T) {
	_, _, err := run("", "plan", "-f", examplePool, "--cluster-location", "europe-west4-b")
	assert.ErrorContains(t, err, "zone us-central1-a is outside the cluster's region; create a GPUPool in europe-west4")
}

func TestPlanJudgesPoolsTogether(t *testing.T) {
	const a4 = "machineType: a4, capacity: Spot"
	out, _, err := run(poolFile("devices", a4)+poolFile("claims", a4+", dranet: true"), "plan", "-f", "-")
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(out, "Warning: "))
	assert.Contains(t, out, "Warning: this pool uses DRANET, and the cluster has Device Networks such as devices-gvnic")

	var six strings.Builder
	for name := range strings.FieldsSeq("a b c d e f") {
		six.WriteString(poolFile(name, a4))
	}
	_, _, err = run(six.String(), "plan", "-f", "-")
	assert.ErrorContains(t, err, "GPUPool f: the cluster has 45 Networks, this pool needs 9 more, and GKE allows 50")
}

func TestCleanupRefusesANamesakeClusterInAnotherProject(t *testing.T) {
	const context = "gke_staging_us-central1_training"
	_, err := clusterOfContext(context, gke.Cluster{Project: "production"})
	require.ErrorContains(t, err, "the flags name another cluster")
	cluster, err := clusterOfContext(context, gke.Cluster{Name: "training"})
	require.NoError(t, err)
	assert.Equal(t, gke.Cluster{Project: "staging", Location: "us-central1", Name: "training"}, cluster)
}

func TestCleanupTakesTheFlagsForOrphansOnlyWithThat(t *testing.T) {
	_, _, err := run("", "cleanup", "--delete")
	assert.EqualError(t, err, "--delete has no effect without --orphans; add it")
}

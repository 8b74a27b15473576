package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/explain"
)

func statusOf(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok || err == nil {
		return exit.status
	}
	return exitFailed
}

func explainTemplate(mode string, requests string) string {
	annotations := ""
	if mode != "" {
		annotations = "gpudirect.dev/inject: '" + mode + "', "
	}
	return fmt.Sprintf("{metadata: {annotations: {%sgpudirect.dev/extra-library-path: ''}}, spec: {nodeSelector: {cloud.google.com/gke-accelerator: nvidia-h100-mega-80gb}, "+
		"containers: [{name: c, image: i, resources: {limits: {%s}}}]}}", annotations, requests)
}

func TestGoldenExplanationInTheDocs(t *testing.T) {
	out, _, err := run(read(t, "../../manifests/examples/job.yaml"), "explain", "-f", "-")
	require.NoError(t, err)
	goldenOutput(t, "../../docs/explain.md", "gpudirect explain -f - < manifests/examples/job.yaml", out)
}

func TestExplainManifests(t *testing.T) {
	t.Parallel()
	const whole, part = "nvidia.com/gpu: 8", "nvidia.com/gpu: 2"
	job := func(template string) string {
		return "{apiVersion: batch/v1, kind: Job, metadata: {name: a, namespace: team, labels: {kueue.x-k8s.io/queue-name: q}}, spec: {template: " + template + "}}\n"
	}
	const (
		audit = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: team, labels: {gpudirect.dev/inject: audit}}}\n"
		queue = "---\n{kind: LocalQueue, metadata: {name: q, namespace: team}, spec: {clusterQueue: all}}\n---\n{kind: ResourceFlavor, metadata: {name: f}}\n" +
			"---\n{kind: ClusterQueue, metadata: {name: all}, spec: {resourceGroups: [{coveredResources: [nvidia.com/gpu, cpu], flavors: [{name: f}]}]}}\n"
		limitRange = "---\n{apiVersion: v1, kind: LimitRange, metadata: {name: r, namespace: team}, spec: {limits: [{type: Container, defaultRequest: {memory: 1Gi}}]}}\n"
	)
	for name, c := range map[string]struct {
		input, want string
		args        []string
		status      int
	}{
		"wired":               {job(explainTemplate("auto", whole)), `1 pod would be wired\n +stack +tcpxo +auto takes`, nil, 0},
		"no cluster":          {job(explainTemplate("auto", whole)), "No cluster was asked", nil, 0},
		"refused":             {job(explainTemplate("tcpxo", part)), `(?s)would be refused.*✗ PartialNode`, nil, 1},
		"a warning":           {job(explainTemplate("auto", part)), "! PartOfNode", nil, 0},
		"a warning, strictly": {job(explainTemplate("auto", part)), "! PartOfNode", []string{"--strict"}, 1},
		"no opt-in":           {job(explainTemplate("", whole)), `✗ NotOptedIn.*\n.*gpudirect.dev/inject: auto`, nil, 1},
		"an opt-in tried":     {job(explainTemplate("", whole)), `stack +tcpxo`, []string{"--opt-in", "auto"}, 0},
		"off":                 {job(explainTemplate("off", whole)), "left alone: the mode is off", nil, 0},
		"an audit":            {job(explainTemplate("", whole)) + audit, `(?s)only audits.*stack +tcpxo.*! WouldBeWired`, nil, 0},
		"a covered request":   {job(explainTemplate("auto", whole+", cpu: 1, memory: 0")) + queue, "would be wired", nil, 0},
		"uncovered requests":  {job(explainTemplate("auto", whole+", memory: 1Gi, example.com/nic: 1")) + queue, "ResourceNotCovered: the pod requests example.com/nic, memory, which", nil, 1},
		"a default request":   {job(explainTemplate("auto", whole)) + queue + limitRange, "ResourceNotCovered: the pod requests memory", nil, 1},
		"a terminal's escape": {strings.Replace(job(explainTemplate("auto", whole)), "name: a", `name: "a\e[2J"`, 1), `Job a \[2J`, nil, 0},
	} {
		t.Run(name, func(t *testing.T) {
			out, _, err := run(c.input, append([]string{"explain", "-f", "-"}, c.args...)...)
			assert.Regexp(t, c.want, out)
			assert.Equal(t, c.status, statusOf(err), err)
		})
	}
}

func TestExplainSaysOnceWhatTemplatesShare(t *testing.T) {
	t.Parallel()
	template := explainTemplate("auto", "nvidia.com/gpu: 2")
	out, _, err := run("apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nspec:\n  pytorchReplicaSpecs:\n    Master: {template: "+template+"}\n    Worker: {replicas: 3, template: "+template+"}",
		"explain", "-f", "-", "-o", "json")
	require.NoError(t, err)
	var report explain.Report
	require.NoError(t, json.Unmarshal([]byte(out), &report))
	require.Len(t, report.Workloads[0].Wirings, 1)
	assert.Equal(t, []string{"Master", "Worker"}, report.Workloads[0].Wirings[0].Templates)
	assert.Equal(t, 4, report.Workloads[0].Wirings[0].Pods)
	require.Len(t, report.Findings, 1)
	assert.Equal(t, []string{"stdin:5: PyTorchJob", "stdin:6: PyTorchJob"}, report.Findings[0].Places)
}

func TestExplainRefusesBadArguments(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{"": "give either", "job/a -f -": "give either", "job": "not one KIND/NAME", "job/a job/b": "not one KIND/NAME", "-f -": "no pod and no workload"} {
		_, _, err := run("{kind: ConfigMap}", strings.Fields("explain "+args)...)
		assert.ErrorContains(t, err, want, args)
		assert.Equal(t, exitUnchecked, statusOf(err), args)
	}
}

func TestExplainCountsEachHostOfARayReplica(t *testing.T) {
	t.Parallel()
	out, _, err := run("{kind: RayCluster, spec: {workerGroupSpecs: [{replicas: 2, numOfHosts: 4, template: {"+optedInPod+"}}]}}", "explain", "-f", "-")
	require.NoError(t, err)
	assert.Contains(t, out, "8 pods would be wired")
}

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCheckJudgesWholeWorkloads(t *testing.T) {
	s := shared
	const (
		optIn    = "metadata: {annotations: {gpudirect.dev/inject: tcpxo}}, "
		gpus     = "{limits: {nvidia.com/gpu: 8}}"
		spec     = "spec: {restartPolicy: Never, containers: [{name: node, image: a, resources: " + gpus + "}]}"
		trainer  = "apiVersion: trainer.kubeflow.org/v1alpha1, metadata: {name: a}, "
		trainJob = "{" + trainer + "kind: TrainJob, spec: {runtimeRef: {name: a}, trainer: {resourcesPerNode: " + gpus + "}}}\n"
		runtime  = "---\n{" + trainer + "kind: ClusterTrainingRuntime, spec: {template: {spec: {replicatedJobs: [{name: node, template: {" +
			"metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, spec: {template: {" + optIn + "spec: {containers: [{name: node}]}}}}}]}}}}"
		graph = "{apiVersion: nvidia.com/v1alpha1, kind: DynamoGraphDeployment, spec: {services: {a: {resources: {limits: {gpu: '4'}}}}}}"
	)
	finds := func(input, text string, args ...string) {
		t.Helper()
		awaitFinding(t, s, input, text, append(args, "-f", "-", "--skip", "dry-run")...)
	}
	finds("{kind: Twins, spec: {a: {"+optIn+spec+"}, b: {"+spec+"}}}", "opt-in failed: [HalfWiredJob]")
	finds("{apiVersion: tekton.dev/v1, "+optIn+"kind: TaskRun}", "opt-in warning: [NoPodTemplate]")
	finds(trainJob, "opt-in unseen: its pods come from ClusterTrainingRuntime a")
	finds(strings.Replace(trainJob, "gpu: 8", "gpu: 4", 1)+runtime, "wiring failed: TrainJob a is refused")
	finds(graph, "wiring failed: DynamoGraphDeployment is refused", "--opt-in", "tcpxo")

	twins := "{kind: Twins, spec: {\na: {" + spec + "},\nb: {" + spec + "}}}"
	refusals := runCheck(t, s, strings.ReplaceAll(twins, "gpu: 8", "gpu: 4"), "-f", "-", "--opt-in", "tcpxo")
	assert.Equal(t, "failed", refusals.statusOf("wiring"))
	for _, result := range refusals.results {
		if result.Check == "wiring" {
			assert.Equal(t, "PartialNode", result.Code)
			assert.Equal(t, []string{"stdin:3: Twins"}, result.AlsoAt)
		} else {
			assert.NotContains(t, result.Message, "needs exactly")
		}
	}
	// The cluster has no installer.
	lacksInstaller := func(machine, plugin string) bool {
		pod := "{kind: Pod, metadata: {annotations: {gpudirect.dev/machine-type: " + machine + ", gpudirect.dev/plugin: " + plugin + "}}, " + spec + "}"
		return slices.ContainsFunc(runCheck(t, s, pod, "-f", "-", "--skip", "dry-run").results, func(r checkResult) bool {
			return r.Check == "installers" && strings.Contains(r.Message, "-installer runs on "+machine) &&
				strings.Contains(r.Fix, "kubectl apply -f https://") && strings.Contains(r.Fix, "first narrow its affinity") == (machine == "a3-ultragpu-8g")
		})
	}
	assert.True(t, lacksInstaller("a3-ultragpu-8g", "node"))
	assert.False(t, lacksInstaller("a3-ultragpu-8g", "pod"))
	assert.False(t, lacksInstaller("a3-ultragpu-8g", "deliver"))
	assert.True(t, lacksInstaller("a3-megagpu-8g", "pod"), "TCPXO's installer also prepares the node")

	// The cluster has several machines, so auto would refuse these.
	audited := runCheck(t, s, twins, "-f", "-", "-n", newNamespace(t, s, "audit"))
	assert.Equal(t, "passed", audited.statusOf("opt-in"))
	assert.Equal(t, "warning", audited.statusOf("wiring"))

	assert.Equal(t, "failed", runCheck(t, s, graph, "-f", "-").statusOf("opt-in"))
}

package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpudirect/gpudirect/webhook/inject"
)

const (
	gpuSpec = "spec: {containers: [{name: node, resources: {limits: {nvidia.com/gpu: 8}}}]}"
	optIn   = "annotations: {gpudirect.dev/inject: tcpxo, gpudirect.dev/extra-library-path: ''}"
	wanted  = "{metadata: {" + optIn + "}, " + gpuSpec + "}"
)

func declared(t *testing.T, input string) (*Environment, []*Document) {
	t.Helper()
	documents, err := Read([]string{"-"}, strings.NewReader(input))
	require.NoError(t, err)
	s := &Environment{Table: builtInTable(t), Namespace: "team"}
	require.NoError(t, s.AddInput(documents))
	return s, documents
}

// findingsOf returns the line and the code of each.
func findingsOf(t *testing.T, input string) (found []string) {
	t.Helper()
	s, documents := declared(t, input)
	for _, o := range Objects(documents) {
		for _, f := range s.Findings(t.Context(), o) {
			found = append(found, fmt.Sprint(f.Place.Line, " ", f.Code))
		}
	}
	return found
}

func warningsOf(t *testing.T, input string) (output string, warnings []string) {
	t.Helper()
	s, documents := declared(t, input)
	rendered, err := Inject(t.Context(), documents, s, func(warning string) { warnings = append(warnings, warning) })
	require.NoError(t, err)
	return rendered.YAML(), warnings
}

func TestAKindWithNoPodTemplateIsLeftAloneAndToldWhereTheAnnotationGoes(t *testing.T) {
	for object, where := range map[string]string{
		"apiVersion: argoproj.io/v1alpha1, kind: Workflow, spec: {templates: [{metadata: {" + optIn + "}}]}":                                                        "podMetadata.annotations",
		"apiVersion: serving.kserve.io/v1beta1, kind: InferenceService, metadata: {" + optIn + "}":                                                                  "spec.predictor.annotations",
		"apiVersion: serving.kserve.io/v1alpha1, kind: ServingRuntime, metadata: {" + optIn + "}, " + gpuSpec:                                                       "but is no pod",
		"apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, spec: {executor: {" + optIn + "}}":                                                       "executor.annotations",
		"apiVersion: tekton.dev/v1, kind: TaskRun, metadata: {" + optIn + "}":                                                                                       "in metadata.annotations",
		"apiVersion: other.example/v1, kind: Pod, metadata: {" + optIn + "}, " + gpuSpec:                                                                            "its operator takes",
		"apiVersion: nvidia.com/v1alpha1, kind: DynamoGraphDeployment, spec: {services: {a: {resources: {limits: {gpu: '8'}}, extraPodMetadata: {" + optIn + "}}}}": "extraPodMetadata",
		"kind: TrainJob, spec: {podTemplateOverrides: [{targetJobs: [{name: node}], metadata: {" + optIn + "}}]}":                                                   "its runtime",
	} {
		input := "{" + object + "}\n"
		output, warnings := warningsOf(t, input)
		assert.Equal(t, input, output)
		require.Len(t, warnings, 1, input)
		assert.Regexp(t, `^stdin:1: .*its pods need the webhook; .*\[NoPodTemplate\]$`, warnings[0])
		assert.Contains(t, warnings[0], where)
	}

	const workflow = "{apiVersion: argoproj.io/v1alpha1, kind: Workflow, spec: {templates: [{container: {resources: {limits: {nvidia.com/gpu: 8}}}}]}}\n"
	assert.Equal(t, []string{"1 NoPodTemplate"}, findingsOf(t, workflow+"---\n{kind: Namespace, metadata: {name: team, labels: {gpudirect.dev/inject: auto}}}"))
	for _, input := range []string{
		workflow,
		"{apiVersion: v1, kind: Service, metadata: {" + optIn + "}}",
		"{apiVersion: tekton.dev/v1, kind: TaskRun, metadata: {annotations: {gpudirect.dev/inject: 'off'}}}",
	} {
		assert.Empty(t, findingsOf(t, input), input)
	}
}

func TestAHalfWiredJob(t *testing.T) {
	job := func(master, worker string) string {
		return "kind: PyTorchJob\nspec:\n  Master: {template: " + master + "}\n  Worker: {template: " + worker + "}\n"
	}
	withoutOptIn := "{" + gpuSpec + "}"
	assert.Equal(t, []string{"3 HalfWiredJob"}, findingsOf(t, job(withoutOptIn, wanted)))
	for name, input := range map[string]string{
		"it says off":           job(strings.Replace(wanted, "tcpxo", "'off'", 1), wanted),
		"it has no GPU":         job("{spec: {containers: [{name: a}]}}", wanted),
		"neither opts in":       job(withoutOptIn, withoutOptIn),
		"no transport is wired": job(withoutOptIn, strings.Replace(wanted, "tcpxo", "schedule, gpudirect.dev/machine-type: a3-mega", 1)),
		"the namespace speaks":  job(withoutOptIn, wanted) + "---\n{kind: Namespace, metadata: {name: team, labels: {gpudirect.dev/inject: tcpxo}}}",
	} {
		assert.Empty(t, findingsOf(t, input), name)
	}
}

func TestAPodFailurePolicyThatMatchesTheDaemon(t *testing.T) {
	spec := func(rule, template string) string {
		return "{template: " + template + ",\n podFailurePolicy: {rules: [{action: FailJob, " + rule + "}]}}"
	}
	const allBut75 = "onExitCodes: {operator: NotIn, values: [75]}"
	for _, input := range []string{
		"kind: Job\nspec: " + spec(allBut75, wanted),
		"kind: Job\nspec: " + spec("onExitCodes: {operator: In, values: [1, 137]}", wanted),
		"kind: CronJob\nspec: {jobTemplate: {spec: " + spec(allBut75, wanted) + "}}",
		"kind: JobSet\nspec: {replicatedJobs: [{template: {spec: " + spec(allBut75, wanted) + "}}]}",
	} {
		assert.Equal(t, []string{"3 PodFailurePolicy"}, findingsOf(t, input), input)
	}
	for _, harmless := range []string{
		spec("onExitCodes: {containerName: node, operator: NotIn, values: [75]}", wanted),
		spec("onExitCodes: {operator: In, values: [42]}", wanted),
		spec("onExitCodes: {operator: NotIn, values: [137, 143]}", wanted),
		spec("onPodConditions: [{type: DisruptionTarget}]", wanted),
		spec(allBut75, "{"+gpuSpec+"}"),
		spec(allBut75, strings.Replace(wanted, "tcpxo", "rdma, gpudirect.dev/machine-type: a4", 1)),
	} {
		assert.Empty(t, findingsOf(t, "kind: Job\nspec: "+harmless), harmless)
	}
}

func TestAMessageIsGivenOnceWithItsPlaces(t *testing.T) {
	const pod = "{kind: Pod, metadata: {name: p, annotations: {gpudirect.dev/inject: tcpxo}}, " + gpuSpec + "}\n---\n"
	_, warnings := warningsOf(t, pod+pod+pod)
	require.Len(t, warnings, 1)
	assert.Regexp(t, `^stdin:1: Pod p: .* \[\w+\] \(also at stdin:3, stdin:5\)$`, warnings[0])

	_, err := injectText(t, builtInTable(t), strings.ReplaceAll(pod+pod, "gpu: 8", "gpu: 4"))
	require.Error(t, err)
	assert.Regexp(t, `^stdin:1: Pod p is refused: .* \[PartialNode\] \(also at stdin:3\)$`, err.Error())
}

func TestAnAuditedNamespaceGetsAReportAndNoChange(t *testing.T) {
	const namespace = "{kind: Namespace, metadata: {name: team, labels: {gpudirect.dev/inject: audit}}}\n"
	pod := func(selector string) string {
		return "---\n{kind: Pod, " + strings.Replace(gpuSpec, "{containers", "{nodeSelector: {"+selector+"}, containers", 1) + "}\n"
	}
	input := namespace + pod("node.kubernetes.io/instance-type: a3-megagpu-8g") + pod("")
	output, warnings := warningsOf(t, input)
	assert.Equal(t, input, output)
	report := strings.Join(warnings, "\n")
	assert.Contains(t, report, "stdin:3: Pod: mode auto would wire the pod for tcpxo")
	assert.Contains(t, report, "stdin:5: Pod: mode auto would refuse the pod: ")
	assert.NotContains(t, report, "NothingWired")
}

func TestALimitRangeOfTheInputReplacesTheClustersOfItsName(t *testing.T) {
	const limits = "{apiVersion: v1, kind: LimitRange, metadata: {name: %s, namespace: %s}, spec: {limits: [{type: Container, default: {cpu: 100}}]}}\n---\n"
	s, documents := declared(t, fmt.Sprintf(limits+limits, "a", "team", "c", "elsewhere"))
	s.liveFacts = func(string) (inject.Cluster, error) {
		return inject.Cluster{LimitRanges: []inject.LimitRange{{Name: "a"}, {Name: "b"}}}, nil
	}
	facts, err := s.FactsFor(Objects(documents)[0])
	require.NoError(t, err)
	require.Len(t, facts.LimitRanges, 2)
	assert.Equal(t, "100", facts.LimitRanges[0].Items[0].Default.Cpu().String())
	assert.Equal(t, "b", facts.LimitRanges[1].Name)
}

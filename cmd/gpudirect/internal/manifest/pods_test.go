package manifest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/internal/facts"
)

const torchRuntime = `apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata: {name: torch}
spec:
  mlPolicy: {numNodes: 2, torch: {}}
  template:
    spec:
      replicatedJobs:
        - name: setup
          template: {spec: {template: {spec: {containers: [{name: node}]}}}}
        - name: node
          template:
            metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
            spec:
              template:
                spec:
                  containers:
                    - {name: node, env: [{name: A, value: old}, {name: B, value: kept}], resources: {limits: {cpu: 4}}}
`

func trainJob(spec string) string {
	return "{apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, metadata: {name: j}, spec: {runtimeRef: {name: torch}, " + spec + "}}\n---\n"
}

const eightGPUs = "trainer: {numNodes: 5, env: [{name: A, value: new}], resourcesPerNode: {limits: {nvidia.com/gpu: 8}}}"

// podsOf sums up the pods of all the objects.
func podsOf(t *testing.T, s *Environment, documents []*Document) (summaries []string) {
	t.Helper()
	for _, o := range Objects(documents) {
		pods, err := s.Pods(t.Context(), o)
		require.NoError(t, err)
		for _, template := range pods {
			pod, err := DecodeTemplate[corev1.Pod](template)
			require.NoError(t, err)
			main := pod.Spec.Containers[len(pod.Spec.Containers)-1]
			summary := []string{fmt.Sprintf("%d× gpu=%s cpu=%s", template.Count(), main.Resources.Limits.Name("nvidia.com/gpu", ""), main.Resources.Limits.Cpu())}
			for _, variable := range main.Env {
				summary = append(summary, variable.Name+"="+variable.Value)
			}
			summaries = append(summaries, strings.Join(strings.Fields(strings.Join(summary, " ")+" "+pod.Annotations["gpudirect.dev/inject"]+" "+pod.Spec.NodeSelector["pool"]), " "))
		}
	}
	return summaries
}

func TestATrainJobsPodsAreItsRuntimesWithItsOverrides(t *testing.T) {
	const patch = "metadata: {" + optIn + "}, spec: {nodeSelector: {pool: a}}"
	for overrides, want := range map[string]string{
		"podSpecOverrides: [{targetJobs: [{name: node}], nodeSelector: {pool: a}}]":                                                                    "a",
		"podTemplateOverrides: [{targetJobs: [{name: node}], " + patch + "}]":                                                                          "tcpxo a",
		"runtimePatches: [{trainingRuntimeSpec: {template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: {" + patch + "}}}}]}}}}]": "tcpxo a",
	} {
		s, documents := declared(t, trainJob(eightGPUs+", "+overrides)+torchRuntime)
		assert.Equal(t, []string{"1× gpu=0 cpu=0", "5× gpu=8 cpu=4 A=new B=kept " + want}, podsOf(t, s, documents))
	}

	s, documents := declared(t, trainJob("")+torchRuntime)
	assert.Equal(t, "2× gpu=0 cpu=4 A=old B=kept", podsOf(t, s, documents)[1])

	s, documents = declared(t, trainJob(eightGPUs)+torchRuntime)
	require.NoError(t, OptIn(documents, "auto"))
	assert.Equal(t, []string{"1× gpu=0 cpu=0", "5× gpu=8 cpu=4 A=new B=kept auto"}, podsOf(t, s, documents))
}

func TestAnMPIRuntimesLauncherCanBeOneOfTheNodes(t *testing.T) {
	mpi := strings.NewReplacer("numNodes: 2, torch: {}", "numNodes: 1, mpi: {runLauncherAsNode: true}", "- name: node", "- name: launcher", "name: setup", "name: node").Replace(torchRuntime)
	s, documents := declared(t, trainJob(eightGPUs)+mpi)
	assert.Equal(t, []string{"4× gpu=8 cpu=0 A=new", "1× gpu=8 cpu=4 A=new B=kept"}, podsOf(t, s, documents))
}

func TestARuntimeComesFromTheClusterIfTheInputLacksIt(t *testing.T) {
	s, documents := declared(t, trainJob("trainer: {numNodes: 3}"))
	_, err := s.Pods(t.Context(), Objects(documents)[0])
	_, isMissing := errors.AsType[*NoRuntimeError](err)
	assert.True(t, isMissing, err)

	s.liveObjects = func(_ context.Context, kind schema.GroupKind, key client.ObjectKey) (runtime *unstructured.Unstructured, _ error) {
		assert.Equal(t, "ClusterTrainingRuntime.trainer.kubeflow.org /torch", fmt.Sprint(kind, " ", key))
		err := kubeyaml.Unmarshal([]byte(torchRuntime), &runtime)
		return runtime, err
	}
	assert.Equal(t, "3× gpu=0 cpu=4 A=old B=kept", podsOf(t, s, documents)[1])
}

func TestATrainJobNeedsTheWebhookUnlessItsRuntimeIsWired(t *testing.T) {
	optedIn := strings.Replace(torchRuntime, "                spec:\n", "                metadata: {"+optIn+"}\n                spec:\n", 1)
	_, warnings := warningsOf(t, trainJob(eightGPUs)+optedIn)
	assert.Contains(t, strings.Join(warnings, "\n"), "stdin:1: TrainJob j: it has no pod template")

	_, warnings = warningsOf(t, trainJob(eightGPUs)+strings.Replace(optedIn, "cpu: 4", "nvidia.com/gpu: 8", 1))
	assert.Empty(t, warnings)
}

func TestADynamoGraphsPods(t *testing.T) {
	s, documents := declared(t, `apiVersion: nvidia.com/v1alpha1
kind: DynamoGraphDeployment
spec:
  envs: [{name: A, value: graph}, {name: B, value: graph}]
  services:
    Frontend: {}
    Decode:
      replicas: 3
      multinode: {nodeCount: 2}
      envs: [{name: B, value: service}]
      resources: {limits: {gpu: "8"}}
      extraPodMetadata: {`+optIn+`}
      extraPodSpec:
        nodeSelector: {pool: a}
        mainContainer: {resources: {limits: {cpu: 4}}}
`)
	assert.Equal(t, []string{"1× gpu=0 cpu=0 A=graph B=graph", "6× gpu=8 cpu=4 A=graph B=service tcpxo a"}, podsOf(t, s, documents))
}

func TestAnMPIJobsLauncherIsReadWithItsOperatorsLabel(t *testing.T) {
	input := "{apiVersion: kubeflow.org/v2beta1, kind: MPIJob, spec: {mpiReplicaSpecs: {Launcher: {template: " + wanted + "}, Worker: {template: " + wanted + "}}}}"
	_, documents := declared(t, input)
	var roles []string
	for _, template := range Objects(documents)[0].Templates() {
		pod, err := template.Pod()
		require.NoError(t, err)
		roles = append(roles, pod.Metadata.Labels[facts.JobRoleLabel])
	}
	assert.Equal(t, []string{"launcher", ""}, roles)

	output, _ := warningsOf(t, input)
	assert.Equal(t, 2, strings.Count(output, "gpudirect.dev/wired-for"))
	assert.NotContains(t, output, facts.JobRoleLabel)
}

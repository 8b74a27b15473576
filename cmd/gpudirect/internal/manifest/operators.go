package manifest

import (
	"cmp"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// operator makes pods of a kind that has no pod template.
type operator struct {
	group string
	kinds []string
	// annotations is where the kind takes its pods' annotations, by the operator's API types.
	annotations string
}

var operators = []operator{
	{"argoproj.io", []string{"Workflow", "WorkflowTemplate", "ClusterWorkflowTemplate", "CronWorkflow"}, "metadata.annotations of an entry of templates, or podMetadata.annotations for all"},
	{"serving.kserve.io", []string{"InferenceService"}, "spec.predictor.annotations"},
	{"serving.kserve.io", []string{"ServingRuntime", "ClusterServingRuntime"}, "spec.annotations"},
	{"sparkoperator.k8s.io", []string{"SparkApplication", "ScheduledSparkApplication"}, "executor.annotations, and driver.annotations if the driver has GPUs"},
	{"tekton.dev", []string{"Task", "TaskRun", "Pipeline", "PipelineRun"}, "metadata.annotations"},
	{dynamoGroup, []string{"DynamoGraphDeployment", "DynamoComponentDeployment"}, "extraPodMetadata.annotations of a service"},
	{trainerGroup, []string{"TrainJob"}, "the pod template of its runtime, or of its runtimePatches or podTemplateOverrides"},
}

func (o Object) operator() *operator {
	if op, found := list.Find(operators, func(op operator) bool { return slices.Contains(op.kinds, o.kind) && o.inGroup(op.group) }); found {
		return &op
	}
	return nil
}

// findingsForNoTemplate reports an object that opts in, and makes pods that cannot be told from the input.
func (s *Environment) findingsForNoTemplate(o Object, pods []Template) (findings Findings) {
	known := o.operator() != nil
	// One of the known kinds may have a template too, which its operator only starts from.
	if o.isRuntime() || misplacedOnTrainJob(o) != nil || (len(pods) > 0 && (!known || slices.ContainsFunc(pods, func(t Template) bool { return t.isBuiltByOperator() || t.OptsIn() }))) {
		return nil
	}
	key := o.optInAnywhere()
	// A chart's common labels reach its Services and ConfigMaps too.
	if key != nil && (known || o.hasAnyKey("container", "containers", gpuResource)) {
		findings.Add(o.place(key), o.noTemplateFinding())
	} else if key == nil && o.hasAnyKey(gpuResource) && (known || o.hasAnyKey("container", "containers")) && s.optsInByDefault(o) {
		findings.Add(o.place(o.node), o.noTemplateFinding())
	}
	return findings
}

func (o Object) noTemplateFinding() finding.Finding {
	cause, where := "it has no pod template", "the field from which its operator takes the pods' annotations"
	if items(o.node, "spec", "containers") != nil {
		cause = "it has containers as a pod does, but is no pod"
	}
	if op := o.operator(); op != nil {
		where = op.annotations
	}
	return *finding.NoPodTemplate.Cause("%s, so it is left as it is and its pods need the webhook", cause).
		Fix("install it, and put %s in %s", v1alpha1.InjectKey, where)
}

// optsInByDefault reports whether --opt-in or the namespace opts an object's GPU pods in.
func (s *Environment) optsInByDefault(o Object) bool {
	cluster, _ := s.FactsFor(o)
	return inject.OptsIn(cmp.Or(o.document.optIn, cluster.NamespaceLabels[v1alpha1.InjectKey]))
}

// optInAnywhere returns the first key by which any labels or annotations of the object opt in, or nil.
func (o Object) optInAnywhere() (key *yaml.Node) {
	o.walkMetadataAndSpec(func(node *yaml.Node) {
		if found := optInKey(node); key == nil && found != nil && !optsOut(node) {
			key = found
		}
	})
	return key
}

func optsOut(metadata *yaml.Node) bool {
	value := cmp.Or(scalar(metadata, "annotations", v1alpha1.InjectKey), scalar(metadata, "labels", v1alpha1.InjectKey), scalar(metadata, "labels", v1alpha1.LegacyInjectLabel))
	mode, _ := facts.ParseMode("", value)
	return mode == facts.Off
}

// hasAnyKey reports whether the object has one of the keys, at any depth.
func (o Object) hasAnyKey(keys ...string) (found bool) {
	o.walkMetadataAndSpec(func(node *yaml.Node) {
		found = found || slices.ContainsFunc(keys, func(key string) bool { return field(node, key) != nil })
	})
	return found
}

func (o Object) walkMetadataAndSpec(visit func(*yaml.Node)) {
	if metadata := field(o.node, "metadata"); metadata != nil {
		visit(metadata)
	}
	if spec := field(o.node, "spec"); spec != nil {
		walk(spec, visit)
	}
}

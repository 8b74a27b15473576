package manifest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/internal/list"
)

// This follows pkg/runtime of Kubeflow Trainer, v2.0 to v2.3. Its own types would bring all its dependencies.

const (
	trainerGroup  = "trainer.kubeflow.org"
	ancestorLabel = trainerGroup + "/trainjob-ancestor-step"
	// trainerNode names the trainer's container, and the Job of an MPI runtime's workers.
	trainerNode = "node"
)

// trainer is a TrainJob's spec.trainer.
type trainer struct {
	Image            string                      `json:"image"`
	Env              []corev1.EnvVar             `json:"env"`
	NumNodes         *int32                      `json:"numNodes"`
	ResourcesPerNode corev1.ResourceRequirements `json:"resourcesPerNode"`
}

// mlPolicy is a runtime's spec.mlPolicy.
type mlPolicy struct {
	NumNodes *int32 `json:"numNodes"`
	MPI      *struct {
		RunLauncherAsNode bool `json:"runLauncherAsNode"`
	} `json:"mpi"`
}

// NoRuntimeError says that a TrainJob's runtime is not in the input, and could not be read from a cluster.
type NoRuntimeError struct {
	TrainJob Object
	// Runtime is its kind and name.
	Runtime string
	Cause   error
}

func (e *NoRuntimeError) Unwrap() error { return e.Cause }

func (e *NoRuntimeError) Error() string {
	return fmt.Sprintf("%s: its pods come from %s, which could not be read: %v", e.TrainJob.Where(), e.Runtime, e.Cause)
}

func (o Object) isRuntime() bool {
	return o.Is(trainerGroup, "TrainingRuntime") || o.Is(trainerGroup, "ClusterTrainingRuntime")
}

func (s *Environment) runtimeKey(trainJob Object) objectKey {
	ref := field(trainJob.node, "spec", "runtimeRef")
	key := objectKey{schema.GroupKind{Group: trainerGroup, Kind: cmp.Or(scalar(ref, "kind"), "ClusterTrainingRuntime")}, client.ObjectKey{Name: scalar(ref, "name")}}
	if key.Kind == "TrainingRuntime" {
		key.Namespace = s.NamespaceOf(trainJob)
	}
	return key
}

func (s *Environment) runtimeOf(ctx context.Context, trainJob Object) (Object, error) {
	key := s.runtimeKey(trainJob)
	if runtime, ok := s.declared[key]; ok {
		return runtime, nil
	}
	missing := &NoRuntimeError{trainJob, key.Kind + " " + key.Name, errNotInInput}
	if s.liveObjects == nil {
		return Object{}, missing
	}
	live, err := s.liveObjects(ctx, key.GroupKind, key.ObjectKey)
	if missing.Cause = err; err != nil {
		return Object{}, missing
	}
	node, err := nodeCache{}.of(live)
	return Object{node, &Document{filename: "the cluster"}, live.GetAPIVersion(), key.Kind}, err
}

func (s *Environment) trainJobPods(ctx context.Context, o Object) (pods []Template, _ error) {
	runtime, err := s.runtimeOf(ctx, o)
	if err != nil {
		return nil, err
	}
	trainer, err := decodeField[trainer](o, "spec", "trainer")
	if err != nil {
		return nil, err
	}
	policy, err := decodeField[mlPolicy](runtime, "spec", "mlPolicy")
	if err != nil {
		return nil, err
	}
	for _, t := range runtime.Templates() {
		i := slices.IndexFunc(t.parents, func(parent *yaml.Node) bool { return field(parent, "template", "spec", "template") == t.node })
		if i < 0 {
			continue
		}
		job, isTrainer := scalar(t.parents[i], "name"), scalar(t.parents[i], "template", "metadata", "labels", ancestorLabel) == "trainer"
		pod, err := DecodeTemplate[corev1.PodTemplateSpec](t)
		if err != nil {
			return nil, err
		}
		for _, override := range overridesOf(o) {
			if override.job != job {
				continue
			}
			if pod, err = applyOverride(o, pod, override.patch); err != nil {
				return nil, err
			}
		}
		count, isMPIWorker := t.Count(), policy.MPI != nil && job == trainerNode
		if isTrainer || (isMPIWorker && policy.MPI.RunLauncherAsNode) {
			trainer.applyTo(&pod.Spec, isTrainer)
		}
		switch {
		case isMPIWorker && trainer.NumNodes != nil && policy.MPI.RunLauncherAsNode:
			count = max(int64(*trainer.NumNodes)-1, 1)
		case trainer.NumNodes != nil && (isMPIWorker || (isTrainer && policy.MPI == nil)):
			count = int64(*trainer.NumNodes)
		case isTrainer:
			count = int64(ptr.Deref(policy.NumNodes, 1))
		}
		assembled, err := o.operatorTemplate(pod, count, o.node, t.parents)
		if err != nil {
			return nil, err
		}
		pods = append(pods, assembled)
	}
	return pods, nil
}

// override is a patch for the pod template of one Job of the runtime.
type override struct {
	job   string
	patch *yaml.Node
}

// overridesOf reads each field that some version has had for them.
func overridesOf(trainJob Object) (overrides []override) {
	for _, spec := range items(trainJob.node, "spec", "podSpecOverrides") {
		for _, job := range items(spec, "targetJobs") {
			overrides = append(overrides, override{scalar(job, "name"), mappingOf("spec", spec)})
		}
	}
	for _, template := range items(trainJob.node, "spec", "podTemplateOverrides") {
		for _, job := range items(template, "targetJobs") {
			overrides = append(overrides, override{scalar(job, "name"), template})
		}
	}
	for _, patch := range items(trainJob.node, "spec", "runtimePatches") {
		for _, job := range items(patch, "trainingRuntimeSpec", "template", "spec", "replicatedJobs") {
			if template := field(job, "template", "spec", "template"); template != nil {
				overrides = append(overrides, override{scalar(job, "name"), template})
			}
		}
	}
	return overrides
}

func applyOverride(trainJob Object, pod *corev1.PodTemplateSpec, override *yaml.Node) (*corev1.PodTemplateSpec, error) {
	// Decoding it first names the line of a wrong value.
	if _, err := decodeIn[corev1.PodTemplateSpec](trainJob, override); err != nil {
		return nil, err
	}
	patch, err := toJSON(override)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	if data, err = strategicpatch.StrategicMergePatch(data, patch, pod); err != nil {
		return nil, fmt.Errorf("%s: an override cannot be applied: %w; give each entry of a list its name", trainJob.Where(), err)
	}
	pod = &corev1.PodTemplateSpec{}
	return pod, json.Unmarshal(data, pod)
}

func (t *trainer) applyTo(pod *corev1.PodSpec, withImage bool) {
	for i := range pod.Containers {
		if c := &pod.Containers[i]; c.Name == trainerNode {
			c.Env = withEnv(c.Env, t.Env...)
			c.Resources.Limits = list.MergeMaps(c.Resources.Limits, t.ResourcesPerNode.Limits)
			c.Resources.Requests = list.MergeMaps(c.Resources.Requests, t.ResourcesPerNode.Requests)
			if withImage {
				c.Image = cmp.Or(t.Image, c.Image)
			}
		}
	}
}

package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

const gpuResource = string(facts.GPUResource)

// Template is a pod, or a workload's pod template.
type Template struct {
	Object Object
	node   *yaml.Node
	// parents are the mappings and lists that lead to it from the object.
	parents []*yaml.Node
	// count is set if an operator assembles the pods, and the node is our own making.
	count *int64
	// launcher is set on that of an MPIJob.
	launcher bool
}

// Templates finds the object's pods by their shape, so that it takes any kind of workload.
func (o Object) Templates() []Template { return o.templatesIn(o.node, nil) }

func (o Object) templatesIn(node *yaml.Node, parents []*yaml.Node) (templates []Template) {
	if items(node, "spec", "containers") != nil {
		// Another kind of this shape, such as KServe's ServingRuntime, has only some of a pod's fields.
		if node == o.node && !o.Is("", "Pod") {
			return nil
		}
		launcher := o.Is("kubeflow.org", "MPIJob") && field(o.node, "spec", "mpiReplicaSpecs", "Launcher", "template") == node
		return []Template{{Object: o, node: node, parents: parents, launcher: launcher}}
	}
	parents = append(slices.Clip(parents), node)
	for _, child := range node.Content {
		// What a cluster has written there is no template, whatever its shape.
		if len(child.Content) > 0 && (node != o.node || (child != field(node, "status") && child != field(node, "metadata"))) {
			templates = append(templates, o.templatesIn(child, parents)...)
		}
	}
	return templates
}

// IsLiveAndWired reports whether this is a pod that was read from a cluster, where it has been wired.
func (t Template) IsLiveAndWired() bool {
	return t.IsPod() && scalar(t.node, "metadata", "uid") != "" && field(t.node, "metadata", "annotations", v1alpha1.InjectedAnnotation) != nil
}

func (t Template) isBuiltByOperator() bool { return t.count != nil }

// Where returns the template's file and line, and its object's kind and name.
func (t Template) Where() string { return t.Place().String() }

// IsPod tells a pod from a template.
func (t Template) IsPod() bool { return len(t.parents) == 0 }

// Count returns how many pods run from the template at one time, as far as the usual fields tell.
func (t Template) Count() int64 {
	// The bound keeps the product from overflowing.
	const maxCount = 1 << 20
	if t.isBuiltByOperator() {
		return min(max(*t.count, 0), maxCount)
	}
	number := func(node *yaml.Node, key string, otherwise int64) int64 {
		if n, err := strconv.ParseInt(scalar(node, key), 10, 64); err == nil {
			return min(max(n, 0), maxCount)
		}
		return otherwise
	}
	count := int64(1)
	for _, parent := range t.parents {
		count = min(count*number(parent, "replicas", 1)*min(number(parent, "parallelism", 1), number(parent, "completions", maxCount)), maxCount)
		count = min(count*number(field(parent, "multinode"), "nodeCount", 1), maxCount)
		count = min(count*number(parent, "numOfHosts", 1), maxCount)
		// In a LeaderWorkerSet's group, the leader is a worker unless it has a template of its own.
		if size := number(parent, "size", 1); field(parent, "workerTemplate") == t.node {
			if field(parent, "leaderTemplate") != nil {
				size = max(size-1, 0)
			}
			count = min(count*size, maxCount)
		}
	}
	return count
}

// DecodeTemplate is Decode for a template. An MPIJob's launcher has the label that its operator will add.
func DecodeTemplate[T any](t Template) (*T, error) {
	value, err := decodeIn[T](t.Object, t.node)
	if err != nil || !t.launcher {
		return value, err
	}
	labelled := clone(t.node)
	if err := apply(labelled, setMetadata("labels", facts.JobRoleLabel, "launcher"), nodeCache{}); err != nil {
		return nil, err
	}
	return decodeIn[T](t.Object, labelled)
}

// Pod returns what wiring reads of the template.
func (t Template) Pod() (*inject.Pod, error) {
	pod, err := DecodeTemplate[inject.Pod](t)
	if err == nil && t.Object.Kind() == "JobSet" && pod.Spec.Hostname == "" {
		pod.Spec.Hostname, pod.Spec.Subdomain = t.jobSetHostname(), cmp.Or(scalar(t.Object.node, "spec", "network", "subdomain"), t.Object.Name())
	}
	return pod, err
}

// jobSetHostname returns the longest that JobSet and the Job controller will give: SET-JOB-REPLICA-INDEX.
func (t Template) jobSetHostname() string {
	name, last := t.Object.Name(), map[string]int{}
	for _, parent := range t.parents {
		if job := scalar(parent, "name"); job != "" {
			name += "-" + job
		}
		for _, key := range []string{"replicas", "completions"} {
			if n, err := strconv.Atoi(scalar(parent, key)); err == nil && n > 0 {
				last[key] = n - 1
			}
		}
	}
	return fmt.Sprintf("%s-%d-%d", name, last["replicas"], last["completions"])
}

package manifest

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// Pods returns the pods that an object will really make, which for most kinds are its Templates. Those that an
// operator puts together are not in the file, so they cannot be edited. The error may be a *NoRuntimeError.
func (s *Environment) Pods(ctx context.Context, o Object) ([]Template, error) {
	switch {
	case o.Is(trainerGroup, "TrainJob"):
		return s.trainJobPods(ctx, o)
	case o.isRuntime() && s.runtimesInUse[s.keyOf(o)]:
		return nil, nil // Its TrainJobs make them.
	case o.Is(dynamoGroup, "DynamoGraphDeployment") && field(o.node, "spec", "services") != nil:
		return dynamoPods(o)
	}
	return o.Templates(), nil
}

// operatorTemplate returns a template for pods that an operator makes of an object. Messages place it at the node.
func (o Object) operatorTemplate(pod *corev1.PodTemplateSpec, count int64, at *yaml.Node, parents []*yaml.Node) (Template, error) {
	node, err := nodeCache{}.of(pod)
	if err != nil {
		return Template{}, err
	}
	node.Line = at.Line
	t := Template{Object: o, node: node, parents: parents, count: &count}
	if value := o.document.optIn; value != "" {
		if withoutOptIn, err := t.takesOptIn(inject.Cluster{}); err != nil || !withoutOptIn {
			return t, err
		}
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.InjectKey, value)
		return o.operatorTemplate(pod, count, at, parents)
	}
	return t, nil
}

// withEnv adds variables to a list, in which they replace those of the same name.
func withEnv(env []corev1.EnvVar, more ...corev1.EnvVar) (both []corev1.EnvVar) {
	at := map[string]int{}
	for _, variable := range slices.Concat(env, more) {
		if i, ok := at[variable.Name]; ok {
			both[i] = variable
		} else {
			at[variable.Name], both = len(both), append(both, variable)
		}
	}
	return both
}

package sim

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClassLabel is on the nodes of a ComputeClass, and is the key of their taint.
const ClassLabel = "cloud.google.com/compute-class"

// InClass labels and taints a node as one of a ComputeClass.
func InClass(node *corev1.Node, class string) *corev1.Node {
	node.Labels[ClassLabel] = class
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: ClassLabel, Value: class, Effect: corev1.TaintEffectNoSchedule})
	return node
}

// ExampleClassNode is what GKE would build from the class in manifests/examples/compute-class.yaml.
func ExampleClassNode(name string) *corev1.Node {
	node := InClass(GKENode(name, "a4-highgpu-8g", "made-by-class"), "a4-rdma")
	node.Labels[DRANETLabel], node.Labels["cloud.google.com/gke-gpudirect"] = "true", "rdma"
	return node
}

// RefuseSelectorsBesideClasses stands in for GKE's rule that a pod with a ComputeClass, its own or its namespace's,
// may not select a machine. It takes effect a moment after it returns.
func (s *Simulation) RefuseSelectorsBesideClasses(ctx context.Context) error {
	meta := metav1.ObjectMeta{Name: "selectors-beside-a-compute-class"}
	err := s.Create(ctx, &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}}}},
		Variables: []admissionv1.Variable{
			{Name: "selector", Expression: "object.spec.?nodeSelector.orValue({})"},
			{Name: "hasClass", Expression: fmt.Sprintf(
				"%q in variables.selector || namespaceObject.metadata.?labels[?'cloud.google.com/default-compute-class'].hasValue()", ClassLabel)},
		},
		Validations: []admissionv1.Validation{{
			Expression: fmt.Sprintf("!variables.hasClass || ![%q, %q, 'cloud.google.com/machine-family'].exists(key, key in variables.selector)",
				acceleratorLabel, corev1.LabelInstanceTypeStable),
			Message: "a pod with a ComputeClass may not select a machine",
		}},
	}})
	if err != nil {
		return err
	}
	return s.Create(ctx, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}})
}

package facts

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Placement is where a pod may run: on any node that meets every requirement of one term.
// The node's name counts as a label.
type Placement []Term

// Term is one way to be allowed.
type Term []corev1.NodeSelectorRequirement

// PlacementOf joins a pod's node selector, required affinity and nodeName.
func PlacementOf(p *Pod) Placement {
	var always Term
	for _, key := range list.SortedKeys(p.Spec.NodeSelector) {
		always = append(always, equals(key, p.Spec.NodeSelector[key]))
	}
	if p.Spec.NodeName != "" {
		always = append(always, equals(metav1.ObjectNameField, p.Spec.NodeName))
	}
	required := p.Spec.Affinity.NodeAffinity.Required
	if required == nil {
		return Placement{always}
	}
	var terms Placement
	for _, t := range required.NodeSelectorTerms {
		// To the scheduler, an empty term matches no node.
		if len(t.MatchExpressions)+len(t.MatchFields) > 0 {
			terms = append(terms, slices.Concat(always, t.MatchExpressions, t.MatchFields))
		}
	}
	return terms
}

func equals(key, value string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
}

// AllowsNode judges a node that exists.
func (p Placement) AllowsNode(n Node) bool {
	return slices.ContainsFunc(p, func(t Term) bool { return t.AllowsNode(n) })
}

// AllowsNode judges a node that exists.
func (t Term) AllowsNode(n Node) bool {
	return list.All(t, func(r corev1.NodeSelectorRequirement) bool {
		if r.Key == metav1.ObjectNameField {
			return Meets(r, n.Name, true)
		}
		value, ok := n.Labels[r.Key]
		return Meets(r, value, ok)
	})
}

// allowedValues is empty unless the term lists the values of a label.
func (t Term) allowedValues(key string) []string {
	var allowed sets.Set[string]
	var excluded []string
	for _, r := range t {
		switch {
		case r.Key != key:
		case r.Operator == corev1.NodeSelectorOpNotIn:
			excluded = append(excluded, r.Values...)
		case r.Operator != corev1.NodeSelectorOpIn:
		case allowed == nil:
			allowed = sets.New(r.Values...)
		default:
			allowed = allowed.Intersection(sets.New(r.Values...))
		}
	}
	return allowed.Delete(excluded...).UnsortedList()
}

// AllowsLabels reports whether a node with these labels, and any others, could be allowed.
func (p Placement) AllowsLabels(labels map[string]string) bool {
	return slices.ContainsFunc(p, func(t Term) bool {
		return list.All(t, func(r corev1.NodeSelectorRequirement) bool {
			value, known := labels[r.Key]
			return !known || Meets(r, value, true)
		})
	})
}

// Requires reports whether every allowed node has a label.
func (p Placement) Requires(key string) bool {
	return len(p) > 0 && list.All(p, func(t Term) bool {
		return slices.ContainsFunc(t, func(r corev1.NodeSelectorRequirement) bool { return r.Key == key && !Meets(r, "", false) })
	})
}

// And returns the placement with a further label to match.
func (p Placement) And(key, value string) Placement {
	return list.Map(p, func(t Term) Term { return append(slices.Clip(t), equals(key, value)) })
}

// Pin returns the requirement that ties the pod to one node or node pool, and so to one machine.
func (p Placement) Pin() (corev1.NodeSelectorRequirement, bool) {
	if len(p) > 0 {
		for _, r := range p[0] {
			names := r.Key == metav1.ObjectNameField || r.Key == corev1.LabelHostname || r.Key == NodePoolLabel
			inTerm := func(t Term) bool {
				return slices.ContainsFunc(t, func(o corev1.NodeSelectorRequirement) bool {
					return o.Key == r.Key && o.Operator == r.Operator && slices.Equal(o.Values, r.Values)
				})
			}
			if names && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 && list.All(p, inTerm) {
				return r, true
			}
		}
	}
	return corev1.NodeSelectorRequirement{}, false
}

// InstanceTypes returns those of the machine's instance types on which the pod could run. A machine that
// has none is represented by "".
func (p Placement) InstanceTypes(m *machineconfig.Machine) (allowed []string) {
	types := slices.Clone(m.InstanceTypes)
	if len(types) == 0 {
		types = []string{""}
	}
	for _, t := range p {
		for _, r := range t {
			if IsInstanceTypeLabel(r.Key) && r.Operator == corev1.NodeSelectorOpIn {
				// A prefix such as n1-* stands for whichever of its types the pod names.
				types = append(types, list.Filter(r.Values, m.HasInstanceType)...)
			}
		}
	}
	for _, instanceType := range types {
		if !slices.Contains(allowed, instanceType) && p.AllowsMachine(m, instanceType) {
			allowed = append(allowed, instanceType)
		}
	}
	return allowed
}

// AllowsAnyTypeOf reports whether the pod could run on any of the machine's instance types.
func (p Placement) AllowsAnyTypeOf(m *machineconfig.Machine) bool {
	if slices.ContainsFunc(m.InstanceTypes, func(t string) bool { return p.AllowsMachine(m, t) }) {
		return true
	}
	// Only a prefix, or a machine with no types, stands for more than those.
	return (len(m.InstanceTypes) == 0 || slices.ContainsFunc(m.InstanceTypes, IsTypePattern)) && len(p.InstanceTypes(m)) > 0
}

// ExcludesBaseType reports whether the pod rules out a machine's own instance type and names none of its variants, which is
// how people rule out the machine.
func (p Placement) ExcludesBaseType(m *machineconfig.Machine) bool {
	namesOne := func(r corev1.NodeSelectorRequirement) bool {
		return IsInstanceTypeLabel(r.Key) && r.Operator == corev1.NodeSelectorOpIn && slices.ContainsFunc(r.Values, m.HasInstanceType)
	}
	return len(m.InstanceTypes) > 1 && !p.AllowsMachine(m, m.InstanceTypes[0]) && !slices.ContainsFunc(p, func(t Term) bool { return slices.ContainsFunc(t, namesOne) })
}

// AllowsMachine judges only the labels that the table knows. Any other may be on some node of the machine.
func (p Placement) AllowsMachine(m *machineconfig.Machine, instanceType string) bool {
	return slices.ContainsFunc(p, func(t Term) bool {
		return list.All(t, func(r corev1.NodeSelectorRequirement) bool {
			return meetsOnMachine(r, m, instanceType)
		})
	})
}

// SelectsMachine tells a pod that selects a machine's own labels from one that merely does not rule it out.
func (p Placement) SelectsMachine(m *machineconfig.Machine) bool {
	return list.All(p, func(t Term) bool {
		return slices.ContainsFunc(t, func(r corev1.NodeSelectorRequirement) bool {
			_, selected := m.NodeSelector[r.Key]
			identifies := (r.Key == machineconfig.AcceleratorLabel) ||
				(IsInstanceTypeLabel(r.Key) && len(m.InstanceTypes) > 0) ||
				(selected && m.Accelerator == "")
			return identifies && r.Operator == corev1.NodeSelectorOpIn
		})
	})
}

// IsTypePattern tells an instance type such as n1-* from a real one.
func IsTypePattern(instanceType string) bool { return strings.HasSuffix(instanceType, "*") }

// IsInstanceTypeLabel also knows the label's older name, and GKE's own.
func IsInstanceTypeLabel(key string) bool {
	return key == corev1.LabelInstanceTypeStable || key == corev1.LabelInstanceType || key == machineTypeLabel
}

// Meets judges one label of a node, as the scheduler does.
func Meets(r corev1.NodeSelectorRequirement, value string, present bool) bool {
	switch r.Operator {
	case corev1.NodeSelectorOpIn:
		return present && slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpNotIn:
		return !present || !slices.Contains(r.Values, value)
	case corev1.NodeSelectorOpExists:
		return present
	case corev1.NodeSelectorOpDoesNotExist:
		return !present
	}
	have, haveErr := strconv.ParseInt(value, 10, 64)
	bound, boundErr := strconv.ParseInt(strings.Join(r.Values, " "), 10, 64)
	return haveErr == nil && boundErr == nil &&
		((r.Operator == corev1.NodeSelectorOpGt && have > bound) || (r.Operator == corev1.NodeSelectorOpLt && have < bound))
}

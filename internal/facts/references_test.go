package facts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestEachClassOfAnAffinityIsLookedUp(t *testing.T) {
	var pod Pod
	pod.Spec.Affinity.NodeAffinity.Required = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: Term{{Key: ComputeClassLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{"cached", "new"}}},
	}}}
	cluster := Cluster{ComputeClasses: []ComputeClass{{Name: "cached"}}}
	assert.Equal(t, []Reference{{ComputeClassKind.GroupKind(), "", "new"}}, MissingReferences(&pod, &cluster))
}

package facts

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// placements draws from so few keys and values that selectors often match. All are ones that the API server takes.
type placements struct{ *rand.Rand }

var (
	labelKeys   = []string{"a", "b", "c"}
	labelValues = []string{"", "1", "02", "10", "x"}
	nodeNames   = []string{"n1", "n2"}
)

func pick[T any](r placements, from ...T) T { return from[r.IntN(len(from))] }

func (r placements) labels(most int) map[string]string {
	labels := map[string]string{}
	for range r.IntN(most + 1) {
		labels[pick(r, labelKeys...)] = pick(r, labelValues...)
	}
	return labels
}

func (r placements) term() (term corev1.NodeSelectorTerm) {
	for range r.IntN(3) {
		e := corev1.NodeSelectorRequirement{Key: pick(r, labelKeys...), Operator: pick[corev1.NodeSelectorOperator](r, "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")}
		switch e.Operator {
		case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
			e.Values = []string{pick(r, labelValues...), pick(r, labelValues...)}
		case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
			e.Values = []string{pick(r, "1", "2", "10", "x")}
		}
		term.MatchExpressions = append(term.MatchExpressions, e)
	}
	if r.IntN(4) == 0 {
		term.MatchFields = []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: pick[corev1.NodeSelectorOperator](r, "In", "NotIn"), Values: []string{pick(r, nodeNames...)}}}
	}
	return term
}

func TestPlacementAgreesWithTheScheduler(t *testing.T) {
	r, verdicts := placements{rand.New(rand.NewPCG(1, 2))}, map[bool]int{}
	for range 5000 {
		whole := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: r.labels(1)}}
		if terms := r.IntN(4); terms > 0 {
			required := &corev1.NodeSelector{}
			for range terms {
				required.NodeSelectorTerms = append(required.NodeSelectorTerms, r.term())
			}
			whole.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
		}
		pod, err := PodOf(whole)
		require.NoError(t, err)
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: pick(r, nodeNames...), Labels: r.labels(5)}}

		// The scheduler ignores the error too, which is for a bound that is no number.
		want, _ := nodeaffinity.GetRequiredNodeAffinity(whole).Match(node)
		require.Equal(t, want, PlacementOf(pod).AllowsNode(NodeOf(node)), "%v on %s %v", PlacementOf(pod), node.Name, node.Labels)
		if verdicts[want]++; want {
			delete(node.Labels, pick(r, labelKeys...))
			require.True(t, PlacementOf(pod).AllowsLabels(node.Labels), "%v rules out a node that is only known to have %v", PlacementOf(pod), node.Labels)
		}
	}
	require.Greater(t, min(verdicts[true], verdicts[false]), 1000)
}

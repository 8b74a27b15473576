package kueue

import (
	"iter"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// Trial is how a pod fares under one flavor.
type Trial struct {
	Flavor Flavor
	// Pod has the flavor's node labels in its selector.
	Pod     *inject.Pod
	Result  inject.Result
	Refusal error
}

// Try wires a pod under each of the flavors that Kueue could give it, in order.
func Try(pod *inject.Pod, namespaceLabels map[string]string, flavors []Flavor, wire func(*inject.Pod) (inject.Result, error)) iter.Seq[Trial] {
	return func(yield func(Trial) bool) {
		for under := range facts.UnderFlavors(pod, flavors, namespaceLabels) {
			result, refusal := wire(under.Pod)
			if conflict := under.Conflict; conflict != nil {
				result, refusal = inject.Result{}, &inject.Refusal{Reason: string(conflict.Code), Message: conflict.Message()}
			}
			if !yield(Trial{under.Flavor, under.Pod, result, refusal}) {
				return
			}
		}
	}
}

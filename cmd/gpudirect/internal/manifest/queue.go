package manifest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

// Queue returns the Kueue queue that the template's pods wait in, or "".
func (t Template) Queue() string {
	return cmp.Or(scalar(t.Object.node, "metadata", "labels", kueue.QueueLabel), scalar(t.node, "metadata", "labels", kueue.QueueLabel))
}

type queueKey struct {
	kind string
	client.ObjectKey
}

// Queues prefers an object of the input, which is about to be applied, to the cluster's.
func (s *Surroundings) Queues() kueue.Getter {
	return func(ctx context.Context, kind string, key client.ObjectKey) (*kueue.Object, error) {
		if o, ok := s.queues[queueKey{kind, key}]; ok {
			return Decode[kueue.Object](o)
		}
		if s.LiveQueues == nil {
			return nil, errors.New("it is not in the input")
		}
		return s.LiveQueues(ctx, kind, key)
	}
}

// wireForQueue is inject.Wire for a template that Kueue will read. Our selectors must leave it a flavor, so
// if they would not, or the machine is open, the queue's first flavor that works is selected too.
func (in *injector) wireForQueue(ctx context.Context, t Template, pod *inject.Pod, facts inject.Cluster) (inject.Result, error) {
	wire := func(pod *inject.Pod) (inject.Result, error) { return inject.Wire(pod, in.Table, facts) }
	result, refusal := wire(pod)
	if t.Queue() == "" || result.Stack == "env" || (refusal == nil && result.Stack == "") {
		return result, refusal
	}
	flavors, err := in.Queues().GPUFlavors(ctx, facts.Namespace, t.Queue())
	if err != nil {
		if result.Pool != nil {
			result.Warnings = append(result.Warnings, "it now selects GPUPool "+result.Pool.Name+", and Kueue admits it only if queue "+t.Queue()+
				" has a flavor for that pool; that could not be checked: "+err.Error())
		}
		return result, refusal
	}
	if wired, agrees := pod.On(result.NodeSelector); refusal == nil && agrees &&
		slices.ContainsFunc(flavors, func(f kueue.Flavor) bool { _, eligible := wired.On(f.NodeLabels); return eligible }) {
		return result, nil
	}
	for under := range kueue.Try(pod, flavors, wire) {
		if selector := under.Pod.Spec.NodeSelector; under.Refusal == nil && len(selector) > 0 {
			result = under.Result
			result.Patch = slices.Insert(result.Patch, 0, inject.Operation{Op: "add", Path: "/spec/nodeSelector", Value: selector})
			result.Warnings = append(result.Warnings, "it now selects the nodes of flavor "+under.Flavor.Name+", so that queue "+t.Queue()+" can admit it")
			return result, nil
		}
	}
	result.Warnings = append(result.Warnings, "queue "+t.Queue()+" has no GPU flavor for these nodes, so Kueue will not admit it; add one")
	return result, refusal
}

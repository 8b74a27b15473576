package manifest

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

// Queue returns the Kueue queue that the template's pods wait in, or "".
func (t Template) Queue() string {
	queued := t.Object.node
	// Kueue manages a CronJob's Jobs, which have only the labels of their template.
	if t.Object.Is("batch", "CronJob") {
		queued = field(queued, "spec", "jobTemplate")
	}
	return cmp.Or(scalar(queued, "metadata", "labels", kueue.QueueLabel), scalar(t.node, "metadata", "labels", kueue.QueueLabel))
}

// Queues prefers an object of the input, which is about to be applied, to the cluster's.
func (s *Environment) Queues() kueue.Getter {
	return func(ctx context.Context, kind string, key client.ObjectKey) (*kueue.Object, error) {
		if o, ok := s.declared[objectKey{schema.GroupKind{Group: kueue.Group, Kind: kind}, key}]; ok {
			object, err := Decode[kueue.Object](o)
			if err == nil {
				object.Topology = scalar(o.node, "spec", "topologyName")
			}
			return object, err
		}
		if s.liveQueues == nil {
			return nil, errNotInInput
		}
		return s.liveQueues(ctx, kind, key)
	}
}

// wireForQueue is inject.Wire for a template that Kueue will read. Our selectors must leave it a flavor, so
// if they would not, or the machine is open, the queue's first flavor that works is selected too.
func (s *Environment) wireForQueue(ctx context.Context, queue string, pod *inject.Pod, cluster inject.Cluster) inject.Result {
	cluster.Queued = queue != ""
	wire := func(pod *inject.Pod) (inject.Result, error) { return inject.Wire(pod, s.Table, cluster) }
	w, _ := wire(pod) // A refusal is among the findings.
	w = SoftenAudit(w)
	if queue == "" || w.Stack == "env" || (!isRefused(w) && w.Stack == "") {
		return w
	}
	flavors, err := s.Queues().FlavorsFor(ctx, cluster.Namespace, queue, pod)
	if err != nil {
		if w.Pool != nil {
			w.Findings = append(w.Findings, *finding.FlavorUnchecked.
				Cause("it now selects GPUPool %s, and Kueue admits it only if queue %s has a flavor for that pool, which could not be checked: %v", w.Pool.Name, queue, err).
				Fix("add the queue's objects with another -f, or pass --cluster"))
		}
		return w
	}
	if wired, agrees := pod.On(w.NodeSelector); !isRefused(w) && agrees &&
		slices.ContainsFunc(slices.Collect(facts.UnderFlavors(wired, flavors, cluster.NamespaceLabels)), func(f facts.PodUnderFlavor) bool { return f.Conflict == nil }) {
		return w
	}
	for under := range kueue.Try(pod, cluster.NamespaceLabels, flavors, wire) {
		if selector := under.Pod.Spec.NodeSelector; under.Refusal == nil && len(selector) > 0 {
			w = SoftenAudit(under.Result)
			w.Patch = slices.Insert(w.Patch, 0, inject.Operation{Op: "add", Path: "/spec/nodeSelector", Value: selector})
			w.Findings = append(w.Findings, *finding.FlavorSelected.Cause("it now selects the nodes of flavor %s, so that queue %s can admit it", under.Flavor.Name, queue).
				Fix("for another flavor, select its nodes in the template"))
			return w
		}
	}
	w.Findings = append(w.Findings, *finding.NoFlavor.Cause("queue %s has no GPU flavor for these nodes%s, so Kueue will not admit it", queue, TopologyClause(pod)).
		Fix("add one, which `gpudirect plan --resource-flavor` prints"))
	return w
}

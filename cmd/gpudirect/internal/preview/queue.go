package preview

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

// Queuing is how a pod fares in its Kueue queue.
type Queuing struct {
	// Name is empty if it has none.
	Name string
	// Flavors are the GPU flavors under which it is wired.
	Flavors  []string
	Findings finding.List
	// TopologyAware is set if one of those has a topology.
	TopologyAware bool
	// ReadErr says why the queue could not be read.
	ReadErr error
}

// memoized reads each object once, however many templates lead to it.
func memoized(get kueue.Getter) kueue.Getter {
	read := map[string]func() (*kueue.Object, error){}
	return func(ctx context.Context, kind string, key client.ObjectKey) (*kueue.Object, error) {
		id := kind + " " + key.String()
		if read[id] == nil {
			read[id] = sync.OnceValues(func() (*kueue.Object, error) { return get(ctx, kind, key) })
		}
		return read[id]()
	}
}

// tryFlavors wires the pod under each GPU flavor that its queue could give it, and selects the first that works.
func (p *Pod) tryFlavors(ctx context.Context, queues kueue.Getter, pod *inject.Pod) {
	q := &p.Queuing
	if q.Name = p.Queue(); q.Name == "" || p.GPUs == 0 {
		return
	}
	flavors, err := queues.FlavorsFor(ctx, p.Facts.Namespace, q.Name, pod)
	if kube.IsAbsent(err) {
		q.Findings.Add(finding.QueueMissing.Cause("queue %s cannot admit it: %v", q.Name, err).Fix("install Kueue and create the queue, or correct the label %s", kueue.QueueLabel))
		return
	} else if q.ReadErr = err; err != nil {
		return
	}
	var refusing, stacks []string
	var why string
	for under := range kueue.Try(pod, p.Facts.NamespaceLabels, flavors, func(placed *inject.Pod) (inject.Result, error) { return inject.Wire(placed, p.table, p.Facts) }) {
		if under.Refusal != nil {
			refusing, why = append(refusing, under.Flavor.Name), cmp.Or(why, fmt.Sprintf(" (%s: %v)", under.Flavor.Name, under.Refusal))
			continue
		}
		q.TopologyAware = q.TopologyAware || under.Flavor.Topology != ""
		if q.Flavors, stacks = append(q.Flavors, under.Flavor.Name), append(stacks, under.Result.Stack); len(stacks) == 1 {
			p.Written.Spec.NodeSelector = under.Pod.Spec.NodeSelector
		}
	}
	if p.suspendingParent() != "" {
		p.Facts.Flavors = flavors
	}
	const selectIt = "select the machine's labels in the template, as `gpudirect inject` does"
	switch stacks = list.Unique(stacks); {
	case p.ReadErr != nil:
	case len(q.Flavors) == 0:
		q.Findings.Add(finding.NoFlavor.Cause("queue %s has no GPU flavor%s under which the pod can be wired%s", q.Name, manifest.TopologyClause(pod), why).
			Fix("add one, which `gpudirect plan --resource-flavor` prints for a GPUPool or a ComputeClass"))
	case len(refusing) > 0:
		q.Findings.Add(finding.FlavorRefused.Cause("queue %s may give it flavor %s, under which it is refused with its quota held", q.Name, text.List(refusing, 3)).Fix(selectIt))
	case len(stacks) > 1 && slices.Contains(stacks, string(facts.Schedule)):
		q.Findings.Add(finding.FlavorWithoutStack.Cause("under some flavors of queue %s it gets no GPUDirect (%s give %s)", q.Name, text.List(q.Flavors, 3), text.List(stacks, 3)).
			Fix("name a stack, and " + selectIt))
	}
}

// suspendingParent is what Kueue writes in the pods of a kind that it queues only once they exist.
func (p *Pod) suspendingParent() string {
	switch {
	case p.Object.Is("apps", "Deployment"), p.Object.Is("apps", "StatefulSet"), p.Object.Is("leaderworkerset.x-k8s.io", "LeaderWorkerSet"):
		return strings.ToLower(p.Object.Kind())
	}
	return ""
}

// markAsQueued makes the pod what the webhook gets from Kueue.
func (p *Pod) markAsQueued(ownSelector map[string]string) {
	if parent := p.suspendingParent(); parent != "" {
		p.created.Spec.NodeSelector = ownSelector
		metav1.SetMetaDataAnnotation(&p.created.ObjectMeta, facts.SuspendingParentAnnotation, parent)
	} else {
		metav1.SetMetaDataLabel(&p.created.ObjectMeta, facts.PodSetLabel, "main")
	}
}

// checkTopology reports a job over several nodes that leaves their distance to chance, where it need not or must not.
func (w *Workload) checkTopology() {
	ranks, count := list.Filter(w.Pods, func(p *Pod) bool { return facts.Mode(p.Stack).IsStack() }), int64(0)
	for _, p := range ranks {
		count += p.Count()
	}
	for _, p := range ranks {
		q, m := &p.Queuing, p.table.Machines[p.Machine]
		key, level := p.TopologyRequest(m)
		if count < 2 || w.Is("apps", "Deployment") || q.Name == "" || key == "" || facts.RequestsTopology(p.WiredFacts) || (!q.TopologyAware && !m.Topology.Required) {
			continue
		}
		fix := fmt.Sprintf("annotate the template with %s: %s, as `gpudirect inject --topology` does", key, level)
		if !q.TopologyAware {
			fix += ", and give the queue a flavor with a topology, which `gpudirect plan --resource-flavor` prints"
		}
		q.Findings.Add(finding.NoTopologyRequest.Cause("the job's %d pods on %s ask for no topology, so they may be placed far apart", count, m.Name).Fix("%s", fix))
	}
}

// checkCoverage looks for requests that the ClusterQueue has no quota of, since Kueue never admits a pod with one.
func (p *Pod) checkCoverage(ctx context.Context, queues kueue.Getter, mappings func() deviceMappings) {
	q := &p.Queuing
	if q.Name == "" {
		return
	}
	clusterQueue, err := queues.ClusterQueue(ctx, p.Facts.Namespace, q.Name)
	if err != nil {
		return // tryFlavors has said so, for the pods that we are here for.
	}
	// Kueue sizes a bare pod or a Deployment's after we have wired it, and any other from its template.
	counted := p.Written
	if p.IsPod() || p.suspendingParent() == "deployment" {
		counted = p.Wired
	}
	requests := resourcehelper.PodRequests(WithDefaults(counted, p.Facts.LimitRanges), resourcehelper.PodResourcesOptions{})
	for _, name := range p.checkClaims(counted, mappings) {
		requests[corev1.ResourceName(name)] = *resource.NewQuantity(1, resource.DecimalSI)
	}
	for _, group := range clusterQueue.Spec.ResourceGroups {
		for _, name := range group.CoveredResources {
			delete(requests, corev1.ResourceName(name))
		}
	}
	var missing []string
	for _, name := range list.SortedKeys(requests) {
		// NoFlavor is for the GPUs, and docs/kueue.md has Kueue ignore the Networks.
		if amount := requests[name]; !amount.IsZero() && name != facts.GPUResource && !facts.IsNetworkResource(name) {
			missing = append(missing, string(name))
		}
	}
	if len(missing) > 0 {
		q.Findings.Add(finding.ResourceNotCovered.Cause("the pod requests %s, which queue %s does not cover, so Kueue will not admit it", text.List(missing, 10), q.Name).
			Fix("add that to the ClusterQueue's coveredResources with a quota, unless Kueue's excludeResourcePrefixes has it"))
	}
}

package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

// queueVerdict is how a pod fares under each GPU flavor that its queue could give it.
type queueVerdict struct {
	name string
	err  error
	// good names the flavors under which it is wired, and stacks says what it then gets.
	good, stacks []string
	bad          []string
	// selector is the pod's with the first good flavor's.
	selector map[string]string
}

func (c *checker) judgeQueue(ctx context.Context, s *manifest.Surroundings, p *workloadPod, pod *inject.Pod) (v queueVerdict) {
	if v.name = p.Queue(); v.name == "" || podGPUs(p.written) == 0 {
		return queueVerdict{}
	}
	var flavors []kueue.Flavor
	flavors, v.err = s.Queues().GPUFlavors(ctx, p.namespace, v.name)
	wire := func(placed *inject.Pod) (inject.Result, error) { return inject.Wire(placed, c.Table, p.facts) }
	for under := range kueue.Try(pod, flavors, wire) {
		if under.Refusal != nil {
			v.bad = append(v.bad, under.Flavor.Name)
			continue
		}
		if v.good = append(v.good, under.Flavor.Name); len(v.good) == 1 {
			v.selector = under.Pod.Spec.NodeSelector
		}
		if !slices.Contains(v.stacks, under.Result.Stack) {
			v.stacks = append(v.stacks, under.Result.Stack)
		}
	}
	return v
}

func (c *checker) queue(_ context.Context, f *findings) string {
	const selectIt = "select the machine's labels in the template, as `gpudirect inject` does"
	passed := "no GPU pod names a Kueue queue"
	for _, p := range c.pods {
		switch v := p.queue; {
		case v.name == "" || f.blind(p.unseen):
		case live.IsAbsent(v.err):
			f.fail("%s: queue %s cannot admit it: %v; install Kueue and create the queue, or correct the label %s", p.Where(), v.name, v.err, kueue.QueueLabel)
		case f.blind(v.err):
		case len(v.good) == 0:
			f.fail("%s: queue %s has no GPU flavor under which the pod can be wired; add one, which `gpudirect plan --resource-flavor` prints for a GPUPool", p.Where(), v.name)
		case len(v.bad) > 0:
			f.fail("%s: queue %s may give it flavor %s, under which it is refused with its quota held; %s", p.Where(), v.name, some(v.bad), selectIt)
		case len(v.stacks) > 1 && slices.Contains(v.stacks, "schedule"):
			f.warn("%s: under some flavors of queue %s it gets no GPUDirect (%s give %s); name a stack, and %s", p.Where(), v.name, some(v.good), some(v.stacks), selectIt)
		default:
			passed = fmt.Sprintf("the pods can be wired under every flavor that queue %s may give them (%s)", v.name, some(v.good))
			for _, message := range noticesOn(p.result, inject.TopicQueue) {
				f.warn("%s: %s", p.Where(), message)
			}
		}
	}
	return passed
}

package check

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

// workloadPod is a pod template of the input, and what the webhook would make of it.
type workloadPod struct {
	manifest.Template
	namespace string
	// unquoted is set if one of our values is a bare boolean in the file.
	unquoted bool
	// written has the node labels of the queue's flavor too, if there is one.
	written, wired *corev1.Pod

	facts inject.Cluster
	// unseen says why the facts are not all there.
	unseen  error
	queue   queueVerdict
	result  inject.Result
	refusal error
}

func (c *checker) wireWorkloads(ctx context.Context) error {
	var unseen error
	surroundings := &manifest.Surroundings{Table: c.Table, Namespace: c.Namespace, LiveQueues: kueue.From(c.cluster), Live: func(namespace string) (facts inject.Cluster, _ error) {
		facts, unseen = c.cluster.Facts(ctx, namespace)
		facts.Complete = unseen == nil
		return facts, nil
	}}
	surroundings.LiveObjects = manifest.ObjectsFrom(c.cluster)
	errs := []error{surroundings.Declare(c.Documents)}
	c.objects = manifest.Objects(c.Documents)
	for _, o := range c.objects {
		pods, err := surroundings.Pods(ctx, o)
		if missing, ok := errors.AsType[*manifest.NoRuntimeError](err); ok {
			c.noRuntime, err = append(c.noRuntime, missing), nil
		}
		errs = append(errs, err)
		for _, t := range pods {
			p := &workloadPod{Template: t, namespace: surroundings.NamespaceOf(o), unquoted: t.QuoteOurValues()}
			p.facts, _ = surroundings.Of(o)
			p.unseen = unseen
			if errs = append(errs, c.wire(ctx, surroundings, p)); p.wired != nil {
				c.pods = append(c.pods, p)
			}
		}
		c.workloadFindings = append(c.workloadFindings, surroundings.Findings(ctx, o)...)
	}
	return errors.Join(errs...)
}

func (c *checker) wire(ctx context.Context, s *manifest.Surroundings, p *workloadPod) error {
	pod, err := p.Pod()
	if err != nil {
		return err
	}
	if p.written, err = manifest.DecodeTemplate[corev1.Pod](p.Template); err != nil {
		return err
	}
	// The pod that the webhook sees has its flavor's labels, and Kueue's mark.
	p.queue = c.judgeQueue(ctx, s, p, pod)
	if p.queue.selector != nil {
		p.written.Spec.NodeSelector = p.queue.selector
	}
	created := p.written.DeepCopy()
	created.Spec.Hostname, created.Spec.Subdomain = pod.Spec.Hostname, pod.Spec.Subdomain
	if p.facts.Admitting = true; p.queue.name != "" {
		metav1.SetMetaDataLabel(&created.ObjectMeta, kueue.Group+"/podset", "main")
	}
	raw, err := json.Marshal(created)
	pod = &inject.Pod{}
	if err := errors.Join(err, json.Unmarshal(raw, pod)); err != nil {
		return fmt.Errorf("%s: %w", p.Where(), err)
	}
	p.result, p.refusal = inject.Wire(pod, c.Table, p.facts)
	encoded, err := json.Marshal(append([]inject.Operation{}, p.result.Patch...))
	if err != nil {
		return err
	}
	patch, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		return err
	}
	wired, err := patch.Apply(raw)
	if err != nil {
		return err
	}
	return json.Unmarshal(wired, &p.wired)
}

func (p *workloadPod) isWired() bool { return p.result.Stack != "" }

func (c *checker) optIn(_ context.Context, f *findings) string {
	// An opt-in that misses its pods fails the check, and explains those that say nothing.
	isFatal := func(found manifest.Finding) bool {
		return found.Code == finding.MisplacedOptIn || found.Code == finding.HalfWiredJob
	}
	for _, found := range c.workloadFindings {
		if isFatal(found) {
			f.add(Failed, found.Place.String()+": "+found.Cause+" ["+string(found.Code)+"]", found.Fix)
		}
	}
	optedIn := 0
	for _, p := range c.pods {
		if p.unquoted {
			f.fail("%s: a value under %s is not a string, which kubectl rejects; put it in quotes", p.Where(), v1alpha1.Prefix)
		}
		if p.isWired() || p.refusal != nil || (p.OptsIn() && strings.HasSuffix(p.Object.Kind(), "TrainingRuntime")) {
			optedIn++
		} else if !f.blind(p.unseen) && podGPUs(p.written) > 0 && !declines(p.written) && len(f.results) == 0 {
			f.fail("%s requests GPUs and does not opt in; annotate the pod template with %s: auto, or with \"off\" if that is meant", p.Where(), v1alpha1.InjectKey)
		}
	}
	for _, missing := range c.noRuntime {
		f.add(Unseen, missing.Error(), "add the runtime's file with another -f")
	}
	for _, found := range c.workloadFindings {
		if !isFatal(found) {
			f.add(Warning, found.Place.String()+": "+found.Cause+" ["+string(found.Code)+"]", found.Fix)
		}
	}
	if optedIn == 0 && len(f.results) == 0 {
		f.warn("no pod template in the input both opts in and requests GPUs; annotate one with %s: auto", v1alpha1.InjectKey)
	}
	return "found on " + count(optedIn, "pod template")
}

func (c *checker) wiring(_ context.Context, f *findings) string {
	var records []string
	for _, p := range c.pods {
		if f.blind(p.unseen) {
			continue
		}
		if p.refusal != nil {
			f.fail("%s is refused: %v", p.Where(), p.refusal)
		}
		for _, message := range noticesOn(p.result, inject.TopicHostname) {
			f.fail("%s: %s", p.Where(), message)
		}
		elsewhere := noticesOn(p.result, inject.TopicHostname, inject.TopicPodSecurity, inject.TopicMesh, inject.TopicQueue)
		for _, warning := range p.result.Warnings {
			if !slices.Contains(elsewhere, warning) {
				f.warn("%s: %s", p.Where(), warning)
			}
		}
		if p.isWired() {
			records = append(records, p.wired.Annotations[v1alpha1.InjectedAnnotation])
		}
	}
	if len(records) == 0 {
		return "there is nothing to wire"
	}
	return some(slices.Compact(records))
}

func (c *checker) podSecurity(_ context.Context, f *findings) string {
	c.relay(f, Failed, inject.TopicPodSecurity)
	return "no namespace's level forbids the wiring"
}

func (c *checker) mesh(_ context.Context, f *findings) string {
	c.relay(f, Warning, inject.TopicMesh)
	return "no wired pod joins Istio or Linkerd"
}

// relay reports what wiring has noticed on a topic.
func (c *checker) relay(f *findings, status Status, topic inject.Topic) {
	for _, p := range c.pods {
		if p.refusal != nil {
			f.add(Unseen, p.Where()+" could not be wired", "mend what the wiring check found")
		} else if !f.blind(p.unseen) {
			for _, message := range noticesOn(p.result, topic) {
				f.explain(status, "%s: %s", p.Where(), message)
			}
		}
	}
}

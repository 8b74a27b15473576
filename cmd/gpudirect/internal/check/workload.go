package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

func (c *checker) optIn(_ context.Context, r *recorder) string {
	for _, found := range manifest.ReadingFindings(c.Documents) {
		r.addFinding(found.Place.String(), found.Finding, false)
	}
	optedIn, audited := 0, 0
	for _, w := range c.workloads {
		for _, found := range w.Findings {
			r.addFinding(found.Place.String(), found.Finding, preview.IsFatal(found.Finding))
		}
		if w.RuntimeErr != nil {
			r.start(Unseen, "RuntimeMissing", "%v", w.RuntimeErr).fix("add the runtime's file with another -f")
		}
	}
	for _, p := range c.pods {
		if p.HasBareBoolean {
			r.fail("UnquotedValue", "a value under %s is not a string, which kubectl rejects", v1alpha1.Prefix).at(p.Where()).fix("put it in quotes")
		}
		switch {
		case p.Audit != nil:
			audited++
		case p.IsHandled() || (p.OptsIn() && strings.HasSuffix(p.Object.Kind(), "TrainingRuntime")):
			optedIn++
		default:
			r.addUnseen(p.ReadErr)
		}
	}
	if optedIn+audited == 0 && len(r.results) == 0 {
		r.warn("NoOptIn", "no pod template in the input both opts in and requests GPUs").fix("annotate one with %s: auto", v1alpha1.InjectKey)
	}
	if audited > 0 {
		return fmt.Sprintf("found on %s, and the namespace audits %d more", text.Count(optedIn, "pod template"), audited)
	}
	return "found on " + text.Count(optedIn, "pod template")
}

func (c *checker) wiring(_ context.Context, r *recorder) string {
	c.addWiringFindings(r, "", finding.TopicRelease, finding.TopicNetworks, finding.TopicHostname)
	records := map[string]bool{}
	for _, p := range c.pods {
		if p.Stack != "" {
			records[p.Wired.Annotations[v1alpha1.InjectedAnnotation]] = true
		}
	}
	return cmp.Or(firstFew(list.SortedKeys(records)), "there is nothing to wire")
}

func (c *checker) podSecurity(_ context.Context, r *recorder) string {
	c.addRefusedAsUnseen(r)
	c.addWiringFindings(r, finding.TopicPodSecurity)
	return "no namespace's level forbids the wiring"
}

func (c *checker) mesh(_ context.Context, r *recorder) string {
	c.addRefusedAsUnseen(r)
	c.addWiringFindings(r, finding.TopicMesh)
	return "no wired pod joins Istio or Linkerd"
}

func (c *checker) queue(_ context.Context, r *recorder) string {
	passed := "no GPU pod names a Kueue queue"
	for _, p := range c.pods {
		if q := p.Queuing; q.Name != "" && !r.addUnseen(p.ReadErr, q.ReadErr) {
			for _, found := range slices.Concat(q.Findings, findingsOfTopics(p.Result, finding.TopicQueue)) {
				r.addFinding(p.Where(), found, preview.IsFatal(found))
			}
			if len(q.Flavors) > 0 {
				passed = fmt.Sprintf("queue %s covers what the pods request, and they can be wired under every flavor that it may give them (%s)", q.Name, firstFew(q.Flavors))
			}
		}
	}
	return passed
}

func (c *checker) addRefusedAsUnseen(r *recorder) {
	for _, p := range c.pods {
		if p.Refused {
			r.start(Unseen, "PodNotWired", "the pod could not be wired").at(p.Where()).fix("mend what the wiring check found")
		}
	}
}

// addWiringFindings reports what wiring has found on some topics.
func (c *checker) addWiringFindings(r *recorder, topics ...finding.Topic) {
	for _, p := range c.pods {
		if !r.addUnseen(p.ReadErr) {
			for _, found := range findingsOfTopics(p.Result, topics...) {
				r.addFinding(p.Where(), found, p.IsFatal(found))
			}
		}
	}
}

func findingsOfTopics(result inject.Result, topics ...finding.Topic) []finding.Finding {
	return list.Filter(result.Findings, func(f finding.Finding) bool { return slices.Contains(topics, f.Code.Topic()) })
}

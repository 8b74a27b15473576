package manifest

import (
	"context"
	"errors"
	"slices"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

type injector struct {
	*Environment
	findings Findings
	optedIn  int
}

// Inject wires every pod that opts in. It gives each warning once, and the error lists every refusal.
func Inject(ctx context.Context, documents []*Document, environment *Environment, warn func(string)) (Rendered, error) {
	if err := environment.AddInput(documents); err != nil {
		return nil, err
	}
	in := injector{Environment: environment, findings: ReadingFindings(documents)}
	var errs []error
	objects := Objects(documents)
	for _, o := range objects {
		errs = append(errs, in.wireObject(ctx, o))
	}
	// A TrainJob may come before its runtime, so this waits until all are wired.
	for _, o := range objects {
		in.findings = append(in.findings, in.Findings(ctx, o)...)
		in.warnOfOperatorPods(ctx, o)
	}
	isForTheWebhook := func(f Finding) bool { return f.Code == finding.NoPodTemplate }
	if in.optedIn == 0 && errors.Join(errs...) == nil && !slices.ContainsFunc(in.findings, isForTheWebhook) {
		in.findings.Add(Place{}, *finding.NothingWired.Cause("nothing was wired").
			Fix("give a template that requests %s the annotation %s, or try it with --opt-in auto", gpuResource, v1alpha1.InjectKey))
	}
	for _, message := range in.findings.Messages(finding.Warning) {
		warn(message)
	}
	for _, message := range in.findings.Messages(finding.Refusal) {
		errs = append(errs, errors.New(message))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return Render(documents)
}

func (in *injector) wireObject(ctx context.Context, o Object) error {
	var errs []error
	before, optsIn := in.optedIn, false
	for _, t := range o.Templates() {
		errs, optsIn = append(errs, in.wireTemplate(ctx, t)), optsIn || t.OptsIn()
	}
	if optsIn && in.optedIn == before && o.isRuntime() {
		in.findings.Add(o.place(o.node), *finding.NoPodTemplate.Cause("its pods get their GPUs from each TrainJob, so they are left to the webhook").
			Fix("to wire them here, set %s in the runtime", gpuResource))
	}
	return errors.Join(errs...)
}

func (in *injector) wireTemplate(ctx context.Context, t Template) error {
	// It was wired against the cluster of its day, and a pod's spec cannot be changed.
	if t.IsLiveAndWired() {
		in.optedIn++
		return nil
	}
	if t.QuoteOurValues(); in.RequestTopology {
		if err := in.requestTopology(ctx, t); err != nil {
			return err
		}
	}
	w, err := in.Wire(ctx, t)
	if err != nil {
		return err
	}
	if in.findings.Add(t.Place(), w.Findings...); isRefused(w) || w.Audit != nil || w.Stack != "" {
		in.optedIn++
	}
	return errors.Join(t.Apply(w.Patch...), in.addGenerated(t.Object, w))
}

// addGenerated adds to the output what the webhook would have created for an object's pods, each once.
func (in *injector) addGenerated(o Object, result inject.Result) error {
	var errs []error
	add := func(object any, template inject.ClaimTemplate) {
		if in.inputFacts.addClaimTemplate(in.NamespaceOf(o), template) {
			node, err := o.document.nodes.of(object)
			o.document.generated, errs = append(o.document.generated, node), append(errs, err)
		}
	}
	if template := result.ClaimTemplate; template != nil {
		template.Namespace = o.Namespace()
		add(template, inject.ClaimTemplateOf(template))
	}
	if domain := result.ComputeDomain; domain != nil {
		domain.Metadata.Namespace = o.Namespace()
		add(domain, facts.ChannelOf(domain))
	}
	return errors.Join(errs...)
}

// warnOfOperatorPods warns if an operator will make pods of the object that still lack their wiring.
func (in *injector) warnOfOperatorPods(ctx context.Context, o Object) {
	pods, _ := in.Pods(ctx, o) // Findings covers an object whose pods cannot be told.
	for _, t := range pods {
		if !t.isBuiltByOperator() {
			return
		}
		if w, _ := in.Wire(ctx, t); isRefused(w) || len(w.Patch) > 0 {
			in.findings.Add(t.Place(), o.noTemplateFinding())
		}
	}
}

func isRefused(result inject.Result) bool { return finding.FirstRefusal(result.Findings) != nil }

// SoftenAudit turns a refusal into a warning if the result is an audit's, which blocks nothing.
func SoftenAudit(result inject.Result) inject.Result {
	if refusal := finding.FirstRefusal(result.Findings); refusal != nil && result.Audit != nil {
		refusal.Severity, refusal.Cause = finding.Warning, "mode auto would refuse the pod: "+refusal.Cause
	}
	return result
}

// Wire returns what a template would get, and edits nothing. A refusal is among its findings.
func (s *Environment) Wire(ctx context.Context, t Template) (inject.Result, error) {
	cluster, err := s.FactsFor(t.Object)
	// Any other template is not even decoded, so that its faults stop nothing.
	if _, namespaceOptsIn := cluster.NamespaceLabels[v1alpha1.InjectKey]; err != nil || (!t.HasOurKeys() && !namespaceOptsIn) {
		return inject.Result{}, err
	}
	pod, err := t.Pod()
	if err != nil {
		return inject.Result{}, err
	}
	return s.wireForQueue(ctx, t.Queue(), pod, cluster), nil
}

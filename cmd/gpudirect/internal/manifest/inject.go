package manifest

import (
	"context"
	"errors"
	"slices"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

type injector struct {
	*Surroundings
	findings Findings
	optedIn  int
}

// Inject wires every pod that opts in. It gives each warning once, and the error lists every refusal.
func Inject(ctx context.Context, documents []*Document, surroundings *Surroundings, warn func(string)) (Rendered, error) {
	if err := surroundings.Declare(documents); err != nil {
		return nil, err
	}
	in := injector{Surroundings: surroundings, findings: ReadingFindings(documents)}
	var errs []error
	objects := Objects(documents)
	for _, o := range objects {
		errs = append(errs, in.wireObject(ctx, o))
	}
	// A TrainJob may come before its runtime, so this waits until all are wired.
	for _, o := range objects {
		in.findings = append(in.findings, in.Findings(ctx, o)...)
		in.noteAssembledPods(ctx, o)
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
	before, asks := in.optedIn, false
	for _, t := range o.Templates() {
		errs, asks = append(errs, in.wireTemplate(ctx, t)), asks || t.OptsIn()
	}
	if asks && in.optedIn == before && o.isRuntime() {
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
	w, err := in.wire(ctx, t)
	if err != nil {
		return err
	}
	if in.findings.Add(t.Place(), w.Findings...); w.isRefused() || w.Audit != nil || w.Stack != "" {
		in.optedIn++
	}
	return errors.Join(t.Apply(w.Patch...), in.addNeeded(t.Object, w.Result))
}

// noteAssembledPods speaks up if an operator will make pods of the object that still lack their wiring.
func (in *injector) noteAssembledPods(ctx context.Context, o Object) {
	pods, _ := in.Pods(ctx, o) // Findings covers an object whose pods cannot be told.
	for _, t := range pods {
		if !t.isAssembled() {
			return
		}
		if w, _ := in.wire(ctx, t); w.isRefused() || len(w.Patch) > 0 {
			in.findings.Add(t.Place(), o.needsTheWebhook())
		}
	}
}

// wiring is what a template would get. A refusal is among its findings.
type wiring struct{ inject.Result }

func wiringOf(result inject.Result, _ error) wiring {
	for i := range result.Findings {
		// An audit blocks nothing.
		if f := &result.Findings[i]; result.Audit != nil && f.Severity == finding.Refusal {
			f.Severity, f.Cause = finding.Warning, "mode auto would refuse the pod: "+f.Cause
		}
	}
	return wiring{result}
}

func (w wiring) isRefused() bool {
	return slices.ContainsFunc(w.Findings, func(f finding.Finding) bool { return f.Severity == finding.Refusal })
}

// Wire returns what a template would get, and edits nothing. A refusal is the first of its findings.
func (s *Surroundings) Wire(ctx context.Context, t Template) (inject.Result, error) {
	w, err := s.wire(ctx, t)
	return w.Result, err
}

// wire edits nothing. It reads a template only if that or its namespace speaks to us.
func (s *Surroundings) wire(ctx context.Context, t Template) (wiring, error) {
	facts, err := s.Of(t.Object)
	if _, namespaceSpeaks := facts.NamespaceLabels[v1alpha1.InjectKey]; err != nil || (!t.HasOurKeys() && !namespaceSpeaks) {
		return wiring{}, err
	}
	pod, err := t.Pod()
	if err != nil {
		return wiring{}, err
	}
	return s.wireForQueue(ctx, t.Queue(), pod, facts), nil
}

// FindingsOf returns those of a result, with an audit's refusal as a warning.
func FindingsOf(result inject.Result) []finding.Finding { return wiringOf(result, nil).Findings }

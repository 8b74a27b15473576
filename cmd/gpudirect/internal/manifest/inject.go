package manifest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

type injector struct {
	*Surroundings
	warn    func(string)
	optedIn int
}

// Inject wires every pod that opts in. The error lists every refusal.
func Inject(ctx context.Context, documents []*Document, surroundings *Surroundings, warn func(string)) (Rendered, error) {
	if err := surroundings.Declare(documents); err != nil {
		return nil, err
	}
	in := injector{Surroundings: surroundings, warn: warn}
	var errs []error
	for _, d := range documents {
		for _, warning := range d.warnings {
			warn(warning)
		}
		for _, o := range d.objects {
			errs = append(errs, in.wireObject(ctx, o))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if in.optedIn == 0 {
		warn(fmt.Sprintf("nothing was wired; a pod or pod template needs the annotation %s and a request for nvidia.com/gpu", v1alpha1.InjectKey))
	}
	return Render(documents)
}

func (in *injector) wireObject(ctx context.Context, o Object) error {
	var errs []error
	before, asks := in.optedIn, false
	for _, t := range o.Templates() {
		errs, asks = append(errs, in.wirePod(ctx, t)), asks || t.OptsIn()
	}
	for _, message := range o.MisplacedOptIns() {
		in.warn(message)
	}
	if asks && in.optedIn == before && strings.HasSuffix(o.Kind(), "TrainingRuntime") {
		in.warn(o.Where() + ": its pods get their GPUs from each TrainJob, so they are left to the webhook; to wire them here, set nvidia.com/gpu in the runtime")
	}
	return errors.Join(errs...)
}

func (in *injector) wirePod(ctx context.Context, t Template) error {
	// It was wired against the cluster of its day, and a pod's spec cannot be changed.
	if t.IsLiveAndWired() {
		in.optedIn++
		return nil
	}
	facts, err := in.Of(t.Object)
	if _, namespaceSpeaks := facts.NamespaceLabels[v1alpha1.InjectKey]; err != nil || (!t.HasOurKeys() && !namespaceSpeaks) {
		return err
	}
	t.QuoteOurValues()
	pod, err := t.Pod()
	if err != nil {
		return err
	}
	result, err := in.wireForQueue(ctx, t, pod, facts)
	for _, warning := range result.Warnings {
		in.warn(t.Where() + ": " + warning)
	}
	if err != nil || result.Stack != "" {
		in.optedIn++
	}
	if err != nil {
		return fmt.Errorf("%s is refused: %w", t.Where(), err)
	}
	return errors.Join(t.Apply(result.Patch...), in.addClaimTemplate(t.Object, result.ClaimTemplate))
}

// addClaimTemplate adds to the output what the webhook would have created for an object.
func (in *injector) addClaimTemplate(o Object, template *resourcev1.ResourceClaimTemplate) error {
	if template == nil {
		return nil
	}
	in.declareTemplate(in.NamespaceOf(o), template)
	template.Namespace = o.Namespace()
	node, err := o.document.nodes.of(template)
	o.document.needed = append(o.document.needed, node)
	return err
}

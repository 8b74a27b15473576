// Package explain tells how a workload is wired and why, and what its pods wait for.
package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/internal/finding"
)

// Options say what to explain against. A nil Table stands for the cluster's.
type Options = preview.Input

func newReport(ctx context.Context, opts *Options) (*Report, error) {
	r := &Report{Workloads: []*Workload{}, Findings: []*Finding{}, byFinding: map[finding.Finding]*Finding{}}
	if opts.Cluster != nil {
		r.Cluster = opts.Cluster.Host
	}
	if opts.Table != nil {
		return r, nil
	}
	var unread, err error
	opts.Table, unread, err = opts.Cluster.TableOrBuiltIn(ctx)
	r.addUnseen(unread)
	return r, err
}

// Manifests explains what would become of the workloads in opts.Documents.
func Manifests(ctx context.Context, opts Options) (*Report, error) {
	r, err := newReport(ctx, &opts)
	if err != nil {
		return nil, err
	}
	workloads, err := preview.Workloads(ctx, opts)
	if err != nil {
		return nil, err
	}
	for _, f := range manifest.ReadingFindings(opts.Documents) {
		r.addFinding(f.Finding, f.Place.String())
	}
	for _, w := range workloads {
		if r.addUnseen(w.RuntimeErr); len(w.Pods)+len(w.Findings) == 0 {
			continue
		}
		e := r.addWorkload(w.String(), w, opts)
		e.Kind, e.Name, e.Namespace, e.Place = w.Kind(), w.Name(), w.Namespace(), w.Where()
		var existing []corev1.Pod
		if len(w.Pods) == 1 && w.Pods[0].IsLiveAndWired() {
			existing, e.noNewPods = []corev1.Pod{*w.Pods[0].Written}, true
		}
		if err := e.explainPods(existing, nil); err != nil {
			return nil, err
		}
	}
	if len(r.Workloads)+len(r.Unseen) == 0 {
		return nil, errors.New("the input has no pod and no workload; give a manifest with one")
	}
	return r, nil
}

// Object explains one that is in the cluster. A value of optIn is tried on the templates that say nothing.
func Object(ctx context.Context, object *unstructured.Unstructured, optIn string, withLogs bool, opts Options) (*Report, error) {
	r, err := newReport(ctx, &opts)
	if err != nil {
		return nil, err
	}
	observed := observe(ctx, opts.Cluster.Connection, object)
	r.addUnseen(observed.errs...)
	w, err := observed.preview(ctx, optIn, opts)
	if err != nil {
		return nil, err
	}
	if r.addUnseen(w.RuntimeErr); len(w.Pods)+len(w.Findings)+len(observed.pods)+len(r.Unseen) == 0 {
		return nil, fmt.Errorf("%s %s has no pod template and no pods; name a workload or a pod", object.GetKind(), object.GetName())
	}
	e := r.addWorkload(object.GetKind()+" "+object.GetName(), w, opts)
	e.Kind, e.Name, e.Namespace = object.GetKind(), object.GetName(), object.GetNamespace()
	e.noNewPods = observed.isFinished() || (observed.isPod() && len(observed.owners) == 0)
	e.Pods, e.podsUnseen = map[corev1.PodPhase]int{}, observed.podsErr != nil
	for _, pod := range observed.pods {
		e.Pods[pod.Status.Phase]++
	}
	if err := e.explainPods(observed.pods, observed.jobChoices); err != nil {
		return nil, err
	}
	e.addEvents(observed.events)
	e.findWaits(observed)
	if withLogs {
		e.readLogs(ctx, observed.pods)
	}
	return r, nil
}

// preview reads the object's templates. A pod has those of its nearest owner with any, or else it stands for itself.
func (o *observation) preview(ctx context.Context, optIn string, opts Options) (w *preview.Workload, err error) {
	opts.Namespace = o.object.GetNamespace()
	sources := []*unstructured.Unstructured{o.object}
	if o.isPod() {
		// kubectl keeps a bare pod as it was before we wired it.
		if applied := new(unstructured.Unstructured); applied.UnmarshalJSON([]byte(o.object.GetAnnotations()[corev1.LastAppliedConfigAnnotation])) == nil {
			sources = slices.Insert(sources, 0, applied)
		}
		sources = slices.Concat(o.owners, sources)
	}
	for _, source := range sources {
		if w, err = previewObject(ctx, source, optIn, opts); err == nil && len(w.Pods) > 0 {
			break
		}
	}
	return w, err
}

func previewObject(ctx context.Context, object *unstructured.Unstructured, optIn string, opts Options) (_ *preview.Workload, err error) {
	if opts.Documents, err = manifest.FromObject(object); err == nil {
		err = manifest.OptIn(opts.Documents, optIn)
	}
	if err != nil {
		return nil, err
	}
	workloads, err := preview.Workloads(ctx, opts)
	if err != nil || len(workloads) != 1 {
		return &preview.Workload{}, err
	}
	return workloads[0], nil
}

// explainer fills in one workload of a report.
type explainer struct {
	*Workload
	Options   Options
	report    *Report
	source    *preview.Workload
	noNewPods bool
}

func (r *Report) addWorkload(title string, source *preview.Workload, opts Options) *explainer {
	e := &explainer{Workload: &Workload{Wirings: []*Wiring{}, title: title}, Options: opts, report: r, source: source}
	r.Workloads = append(r.Workloads, e.Workload)
	return e
}

// addEvents adds what the webhook reported as it admitted the pods, where a new pod would not draw the same.
func (e *explainer) addEvents(events []corev1.Event) {
	codes := finding.Codes()
	for _, f := range e.report.Findings {
		delete(codes, f.Code)
	}
	for _, event := range slices.Backward(events) {
		if code := finding.Code(event.Reason); codes[code] == finding.Warning {
			delete(codes, code)
			e.report.addFinding(finding.Finding{Code: code, Severity: finding.Warning, Cause: event.Message}, e.title).FromEvent = true
		}
	}
}

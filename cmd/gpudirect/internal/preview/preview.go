// Package preview works out what admission would make of the pods of a manifest, for check and explain.
package preview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

// Input is what to preview.
type Input struct {
	Documents []*manifest.Document
	Table     *machineconfig.Table
	// Namespace is that of objects that give none.
	Namespace string
	// Cluster is nil to go by the documents alone.
	Cluster *live.Snapshot
}

// Workload is an object of the input, with the pods that it makes.
type Workload struct {
	manifest.Object
	Pods []*Pod
	// Findings are about the object as a whole, and about pods that do not opt in.
	Findings manifest.Findings
	// RuntimeErr is set for a TrainJob whose pods cannot be told.
	RuntimeErr error
}

// Pod is a pod template, and what the webhook would make of it.
type Pod struct {
	manifest.Template
	Outcome
	// HasBareBoolean is set if one of our values is a bare boolean in the file.
	HasBareBoolean bool
	// Written has the node labels of the queue's flavor too, if there is one.
	Written *corev1.Pod
	GPUs    int64
	// LacksOptIn is set if it requests GPUs, and opts neither in nor out.
	LacksOptIn bool

	Facts inject.Cluster
	// ReadErr says why the facts are not all there.
	ReadErr error
	Queuing Queuing

	table *machineconfig.Table
	// created is the pod as the webhook gets it.
	created *corev1.Pod
}

// Outcome is what comes of admitting a pod. Its findings hold any refusal.
type Outcome struct {
	inject.Result
	Choices []inject.Choice
	Refused bool
	// Wired is the pod with its patch, and WiredFacts is what wiring reads of that.
	Wired      *corev1.Pod
	WiredFacts *facts.Pod
}

// Workloads returns one for each object of the input. It fails only on a file that cannot be read.
func Workloads(ctx context.Context, in Input) (workloads []*Workload, _ error) {
	s := &manifest.Environment{Table: in.Table, Namespace: in.Namespace}
	readErrs := map[string]error{}
	if in.Cluster != nil {
		s.UseCluster(in.Cluster, func(namespace string) (cluster inject.Cluster, _ error) {
			cluster, readErrs[namespace] = in.Cluster.Facts(ctx, namespace)
			return cluster, nil
		})
	}
	errs := []error{s.AddInput(in.Documents)}
	queues, mappings := memoized(s.Queues()), sync.OnceValue(func() deviceMappings { return readDeviceMappings(ctx, in.Cluster) })
	for _, o := range manifest.Objects(in.Documents) {
		w := &Workload{Object: o}
		templates, err := s.Pods(ctx, o)
		if _, missing := errors.AsType[*manifest.NoRuntimeError](err); missing {
			w.RuntimeErr, err = err, nil
		}
		errs = append(errs, err)
		for _, t := range templates {
			p := &Pod{Template: t, HasBareBoolean: t.QuoteOurValues(), table: in.Table}
			p.Facts, _ = s.FactsFor(o)
			p.ReadErr = readErrs[p.Facts.Namespace]
			if errs = append(errs, p.admit(ctx, queues, mappings)); p.Wired != nil {
				w.Pods = append(w.Pods, p)
			}
		}
		w.Findings = s.Findings(ctx, o)
		w.reportPodsWithoutOptIn()
		w.checkTopology()
		workloads = append(workloads, w)
	}
	return workloads, errors.Join(errs...)
}

func (w *Workload) reportPodsWithoutOptIn() {
	// An opt-in that misses its pods explains those that say nothing.
	if slices.ContainsFunc(w.Findings, func(f manifest.Finding) bool { return IsFatal(f.Finding) }) {
		return
	}
	for _, p := range w.Pods {
		if p.LacksOptIn && !p.IsHandled() && p.ReadErr == nil {
			w.Findings.Add(p.Place(), *finding.NotOptedIn.Cause("the pod requests GPUs and does not opt in").
				Fix(`annotate the pod template with %s: auto, or with "off" if that is meant. To see first what it would get, pass --opt-in auto`, v1alpha1.InjectKey))
		}
	}
}

// IsHandled reports whether the webhook would wire, refuse or audit the pod.
func (o Outcome) IsHandled() bool { return o.Stack != "" || o.Refused || o.Audit != nil }

// IsFatal is false for the findings of an audit, which stops nothing.
func (o Outcome) IsFatal(f finding.Finding) bool {
	return IsFatal(f) && (o.Audit == nil || !slices.Contains(o.Findings, f))
}

// IsFatal reports whether a finding keeps a workload from running, or from getting the wiring that it needs.
func IsFatal(f finding.Finding) bool {
	return f.Severity == finding.Refusal || slices.Contains([]finding.Code{
		finding.NotOptedIn, finding.MisplacedOptIn, finding.HalfWiredJob, finding.AdmittedUnwired, finding.HostnameTooLong, finding.PodSecurity,
		finding.QueueMissing, finding.NoFlavor, finding.FlavorRefused, finding.ResourceNotCovered, finding.ClaimCannotQueue,
	}, f.Code)
}

func (p *Pod) admit(ctx context.Context, queues kueue.Getter, mappings func() deviceMappings) error {
	pod, err := p.Pod()
	if err != nil {
		return err
	}
	if p.Written, err = manifest.DecodeTemplate[corev1.Pod](p.Template); err != nil {
		return err
	}
	p.GPUs = decide.DemandOf(pod, &p.Facts).GPUs
	p.LacksOptIn = p.GPUs > 0 && pod.DefersToNamespace()
	// The pod that the webhook sees has its flavor's labels, and Kueue's mark.
	p.tryFlavors(ctx, queues, pod)
	p.created = p.Written.DeepCopy()
	p.created.Spec.Hostname, p.created.Spec.Subdomain = pod.Spec.Hostname, pod.Spec.Subdomain
	if p.Facts.Admitting = true; p.Queuing.Name != "" {
		p.markAsQueued(pod.Spec.NodeSelector)
	}
	if p.Outcome, err = p.OutcomeWith(p.Facts); err != nil {
		return fmt.Errorf("%s: %w", p.Where(), err)
	}
	p.checkCoverage(ctx, queues, mappings)
	return nil
}

// OutcomeWith returns the pod's outcome for other facts than its own.
func (p *Pod) OutcomeWith(cluster inject.Cluster) (o Outcome, _ error) {
	var pod inject.Pod
	raw, err := json.Marshal(p.created)
	if err := errors.Join(err, json.Unmarshal(raw, &pod)); err != nil {
		return o, err
	}
	o.Result, o.Choices, err = inject.Explain(&pod, p.table, cluster)
	o.Refused, o.Result = err != nil, manifest.SoftenAudit(o.Result)
	var patch jsonpatch.Patch
	encoded, err := json.Marshal(o.Patch)
	if err := errors.Join(err, json.Unmarshal(encoded, &patch)); err != nil {
		return o, err
	}
	wired, err := patch.Apply(raw)
	if err != nil {
		return o, err
	}
	return o, errors.Join(json.Unmarshal(wired, &o.Wired), json.Unmarshal(wired, &o.WiredFacts))
}

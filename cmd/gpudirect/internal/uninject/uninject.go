// Package uninject takes out of hand-wired pod templates what the webhook would put back.
//
// It has no list of what wiring is. It wires a template as it stands, and notes the effects: what each container
// then sees. A part of the template goes only if the template without it is wired to the same effects.
package uninject

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Report is what Run did.
type Report struct {
	// Changed counts templates.
	Changed  int
	Findings manifest.Findings
}

// Run edits the documents. The machine type may be empty, and is for templates that leave theirs open.
func Run(ctx context.Context, documents []*manifest.Document, s *manifest.Environment, machineType string) (Report, error) {
	report := Report{Findings: manifest.ReadingFindings(documents)}
	if machineType != "" {
		if _, err := s.Table.Machine(machineType); err != nil {
			return report, fmt.Errorf("--machine-type: %w", err)
		}
	}
	if err := s.AddInput(documents); err != nil {
		return report, err
	}
	objects := manifest.Objects(documents)
	claimed := claimedTemplates(objects)
	var errs []error
	for _, o := range objects {
		templates := o.Templates()
		if len(templates) == 0 {
			continue
		}
		named := o.ValuesOfKey("containerName")
		for _, t := range templates {
			u := &uninjector{Environment: s, template: t, namedContainers: named}
			changed, warning, err := u.run(ctx, machineType)
			if errs = append(errs, err); changed {
				report.Changed++
			}
			for _, warning := range []*finding.Finding{warning, u.describeQueued()} {
				if warning != nil {
					report.Findings.Add(t.Place(), *warning)
				}
			}
		}
	}
	// A claim went only if the webhook makes the same, and it then makes the claim's template or ComputeDomain too.
	stillClaimed := claimedTemplates(objects)
	for _, o := range objects {
		if (o.Is("resource.k8s.io", "ResourceClaimTemplate") || o.IsComputeDomain()) && claimed[o.Name()] && !stillClaimed[o.Name()] && strings.HasPrefix(o.Name(), "gpudirect-") {
			o.Drop()
		}
	}
	return report, errors.Join(errs...)
}

func claimedTemplates(objects []manifest.Object) map[string]bool {
	names := map[string]bool{}
	for _, o := range objects {
		for _, name := range o.ValuesOfKey("resourceClaimTemplateName") {
			names[name] = true
		}
	}
	return names
}

// run edits the template, if it is wired.
func (u *uninjector) run(ctx context.Context, machineType string) (changed bool, _ *finding.Finding, _ error) {
	draft := u.template.ScratchCopy()
	draft.QuoteOurValues()
	pod, err := draft.Pod()
	if err != nil {
		return false, nil, err
	}
	cluster, err := u.FactsFor(u.template.Object)
	if err != nil {
		return false, nil, err
	}
	u.demand = decide.DemandOf(pod, &cluster)
	mode, _, misspelt := facts.OwnMode(pod)
	if mode == facts.Off || u.template.IsLiveAndWired() || !isWired(pod, u.demand, u.Table) {
		return false, nil, nil
	}
	if misspelt != nil {
		return false, wouldBeRefused(misspelt), nil
	}
	if u.written, err = manifest.DecodeTemplate[corev1.PodTemplateSpec](draft); err != nil {
		return false, nil, err
	}
	if daemons := facts.Daemons(pod, u.Table); len(daemons) > 0 {
		u.daemon = daemons[0].Name
	}
	u.plugins = facts.OwnPlugins(pod, u.Table, u.demand.GPUContainers)
	if obstacle, err := u.optIn(ctx, mode, machineType); obstacle != nil || err != nil {
		return false, obstacle, err
	}
	u.findEdits(ctx)
	if changed = !u.edits.isEmpty(); changed {
		err = u.edits.applyTo(u.template)
	}
	return changed, u.describeKept(), err
}

// optIn finds the effects of the template as it stands, or else what keeps the webhook from wiring it.
func (u *uninjector) optIn(ctx context.Context, mode facts.Mode, machineType string) (obstacle *finding.Finding, err error) {
	if mode == "" {
		u.edits = u.edits.annotated(v1alpha1.InjectKey, string(facts.Auto))
	}
	if u.baseline, err = u.wireWith(ctx, u.edits); err != nil {
		return nil, err
	}
	if r := u.baseline.refusal(); r != nil && r.Code == finding.AmbiguousMachine {
		if machineType == "" {
			return finding.StillHandWired.Cause("it is left as it is, since %s", r.Cause).Fix("name one with --machine-type"), nil
		}
		u.edits = u.edits.annotated(v1alpha1.MachineTypeAnnotation, machineType)
		if u.baseline, err = u.wireWith(ctx, u.edits); err != nil {
			return nil, err
		}
	}
	switch r := u.baseline.refusal(); {
	case r != nil:
		return wouldBeRefused(r), nil
	case mode != "":
	case !facts.Mode(u.baseline.Stack).IsStack():
		return finding.StillHandWired.Cause("it is left as it is, since gpudirect wires only pods with all the GPUs of a GPUDirect machine").
			Fix("keep its own wiring, or request a whole node"), nil
	default:
		// With the wiring gone, this says what the pod is for. Unlike auto, it cannot fall back to scheduling only.
		u.acceptIfSame(ctx, u.edits.annotated(v1alpha1.InjectKey, u.baseline.Stack))
	}
	return nil, nil
}

func wouldBeRefused(r *finding.Finding) *finding.Finding {
	return finding.StillHandWired.Cause("it is left as it is, since the webhook would refuse it (%s): %s", r.Code, r.Cause).Fix("%s", r.Fix)
}

// isWired looks for what only a pod that is meant for GPUDirect has. Any GPU pod may have a toleration or the driver.
func isWired(pod *facts.Pod, demand decide.Demand, table *machineconfig.Table) bool {
	if _, recorded := facts.Meta(pod).Annotations[v1alpha1.InjectedAnnotation]; recorded {
		return true
	}
	interfaces, _ := facts.Interfaces(pod)
	claimsNICs := func(c corev1.PodResourceClaim) bool { return strings.Contains(c.Name+facts.TemplateName(c), "rdma") }
	signs := len(interfaces) > 2 || len(facts.Daemons(pod, table)) > 0 || slices.ContainsFunc(pod.Spec.ResourceClaims, claimsNICs)
	signs = signs || len(facts.OwnPlugins(pod, table, demand.GPUContainers)) > 0
	for _, stack := range table.Stacks {
		signs = signs || hasPluginOf(stack, pod)
	}
	return signs && demand.GPUs > 0
}

// hasPluginOf reports whether the pod has the image of a stack's plugin, or a directory of the node that only the stack uses.
func hasPluginOf(stack *machineconfig.Stack, pod *facts.Pod) bool {
	for _, c := range facts.Containers(pod) {
		repository, _ := facts.SplitImage(c.Image)
		if slices.ContainsFunc(stack.Installer.Images, func(end string) bool { return strings.HasSuffix(repository, end) }) {
			return true
		}
	}
	own := list.Filter(stack.Mounts, func(m machineconfig.Mount) bool { return !facts.IsWithin(m.MountPath, facts.DriverDirectory) })
	return slices.ContainsFunc(pod.Spec.Volumes, func(v facts.Volume) bool {
		return v.HostPath != nil && slices.ContainsFunc(own, func(m machineconfig.Mount) bool { return facts.IsWithin(v.HostPath.Path, m.HostPath) })
	})
}

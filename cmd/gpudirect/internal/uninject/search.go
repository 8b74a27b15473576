package uninject

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// maxTrials bounds how often one template is wired. A real one takes a few dozen. After that, what is left stays.
const maxTrials = 200

// uninjector is the work on one template.
type uninjector struct {
	*manifest.Environment
	template manifest.Template
	written  *corev1.PodTemplateSpec
	demand   decide.Demand
	// daemon is the name of its own, if it has one.
	daemon  string
	plugins []facts.OwnPlugin
	// namedContainers are those that its object refers to, as a podFailurePolicy does.
	namedContainers []string

	// baseline is the outcome with nothing removed, and edits are those found so far that keep its effects.
	baseline outcome
	edits    edits
	trials   int
	// kept describes the parts that stay although the webhook has its own.
	kept map[key]string
}

// outcome is a template's wiring. It has no effects if the template is refused.
type outcome struct {
	inject.Result
	effects effects
}

func (o outcome) refusal() *finding.Finding { return finding.FirstRefusal(o.Findings) }

func (o outcome) warnsOf(code finding.Code) bool {
	return slices.ContainsFunc(o.Findings, func(f finding.Finding) bool { return f.Code == code })
}

// wireWith wires a copy of the template with the edits.
func (u *uninjector) wireWith(ctx context.Context, e edits) (o outcome, err error) {
	if u.trials++; u.trials > maxTrials {
		return o, nil
	}
	draft := u.template.ScratchCopy()
	e.removed = append(u.volumesFreedBy(e.removed), e.removed...)
	if err := e.applyTo(draft); err != nil {
		return o, err
	}
	if o.Result, err = u.Wire(ctx, draft); err != nil || o.refusal() != nil {
		return o, err
	}
	if err := draft.Apply(o.Patch...); err != nil {
		return o, err
	}
	wired, err := manifest.DecodeTemplate[corev1.PodTemplateSpec](draft)
	if err == nil {
		o.effects = effectsOf(wired, o.Networks, u.Table)
	}
	return o, err
}

// effectsWith returns nil for edits that cannot be wired, whatever the cause: the template itself could be.
func (u *uninjector) effectsWith(ctx context.Context, e edits) effects {
	o, _ := u.wireWith(ctx, e)
	return o.effects
}

// acceptIfSame takes the edits if they keep the effects of the baseline.
func (u *uninjector) acceptIfSame(ctx context.Context, e edits) bool {
	got := u.effectsWith(ctx, e)
	same := got != nil && len(u.baseline.effects.differences(got)) == 0
	if same {
		u.edits = e
	}
	return same
}

// findEdits repeats until it finds none, since one removal can allow another.
func (u *uninjector) findEdits(ctx context.Context) {
	parts := u.parts()
	for before := -1; before < len(u.edits.removed); {
		before, u.kept = len(u.edits.removed), map[key]string{}
		u.remove(ctx, parts.others)
		// A volume that the daemon shares goes with it only once the workload has let go.
		u.remove(ctx, parts.mounts)
		u.withSettings(ctx, func() {
			u.remove(ctx, parts.daemon)
			u.remove(ctx, parts.annotations)
			u.shortenInterfaces(ctx)
		})
		// These come last, since a selector tells the machine as well as an annotation would.
		u.remove(ctx, parts.placement)
	}
	if u.wasInjected() {
		u.shortenLibraryPaths(ctx)
	} else if o, _ := u.wireWith(ctx, u.edits); o.warnsOf(finding.LibraryPathHidden) && !u.baseline.warnsOf(finding.LibraryPathHidden) {
		// The template's own value hid the image's too, so its jobs need no warning of that.
		u.acceptIfSame(ctx, u.edits.annotated(v1alpha1.ExtraLibraryPathAnnotation, ""))
	}
	u.edits.removed = append(u.volumesFreedBy(u.edits.removed), u.edits.removed...)
}

// remove takes out those of the parts that come back the same.
func (u *uninjector) remove(ctx context.Context, parts []part) {
	gone := sets.New(u.edits.removed...)
	if parts = list.Filter(parts, func(p part) bool { return !gone.Has(p.pointers[0]) }); len(parts) == 0 {
		return
	}
	// With all of them out, wiring shows which it has anything to do with.
	if ours := u.effectsWith(ctx, u.edits.without(parts...)); ours != nil {
		parts = list.Filter(parts, func(p part) bool {
			_, comesBack := ours[p.key]
			difference := u.baseline.effects.describeDifference(ours, p.key)
			if comesBack && difference != "" {
				u.kept[p.key] = difference
			}
			return comesBack && difference == ""
		})
	}
	u.removeByHalves(ctx, parts)
}

// removeByHalves needs one trial if all can go, and a few more for each that cannot.
func (u *uninjector) removeByHalves(ctx context.Context, parts []part) {
	if len(parts) == 0 || u.trials > maxTrials || u.acceptIfSame(ctx, u.edits.without(parts...)) || len(parts) == 1 {
		return
	}
	u.removeByHalves(ctx, parts[:len(parts)/2])
	u.removeByHalves(ctx, parts[len(parts)/2:])
}

// describeKept names no container, so that templates of one shape share the message.
func (u *uninjector) describeKept() *finding.Finding {
	byKind := map[kind][]string{}
	for k, description := range u.kept {
		byKind[k.kind] = append(byKind[k.kind], description)
	}
	groups := list.Map(list.SortedKeys(byKind), func(k kind) string {
		names := slices.Compact(slices.Sorted(slices.Values(byKind[k])))
		if len(names) > 1 {
			k += "s"
		}
		return string(k) + " " + text.List(names, 8)
	})
	if len(groups) == 0 {
		return nil
	}
	return finding.WiringKept.Cause("kept what differs from gpudirect's: %s", strings.Join(groups, "; ")).Fix("remove any that you do not need, and the webhook adds its own")
}

// describeQueued explains why not all of what inject wrote has gone.
func (u *uninjector) describeQueued() *finding.Finding {
	if u.kept == nil || u.template.Queue() == "" || !u.wasInjected() || len(u.written.Spec.NodeSelector) == 0 {
		return nil
	}
	return finding.WiringKept.Cause("kept the node selector and the tolerations, since Kueue chooses a flavor by them").Fix("remove any that `gpudirect inject` added")
}

func (u *uninjector) wasInjected() bool {
	_, recorded := u.written.Annotations[v1alpha1.InjectedAnnotation]
	return recorded
}

package render

import (
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
)

// record notes on the pod what was done, and for the chart's admission policy, what it must keep to be wired.
func record(e *editor, daemon string) {
	done := "machine=" + e.plan.Machine.Value.Name + ",stack=" + string(e.plan.Mode.Value)
	wiredFor := ""
	if release := e.plan.Release.Value; release != nil {
		done += ",release=" + release.Name
		// A tag that is too long, or has a digest, is no label value.
		if len(validation.IsValidLabelValue(release.Name)) == 0 {
			wiredFor = release.Name
		}
	}
	// The chart's policy finds its pods by this key.
	if wiredFor != "" || e.plan.Mode.Value.IsStack() {
		e.label(v1alpha1.WiredForLabel, wiredFor)
	}
	if pool := e.plan.Pool.Value; pool != nil {
		done += ",pool=" + pool.Name
	}
	if e.libraryPathUnmerged {
		done += ",unmerged=" + facts.LibraryPathVariable
	}
	e.annotate(v1alpha1.InjectedAnnotation, done)
	if !e.plan.Mode.Value.IsStack() {
		return
	}
	nics := e.plan.NICs.Value
	needs := "nics=" + strconv.Itoa(len(nics.Networks))
	if daemon != "" {
		needs = "daemon=" + daemon + "," + needs
	}
	if nics.Claim != nil {
		needs += ",claim=" + nics.Claim.Name
	}
	e.annotate(v1alpha1.NeedsAnnotation, needs)
}

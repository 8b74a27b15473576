package check

import (
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/internal/finding"
)

// answer is the API server's to a dry run. This is the one place that goes by words, since the API server gives most
// causes no code, and neither did our webhook's first release.
type answer struct{ err error }

func (a answer) says(texts ...string) bool {
	return a.err != nil && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(a.err.Error(), text) })
}

// isRefusal reports whether the webhook refused the pod for this finding.
func (a answer) isRefusal(f finding.Finding) bool {
	return apierrors.HasStatusCause(a.err, metav1.CauseType(f.Code)) || a.says(f.Cause)
}

// notTried reports whether the request ended before admission webhooks had their turn.
func (a answer) notTried() bool {
	return a.isDeniedByRBAC() || apierrors.IsNotFound(a.err) || a.says("serviceaccount")
}

func (a answer) isDeniedByRBAC() bool {
	return apierrors.IsForbidden(a.err) && a.says("cannot create resource")
}

func (a answer) isFromAWebhook() bool { return a.says("failed calling webhook", "denied the request") }

func (a answer) isAboutTLS() bool { return a.says("x509:", "tls:") }

// misses reports whether the request failed for want of an object.
func (a answer) misses(o manifest.Object) bool {
	switch o.Kind() {
	case "GPUPool":
		// A pool's Networks carry its name.
		if a.says("no GPUPool") {
			return true
		}
	case "PriorityClass":
		return a.says("no PriorityClass") && a.says(o.Name())
	}
	return a.says("not found", "does not exist", "there is no") && a.says(`"`+o.Name()+`"`)
}

package check

import (
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/internal/finding"
)

// dryRunResponse is the API server's. This is the one place that goes by words, since the API server gives most
// causes no code, and neither did our webhook's first release.
type dryRunResponse struct{ err error }

func (a dryRunResponse) mentions(texts ...string) bool {
	return a.err != nil && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(a.err.Error(), text) })
}

// isRefusal reports whether the webhook refused the pod for this finding.
func (a dryRunResponse) isRefusal(f finding.Finding) bool {
	return apierrors.HasStatusCause(a.err, metav1.CauseType(f.Code)) || a.mentions(f.Cause)
}

// endedBeforeWebhooks reports whether the request ended before admission webhooks had their turn.
func (a dryRunResponse) endedBeforeWebhooks() bool {
	return a.isDeniedByRBAC() || apierrors.IsNotFound(a.err) || a.mentions("serviceaccount")
}

func (a dryRunResponse) isDeniedByRBAC() bool {
	return apierrors.IsForbidden(a.err) && a.mentions("cannot create resource")
}

func (a dryRunResponse) isFromAWebhook() bool {
	return a.mentions("failed calling webhook", "denied the request")
}

func (a dryRunResponse) isAboutTLS() bool { return a.mentions("x509:", "tls:") }

func (a dryRunResponse) isMissingObject(o manifest.Object) bool {
	switch o.Kind() {
	case "GPUPool":
		// A pool's Networks carry its name.
		if a.mentions("no GPUPool") {
			return true
		}
	case "PriorityClass":
		return a.mentions("no PriorityClass") && a.mentions(o.Name())
	}
	return a.mentions("not found", "does not exist", "there is no") && a.mentions(`"`+o.Name()+`"`)
}

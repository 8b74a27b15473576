package render

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
)

// defaultAmount is what the daemon gets of a resource that it must state: the table's amount, within the LimitRanges.
func defaultAmount(d *containerEditor, name corev1.ResourceName) resource.Quantity {
	amount := d.plan.Stack.Daemon.Guaranteed[name]
	b := d.plan.Daemon.Bounds[name]
	if b == nil {
		return amount
	}
	// Pod-level resources must cover the containers' sum, and were not chosen with the daemon in mind.
	if hasAmounts(&d.pod.Spec.Resources) {
		amount = resource.Quantity{}
	}
	if amount.IsZero() && b.MaxRatio != nil {
		// A ratio allows no zero.
		amount = resource.MustParse("1")
	}
	if b.Max != nil && amount.Cmp(*b.Max) > 0 {
		amount = *b.Max
	}
	if amount.Cmp(b.Min) < 0 {
		amount = b.Min
	}
	return amount
}

// fitLimitRanges states each amount that a LimitRange would otherwise fill in. Its defaults are meant for the workload.
func fitLimitRanges(d *containerEditor, requests, limits corev1.ResourceList) *finding.Finding {
	bounds := d.plan.Daemon.Bounds
	for _, name := range list.SortedKeys(bounds) {
		b := bounds[name]
		request, requested := requests[name]
		limit, limited := limits[name]
		if b.Required && !limited {
			if limit = defaultAmount(d, name); requested && (limit.Cmp(request) < 0 || exceedsRatio(b, request, limit)) {
				limit = request
			}
			limits[name] = limit
		}
		if !requested {
			if request = limit; b.Required {
				requests[name] = request
			}
		}
		if request.Cmp(b.Min) < 0 || exceedsRatio(b, request, limit) || (b.Max != nil && !limit.IsZero() && limit.Cmp(*b.Max) > 0) {
			return finding.LimitRangeConflict.Cause("LimitRange %s does not allow %s a request of %s and a limit of %s for %s beside the pod's other containers", b.LimitRange, d.Name, &request, &limit, name).
				Fix("ask for less for those, or choose the sidecar's amounts in the annotations %s and %s", v1alpha1.SidecarRequestsAnnotation, v1alpha1.SidecarLimitsAnnotation)
		}
	}
	return nil
}

func exceedsRatio(b *decide.Bounds, request, limit resource.Quantity) bool {
	return b.MaxRatio != nil && limit.AsApproximateFloat64() > request.AsApproximateFloat64()*b.MaxRatio.AsApproximateFloat64()
}

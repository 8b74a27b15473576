package render

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
)

// qosResources are the resources that decide a pod's QoS class.
var qosResources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// sizeDaemon gives the daemon the resources that the pod or the admin asks for, and otherwise none, unless
// it takes some to keep the pod Guaranteed or to keep a LimitRange from sizing it.
func sizeDaemon(d *containerEditor) *finding.Finding {
	if hasAmounts(d.Resources) {
		if !includes(d.Resources.Requests, d.plan.Settings.Sidecar.Requests) || !includes(d.Resources.Limits, d.plan.Settings.Sidecar.Limits) {
			d.warn(finding.SidecarSizeKept.Cause("%s has resources of its own, which stay", d).Fix("remove them, or the annotations that size the sidecar"))
		}
		return nil
	}
	spec := d.plan.Stack.Daemon
	requests, limits := list.MergeMaps(spec.Requests, d.plan.Settings.Sidecar.Requests), list.MergeMaps(spec.Limits, d.plan.Settings.Sidecar.Limits)
	for _, name := range list.SortedKeys(requests) {
		request := requests[name]
		if limit, ok := limits[name]; ok && request.Cmp(limit) > 0 {
			return finding.InvalidValue.Cause("the sidecar's %s request of %s is above its limit of %s", name, &request, &limit).
				Fix("set both, in the annotations %s and %s", v1alpha1.SidecarRequestsAnnotation, v1alpha1.SidecarLimitsAnnotation)
		}
	}
	if d.isNew() && isGuaranteed(d.pod) {
		keepGuaranteed(d, requests, limits)
	}
	if refusal := fitLimitRanges(d, requests, limits); refusal != nil {
		return refusal
	}
	for _, name := range list.SortedKeys(requests) {
		setKey(d.edits, d.path+"/resources/requests", &d.editResources().Requests, name, requests[name])
	}
	for _, name := range list.SortedKeys(limits) {
		setKey(d.edits, d.path+"/resources/limits", &d.editResources().Limits, name, limits[name])
	}
	return nil
}

func hasAmounts(r *facts.Resources) bool { return r != nil && len(r.Requests)+len(r.Limits) > 0 }

func includes(whole, part corev1.ResourceList) bool {
	return list.All(list.SortedKeys(part), func(name corev1.ResourceName) bool { return part[name].Equal(whole[name]) })
}

// keepGuaranteed fills in whichever of request and limit nobody asked for, to equal the other.
func keepGuaranteed(d *containerEditor, requests, limits corev1.ResourceList) {
	for _, name := range qosResources {
		if _, ok := limits[name]; !ok {
			limits[name] = defaultAmount(d, name)
			if request, ok := requests[name]; ok {
				limits[name] = request
			}
		}
		if _, ok := requests[name]; !ok {
			requests[name] = limits[name]
		}
	}
	if hasGuaranteedAmounts(&facts.Resources{ResourceRequirements: corev1.ResourceRequirements{Requests: requests, Limits: limits}}) {
		d.warn(finding.SidecarSized.Cause("%s gets cpu=%s,memory=%s so that the pod stays Guaranteed, and a queue such as Kueue may not count that", d.Name, limits.Cpu(), limits.Memory()).
			Fix("the annotation %s changes it", v1alpha1.SidecarLimitsAnnotation))
	} else {
		d.warn(finding.QoSLowered.Cause("the requests and limits set for %s differ, which turns this Guaranteed pod into a Burstable one", d.Name).
			Fix("make them equal in the annotations %s and %s", v1alpha1.SidecarRequestsAnnotation, v1alpha1.SidecarLimitsAnnotation))
	}
}

// isGuaranteed is false for a pod with pod-level resources, whose containers do not decide its class.
func isGuaranteed(pod *facts.Pod) bool {
	return !hasAmounts(&pod.Spec.Resources) && list.All(facts.Containers(pod), func(c facts.Container) bool { return hasGuaranteedAmounts(c.Resources) })
}

// hasGuaranteedAmounts counts a limit with no request, since the API server copies the one to the other.
func hasGuaranteedAmounts(r *facts.Resources) bool {
	return r != nil && list.All(qosResources, func(name corev1.ResourceName) bool {
		limit := r.Limits[name]
		request, requested := r.Requests[name]
		return limit.Sign() > 0 && (!requested || request.Equal(limit))
	})
}

// warnOfUncountedRequests warns if the sidecar asks for something that Kueue, which sized the pod from its template, has not seen.
func warnOfUncountedRequests(d *containerEditor) {
	if !d.plan.Daemon.UnknownToQueue || d.Resources == nil {
		return
	}
	// A limit with no request is a request.
	requests := list.MergeMaps(d.Resources.Limits, d.Resources.Requests)
	d.warn(finding.SidecarUncounted.Cause("%s requests %s in each pod, which Kueue has not counted", d.Name, describeAmounts(requests)).
		Fix("for exact quota, submit the output of `gpudirect inject`"))
}

func describeAmounts(amounts corev1.ResourceList) string {
	return strings.Join(list.Map(list.SortedKeys(amounts), func(name corev1.ResourceName) string { return string(name) + "=" + amounts.Name(name, "").String() }), ",")
}

package facts

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// QuotaUsage returns what a pod takes, under each name that a ResourceQuota can give it.
func QuotaUsage(pod *corev1.Pod) corev1.ResourceList {
	used := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1"), "count/pods": resource.MustParse("1")}
	// A quota counts an extended resource only under "requests.".
	isExtended := func(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") }
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		used["requests."+name] = amount
		if !isExtended(name) {
			used[name] = amount.DeepCopy()
		}
	}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		if !isExtended(name) {
			used["limits."+name] = amount
		}
	}
	return used
}

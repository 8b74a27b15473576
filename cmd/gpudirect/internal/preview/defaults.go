package preview

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// WithDefaults returns a pod with the requests and limits that the API server would fill in.
func WithDefaults(pod *corev1.Pod, ranges []inject.LimitRange) *corev1.Pod {
	defaults := facts.ContainerDefaults(ranges)
	pod = pod.DeepCopy()
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			own := &containers[i].Resources
			own.Requests, own.Limits = list.MergeMaps(defaults.Requests, own.Limits, own.Requests), list.MergeMaps(defaults.Limits, own.Limits)
		}
	}
	return pod
}

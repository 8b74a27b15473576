package facts

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/list"
)

// HasEnded reports whether a pod has succeeded or failed, and so holds nothing on its node.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// StartedContainers returns those that have run, and so have a log.
func StartedContainers(pod *corev1.Pod) []corev1.ContainerStatus {
	return list.Filter(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.State.Waiting == nil || c.RestartCount > 0
	})
}

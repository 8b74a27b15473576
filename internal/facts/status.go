package facts

import corev1 "k8s.io/api/core/v1"

// HasEnded reports whether a pod has succeeded or failed, and so holds nothing on its node.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

package facts

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// jobLabels name a job whose pods have several owners, or none.
var jobLabels = []string{
	"jobset.sigs.k8s.io/jobset-name",
	"leaderworkerset.sigs.k8s.io/group-key",
	"training.kubeflow.org/job-name",
	"kueue.x-k8s.io/pod-group-name",
}

// JobOf returns a key that, within a namespace, the pods that work together share. It is empty for a pod that works alone.
func JobOf(pod metav1.Object) string {
	for _, label := range jobLabels {
		if value := pod.GetLabels()[label]; value != "" {
			return label + "=" + value
		}
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && !slices.Contains([]string{"ReplicaSet", "ReplicationController", "DaemonSet"}, owner.Kind) {
		return string(owner.UID)
	}
	return ""
}

// ObjectMeta returns the labels and owners of the pod, which it shares and does not copy.
func (p *Pod) ObjectMeta() *metav1.ObjectMeta {
	return &metav1.ObjectMeta{Labels: Meta(p).Labels, OwnerReferences: Meta(p).OwnerReferences}
}

package facts

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpudirect/gpudirect/internal/text"
)

const (
	jobSetNameLabel    = "jobset.sigs.k8s.io/jobset-name"
	jobSetUIDLabel     = "jobset.sigs.k8s.io/jobset-uid"
	jobSetAttemptLabel = "jobset.sigs.k8s.io/restart-attempt"

	// LeaderWorkerSetLabel names a pod's LeaderWorkerSet, and the StatefulSet of its leaders.
	LeaderWorkerSetLabel = "leaderworkerset.sigs.k8s.io/name"
	groupIndexLabel      = "leaderworkerset.sigs.k8s.io/group-index"
	groupRevisionLabel   = "leaderworkerset.sigs.k8s.io/template-revision-hash"

	podIndexLabel = "apps.kubernetes.io/pod-index"
	revisionLabel = "controller-revision-hash"
)

var (
	// groupLabels name a job whose pods have several controllers, or none.
	groupLabels = []string{jobSetNameLabel, "leaderworkerset.sigs.k8s.io/group-key", "training.kubeflow.org/job-name", "kueue.x-k8s.io/pod-group-name"}
	// controllerLabels are put on every pod of a Job, a RayCluster and a StatefulSet's revision.
	controllerLabels = []string{"batch.kubernetes.io/controller-uid", "ray.io/cluster", revisionLabel}
	// The pods of these kinds work alone. A Node is the controller of a static pod.
	independentPodKinds = []string{"ReplicaSet", "ReplicationController", "DaemonSet", "Node"}
)

// Job is a set of pods in one namespace that work together, as one of them tells it.
type Job struct {
	// Key is the job's UID, or else the labels that name it. It is empty for a pod that works alone.
	Key string
	// Attempt changes when all of the job's pods are replaced, as by a JobSet's restart or a StatefulSet's rollout.
	Attempt string
	// Selector is a label selector that the job's pods match. It may match others too.
	Selector string
	// Owner can own an object that is made for the job, and is zero if the pod has no controller. It is the job
	// itself where Key is a UID. Elsewhere it is this pod's controller, and the job's other pods may have others.
	Owner metav1.OwnerReference
}

// JobOf returns a pod's job.
func JobOf(pod metav1.Object) Job {
	labels, job := pod.GetLabels(), Job{}
	if c := metav1.GetControllerOfNoCopy(pod); c != nil {
		// To set blockOwnerDeletion would take a right to the owner's finalizers.
		job.Owner = metav1.OwnerReference{APIVersion: c.APIVersion, Kind: c.Kind, Name: c.Name, UID: c.UID}
	}
	pair := func(key string) string {
		if labels[key] == "" {
			return ""
		}
		return key + "=" + labels[key]
	}
	firstOf := func(keys []string) string {
		if i := slices.IndexFunc(keys, func(key string) bool { return labels[key] != "" }); i >= 0 {
			return pair(keys[i])
		}
		return ""
	}
	job.Attempt = cmp.Or(labels[jobSetAttemptLabel], labels[groupRevisionLabel])
	// A leader gets its group's index from a webhook that runs after ours. It is the leader's own index.
	group := cmp.Or(labels[groupIndexLabel], labels[podIndexLabel])
	switch named := firstOf(groupLabels); {
	case labels[jobSetUIDLabel] != "" && labels[jobSetNameLabel] != "":
		job.Key, job.Selector = labels[jobSetUIDLabel], pair(jobSetUIDLabel)
		job.Owner = metav1.OwnerReference{APIVersion: "jobset.x-k8s.io/v1alpha2", Kind: "JobSet", Name: labels[jobSetNameLabel], UID: types.UID(job.Key)}
	case labels[LeaderWorkerSetLabel] != "" && group != "":
		job.Key = pair(LeaderWorkerSetLabel) + "," + groupIndexLabel + "=" + group
		job.Selector = job.Key
	case named != "":
		job.Key, job.Selector = named, named
	case IsJobKind(job.Owner.Kind):
		job.Key, job.Selector, job.Attempt = string(job.Owner.UID), firstOf(controllerLabels), labels[revisionLabel]
	}
	return job
}

// IsJobKind reports whether the pods of a kind of controller work together.
func IsJobKind(kind string) bool { return !slices.Contains(independentPodKinds, kind) }

// ObjectName returns a name for an object that is made for the job: its UID, where that is known.
func (j Job) ObjectName() string {
	const uidLength = 36
	if len(j.Key) == uidLength && strings.Trim(j.Key, "0123456789abcdef-") == "" {
		return j.Key
	}
	return "group-" + text.Digest(j.Key, 32)
}

// ObjectMeta returns the labels and owners of the pod, which it shares and does not copy.
func (p *Pod) ObjectMeta() *metav1.ObjectMeta {
	return &metav1.ObjectMeta{Labels: Meta(p).Labels, OwnerReferences: Meta(p).OwnerReferences}
}

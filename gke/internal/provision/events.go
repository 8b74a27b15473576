package provision

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"

	"github.com/gpudirect/gpudirect/internal/facts"
)

// repeatAfter is well inside the hour for which an API server keeps an event.
const repeatAfter = 30 * time.Minute

// jobEventRecorder records each event once for a job, and not for each of its pods. An event costs the API server as
// much as lifting a gate, and the recorder keeps every one in memory for minutes.
type jobEventRecorder struct {
	events events.EventRecorder

	mu       sync.Mutex
	recorded *cache.LRUExpireCache
	// eventLimits bound each reason's events, since thousands of bare pods are as many jobs.
	eventLimits map[string]*rate.Limiter
}

type podEvent struct {
	kind, reason string
	// action tells apart events of one reason. The recorder merges events by it, and keeps the first one's text.
	action  string
	message string
}

func newJobEventRecorder(recorder events.EventRecorder) *jobEventRecorder {
	return &jobEventRecorder{events: recorder, recorded: cache.NewLRUExpireCache(20_000), eventLimits: map[string]*rate.Limiter{}}
}

// record puts the event on the pod's controller, or on a pod that has none. It returns when to record it for this pod
// again, which is never if another pod of the job has had it.
func (r *jobEventRecorder) record(pod metav1.Object, pool string, e podEvent) (again time.Duration) {
	self := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.GetNamespace(), Name: pod.GetName(), UID: pod.GetUID()}
	regarding := self
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		regarding = &corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: self.Namespace, Name: owner.Name, UID: owner.UID}
	}
	key := fmt.Sprintln(self.Namespace, cmp.Or(facts.JobOf(pod).Key, string(regarding.UID)), pool, e.reason, e.action)

	r.mu.Lock()
	defer r.mu.Unlock()
	if _, found := r.recorded.Get(key); found {
		return 0
	}
	if r.eventLimits[e.reason] == nil {
		r.eventLimits[e.reason] = rate.NewLimiter(2, 100)
	}
	if !r.eventLimits[e.reason].Allow() {
		return time.Minute
	}
	r.recorded.Add(key, true, repeatAfter-time.Second)
	r.events.Eventf(regarding, nil, e.kind, e.reason, e.action, "%.1000s", e.message)
	return repeatAfter
}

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

// announcer gives each piece of news once to a job, and not to each of its pods. An event costs the API server as
// much as lifting a gate, and the recorder keeps every one in memory for minutes.
type announcer struct {
	events events.EventRecorder

	mu   sync.Mutex
	told *cache.LRUExpireCache
	// eventLimits bound each reason's events, since thousands of bare pods are as many jobs.
	eventLimits map[string]*rate.Limiter
}

// news is an event about a pod.
type news struct {
	kind, reason string
	// topic tells apart news of one reason. The recorder merges events by it, and keeps the first one's text.
	topic   string
	message string
}

func newAnnouncer(recorder events.EventRecorder) *announcer {
	return &announcer{events: recorder, told: cache.NewLRUExpireCache(20_000), eventLimits: map[string]*rate.Limiter{}}
}

// tell puts the event on the pod's controller, or on a pod that has none. It returns when to tell this pod again,
// which is never if another speaks for its job.
func (a *announcer) tell(pod metav1.Object, pool string, n news) (again time.Duration) {
	self := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.GetNamespace(), Name: pod.GetName(), UID: pod.GetUID()}
	regarding := self
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		regarding = &corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: self.Namespace, Name: owner.Name, UID: owner.UID}
	}
	key := fmt.Sprintln(self.Namespace, cmp.Or(facts.JobOf(pod).Key, string(regarding.UID)), pool, n.reason, n.topic)

	a.mu.Lock()
	defer a.mu.Unlock()
	if _, told := a.told.Get(key); told {
		return 0
	}
	if a.eventLimits[n.reason] == nil {
		a.eventLimits[n.reason] = rate.NewLimiter(2, 100)
	}
	if !a.eventLimits[n.reason].Allow() {
		return time.Minute
	}
	a.told.Add(key, true, repeatAfter-time.Second)
	a.events.Eventf(regarding, nil, n.kind, n.reason, n.topic, "%.1000s", n.message)
	return repeatAfter
}

// Package events takes findings to the objects that users describe. An event's name comes from its object and its
// reason, so every replica can try to create it, and the API server keeps one.
package events

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
)

const (
	// maxWaiting events take about 2 MiB.
	maxWaiting = 1000
	// The last maxRemembered events are not tried again for a while. That is well within the hour for which an API
	// server keeps one, so a finding that lasts is soon reported again once its event has expired.
	maxRemembered = 4096
	rememberFor   = 5 * time.Minute

	workers    = 2
	maxRetries = 5
	firstRetry = 200 * time.Millisecond
	// maxNote is the API server's limit in bytes.
	maxNote = 1024
)

// Report is what was found about one pod.
type Report struct {
	Namespace string
	Pod       *facts.Pod
	Findings  []finding.Finding
	// Audited findings are about what would have happened, and do not stand in for those about what then does.
	Audited  bool
	Admitted bool
}

// key is what makes two events the same.
type key struct {
	regarding corev1.ObjectReference
	code      finding.Code
	// byTopic makes the event's reason the code's topic.
	byTopic bool
	audited bool
}

type content struct {
	note string
	// leaders names the StatefulSet of a LeaderWorkerSet's leaders.
	leaders string
	// awaitsPod is set for a pod that has no controller, and is about to be stored.
	awaitsPod bool
}

// Reporter creates events in the background, in bounded memory.
type Reporter struct {
	client   client.Client
	instance string
	dropped  prometheus.Counter
	queue    workqueue.TypedRateLimitingInterface[key]
	// sent holds the time of each key.
	sent *lru.Cache

	mu      sync.Mutex
	waiting map[key]content
}

// New returns a reporter that creates nothing until it runs.
func New(live client.Client, registry prometheus.Registerer) *Reporter {
	host, _ := os.Hostname() // It only says which replica spoke.
	return &Reporter{
		client: live, instance: "gpudirect-" + host, sent: lru.New(maxRemembered), waiting: map[key]content{},
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[key](firstRetry, time.Minute)),
		dropped: promauto.With(registry).NewCounter(prometheus.CounterOpts{
			Name: "gpudirect_events_dropped_total",
			Help: "Events about findings that were given up, because too many were waiting or the API server kept failing.",
		}),
	}
}

// Report queues an event for each code that is worth one. It never waits.
func (r *Reporter) Report(report Report) {
	pod := report.Pod.ObjectMeta()
	subject := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: report.Namespace, Name: report.Pod.Name()}
	if owner := facts.JobOf(pod).Owner; owner.UID != "" {
		subject = referTo(report.Namespace, owner)
	}
	c := content{leaders: pod.Labels[facts.LeaderWorkerSetLabel], awaitsPod: subject.UID == "" && report.Admitted && facts.Meta(report.Pod).Name != ""}
	for _, f := range report.Findings {
		if f.Code.IsInformative() {
			continue
		}
		r.add(key{regarding: subject, code: f.Code, audited: report.Audited}, c, report.Findings)
		// Alerts may go by these reasons, which the first release gave to events on the pod's controller.
		if topic := f.Code.Topic(); topic != "" && string(topic) != string(f.Code) && report.Admitted && !report.Audited {
			if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
				r.add(key{regarding: referTo(report.Namespace, *controller), code: f.Code, byTopic: true}, content{}, report.Findings)
			}
		}
	}
}

func (r *Reporter) add(k key, c content, findings []finding.Finding) {
	// Nothing has validated the pod yet, and these strings are kept.
	o := k.regarding
	if max(len(o.APIVersion), len(o.Kind), len(o.Name), len(o.UID), len(c.leaders)) > validation.DNS1123SubdomainMaxLength {
		return
	}
	if at, ok := r.sent.Get(k); ok && time.Since(at.(time.Time)) < rememberFor {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch _, isWaiting := r.waiting[k]; {
	case isWaiting:
	case len(r.waiting) >= maxWaiting:
		r.dropped.Inc()
	default:
		c.note = noteOf(k.code, findings)
		r.waiting[k] = c
		r.queue.Add(k)
	}
}

// noteOf joins the messages that have one code.
func noteOf(code finding.Code, findings []finding.Finding) string {
	var messages []string
	for _, f := range findings {
		if f.Code == code {
			messages = append(messages, f.Message())
		}
	}
	note := strings.Join(messages, ". ")
	if len(note) > maxNote {
		note = note[:maxNote-len("...")] + "..."
	}
	return strings.ToValidUTF8(note, "")
}

// Run creates the events until ctx is done.
func (r *Reporter) Run(ctx context.Context) {
	context.AfterFunc(ctx, r.queue.ShutDown)
	var working sync.WaitGroup
	for range workers {
		working.Go(func() {
			for k, stopped := r.queue.Get(); !stopped; k, stopped = r.queue.Get() {
				r.process(ctx, k)
			}
		})
	}
	working.Wait()
}

func (r *Reporter) process(ctx context.Context, k key) {
	defer r.queue.Done(k)
	r.mu.Lock()
	c := r.waiting[k]
	r.mu.Unlock()
	isLastTry := r.queue.NumRequeues(k) >= maxRetries
	switch err := r.send(ctx, k, c, isLastTry); {
	case ctx.Err() != nil:
	case err != nil && !isLastTry:
		r.queue.AddRateLimited(k)
		return
	case err != nil:
		r.dropped.Inc()
		log.FromContext(ctx).Error(err, "Could not create an event", "namespace", k.regarding.Namespace, "reason", k.code)
	case !c.awaitsPod: // The next pod of that name is another pod.
		r.sent.Add(k, time.Now())
	}
	r.queue.Forget(k)
	r.mu.Lock()
	delete(r.waiting, k)
	r.mu.Unlock()
}

func (r *Reporter) send(ctx context.Context, k key, c content, isLastTry bool) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if c.awaitsPod {
		// `kubectl describe` shows only the events that have the object's UID. A later webhook may have refused the pod.
		uid, err := podUID(ctx, r.client, k.regarding)
		if k.regarding.UID = uid; err != nil && !isLastTry {
			return err
		}
	}
	if err := r.create(ctx, k, c.note); err != nil || k.byTopic {
		return err
	}
	origin, err := originOf(ctx, r.client, k.regarding, c.leaders)
	if err != nil || origin == k.regarding {
		return err
	}
	k.regarding = origin
	return r.create(ctx, k, c.note)
}

func (r *Reporter) create(ctx context.Context, k key, note string) error {
	identity := sha256.Sum256(fmt.Append(nil, k.regarding.UID, "/", k.regarding.Name, "/", k.code, k.byTopic, k.audited))
	event := &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: k.regarding.Namespace, Name: fmt.Sprintf("gpudirect.%x", identity[:16])},
		EventTime:  metav1.NowMicro(), ReportingController: "gpudirect", ReportingInstance: r.instance,
		Regarding: k.regarding, Type: corev1.EventTypeWarning, Action: "Wire", Reason: string(k.code), Note: note,
	}
	if k.byTopic {
		event.Reason = string(k.code.Topic())
	}
	if k.audited {
		event.Action = "Audit"
	}
	if k.code == finding.WouldBeWired {
		event.Type = corev1.EventTypeNormal
	}
	return client.IgnoreAlreadyExists(r.client.Create(ctx, event))
}

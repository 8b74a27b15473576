package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/internal/list"
)

const (
	// failedScaleUp is the reason of the autoscaler's event on a pod for which it got no node.
	failedScaleUp = "FailedScaleUp"
	// failureLifetime is how long a failure is shown once the autoscaler has stopped trying.
	failureLifetime = time.Hour
	// maxPodReads bounds one run, since a failure puts an event on every pod of a job.
	maxPodReads = 50
)

var autoscalerStatus = client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-status"}

// scaleUpController reports that GKE's autoscaler fails to get a pool's nodes. A pool at zero nodes meets stockouts,
// quotas and policies only then. It reads two sources, since neither's form is documented in full.
type scaleUpController struct {
	// cache has the pools, the autoscaler's status, and the events of failedScaleUp.
	cache  client.Reader
	live   client.Client
	resync time.Duration
	// poolOfPod holds pools' names by pod UID, since an event names no pool.
	poolOfPod *cache.LRUExpireCache
	// lastResolved holds, by pool, the time of the last failure that a node ended. Its event can outlast that node.
	lastResolved map[string]time.Time
}

type scaleUpFailure struct {
	cause string
	at    time.Time
}

func newScaleUpController(reader client.Reader, live client.Client, resync time.Duration) *scaleUpController {
	return &scaleUpController{cache: reader, live: live, resync: resync, poolOfPod: cache.NewLRUExpireCache(20_000), lastResolved: map[string]time.Time{}}
}

// trimEvent keeps what was said, of which pod, and when it was last said.
func trimEvent(object any) (any, error) {
	e, ok := object.(*corev1.Event)
	if !ok {
		return object, nil
	}
	return &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: e.Namespace, Name: e.Name, ResourceVersion: e.ResourceVersion},
		InvolvedObject: corev1.ObjectReference{Kind: e.InvolvedObject.Kind, Name: e.InvolvedObject.Name, UID: e.InvolvedObject.UID},
		Message:        e.Message, LastTimestamp: metav1.NewTime(kube.LastSeen(e)),
	}, nil
}

func (c *scaleUpController) setup(mgr manager.Manager) error {
	soon := enqueueDebounced(poll.after(0, c.resync))
	return builder.ControllerManagedBy(mgr).Named("scale-up").
		Watches(&corev1.Event{}, soon).Watches(&corev1.ConfigMap{}, soon).Watches(&v1alpha1.GPUPool{}, soon).
		Complete(c)
}

func (c *scaleUpController) Reconcile(ctx context.Context, _ reconcile.Request) (result reconcile.Result, _ error) {
	var all v1alpha1.GPUPoolList
	if err := c.cache.List(ctx, &all); err != nil {
		return result, err
	}
	pools := list.Filter(all.Items, func(pool v1alpha1.GPUPool) bool { return pool.Status.NodePool != nil || scaleUpCondition(&pool) != nil })
	if len(pools) == 0 {
		return result, nil
	}
	byPool, hasMore, eventsErr := c.readEvents(ctx)
	byGroup, statusErr := c.readBackoffs(ctx)
	failed := cmp.Or(eventsErr, statusErr)
	for i := range pools {
		pool := &pools[i]
		failure := byPool[pool.Name]
		for _, group := range cmp.Or(pool.Status.NodePool, &v1alpha1.NodePoolStatus{}).InstanceGroups {
			if backoff, found := byGroup[group]; found && (failure.cause == "" || backoff.at.After(failure.at)) {
				failure = backoff
			}
		}
		isFailing, err := c.update(ctx, pool, failure)
		failed, hasMore = cmp.Or(failed, err), hasMore || isFailing
	}
	// Nodes are not watched, so a pool that fails is polled for one.
	if hasMore && failed == nil {
		result.RequeueAfter = poll.after(time.Hour, c.resync)
	}
	return result, failed
}

func scaleUpCondition(pool *v1alpha1.GPUPool) *metav1.Condition {
	return meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ScaleUpFailedCondition)
}

// update is given the latest failure that the autoscaler still reports, if there is one.
func (c *scaleUpController) update(ctx context.Context, pool *v1alpha1.GPUPool, failure scaleUpFailure) (isFailing bool, _ error) {
	condition := scaleUpCondition(pool)
	switch {
	case pool.Status.NodePool == nil:
		condition = nil
	case failure.cause != "" && failure.at.Truncate(time.Second).After(c.lastResolved[pool.Name]):
		condition = failure.condition(pool)
	// An event is traced through its pod, which may be gone, so the last failure stands for a while.
	case condition != nil && time.Since(condition.LastTransitionTime.Time) > failureLifetime:
		condition = nil
	}
	if condition != nil {
		nodes, err := listNodes(ctx, c.live, facts.NodePoolName(pool.Name))
		if err != nil {
			return true, err
		}
		if slices.ContainsFunc(nodes, func(n metav1.PartialObjectMetadata) bool {
			return !n.CreationTimestamp.Before(&condition.LastTransitionTime)
		}) {
			c.lastResolved[pool.Name], condition = condition.LastTransitionTime.Time, nil
		}
	}
	if old := scaleUpCondition(pool); (old == nil) == (condition == nil) && (old == nil || old.Message == condition.Message) {
		return condition != nil, nil
	}
	return condition != nil, updateStatus(ctx, c.live, pool, func(status *v1alpha1.GPUPoolStatus) {
		if meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ScaleUpFailedCondition); condition != nil {
			status.Conditions = append(status.Conditions, *condition)
		}
	})
}

func (f scaleUpFailure) condition(pool *v1alpha1.GPUPool) *metav1.Condition {
	reason, fix := v1alpha1.StateScaleUpFailed, "see the pods' events, and the errors of the node pool's instance group in Compute Engine"
	if class := cloud.ScaleUpClass(f.cause); class != "" {
		reason, fix = string(class), remedies[class].fix
	}
	return &metav1.Condition{
		Type: v1alpha1.ScaleUpFailedCondition, Status: metav1.ConditionTrue, Reason: reason, ObservedGeneration: pool.Generation,
		LastTransitionTime: metav1.NewTime(f.at.Truncate(time.Second)),
		Message:            fmt.Sprintf("GKE's autoscaler failed to add a node at %s, with %.300q; %s", f.at.UTC().Format(time.RFC3339), f.cause, fix),
	}
}

// readEvents returns each pool's latest failure, and whether some events are left for the next run.
func (c *scaleUpController) readEvents(ctx context.Context) (byPool map[string]scaleUpFailure, hasMore bool, _ error) {
	var events corev1.EventList
	if err := c.cache.List(ctx, &events, client.UnsafeDisableDeepCopy); err != nil {
		return nil, false, err
	}
	slices.SortFunc(events.Items, func(a, b corev1.Event) int { return kube.LastSeen(&b).Compare(kube.LastSeen(&a)) })
	byPool, reads := map[string]scaleUpFailure{}, 0
	for i := range events.Items {
		e := &events.Items[i]
		if e.InvolvedObject.Kind != kube.PodKind.Kind || e.InvolvedObject.Name == "" || time.Since(kube.LastSeen(e)) > failureLifetime {
			continue
		}
		key := e.Namespace + "/" + e.InvolvedObject.Name + "/" + string(e.InvolvedObject.UID)
		name, known := c.poolOfPod.Get(key)
		if !known {
			if reads++; reads > maxPodReads {
				continue
			}
			pod := &corev1.Pod{}
			if err := c.live.Get(ctx, client.ObjectKey{Namespace: e.Namespace, Name: e.InvolvedObject.Name}, pod); client.IgnoreNotFound(err) != nil {
				return byPool, false, err
			}
			name = poolOf(pod)
			c.poolOfPod.Add(key, name, failureLifetime)
		}
		if _, found := byPool[name.(string)]; !found {
			byPool[name.(string)] = scaleUpFailure{causeIn(e.Message), kube.LastSeen(e)}
		}
	}
	return byPool, reads > maxPodReads, nil
}

// causeIn returns the cause alone from an event of the usual form, and any other whole.
func causeIn(message string) string {
	if _, cause, found := strings.Cut(message, " failed: "); found {
		message, _, _ = strings.Cut(cause, ". Pod is at risk")
	}
	return message
}

// readBackoffs returns the failures of the instance groups that the autoscaler is leaving alone for a while.
func (c *scaleUpController) readBackoffs(ctx context.Context) (map[string]scaleUpFailure, error) {
	var file corev1.ConfigMap
	if err := c.cache.Get(ctx, autoscalerStatus, &file); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	var status struct {
		NodeGroups []struct {
			Name    string
			ScaleUp struct {
				Status             string
				BackoffInfo        struct{ ErrorCode, ErrorMessage string }
				LastTransitionTime metav1.Time
			}
		}
	}
	// Older autoscalers write prose, which names no cause.
	_ = yaml.Unmarshal([]byte(file.Data["status"]), &status)
	byGroup := map[string]scaleUpFailure{}
	for _, group := range status.NodeGroups {
		if s := group.ScaleUp; s.Status == "Backoff" {
			cause := strings.Trim(s.BackoffInfo.ErrorCode+": "+s.BackoffInfo.ErrorMessage, ": ")
			byGroup[cloud.ResourceName(group.Name)] = scaleUpFailure{cmp.Or(cause, "no cause"), cmp.Or(s.LastTransitionTime.Time, file.CreationTimestamp.Time)}
		}
	}
	return byGroup, nil
}

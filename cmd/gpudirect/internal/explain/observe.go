package explain

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

// failedCreate is the reason that Kubernetes' controllers give when the API server refuses their pod.
const failedCreate = "FailedCreate"

// observation is what the cluster holds about an object.
type observation struct {
	object *unstructured.Unstructured
	state  objectState
	// owners control the object, the nearest first.
	owners []*unstructured.Unstructured
	pods   []corev1.Pod
	// podsErr is also among errs.
	podsErr error
	// events are the oldest first.
	events     []corev1.Event
	queued     []queuedWorkload
	jobChoices []v1alpha1.JobChoice
	errs       []error
}

// objectState is what most kinds of workload say in the same way.
type objectState struct {
	Spec struct {
		Completions *int `json:"completions"`
		Suspend     bool `json:"suspend"`
		RunPolicy   struct {
			Suspend bool `json:"suspend"`
		} `json:"runPolicy"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func (o *observation) isPod() bool {
	return o.object.GroupVersionKind().GroupKind() == schema.GroupKind{Kind: "Pod"}
}

// missingPods returns how many the controller has yet to create, of the number that run at one time.
func (o *observation) missingPods(atOnce int) int {
	inPhase := func(phase corev1.PodPhase) int {
		return len(list.Filter(o.pods, func(pod corev1.Pod) bool { return pod.Status.Phase == phase }))
	}
	wanted := atOnce
	if completions := o.state.Spec.Completions; completions != nil {
		wanted = min(atOnce+inPhase(corev1.PodSucceeded), *completions) // A Job runs more as others succeed.
	}
	return wanted - len(o.pods) + inPhase(corev1.PodFailed)
}

func (o *observation) isFinished() bool {
	return slices.ContainsFunc([]string{"Complete", "Completed", "Succeeded", "Failed"}, func(condition string) bool {
		return meta.IsStatusConditionTrue(o.state.Status.Conditions, condition)
	})
}

// observe reads each kind once, however many pods there are.
func observe(ctx context.Context, c *live.Connection, object *unstructured.Unstructured) *observation {
	o := &observation{object: object}
	// A kind that uses these fields otherwise is taken to be neither suspended nor finished.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &o.state)
	var ownersErr error
	o.owners, ownersErr = live.Owners(ctx, c, object)
	tree := newOwnerTree(c, object)
	namespace := client.InNamespace(object.GetNamespace())
	options := []client.ListOption{namespace}
	if o.isPod() {
		options = append(options, client.MatchingFields{metav1.ObjectNameField: object.GetName()})
	}
	pods := live.List(ctx, c, &corev1.PodList{}, func(pod *corev1.Pod) bool {
		pod.ManagedFields = nil
		return pod.UID == object.GetUID() || (!o.isPod() && tree.ownsAny(ctx, pod.OwnerReferences))
	}, options...)
	o.pods, o.podsErr = pods.Items, pods.Err
	relatedUIDs := map[types.UID]bool{}
	for _, pod := range o.pods {
		relatedUIDs[pod.UID] = true
	}
	for _, owner := range o.owners {
		relatedUIDs[owner.GetUID()] = true
	}
	isRelated := func(ref metav1.OwnerReference) bool {
		return relatedUIDs[ref.UID] || (!o.isPod() && tree.owns(ctx, ref))
	}

	codes := finding.Codes()
	events := live.List(ctx, c, &corev1.EventList{}, func(e *corev1.Event) bool {
		about := e.InvolvedObject
		isOfParent := e.Reason == failedCreate || slices.Contains(gateReasons, e.Reason) || codes[finding.Code(e.Reason)] != ""
		return relatedUIDs[about.UID] || (isOfParent && isRelated(metav1.OwnerReference{APIVersion: about.APIVersion, Kind: about.Kind, UID: about.UID}))
	}, namespace)
	o.events = events.Items
	slices.SortStableFunc(o.events, func(a, b corev1.Event) int { return kube.LastSeen(&a).Compare(kube.LastSeen(&b)) })
	o.errs = append(o.errs, ownersErr, pods.Err, events.Err, o.readQueued(ctx, c, isRelated), o.readJobChoices(ctx, c))
	// The kinds that could not be read may be those of other workloads.
	if len(o.pods) == 0 {
		o.errs = append(o.errs, tree.errs...)
	}
	return o
}

func (o *observation) readQueued(ctx context.Context, c client.Client, isRelated func(metav1.OwnerReference) bool) error {
	workloads := live.ListKind(ctx, c, schema.GroupKind{Group: kueue.Group, Kind: "Workload"}, func(w *unstructured.Unstructured) bool { return slices.ContainsFunc(w.GetOwnerReferences(), isRelated) },
		client.InNamespace(o.object.GetNamespace()))
	o.queued = make([]queuedWorkload, len(workloads.Items))
	for i, whole := range workloads.Items {
		workloads.Err = cmp.Or(workloads.Err, runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, &o.queued[i]))
	}
	return workloads.Err
}

// readJobChoices reads those that bind the newest pod's job. With no pod, the object itself may be the job.
func (o *observation) readJobChoices(ctx context.Context, c client.Reader) error {
	job := facts.Job{Key: string(o.object.GetUID())}
	if len(o.pods) > 0 {
		job = facts.JobOf(new(slices.MaxFunc(o.pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })))
	}
	if job.Key == "" {
		return nil
	}
	var record v1alpha1.JobWiring
	if err := c.Get(ctx, client.ObjectKey{Namespace: o.object.GetNamespace(), Name: job.ObjectName()}, &record); !kube.IsAbsent(err) {
		o.jobChoices = record.ChoicesOf(job.Attempt)
		return err
	}
	return nil
}

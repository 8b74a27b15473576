package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
)

// autoscalerReasons are those of the cluster autoscaler's events on a pod.
var autoscalerReasons = []string{"TriggeredScaleUp", "NotTriggerScaleUp", "FailedScaleUp"}

// queuedWorkload is what is read of a Kueue Workload, in v1beta1 or v1beta2.
type queuedWorkload struct {
	Spec struct {
		Active    *bool  `json:"active"`
		QueueName string `json:"queueName"`
		PodSets   []struct {
			Count int `json:"count"`
		} `json:"podSets"`
	} `json:"spec"`
	Status struct {
		Conditions      []metav1.Condition `json:"conditions"`
		AdmissionChecks []struct {
			Name    string `json:"name"`
			State   string `json:"state"`
			Message string `json:"message"`
		} `json:"admissionChecks"`
	} `json:"status"`
}

func (e *explainer) findWaits(observed *observation) {
	if observed.isFinished() {
		return
	}
	for _, w := range observed.queued {
		e.waitInQueue(w)
	}
	isQueued := len(e.Waits) > 0
	eventsOf := map[types.UID][]corev1.Event{}
	for _, event := range observed.events {
		eventsOf[event.InvolvedObject.UID] = append(eventsOf[event.InvolvedObject.UID], event)
	}
	for i := range observed.pods {
		if pod := &observed.pods[i]; isActive(pod) {
			for _, w := range e.waitsOf(pod, eventsOf[pod.UID], observed.events, isQueued) {
				e.addWait(w)
			}
		}
	}
	atOnce, queue := 0, ""
	for _, t := range e.source.Pods {
		atOnce, queue = atOnce+int(t.Count()), cmp.Or(queue, t.Queue())
	}
	missing := observed.missingPods(atOnce)
	isSuspended := observed.state.Spec.Suspend || observed.state.Spec.RunPolicy.Suspend
	refusal, wasRefused := newestEvent(observed.events, func(event corev1.Event) bool { return event.Reason == failedCreate })
	switch {
	case observed.isPod() || observed.podsErr != nil || isQueued || missing <= 0:
	case isSuspended && queue != "":
		e.addWait(Wait{For: ForQueue, Name: queue, Pods: missing, Details: []Detail{{"status", "the workload is suspended, and no pending Workload of Kueue's was seen"}}})
	case isSuspended:
		e.addWait(Wait{For: ForResume, Pods: missing, Details: []Detail{{"status", "the workload is suspended"}}, Fix: "set its suspend field to false"})
	case wasRefused:
		w := Wait{For: ForAdmission, Pods: missing, Details: []Detail{{"last try", refusal.Message}}, Fix: "correct what that names, and the controller tries again by itself"}
		if f, found := list.Find(e.report.Findings, func(f *Finding) bool {
			return f.Severity == finding.Refusal && strings.Contains(refusal.Message, f.Cause)
		}); found {
			w.Details, w.Fix = []Detail{{"last try", "the webhook refused the pod for " + string(f.Code)}}, ""
		}
		e.addWait(w)
	}
}

// addWait joins waits for the same thing. The scheduler's counts differ from pod to pod, so the first message is kept.
func (e *explainer) addWait(w Wait) {
	same, found := list.Find(e.Waits, func(other *Wait) bool {
		return other.For == w.For && other.Name == w.Name && other.machine == w.machine
	})
	if !found {
		same = &Wait{For: w.For, Name: w.Name, Fix: w.Fix, machine: w.machine}
		e.Waits = append(e.Waits, same)
	}
	same.Pods += w.Pods
	for _, d := range w.Details {
		if d.Message != "" && !slices.ContainsFunc(same.Details, func(other Detail) bool { return other.From == d.From }) {
			same.Details = append(same.Details, d)
		}
	}
}

func (e *explainer) waitInQueue(q queuedWorkload) {
	conditions := q.Status.Conditions
	if meta.IsStatusConditionTrue(conditions, "Admitted") || meta.IsStatusConditionTrue(conditions, "Finished") {
		return
	}
	w := Wait{For: ForQueue, Name: q.Spec.QueueName}
	for _, set := range q.Spec.PodSets {
		w.Pods += set.Count
	}
	if evicted := meta.FindStatusCondition(conditions, "Evicted"); evicted != nil && evicted.Status == metav1.ConditionTrue {
		w.Details = append(w.Details, Detail{"evicted", evicted.Message})
	}
	if quota := meta.FindStatusCondition(conditions, "QuotaReserved"); quota != nil {
		w.Details = append(w.Details, Detail{"Kueue", quota.Message})
	} else {
		w.Details = append(w.Details, Detail{"Kueue", "it has not yet tried to admit the Workload"})
	}
	for _, check := range q.Status.AdmissionChecks {
		if check.State != "Ready" && meta.IsStatusConditionTrue(conditions, "QuotaReserved") {
			w.Details = append(w.Details, Detail{"check " + check.Name, strings.TrimSuffix(check.State+": "+check.Message, ": ")})
		}
	}
	if q.Spec.Active != nil && !*q.Spec.Active {
		w.Fix = "the Workload is deactivated, so set its spec.active to true"
	}
	e.addWait(w)
}

// waitsOf is given the pod's events and the whole workload's, since the provisioner sends a job one event.
func (e *explainer) waitsOf(pod *corev1.Pod, events, workloadEvents []corev1.Event, isQueued bool) (waits []Wait) {
	pool := facts.Recorded(pod.Annotations, "pool")
	for _, gate := range pod.Spec.SchedulingGates {
		switch {
		case gate.Name == v1alpha1.ProvisioningGate:
			waits = append(waits, e.waitForPool(cmp.Or(pod.Labels[v1alpha1.WaitingForLabel], pool), workloadEvents))
		case !isQueued || !strings.HasPrefix(gate.Name, facts.KueuePrefix):
			waits = append(waits, Wait{For: ForGate, Name: gate.Name, Pods: 1, Fix: "the gate is not gpudirect's, so look at the controller that added it"})
		}
	}
	if len(pod.Spec.SchedulingGates) > 0 {
		return waits
	}
	if pod.Spec.NodeName != "" {
		return waitsToStart(pod, events)
	}
	w := Wait{For: ForNode, Name: pool, Pods: 1, machine: facts.Recorded(pod.Annotations, "machine")}
	if scheduled, found := list.Find(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }); found && scheduled.Reason != corev1.PodReasonSchedulingGated {
		w.Details = append(w.Details, Detail{"scheduler", scheduled.Message})
	}
	if event, found := newestEvent(events, func(event corev1.Event) bool { return slices.Contains(autoscalerReasons, event.Reason) }); found {
		w.Details = append(w.Details, Detail{"autoscaler", event.Message})
	}
	switch p, found := e.pool(pool); {
	case found && !v1alpha1.IsRoutineState(p.State().Reason):
		w.Details = append(w.Details, Detail{p.State().Reason, p.State().Message})
	case !found && pool != "" && e.Options.Cluster.Pools.Err == nil:
		w.Details = append(w.Details, Detail{"GPUPool " + pool, "it was deleted, so a node comes only if its node pool was retained"})
		w.Fix = "if none comes, delete the workload and create it again"
	}
	return []Wait{w}
}

func (e *explainer) pool(name string) (*v1alpha1.GPUPool, bool) {
	return list.Find(e.Options.Cluster.ClusterFacts.Pools, func(pool *v1alpha1.GPUPool) bool { return pool.Name == name })
}

// gateReasons are those of the provisioner's events that say why a gate stays.
var gateReasons = []string{facts.WaitingForPoolEvent, facts.PoolBlockedEvent, facts.PoolNotAllowedEvent}

func (e *explainer) waitForPool(name string, events []corev1.Event) Wait {
	const noProvisioner = "if this lasts, see with `gpudirect check` whether the provisioner runs. If it has been removed, run `gpudirect cleanup`"
	pool, exists := e.pool(name)
	stuck := func(why string) Wait {
		return Wait{For: ForGate, Name: v1alpha1.ProvisioningGate, Pods: 1, Details: []Detail{{"GPUPool " + name, why}}, Fix: noProvisioner}
	}
	w := Wait{For: ForPool, Name: name, Pods: 1}
	switch {
	case e.Options.Cluster.Pools.Err != nil:
		event, _ := newestEvent(events, func(event corev1.Event) bool {
			return slices.Contains(gateReasons, event.Reason)
		})
		w.Details, w.Fix = []Detail{{"provisioner", event.Message}}, fmt.Sprintf("ask an admin for `kubectl describe gpupool %s`", name)
	case !exists:
		return stuck("it does not exist")
	case pool.State().Reason == "":
		return stuck("it has no status")
	case pool.IsReady():
		return stuck("it is ready, and the gate has yet to be lifted")
	default:
		w.Details = []Detail{{pool.State().Reason, pool.State().Message}}
	}
	return w
}

// waitsToStart names the first container that is held up on a pod's node.
func waitsToStart(pod *corev1.Pod, events []corev1.Event) []Wait {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" && waiting.Reason != "ContainerCreating" {
			return []Wait{{For: ForContainer, Name: c.Name, Pods: 1, Details: []Detail{{waiting.Reason, cmp.Or(waiting.Message, "see its log")}}}}
		}
	}
	if pod.Status.Phase != corev1.PodPending {
		return nil
	}
	event, _ := newestEvent(events, func(event corev1.Event) bool { return event.Source.Component == "kubelet" })
	return []Wait{{For: ForContainer, Pods: 1, Details: []Detail{{"kubelet", event.Message}}}}
}

func newestEvent(events []corev1.Event, matches func(corev1.Event) bool) (corev1.Event, bool) {
	for _, event := range slices.Backward(events) {
		if matches(event) {
			return event, true
		}
	}
	return corev1.Event{}, false
}

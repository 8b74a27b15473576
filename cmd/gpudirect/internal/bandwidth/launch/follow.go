package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// Ending is why a pair's test is over.
type Ending string

// The endings.
const (
	// Exited means that the first pod has ended, or that either has failed.
	Exited Ending = "Exited"
	// SidecarFailed means that a pod's daemon keeps stopping.
	SidecarFailed Ending = "SidecarFailed"
	// Abandoned means that the time ran out, or that the pods cannot start or were taken away.
	Abandoned Ending = "Abandoned"
)

const (
	// maxRestarts of a sidecar take about half a minute.
	maxRestarts = 3
	// pullPatience allows for a registry's hiccup, and does not hold the GPUs for an image that is not there.
	pullPatience = 3 * time.Minute
	// runTimeout is twice the limit that pod.sh gives the ranks. Pods that run longer have not found each other.
	runTimeout = 10 * time.Minute
	// awaitingPods is not worth a line of progress unless a reason follows it.
	awaitingPods = "waiting for its pods to be created"
)

// Outcome is what became of one pair.
type Outcome struct {
	// Name is the Job's, and Nodes are those that were asked for or else those that the pods got.
	Name   string
	Nodes  []string
	Ending Ending
	// Reason says what the pair was last doing or waiting for.
	Reason string
	// Pods are as they were last seen, the first one first.
	Pods []corev1.Pod
	Logs []Log

	reasonSince time.Time
}

// Title names the pair for a reader.
func (o *Outcome) Title() string { return cmp.Or(strings.Join(o.Nodes, " + "), "The pair") }

// Log is one container's.
type Log struct {
	Pod, Node, Container string
	// HasResults is set for the one to which the ranks print.
	HasResults bool
	Text       string
	Err        error
}

// follow returns once every pair has ended.
func (r *running) follow(ctx context.Context) error {
	err := wait.PollUntilContextCancel(ctx, r.interval(), true, func(ctx context.Context) (bool, error) {
		open := list.Filter(r.outcomes, func(o *Outcome) bool { return o.Ending == "" })
		// The API server may be away for a while, and the test goes on without it.
		err := r.look(ctx, open)
		for _, o := range open {
			if err != nil && ctx.Err() == nil {
				r.say(o, "out of sight: "+err.Error())
			}
			if o.Ending == "" && time.Now().After(r.deadline) {
				o.Ending, o.Reason = Abandoned, fmt.Sprintf("after %s it was still %s", r.Timeout, o.Reason)
			}
			if o.Ending != "" {
				r.collect(ctx, o)
			}
		}
		return list.All(open, func(o *Outcome) bool { return o.Ending != "" }), nil
	})
	return cmp.Or(context.Cause(ctx), err)
}

func (r *running) look(ctx context.Context, open []*Outcome) error {
	// The Jobs come first, so that the pods are no older than a failure that a Job reports.
	var jobs batchv1.JobList
	jobsErr := r.List(ctx, &jobs, client.InNamespace(r.Namespace), client.MatchingLabels(r.labels()))
	pods, podsErr := r.pods(ctx)
	if err := errors.Join(jobsErr, podsErr); err != nil {
		return err
	}
	jobOf, podsOf := map[string]*batchv1.Job{}, map[string][]corev1.Pod{}
	for i, job := range jobs.Items {
		jobOf[job.Name] = &jobs.Items[i]
	}
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return cmp.Compare(indexOf(&a), indexOf(&b)) })
	// A queue that takes its quota back deletes the pods, and makes new ones later.
	for _, pod := range list.Filter(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil }) {
		podsOf[pod.Labels[batchv1.JobNameLabel]] = append(podsOf[pod.Labels[batchv1.JobNameLabel]], pod)
	}
	r.readWarnings(ctx)
	for _, o := range open {
		o.Pods = podsOf[o.Name]
		if len(o.Nodes) == 0 && len(o.Pods) == 2 && list.All(o.Pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" }) {
			o.Nodes = []string{o.Pods[0].Spec.NodeName, o.Pods[1].Spec.NodeName}
		}
		var state string
		o.Ending, state = o.judge(jobOf[o.Name], r.warnings)
		r.say(o, state)
	}
	return nil
}

func indexOf(pod *corev1.Pod) string { return pod.Annotations[batchv1.JobCompletionIndexAnnotation] }

// readWarnings looks seldom, and passes over an error, since events only add detail.
func (r *running) readWarnings(ctx context.Context) {
	if time.Since(r.warningsRead) < 10*time.Second {
		return
	}
	var events corev1.EventList
	_ = r.List(ctx, &events, client.InNamespace(r.Namespace), client.MatchingFields{"type": corev1.EventTypeWarning}, client.Limit(2000))
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	r.warnings, r.warningsRead = map[string]string{}, time.Now()
	for _, event := range events.Items {
		if strings.HasPrefix(event.Reason, "Failed") && event.Reason != "FailedScheduling" {
			r.warnings[event.InvolvedObject.Name] = ": " + event.Message
		}
	}
}

func (r *running) say(o *Outcome, state string) {
	if state == o.Reason {
		return
	}
	o.Reason, o.reasonSince = state, time.Now()
	if state != awaitingPods && o.Ending == "" {
		r.Progress(o.Title(), state)
	}
}

// judge returns the pair's ending, if it has one, and its state in words.
func (o *Outcome) judge(job *batchv1.Job, warnings map[string]string) (Ending, string) {
	for i := range o.Pods {
		switch pod := &o.Pods[i]; {
		case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
			return Abandoned, fmt.Sprintf("node %s stopped its pod: %s %s", pod.Spec.NodeName, pod.Status.Reason, pod.Status.Message)
		case pod.Status.Phase == corev1.PodFailed:
			return Exited, describeExit(pod)
		case pod.Status.Phase == corev1.PodSucceeded && indexOf(pod) == "0":
			return Exited, ""
		}
		for _, c := range o.Pods[i].Status.InitContainerStatuses {
			if c.RestartCount >= maxRestarts {
				return SidecarFailed, fmt.Sprintf("%s keeps stopping on node %s", c.Name, o.Pods[i].Spec.NodeName)
			}
		}
	}
	switch {
	case job == nil:
		return Abandoned, "its Job was deleted"
	case job.Status.Failed > 0:
		return Abandoned, "one of its pods was deleted or evicted"
	case isSuspended(job):
		return "", "waiting in queue " + job.Labels[facts.QueueLabel]
	case len(o.Pods) < 2:
		return "", awaitingPods + warnings[o.Name]
	}
	if reason := unpulled(o.Pods); reason != "" {
		return o.abandonAfter(pullPatience, "waiting, since "+reason, reason)
	}
	for i := range o.Pods {
		if pod := &o.Pods[i]; pod.Status.Phase == corev1.PodPending {
			return "", describeWait(pod) + warnings[pod.Name]
		}
	}
	return o.abandonAfter(runTimeout, "running", "its pods ran for "+runTimeout.String()+" with no result, as when a NetworkPolicy blocks TCP between them")
}

// abandonAfter returns the state until the pair has been in it for too long, and then the reason.
func (o *Outcome) abandonAfter(timeout time.Duration, state, reason string) (Ending, string) {
	if state == o.Reason && time.Since(o.reasonSince) > timeout {
		return Abandoned, reason
	}
	return "", state
}

func describeExit(pod *corev1.Pod) string {
	// A sidecar is stopped last, so its status says nothing. An init container's failure leaves the test's with none.
	for _, c := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		if ended := c.State.Terminated; ended != nil && ended.ExitCode != 0 {
			return strings.TrimSpace(fmt.Sprintf("%s on node %s exited with status %d (%s) %s", c.Name, pod.Spec.NodeName, ended.ExitCode, ended.Reason, ended.Message))
		}
	}
	return "the pod on node " + pod.Spec.NodeName + " failed"
}

func unpulled(pods []corev1.Pod) string {
	for _, pod := range pods {
		for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if w := c.State.Waiting; w != nil && slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName"}, w.Reason) {
				return fmt.Sprintf("node %s cannot pull %s", pod.Spec.NodeName, c.Image)
			}
		}
	}
	return ""
}

func describeWait(pod *corev1.Pod) string {
	switch {
	case pod.Labels[v1alpha1.WaitingForLabel] != "":
		return "waiting for GPUPool " + pod.Labels[v1alpha1.WaitingForLabel] + " to be built"
	case len(pod.Spec.SchedulingGates) > 0:
		return "waiting behind the gate " + pod.Spec.SchedulingGates[0].Name
	case pod.Spec.NodeName != "":
		return "starting"
	}
	if c, found := list.Find(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled && c.Message != "" }); found {
		return "waiting for a node: " + live.Abridge(c.Message)
	}
	return "waiting for a node"
}

// collect reads the logs, and then frees the pair's GPUs without waiting for the other pairs.
func (r *running) collect(ctx context.Context, o *Outcome) {
	for _, pod := range o.Pods {
		for _, c := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
			if c.State.Waiting != nil && c.RestartCount == 0 {
				continue
			}
			options := &corev1.PodLogOptions{Container: c.Name, Previous: c.RestartCount > 0, LimitBytes: new(int64(nccl.MaxBytes))}
			log := Log{Pod: pod.Name, Node: pod.Spec.NodeName, Container: c.Name, HasResults: c.Name == Container && indexOf(&pod) == "0"}
			// The run has cost too much to lose to one failed request.
			_ = wait.ExponentialBackoffWithContext(ctx, wait.Backoff{Duration: time.Second, Factor: 2, Steps: 3}, func(ctx context.Context) (bool, error) {
				text, err := r.Core.Pods(r.Namespace).GetLogs(pod.Name, options).Do(ctx).Raw()
				if log.Err = err; err == nil {
					log.Text = string(text)
				}
				return err == nil || !log.HasResults, nil
			})
			o.Logs = append(o.Logs, log)
		}
	}
	_ = r.delete(ctx, &batchv1.Job{ObjectMeta: r.meta(o.Name)}) // The cleanup tries again.
}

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

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// awaitOutcomes returns once every pair has ended.
func (r *activeRound) awaitOutcomes(ctx context.Context) error {
	err := wait.PollUntilContextCancel(ctx, r.pollInterval(), true, func(ctx context.Context) (bool, error) {
		open := list.Filter(r.outcomes, func(o *Outcome) bool { return o.Termination == "" })
		// The API server may be away for a while, and the test goes on without it.
		err := r.poll(ctx, open)
		for _, o := range open {
			if err != nil && ctx.Err() == nil {
				r.reportState(o, "out of sight: "+err.Error())
			}
			if o.Termination == "" && time.Now().After(r.deadline) {
				o.Termination, o.Reason = Abandoned, fmt.Sprintf("after %s it was still %s", r.Timeout, o.Reason)
			}
			if o.Termination != "" {
				r.collectLogs(ctx, o)
			}
		}
		return list.All(open, func(o *Outcome) bool { return o.Termination != "" }), nil
	})
	return cmp.Or(context.Cause(ctx), err)
}

func (r *activeRound) poll(ctx context.Context, open []*Outcome) error {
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
		o.Termination, state = o.state(jobOf[o.Name], r.warnings)
		r.reportState(o, state)
	}
	return nil
}

func indexOf(pod *corev1.Pod) string { return pod.Annotations[batchv1.JobCompletionIndexAnnotation] }

// readWarnings looks seldom, and passes over an error, since events only add detail.
func (r *activeRound) readWarnings(ctx context.Context) {
	if time.Since(r.warningsReadAt) < 10*time.Second {
		return
	}
	var events corev1.EventList
	_ = r.List(ctx, &events, client.InNamespace(r.Namespace), client.MatchingFields{"type": corev1.EventTypeWarning}, client.Limit(2000))
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	r.warnings, r.warningsReadAt = map[string]string{}, time.Now()
	for _, event := range events.Items {
		if strings.HasPrefix(event.Reason, "Failed") && event.Reason != "FailedScheduling" {
			r.warnings[event.InvolvedObject.Name] = ": " + event.Message
		}
	}
}

func (r *activeRound) reportState(o *Outcome, state string) {
	if state == o.Reason {
		return
	}
	o.Reason, o.reasonSince = state, time.Now()
	if state != awaitingPods && o.Termination == "" {
		r.Progress(o.Title(), state)
	}
}

// collectLogs reads the logs, and then frees the pair's GPUs without waiting for the other pairs.
func (r *activeRound) collectLogs(ctx context.Context, o *Outcome) {
	for _, pod := range o.Pods {
		for _, c := range facts.StartedContainers(&pod) {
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
	_ = r.delete(ctx, &batchv1.Job{ObjectMeta: r.objectMeta(o.Name)}) // The cleanup tries again.
}

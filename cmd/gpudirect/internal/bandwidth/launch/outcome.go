package launch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// Termination is why a pair's test is over.
type Termination string

// The terminations.
const (
	// Exited means that the first pod has ended, or that either has failed.
	Exited Termination = "Exited"
	// SidecarFailed means that a pod's daemon keeps stopping.
	SidecarFailed Termination = "SidecarFailed"
	// Abandoned means that the time ran out, or that the pods cannot start or were taken away.
	Abandoned Termination = "Abandoned"
)

const (
	// maxRestarts of a sidecar take about half a minute.
	maxRestarts = 3
	// pullTimeout allows for a registry's hiccup, and does not hold the GPUs for an image that is not there.
	pullTimeout = 3 * time.Minute
	// runTimeout is twice the limit that pod.sh gives the ranks. Pods that run longer have not found each other.
	runTimeout = 10 * time.Minute
	// awaitingPods is not worth a line of progress unless a reason follows it.
	awaitingPods = "waiting for its pods to be created"
)

// Outcome is what became of one pair.
type Outcome struct {
	// Name is the Job's, and Nodes are those that were asked for or else those that the pods got.
	Name        string
	Nodes       []string
	Termination Termination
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

// IsOfTest is false for the log of a container that wiring added.
func (l Log) IsOfTest() bool { return l.Container == Container }

// state returns the pair's termination, if it has one, and its state in words.
func (o *Outcome) state(job *batchv1.Job, warnings map[string]string) (Termination, string) {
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
	if reason := describePullFailure(o.Pods); reason != "" {
		return o.abandonAfter(pullTimeout, "waiting, since "+reason, reason)
	}
	for i := range o.Pods {
		if pod := &o.Pods[i]; pod.Status.Phase == corev1.PodPending {
			return "", describeWait(pod) + warnings[pod.Name]
		}
	}
	return o.abandonAfter(runTimeout, "running", "its pods ran for "+runTimeout.String()+" with no result, as when a NetworkPolicy blocks TCP between them")
}

// abandonAfter returns the state until the pair has been in it for too long, and then the reason.
func (o *Outcome) abandonAfter(timeout time.Duration, state, reason string) (Termination, string) {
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

func describePullFailure(pods []corev1.Pod) string {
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
		return "waiting for a node: " + live.ShortenSchedulerMessage(c.Message)
	}
	return "waiting for a node"
}

package sim

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// runTime is how long a container that ends takes to. Start times are kept in whole seconds.
const runTime = 2 * time.Second

// runPods moves each scheduled pod one step on, as its kubelet would. No container really runs.
func (s *Simulation) runPods(ctx context.Context) error {
	pods, err := s.Pods(ctx)
	errs := []error{err}
	for i := range pods {
		switch pod := &pods[i]; {
		case pod.Spec.NodeName == "":
		case isBandwidthTest(pod) && pod.DeletionTimestamp == nil && (pod.Status.Phase == corev1.PodPending || pod.Status.Phase == corev1.PodRunning):
			errs = append(errs, s.runBandwidthTest(ctx, pod))
		case pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil:
			errs = append(errs, s.advertise(ctx, pod.Spec.NodeName), s.setPhase(ctx, pod, corev1.PodRunning))
		case pod.Status.Phase == corev1.PodRunning && ends(pod) && time.Since(pod.Status.StartTime.Time) > runTime:
			errs = append(errs, s.setPhase(ctx, pod, corev1.PodSucceeded))
		case pod.DeletionTimestamp != nil && (pod.Status.Phase == corev1.PodPending || pod.Status.Phase == corev1.PodRunning):
			errs = append(errs, s.setPhase(ctx, pod, corev1.PodFailed))
		case pod.DeletionTimestamp != nil && *pod.DeletionGracePeriodSeconds > 0:
			errs = append(errs, s.Delete(ctx, pod.DeepCopy(), client.GracePeriodSeconds(0)))
		}
	}
	return errors.Join(errs...)
}

// ContainerID returns the ID that the kubelet gives, or will give, to a container of the pod.
func ContainerID(pod *corev1.Pod, name string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(string(pod.UID)+name)))
}

// Pods returns every pod, from the cache. They must not be changed.
func (s *Simulation) Pods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := s.cache.List(ctx, &pods, client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

// ends reports whether the pod would finish. GPUDirect's daemon never exits, so only a native sidecar lets it.
func ends(pod *corev1.Pod) bool {
	blocks := func(c corev1.Container) bool {
		return strings.Contains(c.Image, "tcpgpudmarxd") && (c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways)
	}
	return pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && !slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), blocks)
}

func (s *Simulation) setPhase(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase) error {
	return s.Status().Update(ctx, s.inPhase(pod, phase))
}

// inPhase returns a copy of the pod with the status that it then has.
func (s *Simulation) inPhase(pod *corev1.Pod, phase corev1.PodPhase) *corev1.Pod {
	pod, now, running := pod.DeepCopy(), metav1.Now(), phase == corev1.PodRunning
	if pod.Status.StartTime == nil {
		pod.Status.StartTime = &now
	}
	// These are from a range that is set aside for tests.
	if pod.Status.PodIP == "" && s.podIPs != nil {
		*s.podIPs++
		pod.Status.PodIP = fmt.Sprintf("198.18.%d.%d", *s.podIPs/250, *s.podIPs%250+1)
	}
	statuses := func(containers []corev1.Container, init bool) (list []corev1.ContainerStatus) {
		for _, c := range containers {
			status := corev1.ContainerStatus{Name: c.Name, Image: c.Image, ContainerID: "containerd://" + ContainerID(pod, c.Name)}
			if running && (!init || c.RestartPolicy != nil) {
				status.Ready, status.Started, status.State.Running = true, new(true), &corev1.ContainerStateRunning{StartedAt: now}
			} else {
				status.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: *pod.Status.StartTime, FinishedAt: now}
			}
			list = append(list, status)
		}
		return list
	}
	ready := corev1.ConditionFalse
	if running {
		ready = corev1.ConditionTrue
	}
	pod.Status.Phase = phase
	pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses = statuses(pod.Spec.InitContainers, true), statuses(pod.Spec.Containers, false)
	pod.Status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: *pod.Status.StartTime},
		{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: *pod.Status.StartTime},
		{Type: corev1.ContainersReady, Status: ready, LastTransitionTime: now},
		{Type: corev1.PodReady, Status: ready, LastTransitionTime: now},
	}
	return pod
}

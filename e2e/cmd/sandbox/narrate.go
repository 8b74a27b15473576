package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/gke/emulator"
)

// narrate prints each change in the cluster and the cloud as it sees it, until the demo's Job is complete.
func narrate(ctx context.Context, s *sandbox.Sandbox, out io.Writer) error {
	start, said := time.Now(), map[string]string{}
	say := func(subject, format string, args ...any) {
		if state := fmt.Sprintf(format, args...); said[subject] != state {
			said[subject] = state
			fmt.Fprintf(out, "%5.1fs  %-30s %s\n", time.Since(start).Seconds(), subject, state)
		}
	}
	return sandbox.Await(ctx, "the Job", func(ctx context.Context) error {
		var job batchv1.Job
		var pool v1alpha1.GPUPool
		var nodes corev1.NodeList
		var pods corev1.PodList
		err := errors.Join(
			s.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "train"}, &job),
			s.Client.List(ctx, &pods, client.InNamespace("default")),
			s.Client.List(ctx, &nodes, client.MatchingLabels{corev1.LabelInstanceTypeStable: "a3-megagpu-8g"}),
			s.Client.Get(ctx, client.ObjectKey{Name: "mega"}, &pool),
		)
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			if len(pod.Spec.SchedulingGates) > 0 {
				say("Pod "+pod.Name, "wired, and held by the gate %s", pod.Spec.SchedulingGates[0].Name)
			}
		}
		if ready := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ReadyCondition); ready != nil && ready.Reason != "WaitingForPods" {
			say("GPUPool mega", "%s: %s", ready.Reason, ready.Message)
		}
		s.Cloud.With(func(state *emulator.State) {
			// The cluster has one VPC, subnet and node pool of its own. A count is shown once it is whole.
			for kind, count := range map[string]int{"VPCs": len(state.VPCs) - 1, "subnets": len(state.Subnets) - 1, "firewall rules": len(state.Firewalls)} {
				if count == len(pool.Status.Wiring.Networks) {
					say("Google Cloud's "+kind, "%d requested", count)
				}
			}
		})
		for _, node := range nodes.Items {
			say("Node "+node.Name, "added by the autoscaler")
		}
		for _, pod := range pods.Items {
			switch {
			case pod.Status.Phase != corev1.PodPending:
				say("Pod "+pod.Name, "%s on %s", pod.Status.Phase, pod.Spec.NodeName)
			case len(pod.Spec.SchedulingGates) == 0:
				say("Pod "+pod.Name, "released to the scheduler")
			}
		}
		if job.Status.CompletionTime == nil {
			return errors.New("it is not complete")
		}
		say("Job train", "complete")
		return nil
	})
}

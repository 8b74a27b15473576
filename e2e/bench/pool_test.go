//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/gke/emulator"
)

func awaitReason(b *testing.B, s *sandbox.Sandbox, pool *v1alpha1.GPUPool, reason string) {
	require.NoError(b, sandbox.Await(b.Context(), pool.Name+" to be "+reason, func(ctx context.Context) error {
		err := s.Client.Get(ctx, client.ObjectKeyFromObject(pool), pool)
		for _, c := range pool.Status.Conditions {
			if c.Type == v1alpha1.ReadyCondition && c.Reason == reason {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("its conditions are %v", pool.Status.Conditions))
	}))
}

func BenchmarkPoolBuild(b *testing.B) {
	// A subnet waits for its VPC, and the node pool for the subnets.
	const operation, chain = 4 * time.Second, 3
	s := start(b, sandbox.Options{Cloud: emulator.Options{OperationTime: operation}})
	var took series
	for i := range 3 {
		pool := &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("mega-", i)}, Spec: v1alpha1.GPUPoolSpec{MachineType: "a3-mega", Zone: "us-central1-a", MaxNodes: 2}}
		require.NoError(b, s.Client.Create(b.Context(), pool))
		awaitReason(b, s, pool, "WaitingForPods")
		pod := small.pod()
		pod.Namespace, pod.Annotations[v1alpha1.PoolAnnotation], pod.Spec.SchedulerName = "default", pool.Name, "none"
		begun := time.Now()
		require.NoError(b, s.Client.Create(b.Context(), pod))
		awaitReason(b, s, pool, "Ready")
		took = append(took, time.Since(begun))
	}
	table("OPERATION s\tLONGEST CHAIN s\tFIRST POD TO READY s", fmt.Sprintf("%.0f\t%.0f\t%.1f", operation.Seconds(), chain*operation.Seconds(), took.median().Seconds()))
	goal(b, "The time to Ready as a multiple of the chain's", float64(took.median())/float64(chain*operation), 1.25)
}

// BenchmarkGateRelease compares the provisioner with a client that sends the same patches, with as many workers and no rate limit.
func BenchmarkGateRelease(b *testing.B) {
	const count = 2000
	s := start(b, sandbox.Options{})
	require.NoError(b, s.Hush(b.Context()))
	watcher, err := client.NewWithWatch(s.Config, client.Options{Scheme: s.Client.Scheme()})
	require.NoError(b, err)
	turn := 0
	// measure gates a job's pods behind a pool that cannot be built, and times release until the last gate is gone.
	measure := func(release func(*v1alpha1.GPUPool, []*corev1.Pod) (begun time.Time)) func() time.Duration {
		return func() time.Duration {
			turn++
			pool := &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pool-", turn)}, Spec: v1alpha1.GPUPoolSpec{MachineType: "g2-standard-24", Zone: "us-central1-a", MaxNodes: count}}
			s.Cloud.Intercept(func(method string) *emulator.Fault {
				if method != "container.clusters.get" {
					return nil
				}
				return emulator.PermissionDenied(method)
			})
			require.NoError(b, s.Client.Create(b.Context(), pool))
			awaitReason(b, s, pool, "PermissionDenied")
			pods := make([]*corev1.Pod, count)
			load(b, count, func(i int) error {
				pods[i] = small.pod()
				pods[i].Namespace, pods[i].Annotations = "default", map[string]string{v1alpha1.PoolAnnotation: pool.Name}
				pods[i].Spec.Containers[0].Resources.Limits["nvidia.com/gpu"] = resource.MustParse("2")
				return s.Client.Create(b.Context(), pods[i])
			})
			require.NotEmpty(b, pods[count-1].Spec.SchedulingGates)
			gated := &metav1.PartialObjectMetadataList{}
			gated.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("PodList"))
			selector := client.MatchingLabels{v1alpha1.WaitingForLabel: pool.Name}
			require.NoError(b, watcher.List(b.Context(), gated, selector))
			require.Len(b, gated.Items, count)
			changes, err := watcher.Watch(b.Context(), gated, selector, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: gated.ResourceVersion}})
			require.NoError(b, err)
			defer changes.Stop()
			done := make(chan time.Time, 1)
			go func() {
				for range count {
					if change := <-changes.ResultChan(); change.Type != watch.Deleted {
						break
					}
				}
				done <- time.Now()
			}()
			begun := release(pool, pods)
			took := (<-done).Sub(begun)
			require.NoError(b, watcher.List(b.Context(), gated, selector))
			require.Empty(b, gated.Items)
			return took
		}
	}
	lift := client.RawPatch(types.StrategicMergePatchType, fmt.Appendf(nil,
		`{"metadata":{"labels":{%q:null}},"spec":{"schedulingGates":[{"name":%q,"$patch":"delete"}]}}`, v1alpha1.WaitingForLabel, v1alpha1.ProvisioningGate))
	results := interleave(3,
		measure(func(_ *v1alpha1.GPUPool, pods []*corev1.Pod) time.Time {
			begun := time.Now()
			load(b, count, func(i int) error { return s.Client.Patch(b.Context(), pods[i], lift) })
			return begun
		}),
		measure(func(pool *v1alpha1.GPUPool, _ []*corev1.Pod) time.Time {
			s.Cloud.Intercept(nil)
			// Any change of annotation retries at once.
			require.NoError(b, s.Client.Patch(b.Context(), pool, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"retry": "now"}}}`))))
			awaitReason(b, s, pool, "Ready")
			return time.Now()
		}))
	table("RELEASED BY\tSECONDS FOR 2,000 PODS", fmt.Sprintf("bare patches\t%.1f", results[0].median().Seconds()), fmt.Sprintf("gpudirect\t%.1f", results[1].median().Seconds()))
	goal(b, "Release as a multiple of bare patches' time", results[1].over(results[0]), 1.5)
}

// BenchmarkGatedPodsMemory gates pods behind a pool that cannot be built, restarts the server so that it must read them
// all at once, and then releases them. Half are bare, and so each is a job of its own.
func BenchmarkGatedPodsMemory(b *testing.B) {
	const count, perJob = 5000, 250
	s := start(b, sandbox.Options{})
	s.Cloud.Intercept(func(method string) *emulator.Fault {
		if method != "container.nodePools.create" {
			return nil
		}
		return emulator.GPUQuota()
	})
	pool := &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: "mega"}, Spec: v1alpha1.GPUPoolSpec{MachineType: "a3-mega", Zone: "us-central1-a", MaxNodes: count}}
	pool.Spec.Provisioning = v1alpha1.ProvisioningEager
	require.NoError(b, s.Client.Create(b.Context(), pool))
	awaitReason(b, s, pool, v1alpha1.StateQuotaExceeded)
	// Only now, since the Networks need the simulation to find them Ready.
	require.NoError(b, s.Hush(b.Context()))
	load(b, count, func(i int) error {
		pod := small.pod()
		if pod.Namespace = "default"; i < count/2 {
			job := fmt.Sprint("job-", i/perJob)
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: job, UID: types.UID(job), Controller: new(true)}}
		}
		return s.Client.Create(b.Context(), pod)
	})
	awaitGated := func(want int) (peakMiB float64) {
		series := fmt.Sprintf("gpudirect_gated_pods{pool=%q} %d\n", pool.Name, want)
		require.Eventually(b, func() bool {
			scrape, _ := s.Server.Metrics(b.Context())
			return strings.Contains(scrape, series)
		}, 15*time.Minute, time.Second, series)
		return float64(memoryOf(b, s.Server.PID()).VmHWM) / (1 << 20)
	}
	gating := awaitGated(count)
	s.Server.Kill()
	require.NoError(b, s.Server.Start(b.Context()))
	restarting := awaitGated(count)
	s.Cloud.Intercept(nil)
	require.NoError(b, s.Client.Patch(b.Context(), pool, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"retry": "now"}}}`))))
	releasing := awaitGated(0)
	table("PEAK RESIDENT MiB, GATING\tRESTARTING\tRELEASING", fmt.Sprintf("%.0f\t%.0f\t%.0f", gating, restarting, releasing))
	goal(b, "Peak MiB with 5,000 gated pods", max(gating, releasing), 128)
}

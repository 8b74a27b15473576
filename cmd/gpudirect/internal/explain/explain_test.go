package explain

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/machineconfig"
)

func TestCompactRanges(t *testing.T) {
	for value, want := range map[string]string{
		"g,rdma-0,rdma-1,rdma-2": "g,rdma-[0-2]", "a1,a2": "a1,a2", "a1,a3,a4": "a1,a3,a4", "a01,a02,a03": "a01,a02,a03", "v1.0.15": "v1.0.15", "": "",
	} {
		assert.Equal(t, want, compactRanges(value))
	}
}

func TestAJobStillLacksPodsAfterSomeSucceed(t *testing.T) {
	var job observation
	for _, phase := range []corev1.PodPhase{corev1.PodSucceeded, corev1.PodSucceeded, corev1.PodFailed, corev1.PodRunning} {
		job.pods = append(job.pods, corev1.Pod{Status: corev1.PodStatus{Phase: phase}})
	}
	assert.Zero(t, job.missingPods(3), "without completions, no pod follows one that succeeded")
	for completions, missing := range map[int]int{3: 0, 4: 1, 10: 2} {
		job.state.Spec.Completions = &completions
		assert.Equal(t, missing, job.missingPods(3), completions)
	}
}

func TestShortenSchedulerMessage(t *testing.T) {
	lacks := func(names ...string) string {
		return "1 Insufficient networking.gke.io.networks/" + strings.Join(names, ", 1 Insufficient networking.gke.io.networks/")
	}
	assert.Equal(t, lacks("a")+" and other Networks, 1 Insufficient nvidia.com/gpu.",
		live.ShortenSchedulerMessage(lacks("a", "a.IP", "b", "b.IP")+", 1 Insufficient nvidia.com/gpu. no new claims to deallocate, preemption: 0/1 nodes are available: 1 No victims."))
	assert.Equal(t, lacks("a", "a.IP")+".", live.ShortenSchedulerMessage(lacks("a", "a.IP")+"."))
}

func TestParagraphsFitTheScreen(t *testing.T) {
	var out strings.Builder
	printer{&out, 12}.paragraph("  → ", "one two\nthree four")
	assert.Equal(t, "  → one two\n    three\n    four\n", out.String())
}

// BenchmarkObject shows that time is linear: its figure for each pod should not grow with the cluster.
func BenchmarkObject(b *testing.B) {
	for _, size := range []int{500, 5000} {
		b.Run(fmt.Sprint(size, " nodes and pods"), func(b *testing.B) {
			job := &batchv1.Job{TypeMeta: metav1.TypeMeta{APIVersion: "batch/v1", Kind: "Job"}, ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "a", UID: "job"}}
			job.Spec.Template.Annotations = map[string]string{v1alpha1.InjectKey: "auto", v1alpha1.InjectedAnnotation: "machine=a3-megagpu-8g,stack=tcpxo"}
			job.Spec.Template.Spec.Containers = []corev1.Container{{Name: "a", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}}}}
			cluster := fake.NewClientBuilder().WithScheme(live.Scheme()).WithObjects(job)
			for i := range size {
				name := fmt.Sprint("a-", i)
				pod := &corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}
				pod.Namespace, pod.Name, pod.UID, pod.OwnerReferences = "a", name, types.UID(name), []metav1.OwnerReference{*metav1.NewControllerRef(job, job.GroupVersionKind())}
				cluster.WithObjects(pod, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{machineconfig.AcceleratorLabel: "nvidia-h100-mega-80gb"}}},
					&corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name}, InvolvedObject: corev1.ObjectReference{UID: pod.UID}, Reason: "FailedScaleUp", Message: name})
			}
			object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(job)
			require.NoError(b, err)
			whole, connection := &unstructured.Unstructured{Object: object}, &live.Connection{Client: cluster.Build()}
			for b.Loop() {
				report, err := Object(b.Context(), whole, "", false, Options{Cluster: live.Read(b.Context(), connection)})
				require.NoError(b, err)
				require.Equal(b, size, report.Workloads[0].Waits[0].Pods)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/pod")
		})
	}
}

package launch

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
)

func TestNothingIsStartedThatCouldNeverExpire(t *testing.T) {
	created := 0
	suspendEveryJob := func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.CreateOption) error {
		if job, ok := object.(*batchv1.Job); ok {
			job.Spec.Suspend = new(true)
		}
		created++
		return c.Create(ctx, object, options...)
	}
	cluster := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{Create: suspendEveryJob}).Build()
	l := &Launcher{Connection: &live.Connection{Client: cluster}, Progress: func(string, string) {}}
	_, err := l.Run(t.Context(), Spec{Namespace: "team"}, [][]string{nil})
	assert.ErrorContains(t, err, "pass --queue")
	assert.Equal(t, 1, created)
	var jobs batchv1.JobList
	require.NoError(t, cluster.List(t.Context(), &jobs))
	assert.Empty(t, jobs.Items)
}

func TestAPairThatIsStuckFreesItsGPUs(t *testing.T) {
	running := corev1.PodStatus{Phase: corev1.PodRunning}
	pullFails := func(image string) corev1.PodStatus {
		return corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{{
			Image: image, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull"}},
		}}}
	}
	for _, c := range []struct {
		name          string
		before, after corev1.PodStatus
		elapsed       time.Duration
		want          Termination
	}{
		{"the ranks have time left", running, running, 6 * time.Minute, ""},
		{"the pods never find each other", running, running, 11 * time.Minute, Abandoned},
		{"an image is not there", pullFails("a"), pullFails("a"), 4 * time.Minute, Abandoned},
		{"two images each fail once", pullFails("a"), pullFails("b"), 4 * time.Minute, ""},
		{"a long start", corev1.PodStatus{Phase: corev1.PodPending}, running, 20 * time.Minute, ""},
	} {
		o := &Outcome{Pods: []corev1.Pod{{Status: c.before}, {Status: running}}}
		_, o.Reason = o.state(&batchv1.Job{}, nil)
		o.reasonSince, o.Pods[0].Status = time.Now().Add(-c.elapsed), c.after
		ending, _ := o.state(&batchv1.Job{}, nil)
		assert.Equal(t, c.want, ending, c.name)
	}
}

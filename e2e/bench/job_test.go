//go:build linux

package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
)

// size is a pod, named for about how large its review is when it has no controller.
type size struct {
	name      string
	variables int
	// pods is how many are in the Job whose reviews are captured.
	pods int32
}

var small, large, huge = size{"3KB", 5, 100}, size{"60KB", 375, 40}, size{"600KB", 3900, 4}

func (z size) pod() *corev1.Pod {
	pod := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{GenerateName: "train-", Labels: map[string]string{"app": "train"}, Annotations: map[string]string{v1alpha1.InjectKey: "tcpxo"}},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{
			Name: "trainer", Image: "trainer:1", Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}},
		}}},
	}
	for i := range z.variables {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprintf("TRAINING_OPTION_%04d", i), Value: strings.Repeat("v", 40)})
	}
	return pod
}

func (z size) job(pods int32) *batchv1.Job {
	pod := z.pod()
	return &batchv1.Job{ObjectMeta: metav1.ObjectMeta{GenerateName: "train-"}, Spec: batchv1.JobSpec{
		CompletionMode: new(batchv1.IndexedCompletion), Completions: &pods, Parallelism: &pods,
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec},
	}}
}

// job is a Job that the real controller has started.
type job struct {
	name string
	// firstCalls are the reviews of its pods, and secondCalls are those after GKE's webhook has changed each.
	firstCalls, secondCalls [][]byte
	// pod is one as the controller sent it, and pods is how many the job has had.
	pod  corev1.Pod
	pods int
}

// runJob returns once the Job controller has created every pod.
func (a *arena) runJob(namespace string, job *batchv1.Job) {
	job.Namespace = namespace
	require.NoError(a.b, a.Client.Create(a.b.Context(), job))
	require.NoError(a.b, sandbox.Await(a.b.Context(), "the Job's pods", func(ctx context.Context) error {
		err := a.Client.Get(ctx, client.ObjectKeyFromObject(job), job)
		if pods := job.Status.Active + job.Status.Succeeded; err == nil && pods < *job.Spec.Parallelism {
			return fmt.Errorf("it has %d", pods)
		}
		return err
	}))
}

// captureJob runs a Job, and keeps what the API server sends to gpudirect for it.
func (a *arena) captureJob(z size) *job {
	namespace := namespaceOf(ours, z)
	require.NoError(a.b, a.CreateNamespace(a.b.Context(), namespace, nil))
	a.register(capture, z, namespace)
	saved := func() []string {
		paths, err := filepath.Glob(filepath.Join(a.dir, z.name+"-*.review"))
		require.NoError(a.b, err)
		return paths
	}
	require.NoError(a.b, sandbox.Await(a.b.Context(), "a review", func(context.Context) error {
		_, err := a.dryRun(namespace, encode(a.b, z.pod()))
		if err == nil && len(saved()) == 0 {
			return errors.New("none has come")
		}
		return err
	}))
	probes, object := len(saved()), z.job(z.pods)
	a.runJob(namespace, object)

	j := &job{name: object.Name, pods: int(z.pods)}
	for _, path := range saved()[probes:] {
		review, err := os.ReadFile(path)
		require.NoError(a.b, err)
		if isWired(review) {
			j.secondCalls = append(j.secondCalls, review)
		} else {
			j.firstCalls = append(j.firstCalls, review)
		}
	}
	require.GreaterOrEqual(a.b, min(len(j.firstCalls), len(j.secondCalls)), j.pods)

	var first struct{ Request struct{ Object corev1.Pod } }
	require.NoError(a.b, json.Unmarshal(j.firstCalls[0], &first))
	// The API server added these, and will again.
	j.pod = first.Request.Object
	j.pod.Namespace, j.pod.ManagedFields, j.pod.Spec.Volumes, j.pod.Spec.Containers[0].VolumeMounts = "", nil, nil, nil
	return j
}

func isWired(review []byte) bool { return bytes.Contains(review, []byte(v1alpha1.InjectedAnnotation)) }

// nextPods returns more of the job's pods, each as the controller would send it.
func (j *job) nextPods(b *testing.B, count int) (pods [][]byte) {
	for range count {
		setIndex(&j.pod, j.pods)
		pods, j.pods = append(pods, encode(b, &j.pod)), j.pods+1
	}
	return pods
}

func setIndex(pod *corev1.Pod, index int) {
	name := fmt.Sprint(pod.Labels[batchv1.JobNameLabel], "-", index)
	pod.GenerateName, pod.Spec.Hostname = name+"-", name
	metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, strconv.Itoa(index))
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, strconv.Itoa(index))
}

package launch

import (
	"context"
	"errors"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/facts"
)

// expiryGrace is how long the objects outlive the timeout, which leaves time to read their logs.
const expiryGrace = time.Minute

// Launcher runs rounds of tests.
type Launcher struct {
	*live.Connection
	// Timeout bounds one round, with its wait for a queue, nodes and images.
	Timeout time.Duration
	// Progress is told of each change in what a pair, or the round, is doing.
	Progress func(subject, state string)
}

// DryRun sends a pod through admission as a dry run, and returns it as it would be stored.
func (l *Launcher) DryRun(ctx context.Context, pod *corev1.Pod) (_ *corev1.Pod, warnings []string, _ error) {
	result := l.Core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Param("dryRun", metav1.DryRunAll).Body(pod).Do(ctx)
	for _, warning := range result.Warnings() {
		warnings = append(warnings, warning.Text)
	}
	admitted := &corev1.Pod{}
	return admitted, warnings, result.Into(admitted)
}

// Run tests each pair of nodes side by side; for an empty one, the scheduler chooses. Whatever happens, it
// deletes what it created before it returns, and waits for the pods to go.
func (l *Launcher) Run(ctx context.Context, spec Spec, pairs [][]string) (_ []*Outcome, err error) {
	r := &activeRound{Launcher: l, roundSpec: roundSpec{Spec: spec, name: Name + "-" + rand.String(5), lifetime: l.Timeout + expiryGrace}, deadline: time.Now().Add(l.Timeout), warningsReadAt: time.Now()}
	defer func() { err = errors.Join(err, r.cleanUp(ctx)) }()
	if err := r.start(ctx, pairs); err != nil {
		return nil, err
	}
	if err := r.awaitOutcomes(ctx); err != nil {
		return nil, err
	}
	return r.outcomes, nil
}

type activeRound struct {
	*Launcher
	roundSpec
	deadline time.Time
	created  []client.Object
	outcomes []*Outcome
	// warnings has the newest failure in the events of each object, as of warningsReadAt.
	warnings       map[string]string
	warningsReadAt time.Time
}

func (r *activeRound) start(ctx context.Context, pairs [][]string) error {
	expiryJob := r.expiryJob()
	if err := r.create(ctx, expiryJob); err != nil {
		return err
	}
	// Kueue can be set to suspend every Job, and a suspended one never expires. In a queue, one with no pods needs no quota.
	if isSuspended(expiryJob) && expiryJob.Labels[facts.QueueLabel] == "" {
		if r.Queue == "" {
			return fmt.Errorf("namespace %s suspends every Job until a queue admits it; pass --queue, or -n with another namespace", r.Namespace)
		}
		before := client.MergeFrom(expiryJob.DeepCopy())
		expiryJob.Labels[facts.QueueLabel] = r.Queue
		if err := r.Patch(ctx, expiryJob, before); err != nil {
			return err
		}
	}
	// The expiry Job is not their controller, or Kueue would take the tests for parts of it.
	r.owners = []metav1.OwnerReference{{APIVersion: batchv1.SchemeGroupVersion.String(), Kind: "Job", Name: expiryJob.Name, UID: expiryJob.UID}}
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	objects := []client.Object{r.secret(key), r.service()}
	for i, nodes := range pairs {
		name := fmt.Sprint(r.name, "-", i+1)
		objects, r.outcomes = append(objects, r.job(name, nodes)), append(r.outcomes, &Outcome{Name: name, Nodes: nodes})
	}
	for _, object := range objects {
		if err := r.create(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

func (r *activeRound) create(ctx context.Context, object client.Object) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// A request that is broken off may still succeed, and after the cleanup.
	if err := r.Create(context.WithoutCancel(ctx), object); err != nil {
		return fmt.Errorf("%w; the test must create Jobs, a Service and a Secret in namespace %s", err, r.Namespace)
	}
	r.created = append(r.created, object)
	return nil
}

func (r *activeRound) delete(ctx context.Context, object client.Object) error {
	return client.IgnoreNotFound(r.Delete(ctx, object, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

func (r *activeRound) cleanUp(ctx context.Context) error {
	if len(r.created) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	// The expiry Job goes first. The garbage collector would then see to the rest, but in its own time.
	for _, object := range r.created {
		if err := r.delete(ctx, object); err != nil {
			return fmt.Errorf("cleaning up: %w; it expires by itself, or run `kubectl -n %s delete job %s`", err, r.Namespace, r.name)
		}
	}
	err := wait.PollUntilContextCancel(ctx, r.pollInterval(), true, func(ctx context.Context) (bool, error) {
		pods, err := r.pods(ctx)
		return err == nil && len(pods) == 0, nil
	})
	// A node that has stopped answering keeps its pod, and is just what a test may find.
	if err != nil {
		r.Progress("Cleanup", fmt.Sprintf("some pods are still stopping; see `kubectl -n %s get pods -l %s=%s`", r.Namespace, roundLabel, r.name))
	}
	return nil
}

func (r *activeRound) pods(ctx context.Context) ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := r.List(ctx, &pods, client.InNamespace(r.Namespace), client.MatchingLabels(r.labels()))
	return pods.Items, err
}

// pollInterval grows with the round, since each poll lists all its pods.
func (r *activeRound) pollInterval() time.Duration {
	return max(time.Second, time.Duration(len(r.outcomes))*20*time.Millisecond)
}

func isSuspended(job *batchv1.Job) bool { return job.Spec.Suspend != nil && *job.Spec.Suspend }

package jobwiring

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// server keeps one record as an API server would, so that races can be staged. Package e2e uses the real one.
type server struct {
	client.Client
	mu       sync.Mutex
	record   *v1alpha1.JobWiring
	versions int
	pods     []metav1.PartialObjectMetadata
	failure  error
	calls    atomic.Int32
}

var resource = schema.GroupResource{Resource: "jobwirings"}

func (s *server) call(do func() error) error {
	s.calls.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return s.failure
	}
	return do()
}

func (s *server) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	return s.call(func() error {
		if s.record == nil {
			return apierrors.NewNotFound(resource, "")
		}
		s.record.DeepCopyInto(into.(*v1alpha1.JobWiring))
		return nil
	})
}

func (s *server) Create(ctx context.Context, o client.Object, _ ...client.CreateOption) error {
	return s.Update(ctx, o)
}

func (s *server) Update(_ context.Context, o client.Object, _ ...client.UpdateOption) error {
	return s.call(func() error {
		switch version := o.GetResourceVersion(); {
		case s.record == nil && version != "":
			return apierrors.NewNotFound(resource, "")
		case s.record != nil && version == "":
			return apierrors.NewAlreadyExists(resource, "")
		case s.record != nil && version != s.record.ResourceVersion:
			return apierrors.NewConflict(resource, "", nil)
		}
		s.versions++
		s.record = o.(*v1alpha1.JobWiring).DeepCopy()
		s.record.ResourceVersion = fmt.Sprint(s.versions)
		return nil
	})
}

func (s *server) Delete(context.Context, client.Object, ...client.DeleteOption) error {
	return s.call(func() error { s.record = nil; return nil })
}

func (s *server) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	return s.call(func() error {
		if records, ok := into.(*v1alpha1.JobWiringList); ok {
			records.Items = []v1alpha1.JobWiring{*s.record}
		} else {
			into.(*metav1.PartialObjectMetadataList).Items = s.pods
		}
		return nil
	})
}

func (s *server) RESTMapper() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "Job"}, meta.RESTScopeNamespace)
	return mapper
}

// replica returns a store whose cache is up to date now, and stays so old.
func (s *server) replica() *Store {
	store := New(s)
	if s.record != nil {
		store.cache.Put(client.ObjectKeyFromObject(s.record).String(), s.record.DeepCopy())
	}
	return store
}

func (s *server) age(by time.Duration) {
	for i := range s.record.Spec.Choices {
		s.record.Spec.Choices[i].Time = metav1.NewTime(time.Now().Add(-by))
	}
}

const jobUID = "0b5f0a52-6f0c-4f43-9d0e-3c1f5b7a9e21"

func podOf(kind, uid string, labels map[string]string) metav1.PartialObjectMetadata {
	pod := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: labels, Annotations: map[string]string{v1alpha1.InjectedAnnotation: "x"}}}
	if kind != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: kind, Name: "train", UID: types.UID(uid), Controller: new(true)}}
	}
	return pod
}

func requestOf(pod metav1.PartialObjectMetadata) Request {
	return Request{Namespace: "team", Job: facts.JobOf(&pod)}
}

var ofJob = requestOf(podOf("Job", jobUID, nil))

// wiring follows the job's choice for a machine, and otherwise takes the first of the pools that exist. The pool is in Release.
func wiring(machine string, pools ...string) WireFunc {
	return func(choices []v1alpha1.JobChoice) (inject.Result, error) {
		switch i := slices.IndexFunc(choices, func(c v1alpha1.JobChoice) bool { return c.Machine == machine }); {
		case i >= 0 && slices.Contains(pools, choices[i].Pool):
			return inject.Result{Stack: "rdma", Release: choices[i].Pool}, nil
		case i >= 0:
			return inject.Result{}, &inject.Refusal{Reason: string(finding.JobWiringLost), Message: "lost"}
		case len(pools) == 0:
			return inject.Result{}, &inject.Refusal{Reason: string(finding.NoPool), Message: "no pool"}
		}
		return inject.Result{Stack: "rdma", Release: pools[0], JobChoice: &v1alpha1.JobChoice{Machine: machine, Pool: pools[0]}}, nil
	}
}

// poolOf returns the pod's pool with its findings' codes, or its error.
func poolOf(t *testing.T, store *Store, req Request, wire WireFunc) string {
	result, err := store.Agree(t.Context(), req, wire)
	if err != nil {
		return err.Error()
	}
	for _, f := range result.Findings {
		result.Release += " " + string(f.Code)
	}
	return result.Release
}

func TestReplicasThatSeeDifferentPoolsAgree(t *testing.T) {
	s := &server{}
	var got [40]string
	var admitting sync.WaitGroup
	for i := range got {
		admitting.Go(func() {
			pools := []string{"a", "b", "c", "a", "b"}[i%3:][:3]
			got[i] = poolOf(t, New(s), ofJob, wiring(fmt.Sprint("machine", i%2), pools...))
		})
	}
	admitting.Wait()
	for i := range got {
		assert.Equal(t, got[i%2], got[i])
	}
	assert.Len(t, s.record.Spec.Choices, 2)
	assert.Equal(t, jobUID, s.record.Name)

	before := s.calls.Load()
	assert.Equal(t, got[0], poolOf(t, s.replica(), ofJob, wiring("machine0", "new", "a", "b", "c")))
	assert.Equal(t, before, s.calls.Load(), "a later pod costs no call")
}

func TestARecordThatLeftTheCacheIsReadAgainOnce(t *testing.T) {
	s := &server{}
	require.Equal(t, "a", poolOf(t, s.replica(), ofJob, wiring("m", "a")))
	store := s.replica()
	for i := range 2 * maxCached {
		store.cache.Put(fmt.Sprint("team/", i), &v1alpha1.JobWiring{})
	}
	assert.Len(t, store.cache.Keys(), maxCached)
	s.calls.Store(0)
	for range 5 {
		assert.Equal(t, "a", poolOf(t, store, ofJob, wiring("m", "b", "a")))
	}
	assert.EqualValues(t, 2, s.calls.Load(), "one creation that fails, and one read")
}

func TestOnlyAnAdmittedPodOfAJobIsRecorded(t *testing.T) {
	s, dryRun := &server{}, ofJob
	dryRun.ReadOnly = true
	assert.Equal(t, "a", poolOf(t, New(s), dryRun, wiring("m", "a")))
	assert.Equal(t, "no pool", poolOf(t, New(s), ofJob, wiring("m")))
	for _, kind := range []string{"", "ReplicaSet", "DaemonSet"} {
		assert.Equal(t, "a", poolOf(t, New(s), requestOf(podOf(kind, jobUID, nil)), wiring("m", "a")))
	}
	assert.Nil(t, s.record)
}

func TestALostChoiceIsMadeAfreshOnlyOnceNoPodHoldsIt(t *testing.T) {
	s := &server{}
	require.Equal(t, "old", poolOf(t, s.replica(), ofJob, wiring("m", "old")))
	assert.Equal(t, "lost", poolOf(t, s.replica(), ofJob, wiring("m", "new")), "the first pod may yet be stored")

	s.age(maxPodStoreDelay)
	s.pods = []metav1.PartialObjectMetadata{podOf("Job", "another", nil), podOf("Job", jobUID, nil), podOf("Job", jobUID, nil)}
	s.pods[2].Annotations = nil
	assert.Equal(t, "lost", poolOf(t, s.replica(), ofJob, wiring("m", "new")))

	s.pods[1].DeletionTimestamp = new(metav1.Now())
	behind := s.replica()
	assert.Equal(t, "no pool", poolOf(t, s.replica(), ofJob, wiring("m")))
	assert.Equal(t, "new", poolOf(t, s.replica(), ofJob, wiring("m", "new")))
	assert.Equal(t, "new", poolOf(t, behind, ofJob, wiring("m", "newer", "new")))
	assert.Len(t, s.record.Spec.Choices, 1)
}

func TestEachAttemptChoosesAfreshInBoundedSpace(t *testing.T) {
	s := &server{}
	attempt := func(n int) Request {
		req := ofJob
		req.Job.Attempt = fmt.Sprint(n)
		return req
	}
	const last = 2 * v1alpha1.MaxJobChoices
	for n := range last + 1 {
		require.Equal(t, fmt.Sprint(n), poolOf(t, s.replica(), attempt(n), wiring("m", fmt.Sprint(n))))
	}
	assert.Equal(t, "lost", poolOf(t, s.replica(), attempt(last-1), wiring("m", "other")))
	for n := 1; n < v1alpha1.MaxJobChoices; n++ {
		require.Equal(t, "a", poolOf(t, s.replica(), attempt(last), wiring(fmt.Sprint(n), "a")))
	}
	assert.Equal(t, "a JobNotRecorded", poolOf(t, s.replica(), attempt(last), wiring("one too many", "a")))
	assert.Len(t, s.record.Spec.Choices, v1alpha1.MaxJobChoices)
}

func TestEachControllerOfAGroupKeepsItsRecord(t *testing.T) {
	s, labels := &server{}, map[string]string{"training.kubeflow.org/job-name": "train"}
	require.Equal(t, "a", poolOf(t, s.replica(), requestOf(podOf("Job", "launcher", labels)), wiring("m", "a")))
	assert.Equal(t, "a", poolOf(t, s.replica(), requestOf(podOf("MPIJob", "workers", labels)), wiring("m", "b", "a")))
	assert.Len(t, s.record.OwnerReferences, 2)

	stale := s.replica()
	s.record = nil
	assert.Equal(t, "b", poolOf(t, stale, requestOf(podOf("MPIJob", "namesake", labels)), wiring("m", "b", "a")))
	assert.Len(t, s.record.OwnerReferences, 1)
}

func TestAWriteThatFails(t *testing.T) {
	for _, lasting := range []error{&meta.NoKindMatchError{}, apierrors.NewNotFound(resource, ""), apierrors.NewForbidden(resource, "", errors.New("RBAC"))} {
		assert.Equal(t, "a JobNotRecorded", poolOf(t, New(&server{failure: lasting}), ofJob, wiring("m", "a")))
	}
	assert.Contains(t, poolOf(t, New(&server{failure: apierrors.NewTooManyRequests("busy", 1)}), ofJob, wiring("m", "a")), "recording the job's wiring")
}

func TestTheSweepTakesWhatTheGarbageCollectorCannot(t *testing.T) {
	for name, c := range map[string]struct {
		pod   metav1.PartialObjectMetadata
		swept bool
	}{
		"a Job's":            {podOf("Job", jobUID, nil), false},
		"a pod group's":      {podOf("", "", map[string]string{"kueue.x-k8s.io/pod-group-name": "g"}), true},
		"an unserved kind's": {podOf("Unknown", jobUID, nil), true},
	} {
		s := &server{}
		require.Equal(t, "a", poolOf(t, s.replica(), requestOf(c.pod), wiring("m", "a")))
		require.NoError(t, New(s).sweepOnce(t.Context()))
		require.NotNil(t, s.record, "%s, while it is new", name)

		s.age(sweepPeriod)
		s.pods = append(s.pods, c.pod)
		require.NoError(t, New(s).sweepOnce(t.Context()))
		require.NotNil(t, s.record, "%s, while it has a pod", name)

		s.pods = nil
		require.NoError(t, New(s).sweepOnce(t.Context()))
		assert.Equal(t, c.swept, s.record == nil, name)
	}
}

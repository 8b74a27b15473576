// Package jobwiring makes the pods of a job agree on their wiring. Replicas admit a job's first pods at the same
// moment, from caches that may differ, so the first choice is settled by one atomic write of a JobWiring.
package jobwiring

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/internal/mirror"
)

const (
	// maxPodStoreDelay is how long a pod that was admitted may take to be stored. Until then, a job that shows no pods may have some.
	maxPodStoreDelay = 10 * time.Second
	// maxOwners bounds the controllers that keep the record of a job whose own UID is not known.
	maxOwners = 8
	// maxRaces is how often one pod may lose to the writes of others before its creator has to try again.
	maxRaces = 10
)

var errFull = fmt.Errorf("the job has %d different wirings already", v1alpha1.MaxJobChoices)

// Store reads JobWirings from a cache, and writes them to the API server.
type Store struct {
	client client.Client
	cache  cache
}

// New returns a store whose cache is kept current by its Mirror.
func New(live client.Client) *Store { return &Store{live, newCache()} }

// Mirror returns what fills the cache.
func (s *Store) Mirror() *mirror.Mirror {
	return &mirror.Mirror{Name: "JobWirings", NewList: mirror.Whole(&v1alpha1.JobWiringList{}), Store: s.cache, Optional: true}
}

// Request names the job of a pod that is being admitted.
type Request struct {
	Namespace string
	Job       facts.Job
	// ReadOnly is for a dry run.
	ReadOnly bool
}

// WireFunc is inject.Wire for one pod, given its job's choices.
type WireFunc func([]v1alpha1.JobChoice) (inject.Result, error)

// Agree returns the pod's wiring once the job's record holds it. A pod that follows a cached choice costs no API call.
func (s *Store) Agree(ctx context.Context, req Request, wire WireFunc) (inject.Result, error) {
	if req.Job.Key == "" {
		return wire(nil)
	}
	key := client.ObjectKey{Namespace: req.Namespace, Name: req.Job.ObjectName()}
	record := s.cache.get(key)
	for range maxRaces {
		result, err := wire(record.ChoicesOf(req.Job.Attempt))
		if refusal, refused := errors.AsType[*inject.Refusal](err); refused {
			// The choice that would admit the pod may be too new for the cache.
			if live, err := s.read(ctx, key); err == nil && live.ResourceVersion != record.ResourceVersion {
				record = live
				continue
			}
			if refusal.Reason == string(finding.JobWiringLost) && s.isIdle(ctx, record, req.Job) {
				record = withoutAttempt(record, req.Job.Attempt)
				result, err = wire(nil)
			}
		}
		if err != nil || req.ReadOnly || result.Stack == "" {
			return result, err
		}
		switch err := s.write(ctx, record, req.Job, result.JobChoice); {
		case err == nil:
			return result, nil
		case apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || (apierrors.IsNotFound(err) && isStored(record)):
			if record, err = s.read(ctx, key); err != nil {
				return inject.Result{}, fmt.Errorf("reading JobWiring %s: %w", key.Name, err)
			}
		case IsPermanentError(err):
			// Refusing would stop a job that most likely works, for as long as nobody acts.
			result.Findings = append(result.Findings, *finding.JobNotRecorded.
				Cause("the job's wiring could not be recorded, so its pods may differ if a GPUPool changes meanwhile (%.300v)", err).
				Fix("ask an admin to upgrade gpudirect's chart, or name the GPUPool in the annotation %s", v1alpha1.PoolAnnotation))
			return result, nil
		default:
			return inject.Result{}, fmt.Errorf("recording the job's wiring in JobWiring %s: %w", key.Name, err)
		}
	}
	return inject.Result{}, fmt.Errorf("the job's other pods keep changing JobWiring %s", key.Name)
}

// NeedsOwner reports whether an object that was made for a job lacks one of its controllers. Each of those keeps the
// object, since the first may end before the rest.
func NeedsOwner(object metav1.Object, controller metav1.OwnerReference) bool {
	owners := object.GetOwnerReferences()
	return controller.UID != "" && len(owners) < maxOwners && !slices.ContainsFunc(owners, func(o metav1.OwnerReference) bool { return o.UID == controller.UID })
}

// IsPermanentError reports whether a write would fail again: the CRD or our right to it is missing, or the object is not acceptable.
func IsPermanentError(err error) bool {
	return kube.IsAbsent(err) || apierrors.IsMethodNotSupported(err) ||
		apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || errors.Is(err, errFull)
}

func isStored(record *v1alpha1.JobWiring) bool { return record.ResourceVersion != "" }

func (s *Store) read(ctx context.Context, key client.ObjectKey) (*v1alpha1.JobWiring, error) {
	record := emptyRecord(key)
	err := s.client.Get(ctx, key, record)
	if err == nil {
		s.cache.Put(key.String(), record)
	}
	return record, client.IgnoreNotFound(err)
}

// write adds what the record lacks of the choice, which may be nil, and of the job's owner. It fails if the record has changed.
func (s *Store) write(ctx context.Context, record *v1alpha1.JobWiring, job facts.Job, choice *v1alpha1.JobChoice) error {
	isNewOwner := NeedsOwner(record, job.Owner)
	if choice == nil && (!isNewOwner || !isStored(record)) {
		return nil
	}
	next := record.DeepCopy()
	if next.Spec.PodSelector = job.Selector; isNewOwner {
		next.OwnerReferences = append(next.OwnerReferences, job.Owner)
	}
	if choice != nil {
		if len(next.Spec.Choices) >= v1alpha1.MaxJobChoices {
			oldest := slices.IndexFunc(next.Spec.Choices, func(c v1alpha1.RecordedChoice) bool { return c.Attempt != job.Attempt })
			if oldest < 0 {
				return errFull
			}
			next.Spec.Choices = slices.Delete(next.Spec.Choices, oldest, oldest+1)
		}
		next.Spec.Choices = append(next.Spec.Choices, v1alpha1.RecordedChoice{JobChoice: *choice, Attempt: job.Attempt, Time: metav1.Now()})
	}
	if isStored(record) {
		return s.client.Update(ctx, next)
	}
	return s.client.Create(ctx, next)
}

// withoutAttempt returns a copy of the record that has no choice for an attempt.
func withoutAttempt(record *v1alpha1.JobWiring, attempt string) *v1alpha1.JobWiring {
	record = record.DeepCopy()
	record.Spec.Choices = slices.DeleteFunc(record.Spec.Choices, func(c v1alpha1.RecordedChoice) bool { return c.Attempt == attempt })
	return record
}

// isIdle reports whether no pod is left that a new choice would disagree with, as after the job was suspended.
func (s *Store) isIdle(ctx context.Context, record *v1alpha1.JobWiring, job facts.Job) bool {
	isRecent := func(c v1alpha1.RecordedChoice) bool {
		return c.Attempt == job.Attempt && time.Since(c.Time.Time) < maxPodStoreDelay
	}
	if slices.ContainsFunc(record.Spec.Choices, isRecent) {
		return false
	}
	found, err := s.hasLivePod(ctx, record.Namespace, job.Selector, func(other facts.Job) bool {
		return other.Key == job.Key && other.Attempt == job.Attempt
	})
	return err == nil && !found
}

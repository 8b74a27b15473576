package jobwiring

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/kube"
)

const sweepPeriod = 5 * time.Minute

// Sweep deletes, until ctx is done, the records that the garbage collector never would, once their pods are gone.
// Those are of a group of bare pods, of a job that was deleted with its dependents orphaned, or of a kind that is not served.
func (s *Store) Sweep(ctx context.Context) {
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		if err := s.sweepOnce(ctx); err != nil && !IsPermanentError(err) && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Could not clear away JobWirings, and will try again")
		}
	}, sweepPeriod, 0.2, true)
}

// sweepOnce returns the last error, and goes on after one where it can.
func (s *Store) sweepOnce(ctx context.Context) (failure error) {
	for next := ""; ; {
		var page v1alpha1.JobWiringList
		if err := s.client.List(ctx, &page, client.Limit(500), client.Continue(next)); err != nil {
			return err
		}
		for i := range page.Items {
			if err := s.deleteIfOrphaned(ctx, &page.Items[i]); client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
				failure = err
			}
		}
		if next = page.Continue; next == "" {
			return failure
		}
	}
}

func (s *Store) deleteIfOrphaned(ctx context.Context, record *v1alpha1.JobWiring) error {
	isRecent := func(c v1alpha1.RecordedChoice) bool { return time.Since(c.Time.Time) < sweepPeriod }
	if slices.ContainsFunc(record.Spec.Choices, isRecent) || s.isCollectable(record) {
		return nil
	}
	found, err := s.hasLivePod(ctx, record.Namespace, record.Spec.PodSelector, func(job facts.Job) bool { return job.ObjectName() == record.Name })
	if found || err != nil {
		return err
	}
	return s.client.Delete(ctx, record, client.Preconditions{ResourceVersion: &record.ResourceVersion})
}

// isCollectable reports whether the garbage collector can follow the record's owners. It gives up on any that it cannot.
func (s *Store) isCollectable(record *v1alpha1.JobWiring) bool {
	return len(record.OwnerReferences) > 0 && !slices.ContainsFunc(record.OwnerReferences, func(owner metav1.OwnerReference) bool {
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
		_, err := s.client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		return meta.IsNoMatchError(err)
	})
}

// hasLivePod asks the API server whether a job has a wired pod that has not ended and is not being deleted.
func (s *Store) hasLivePod(ctx context.Context, namespace, selector string, isJob func(facts.Job) bool) (bool, error) {
	matching, err := labels.Parse(selector)
	if err != nil {
		return false, nil //nolint:nilerr // The API server stores no pod with such labels.
	}
	for options := (&client.ListOptions{Namespace: namespace, LabelSelector: matching, FieldSelector: kube.UnfinishedPods, Limit: 100}); ; {
		page := kube.NewMetadataList(kube.PodKind)
		if err := s.client.List(ctx, page, options); err != nil {
			return false, err
		}
		found := slices.ContainsFunc(page.Items, func(pod metav1.PartialObjectMetadata) bool {
			return pod.DeletionTimestamp == nil && facts.HasWiringRecord(pod.Annotations) && isJob(facts.JobOf(&pod))
		})
		if options.Continue = page.Continue; found || page.Continue == "" {
			return found, nil
		}
	}
}

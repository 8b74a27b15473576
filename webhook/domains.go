package webhook

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/internal/jobwiring"
)

// A job that is known by its labels can come again under the same name, and its pods must not claim the old channel.
var errDomainGoing = errors.New("an earlier one of that name is still being deleted")

// domains creates each job's ComputeDomain.
type domains struct{ client client.Client }

// ensure creates the domain if it is absent, and sees that the pod's controller is among its owners.
func (d domains) ensure(ctx context.Context, domain *inject.ComputeDomain, dryRun bool) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(domain)
	if err != nil {
		return err
	}
	c, wanted, owner := d.client, &unstructured.Unstructured{Object: content}, domain.Metadata.OwnerReferences[0]
	if dryRun {
		c = client.NewDryRunClient(c)
	}
	lostRace := func(err error) bool { return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) }
	return retry.OnError(retry.DefaultRetry, lostRace, func() error {
		stored := &metav1.PartialObjectMetadata{TypeMeta: domain.TypeMeta}
		switch err := c.Get(ctx, client.ObjectKeyFromObject(wanted), stored); {
		case apierrors.IsNotFound(err):
			return c.Create(ctx, wanted)
		case err != nil:
			return err
		case stored.DeletionTimestamp != nil:
			return errDomainGoing
		case !jobwiring.NeedsOwner(stored, owner):
			return nil
		}
		patch := kube.LockedMergeFrom(stored.DeepCopy())
		stored.OwnerReferences = append(stored.OwnerReferences, owner)
		return c.Patch(ctx, stored, patch)
	})
}

// Package live reads a cluster once, for the commands that run outside it.
package live

import (
	"context"
	"errors"
	"sync"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// Snapshot is a connection, and the lists that wiring depends on.
type Snapshot struct {
	*Connection

	Nodes      Listing[corev1.Node]
	Networks   Listing[networkv1.Network]
	Pools      Listing[v1alpha1.GPUPool]
	DaemonSets Listing[appsv1.DaemonSet]

	// ClusterFacts holds the facts for every namespace, and ClusterFactsErr says which are missing.
	ClusterFacts    inject.Cluster
	ClusterFactsErr error

	byNamespace map[string]func() (inject.Cluster, error)
}

// Read takes a snapshot. Each listing has its own error.
func Read(ctx context.Context, connection *Connection) *Snapshot {
	c := &Snapshot{Connection: connection, byNamespace: map[string]func() (inject.Cluster, error){}}
	listings := listKinds(ctx, c, list.Filter(facts.Kinds, func(kind facts.Kind) bool { return !kind.Namespaced }))
	c.Nodes, c.Networks = listingOf[corev1.Node](listings), listingOf[networkv1.Network](listings)
	c.Pools, c.DaemonSets = listingOf[v1alpha1.GPUPool](listings), listingOf[appsv1.DaemonSet](listings)
	c.ClusterFactsErr = addFacts(&c.ClusterFacts, listings)
	if _, err := c.RESTMapper().RESTMapping(facts.ComputeDomainKind.GroupKind(), facts.ComputeDomainKind.Version); meta.IsNoMatchError(err) {
		c.ClusterFacts.DomainObstacle = err.Error()
	}
	c.ClusterFacts.Complete = c.ClusterFactsErr == nil
	return c
}

// Facts returns what the webhook would know for a pod in a namespace. With an error, it is the part that could be read.
func (c *Snapshot) Facts(ctx context.Context, name string) (inject.Cluster, error) {
	if c.byNamespace[name] == nil {
		c.byNamespace[name] = sync.OnceValues(func() (inject.Cluster, error) {
			cluster, namespace := c.ClusterFacts, &corev1.Namespace{}
			listings := listKinds(ctx, c, list.Filter(facts.Kinds, func(kind facts.Kind) bool { return kind.Namespaced }), client.InNamespace(name))
			err := errors.Join(c.ClusterFactsErr, addFacts(&cluster, listings), client.IgnoreNotFound(c.Get(ctx, client.ObjectKey{Name: name}, namespace)))
			facts.Add(&cluster, namespace)
			cluster.Namespace, cluster.Complete = name, err == nil
			return cluster, err
		})
	}
	return c.byNamespace[name]()
}

type kindListing struct {
	kind facts.Kind
	Listing[runtime.Object]
}

func listKinds(ctx context.Context, c client.Client, kinds []facts.Kind, options ...client.ListOption) []kindListing {
	listings := make([]kindListing, len(kinds))
	var reading sync.WaitGroup
	for i, kind := range kinds {
		reading.Go(func() {
			var objects []runtime.Object
			empty, err := emptyList(c, kind.GroupKind, kind.Empty)
			if err == nil {
				err = eachItem(ctx, c, empty, func(object runtime.Object) { objects = append(objects, object) }, options)
			}
			listings[i] = kindListing{kind, newListing(objects, err)}
		})
	}
	reading.Wait()
	return listings
}

func addFacts(cluster *inject.Cluster, listings []kindListing) error {
	var errs []error
	for _, listing := range listings {
		for _, object := range listing.Items {
			facts.Add(cluster, object)
		}
		if !listing.kind.MayBeForbidden || !apierrors.IsForbidden(listing.Err) {
			errs = append(errs, listing.Err)
		}
	}
	return errors.Join(errs...)
}

func listingOf[T any](listings []kindListing) Listing[T] {
	found, _ := list.Find(listings, func(l kindListing) bool { _, ok := any(l.kind.Empty).(*T); return ok })
	return Listing[T]{list.Map(found.Items, func(object runtime.Object) T { return *any(object).(*T) }), found.Absent, found.Err}
}

// Package live reads a cluster once, for the commands that run outside it.
package live

import (
	"context"
	"errors"
	"fmt"
	"sync"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// Name is that of the chart's objects.
const Name = "gpudirect"

// Snapshot is a connection, and the lists that wiring depends on.
type Snapshot struct {
	*Connection

	Nodes      Listing[corev1.Node]
	Networks   Listing[networkv1.Network]
	ParamSets  Listing[networkv1.GKENetworkParamSet]
	Pools      Listing[v1alpha1.GPUPool]
	DaemonSets Listing[appsv1.DaemonSet]

	// Shared holds the facts for every namespace, and SharedErr says which are missing.
	Shared    inject.Cluster
	SharedErr error

	byNamespace map[string]func() (inject.Cluster, error)
}

// Listing is the objects of one kind, or why they could not be read.
type Listing[T any] struct {
	Items []T
	// Absent is set if the cluster has no such kind, which is no error.
	Absent bool
	Err    error
}

// Read takes a snapshot. Each listing has its own error.
func Read(ctx context.Context, connection *Connection) *Snapshot {
	c := &Snapshot{Connection: connection, byNamespace: map[string]func() (inject.Cluster, error){}}
	var reading sync.WaitGroup
	reading.Go(func() { c.Nodes = List[corev1.Node](ctx, c, &corev1.NodeList{}, nil) })
	reading.Go(func() { c.Networks = List[networkv1.Network](ctx, c, &networkv1.NetworkList{}, nil) })
	reading.Go(func() {
		c.ParamSets = List[networkv1.GKENetworkParamSet](ctx, c, &networkv1.GKENetworkParamSetList{}, nil)
	})
	reading.Go(func() { c.Pools = List[v1alpha1.GPUPool](ctx, c, &v1alpha1.GPUPoolList{}, nil) })
	reading.Go(func() { c.DaemonSets = List[appsv1.DaemonSet](ctx, c, &appsv1.DaemonSetList{}, nil) })
	var classes Listing[unstructured.Unstructured]
	reading.Go(func() { classes = ListKind(ctx, c, facts.ComputeClassKind.GroupKind(), nil) })
	reading.Wait()
	c.SharedErr = errors.Join(c.Nodes.Err, c.Networks.Err, c.ParamSets.Err, c.Pools.Err, c.DaemonSets.Err, unlessForbidden(classes.Err))
	addTo(&c.Shared, c.Nodes)
	addTo(&c.Shared, c.Networks)
	addTo(&c.Shared, c.ParamSets)
	addTo(&c.Shared, c.Pools)
	addTo(&c.Shared, c.DaemonSets)
	addTo(&c.Shared, classes)
	if _, err := c.RESTMapper().RESTMapping(facts.ComputeDomainKind.GroupKind(), facts.ComputeDomainKind.Version); meta.IsNoMatchError(err) {
		c.Shared.DomainObstacle = err.Error()
	}
	c.Shared.Complete = c.SharedErr == nil
	return c
}

// unlessForbidden is for the kinds that few pods refer to. Each of those is told what could not be read.
func unlessForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

func addTo[T any](cluster *inject.Cluster, listing Listing[T]) {
	for i := range listing.Items {
		facts.Add(cluster, &listing.Items[i])
	}
}

// List reads a kind page by page, and keeps the objects that keep accepts, or all if that is nil.
func List[T any](ctx context.Context, c client.Reader, empty client.ObjectList, keep func(*T) bool, options ...client.ListOption) (listing Listing[T]) {
	listing.Err = pager.New(func(ctx context.Context, at metav1.ListOptions) (runtime.Object, error) {
		page := empty.DeepCopyObject().(client.ObjectList)
		return page, c.List(ctx, page, append(options, client.Limit(at.Limit), client.Continue(at.Continue))...)
	}).EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		if item := any(object).(*T); keep == nil || keep(item) {
			listing.Items = append(listing.Items, *item)
		}
		return nil
	})
	if IsAbsent(listing.Err) {
		return Listing[T]{Absent: true}
	}
	return listing
}

// ListKind is List for a kind in whichever version the cluster prefers.
func ListKind(ctx context.Context, c client.Client, kind schema.GroupKind, keep func(*unstructured.Unstructured) bool, options ...client.ListOption) Listing[unstructured.Unstructured] {
	mapping, err := c.RESTMapper().RESTMapping(kind)
	if IsAbsent(err) {
		return Listing[unstructured.Unstructured]{Absent: true}
	} else if err != nil {
		return Listing[unstructured.Unstructured]{Err: err}
	}
	empty := &unstructured.UnstructuredList{}
	empty.SetGroupVersionKind(mapping.GroupVersionKind.GroupVersion().WithKind(kind.Kind + "List"))
	return List(ctx, c, empty, keep, options...)
}

// IsAbsent reports whether an error says that an object, or its whole kind, does not exist.
func IsAbsent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// Facts returns what the webhook would know for a pod in a namespace. With an error, it is the part that could be read.
func (c *Snapshot) Facts(ctx context.Context, name string) (inject.Cluster, error) {
	if c.byNamespace[name] == nil {
		c.byNamespace[name] = sync.OnceValues(func() (inject.Cluster, error) {
			cluster, namespace := c.Shared, &corev1.Namespace{}
			templates := ListKind(ctx, c, facts.ClaimTemplateKind, nil, client.InNamespace(name))
			claims := ListKind(ctx, c, facts.ClaimKind, nil, client.InNamespace(name))
			ranges := List[corev1.LimitRange](ctx, c, &corev1.LimitRangeList{}, nil, client.InNamespace(name))
			err := errors.Join(c.SharedErr, templates.Err, unlessForbidden(claims.Err), ranges.Err, client.IgnoreNotFound(c.Get(ctx, client.ObjectKey{Name: name}, namespace)))
			addTo(&cluster, templates)
			addTo(&cluster, claims)
			addTo(&cluster, ranges)
			facts.Add(&cluster, namespace)
			cluster.Namespace, cluster.Complete = name, err == nil
			return cluster, err
		})
	}
	return c.byNamespace[name]()
}

// Causes takes joined errors apart, and leaves out nil.
func Causes(errs ...error) (causes []error) {
	for _, err := range errs {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			causes = append(causes, Causes(joined.Unwrap()...)...)
		} else if err != nil {
			causes = append(causes, err)
		}
	}
	return causes
}

// Webhook returns our webhook configuration, and the namespace that it leads to.
func (c *Snapshot) Webhook(ctx context.Context) (_ *admissionv1.MutatingWebhookConfiguration, namespace string, _ error) {
	var configuration admissionv1.MutatingWebhookConfiguration
	err := c.Get(ctx, client.ObjectKey{Name: Name}, &configuration)
	for _, webhook := range configuration.Webhooks {
		if service := webhook.ClientConfig.Service; service != nil {
			namespace = service.Namespace
		}
	}
	return &configuration, namespace, err
}

// Table returns the machine table that the chart was given, which is the built-in one if it was given none.
func (c *Snapshot) Table(ctx context.Context) (*machineconfig.Table, error) {
	var file corev1.ConfigMap
	_, namespace, err := c.Webhook(ctx)
	if err == nil && namespace != "" {
		err = c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: Name}, &file)
	}
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the cluster's machine table: %w", err)
	}
	table, err := machineconfig.Parse("ConfigMap "+namespace+"/"+Name, []byte(file.Data["machines.yaml"]))
	if err == nil {
		facts.FollowOwnInstallers(table, namespace)
	}
	return table, err
}

// TableOrBuiltIn is Table for a command that can go on without it. Unread says why it has to.
func (c *Snapshot) TableOrBuiltIn(ctx context.Context) (table *machineconfig.Table, unread, err error) {
	if table, unread = c.Table(ctx); unread != nil {
		table, err = machineconfig.Load("")
	}
	return table, unread, err
}

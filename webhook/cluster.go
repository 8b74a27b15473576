package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

var (
	nodeKind      = corev1.SchemeGroupVersion.WithKind("Node")
	namespaceKind = corev1.SchemeGroupVersion.WithKind("Namespace")
	networkKind   = schema.GroupVersionKind{Group: "networking.gke.io", Version: "v1", Kind: "Network"}
)

// cluster keeps the names and labels of the objects that wiring depends on.
type cluster struct {
	nodes      *view[inject.Node]
	networks   *view[string]
	pools      *view[*v1alpha1.GPUPool]
	namespaces cache.Informer
	cached     client.Reader
	live       client.Reader
}

func watchCluster(ctx context.Context, mgr manager.Manager) (*cluster, error) {
	c := &cluster{
		nodes:    newView(func(o metav1.Object) inject.Node { return inject.Node{Name: o.GetName(), Labels: o.GetLabels()} }),
		networks: newView(metav1.Object.GetName),
		pools:    newView(func(o metav1.Object) *v1alpha1.GPUPool { pool, _ := o.(*v1alpha1.GPUPool); return pool }),
		cached:   mgr.GetCache(),
		live:     mgr.GetAPIReader(),
	}
	var err error
	if c.namespaces, err = mgr.GetCache().GetInformer(ctx, metadataOf(namespaceKind)); err != nil {
		return nil, err
	}
	if err := c.nodes.watch(ctx, mgr.GetCache(), metadataOf(nodeKind)); err != nil {
		return nil, err
	}
	if err := c.pools.watch(ctx, mgr.GetCache(), &v1alpha1.GPUPool{}); err != nil {
		return nil, fmt.Errorf("%w; the chart installs the GPUPool CRD", err)
	}
	// Only a GKE cluster that was created with multi-networking has Networks.
	if err := c.networks.watch(ctx, mgr.GetCache(), metadataOf(networkKind)); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	return c, nil
}

func metadataOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	return object
}

func (c *cluster) ready(*http.Request) error {
	if !c.nodes.synced() || !c.networks.synced() || !c.pools.synced() || !c.namespaces.HasSynced() {
		return errors.New("the cluster's nodes, namespaces, Networks and GPUPools have not been read yet")
	}
	return nil
}

func (c *cluster) factsFor(ctx context.Context, req *request) (inject.Cluster, error) {
	if err := c.ready(nil); err != nil {
		return inject.Cluster{}, err
	}
	facts := inject.Cluster{Nodes: c.nodes.list(), Networks: c.networks.list(), Pools: settledPools(ctx, c.pools, req.Object.Pool())}
	defers := req.Object.DefersToNamespace()
	if !defers && !slices.ContainsFunc(facts.Pools, func(p *v1alpha1.GPUPool) bool { return p.Spec.NamespaceSelector != nil }) {
		return facts, nil
	}
	namespace, key := metadataOf(namespaceKind), client.ObjectKey{Name: req.Namespace}
	// A pod that defers was sent because of a label on its namespace. A cache that shows no such label is behind.
	if err := c.cached.Get(ctx, key, namespace); err != nil || (defers && !inject.OptsIn(namespace.Labels[v1alpha1.InjectKey])) {
		namespace = metadataOf(namespaceKind)
		if err := c.live.Get(ctx, key, namespace); client.IgnoreNotFound(err) != nil {
			return facts, fmt.Errorf("reading namespace %q: %w", req.Namespace, err)
		}
	}
	facts.NamespaceLabels = namespace.Labels
	return facts, nil
}

package webhook

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/internal/jobwiring"
	"github.com/gpudirect/gpudirect/webhook/internal/mirror"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

var (
	nodeKind      = corev1.SchemeGroupVersion.WithKind("Node")
	namespaceKind = corev1.SchemeGroupVersion.WithKind("Namespace")
	networkKind   = schema.GroupVersion(networkv1.GroupVersion).WithKind("Network")
)

// limitRangerAnnotation is on a pod to which the API server has given a LimitRange's defaults.
const limitRangerAnnotation = "kubernetes.io/limit-ranger"

// ungrouped is the one group of a view that has no others.
const ungrouped = ""

// caches keep what wiring needs to know of the cluster's objects.
type caches struct {
	client  client.WithWatch
	mirrors []*mirror.Mirror

	nodes      *nodeIndex
	networks   *mirror.View[string]
	devices    *mirror.View[inject.DeviceNetwork]
	pools      *mirror.View[*v1alpha1.GPUPool]
	daemonSets *mirror.View[inject.DaemonSet]
	classes    *mirror.View[inject.ComputeClass]
	// queues reads Kueue's objects when they are needed.
	queues kueue.Getter
	// These are grouped by namespace, and the last two by job.
	namespaces *mirror.View[namespace]
	templates  *mirror.View[inject.ClaimTemplate]
	limits     *mirror.View[inject.LimitRange]
	releases   *mirror.Tally
	jobs       *jobwiring.Store
}

type namespace struct{ labels, annotations map[string]string }

func namespaceOf(o metav1.Object) namespace {
	annotations := o.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	return namespace{o.GetLabels(), annotations}
}

func newCaches(live client.WithWatch) *caches {
	c := &caches{
		client:   live,
		nodes:    newNodeIndex(),
		networks: mirror.NewView(func(o metav1.Object) (string, string, bool) { return ungrouped, o.GetName(), true }),
		devices: mirror.NewView(func(params *networkv1.GKENetworkParamSet) (string, inject.DeviceNetwork, bool) {
			network, isNIC := inject.DeviceNetworkOf(params)
			return ungrouped, network, isNIC
		}),
		pools: mirror.NewView(func(pool *v1alpha1.GPUPool) (string, *v1alpha1.GPUPool, bool) {
			pool.ManagedFields = nil
			return ungrouped, pool, true
		}),
		daemonSets: mirror.NewView(func(ds *appsv1.DaemonSet) (string, inject.DaemonSet, bool) {
			return ungrouped, inject.DaemonSetOf(ds), true
		}),
		classes: mirror.NewView(func(o *unstructured.Unstructured) (string, inject.ComputeClass, bool) {
			class, err := inject.ComputeClassOf(o)
			return ungrouped, class, err == nil
		}),
		namespaces: mirror.NewView(func(o metav1.Object) (string, namespace, bool) { return o.GetName(), namespaceOf(o), true }),
		templates: mirror.NewView(func(t *resourcev1.ResourceClaimTemplate) (string, inject.ClaimTemplate, bool) {
			return t.Namespace, inject.ClaimTemplateOf(t), true
		}),
		limits: mirror.NewView(func(r *corev1.LimitRange) (string, inject.LimitRange, bool) {
			return r.Namespace, inject.LimitRangeOf(r), true
		}),
		jobs:   jobwiring.New(live),
		queues: cachedGetter(kueue.From(live)),
		releases: mirror.NewTally(func(pod metav1.Object) (job, release string) {
			if pod.GetDeletionTimestamp() != nil || pod.GetLabels()[v1alpha1.WiredForLabel] == "" {
				return "", ""
			}
			return jobKey(pod.GetNamespace(), pod), pod.GetLabels()[v1alpha1.WiredForLabel]
		}),
	}
	classList := &unstructured.UnstructuredList{}
	classList.SetGroupVersionKind(kube.ListKind(facts.ComputeClassKind))
	c.mirrors = []*mirror.Mirror{
		{Name: "nodes", NewList: mirror.Metadata(nodeKind), Store: c.nodes},
		{Name: "namespaces", NewList: mirror.Metadata(namespaceKind), Store: c.namespaces},
		{Name: "GPUPools", NewList: mirror.Whole(&v1alpha1.GPUPoolList{}), Store: c.pools},
		// Only a GKE cluster that was created with multi-networking has these two.
		{Name: "Networks", NewList: mirror.Metadata(networkKind), Store: c.networks, Optional: true},
		{Name: "GKENetworkParamSets", NewList: mirror.Whole(&networkv1.GKENetworkParamSetList{}), Store: c.devices, Optional: true},
		{Name: "DaemonSets", NewList: mirror.Whole(&appsv1.DaemonSetList{}), Store: c.daemonSets, Optional: true},
		{Name: "ResourceClaimTemplates", NewList: mirror.Whole(&resourcev1.ResourceClaimTemplateList{}), Store: c.templates, Optional: true},
		{Name: "ComputeClasses", NewList: mirror.Whole(classList), Store: c.classes, Optional: true},
		{Name: "LimitRanges", NewList: mirror.Whole(&corev1.LimitRangeList{}), Store: c.limits, Optional: true},
		c.jobs.Mirror(),
		{Name: "wired pods", NewList: mirror.Metadata(kube.PodKind), Store: c.releases, Optional: true,
			Labels: v1alpha1.WiredForLabel, Fields: kube.UnfinishedPods.String()},
	}
	return c
}

func jobKey(namespace string, pod metav1.Object) string {
	if job := inject.JobOf(pod); job != "" {
		return namespace + "/" + job
	}
	return ""
}

func (c *caches) run(ctx context.Context) {
	var running sync.WaitGroup
	for _, m := range c.mirrors {
		running.Go(func() { m.Run(ctx, c.client) })
	}
	running.Wait()
}

func (c *caches) ready(*http.Request) error {
	for _, m := range c.mirrors {
		if !m.Synced() {
			return fmt.Errorf("the cluster's %s have not been read yet", m.Name)
		}
	}
	return nil
}

// cachedFacts returns what is known for a pod in a namespace, but for the nodes, and whether that includes the namespace itself.
func (c *caches) cachedFacts(name string) (_ inject.Cluster, hasNamespace bool) {
	cluster := inject.Cluster{
		Complete: true, Namespace: name, ClaimTemplates: c.templates.List(name), LimitRanges: c.limits.List(name),
		Networks: c.networks.List(ungrouped), DeviceNetworks: c.devices.List(ungrouped),
		Pools: c.pools.List(ungrouped), DaemonSets: c.daemonSets.List(ungrouped), ComputeClasses: c.classes.List(ungrouped),
	}
	for _, ns := range c.namespaces.List(name) {
		cluster.NamespaceLabels, cluster.NamespaceAnnotations, hasNamespace = ns.labels, ns.annotations, true
	}
	return cluster, hasNamespace
}

// withNodes adds those that can make a difference to the pod.
func (c *caches) withNodes(cluster inject.Cluster, pod *inject.Pod, table *machineconfig.Table) inject.Cluster {
	cluster.Nodes = c.nodes.sample(inject.NodeLabelsRead(pod, table, cluster))
	return cluster
}

func (c *caches) factsFor(ctx context.Context, req *request, table *machineconfig.Table) (inject.Cluster, error) {
	if err := c.ready(nil); err != nil {
		return inject.Cluster{}, err
	}
	if !req.auditOnly {
		awaitPools(ctx, c.pools, req.Pod.Pool())
	}
	cluster, hasNamespace := c.cachedFacts(req.Namespace)
	cluster.Admitting, cluster.JobReleases = true, c.releases.Values(jobKey(req.Namespace, req.Pod.ObjectMeta()))
	if !hasNamespace || hasStaleNamespaceLabels(cluster.NamespaceLabels, req) {
		live := &metav1.PartialObjectMetadata{}
		live.SetGroupVersionKind(namespaceKind)
		if err := c.client.Get(ctx, client.ObjectKey{Name: req.Namespace}, live); client.IgnoreNotFound(err) != nil {
			return cluster, fmt.Errorf("reading namespace %q: %w", req.Namespace, err)
		}
		cluster.NamespaceLabels, cluster.NamespaceAnnotations = live.Labels, live.Annotations
	}
	// The API server has seen a LimitRange that the cache has not, as when one file holds both it and the pod.
	if len(cluster.LimitRanges) == 0 && facts.Meta(&req.Pod).Annotations[limitRangerAnnotation] != "" {
		var live corev1.LimitRangeList
		if err := c.client.List(ctx, &live, client.InNamespace(req.Namespace)); err != nil && !apierrors.IsForbidden(err) {
			return cluster, fmt.Errorf("reading the LimitRanges of namespace %q: %w", req.Namespace, err)
		}
		cluster.LimitRanges = list.Map(live.Items, func(r corev1.LimitRange) inject.LimitRange { return inject.LimitRangeOf(&r) })
	}
	if err := c.readMissingReferences(ctx, &cluster, &req.Pod); err != nil {
		return cluster, err
	}
	flavors, err := c.awaitedFlavors(ctx, req.Namespace, &req.Pod)
	cluster.Flavors = flavors
	return c.withNodes(cluster, &req.Pod, table), err
}

// readMissingReferences asks the API server for what the pod refers to and no cache has: a ResourceClaim, a template of an
// earlier version than v1, or a template or a ComputeClass that was made an instant ago.
func (c *caches) readMissingReferences(ctx context.Context, cluster *inject.Cluster, pod *inject.Pod) error {
	// It is four times a claim for each GPU and each NIC of a node.
	const maxReads = 64
	unseen := facts.MissingReferences(pod, cluster)
	// Every request shares the cached lists.
	cluster.ClaimTemplates, cluster.ComputeClasses = slices.Clip(cluster.ClaimTemplates), slices.Clip(cluster.ComputeClasses)
	for _, ref := range unseen[:min(len(unseen), maxReads)] {
		object, err := kube.Get(ctx, c.client, ref.GroupKind, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name})
		if err == nil {
			facts.Add(cluster, object)
		} else if !kube.IsAbsentOrForbidden(err) {
			return fmt.Errorf("reading %s %q: %w", ref.Kind, ref.Name, err)
		}
	}
	return nil
}

// hasStaleNamespaceLabels reports whether a pod was sent because of a label on its namespace that the cached labels do not show.
func hasStaleNamespaceLabels(cached map[string]string, req *request) bool {
	if !req.Pod.DefersToNamespace() {
		return false
	}
	mode, invalid := facts.NamespaceMode(cached)
	return invalid != nil || mode == facts.Off || (mode == facts.Audit) != req.auditOnly
}

package manifest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

// Surroundings are what the input's pods are wired against: a cluster, if there is one, as it will be once the
// input has been applied.
type Surroundings struct {
	Table *machineconfig.Table
	// Namespace is that of objects that give none.
	Namespace string
	// Live returns a cluster's facts. It is nil offline.
	Live func(namespace string) (inject.Cluster, error)
	// LiveQueues reads its Kueue objects.
	LiveQueues kueue.Getter
	// LiveObjects reads any other of its objects, such as a TrainJob's runtime.
	LiveObjects Getter
	// RequestTopology has Inject ask Kueue to put each template's pods close together.
	RequestTopology bool

	declared      map[objectKey]Object
	runtimesInUse map[objectKey]bool
	namespaces    map[string]metav1.ObjectMeta
	claims        declaredClaims
	// clusterWide has the input's ComputeClasses, and NVIDIA's DRA driver.
	clusterWide inject.Cluster
	limitRanges map[string][]inject.LimitRange
	pools       []*v1alpha1.GPUPool
	networks    []string
}

// Getter reads an object of any kind from a cluster.
type Getter func(context.Context, schema.GroupKind, client.ObjectKey) (*unstructured.Unstructured, error)

// ObjectsFrom returns a Getter for a cluster.
func ObjectsFrom(c client.Client) Getter {
	return func(ctx context.Context, kind schema.GroupKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
		mapping, err := c.RESTMapper().RESTMapping(kind)
		if err != nil {
			return nil, err
		}
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(mapping.GroupVersionKind)
		return object, c.Get(ctx, key, object)
	}
}

var errNotInInput = errors.New("it is not in the input")

type objectKey struct {
	schema.GroupKind
	client.ObjectKey
}

// keyOf is for the kinds that other objects refer to by name: Kueue's, and Trainer's runtimes.
func (s *Surroundings) keyOf(o Object) objectKey {
	key := objectKey{schema.GroupKind{Group: kueue.Group, Kind: o.kind}, client.ObjectKey{Name: o.Name()}}
	if o.isRuntime() {
		key.Group = trainerGroup
	}
	if o.kind == "LocalQueue" || o.kind == "TrainingRuntime" {
		key.Namespace = s.NamespaceOf(o)
	}
	return key
}

// Declare takes in the objects among the documents that wiring depends on.
func (s *Surroundings) Declare(documents []*Document) error {
	s.namespaces, s.claims, s.clusterWide = map[string]metav1.ObjectMeta{}, declaredClaims{}, inject.Cluster{}
	s.limitRanges = map[string][]inject.LimitRange{}
	pools, err := Pools(documents, s.Table, gke.Cluster{})
	if err != nil {
		return err
	}
	for _, pool := range pools {
		// Which namespaces it serves is for a cluster to judge.
		if pool.Status = (v1alpha1.GPUPoolStatus{Wiring: &pool.Plan.Wiring}); s.Live == nil {
			pool.Spec.NamespaceSelector = nil
		}
		s.pools = append(s.pools, pool.GPUPool)
	}
	var errs []error
	s.declared, s.runtimesInUse = map[objectKey]Object{}, map[objectKey]bool{}
	for _, o := range Objects(documents) {
		switch {
		case o.Is(kueue.Group, "LocalQueue"), o.Is(kueue.Group, "ClusterQueue"), o.Is(kueue.Group, "ResourceFlavor"), o.isRuntime():
			s.declared[s.keyOf(o)] = o
		case o.Is(trainerGroup, "TrainJob"):
			s.runtimesInUse[s.runtimeKey(o)] = true
		case o.Is("", "Namespace"):
			// Read as text, since a bare true is no reason to give up on a Namespace.
			s.namespaces[o.Name()] = metav1.ObjectMeta{Labels: scalars(o.node, "metadata", "labels"), Annotations: scalars(o.node, "metadata", "annotations")}
		case o.Is(networkv1.GroupName, "Network"):
			s.networks = append(s.networks, o.Name())
		case o.Is("", "LimitRange"):
			limits, err := Decode[corev1.LimitRange](o)
			if errs = append(errs, err); err == nil {
				s.limitRanges[s.NamespaceOf(o)] = append(s.limitRanges[s.NamespaceOf(o)], inject.LimitRangeOf(limits))
			}
		case o.Is(facts.ComputeClassKind.Group, facts.ComputeClassKind.Kind):
			// The pods that select a malformed one are told that it cannot be read.
			if class, err := Decode[unstructured.Unstructured](o); err == nil {
				facts.Add(&s.clusterWide, class)
			}
		case o.Is(appsv1.GroupName, "DaemonSet"):
			// What else a DaemonSet tells depends on all the others, which only a cluster has.
			if ds, err := Decode[appsv1.DaemonSet](o); err == nil && facts.DomainDriverOf(inject.DaemonSetOf(ds)) != nil {
				ds.Namespace = s.NamespaceOf(o)
				facts.Add(&s.clusterWide, ds)
			}
		default:
			errs = append(errs, s.claims.declare(s.NamespaceOf(o), o))
		}
	}
	return errors.Join(errs...)
}

// NamespaceOf returns the namespace that an object goes to.
func (s *Surroundings) NamespaceOf(o Object) string { return cmp.Or(o.Namespace(), s.Namespace) }

// Of returns the facts for an object's pods. Every pool in them is ready, so that no pod gets a gate: nothing
// might be there to lift it.
func (s *Surroundings) Of(o Object) (facts inject.Cluster, err error) {
	name := s.NamespaceOf(o)
	if s.Live != nil {
		if facts, err = s.Live(name); err != nil {
			return facts, err
		}
	}
	facts.Namespace, facts.Workload = name, o.jobName()
	if namespace, ok := s.namespaces[name]; ok {
		facts.NamespaceLabels, facts.NamespaceAnnotations = merged(facts.NamespaceLabels, namespace.Labels), merged(facts.NamespaceAnnotations, namespace.Annotations)
	}
	facts.ClaimTemplates = slices.Concat(s.claims[name].ClaimTemplates, facts.ClaimTemplates)
	facts.Claims = slices.Concat(s.claims[name].Claims, facts.Claims)
	facts.ComputeClasses = slices.Concat(s.clusterWide.ComputeClasses, facts.ComputeClasses)
	facts.DaemonSets = byName(s.clusterWide.DaemonSets, facts.DaemonSets, inject.DaemonSet.String)
	facts.Networks = slices.Concat(s.networks, facts.Networks)
	facts.LimitRanges = byName(s.limitRanges[name], facts.LimitRanges, func(r inject.LimitRange) string { return r.Name })
	livePools := facts.Pools
	facts.Pools = byName(s.pools, facts.Pools, func(pool *v1alpha1.GPUPool) string { return pool.Name })
	for i, pool := range facts.Pools {
		facts.Pools[i] = pool.DeepCopy()
		// Its state stays, since one that cannot be built takes fewer pods.
		state := pool.State()
		state.Type, state.Status = v1alpha1.ReadyCondition, metav1.ConditionTrue
		facts.Pools[i].Status.Conditions = append([]metav1.Condition{state}, pool.Status.Conditions...)
		// Applying a pool does not make it younger.
		if at := slices.IndexFunc(livePools, func(live *v1alpha1.GPUPool) bool { return live.Name == pool.Name }); at >= 0 {
			facts.Pools[i].CreationTimestamp = livePools[at].CreationTimestamp
		}
	}
	return facts, nil
}

// byName returns both lists in order of name. An object of the input replaces the cluster's of its name.
func byName[T any](declared, live []T, name func(T) string) []T {
	both := slices.Concat(declared, live)
	slices.SortStableFunc(both, func(a, b T) int { return cmp.Compare(name(a), name(b)) })
	return slices.CompactFunc(both, func(a, b T) bool { return name(a) == name(b) })
}

// merged lays one map over another, as kubectl apply does.
func merged[M ~map[K]V, K comparable, V any](under, over M) M {
	both := M{}
	maps.Copy(both, under)
	maps.Copy(both, over)
	return both
}

package manifest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

// Environment is what the input's pods are wired against: a cluster, if there is one, as it will be once the
// input has been applied.
type Environment struct {
	Table *machineconfig.Table
	// Namespace is that of objects that give none.
	Namespace string
	// RequestTopology has Inject ask Kueue to put each template's pods close together.
	RequestTopology bool

	// These are nil offline.
	liveFacts   func(namespace string) (inject.Cluster, error)
	liveQueues  kueue.Getter
	liveObjects func(context.Context, schema.GroupKind, client.ObjectKey) (*unstructured.Unstructured, error)

	declared      map[objectKey]Object
	runtimesInUse map[objectKey]bool
	inputFacts    inputFacts
}

// UseCluster has facts, queues and runtimes read from a cluster too.
func (s *Environment) UseCluster(c client.Client, factsOf func(namespace string) (inject.Cluster, error)) {
	s.liveFacts, s.liveQueues = factsOf, kueue.From(c)
	s.liveObjects = func(ctx context.Context, kind schema.GroupKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
		return kube.Get(ctx, c, kind, key)
	}
}

var errNotInInput = errors.New("it is not in the input")

type objectKey struct {
	schema.GroupKind
	client.ObjectKey
}

// keyOf is for the kinds that other objects refer to by name: Kueue's, and Trainer's runtimes.
func (s *Environment) keyOf(o Object) objectKey {
	key := objectKey{schema.GroupKind{Group: kueue.Group, Kind: o.kind}, client.ObjectKey{Name: o.Name()}}
	if o.isRuntime() {
		key.Group = trainerGroup
	}
	if o.kind == "LocalQueue" || o.kind == "TrainingRuntime" {
		key.Namespace = s.NamespaceOf(o)
	}
	return key
}

// AddInput takes in the objects among the documents that wiring depends on.
func (s *Environment) AddInput(documents []*Document) error {
	s.inputFacts = inputFacts{}
	pools, err := Pools(documents, s.Table, gke.Cluster{})
	if err != nil {
		return err
	}
	for _, pool := range pools {
		// Which namespaces it serves is for a cluster to judge.
		if pool.Status = (v1alpha1.GPUPoolStatus{Wiring: &pool.Plan.Wiring}); s.liveFacts == nil {
			pool.Spec.NamespaceSelector = nil
		}
		facts.Add(&s.inputFacts.clusterWide, pool.GPUPool)
	}
	var errs []error
	s.declared, s.runtimesInUse = map[objectKey]Object{}, map[objectKey]bool{}
	for _, o := range Objects(documents) {
		switch {
		case o.Is(kueue.Group, "LocalQueue"), o.Is(kueue.Group, "ClusterQueue"), o.Is(kueue.Group, "ResourceFlavor"), o.isRuntime():
			s.declared[s.keyOf(o)] = o
		case o.Is(trainerGroup, "TrainJob"):
			s.runtimesInUse[s.runtimeKey(o)] = true
		default:
			errs = append(errs, s.inputFacts.add(s.NamespaceOf(o), o))
		}
	}
	return errors.Join(errs...)
}

// NamespaceOf returns the namespace that an object goes to.
func (s *Environment) NamespaceOf(o Object) string { return cmp.Or(o.Namespace(), s.Namespace) }

// FactsFor returns the facts for an object's pods. Every pool in them is ready, so that no pod gets a gate: nothing
// might be there to lift it.
func (s *Environment) FactsFor(o Object) (cluster inject.Cluster, err error) {
	namespace := s.NamespaceOf(o)
	if s.liveFacts != nil {
		if cluster, err = s.liveFacts(namespace); err != nil {
			return cluster, err
		}
	}
	livePools := cluster.Pools
	cluster = s.inputFacts.applyTo(cluster, namespace)
	cluster.Namespace, cluster.Workload = namespace, o.jobName()
	cluster.Pools = list.Map(cluster.Pools, func(pool *v1alpha1.GPUPool) *v1alpha1.GPUPool {
		pool = pool.DeepCopy()
		// Its state stays, since one that cannot be built takes fewer pods.
		ready := pool.State()
		ready.Type, ready.Status = v1alpha1.ReadyCondition, metav1.ConditionTrue
		pool.Status.Conditions = slices.Insert(pool.Status.Conditions, 0, ready)
		// Applying a pool does not make it younger.
		if live, exists := list.Find(livePools, func(live *v1alpha1.GPUPool) bool { return live.Name == pool.Name }); exists {
			pool.CreationTimestamp = live.CreationTimestamp
		}
		return pool
	})
	return cluster, nil
}

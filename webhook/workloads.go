package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/internal/mirror"
	"github.com/gpudirect/gpudirect/webhook/kueue"
)

var workloadKind = schema.GroupKind{Group: kueue.Group, Kind: "Workload"}

// workload is the part of a Kueue Workload that we read. It is the same in v1beta1 and v1beta2.
type workload struct {
	Spec struct {
		Active    *bool  `json:"active"`
		QueueName string `json:"queueName"`
		PodSets   []struct {
			Name     string     `json:"name"`
			Template inject.Pod `json:"template"`
		} `json:"podSets"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
		Admission  struct {
			PodSetAssignments []struct {
				Name    string            `json:"name"`
				Flavors map[string]string `json:"flavors"`
			} `json:"podSetAssignments"`
		} `json:"admission"`
	} `json:"status"`
}

func (w *workload) isPending() bool {
	return (w.Spec.Active == nil || *w.Spec.Active) &&
		!meta.IsStatusConditionTrue(w.Status.Conditions, "Admitted") && !meta.IsStatusConditionTrue(w.Status.Conditions, "Finished")
}

func (w *workload) flavorsOf(podSet string) (flavors []string) {
	for _, assignment := range w.Status.Admission.PodSetAssignments {
		if assignment.Name == podSet {
			flavors = slices.AppendSeq(flavors, maps.Values(assignment.Flavors))
		}
	}
	slices.Sort(flavors)
	return slices.Compact(flavors)
}

// workloadWatcher marks a lazy pool as demanded when a pending Workload's pods would go to it. Those pods do not exist
// yet, and Kueue may be waiting for the pool's nodes before it lets them.
type workloadWatcher struct {
	table  func() *machineconfig.Table
	caches *caches
	demand *demandMarker
	// failed asks for another look at every Workload.
	failed atomic.Bool
}

// run keeps no Workloads. It watches them only while some pool is idle, and lists them afresh when the idle pools change.
func (q *workloadWatcher) run(ctx context.Context) {
	// The longer period is for what else decides a pod's pool, such as its namespace's labels.
	const period, retryAfter, relistAfter = 250 * time.Millisecond, 10 * time.Second, 5 * time.Minute
	var watched string
	var since time.Time
	var watching sync.WaitGroup
	stop := func() {}
	defer func() { stop(); watching.Wait() }()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		idle, age := q.idlePools(), time.Since(since)
		if idle == watched && age < relistAfter && (age < retryAfter || !q.failed.Load()) {
			return
		}
		stop()
		q.failed.Store(false)
		if watched, since = idle, time.Now(); idle != "" {
			ctx, stop = context.WithCancel(ctx)
			m := &mirror.Mirror{Name: "Workloads", NewList: q.newList, Optional: true, Store: callbackStore(func(o *unstructured.Unstructured) {
				if err := q.markPoolsFor(ctx, o); err != nil && ctx.Err() == nil {
					log.FromContext(ctx).Error(err, "Could not tell whether a Workload needs a GPUPool", "namespace", o.GetNamespace(), "workload", o.GetName())
					q.failed.Store(true)
				}
			})}
			watching.Go(func() { m.Run(ctx, q.caches.client) })
		}
	}, period)
}

// idlePools sums up the pools that wait for demand.
func (q *workloadWatcher) idlePools() (summary string) {
	if q.caches.ready(nil) != nil {
		return ""
	}
	for _, pool := range q.caches.pools.List(ungrouped) {
		if !pool.IsDemanded() && pool.Status.Wiring != nil {
			summary += fmt.Sprintln(pool.UID, pool.Generation)
		}
	}
	return summary
}

func (q *workloadWatcher) newList() (client.ObjectList, error) {
	return kube.NewUnstructuredList(q.caches.client, workloadKind)
}

func (q *workloadWatcher) markPoolsFor(ctx context.Context, object *unstructured.Unstructured) (err error) {
	// One tenant's Workload must not end the process, and again at each start.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	var w workload
	data, err := object.MarshalJSON()
	if err := errors.Join(err, json.Unmarshal(data, &w)); err != nil || !w.isPending() {
		return nil // A template that cannot be read makes no pods either.
	}
	cluster, hasNamespace := q.caches.cachedFacts(object.GetNamespace())
	if !hasNamespace {
		return errors.New("its namespace is not known yet")
	}
	for _, podSet := range w.Spec.PodSets {
		if err := q.caches.readMissingReferences(ctx, &cluster, &podSet.Template); err != nil {
			return err
		}
		// A pod that is left alone needs no more reads.
		if result, refusal := inject.Wire(&podSet.Template, q.table(), cluster); refusal == nil && result.Stack == "" {
			continue
		}
		choices, err := q.flavorsFor(ctx, &w, object.GetNamespace(), podSet.Name, &podSet.Template)
		if err != nil {
			return err
		}
		if pool := q.onlyPool(&podSet.Template, choices, cluster); pool != nil {
			if err := q.demand.mark(ctx, pool, object.GetNamespace(), &podSet.Template); err != nil {
				return err
			}
		}
	}
	return nil
}

// flavorsFor returns those that Kueue may give a pod set. Once it has reserved quota, all of its flavors count as one.
func (q *workloadWatcher) flavorsFor(ctx context.Context, w *workload, namespace, podSet string, pod *inject.Pod) ([]kueue.Flavor, error) {
	if assigned := w.flavorsOf(podSet); len(assigned) > 0 {
		flavors, err := q.caches.queues.Flavors(ctx, assigned...)
		labels := map[string]string{}
		for _, flavor := range flavors {
			maps.Copy(labels, flavor.NodeLabels)
		}
		return []kueue.Flavor{{NodeLabels: labels}}, client.IgnoreNotFound(err)
	}
	var flavors []kueue.Flavor
	var err error
	if w.Spec.QueueName != "" {
		flavors, err = q.caches.queues.FlavorsFor(ctx, namespace, w.Spec.QueueName, pod)
	}
	if w.Spec.QueueName == "" || kube.IsAbsent(err) {
		return []kueue.Flavor{{}}, nil // The template is all that there is to go by.
	}
	return flavors, err
}

// onlyPool returns the pool that the pod goes to whichever choice Kueue makes, or nil. A pod that would be refused is no reason to spend.
func (q *workloadWatcher) onlyPool(pod *inject.Pod, choices []kueue.Flavor, cluster inject.Cluster) (pool *v1alpha1.GPUPool) {
	table := q.table()
	wire := func(placed *inject.Pod) (inject.Result, error) {
		return inject.Wire(placed, table, q.caches.withNodes(cluster, placed, table))
	}
	for under := range kueue.Try(pod, cluster.NamespaceLabels, choices, wire) {
		switch {
		case under.Refusal != nil:
		case under.Result.Pool == nil || (pool != nil && pool != under.Result.Pool):
			return nil
		default:
			pool = under.Result.Pool
		}
	}
	return pool
}

// cachedGetter remembers answers for a moment, since a thousand Workloads can share one queue.
func cachedGetter(get kueue.Getter) kueue.Getter {
	type answer struct {
		object *kueue.Object
		err    error
	}
	answers := cache.NewLRUExpireCache(1000)
	return func(ctx context.Context, kind string, key client.ObjectKey) (*kueue.Object, error) {
		known, ok := answers.Get(kind + key.String())
		if !ok {
			object, err := get(ctx, kind, key)
			if known = (answer{object, err}); client.IgnoreNotFound(err) == nil {
				answers.Add(kind+key.String(), known, time.Second)
			}
		}
		return known.(answer).object, known.(answer).err
	}
}

// callbackStore is a mirror.Store that keeps nothing.
type callbackStore func(*unstructured.Unstructured)

func (put callbackStore) Put(_ string, o metav1.Object) { put(o.(*unstructured.Unstructured)) }
func (callbackStore) Remove(string)                     {}
func (callbackStore) Keys() []string                    { return nil }

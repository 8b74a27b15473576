package webhook

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// view is a list of summaries of one kind of object, in name order. Unlike a list from the cache, it is
// built once for each change and not once for each pod.
type view[T any] struct {
	summarize func(metav1.Object) T
	synced    func() bool

	mu     sync.Mutex
	byName map[string]T
	sorted []T // nil when out of date
}

func newView[T any](summarize func(metav1.Object) T) *view[T] {
	return &view[T]{summarize: summarize, synced: func() bool { return true }, byName: map[string]T{}}
}

// watch must be called before the manager starts.
func (v *view[T]) watch(ctx context.Context, informers cache.Informers, kind client.Object) error {
	informer, err := informers.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    v.put,
		UpdateFunc: func(_, object any) { v.put(object) },
		DeleteFunc: v.remove,
	})
	if err != nil {
		return err
	}
	v.synced = registration.HasSynced
	return nil
}

func (v *view[T]) put(object any) {
	o, ok := object.(metav1.Object)
	if !ok {
		return
	}
	summary := v.summarize(o)
	v.mu.Lock()
	defer v.mu.Unlock()
	if old, ok := v.byName[o.GetName()]; !ok || !reflect.DeepEqual(old, summary) {
		v.byName[o.GetName()], v.sorted = summary, nil
	}
}

func (v *view[T]) remove(object any) {
	name, err := toolscache.DeletionHandlingObjectToName(object)
	if err != nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.byName, name.Name)
	v.sorted = nil
}

// list returns a slice that callers share and must not change.
func (v *view[T]) list() []T {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.sorted == nil {
		v.sorted = make([]T, 0, len(v.byName))
		for _, name := range slices.Sorted(maps.Keys(v.byName)) {
			v.sorted = append(v.sorted, v.byName[name])
		}
	}
	return v.sorted
}

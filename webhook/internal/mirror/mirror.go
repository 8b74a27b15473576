// Package mirror keeps summaries of a cluster's objects. Unlike an informer, it holds no copy of the objects
// themselves, and it copes with a kind that the cluster gets only later.
package mirror

import (
	"context"
	"errors"
	"io"
	"math"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gpudirect/gpudirect/internal/kube"
)

// Store receives the objects of one kind, from one goroutine.
type Store interface {
	Put(key string, object metav1.Object)
	Remove(key string)
	Keys() []string
}

// Mirror feeds a Store.
type Mirror struct {
	// Name is for the log.
	Name string
	// NewList returns an empty list of the kind.
	NewList func() (client.ObjectList, error)
	// Labels and Fields are selectors.
	Labels, Fields string
	// Optional makes a kind that the cluster lacks, or that we may not read, count as empty.
	Optional bool
	Store    Store

	synced atomic.Bool
}

// Metadata lists only the metadata of a kind.
func Metadata(kind schema.GroupVersionKind) func() (client.ObjectList, error) {
	return func() (client.ObjectList, error) { return kube.NewMetadataList(kind), nil }
}

// Whole lists whole objects.
func Whole(list client.ObjectList) func() (client.ObjectList, error) {
	return func() (client.ObjectList, error) { return list.DeepCopyObject().(client.ObjectList), nil }
}

// Synced reports whether the Store has been filled.
func (m *Mirror) Synced() bool { return m.synced.Load() }

// Run feeds the Store until ctx is done.
func (m *Mirror) Run(ctx context.Context, c client.WithWatch) {
	reflector := cache.NewReflectorWithOptions(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return m.readAll(ctx, c)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			list, err := m.NewList()
			if err != nil {
				return nil, err
			}
			return c.Watch(ctx, list, m.listOptions(options))
		},
	}, nil, feed{m}, cache.ReflectorOptions{Name: m.Name, TypeDescription: m.Name})

	logger, wasForbidden := log.FromContext(ctx).WithValues("kind", m.Name), false
	delay := wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 15 * time.Second}
	_ = delay.DelayWithReset(clock.RealClock{}, 10*time.Minute).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := reflector.ListAndWatchWithContext(ctx)
		forbidden := apierrors.IsForbidden(err)
		switch {
		case err == nil || ctx.Err() != nil || errors.Is(err, io.EOF):
		case m.Optional && kube.IsAbsent(err):
			_ = feed{m}.Replace(nil, "")
		case m.Optional && forbidden:
			if m.synced.Store(true); !wasForbidden {
				logger.Error(err, "Going on without this kind; grant what the chart's ClusterRole does")
			}
		default:
			logger.Error(err, "Could not watch the cluster, and will try again")
		}
		wasForbidden = forbidden
		return false, nil //nolint:nilerr // Every error is retried.
	})
}

// readAll stores the objects page by page and returns only their names, so that they are never all in memory.
// It asks for no resource version, as with one the API server may send all at once.
func (m *Mirror) readAll(ctx context.Context, c client.Reader) (runtime.Object, error) {
	names := &metav1.PartialObjectMetadataList{}
	for options := (metav1.ListOptions{Limit: 200}); ; {
		page, err := m.NewList()
		if err == nil {
			err = c.List(ctx, page, m.listOptions(options))
		}
		if err == nil {
			err = meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
				name, err := feed{m}.keep(object)
				names.Items = append(names.Items, name)
				return err
			})
		}
		if err != nil {
			return nil, err
		}
		if names.ResourceVersion, options.Continue = page.GetResourceVersion(), page.GetContinue(); options.Continue == "" {
			return names, nil
		}
	}
}

func (m *Mirror) listOptions(options metav1.ListOptions) *client.ListOptions {
	options.LabelSelector, options.FieldSelector = m.Labels, m.Fields
	return &client.ListOptions{Raw: &options, Limit: options.Limit, Continue: options.Continue}
}

// feed is the store that a reflector expects.
type feed struct{ *Mirror }

func (f feed) Add(object any) error { return f.Update(object) }
func (f feed) Resync() error        { return nil }

func (f feed) Update(object any) error {
	_, err := f.keep(object)
	return err
}

// keep stores an object, and returns one that has only its name.
func (f feed) keep(object any) (name metav1.PartialObjectMetadata, _ error) {
	o, err := meta.Accessor(object)
	if err != nil {
		return name, err
	}
	f.Store.Put(cache.MetaObjectToName(o).String(), o)
	name.Namespace, name.Name = o.GetNamespace(), o.GetName()
	return name, nil
}

// Transformer does for a list that is streamed what readAll does for one in pages.
func (f feed) Transformer() cache.TransformFunc {
	return func(object any) (any, error) {
		name, err := f.keep(object)
		return &name, err
	}
}

func (f feed) Delete(object any) error {
	key, err := cache.MetaNamespaceKeyFunc(object)
	if err == nil {
		f.Store.Remove(key)
	}
	return err
}

// Replace is given the names of objects that have been stored already, and removes the rest.
func (f feed) Replace(objects []any, _ string) error {
	present := make(map[string]bool, len(objects))
	for _, object := range objects {
		key, err := cache.MetaNamespaceKeyFunc(object)
		if err != nil {
			return err
		}
		present[key] = true
	}
	for _, key := range f.Store.Keys() {
		if !present[key] {
			f.Store.Remove(key)
		}
	}
	f.synced.Store(true)
	return nil
}

package explain

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// usualKinds are offered for completion. Any other may be typed.
var usualKinds = strings.Fields("cronjob daemonset deployment job jobset leaderworkerset mpijob pod pytorchjob raycluster rayjob statefulset trainjob")

// Finder looks up a namespace's objects by the words that kubectl takes for their kinds.
type Finder struct {
	cluster   *live.Connection
	namespace string
	mapper    meta.RESTMapper
}

// NewFinder returns one for a namespace.
func NewFinder(cluster *live.Connection, namespace string) Finder {
	discovered := memory.NewMemCacheClient(cluster.Discovery)
	return Finder{cluster, namespace, restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(discovered), discovered, nil)}
}

func (f Finder) kind(word string) (schema.GroupVersionKind, error) {
	versioned, resource := schema.ParseResourceArg(strings.ToLower(word))
	if versioned != nil {
		if kind, err := f.mapper.KindFor(*versioned); err == nil {
			return kind, nil
		}
	}
	return f.mapper.KindFor(resource.WithVersion(""))
}

// Kinds returns the usual kinds of workload that the cluster has.
func (f Finder) Kinds() []string {
	return list.Filter(usualKinds, func(word string) bool { _, err := f.kind(word); return err == nil })
}

// Names returns those of the objects of a kind, as far as they can be read.
func (f Finder) Names(ctx context.Context, word string) []string {
	kind, err := f.kind(word)
	if err != nil {
		return nil
	}
	return list.Map(listMetadata(ctx, f.cluster, kind, f.namespace).Items, func(o metav1.PartialObjectMetadata) string { return o.Name })
}

// Get returns an object.
func (f Finder) Get(ctx context.Context, word, name string) (*unstructured.Unstructured, error) {
	kind, err := f.kind(word)
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("the cluster has no kind %s; %s `kubectl api-resources` lists them all", text.Quote(word), text.Suggest(word, f.Kinds()))
	} else if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	if err = f.cluster.Get(ctx, client.ObjectKey{Namespace: f.namespace, Name: name}, object); !apierrors.IsNotFound(err) {
		return object, err
	}
	fix := "give its namespace with -n"
	if names := f.Names(ctx, word); len(names) > 0 {
		fix = text.Suggest(name, names) + " If not, " + fix
	}
	return nil, fmt.Errorf("namespace %s has no %s %s; %s", f.namespace, kind.Kind, text.Quote(name), fix)
}

func listMetadata(ctx context.Context, c client.Reader, kind schema.GroupVersionKind, namespace string) live.Listing[metav1.PartialObjectMetadata] {
	return live.List[metav1.PartialObjectMetadata](ctx, c, kube.NewMetadataList(kind), nil, client.InNamespace(namespace))
}

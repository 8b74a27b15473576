package provision

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// fakeKube is controller-runtime's fake client, with what an API server adds to a new object. That client takes each
// object through JSON several times, which is half the cost of these tests, so the commonest calls copy from its tracker.
type fakeKube struct {
	client.Client
	tracker clienttesting.ObjectTracker
	// podPatchErr, if it is set, is the answer to a patch of a pod.
	podPatchErr error

	mu      sync.Mutex
	created int
}

func newFakeKube(t *testing.T) *fakeKube {
	// The fake client goes through every kind of its scheme for each patch, so this has few.
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{}, &corev1.PodList{}, &corev1.Node{}, &corev1.NodeList{},
		&corev1.Namespace{}, &corev1.Event{}, &corev1.EventList{}, &corev1.ConfigMap{})
	require.NoError(t, cmp.Or(networkv1.Install(scheme), v1alpha1.AddToScheme(scheme)))
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{networkAPI})
	mapper.Add(networkAPI.WithKind("Network"), meta.RESTScopeRoot)
	tracker := clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())
	return &fakeKube{tracker: tracker, Client: fake.NewClientBuilder().WithScheme(scheme).WithRESTMapper(mapper).WithObjectTracker(tracker).
		WithStatusSubresource(&v1alpha1.GPUPool{}).
		WithIndex(&corev1.Pod{}, "spec.nodeName", func(o client.Object) []string { return []string{o.(*corev1.Pod).Spec.NodeName} }).
		Build()}
}

// resourceOf takes an object or a list.
func (k *fakeKube) resourceOf(o runtime.Object) (schema.GroupVersionResource, schema.GroupVersionKind) {
	kind, _ := k.GroupVersionKindFor(o) // The tracker refuses the empty kind.
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	return resource, kind
}

func (k *fakeKube) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	resource, _ := k.resourceOf(into)
	stored, err := k.tracker.Get(resource, key.Namespace, key.Name)
	if err == nil {
		reflect.ValueOf(into).Elem().Set(reflect.ValueOf(asTypeOf(into, stored)).Elem())
	}
	return err
}

func (k *fakeKube) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	options := (&client.ListOptions{LabelSelector: labels.Everything()}).ApplyOptions(opts)
	if options.FieldSelector != nil {
		return k.Client.List(ctx, into, opts...)
	}
	resource, kind := k.resourceOf(into)
	stored, err := k.tracker.List(resource, kind, options.Namespace)
	if err != nil {
		return err
	}
	var items []runtime.Object
	err = meta.EachListItem(stored, func(item runtime.Object) error {
		if options.LabelSelector.Matches(labels.Set(item.(metav1.Object).GetLabels())) {
			items = append(items, asTypeOf(into, item))
		}
		return nil
	})
	slices.SortFunc(items, func(a, b runtime.Object) int {
		return cmp.Compare(a.(metav1.Object).GetName(), b.(metav1.Object).GetName())
	})
	return cmp.Or(err, meta.SetList(into, items))
}

func asTypeOf(wanted, stored runtime.Object) runtime.Object {
	switch wanted.(type) {
	case *metav1.PartialObjectMetadata, *metav1.PartialObjectMetadataList:
		return meta.AsPartialObjectMetadata(stored.(metav1.Object))
	}
	return stored
}

// write keeps a provisioner that has crashed from writing, which the fake client would let it do.
func (k *fakeKube) write(ctx context.Context, change func() error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	return change()
}

func (k *fakeKube) Create(ctx context.Context, o client.Object, _ ...client.CreateOption) error {
	return k.write(ctx, func() error {
		k.created++
		o.SetUID(types.UID(fmt.Sprint("uid-", k.created)))
		o.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
		o.SetGeneration(1)
		o.SetResourceVersion("1")
		resource, _ := k.resourceOf(o)
		return k.tracker.Create(resource, o, o.GetNamespace())
	})
}

func (k *fakeKube) Delete(ctx context.Context, o client.Object, opts ...client.DeleteOption) error {
	return k.write(ctx, func() error { return k.Client.Delete(ctx, o, opts...) })
}

func (k *fakeKube) Patch(ctx context.Context, o client.Object, patch client.Patch, opts ...client.PatchOption) error {
	if _, isPod := o.(*corev1.Pod); isPod && k.podPatchErr != nil {
		return k.podPatchErr
	}
	return k.write(ctx, func() error { return k.Client.Patch(ctx, o, patch, opts...) })
}

func (k *fakeKube) Status() client.SubResourceWriter { return fakeStatus{k.Client.Status(), k} }

type fakeStatus struct {
	client.SubResourceWriter
	kube *fakeKube
}

// Patch works the patch out only if someone else has written since the pool was read.
func (s fakeStatus) Patch(ctx context.Context, o client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	return s.kube.write(ctx, func() error {
		pool, stored := o.(*v1alpha1.GPUPool), &v1alpha1.GPUPool{}
		if s.kube.Get(ctx, client.ObjectKeyFromObject(pool), stored) != nil || stored.ResourceVersion != pool.ResourceVersion {
			return s.SubResourceWriter.Patch(ctx, pool, patch, opts...)
		}
		version, err := strconv.Atoi(stored.ResourceVersion)
		pool.ResourceVersion = strconv.Itoa(version + 1)
		stored.ResourceVersion, stored.Status = pool.ResourceVersion, pool.Status
		resource, _ := s.kube.resourceOf(stored)
		return cmp.Or(err, s.kube.tracker.Update(resource, stored, ""))
	})
}

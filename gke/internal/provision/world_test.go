package provision

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/emulator"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/machineconfig"
)

const (
	highPool = "machineType: a3-high, provisioning: Eager, deletionPolicy: Delete"
	l4Pool   = "machineType: g2-standard-4, provisioning: Eager, deletionPolicy: Delete"
	// An A4X pool has every kind of resource.
	a4xPool = "machineType: a4x, capacity: Reservation, reservation: r, provisioning: Eager, deletionPolicy: Delete"
)

var (
	clusterID = cloud.ClusterID{Project: emulator.Project, Location: "us-central1", Name: emulator.ClusterName}
	builtIn   = sync.OnceValues(func() (*machineconfig.Table, error) {
		ctrllog.SetLogger(logr.Discard())
		return machineconfig.Load("")
	})
)

// world is the provisioner's controllers, between Google's real clients on the emulator and a Kubernetes in memory.
// Nothing runs unless the test takes a step, and the clock is the test's.
type world struct {
	*testing.T
	cloud  *emulator.Emulator
	kube   client.WithWatch
	events *recorder
	// refusePatch, if it is set, is the API server's answer to a patch of a pod.
	refusePatch error
	// subnetsMayVanish is set if a subnet can be listed while its creation is under way, and that can then fail.
	subnetsMayVanish bool

	// These are one provisioner's, until stop is called.
	ctx     context.Context
	stop    context.CancelFunc
	pools   *poolController
	gates   *gateController
	scaleUp *scaleUpController
}

func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(newWorld(t, emulator.New(emulator.Options{OperationTime: 200 * time.Millisecond})))
	})
}

func runInWorld(t *testing.T, name string, test func(*world)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { inWorld(t, test) })
}

func newWorld(t *testing.T, google *emulator.Emulator) *world {
	// The fake client goes through every kind of its scheme for each patch, so this has few.
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{}, &corev1.PodList{}, &corev1.Node{}, &corev1.NodeList{},
		&corev1.Namespace{}, &corev1.Event{}, &corev1.EventList{}, &corev1.ConfigMap{})
	require.NoError(t, cmp.Or(networkv1.Install(scheme), v1alpha1.AddToScheme(scheme)))
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{networkAPI})
	mapper.Add(networkAPI.WithKind("Network"), meta.RESTScopeRoot)
	w := &world{T: t, cloud: google, events: &recorder{}}
	var uids atomic.Int64
	w.kube = fake.NewClientBuilder().WithScheme(scheme).WithRESTMapper(mapper).
		WithObjectTracker(clienttesting.NewObjectTracker(scheme, serializer.NewCodecFactory(scheme).UniversalDecoder())).
		WithStatusSubresource(&v1alpha1.GPUPool{}).
		WithIndex(&corev1.Pod{}, "spec.nodeName", func(o client.Object) []string { return []string{o.(*corev1.Pod).Spec.NodeName} }).
		WithInterceptorFuncs(interceptor.Funcs{
			Create: func(ctx context.Context, c client.WithWatch, o client.Object, opts ...client.CreateOption) error {
				o.SetUID(types.UID(fmt.Sprint("uid-", uids.Add(1))))
				o.SetCreationTimestamp(metav1.Now())
				o.SetGeneration(1)
				return unlessStopped(ctx, func() error { return c.Create(ctx, o, opts...) })
			},
			Delete: func(ctx context.Context, c client.WithWatch, o client.Object, opts ...client.DeleteOption) error {
				return unlessStopped(ctx, func() error { return c.Delete(ctx, o, opts...) })
			},
			Patch: func(ctx context.Context, c client.WithWatch, o client.Object, patch client.Patch, opts ...client.PatchOption) error {
				if _, isPod := o.(*corev1.Pod); isPod && w.refusePatch != nil {
					return w.refusePatch
				}
				return unlessStopped(ctx, func() error { return c.Patch(ctx, o, patch, opts...) })
			},
			SubResourcePatch: func(ctx context.Context, c client.Client, _ string, o client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
				return unlessStopped(ctx, func() error { return c.Status().Patch(ctx, o, patch, opts...) })
			},
		}).Build()
	w.add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}})
	w.restart()
	return w
}

// unlessStopped keeps a provisioner that has crashed from writing, which the fake client would let it do.
func unlessStopped(ctx context.Context, write func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return write()
}

// restart replaces the provisioner by one that remembers nothing.
func (w *world) restart() {
	table, err := builtIn()
	require.NoError(w, err)
	w.ctx, w.stop = context.WithCancel(w.Context())
	google, err := cloud.NewClient(w.ctx, cloud.Config{ClusterID: clusterID}, w.cloud.Client())
	require.NoError(w, err)
	opts := Options{Table: table, Resync: 5 * time.Minute}
	w.pools = &poolController{Options: opts, client: w.kube, events: w.events, hasNetworkAPI: true, lifetime: w.ctx, cloud: google}
	w.gates = &gateController{table: table, cache: w.kube, live: w.kube, announcer: newAnnouncer(w.events), lifted: prometheus.NewCounter(prometheus.CounterOpts{Name: "lifted"})}
	w.scaleUp = newScaleUpController(w.kube, w.kube, opts.Resync)
}

func requestOf(o client.Object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(o)}
}

// pass reconciles one pool, and returns when it asks to be looked at again.
func (w *world) pass(pool *v1alpha1.GPUPool) time.Duration {
	result, err := w.pools.Reconcile(w.ctx, requestOf(pool))
	if w.ctx.Err() == nil {
		require.NoError(w, err)
	}
	return result.RequeueAfter
}

// step gives each controller a turn, and GKE's. It returns the soonest that a pool asks for another.
func (w *world) step() (soonest time.Duration) {
	soonest = w.pools.Resync
	for _, pool := range w.allPools() {
		_, _ = finalizerController{w.kube}.Reconcile(w.ctx, &pool)
		soonest = min(soonest, cmp.Or(w.pass(&pool), soonest))
	}
	if w.readyNetworks() {
		soonest = 0
	}
	waiting, err := listWaiting(w.Context(), w.kube, client.HasLabels{v1alpha1.WaitingForLabel})
	require.NoError(w, err)
	for i := range waiting {
		_, _ = w.gates.Reconcile(w.ctx, requestOf(&waiting[i])) // It is tried again at the next step.
	}
	return soonest
}

func (w *world) sweep() {
	_, err := strayController{w.gates, w.pools.Resync}.Reconcile(w.ctx, wholeCluster)
	if w.ctx.Err() == nil {
		require.NoError(w, err)
	}
}

// readyNetworks is GKE's network controller, and reports whether it did anything.
func (w *world) readyNetworks() (changed bool) {
	for _, network := range listOf(w, &networkv1.NetworkList{}).Items {
		var params networkv1.GKENetworkParamSet
		if len(network.Status.Conditions) > 0 || w.kube.Get(w.Context(), client.ObjectKey{Name: network.Name}, &params) != nil {
			continue
		}
		var hasSubnet bool
		w.cloud.With(func(state *emulator.State) { hasSubnet = state.Subnets[params.Spec.VPCSubnet] != nil })
		if !hasSubnet {
			require.True(w, w.subnetsMayVanish, "parameter set %s was made before its subnet", params.Name)
			continue
		}
		network.Status.Conditions, changed = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionTrue}}, true
		require.NoError(w, w.kube.Update(w.Context(), &network))
	}
	return changed
}

func listOf[L client.ObjectList](w *world, list L) L {
	require.NoError(w, w.kube.List(w.Context(), list))
	return list
}

func (w *world) allPools() []v1alpha1.GPUPool { return listOf(w, &v1alpha1.GPUPoolList{}).Items }

// until takes steps, each when it is due, until one ends with nothing to complain of.
func (w *world) until(complaint func() string) {
	w.Helper()
	for range 100 {
		due := w.step()
		if complaint() == "" {
			return
		}
		time.Sleep(due)
	}
	require.Fail(w, "it did not happen in 100 steps", complaint())
}

func (w *world) add(objects ...client.Object) {
	for _, o := range objects {
		require.NoError(w, w.kube.Create(w.Context(), o))
	}
}

// refresh reports whether the object still exists.
func (w *world) refresh(o client.Object) bool {
	err := w.kube.Get(w.Context(), client.ObjectKeyFromObject(o), o)
	require.NoError(w, client.IgnoreNotFound(err))
	return !apierrors.IsNotFound(err)
}

// newPool returns an A3 Mega pool in us-central1-a, with the entries of a YAML mapping laid over its spec.
func (w *world) newPool(name, spec string) *v1alpha1.GPUPool {
	pool := &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.GPUPoolSpec{
		MachineType: "a3-mega", Zone: "us-central1-a", MaxNodes: 2, Capacity: v1alpha1.CapacityOnDemand, DeletionPolicy: v1alpha1.DeletionPolicyRetain,
	}}
	require.NoError(w, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pool.Spec))
	return pool
}

func (w *world) create(name, spec string) *v1alpha1.GPUPool {
	pool := w.newPool(name, spec)
	w.add(pool)
	return pool
}

func (w *world) edit(pool *v1alpha1.GPUPool, spec string) {
	require.True(w, w.refresh(pool))
	require.NoError(w, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pool.Spec))
	pool.Generation++
	require.NoError(w, w.kube.Update(w.Context(), pool))
}

func (w *world) annotate(pool *v1alpha1.GPUPool, key string) {
	require.True(w, w.refresh(pool))
	metav1.SetMetaDataAnnotation(&pool.ObjectMeta, key, time.Now().String())
	require.NoError(w, w.kube.Update(w.Context(), pool))
}

// state is the Ready condition, as "True Reason: message".
func (w *world) state(pool *v1alpha1.GPUPool) string {
	if !w.refresh(pool) {
		return "gone"
	}
	c := pool.State()
	return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
}

func (w *world) awaitState(pool *v1alpha1.GPUPool, texts ...string) {
	w.Helper()
	w.until(func() string {
		if got := w.state(pool); slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(got, text) }) {
			return fmt.Sprintf("%s says %q, and should say %q", pool.Name, got, texts)
		}
		return ""
	})
}

func (w *world) awaitReady(pool *v1alpha1.GPUPool) { w.Helper(); w.awaitState(pool, "True Ready:") }

// built returns a pool that is Ready.
func (w *world) built(name, spec string) *v1alpha1.GPUPool {
	w.Helper()
	pool := w.create(name, "provisioning: Eager, "+strings.Replace(spec, "provisioning: Eager, ", "", 1))
	w.awaitReady(pool)
	return pool
}

func (w *world) delete(pool *v1alpha1.GPUPool) {
	w.Helper()
	require.NoError(w, w.kube.Delete(w.Context(), pool))
	w.awaitState(pool, "gone")
}

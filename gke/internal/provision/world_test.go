package provision

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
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
	builtIn   = sync.OnceValues(func() (*machineconfig.Table, error) { return machineconfig.Load("") })
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	debug.SetGCPercent(800) // The heap is a few MB, and nearly all garbage.
	m.Run()
}

// world is the provisioner's controllers, between Google's real clients on the emulator and a Kubernetes in memory.
// Nothing runs unless the test takes a step, and the clock is the test's.
type world struct {
	*testing.T
	cloud  *emulator.Emulator
	kube   *fakeKube
	events *recorder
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
	w := &world{T: t, cloud: google, kube: newFakeKube(t), events: &recorder{}}
	w.add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}})
	w.restart()
	return w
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
	w.gates = &gateController{table: table, cache: w.kube, live: w.kube, jobEvents: newJobEventRecorder(w.events), lifted: prometheus.NewCounter(prometheus.CounterOpts{Name: "lifted"})}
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
	waiting, err := listGatedPods(w.Context(), w.kube, client.HasLabels{v1alpha1.WaitingForLabel})
	require.NoError(w, err)
	for i := range waiting {
		_, _ = w.gates.Reconcile(w.ctx, requestOf(&waiting[i])) // It is tried again at the next step.
	}
	return soonest
}

func (w *world) sweep() {
	_, err := pendingPodController{w.gates, w.pools.Resync}.Reconcile(w.ctx, singletonRequest)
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

package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// strayController finds the pods that wait on a pool and that no watch sees: those that lost their label while we
// were away, and those whose pool has gone or changed since their gate was lifted. Watching every unscheduled pod
// would cost something for each pod in the cluster, so it lists them, and seldom.
type strayController struct {
	*gateController
	resync time.Duration
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// wholeCluster is the one request of a controller that looks at everything at once.
var wholeCluster = reconcile.Request{}

// enqueueWhole lets a burst of changes gather for a delay, and so makes one run of it.
func enqueueWhole(delay time.Duration) handler.EventHandler {
	return handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { q.AddAfter(wholeCluster, delay) },
		UpdateFunc: func(_ context.Context, _ event.UpdateEvent, q queue) { q.AddAfter(wholeCluster, delay) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { q.AddAfter(wholeCluster, delay) },
	}
}

func (c strayController) setup(mgr manager.Manager) error {
	summary := func(o client.Object) string {
		pool := o.(*v1alpha1.GPUPool)
		return fmt.Sprint(pool.UID, pool.IsReady(), pool.Status.Wiring == nil, pool.DeletionTimestamp.IsZero())
	}
	return builder.ControllerManagedBy(mgr).Named("strays").
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error { q.Add(wholeCluster); return nil })).
		Watches(&v1alpha1.GPUPool{}, enqueueWhole(poll.after(0, c.resync)), builder.WithPredicates(predicate.Funcs{
			UpdateFunc: func(e event.UpdateEvent) bool { return summary(e.ObjectOld) != summary(e.ObjectNew) },
		})).
		Complete(c)
}

func (c strayController) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	unlabelled, err := labels.Parse("!" + v1alpha1.WaitingForLabel)
	if err != nil {
		return reconcile.Result{}, err
	}
	var failed error
	for next := ""; ; {
		var pods corev1.PodList
		err := c.live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": ""}, client.MatchingLabelsSelector{Selector: unlabelled}, client.Limit(200), client.Continue(next))
		if err != nil {
			return reconcile.Result{}, errors.Join(failed, err)
		}
		for i := range pods.Items {
			failed = cmp.Or(c.look(ctx, &pods.Items[i]), failed)
		}
		if next = pods.Continue; next != "" {
			continue
		}
		if failed != nil {
			return reconcile.Result{}, failed
		}
		return reconcile.Result{RequeueAfter: rarely.after(0, c.resync)}, nil
	}
}

func (c strayController) look(ctx context.Context, pod *corev1.Pod) error {
	if isGated(pod) {
		return c.recover(ctx, pod)
	}
	name := facts.Recorded(pod.Annotations, "pool")
	if name == "" || !pod.DeletionTimestamp.IsZero() || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	pool, err := c.poolNamed(ctx, name)
	if err != nil {
		return err
	}
	if bad, stranded := c.stranding(pod, name, pool); stranded {
		c.announcer.tell(pod, name, bad)
	} else if !pool.IsReady() {
		// Its gate was lifted when an earlier pool of this name was deleted.
		_, err = c.demand(ctx, pod, pool)
	}
	return err
}

// poolOf returns the name of the GPUPool that a pod is meant for, or "".
func poolOf(pod *corev1.Pod) string {
	selected, isOurs := strings.CutPrefix(pod.Spec.NodeSelector[facts.NodePoolLabel], facts.NodePoolName(""))
	if !isOurs {
		selected = ""
	}
	return cmp.Or(facts.Recorded(pod.Annotations, "pool"), selected)
}

// stranding says why a pod that was wired to a pool may never run. The pool is nil if it is gone.
func (c *gateController) stranding(pod *corev1.Pod, name string, pool *v1alpha1.GPUPool) (_ news, stranded bool) {
	const fix = "delete the workload and create it again, since a pod's wiring cannot change"
	if name == "" {
		return news{corev1.EventTypeWarning, "PoolUnknown", "LiftGate", "nothing says which GPUPool the pod waited for, so its gate was lifted; if it stays Pending, " + fix}, true
	}
	if pool == nil {
		return news{corev1.EventTypeWarning, "PoolDeleted", "LiftGate", fmt.Sprintf(
			"GPUPool %s was deleted, so its pods no longer wait for it, and get a node only if its node pool was retained; if they stay Pending, %s", name, fix)}, true
	}
	difference := c.difference(pod, pool)
	return news{corev1.EventTypeWarning, "PoolChanged", "LiftGate", fmt.Sprintf(
		"pod %s was wired to an earlier GPUPool %s, and cannot run on today's: %s; %s", pod.Name, name, difference, fix)}, difference != ""
}

// difference returns how a pod's wiring disagrees with its pool's, or "".
func (c *gateController) difference(pod *corev1.Pod, pool *v1alpha1.GPUPool) string {
	w, recorded := pool.Status.Wiring, facts.Recorded(pod.Annotations, "machine")
	if w == nil || recorded == "" {
		return ""
	}
	// A pod with no stack runs on any machine that it selects.
	hasStack := facts.Mode(facts.Recorded(pod.Annotations, "stack")).IsStack()
	selectsOther := func(key, value string) bool { return cmp.Or(pod.Spec.NodeSelector[key], value) != value }
	if m, err := c.table.Machine(pool.Spec.MachineType); err == nil &&
		((hasStack && m.Name != recorded) || selectsOther(machineconfig.AcceleratorLabel, m.Accelerator) || selectsOther(corev1.LabelInstanceTypeStable, w.InstanceType)) {
		return fmt.Sprintf("it is wired for %s, and the nodes are %s", recorded, w.InstanceType)
	}
	for _, key := range []string{corev1.LabelTopologyZone, facts.SpotLabel, facts.FlexStartLabel, facts.QueuedLabel, facts.ReservationLabel} {
		have, known := w.NodeSelector[key]
		if want, selects := pod.Spec.NodeSelector[key]; selects && want != have && (known || !pool.Spec.NetworksOnly) {
			return fmt.Sprintf("it selects %s=%s", key, want)
		}
	}
	interfaces, _ := networkv1.ParseInterfaceAnnotation(pod.Annotations[facts.InterfacesAnnotation]) // A pod without one has none.
	names := func(network string) bool {
		return slices.ContainsFunc(interfaces, func(i networkv1.InterfaceRef) bool { return i.Network != nil && *i.Network == network })
	}
	if hasStack && len(interfaces) > 1 && len(w.Networks) > 0 && !names(w.Networks[0]) {
		return "it names other Networks than " + strings.Join(w.Networks, ", ")
	}
	for _, t := range pool.Spec.Taints {
		tolerates := func(o corev1.Toleration) bool {
			return (o.Key == "" || o.Key == t.Key) && (o.Effect == "" || o.Effect == t.Effect) && (o.Operator == corev1.TolerationOpExists || o.Value == t.Value)
		}
		if t.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(pod.Spec.Tolerations, tolerates) {
			return "it does not tolerate the taint " + t.Key
		}
	}
	return ""
}

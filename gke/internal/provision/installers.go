package provision

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// installerController reports on the DaemonSets that a pool's stack needs. It never installs them: they
// change the nodes, so that is for an admin to ask of the chart.
type installerController struct {
	table *machineconfig.Table
	cache client.Reader
	live  client.Client
}

// trimDaemonSet keeps what a DaemonSet runs, where, and how it fares.
func trimDaemonSet(object any) (any, error) {
	if ds, ok := object.(*appsv1.DaemonSet); ok {
		pod := ds.Spec.Template.Spec
		images := list.Map(slices.Concat(pod.InitContainers, pod.Containers), func(c corev1.Container) corev1.Container {
			return corev1.Container{Name: c.Name, Image: c.Image}
		})
		ds.Annotations, ds.ManagedFields = nil, nil
		ds.Spec.Template = corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeSelector: pod.NodeSelector, Affinity: pod.Affinity, Containers: images}}
	}
	return object, nil
}

func (c *installerController) setup(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("installers").
		For(&v1alpha1.GPUPool{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&appsv1.DaemonSet{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, ds client.Object) []reconcile.Request {
			return requestsForPools(ctx, c.cache, func(pool *v1alpha1.GPUPool) bool {
				m, names := c.requiredDaemonSets(pool)
				return slices.ContainsFunc(names, func(name string) bool {
					return facts.FulfillsDaemonSet(facts.DaemonSetOf(ds.(*appsv1.DaemonSet)), name, c.table, m)
				})
			})
		})).
		Complete(c)
}

// requiredDaemonSets returns a pool's machine and the DaemonSets that must run on its nodes.
func (c *installerController) requiredDaemonSets(pool *v1alpha1.GPUPool) (_ *machineconfig.Machine, daemonSets []string) {
	m, err := c.table.Machine(pool.Spec.MachineType)
	if err != nil || m.Stack == "" {
		return nil, nil
	}
	return m, c.table.StackOf(m).DaemonSets
}

func (c *installerController) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pool, all := &v1alpha1.GPUPool{}, &appsv1.DaemonSetList{}
	if err := c.cache.Get(ctx, request.NamespacedName, pool); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if err := c.cache.List(ctx, all); err != nil {
		return reconcile.Result{}, err
	}
	condition := c.condition(pool, all.Items)
	condition.Type, condition.ObservedGeneration = v1alpha1.InstallersHealthyCondition, pool.Generation
	return reconcile.Result{}, updateStatus(ctx, c.live, pool, func(status *v1alpha1.GPUPoolStatus) {
		meta.SetStatusCondition(&status.Conditions, condition)
	})
}

func (c *installerController) condition(pool *v1alpha1.GPUPool, all []appsv1.DaemonSet) metav1.Condition {
	m, names := c.requiredDaemonSets(pool)
	if len(names) == 0 {
		return metav1.Condition{Status: metav1.ConditionTrue, Reason: reasonNotNeeded, Message: "this machine needs no installer"}
	}
	for _, name := range names {
		found := list.Filter(all, func(ds appsv1.DaemonSet) bool {
			return facts.FulfillsDaemonSet(facts.DaemonSetOf(&ds), name, c.table, m)
		})
		if len(found) == 0 {
			return metav1.Condition{Status: metav1.ConditionFalse, Reason: "Missing", Message: fmt.Sprintf(
				"no DaemonSet %s runs on %s nodes, so GPUDirect will fail there; `gpudirect check` says how to install it", name, m.Accelerator)}
		}
		if ds, unhealthy := list.Find(found, func(ds appsv1.DaemonSet) bool { return ds.Status.NumberReady < ds.Status.DesiredNumberScheduled }); unhealthy {
			return metav1.Condition{Status: metav1.ConditionFalse, Reason: "Unhealthy", Message: fmt.Sprintf(
				"DaemonSet %s has %d of %d pods ready; unless nodes have just come, see kubectl -n %s describe daemonset %[1]s",
				ds.Name, ds.Status.NumberReady, ds.Status.DesiredNumberScheduled, ds.Namespace)}
		}
	}
	return metav1.Condition{Status: metav1.ConditionTrue, Reason: "Healthy", Message: "every pod of " + strings.Join(names, " and ") + " is ready"}
}

// Package provision holds the controllers that build GPUPools, release their pods and watch their installers.
package provision

import (
	"context"
	"errors"
	"fmt"
	"time"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Options configure the controllers.
type Options struct {
	Table *machineconfig.Table
	Cloud cloud.Config
	// Resync is how often a pool that needs nothing is checked. The other retry times scale with it.
	Resync  time.Duration
	Legacy  Legacy
	Metrics prometheus.Registerer
	Log     logr.Logger
}

// Run runs the controllers until ctx is done. They have a manager of their own, so that they can stop
// while the webhook goes on, and a replica that does not lead caches nothing for them.
func Run(ctx context.Context, config *rest.Config, opts Options) error {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), networkv1.Install(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	waiting, err := labels.Parse(v1alpha1.WaitingForLabel)
	if err != nil {
		return err
	}
	mgr, err := manager.New(config, manager.Options{
		Scheme:     scheme,
		Logger:     opts.Log,
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
		Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields(), ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}:       {Label: waiting, Transform: trimPod},
			&appsv1.DaemonSet{}: {Transform: trimDaemonSet},
			&corev1.Event{}:     {Field: fields.OneTermEqualSelector("reason", failedScaleUp), Transform: trimEvent},
			&corev1.ConfigMap{}: {Namespaces: map[string]cache.Config{
				autoscalerStatus.Namespace: {FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, autoscalerStatus.Name)},
			}},
		}},
	})
	if err != nil {
		return err
	}
	// What decides a change is read live: a stale read could spend money twice.
	live, err := client.New(config, client.Options{Scheme: scheme, HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	metrics := newMetrics(mgr.GetCache())
	if err := opts.Metrics.Register(metrics); err != nil {
		return err
	}
	defer opts.Metrics.Unregister(metrics)
	opts.Cloud.Observe = metrics.observeRequest

	events := mgr.GetEventRecorder("gpudirect")
	pools := &poolController{Options: opts, client: live, events: events, lifetime: ctx}
	gates := &gateController{table: opts.Table, cache: mgr.GetCache(), live: live, jobEvents: newJobEventRecorder(events), lifted: metrics.gatesLifted}
	err = errors.Join(
		pools.setup(mgr),
		setupFinalizer(mgr, live),
		gates.setup(ctx, mgr),
		pendingPodController{gates, opts.Resync}.setup(mgr),
		newScaleUpController(mgr.GetCache(), live, opts.Resync).setup(mgr),
		(&installerController{table: opts.Table, cache: mgr.GetCache(), live: live}).setup(mgr),
		mgr.Add(manager.RunnableFunc(pools.declareLegacyPool)),
	)
	if err != nil {
		return fmt.Errorf("setting up the provisioner: %w", err)
	}
	return mgr.Start(ctx)
}

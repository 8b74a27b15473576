// Package sim stands in for what a local control plane lacks: GPU nodes, their kubelets, and GKE.
// Its values are written out here and not read from the machine table, so that it can disagree with it.
package sim

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/gke/emulator"
)

// Options connect the simulation to a cluster.
type Options struct {
	Config *rest.Config
	Client client.Client
	Log    io.Writer
	// Cloud is nil for a cluster that is not GKE, which then has only kubelets.
	Cloud *emulator.Emulator
	// PodIPs gives pods addresses. Set it only if the API server cannot dial them for real.
	PodIPs bool
}

// Simulation is the running controllers. They read from a cache and write through the client.
type Simulation struct {
	client.Client
	// Stop returns once they have ended.
	Stop func()

	cache  client.Reader
	cloud  *emulator.Emulator
	warden atomic.Int32
	// podIPs counts the addresses given out. It is nil if none are to be.
	podIPs *int
	// logs holds what containers have printed, by their IDs.
	logs        sync.Map
	kubeletPort int
	runtime     atomic.Pointer[Runtime]
}

// Start runs the simulated controllers.
func Start(ctx context.Context, opts Options) (*Simulation, error) {
	informers, err := cache.New(opts.Config, cache.Options{Scheme: opts.Client.Scheme()})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	log := slog.New(slog.NewTextHandler(opts.Log, nil))
	var running sync.WaitGroup
	running.Go(func() {
		if err := informers.Start(ctx); err != nil {
			log.Error("The cache stopped", "error", err)
		}
	})
	stop := func() { cancel(); running.Wait() }
	if !informers.WaitForCacheSync(ctx) {
		stop()
		return nil, errors.New("the simulation's cache did not start")
	}
	every := func(period time.Duration, name string, pass func(context.Context) error) {
		running.Go(func() {
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				// The next pass sees whatever changed under this one.
				if err := pass(ctx); err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
					log.Error("A pass failed", "controller", name, "error", err)
				}
			}, period)
		})
	}
	s := &Simulation{Client: opts.Client, Stop: stop, cache: informers, cloud: opts.Cloud}
	s.SetRuntime(s.makeUpRun)
	context.AfterFunc(ctx, s.serveLogs())
	if opts.PodIPs {
		s.podIPs = new(int)
	}
	every(200*time.Millisecond, "kubelet", s.runPods)
	every(10*time.Second, "heartbeat", s.renewLeases)
	if s.cloud == nil {
		return s, nil
	}
	every(100*time.Millisecond, "networks", s.runNetworks)
	every(200*time.Millisecond, "DRANET", s.publishNICs)
	every(500*time.Millisecond, "autoscaler", s.autoscale)
	stopWarden, err := s.startWarden(ctx)
	s.Stop = func() { stopWarden(); stop() }
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Package sandbox runs a local cluster with gpudirect installed. The control plane, the server and the
// chart's RBAC and webhook configuration are real; package sim stands in for the nodes and for GKE.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/gke/emulator"
)

// Options choose a sandbox's starting state.
type Options struct {
	// Dir receives the kubeconfig, the logs and etcd's data.
	Dir string
	// Progress gets a line for each step. It may be nil.
	Progress io.Writer
	// HelmArgs are added to `helm template`.
	HelmArgs []string
	// ServeArgs are added to the chart's, and APIServerArgs to the API server's.
	ServeArgs, APIServerArgs []string
	// Exporter installs it too. Each GPU node then runs a real one, on simulated GPUs.
	Exporter bool
	// OffGKE leaves out GKE's CRDs and controllers, and Google Cloud.
	OffGKE bool
	Cloud  emulator.Options
	// DefaultGC has the control plane collect garbage as often as a real one does, which a measurement of it must count.
	DefaultGC bool
	// Replicas above one puts a balancer in the Service's place.
	Replicas int
	Nodes    []*corev1.Node
	Networks []string
	// Objects are created as they are.
	Objects []client.Object
}

// Sandbox is a running cluster.
type Sandbox struct {
	// Config and Client are a cluster admin's.
	Config *rest.Config
	Client client.Client
	// Replicas are the `gpudirect serve` processes that the Service leads to, and Server is the first. With the
	// webhook off there are none.
	Replicas []*Server
	Server   *Server
	Sim      *sim.Simulation
	// Cloud is nil off GKE.
	Cloud *emulator.Emulator
	// PodNetwork is nil without the exporter, and pods then have no address.
	PodNetwork *PodNetwork

	opts        Options
	root        string
	exporterPod corev1.PodSpec
	apiServer   *process
	// controllers are the scheduler and the controller manager.
	controllers []*process
	// stopStarting ends whatever starts processes in the background. It may be nil.
	stopStarting func()
	cleanups     []func()

	mu        sync.Mutex
	processes []*process
}

// Start returns once a pod that opts in can be created.
func Start(ctx context.Context, opts Options) (_ *Sandbox, err error) {
	if opts.Progress == nil {
		opts.Progress = io.Discard
	}
	ctrllog.SetLogger(logr.Discard())
	s := &Sandbox{opts: opts}
	if s.root, err = Root(); err != nil {
		return nil, err
	}
	if err := errors.Join(os.MkdirAll(s.path("logs"), 0o700), os.MkdirAll(s.path("home"), 0o700)); err != nil {
		return nil, err
	}
	for _, step := range []struct {
		what string
		run  func(context.Context) error
	}{
		{"Starting etcd, the API server, the scheduler and the controller manager", s.startControlPlane},
		{"Starting the simulated nodes, GKE and Google Cloud", s.startSimulation},
		{"Installing the chart and starting gpudirect", s.install},
	} {
		fmt.Fprintln(opts.Progress, step.what)
		if err := step.run(ctx); err != nil {
			s.Stop()
			return nil, fmt.Errorf("%s: %w", step.what, err)
		}
	}
	return s, nil
}

// Stop ends every process that the sandbox started.
func (s *Sandbox) Stop() {
	if s.stopStarting != nil {
		s.stopStarting()
	}
	for _, p := range slices.Backward(s.processes) {
		p.kill()
	}
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

// Kubeconfig returns the path of an admin's kubeconfig.
func (s *Sandbox) Kubeconfig() string { return s.path("kubeconfig") }

// Command returns one of our programs or tools, set up to talk to the sandbox.
func (s *Sandbox) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.program(program), args...)
	cmd.Dir = s.root
	// Nothing is inherited, so no child can find the developer's clusters, proxies or cloud credentials.
	metadataHost := "127.0.0.1:1"
	if s.Cloud != nil {
		metadataHost = s.Cloud.MetadataHost()
	}
	cmd.Env = []string{"HOME=" + s.path("home"), "KUBECONFIG=" + s.Kubeconfig(), "GCE_METADATA_HOST=" + metadataHost}
	if !isOurs(program) && !s.opts.DefaultGC {
		// Memory is cheaper than CPU here. Our own programs run as they would anywhere.
		cmd.Env = append(cmd.Env, "GOGC=400")
	}
	return cmd
}

// CreateNamespace returns once the namespace can take pods.
func (s *Sandbox) CreateNamespace(ctx context.Context, name string, labels map[string]string) error {
	err := s.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	if client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	return Await(ctx, "the default ServiceAccount of "+name, func(ctx context.Context) error { return s.hasDefaultAccount(ctx, name) })
}

func (s *Sandbox) hasDefaultAccount(ctx context.Context, namespace string) error {
	return s.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "default"}, &corev1.ServiceAccount{})
}

func (s *Sandbox) startSimulation(ctx context.Context) (err error) {
	if !s.opts.OffGKE {
		if err := s.installGKECRDs(ctx); err != nil {
			return err
		}
		s.Cloud = emulator.Start(s.opts.Cloud)
		s.cleanups = append(s.cleanups, s.Cloud.Close)
	}
	log, err := os.Create(s.path("logs", "simulation.log"))
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() { log.Close() })
	if s.Sim, err = sim.Start(ctx, sim.Options{Config: s.Config, Client: s.Client, Log: log, Cloud: s.Cloud, PodIPs: s.opts.Exporter}); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, s.Sim.Stop)
	if err := s.Sim.CreateNetworks(ctx, 8244, s.opts.Networks...); err != nil {
		return err
	}
	for _, object := range s.opts.Objects {
		if err := s.Client.Create(ctx, object); err != nil {
			return err
		}
	}
	return sim.AddNodes(ctx, s.Client, s.opts.Nodes...)
}

func (s *Sandbox) path(elements ...string) string {
	return filepath.Join(s.opts.Dir, filepath.Join(elements...))
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, networkv1.Install, v1alpha1.AddToScheme)
	return scheme, builder.AddToScheme(scheme)
}

// errFatal marks an error that waiting cannot cure.
var errFatal = errors.New("gave up")

// Await retries check until it succeeds. The limit is generous, since it only bounds a failure.
func Await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	// Most checks are requests to the API server, and steady polling would slow what is awaited.
	delay := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 1.5, Cap: 400 * time.Millisecond, Steps: math.MaxInt}.DelayFunc()
	var last error
	err := delay.Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		if ctx.Err() == nil {
			last = err
		}
		if errors.Is(err, errFatal) {
			return false, errFatal
		}
		return err == nil, nil
	})
	if err != nil {
		if last == nil {
			last = err
		}
		return fmt.Errorf("waiting for %s: %w", what, last)
	}
	return nil
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/gke/emulator"
)

const (
	demoPool = "manifests/examples/gpupool.yaml"
	demoJob  = "manifests/examples/job.yaml"
	demoPods = "manifests/examples/gpu-pods.yaml"
)

func demo(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "gpudirect-demo-")
	if err != nil {
		return err
	}
	heading("A local cluster. Kubernetes and gpudirect are real; the nodes, their GPUs, GKE and Google Cloud are simulated")
	s, err := sandbox.Start(ctx, sandbox.Options{
		Dir:      dir,
		Progress: os.Stdout,
		Exporter: true,
		Cloud:    emulator.Options{OperationTime: time.Second},
		Nodes:    []*corev1.Node{sim.GKENode("cpu-0", "e2-standard-8", "default-pool")},
		Objects:  []client.Object{sim.TCPXOInstaller(), sim.DeviceInjector()},
	})
	if err == nil {
		err = show{s}.run(ctx)
		s.Stop()
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("%w\nThe logs are in %s/logs", err, dir)
	}
	if err == nil {
		heading("Done, and the cluster is gone. `make sandbox` leaves one running")
	}
	return errors.Join(err, os.RemoveAll(dir))
}

type show struct{ *sandbox.Sandbox }

func (s show) run(ctx context.Context) error {
	for _, act := range []func(context.Context) error{s.declarePool, s.runJob, s.showResult, s.showMemory, s.measure} {
		if err := act(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s show) declarePool(ctx context.Context) error {
	heading("There is no GPU node and no GPU network. An admin declares a pool")
	if err := errors.Join(s.kubectl(ctx, "get", "nodes,networks"), s.create(ctx, demoPool)); err != nil {
		return err
	}
	err := sandbox.Await(ctx, "the pool's status", func(ctx context.Context) error {
		var pool v1alpha1.GPUPool
		if err := s.Client.Get(ctx, client.ObjectKey{Name: "mega"}, &pool); err != nil || len(pool.Status.Conditions) == 4 {
			return err
		}
		return errors.New("it lacks a condition")
	})
	return errors.Join(err, s.kubectl(ctx, "get", "gpupools"))
}

func (s show) runJob(ctx context.Context) error {
	heading("An engineer submits a plain Job with one annotation")
	if err := s.create(ctx, demoJob); err != nil {
		return err
	}
	fmt.Println()
	return narrate(ctx, s.Sandbox, os.Stdout)
}

func (s show) showResult(ctx context.Context) error {
	var pods corev1.PodList
	if err := s.Client.List(ctx, &pods, client.InNamespace("default")); err != nil {
		return err
	}
	heading("What the webhook added, read back from pod " + pods.Items[0].Name)
	if err := describeWiring(os.Stdout, &pods.Items[0]); err != nil {
		return err
	}
	heading("The pods ran on the new A3 Mega nodes, and the sidecar let them finish")
	for _, pod := range pods.Items {
		if pod.Status.Phase != corev1.PodSucceeded || !strings.HasPrefix(pod.Spec.NodeName, "gke-gpudirect-mega-") {
			return fmt.Errorf("pod %s is %s on node %q", pod.Name, pod.Status.Phase, pod.Spec.NodeName)
		}
	}
	return errors.Join(
		s.kubectl(ctx, "get", "pods", "-o", "custom-columns=POD:.metadata.name,STATUS:.status.phase,NODE:.spec.nodeName"),
		s.kubectl(ctx, "get", "gpupools"),
	)
}

func (s show) showMemory(ctx context.Context) error {
	heading("Who holds the GPUs' memory? The exporters are real; the GPUs and the amounts are simulated")
	if err := s.kubectl(ctx, "create", "-f", demoPods); err != nil {
		return err
	}
	// The exporters read the GPUs a moment after the pods start.
	table, err := s.AwaitTop(ctx, func(table string) bool {
		return strings.Count(table, "inference-") == 3 && strings.Contains(table, "notebook") && strings.Count(table, "idle") == 1
	})
	fmt.Printf("$ gpudirect top\n%s", table)
	return err
}

func (s show) measure(ctx context.Context) error {
	heading("Is the fabric fast? The command, its Job and the wiring are real; the test's output is simulated, and its figures are made up")
	if err := s.kubectl(ctx, "delete", "--cascade=foreground", "-f", demoPods); err != nil {
		return err
	}
	return s.program(ctx, "gpudirect", "bandwidth", "--pool", "mega", "--yes")
}

// create shows a manifest and submits it.
func (s show) create(ctx context.Context, path string) error {
	manifest, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	fmt.Printf("$ cat %s\n%s", path, manifest)
	return s.kubectl(ctx, "create", "-f", path)
}

func (s show) kubectl(ctx context.Context, args ...string) error {
	return s.program(ctx, "kubectl", args...)
}

func (s show) program(ctx context.Context, name string, args ...string) error {
	fmt.Println("$", name, strings.Join(args, " "))
	cmd := s.Command(ctx, name, args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func heading(text string) {
	fmt.Printf("\n== %s\n\n", text)
}

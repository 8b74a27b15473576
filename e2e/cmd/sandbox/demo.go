package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

const demoJob = "manifests/examples/job.yaml"

func demo(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "gpudirect-demo-")
	if err != nil {
		return err
	}
	heading("A local cluster. The control plane and the webhook are real; the nodes and their GPUs are simulated")
	s, err := sandbox.Start(ctx, sandbox.Options{
		Dir:      dir,
		Progress: os.Stdout,
		Nodes: []*corev1.Node{
			sim.GKENode("cpu-0", "e2-standard-8", "default"),
			sim.GKENode("high-0", "a3-highgpu-8g", "high"),
			sim.GKENode("mega-0", "a3-megagpu-8g", "mega"),
			sim.GKENode("mega-1", "a3-megagpu-8g", "mega"),
		},
		Networks: []string{"vpc1", "vpc2", "vpc3", "vpc4", "vpc5", "vpc6", "vpc7", "vpc8"},
		Objects:  []client.Object{sim.TCPXOInstaller()},
	})
	if err == nil {
		err = show(ctx, s)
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

func show(ctx context.Context, s *sandbox.Sandbox) error {
	kubectl := func(args ...string) error {
		fmt.Println("$ kubectl", strings.Join(args, " "))
		cmd := s.Command(ctx, "kubectl", args...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return cmd.Run()
	}
	if err := kubectl("get", "nodes", "-L", corev1.LabelInstanceTypeStable); err != nil {
		return err
	}

	heading("A plain Job with one annotation")
	job, err := os.ReadFile(demoJob)
	if err != nil {
		return err
	}
	fmt.Println(string(job))
	if err := errors.Join(kubectl("create", "-f", demoJob), kubectl("wait", "--for=condition=Complete", "--timeout=2m", "job/train")); err != nil {
		return err
	}
	var pods corev1.PodList
	if err := s.Client.List(ctx, &pods, client.InNamespace("default")); err != nil {
		return err
	}

	heading("What the webhook added, read back from pod " + pods.Items[0].Name)
	if err := describeWiring(os.Stdout, &pods.Items[0]); err != nil {
		return err
	}

	heading("The pods landed on the A3 Mega nodes, and the sidecar let them finish")
	if err := kubectl("get", "pods", "-o", "custom-columns=POD:.metadata.name,STATUS:.status.phase,NODE:.spec.nodeName"); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if pod.Status.Phase != corev1.PodSucceeded || !strings.HasPrefix(pod.Spec.NodeName, "mega-") {
			return fmt.Errorf("pod %s is %s on node %q", pod.Name, pod.Status.Phase, pod.Spec.NodeName)
		}
	}
	return nil
}

func heading(text string) {
	fmt.Printf("\n== %s\n\n", text)
}

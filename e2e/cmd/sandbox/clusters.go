package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
	"github.com/gpudirect/gpudirect/internal/text"
)

// welcome tells the user what a sandbox has, and what to try on it.
type welcome struct {
	nodes    string
	commands []string
}

// startWithMegaNodes gives it as many as `make sandbox NODES=8` asks for, or one. A sandbox that is returned must be stopped.
func startWithMegaNodes(ctx context.Context, opts sandbox.Options) (*sandbox.Sandbox, welcome, error) {
	count, err := strconv.Atoi(cmp.Or(os.Getenv("NODES"), "1"))
	if err != nil || count < 1 || count > 32 {
		return nil, welcome{}, errors.New("NODES must be a number from 1 to 32")
	}
	opts.Networks = []string{"vpc1", "vpc2", "vpc3", "vpc4", "vpc5", "vpc6", "vpc7", "vpc8"}
	opts.Objects = []client.Object{sim.TCPXOInstaller(), sim.DeviceInjector()}
	for i := range count {
		opts.Nodes = append(opts.Nodes, sim.GKENode(fmt.Sprint("mega-", i), "a3-megagpu-8g", "mega", opts.Networks...))
	}
	s, err := sandbox.Start(ctx, opts)
	if err == nil {
		_, err = s.AwaitTop(ctx, func(table string) bool { return strings.Contains(table, "mega-0") })
	}
	return s, welcome{text.Count(count, "simulated A3 Mega node"), []string{
		"kubectl create -f manifests/examples/job.yaml", "kubectl get pods -o wide", "kubectl create -f manifests/examples/gpu-pods.yaml", "gpudirect top --watch",
	}}, err
}

// startWithClassNodes is for `make sandbox CLASSES=true`. Google advises against A3 Mega nodes beside these.
func startWithClassNodes(ctx context.Context, opts sandbox.Options) (*sandbox.Sandbox, welcome, error) {
	if os.Getenv("NODES") != "" {
		return nil, welcome{}, errors.New("CLASSES gives two nodes of its own; leave NODES out")
	}
	s, err := sandbox.Start(ctx, opts)
	if err == nil {
		err = s.PrepareForExampleClass(ctx)
	}
	return s, welcome{"2 simulated A4 nodes of the class a4-rdma", []string{
		"kubectl apply -f manifests/examples/compute-class.yaml", "gpudirect explain job/in-class",
	}}, err
}

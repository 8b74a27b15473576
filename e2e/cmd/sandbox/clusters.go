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

// cluster is a sandbox's starting state.
type cluster struct {
	sandbox.Options
	// prepare runs once the sandbox has started.
	prepare func(context.Context, *sandbox.Sandbox) error
	// summary and suggestions tell the user what it has, and which commands to try.
	summary     string
	suggestions []string
}

// chooseCluster goes by the variables of `make sandbox`.
func chooseCluster() (cluster, error) {
	switch withClasses, err := strconv.ParseBool(cmp.Or(os.Getenv("CLASSES"), "false")); {
	case err != nil:
		return cluster{}, errors.New("CLASSES must be true or false")
	case withClasses && os.Getenv("NODES") != "":
		return cluster{}, errors.New("CLASSES gives two nodes of its own; leave NODES out")
	case withClasses:
		return classCluster, nil
	}
	count, err := strconv.Atoi(cmp.Or(os.Getenv("NODES"), "1"))
	if err != nil || count < 1 || count > 32 {
		return cluster{}, errors.New("NODES must be a number from 1 to 32")
	}
	return megaCluster(count), nil
}

// classCluster has no A3 Mega nodes, since Google advises against those beside RDMA.
var classCluster = cluster{
	prepare:     func(ctx context.Context, s *sandbox.Sandbox) error { return s.PrepareForExampleClass(ctx) },
	summary:     "2 simulated A4 nodes of the class a4-rdma",
	suggestions: []string{"kubectl apply -f manifests/examples/compute-class.yaml", "gpudirect explain job/in-class"},
}

func megaCluster(nodes int) cluster {
	c := cluster{
		prepare: func(ctx context.Context, s *sandbox.Sandbox) error {
			_, err := s.AwaitTop(ctx, func(table string) bool { return strings.Contains(table, "mega-0") })
			return err
		},
		summary: text.Count(nodes, "simulated A3 Mega node"),
		suggestions: []string{
			"kubectl create -f manifests/examples/job.yaml", "kubectl get pods -o wide", "kubectl create -f manifests/examples/gpu-pods.yaml", "gpudirect top --watch",
		},
	}
	c.Networks = []string{"vpc1", "vpc2", "vpc3", "vpc4", "vpc5", "vpc6", "vpc7", "vpc8"}
	c.Objects = []client.Object{sim.TCPXOInstaller(), sim.DeviceInjector()}
	for i := range nodes {
		c.Nodes = append(c.Nodes, sim.GKENode(fmt.Sprint("mega-", i), "a3-megagpu-8g", "mega", c.Networks...))
	}
	return c
}

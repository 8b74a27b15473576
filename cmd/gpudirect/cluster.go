package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/kube"
)

// clusterFlags pick a cluster as kubectl's do.
type clusterFlags struct{ kubeconfig, context string }

func (f *clusterFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "`file` with the cluster's address and credentials (default: $KUBECONFIG, ~/.kube/config, or the pod's own)")
	cmd.Flags().StringVar(&f.context, "context", "", "`name` of the kubeconfig context to use (default: the current one)")
}

func (f *clusterFlags) open() clientcmd.ClientConfig {
	return kube.Kubeconfig(f.kubeconfig, f.context)
}

// contextName is for a kubeconfig that load has read.
func (f *clusterFlags) contextName() string {
	file, _ := f.open().RawConfig()
	return cmp.Or(f.context, file.CurrentContext)
}

// load returns the cluster's address and credentials, and the context's namespace.
func (f *clusterFlags) load() (_ *rest.Config, namespace string, _ error) {
	kubeconfig := f.open()
	config, err := kubeconfig.ClientConfig()
	if err == nil {
		namespace, _, err = kubeconfig.Namespace()
	}
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig or --context")
	} else if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w; check --kubeconfig and --context against `kubectl config get-contexts`", err)
	}
	config.QPS = -1 // The API server's priority and fairness does the limiting.
	return config, namespace, nil
}

// read returns a snapshot of the cluster, and the namespace if one is given, or else the context's.
func (f *clusterFlags) read(ctx context.Context, namespace string) (*live.Snapshot, string, error) {
	config, contextNamespace, err := f.load()
	if err != nil {
		return nil, "", err
	}
	connection, err := live.Connect(config)
	if err != nil {
		return nil, "", err
	}
	return live.Read(ctx, connection), cmp.Or(namespace, contextNamespace), nil
}

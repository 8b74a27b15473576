package gke

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/provision"
	"github.com/gpudirect/gpudirect/internal/list"
)

// Orphan is a resource that was built for a GPUPool that no longer exists.
type Orphan struct {
	Pool string `json:"pool"`
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// Orphans finds and deletes those of one cluster.
type Orphans struct {
	// Cluster is the one that was found.
	Cluster Cluster

	kube   client.Client
	google *cloud.Client
}

// ConnectToOrphans uses only the cluster and the endpoints of opts. The result lasts as long as ctx.
func ConnectToOrphans(ctx context.Context, config *rest.Config, opts Options) (*Orphans, error) {
	scheme, err := provision.NewScheme()
	if err != nil {
		return nil, err
	}
	kube, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	google, err := cloud.Connect(ctx, opts.cloud())
	if err != nil {
		return nil, err
	}
	return &Orphans{Cluster(google.ClusterID), kube, google}, requireSameCluster(ctx, config, google)
}

// requireSameCluster guards against judging one cluster's resources by another's GPUPools, which would make orphans of them all.
func requireSameCluster(ctx context.Context, config *rest.Config, google *cloud.Client) error {
	config = rest.CopyConfig(config)
	cluster, err := google.GetCluster(ctx)
	if err := cmp.Or(err, rest.LoadTLSFiles(config)); err != nil {
		return err
	}
	if !mayBeFor(config, cluster) {
		return fmt.Errorf("the kubeconfig is not for the cluster %s in %s, since their CAs or DNS endpoints differ", google.Name, google.Location)
	}
	return nil
}

// mayBeFor is true of a kubeconfig for a gateway, which has nothing to compare.
func mayBeFor(config *rest.Config, cluster *containerpb.Cluster) bool {
	if server, err := url.Parse(config.Host); err == nil && strings.HasSuffix(server.Hostname(), ".gke.goog") {
		return server.Hostname() == cluster.GetControlPlaneEndpointsConfig().GetDnsEndpointConfig().GetEndpoint()
	}
	ca, _ := base64.StdEncoding.DecodeString(cluster.GetMasterAuth().GetClusterCaCertificate())
	return len(config.CAData) == 0 || bytes.Contains(config.CAData, bytes.TrimSpace(ca))
}

// List returns them by pool. Each of unseen is about a kind that the caller may not list.
func (o *Orphans) List(ctx context.Context) (_ []Orphan, unseen []error, _ error) {
	found, unseen, err := provision.FindOrphans(ctx, o.kube, o.google)
	return list.Map(found, func(orphan provision.Orphan) Orphan { return Orphan(orphan) }), unseen, err
}

// Delete removes those of one pool, and tells progress what it waits for. It leaves anything that is in use.
func (o *Orphans) Delete(ctx context.Context, pool string, progress func(string)) error {
	return provision.DeleteOrphans(ctx, o.kube, o.google, pool, progress)
}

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
)

// Orphan is a resource that was built for a GPUPool that no longer exists.
type Orphan = provision.Orphan

// OrphanClient finds and deletes the orphans of one cluster.
type OrphanClient struct {
	// Cluster has what the options left empty filled in.
	Cluster Cluster

	kube   client.Client
	google *cloud.Client
}

// NewOrphanClient takes a client with the config that made it, and uses only the cluster and the endpoints of opts.
// The result lasts as long as ctx.
func NewOrphanClient(ctx context.Context, kube client.Client, config *rest.Config, opts Options) (*OrphanClient, error) {
	google, err := cloud.Connect(ctx, opts.cloud())
	if err != nil {
		return nil, err
	}
	return &OrphanClient{Cluster(google.ClusterID), kube, google}, requireSameCluster(ctx, config, google)
}

// requireSameCluster guards against judging one cluster's resources by another's GPUPools, which would make orphans of them all.
func requireSameCluster(ctx context.Context, config *rest.Config, google *cloud.Client) error {
	config = rest.CopyConfig(config)
	cluster, err := google.GetCluster(ctx)
	if err := cmp.Or(err, rest.LoadTLSFiles(config)); err != nil {
		return err
	}
	if !mayBeKubeconfigOf(config, cluster) {
		return fmt.Errorf("the kubeconfig is not for the cluster %s in %s, since their CAs or DNS endpoints differ", google.Name, google.Location)
	}
	return nil
}

// mayBeKubeconfigOf is true of a kubeconfig for a gateway, which has nothing to compare.
func mayBeKubeconfigOf(config *rest.Config, cluster *containerpb.Cluster) bool {
	if server, err := url.Parse(config.Host); err == nil && strings.HasSuffix(server.Hostname(), ".gke.goog") {
		return server.Hostname() == cluster.GetControlPlaneEndpointsConfig().GetDnsEndpointConfig().GetEndpoint()
	}
	ca, _ := base64.StdEncoding.DecodeString(cluster.GetMasterAuth().GetClusterCaCertificate())
	return len(config.CAData) == 0 || bytes.Contains(config.CAData, bytes.TrimSpace(ca))
}

// List returns them by pool. Each of unseen is about a kind that the caller may not list.
func (o *OrphanClient) List(ctx context.Context) (_ []Orphan, denied []error, _ error) {
	return provision.FindOrphans(ctx, o.kube, o.google)
}

// Delete removes those of one pool, and tells progress what it waits for. It leaves anything that is in use.
func (o *OrphanClient) Delete(ctx context.Context, pool string, progress func(string)) error {
	return provision.DeleteOrphans(ctx, o.kube, o.google, pool, progress)
}

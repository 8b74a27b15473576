// Package cloud talks to Compute Engine and GKE for one cluster, and sorts their errors by what cures them.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/metadata"
	container "cloud.google.com/go/container/apiv1"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/api/option"

	"github.com/gpudirect/gpudirect/internal/facts"
)

// callTimeout replaces the Compute client's ten minutes.
const callTimeout = 45 * time.Second

// ClusterID identifies a GKE cluster.
type ClusterID struct {
	Project string
	// Location is a zone for a zonal cluster, and otherwise a region.
	Location string
	Name     string
}

// Region returns the region that the cluster's subnets are in.
func (c ClusterID) Region() string { return facts.RegionOf(c.Location) }

// ResourceName returns the last element of a resource's link, or "" for none.
func ResourceName(link string) string { return link[strings.LastIndex(link, "/")+1:] }

// Config says which cluster to manage. What it leaves empty comes from the metadata server or Google's defaults.
type Config struct {
	ClusterID
	ComputeEndpoint   string
	ContainerEndpoint string
	// Observe is told of each request and its outcome. It may be nil.
	Observe func(method string, err error)
}

// Client is safe for concurrent use.
type Client struct {
	ClusterID
	observe func(method string, err error)

	networks  *compute.NetworksClient
	subnets   *compute.SubnetworksClient
	firewalls *compute.FirewallsClient
	policies  *compute.ResourcePoliciesClient
	profiles  *compute.NetworkProfilesClient
	container *container.ClusterManagerClient
}

// Connect finds the cluster and Application Default Credentials. The Client lasts as long as ctx.
func Connect(ctx context.Context, config Config) (*Client, error) {
	cluster, err := config.Resolve(ctx)
	if err != nil {
		return nil, err
	}
	credentials, err := google.FindDefaultCredentials(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return nil, &Error{Class: NoCredentials, Action: "finding Application Default Credentials", Err: err}
	}
	config.ClusterID = cluster
	return NewClient(ctx, config, &http.Client{Transport: &oauth2.Transport{Source: tokenSource{credentials.TokenSource}}})
}

// NewClient is Connect for a cluster that is named in full, and an HTTP client that has its credentials.
func NewClient(ctx context.Context, config Config, authorized *http.Client) (*Client, error) {
	// With an HTTP client of ours, the constructors search for no credentials of their own.
	options := func(endpoint string) []option.ClientOption {
		if endpoint == "" {
			return []option.ClientOption{option.WithHTTPClient(authorized)}
		}
		return []option.ClientOption{option.WithHTTPClient(authorized), option.WithEndpoint(endpoint)}
	}
	c := &Client{ClusterID: config.ClusterID, observe: config.Observe}
	var errs [6]error
	c.networks, errs[0] = compute.NewNetworksRESTClient(ctx, options(config.ComputeEndpoint)...)
	c.subnets, errs[1] = compute.NewSubnetworksRESTClient(ctx, options(config.ComputeEndpoint)...)
	c.firewalls, errs[2] = compute.NewFirewallsRESTClient(ctx, options(config.ComputeEndpoint)...)
	c.policies, errs[3] = compute.NewResourcePoliciesRESTClient(ctx, options(config.ComputeEndpoint)...)
	c.profiles, errs[4] = compute.NewNetworkProfilesRESTClient(ctx, options(config.ComputeEndpoint)...)
	c.container, errs[5] = container.NewClusterManagerRESTClient(ctx, options(config.ContainerEndpoint)...)
	return c, errors.Join(errs[:]...)
}

// tokenSource marks a failure to get a token, which would otherwise look like a network fault.
type tokenSource struct{ oauth2.TokenSource }

var errNoToken = errors.New("getting an access token")

func (s tokenSource) Token() (*oauth2.Token, error) {
	token, err := s.TokenSource.Token()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoToken, err)
	}
	return token, nil
}

// Resolve fills in what is empty from the metadata server.
func (c ClusterID) Resolve(ctx context.Context) (_ ClusterID, err error) {
	for _, part := range []struct {
		value *string
		path  string
	}{
		{&c.Project, "project/project-id"},
		{&c.Location, "instance/attributes/cluster-location"},
		{&c.Name, "instance/attributes/cluster-name"},
	} {
		if *part.value == "" {
			if *part.value, err = readMetadata(ctx, part.path); err != nil {
				return c, err
			}
		}
	}
	return c, nil
}

// OwnZone returns the zone of the node that this process runs on.
func OwnZone(ctx context.Context) (string, error) {
	zone, err := readMetadata(ctx, "instance/zone")
	return ResourceName(zone), err
}

func readMetadata(ctx context.Context, path string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	value, err := metadata.GetWithContext(ctx, path)
	if value = strings.TrimSpace(value); err != nil || value == "" {
		return "", &Error{Class: UnknownCluster, Action: "reading " + path + " from the metadata server", Err: cmp.Or(err, errors.New("it is empty"))}
	}
	return value, nil
}

// call makes one request, and classifies its error.
func call[T any](ctx context.Context, c *Client, method, action string, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	result, err := request(ctx)
	if err != nil {
		err = &Error{Class: classify(err), Action: action, Err: err}
	}
	if c.observe != nil {
		c.observe(method, err)
	}
	return result, err
}

package cloud

import (
	"context"
	"errors"
	"strings"
	"time"

	"cloud.google.com/go/container/apiv1/containerpb"
)

func (c ClusterID) locationPath() string { return "projects/" + c.Project + "/locations/" + c.Location }

func (c ClusterID) path() string { return c.locationPath() + "/clusters/" + c.Name }

// GetCluster returns the cluster with its node pools.
func (c *Client) GetCluster(ctx context.Context) (*containerpb.Cluster, error) {
	cluster, err := call(ctx, c, "container.clusters.get", "reading cluster "+c.path(), func(ctx context.Context) (*containerpb.Cluster, error) {
		return c.container.GetCluster(ctx, &containerpb.GetClusterRequest{Name: c.path()})
	})
	if e, ok := errors.AsType[*Error](err); ok && e.Class == NotFound {
		e.Class = UnknownCluster
	}
	return cluster, err
}

// CreateNodePool only starts the change, as do the three below. GKE can take half an hour over one.
func (c *Client) CreateNodePool(ctx context.Context, pool *containerpb.NodePool) error {
	_, err := call(ctx, c, "container.nodePools.create", "creating node pool "+pool.GetName(), func(ctx context.Context) (*containerpb.Operation, error) {
		return c.container.CreateNodePool(ctx, &containerpb.CreateNodePoolRequest{Parent: c.path(), NodePool: pool})
	})
	return err
}

// SetAutoscaling starts to change a node pool's bounds.
func (c *Client) SetAutoscaling(ctx context.Context, name string, autoscaling *containerpb.NodePoolAutoscaling) error {
	_, err := call(ctx, c, "container.nodePools.setAutoscaling", "changing the size limit of node pool "+name, func(ctx context.Context) (*containerpb.Operation, error) {
		return c.container.SetNodePoolAutoscaling(ctx, &containerpb.SetNodePoolAutoscalingRequest{Name: c.path() + "/nodePools/" + name, Autoscaling: autoscaling})
	})
	return err
}

// SetSize starts to change how many nodes a node pool has in each of its zones.
func (c *Client) SetSize(ctx context.Context, name string, nodes int32) error {
	_, err := call(ctx, c, "container.nodePools.setSize", "resizing node pool "+name, func(ctx context.Context) (*containerpb.Operation, error) {
		return c.container.SetNodePoolSize(ctx, &containerpb.SetNodePoolSizeRequest{Name: c.path() + "/nodePools/" + name, NodeCount: nodes})
	})
	return err
}

// DeleteNodePool starts to delete a node pool.
func (c *Client) DeleteNodePool(ctx context.Context, name string) error {
	_, err := call(ctx, c, "container.nodePools.delete", "deleting node pool "+name, func(ctx context.Context) (*containerpb.Operation, error) {
		return c.container.DeleteNodePool(ctx, &containerpb.DeleteNodePoolRequest{Name: c.path() + "/nodePools/" + name})
	})
	return ignoreNotFound(err)
}

// LastOperation returns the newest operation on a node pool, whoever started it, or nil.
func (c *Client) LastOperation(ctx context.Context, nodePool string) (last *containerpb.Operation, _ error) {
	response, err := call(ctx, c, "container.operations.list", "listing GKE's operations", func(ctx context.Context) (*containerpb.ListOperationsResponse, error) {
		return c.container.ListOperations(ctx, &containerpb.ListOperationsRequest{Parent: c.locationPath()})
	})
	for _, op := range response.GetOperations() {
		// The start of the link varies: it may have the project's number, and zones for locations.
		if strings.HasSuffix(op.GetTargetLink(), "/clusters/"+c.Name+"/nodePools/"+nodePool) && !ParseTime(op.GetStartTime()).Before(ParseTime(last.GetStartTime())) {
			last = op
		}
	}
	return last, err
}

// ParseTime reads one of GKE's timestamps. One that is missing is the zero time.
func ParseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, text)
	return t
}

package cloud

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"github.com/googleapis/gax-go/v2"
)

// operationTimeout bounds one wait. The operation goes on, and the caller finds its result by looking again.
const operationTimeout = 5 * time.Minute

// Resource is a VPC, subnet, firewall rule or resource policy: one of computepb's types for those.
type Resource interface {
	GetName() string
	GetDescription() string
}

// Describe returns a resource's kind and name, as in "VPC x".
func Describe(r Resource) string {
	return Kind(r) + " " + r.GetName()
}

// Kind returns what people call the resource.
func Kind(r Resource) string {
	switch r.(type) {
	case *computepb.Network:
		return "VPC"
	case *computepb.Subnetwork:
		return "subnet"
	case *computepb.Firewall:
		return "firewall rule"
	}
	return "workload policy"
}

// ListVPCs returns the project's VPCs. One list costs less than a get for each of a pool's eight.
func (c *Client) ListVPCs(ctx context.Context) (map[string]*computepb.Network, error) {
	return list(ctx, c, "compute.networks.list", "listing VPCs", func(ctx context.Context) iter.Seq2[*computepb.Network, error] {
		return c.networks.List(ctx, &computepb.ListNetworksRequest{Project: c.Project}).All()
	})
}

// ListSubnets returns the subnets in the cluster's region.
func (c *Client) ListSubnets(ctx context.Context) (map[string]*computepb.Subnetwork, error) {
	return list(ctx, c, "compute.subnetworks.list", "listing subnets", func(ctx context.Context) iter.Seq2[*computepb.Subnetwork, error] {
		return c.subnets.List(ctx, &computepb.ListSubnetworksRequest{Project: c.Project, Region: c.Region()}).All()
	})
}

// ListFirewalls returns the project's firewall rules.
func (c *Client) ListFirewalls(ctx context.Context) (map[string]*computepb.Firewall, error) {
	return list(ctx, c, "compute.firewalls.list", "listing firewall rules", func(ctx context.Context) iter.Seq2[*computepb.Firewall, error] {
		return c.firewalls.List(ctx, &computepb.ListFirewallsRequest{Project: c.Project}).All()
	})
}

// ListPolicies returns the resource policies in the cluster's region.
func (c *Client) ListPolicies(ctx context.Context) (map[string]*computepb.ResourcePolicy, error) {
	return list(ctx, c, "compute.resourcePolicies.list", "listing workload policies", func(ctx context.Context) iter.Seq2[*computepb.ResourcePolicy, error] {
		return c.policies.List(ctx, &computepb.ListResourcePoliciesRequest{Project: c.Project, Region: c.Region()}).All()
	})
}

func list[R Resource](ctx context.Context, c *Client, method, action string, items func(context.Context) iter.Seq2[R, error]) (map[string]R, error) {
	return call(ctx, c, method, action, func(ctx context.Context) (map[string]R, error) {
		byName := map[string]R{}
		for item, err := range items(ctx) {
			if err != nil {
				return nil, err
			}
			byName[item.GetName()] = item
		}
		return byName, nil
	})
}

// GetPolicy returns nil if there is no such resource policy.
func (c *Client) GetPolicy(ctx context.Context, name string) (*computepb.ResourcePolicy, error) {
	policy, err := call(ctx, c, "compute.resourcePolicies.get", "reading workload policy "+name, func(ctx context.Context) (*computepb.ResourcePolicy, error) {
		return c.policies.Get(ctx, &computepb.GetResourcePolicyRequest{Project: c.Project, Region: c.Region(), ResourcePolicy: name})
	})
	return policy, ignoreNotFound(err)
}

// HasNetworkProfile reports whether Google offers the profile.
func (c *Client) HasNetworkProfile(ctx context.Context, name string) (bool, error) {
	_, err := call(ctx, c, "compute.networkProfiles.get", "reading network profile "+name, func(ctx context.Context) (*computepb.NetworkProfile, error) {
		return c.profiles.Get(ctx, &computepb.GetNetworkProfileRequest{Project: c.Project, NetworkProfile: name})
	})
	return err == nil, ignoreNotFound(err)
}

// Create inserts a resource and waits for it. Its name makes a repeat collide, so no request ID is needed.
func (c *Client) Create(ctx context.Context, resource Resource) error {
	return c.change(ctx, "compute."+collection(resource)+".insert", "creating "+Describe(resource), func(ctx context.Context) (*compute.Operation, error) {
		switch r := resource.(type) {
		case *computepb.Network:
			return c.networks.Insert(ctx, &computepb.InsertNetworkRequest{Project: c.Project, NetworkResource: r})
		case *computepb.Subnetwork:
			return c.subnets.Insert(ctx, &computepb.InsertSubnetworkRequest{Project: c.Project, Region: c.Region(), SubnetworkResource: r})
		case *computepb.Firewall:
			return c.firewalls.Insert(ctx, &computepb.InsertFirewallRequest{Project: c.Project, FirewallResource: r})
		case *computepb.ResourcePolicy:
			return c.policies.Insert(ctx, &computepb.InsertResourcePolicyRequest{Project: c.Project, Region: c.Region(), ResourcePolicyResource: r})
		}
		return nil, fmt.Errorf("%T is not a resource", resource)
	})
}

// Delete removes a resource and waits until it is gone.
func (c *Client) Delete(ctx context.Context, resource Resource) error {
	name := resource.GetName()
	return ignoreNotFound(c.change(ctx, "compute."+collection(resource)+".delete", "deleting "+Describe(resource), func(ctx context.Context) (*compute.Operation, error) {
		switch resource.(type) {
		case *computepb.Network:
			return c.networks.Delete(ctx, &computepb.DeleteNetworkRequest{Project: c.Project, Network: name})
		case *computepb.Subnetwork:
			return c.subnets.Delete(ctx, &computepb.DeleteSubnetworkRequest{Project: c.Project, Region: c.Region(), Subnetwork: name})
		case *computepb.Firewall:
			return c.firewalls.Delete(ctx, &computepb.DeleteFirewallRequest{Project: c.Project, Firewall: name})
		case *computepb.ResourcePolicy:
			return c.policies.Delete(ctx, &computepb.DeleteResourcePolicyRequest{Project: c.Project, Region: c.Region(), ResourcePolicy: name})
		}
		return nil, fmt.Errorf("%T is not a resource", resource)
	}))
}

func collection(r Resource) string {
	return map[string]string{"VPC": "networks", "subnet": "subnetworks", "firewall rule": "firewalls", "workload policy": "resourcePolicies"}[Kind(r)]
}

// change starts an operation and waits for it. A VPC that is busy with a sibling is tried again here, so
// that eight subnets do not take eight reconciliations.
func (c *Client) change(ctx context.Context, method, action string, start func(context.Context) (*compute.Operation, error)) error {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	backoff := gax.Backoff{Initial: 200 * time.Millisecond, Max: 5 * time.Second}
	for attempt := 1; ; attempt++ {
		op, err := call(ctx, c, method, action, start)
		if err == nil {
			err = c.await(ctx, action, op)
		}
		if ClassOf(err) != NotReady || attempt == 5 || gax.Sleep(ctx, backoff.Pause()) != nil {
			return err
		}
	}
}

// await polls at a tenth of the time waited so far, where the client's own Wait can overshoot by a minute.
func (c *Client) await(ctx context.Context, action string, op *compute.Operation) error {
	for start := time.Now(); !op.Done(); {
		if err := gax.Sleep(ctx, min(max(time.Since(start)/10, 100*time.Millisecond), 5*time.Second)); err != nil {
			return &Error{Class: Unavailable, Action: action, Err: errors.New("the operation has not finished")}
		}
		_, err := call(ctx, c, "compute.operations.get", action, func(ctx context.Context) (struct{}, error) { return struct{}{}, op.Poll(ctx) })
		if err != nil && !op.Done() {
			return err
		}
	}
	return computeFailure(action, op.Proto())
}

func ignoreNotFound(err error) error {
	if ClassOf(err) == NotFound {
		return nil
	}
	return err
}

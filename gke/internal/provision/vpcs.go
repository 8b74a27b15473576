package provision

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
	"github.com/gpudirect/gpudirect/internal/list"
)

// vpcs is the step for the VPCs, subnets and firewall rules behind a pool's Networks.
type vpcs struct {
	pool    plan.ClusterPool
	google  *cloud.Client
	kube    client.Reader
	cluster *containerpb.Cluster

	// The observation fills in the rest.
	networks  map[string]*computepb.Network
	subnets   map[string]*computepb.Subnetwork
	firewalls map[string]*computepb.Firewall
	// block is the pool's addresses, and wanted is what goes in it. A pool that names its Networks has neither.
	block  netip.Prefix
	wanted []plan.VPC
	// firewallWarning is an admin's change to our firewall rule, which is no reason to stop a pool that works.
	firewallWarning *problem
}

// observe checks all that exists, before anything is made.
func (v *vpcs) observe(ctx context.Context, savedRange string) error {
	if len(v.pool.NICs) == 0 {
		return nil
	}
	err := inParallel(
		func() (err error) { v.networks, err = v.google.ListVPCs(ctx); return err },
		func() (err error) { v.subnets, err = v.google.ListSubnets(ctx); return err },
		func() (err error) {
			if v.pool.MakesNetworks() {
				v.firewalls, err = v.google.ListFirewalls(ctx)
			}
			return err
		},
	)
	if err != nil || !v.pool.MakesNetworks() {
		return err
	}
	if err := v.chooseBlock(ctx, savedRange); err != nil {
		return err
	}
	for _, want := range v.resources() {
		have, exists := v.existing(want)
		if !exists {
			continue
		}
		err := verify(v.pool, have, want)
		if _, isRule := want.(*computepb.Firewall); err != nil && isRule && v.pool.Owns(have) {
			v.firewallWarning = problemOf(err)
		} else if err != nil {
			return err
		}
	}
	return v.checkProfile(ctx)
}

func (v *vpcs) checkProfile(ctx context.Context) error {
	if !slices.ContainsFunc(v.wanted, func(vpc plan.VPC) bool {
		return vpc.Network.NetworkProfile != nil && v.networks[vpc.Network.GetName()] == nil
	}) {
		return nil
	}
	if offered, err := v.google.HasNetworkProfile(ctx, v.pool.RoCEProfile()); err != nil || offered {
		return err
	}
	return newProblem(rarely, v1alpha1.StatePrerequisiteUnmet, "zone %s has no RoCE network profile; create the GPUPool in a zone that offers %s", v.pool.Spec.Zone, v.pool.InstanceType)
}

func (v *vpcs) resources() (all []cloud.Resource) {
	for _, vpc := range v.wanted {
		all = append(append(all, vpc.Contents()...), vpc.Network)
	}
	return all
}

func (v *vpcs) missing() []cloud.Resource {
	return list.Filter(v.resources(), func(want cloud.Resource) bool { _, exists := v.existing(want); return !exists })
}

func (v *vpcs) ownsAny() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(v.networks)), func(vpc *computepb.Network) bool { return v.pool.Owns(vpc) })
}

// existing returns the namesake of a VPC, subnet or firewall rule.
func (v *vpcs) existing(want cloud.Resource) (have cloud.Resource, exists bool) {
	switch want.(type) {
	case *computepb.Network:
		have, exists = v.networks[want.GetName()]
	case *computepb.Subnetwork:
		have, exists = v.subnets[want.GetName()]
	case *computepb.Firewall:
		have, exists = v.firewalls[want.GetName()]
	}
	return have, exists
}

// create makes each VPC, then its subnets and rule, and each subnet's parameter set as soon as it can.
func (v *vpcs) create(ctx context.Context, objects networks) error {
	create := func(want cloud.Resource) error {
		if _, exists := v.existing(want); exists {
			return nil
		}
		return v.google.Create(ctx, want)
	}
	attachments := v.pool.Attachments()
	return forEachInParallel(v.wanted, func(vpc plan.VPC) error {
		if err := create(vpc.Network); err != nil {
			return err
		}
		return forEachInParallel(vpc.Contents(), func(r cloud.Resource) error {
			_, isSubnet := r.(*computepb.Subnetwork)
			if err := create(r); err != nil || !isSubnet {
				return err
			}
			// Never before its subnet: GKE may not check a parameter set twice.
			i := slices.IndexFunc(attachments, func(at plan.Attachment) bool { return at.Subnet == r.GetName() })
			return objects.ensureParamSet(ctx, v.pool.NICs[i], attachments[i])
		})
	})
}

// checkNamedNetworks checks the VPCs behind Networks that someone else made. A Shared VPC's cannot be seen from here.
func (v *vpcs) checkNamedNetworks(attachments []plan.Attachment) (warning *problem, _ error) {
	if v.pool.MakesNetworks() || v.pool.OnSharedVPC(v.cluster) {
		return nil, nil
	}
	var slow []string
	for i, at := range attachments {
		vpc := v.networks[cloud.ResourceName(at.VPC)]
		if vpc == nil {
			continue
		}
		if profile := cloud.ResourceName(vpc.GetNetworkProfile()); v.pool.NICs[i].Mode == networkv1.RDMA && profile != v.pool.RoCEProfile() {
			return nil, newProblem(needsAdmin, v1alpha1.StateWrongShape,
				"VPC %s has network profile %q, and nodes in %s need %s; name that zone's Networks", at.VPC, profile, v.pool.Spec.Zone, v.pool.RoCEProfile())
		}
		// An RDMA machine's second gVNIC carries no GPU traffic.
		if isGPUNIC := !v.pool.Stack.RoCE || i > 0; isGPUNIC && vpc.GetMtu() < v.pool.Stack.MTU {
			slow = append(slow, fmt.Sprintf("%s (%d)", at.VPC, vpc.GetMtu()))
		}
	}
	if len(slow) == 0 {
		return nil, nil
	}
	return newProblem(needsAdmin, v1alpha1.StateLowMTU, "GPUDirect is tuned for an MTU of %d, which these VPCs lack: %s; replace them, for example by a GPUPool without spec.networks",
		v.pool.Stack.MTU, strings.Join(slow, ", ")), nil
}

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
	site    plan.Site
	google  *cloud.Client
	kube    client.Reader
	cluster *containerpb.Cluster

	// The survey fills in the rest.
	networks  map[string]*computepb.Network
	subnets   map[string]*computepb.Subnetwork
	firewalls map[string]*computepb.Firewall
	// block is the pool's addresses, and wanted is what goes in it. A pool that names its Networks has neither.
	block  netip.Prefix
	wanted []plan.VPC
	// edited is an admin's change to our firewall rule, which is no reason to stop a pool that works.
	edited *problem
}

// survey checks all that exists, before anything is made.
func (v *vpcs) survey(ctx context.Context, savedRange string) error {
	if len(v.site.NICs) == 0 {
		return nil
	}
	err := sideBySide(
		func() (err error) { v.networks, err = v.google.ListVPCs(ctx); return err },
		func() (err error) { v.subnets, err = v.google.ListSubnets(ctx); return err },
		func() (err error) {
			if v.site.MakesNetworks() {
				v.firewalls, err = v.google.ListFirewalls(ctx)
			}
			return err
		},
	)
	if err != nil || !v.site.MakesNetworks() {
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
		err := verify(v.site, have, want)
		if _, isRule := want.(*computepb.Firewall); err != nil && isRule && v.site.Owns(have) {
			v.edited = problemOf(err)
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
	if offered, err := v.google.HasNetworkProfile(ctx, v.site.RoCEProfile()); err != nil || offered {
		return err
	}
	return newProblem(rarely, v1alpha1.StatePrerequisiteUnmet, "zone %s has no RoCE network profile; create the GPUPool in a zone that offers %s", v.site.Spec.Zone, v.site.InstanceType)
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
	return slices.ContainsFunc(slices.Collect(maps.Values(v.networks)), func(vpc *computepb.Network) bool { return v.site.Owns(vpc) })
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
	attachments := v.site.Attachments()
	return forEach(v.wanted, func(vpc plan.VPC) error {
		if err := create(vpc.Network); err != nil {
			return err
		}
		return forEach(vpc.Contents(), func(r cloud.Resource) error {
			_, isSubnet := r.(*computepb.Subnetwork)
			if err := create(r); err != nil || !isSubnet {
				return err
			}
			// Never before its subnet: GKE may not check a parameter set twice.
			i := slices.IndexFunc(attachments, func(at plan.Attachment) bool { return at.Subnet == r.GetName() })
			return objects.ensureParamSet(ctx, v.site.NICs[i], attachments[i])
		})
	})
}

// inspectBorrowed checks the VPCs behind Networks that someone else made. A Shared VPC's cannot be seen from here.
func (v *vpcs) inspectBorrowed(attachments []plan.Attachment) (caveat *problem, _ error) {
	if v.site.MakesNetworks() || v.site.OnSharedVPC(v.cluster) {
		return nil, nil
	}
	var slow []string
	for i, at := range attachments {
		vpc := v.networks[plan.BareName(at.VPC)]
		if vpc == nil {
			continue
		}
		if profile := plan.BareName(vpc.GetNetworkProfile()); v.site.NICs[i].Mode == networkv1.RDMA && profile != v.site.RoCEProfile() {
			return nil, newProblem(needsAdmin, v1alpha1.StateWrongShape,
				"VPC %s has network profile %q, and nodes in %s need %s; name that zone's Networks", at.VPC, profile, v.site.Spec.Zone, v.site.RoCEProfile())
		}
		// An RDMA machine's second gVNIC carries no GPU traffic.
		if isGPUNIC := !v.site.Stack.RoCE || i > 0; isGPUNIC && vpc.GetMtu() < v.site.Stack.MTU {
			slow = append(slow, fmt.Sprintf("%s (%d)", at.VPC, vpc.GetMtu()))
		}
	}
	if len(slow) == 0 {
		return nil, nil
	}
	return newProblem(needsAdmin, v1alpha1.StateLowMTU, "GPUDirect is tuned for an MTU of %d, which these VPCs lack: %s; replace them, for example by a GPUPool without spec.networks",
		v.site.Stack.MTU, strings.Join(slow, ", ")), nil
}

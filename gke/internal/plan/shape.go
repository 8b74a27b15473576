package plan

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// A shape is the properties of a resource that its use depends on. Google fills in and rewrites the
// rest, so only these are compared.
type shape []property

type property struct{ name, value string }

// Difference returns the first way in which a resource is not as wanted, or "". Both are a cloud.Resource
// of one kind, or both a node pool.
func Difference[R any](have, want R) string {
	haves := shapeOf(have)
	for i, wanted := range shapeOf(want) {
		if haves[i] != wanted {
			return fmt.Sprintf("its %s is %q, and should be %q", wanted.name, haves[i].value, wanted.value)
		}
	}
	return ""
}

// BareName returns the last element of a resource's link, or "" for none.
func BareName(link string) string {
	_, name := path.Split(link)
	return name
}

func shapeOf(resource any) shape {
	switch r := resource.(type) {
	case *computepb.Network:
		return shape{{"MTU", fmt.Sprint(r.GetMtu())}, {"network profile", BareName(r.GetNetworkProfile())}}
	case *computepb.Subnetwork:
		return shape{{"VPC", BareName(r.GetNetwork())}, {"range", r.GetIpCidrRange()}}
	case *computepb.Firewall:
		var allowed []string
		for _, a := range r.GetAllowed() {
			allowed = append(allowed, strings.Join(append([]string{a.GetIPProtocol()}, a.GetPorts()...), ":"))
		}
		slices.Sort(allowed)
		return shape{
			{"VPC", BareName(r.GetNetwork())}, {"source", strings.Join(r.GetSourceRanges(), ",")},
			{"allowed traffic", strings.Join(allowed, ",")}, {"disabled flag", fmt.Sprint(r.GetDisabled())},
		}
	case *computepb.ResourcePolicy:
		return shape{{"type", r.GetWorkloadPolicy().GetType()}, {"topology", r.GetWorkloadPolicy().GetAcceleratorTopology()}}
	case *containerpb.NodePool:
		return nodePoolShape(r)
	}
	return nil
}

func nodePoolShape(pool *containerpb.NodePool) shape {
	config := pool.GetConfig()
	var gpus, subnets, taints []string
	for _, t := range config.GetTaints() {
		// GKE may list the taints that it adds itself.
		if !slices.Contains([]string{"nvidia.com/gpu", corev1.LabelArchStable, facts.QueuedLabel, facts.SpotLabel, facts.FlexStartLabel}, t.GetKey()) {
			taints = append(taints, fmt.Sprintf("%s=%s:%s", t.GetKey(), t.GetValue(), t.GetEffect()))
		}
	}
	slices.Sort(taints)
	for _, a := range config.GetAccelerators() {
		gpus = append(gpus, fmt.Sprint(a.GetAcceleratorCount(), " ", a.GetAcceleratorType()))
	}
	// With a profile, GKE chooses the subnets, and may list them.
	profile := pool.GetNetworkConfig().GetAcceleratorNetworkProfile()
	for _, n := range pool.GetNetworkConfig().GetAdditionalNodeNetworkConfigs() {
		if profile == "" {
			subnets = append(subnets, BareName(n.GetSubnetwork()))
		}
	}
	return shape{
		{"machine type", config.GetMachineType()},
		{"GPU count", strings.Join(gpus, ",")},
		{"zone", strings.Join(pool.GetLocations(), ",")},
		{"accelerator network profile", profile},
		{"DRANET label", config.GetLabels()[machineconfig.DRANETLabel]},
		{"number of additional NICs", fmt.Sprint(len(subnets))},
		{"list of additional subnets", strings.Join(subnets, ",")},
		{"image", config.GetImageType()},
		{"gVNIC flag", fmt.Sprint(config.GetGvnic().GetEnabled())},
		{"Fast Socket flag", fmt.Sprint(config.GetFastSocket().GetEnabled())},
		{"spot flag", fmt.Sprint(config.GetSpot())},
		{"flex-start flag", fmt.Sprint(config.GetFlexStart())},
		{"queued flag", fmt.Sprint(pool.GetQueuedProvisioning().GetEnabled())},
		{"service account", cmp.Or(config.GetServiceAccount(), "default")},
		{"list of taints", strings.Join(taints, ",")},
		{"reservation", strings.Join(config.GetReservationAffinity().GetValues(), ",")},
	}
}

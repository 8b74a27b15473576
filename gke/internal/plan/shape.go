package plan

import (
	"fmt"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// A shape is the properties of a resource that its use depends on. Google fills in and rewrites the
// rest, so only these are compared.
type shape []property

type property struct{ name, value string }

// Difference returns the first way in which a resource is not as wanted, or "".
func Difference(have, want cloud.Resource) string { return shapeOf(have).differenceFrom(shapeOf(want)) }

func (s shape) differenceFrom(want shape) string {
	for i, wanted := range want {
		if s[i] != wanted {
			return fmt.Sprintf("its %s is %q, and should be %q", wanted.name, s[i].value, wanted.value)
		}
	}
	return ""
}

// NodePoolDifference is Difference for the node pool. What its admin can change without harm to the pool's pods,
// such as a further zone, a minimum or a label, makes none.
func (p ClusterPool) NodePoolDifference(have *containerpb.NodePool, attachments []Attachment) string {
	return p.nodePoolShape(have).differenceFrom(p.nodePoolShape(p.NodePool(attachments, nil)))
}

// UntoleratedTaint returns a taint of the node pool that the pool's pods do not tolerate, or "".
func (p *Pool) UntoleratedTaint(have *containerpb.NodePool) string {
	for _, t := range have.GetConfig().GetTaints() {
		for effect, code := range taintEffects {
			taint := v1alpha1.Taint{Key: t.GetKey(), Value: t.GetValue(), Effect: effect}
			// GKE may list the taints that it adds itself.
			addedByGKE := slices.Contains([]string{string(facts.GPUResource), corev1.LabelArchStable, facts.QueuedLabel, facts.SpotLabel, facts.FlexStartLabel}, taint.Key)
			tolerated := slices.Contains(p.Spec.Taints, taint) || slices.Contains(p.Machine.Taints, machineconfig.Taint(taint))
			if code == t.GetEffect() && effect != corev1.TaintEffectPreferNoSchedule && !addedByGKE && !tolerated {
				return machineconfig.Taint(taint).String()
			}
		}
	}
	return ""
}

func shapeOf(resource cloud.Resource) shape {
	switch r := resource.(type) {
	case *computepb.Network:
		return shape{{"MTU", fmt.Sprint(r.GetMtu())}, {"network profile", cloud.ResourceName(r.GetNetworkProfile())}}
	case *computepb.Subnetwork:
		return shape{{"VPC", cloud.ResourceName(r.GetNetwork())}, {"range", r.GetIpCidrRange()}}
	case *computepb.Firewall:
		var allowed []string
		for _, a := range r.GetAllowed() {
			allowed = append(allowed, strings.Join(append([]string{a.GetIPProtocol()}, a.GetPorts()...), ":"))
		}
		slices.Sort(allowed)
		return shape{
			{"VPC", cloud.ResourceName(r.GetNetwork())}, {"source", strings.Join(r.GetSourceRanges(), ",")},
			{"allowed traffic", strings.Join(allowed, ",")}, {"disabled flag", fmt.Sprint(r.GetDisabled())},
		}
	case *computepb.ResourcePolicy:
		return shape{{"type", r.GetWorkloadPolicy().GetType()}, {"topology", r.GetWorkloadPolicy().GetAcceleratorTopology()}}
	}
	return nil
}

func (p *Pool) nodePoolShape(pool *containerpb.NodePool) shape {
	config, zones := pool.GetConfig(), pool.GetLocations()
	// Pods select our zone, so the autoscaler grows no other for them.
	if slices.Contains(zones, p.Spec.Zone) {
		zones = []string{p.Spec.Zone}
	}
	var gpus, subnets []string
	for _, a := range config.GetAccelerators() {
		gpus = append(gpus, fmt.Sprint(a.GetAcceleratorCount(), " ", a.GetAcceleratorType()))
	}
	// With a profile, GKE chooses the subnets, and may list them.
	profile := pool.GetNetworkConfig().GetAcceleratorNetworkProfile()
	for _, n := range pool.GetNetworkConfig().GetAdditionalNodeNetworkConfigs() {
		if profile == "" {
			subnets = append(subnets, cloud.ResourceName(n.GetSubnetwork()))
		}
	}
	properties := shape{
		{"machine type", config.GetMachineType()},
		{"GPU count", strings.Join(gpus, ",")},
		{"zone", strings.Join(zones, ",")},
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
		{"reservation", strings.Join(config.GetReservationAffinity().GetValues(), ",")},
	}
	// Where the spec is silent these came from the cluster, whose settings may since have changed.
	addIfSet := func(given bool, name string, value any) {
		if given {
			properties = append(properties, property{name, fmt.Sprint(value)})
		}
	}
	nodes := p.Spec.Nodes
	addIfSet(p.Spec.ServiceAccount != "", "service account", config.GetServiceAccount())
	addIfSet(nodes.BootDisk.KMSKey != "", "boot disk key", config.GetBootDiskKmsKey())
	addIfSet(nodes.SecureBoot != nil, "Secure Boot flag", config.GetShieldedInstanceConfig().GetEnableSecureBoot())
	addIfSet(nodes.CompactPlacement, "placement", pool.GetPlacementPolicy().GetType())
	addIfSet(nodes.PlacementPolicy != "", "placement policy", cloud.ResourceName(pool.GetPlacementPolicy().GetPolicyName()))
	addIfSet(nodes.LocalSSDs.Raw, "raw local SSD flag", config.GetLocalNvmeSsdBlockConfig() != nil)
	return properties
}

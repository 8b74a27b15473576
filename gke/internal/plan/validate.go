package plan

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// CheckCapacity fails if Google does not sell the machine in the way that the spec asks. It is apart from New because
// it must not stop a node pool that exists.
func (p *Pool) CheckCapacity() error {
	sold := p.Machine.Capacities
	if p.Spec.NetworksOnly || len(sold) == 0 || slices.Contains(sold, string(p.Spec.Capacity)) {
		return nil
	}
	return fmt.Errorf("%s is not sold as %s; set spec.capacity to one of %s", p.Machine.Name, p.Spec.Capacity, strings.Join(sold, ", "))
}

func (p *Pool) checkSelectorAndTaints() error {
	if _, err := metav1.LabelSelectorAsSelector(p.Spec.NamespaceSelector); err != nil {
		return fmt.Errorf("spec.namespaceSelector: %w", err)
	}
	for _, t := range p.Spec.Taints {
		if err := new(machineconfig.Taint).UnmarshalText([]byte(machineconfig.Taint(t).String())); err != nil {
			return fmt.Errorf("spec.taints: %w", err)
		}
	}
	return nil
}

func (p *Pool) checkNodeSettings() error {
	nodes, limits, name := p.Spec.Nodes, p.Machine.NodePool, p.InstanceType
	isQueued := p.Spec.Capacity == v1alpha1.CapacityQueued
	isFlexStart := isQueued || p.Spec.Capacity == v1alpha1.CapacityFlexStart
	switch {
	case p.Spec.NetworksOnly && (p.Spec.MinNodes > 0 || !reflect.ValueOf(nodes).IsZero()):
		return errors.New("a networksOnly pool makes no nodes; remove spec.nodes and spec.minNodes")
	case p.Spec.MinNodes > 0 && isFlexStart:
		return fmt.Errorf("%s nodes come only when pods ask; remove spec.minNodes", p.Spec.Capacity)
	case p.Spec.MinNodes > 0 && p.Spec.MinNodes != p.Spec.MaxNodes && (limits.Topology != "" || limits.FixedSize):
		return fmt.Errorf("a node pool of %s has all its nodes or none; remove spec.minNodes, or make it equal to spec.maxNodes", name)
	case limits.Topology != "" && (nodes.CompactPlacement || nodes.PlacementPolicy != ""):
		return fmt.Errorf("%s is placed by a workload policy of its own; remove spec.nodes.compactPlacement and spec.nodes.placementPolicy", name)
	case nodes.CompactPlacement && (isQueued || (isFlexStart && !limits.CompactFlexStart)):
		return fmt.Errorf("GKE has no compact placement for %s nodes of %s; remove spec.nodes.compactPlacement", p.Spec.Capacity, name)
	case nodes.CompactPlacement && limits.MaxCompactNodes > 0 && p.Spec.MaxNodes > limits.MaxCompactNodes:
		return fmt.Errorf("a compact node pool of %s has at most %d nodes; lower spec.maxNodes", name, limits.MaxCompactNodes)
	case nodes.BootDisk.Type != "" && limits.DiskType != "" && nodes.BootDisk.Type != limits.DiskType:
		return fmt.Errorf("%s boots only from %s; remove spec.nodes.bootDisk.type", name, limits.DiskType)
	case p.IsNoLocalSSDType() && nodes.LocalSSDs != v1alpha1.LocalSSDs{}:
		return fmt.Errorf("%s has no local SSDs; remove spec.nodes.localSSDs", name)
	case nodes.LocalSSDs.Count > 0 && nodes.LocalSSDs.Count != p.LocalSSDs():
		return fmt.Errorf("%s always has %d local SSDs; remove spec.nodes.localSSDs.count", name, p.LocalSSDs())
	}
	if needed := machineconfig.NeededVersion(nodes.Version, limits.GKEVersions...); needed != "" && strings.Contains(nodes.Version, "-gke.") {
		return fmt.Errorf("%s does not work on GKE %s; set spec.nodes.version to %s or later", name, nodes.Version, needed)
	}
	return p.checkLabels()
}

// resourceLabelPattern is for a key. A value may also be empty, or start with any of the characters.
var resourceLabelPattern = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]{0,62}=[\p{Ll}\p{Lo}\p{N}_-]{0,63}$`)

func (p *Pool) checkLabels() error {
	const maxLabelText = 1024
	nodes := p.Spec.Nodes
	if errs := metavalidation.ValidateLabels(nodes.Labels, field.NewPath("spec", "nodes", "labels")); len(errs) > 0 {
		return errs[0]
	}
	for _, key := range list.SortedKeys(nodes.Labels) {
		if domain, _, _ := strings.Cut(key, "/"); strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasPrefix(key, "cloud.google.com/gke-") {
			return fmt.Errorf("spec.nodes.labels: %s is for Kubernetes or GKE to set; choose a key of your own", key)
		}
	}
	length := 0
	for key, value := range facts.NodePoolLabels(p.Spec, p.Machine) {
		length += len(key) + len(value)
	}
	if length >= maxLabelText && len(nodes.Labels) > 0 {
		return fmt.Errorf("the nodes' labels have %d characters, and GKE takes fewer than %d; shorten spec.nodes.labels", length, maxLabelText)
	}
	for _, key := range list.SortedKeys(nodes.ResourceLabels) {
		if key == ownerResourceLabel {
			return fmt.Errorf("spec.nodes.resourceLabels: %s is gpudirect's mark; choose another key", key)
		}
		if pair := key + "=" + nodes.ResourceLabels[key]; !resourceLabelPattern.MatchString(pair) {
			return fmt.Errorf("spec.nodes.resourceLabels: %q must have only lower-case letters, digits, _ and -, at most 63 on each side, and start with a letter", pair)
		}
	}
	return nil
}

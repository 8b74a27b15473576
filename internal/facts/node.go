package facts

import (
	"slices"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Node is what wiring reads of a node.
type Node struct {
	Name   string
	Labels map[string]string
	// Networks are those of its additional NICs, in order, if GKE has said.
	Networks []string
}

// NodeOf summarizes a node from its metadata.
func NodeOf(node metav1.Object) Node {
	return Node{Name: node.GetName(), Labels: node.GetLabels(), Networks: nicOrder(node.GetAnnotations())}
}

// NodeLabelsRead returns, in order, every key of a node's labels that wiring the pod could read. "metadata.name" stands
// for the node's name. Wire gives the same result if cluster.Nodes has only the first of the nodes that agree on these and on their Networks.
func NodeLabelsRead(pod *Pod, table *machineconfig.Table, cluster Cluster) []string {
	keys := append(make([]string, 0, 16), machineconfig.AcceleratorLabel, machineconfig.DRANETLabel, corev1.LabelInstanceTypeStable, NodePoolLabel,
		ComputeClassLabel, ManagedInstallerLabel)
	addSelector := func(selector map[string]string) {
		for key := range selector {
			keys = append(keys, key)
		}
	}
	addPlacement := func(p Placement) {
		for _, t := range p {
			for _, r := range t {
				keys = append(keys, r.Key)
			}
		}
	}
	for _, m := range table.SortedMachines() {
		addSelector(m.NodeSelector)
	}
	for _, flavor := range cluster.Flavors {
		addSelector(flavor.NodeLabels)
	}
	for _, pool := range cluster.Pools {
		if pool.Status.Wiring != nil {
			addSelector(pool.Status.Wiring.NodeSelector)
		}
	}
	for _, ds := range cluster.DaemonSets {
		if ds.mayInstall(table) {
			addPlacement(ds.placement)
		}
	}
	// A pod that is too large is refused before any node is read.
	if CheckSize(pod) == nil {
		addPlacement(PlacementOf(pod))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// nicOrder joins two annotations by address: one gives each NIC's Network, and the other its name on the node.
func nicOrder(annotations map[string]string) (networks []string) {
	attached, errAttached := networkv1.ParseNorthInterfacesAnnotation(annotations[networkv1.NorthInterfacesAnnotationKey])
	nics, errNICs := networkv1.ParseNICInfoAnnotation(annotations[networkv1.NICInfoAnnotationKey])
	if errAttached != nil || errNICs != nil {
		return nil
	}
	attached = list.Filter(attached, func(a networkv1.NorthInterface) bool { return a.Network != PodInterface.Network })
	slices.SortFunc(nics, func(a, b networkv1.NICInfoRef) int {
		return text.CompareNumbered(a.BirthName, b.BirthName)
	})
	for _, nic := range nics {
		i := slices.IndexFunc(attached, func(a networkv1.NorthInterface) bool { return a.IpAddress != "" && a.IpAddress == nic.BirthIP })
		if i >= 0 && nic.BirthName != "" {
			networks = append(networks, attached[i].Network)
		}
	}
	if len(networks) != len(attached) {
		return nil
	}
	return networks
}

// Is reports whether the node is of the machine.
func (n Node) Is(m *machineconfig.Machine) bool {
	if m.Accelerator != "" && n.Labels[machineconfig.AcceleratorLabel] != m.Accelerator {
		return false
	}
	instanceType, labelled := n.Labels[corev1.LabelInstanceTypeStable]
	return HasLabels(n.Labels, m.NodeSelector) && (!labelled || len(m.InstanceTypes) == 0 || m.HasInstanceType(instanceType))
}

// GPUDirectMachine returns the node's machine, or nil unless that has a stack.
func GPUDirectMachine(n Node, table *machineconfig.Table) *machineconfig.Machine {
	found, _ := list.Find(table.SortedMachines(), func(m *machineconfig.Machine) bool { return m.Stack != "" && n.Is(m) })
	return found
}

// HasLabels reports whether a node selector selects the labels.
func HasLabels(labels, selector map[string]string) bool {
	for key, value := range selector {
		if have, ok := labels[key]; !ok || have != value {
			return false
		}
	}
	return true
}

// Package plan works out what a GPUPool stands for. It is pure, so `gpudirect plan` cannot drift from what
// the provisioner builds.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/poolspec"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Pool is a valid GPUPool, resolved against the machine table.
type Pool struct {
	Name    string
	Spec    v1alpha1.GPUPoolSpec
	Machine *machineconfig.Machine
	// Stack is nil for a plain GPU machine.
	Stack        *machineconfig.Stack
	InstanceType string
	GPUs         int32
	// NICs are the nodes' additional NICs, in order. Under DRANET, GKE adds them, and this is empty.
	NICs []NIC
}

// NIC is an additional NIC of a pool's nodes.
type NIC struct {
	Network string
	Mode    networkv1.DeviceModeType
	// vpc and subnet end the names of the resources that we make for it.
	vpc, subnet string
}

// New resolves a GPUPool, or says what is wrong with its spec and how to mend it.
func New(pool *v1alpha1.GPUPool, table *machineconfig.Table) (*Pool, error) {
	if err := poolspec.Validate(pool); err != nil {
		return nil, err
	}
	p := &Pool{Name: pool.Name, Spec: pool.Spec}
	p.Spec.Capacity = cmp.Or(p.Spec.Capacity, v1alpha1.CapacityOnDemand)
	if err := p.resolveMachine(table); err != nil {
		return nil, err
	}
	for _, step := range []func() error{p.resolveNICs, p.checkAddressRange, p.checkSelectorAndTaints, p.checkNodeSettings} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Pool) resolveMachine(table *machineconfig.Table) (err error) {
	word := strings.ToLower(strings.TrimSpace(p.Spec.MachineType))
	if p.Machine, err = table.Machine(word); err != nil {
		return fmt.Errorf("spec.machineType: %w If it is spelt right, add it to the machine table", err)
	}
	m, limits := p.Machine, p.Machine.NodePool
	if m.Accelerator == "" || len(m.InstanceTypes) == 0 {
		return fmt.Errorf("spec.machineType: %s is not a GKE machine, since the table gives it no accelerator", m.Name)
	}
	p.Spec.DRANET = p.Spec.DRANET || m.DRANET
	p.Stack, p.InstanceType, p.GPUs = table.StackOf(m), m.InstanceTypes[0], cmp.Or(p.Spec.GPUsPerNode, int32(m.GPUs))
	if m.HasInstanceType(word) && word != m.Name {
		p.InstanceType = word
	}
	switch {
	case strings.HasSuffix(p.InstanceType, "*"):
		return fmt.Errorf("spec.machineType: %s is a family; name one of its types (%s)", word, p.InstanceType)
	case len(limits.GPUChoices) > 0 && !slices.Contains(limits.GPUChoices, p.Spec.GPUsPerNode):
		return fmt.Errorf("spec.gpusPerNode must be one of %v on %s", limits.GPUChoices, p.InstanceType)
	case len(limits.GPUChoices) == 0 && int(p.GPUs) != m.GPUs:
		return fmt.Errorf("%s always has %d GPUs; remove spec.gpusPerNode", m.Name, m.GPUs)
	case p.Spec.NetworksOnly:
	case limits.ReservationOnly && p.Spec.Capacity != v1alpha1.CapacityReservation:
		return fmt.Errorf("%s is offered only by reservation; set spec.capacity to Reservation, and spec.reservation", m.Name)
	case limits.MaxNodes > 0 && p.Spec.MaxNodes > limits.MaxNodes:
		return fmt.Errorf("a node pool of %s has at most %d nodes; lower spec.maxNodes, and use several GPUPools", m.Name, limits.MaxNodes)
	}
	return nil
}

func (p *Pool) resolveNICs() error {
	switch hasNetworkFields := len(p.Spec.Networks) > 0 || p.Spec.NetworksOnly || p.Spec.AddressRange != ""; {
	case p.Spec.DRANET && (p.Stack == nil || !p.Stack.RoCE):
		return fmt.Errorf("DRANET is known to work only for RDMA, which %s lacks; remove spec.dranet", p.Machine.Name)
	case p.Spec.DRANET && hasNetworkFields:
		return fmt.Errorf("under DRANET, GKE makes the networks of %s; remove spec.networks, spec.networksOnly and spec.addressRange", p.Machine.Name)
	case p.Stack == nil && hasNetworkFields:
		return fmt.Errorf("%s has no GPU NICs; remove spec.networks, spec.networksOnly and spec.addressRange", p.Machine.Name)
	case p.Stack == nil || p.Spec.DRANET:
		return nil
	}
	order := "one for each GPU NIC"
	if p.Stack.RoCE {
		order = "the second gVNIC's, and then " + order
		p.NICs = append(p.NICs, NIC{Mode: networkv1.NetDevice, vpc: "gvnic", subnet: "gvnic"})
	}
	for i := range p.Machine.NICs {
		own := fmt.Sprint("gpu-", i+1)
		nic := NIC{Mode: networkv1.NetDevice, vpc: own, subnet: own}
		if p.Stack.RoCE {
			nic = NIC{Mode: networkv1.RDMA, vpc: "rdma", subnet: fmt.Sprint("rdma-", i)}
		}
		p.NICs = append(p.NICs, nic)
	}
	named := p.Spec.Networks
	if len(named) > 0 && len(named) != len(p.NICs) {
		return fmt.Errorf("spec.networks has %d names, and %s needs %d: %s", len(named), p.Machine.Name, len(p.NICs), order)
	}
	for i := range p.NICs {
		p.NICs[i].Network = p.Name + "-" + p.NICs[i].subnet
		if len(named) > 0 {
			if name := named[i]; slices.Index(named, name) != i || name == networkv1.DefaultPodNetworkName || !facts.IsObjectName(name) {
				return fmt.Errorf("spec.networks: %q cannot be used; each NIC needs the name of a Network of its own", name)
			}
			p.NICs[i].Network = named[i]
		}
	}
	return nil
}

// MakesNetworks is false for a pool that needs none or names existing ones.
func (p *Pool) MakesNetworks() bool {
	return len(p.NICs) > 0 && len(p.Spec.Networks) == 0
}

// NodePoolName is that of the node pool in GKE.
func (p *Pool) NodePoolName() string { return facts.NodePoolName(p.Name) }

// Wiring returns what the pool's pods need, beyond what the machine table gives every pod of the machine.
func (p *Pool) Wiring() *v1alpha1.Wiring {
	w := &v1alpha1.Wiring{InstanceType: p.InstanceType, GPUs: p.GPUs, DRANET: p.Spec.DRANET, NodeSelector: facts.PoolSelector(p.Name, p.Spec, p.Stack != nil && p.Stack.RoCE)}
	for _, nic := range p.NICs {
		if p.Stack.RoCE && nic.Mode != networkv1.RDMA {
			w.GVNICNetwork = nic.Network
		} else {
			w.Networks = append(w.Networks, nic.Network)
		}
	}
	if p.Spec.Capacity == v1alpha1.CapacityQueued {
		w.Tolerations = append(w.Tolerations, toleration(v1alpha1.Taint{Key: facts.QueuedLabel, Value: "true", Effect: corev1.TaintEffectNoSchedule}))
	}
	for _, taint := range p.Spec.Taints {
		w.Tolerations = append(w.Tolerations, toleration(taint))
	}
	return w
}

func toleration(t v1alpha1.Taint) corev1.Toleration {
	return corev1.Toleration{Key: t.Key, Operator: corev1.TolerationOpEqual, Value: t.Value, Effect: t.Effect}
}

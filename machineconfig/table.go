// Package machineconfig is the machine table: GPU machines, their GPUDirect stacks, and each stack's
// plugin releases. The table is embedded YAML, and an admin's file of the same shape is laid over it.
package machineconfig

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// Table is a validated machine table. Treat it as read-only; it is then safe for concurrent use.
type Table struct {
	// Version is the file format's version.
	Version int `json:"version"`
	// DefaultMachine is chosen when neither the pod nor the cluster settles the machine.
	DefaultMachine string `json:"defaultMachine,omitempty"`
	// RegistryMirrors maps a registry, or a path in one, to the place to pull from instead.
	RegistryMirrors map[string]string `json:"registryMirrors,omitempty"`
	// ImagePullSecrets name the Secrets, in the pod's namespace, for the images that wiring adds.
	ImagePullSecrets []string `json:"imagePullSecrets,omitempty"`
	// DefaultPlugin is node or deliver, for a pod that brings no plugin and does not say. Empty means by the cluster's installers.
	DefaultPlugin string `json:"defaultPlugin,omitempty"`
	// PluginWaitSeconds is how long a pod waits for its node's installer. Zero turns the wait off.
	PluginWaitSeconds int32 `json:"pluginWaitSeconds"`
	// RequestNetworkResources adds the extended resources that GKE's own webhook normally adds.
	RequestNetworkResources bool `json:"requestNetworkResources,omitempty"`
	// InstallerNamespaces are where a DaemonSet may be taken for a plugin's installer. Whoever can write one
	// there chooses every pod's release.
	InstallerNamespaces []string `json:"installerNamespaces,omitempty"`
	// TopologyLevels are the node labels that tell how far apart two nodes are, from the widest domain to the node.
	TopologyLevels []string `json:"topologyLevels,omitempty"`
	// CreateComputeDomains gives each job a ComputeDomain, on a machine that has NVLink between nodes.
	CreateComputeDomains bool `json:"createComputeDomains"`
	// DRADriverNamespaces are where a DaemonSet may be taken for NVIDIA's DRA driver.
	DRADriverNamespaces []string `json:"draDriverNamespaces,omitempty"`

	Machines map[string]*Machine `json:"machines"`
	Stacks   map[string]*Stack   `json:"stacks"`

	sorted []*Machine
}

// Provenance says where an entry's values come from.
type Provenance struct {
	Source string `json:"source,omitempty"`
	// Unconfirmed maps each field that has no first-hand source to the reason.
	Unconfirmed map[string]string `json:"unconfirmed,omitempty"`
}

// SortedMachines returns the machines from fewest GPUs to most, and then by name.
func (t *Table) SortedMachines() []*Machine {
	return slices.Clone(t.sorted)
}

// Machine finds a machine by name, alias or instance type, whatever the letter case.
func (t *Table) Machine(name string) (*Machine, error) {
	name = text.Normalize(name)
	if m, ok := t.Machines[name]; ok {
		return m, nil
	}
	for _, m := range t.sorted {
		if slices.Contains(m.Aliases, name) || m.HasInstanceType(name) {
			return m, nil
		}
	}
	return nil, fmt.Errorf("no machine %q is in the table; %s", name, text.Suggest(name, t.MachineNames()))
}

// MachineNames returns each machine's name and aliases, in the order of SortedMachines.
func (t *Table) MachineNames() []string {
	return slices.Concat(list.Map(t.sorted, (*Machine).names)...)
}

// StackOf returns a machine's stack with the machine's overrides, or nil if it has none.
func (t *Table) StackOf(m *Machine) *Stack {
	if m.stack != nil {
		return m.stack
	}
	return t.Stacks[m.Stack]
}

// Mirror returns the image as it should be pulled. The longest matching mirror wins.
func (t *Table) Mirror(image string) string {
	best := ""
	for from := range t.RegistryMirrors {
		if len(from) > len(best) && strings.HasPrefix(image+"/", from+"/") {
			best = from
		}
	}
	if best == "" {
		return image
	}
	return t.RegistryMirrors[best] + image[len(best):]
}

// index fills in what the file format leaves implicit.
func (t *Table) index() {
	for name, m := range t.Machines {
		m.Name = name
		if m.InstanceTypes == nil && m.Accelerator != "" {
			m.InstanceTypes = []string{name}
		}
	}
	for name, s := range t.Stacks {
		s.Name = name
		for plugin, r := range s.Releases {
			r.Name = plugin
		}
	}
	for _, m := range t.Machines {
		if s := t.Stacks[m.Stack]; s != nil {
			m.stack, m.sortedVariables = s.withOverrides(m), &sync.Map{}
		}
	}
	t.sorted = slices.SortedFunc(maps.Values(t.Machines), func(a, b *Machine) int {
		// Comparing lengths puts g2-standard-4 before g2-standard-12.
		return cmp.Or(cmp.Compare(a.GPUs, b.GPUs), cmp.Compare(a.Accelerator, b.Accelerator),
			cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
}

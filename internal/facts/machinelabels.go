package facts

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// meetsOnMachine judges a requirement by what the table knows of a machine's nodes. Any other label may be on some of them.
func meetsOnMachine(r corev1.NodeSelectorRequirement, m *machineconfig.Machine, instanceType string) bool {
	value, known := m.NodeSelector[r.Key]
	switch {
	case known:
		return Meets(r, value, true)
	case r.Key == machineconfig.AcceleratorLabel:
		return Meets(r, m.Accelerator, m.Accelerator != "")
	case IsInstanceTypeLabel(r.Key) && instanceType != "":
		return Meets(r, instanceType, true)
	case m.Accelerator == "":
		// Off GKE, nothing more is known.
		return true
	case r.Key == corev1.LabelArchStable:
		// GKE taints its Arm nodes, so such a machine has the label in its selector.
		return Meets(r, "amd64", true)
	case r.Key == MachineFamilyLabel && instanceType != "":
		return Meets(r, FamilyOf(instanceType), true)
	case r.Key == productLabel && r.Operator == corev1.NodeSelectorOpIn:
		return slices.ContainsFunc(r.Values, func(product string) bool { return isModel(product, m.Accelerator) })
	case r.Key == ManagedInstallerLabel && r.Operator == corev1.NodeSelectorOpIn:
		return slices.Contains(r.Values, m.Stack)
	}
	return true
}

// GPUSharingLabel returns the label by which the placement selects nodes that offer parts of GPUs as if they were whole, or "".
func (p Placement) GPUSharingLabel() string {
	isPart := func(product string) bool {
		return strings.Contains(product, "-MIG-") || strings.HasSuffix(product, "-SHARED")
	}
	if len(p) > 0 && slices.ContainsFunc(p[0], func(r corev1.NodeSelectorRequirement) bool {
		return r.Key == productLabel && r.Operator == corev1.NodeSelectorOpIn && list.All(r.Values, isPart)
	}) {
		return productLabel
	}
	key, _ := list.Find([]string{partitionSizeLabel, sharingStrategyLabel, sharedClientsLabel}, p.Requires)
	return key
}

// FamilyOf returns the machine family of an instance type: a3 for a3-megagpu-8g.
func FamilyOf(instanceType string) string {
	family, _, _ := strings.Cut(instanceType, "-")
	return family
}

// isModel compares NVIDIA's name for a GPU with GKE's, such as NVIDIA-H100-80GB-HBM3 with nvidia-h100-mega-80gb.
func isModel(product, accelerator string) bool {
	words := strings.Split(strings.ToLower(product), "-")
	isMemory := func(word string) bool { return strings.HasSuffix(word, "gb") && !strings.Contains(word, ".") }
	return list.All(strings.Split(accelerator, "-"), func(word string) bool {
		optional := word == "nvidia" || word == "tesla" || word == "mega" || (isMemory(word) && !slices.ContainsFunc(words, isMemory))
		return optional || slices.Contains(words, word)
	})
}

// DescribeMachineSelectors lists the requirements that rule machines out, for a message.
func (p Placement) DescribeMachineSelectors() string {
	keys := []string{machineconfig.AcceleratorLabel, MachineFamilyLabel, productLabel, ManagedInstallerLabel, corev1.LabelArchStable}
	var described []string
	for _, t := range p[:min(len(p), 3)] {
		for _, r := range t {
			if IsInstanceTypeLabel(r.Key) || slices.Contains(keys, r.Key) {
				operator := " " + string(r.Operator) + " "
				if r.Operator == corev1.NodeSelectorOpIn {
					operator = "="
				}
				described = append(described, r.Key+text.Escape(operator+strings.Join(r.Values, ",")))
			}
		}
	}
	return text.List(described, 4)
}

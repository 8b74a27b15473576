package decide

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// class is the ComputeClass from which GKE gives a pod its nodes. Beside one, GKE rejects a pod that selects a machine.
type class struct {
	// names has several only if an affinity allows several.
	names       []string
	byNamespace bool
	// spec joins their priorities. It is nil if one cannot be read.
	spec *facts.ClassSpec
	// withDRANET and withoutDRANET each name one that can give the pod a node, if there is such a one.
	withDRANET, withoutDRANET string
}

// classOf returns nil for a pod that has none.
func classOf(pod *facts.Pod, cluster *facts.Cluster) *class {
	names, byNamespace := facts.ClassesOf(pod, cluster.NamespaceLabels)
	if len(names) == 0 {
		return nil
	}
	c := &class{names: names, byNamespace: byNamespace}
	var joined facts.ClassSpec
	for _, name := range names {
		spec := facts.FindClass(cluster, name)
		if spec == nil {
			return c
		}
		joined.Priorities = append(joined.Priorities, spec.Priorities...)
		joined.WhenUnsatisfiable = max(joined.WhenUnsatisfiable, spec.WhenUnsatisfiable) // ScaleUpAnyway sorts last.
	}
	c.spec = &joined
	return c
}

func (c *class) String() string { return "ComputeClass " + text.Escape(strings.Join(c.names, " or ")) }

func (c *class) reason(why string) Reason { return Reason{FromClass, why, c.names[0]} }

func (c *class) usesDRANET() bool { return c != nil && c.withDRANET != "" && c.withoutDRANET == "" }

func (c *class) mixesDRANET() bool { return c != nil && c.withDRANET != "" && c.withoutDRANET != "" }

// sortClassesByDRANET passes over a class whose nodes the pod does not fit.
func (c *candidates) sortClassesByDRANET() {
	for _, name := range c.class.names {
		spec := facts.FindClass(c.cluster, name)
		if len(c.class.names) > 1 {
			if o := c.machinesOfClass(spec); len(o.machines) == 0 && !o.unspecified {
				continue
			}
		}
		if spec.NodePoolConfig.DRA.Networking.Enabled {
			c.class.withDRANET = name
		} else {
			c.class.withoutDRANET = name
		}
	}
}

func (c *class) hasNetworkProfile() bool {
	return c != nil && c.spec != nil && slices.ContainsFunc(c.spec.Priorities, func(p facts.ClassPriority) bool { return p.NetworkProfile != "" })
}

// installs reports whether GKE itself installs a stack's plugin on all the class's GPU nodes.
func (c *class) installs(stack string) bool {
	if c == nil || c.spec == nil {
		return false
	}
	does := func(p facts.ClassPriority) bool { return p.GPUDirect == stack }
	return slices.ContainsFunc(c.spec.Priorities, does) &&
		list.All(c.spec.Priorities, func(p facts.ClassPriority) bool { return does(p) || (p.GPU.Type == "" && p.NetworkProfile == "") })
}

// taints are those that GKE gives the class's nodes. The class's own custom ones are for the pod to tolerate.
func (c *class) taints() []machineconfig.Taint {
	return list.Map(c.names, func(name string) machineconfig.Taint {
		return machineconfig.Taint{Key: facts.ComputeClassLabel, Value: name, Effect: corev1.TaintEffectNoSchedule}
	})
}

// classMachines are those on which a class may put the pod.
type classMachines struct {
	machines machines
	// unknown names GPU machines that the table lacks.
	unknown []string
	// unspecified is set if some priority does not tell its machine.
	unspecified bool
}

func (c *candidates) machinesOfClass(spec *facts.ClassSpec) (o classMachines) {
	all := machines(c.table.SortedMachines())
	o.unspecified = len(spec.Priorities) == 0
	for _, p := range spec.Priorities {
		var matching machines
		switch {
		case len(p.NodePools) > 0:
			for _, name := range p.NodePools {
				node, exists := list.Find(c.cluster.Nodes, func(n facts.Node) bool { return n.Labels[facts.NodePoolLabel] == name })
				if o.unspecified = o.unspecified || !exists; exists {
					matching = append(matching, list.Filter(all, node.Is)...)
				}
			}
		case p.MachineType+p.MachineFamily+p.GPU.Type == "":
			o.unspecified = true
		default:
			if matching = list.Filter(all, func(m machine) bool { return priorityMatches(p, m) }); isTooSmall(p, matching, c.gpus) {
				continue
			}
			if len(matching) == 0 && (p.GPU.Type != "" || strings.Contains(p.MachineType, "gpu")) {
				o.unknown = append(o.unknown, text.Escape(cmp.Or(p.MachineType, p.GPU.Type)))
			}
		}
		if p.GPU.Sharing != nil {
			c.sharingCause = c.class.String() + " shares its GPUs"
		}
		o.machines = append(o.machines, list.Filter(matching, func(m machine) bool { return c.hasEnoughGPUs(m) && c.placement.AllowsAnyTypeOf(m) })...)
	}
	o.machines = list.Filter(all, func(m machine) bool { return slices.Contains(o.machines, m) })
	return o
}

func isTooSmall(p facts.ClassPriority, matching machines, gpus int64) bool {
	offered := p.GPU.Count
	if offered == 0 && len(matching) > 0 {
		offered = int64(matching[len(matching)-1].GPUs)
	}
	if sharing := p.GPU.Sharing; sharing != nil {
		if offered *= sharing.Clients; sharing.PartitionSize != "" {
			return false
		}
	}
	return offered > 0 && offered < gpus
}

// priorityMatches reports whether a priority that describes its nodes can lead to a machine.
func priorityMatches(p facts.ClassPriority, m machine) bool {
	inFamily := func(instanceType string) bool { return facts.FamilyOf(instanceType) == p.MachineFamily }
	// A machine that stands for many types, as N1 with T4 does, has GPUs only where they are asked for.
	attached := slices.ContainsFunc(m.InstanceTypes, facts.IsTypePattern)
	return m.Accelerator != "" && (p.GPU.Type == m.Accelerator || (p.GPU.Type == "" && !attached)) &&
		(p.MachineType == "" || m.HasInstanceType(p.MachineType)) &&
		(p.MachineFamily == "" || slices.ContainsFunc(m.InstanceTypes, inFamily)) &&
		(p.GPU.Count == 0 || p.GPU.Count == int64(m.GPUs) || attached)
}

// MachinesOf returns the table's machines that a class's priorities describe.
func MachinesOf(spec *facts.ClassSpec, table *machineconfig.Table) []*machineconfig.Machine {
	return list.Filter(table.SortedMachines(), func(m machine) bool {
		return slices.ContainsFunc(spec.Priorities, func(p facts.ClassPriority) bool { return priorityMatches(p, m) })
	})
}

// applyClass keeps the class's machines. Nothing of ours can narrow a class, so they must all be wired alike.
func (c *candidates) applyClass() *finding.Finding {
	class := c.class
	if c.poolName != "" {
		return finding.NoPool.Cause("the pod names GPUPool %s, and gets its nodes from %s", text.Quote(c.poolName), class).Fix("remove the annotation %s, or the class", v1alpha1.PoolAnnotation)
	}
	if class.spec == nil {
		c.warn(finding.ClassUnread.Cause("%s cannot be read, so the pod's own word and the cluster's nodes chose its machine", class).
			Fix("see that the class gives no other; if it is not one of GKE's own, create it first or give it to the command"))
		return nil
	}
	if keys := facts.RejectedBesideClass(c.pod); len(keys) > 0 {
		c.warn(finding.SelectorBesideClass.Cause("the pod selects %s beside %s, which GKE rejects", text.List(keys, 3), class).Fix("select only the class"))
	}
	c.sortClassesByDRANET()
	o := c.machinesOfClass(class.spec)
	getsStack := func(m machine) bool { return c.modeOn(m) != facts.Schedule }
	switch {
	case len(o.machines) == 0 && o.unspecified:
		return nil
	case len(o.machines) == 0:
		return finding.NoMachine.Cause("%s gives no machine in the table that the pod's GPUs and selectors fit", class).
			Fix("compare its priorities with `gpudirect machines`, or select another class")
	case !c.wiredAlike(o.machines) || (len(o.unknown) > 0 && getsStack(o.machines[0])):
		names := append(list.Map(o.machines, func(m machine) string { return m.Name }), o.unknown...)
		return finding.AmbiguousMachine.Cause("%s may give the pod %s, which are wired differently", class, text.List(names, 8)).
			Fix("split it into one class for each, with machineType in its priorities, and select one of those")
	case !c.narrow(class.reason("the pod's ComputeClass gives it"), func(m machine) bool { return slices.Contains(o.machines, m) }):
		return finding.NoMachine.Cause("%s gives %s, but the pod's annotations and selectors allow only %s", class, o.machines, c.remaining).
			Fix("remove the annotation %s, or select another class", v1alpha1.MachineTypeAnnotation)
	case getsStack(o.machines[0]) && (o.unspecified || class.spec.WhenUnsatisfiable == "ScaleUpAnyway"):
		c.warn(finding.ClassMayVary.Cause("the pod is wired for %s, and %s may also give nodes that it does not describe", o.machines, class).
			Fix("give each priority a machineType, and set whenUnsatisfiable: DoNotScaleUp"))
	}
	return nil
}

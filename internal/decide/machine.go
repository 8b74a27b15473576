package decide

import (
	"cmp"
	"fmt"
	"maps"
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

type machine = *machineconfig.Machine

// machines are in order, from fewest GPUs to most.
type machines []machine

func (ms machines) String() string {
	return text.List(list.Map(ms, func(m machine) string { return m.Name }), 8)
}

type destination struct {
	machine Choice[machine]
	// instanceType is empty where the machine's other labels are enough.
	instanceType string
	pool         *pool
	poolReason   Reason
	// nodes are those that the pod's placement allows.
	nodes []facts.Node
	job   *v1alpha1.JobChoice
}

// candidates are the machines that a pod could still go to, with the reason for which the last others were ruled out.
type candidates struct {
	*request
	// placement is the pod's own, with the ComputeClass of its namespace.
	placement facts.Placement
	remaining machines
	reason    Reason
}

// narrow keeps some of the candidates, unless that would leave none, and reports whether any could stay.
func (c *candidates) narrow(reason Reason, keep func(machine) bool) bool {
	kept := list.Filter(c.remaining, keep)
	if len(kept) > 0 && len(kept) < len(c.remaining) {
		c.remaining, c.reason = kept, reason
	}
	return len(kept) > 0
}

// prefer is narrow for what a pod can do without.
func (c *candidates) prefer(reason Reason, keep func(machine) bool) {
	if len(c.remaining) > 1 {
		c.narrow(reason, keep)
	}
}

// chooseDestination narrows the table by what the pod requires, and then by what the cluster suggests.
func chooseDestination(r *request) (destination, *finding.Finding) {
	c := &candidates{request: r, placement: facts.PlacementOf(r.pod), remaining: r.table.SortedMachines(), reason: Reason{FromTable, "it is the only machine", ""}}
	if r.gpus == 0 {
		// A launcher's own placement says nothing about its workers'.
		c.placement = facts.Placement{nil}
	} else if r.class = classOf(r.pod, r.cluster); r.class != nil && r.class.byNamespace {
		c.placement = c.placement.And(facts.ComputeClassLabel, r.class.names[0])
	}
	pools, refusal := c.poolsThatFit()
	if refusal != nil {
		return destination{}, refusal
	}
	if r.poolName != "" && r.class == nil {
		// The pool has been held against the placement.
		c.remaining, c.reason = machines{pools[0].machine}, Reason{FromPod, "the pod names a GPUPool of it", v1alpha1.PoolAnnotation}
	} else if refusal := c.applyPlacement(); refusal != nil {
		return destination{}, refusal
	}
	if r.class != nil {
		if refusal := c.applyClass(); refusal != nil {
			return destination{}, refusal
		}
	}
	if refusal := c.applyStackAndGPUs(); refusal != nil {
		return destination{}, refusal
	}
	if len(c.remaining) > 1 {
		c.narrow(Reason{FromPod, "the pod has wiring for its stack already", ""}, c.matchesOwnWiring())
	}
	nodes := list.Filter(r.cluster.Nodes, c.placement.AllowsNode)
	if job := c.choiceOfJob(pools, nodes); job != nil {
		// A pod with no GPU NICs reaches its peers from anywhere, so it is not refused for having to move.
		if s, refusal := c.destinationOfJob(job, nodes); refusal == nil || facts.Mode(job.Stack).IsStack() {
			c.warnOfPartOfNode()
			return s, refusal
		}
	}
	if pools, refusal = c.openToNewJobs(pools); refusal != nil {
		return destination{}, refusal
	}
	nodes = c.withoutClosedPools(nodes)
	s, refusal := c.chooseByCluster(pools, nodes)
	if s.pool == nil && r.askedMode != facts.Env {
		c.warnOfPassedOverPools(nodes)
	}
	return s, refusal
}

// applyPlacement applies the machine-type annotation and the pod's selectors.
func (c *candidates) applyPlacement() *finding.Finding {
	const selected = "the pod's node selector or affinity selects it"
	if m := c.namedMachine; m != nil {
		c.remaining, c.reason = machines{m}, Reason{FromPod, "the pod names it", v1alpha1.MachineTypeAnnotation}
		if !c.placement.AllowsAnyTypeOf(m) || (c.namesVariant() && !c.placement.AllowsMachine(m, c.namedType)) {
			return finding.NoMachine.Cause("annotation %s names %s, but the pod's node selector or affinity rules out its nodes (%s)",
				v1alpha1.MachineTypeAnnotation, c.namedType, describeLabels(m)).Fix("change one or the other")
		}
	} else if !c.narrow(Reason{FromPod, selected, ""}, c.placement.AllowsAnyTypeOf) {
		return finding.NoMachine.Cause("the pod's node selector or affinity matches no machine in the table%s", c.describeSelectors()).
			Fix("compare it with `gpudirect machines`, or ask an admin to add the machine")
	}
	c.prefer(Reason{FromPod, selected, ""}, c.placement.SelectsMachine)
	c.prefer(Reason{FromPod, selected, ""}, func(m machine) bool { return !c.placement.ExcludesBaseType(m) })

	pin, pinned := c.placement.Pin()
	if !pinned {
		return nil
	}
	// The nodes of one pool are alike, so the first speaks for all, present and future.
	node, exists := list.Find(c.cluster.Nodes, facts.Term{pin}.AllowsNode)
	if !exists || c.narrow(Reason{FromNodes, "the pod is tied to such a node", node.Name}, node.Is) {
		return nil
	}
	actual := "no GPU machine in the table"
	if known := list.Filter(machines(c.table.SortedMachines()), node.Is); len(known) > 0 {
		actual = fmt.Sprintf("%s, which the pod's other selectors or annotations rule out", known)
	}
	return finding.NoMachine.Cause("the pod is tied to %s=%s, and node %s is %s", pin.Key, text.Quote(pin.Values[0]), node.Name, actual).Fix("choose another node or pool")
}

func (c *candidates) applyStackAndGPUs() *finding.Finding {
	reason := Reason{FromPod, "it alone fits the pod's stack and GPU count", ""}
	hasStack := func(m machine) bool { return m.Stack == c.askedMode.Stack() }
	switch {
	case c.askedMode == facts.Env:
		if !c.narrow(reason, func(m machine) bool { return m.Stack != "" }) {
			return finding.NoMachine.Cause("mode env sets a GPUDirect stack's variables, and %s has no stack", c.remaining).
				Fix("name the workers' machine in the annotation %s", v1alpha1.MachineTypeAnnotation)
		}
	case !c.askedMode.IsStack():
		if !c.narrow(reason, c.hasEnoughGPUs) {
			largest := slices.MaxFunc(c.remaining, func(a, b machine) int { return a.Capacity() - b.Capacity() })
			return finding.NoMachine.Cause("the pod requests %d GPUs, and the largest machine that it allows, %s, has %d", c.gpus, largest.Name, largest.Capacity()).
				Fix("request fewer, or split the work over several pods")
		}
	case c.sharingCause != "":
		return c.reportTooFewGPUs(c.remaining[0])
	case !c.narrow(reason, hasStack):
		return finding.NoMachine.Cause("%s runs on %s, but the pod's annotations and selectors allow only %s%s",
			c.askedMode, cmp.Or(list.Filter(machines(c.table.SortedMachines()), hasStack).String(), "no machine in the table"), c.remaining, c.describeSelectors()).Fix("use mode auto, or select the right machine")
	case !c.narrow(reason, func(m machine) bool { return c.modeOn(m) == c.askedMode }):
		return c.reportTooFewGPUs(c.remaining[len(c.remaining)-1])
	}
	return nil
}

// hasEnoughGPUs reports whether a node of the machine has as many GPUs as the pod asks for. The table does not know how many
// parts GKE makes of one.
func (r *request) hasEnoughGPUs(m machine) bool {
	return int64(m.Capacity()) >= r.gpus || (r.sharingCause != "" && m.TimeSlices == 0)
}

// describeSelectors names what has ruled machines out, to end a message.
func (c *candidates) describeSelectors() string {
	selectors := c.placement.DescribeMachineSelectors()
	if c.class != nil {
		selectors = strings.TrimSuffix(c.class.String()+", "+selectors, ", ")
	}
	if selectors == "" {
		return ""
	}
	return " (" + selectors + ")"
}

// matchesOwnWiring returns a test of whether the wiring that the pod has already is that of a machine's stack.
func (c *candidates) matchesOwnWiring() func(machine) bool {
	if len(c.ownDaemons) > 0 {
		return func(m machine) bool { return m.Stack != "" && c.ownDaemons[0].MayBeOf(c.table.Stacks[m.Stack]) }
	}
	if len(c.ownPlugins) > 0 {
		return func(m machine) bool { return slices.Contains(c.ownPlugins[0].Stacks, m.Stack) }
	}
	// With neither, only RDMA shows: by a claim, or by its Networks' names.
	_, claimed := c.ownNICClaim()
	interfaces := facts.Meta(c.pod).Annotations[facts.InterfacesAnnotation]
	return func(m machine) bool {
		s := c.table.Stacks[m.Stack]
		return s != nil && s.Daemon == nil && (claimed || isTrue(c.dranet) || (len(m.Networks) > 0 && strings.Contains(interfaces, `"`+m.Networks[0]+`"`)))
	}
}

// chooseByCluster settles what the pod has left open.
func (c *candidates) chooseByCluster(pools []pool, nodes []facts.Node) (destination, *finding.Finding) {
	hasPool := func(m machine) bool { return slices.ContainsFunc(pools, func(p pool) bool { return p.machine == m }) }
	isPresent := func(m machine) bool {
		return hasPool(m) || slices.ContainsFunc(nodes, func(n facts.Node) bool { return n.Is(m) })
	}
	c.prefer(Reason{FromNodes, "the cluster has nodes or a GPUPool of it", ""}, isPresent)
	c.prefer(Reason{FromJob, "another part of the job has it", ""}, c.isMachineOfJob)
	beforeDefaults := c.remaining
	if c.class == nil {
		// Beside a class, no selector could hold the pod to a machine that was only assumed.
		c.prefer(Reason{FromTable, "it is the admin's default", "defaultMachine"}, func(m machine) bool { return m.Name == c.table.DefaultMachine })
	}
	c.prefer(Reason{FromTable, "the others that fit are chosen only by name", "neverAssumed"}, func(m machine) bool { return !m.NeverAssumed || isPresent(m) })
	if c.wiredAlike(c.remaining) {
		c.warnOfPartOfNode()
		c.prefer(Reason{FromPool, "a GPUPool of it fits the pod", ""}, hasPool)
	}
	pools = list.Filter(pools, func(p pool) bool { return slices.Contains(c.remaining, p.machine) })
	if c.askedMode != facts.Env && list.All(c.remaining, hasPool) {
		return c.destinationAmongPools(pools, nodes)
	}
	if (c.askedMode.IsStack() && len(pools) == 0 && c.class == nil) || c.wiredAlike(c.remaining) {
		c.prefer(Reason{FromTable, "it is the stack's default", "defaultMachine"}, func(m machine) bool {
			return m.Stack != "" && m.Name == c.table.Stacks[m.Stack].DefaultMachine && c.modeOn(m) != facts.Schedule
		})
	}
	if !c.wiredAlike(c.remaining) {
		return destination{}, c.ambiguousMachine()
	}
	m := c.remaining[0]
	c.narrow(Reason{FromTable, "it is the smallest of several that are wired alike", ""}, func(other machine) bool { return other == m })
	if pin, pinned := c.placement.Pin(); pinned && len(nodes) == 0 && !c.wiredAlike(beforeDefaults) {
		c.warn(finding.MachineAssumed.Cause("no node with %s=%s is known, so the default machine %s was assumed", pin.Key, text.Quote(pin.Values[0]), m.Name).
			Fix("if it is another, name it in the annotation %s", v1alpha1.MachineTypeAnnotation))
	}
	noPool := Reason{FromPool, "no GPUPool fits the pod", ""}
	if c.class != nil {
		noPool = c.class.reason("the pod's ComputeClass makes its nodes")
	}
	return destination{machine: Choice[machine]{m, c.reason}, instanceType: c.instanceTypeFor(m, nodes), poolReason: noPool, nodes: nodes}, nil
}

func (c *candidates) ambiguousMachine() *finding.Finding {
	const annotation = "the annotation " + v1alpha1.MachineTypeAnnotation
	if c.class != nil {
		return finding.AmbiguousMachine.Cause("nothing tells which of %s the pod gets from %s, and they are wired differently", c.remaining, c.class).Fix("name it in " + annotation)
	}
	ambiguous := finding.AmbiguousMachine.Cause("the pod could run on %s, which are wired differently", c.remaining)
	if c.gpus == 0 {
		return ambiguous.Fix("name the workers' machine in " + annotation)
	}
	label := machineconfig.AcceleratorLabel
	if list.All(c.remaining, func(m machine) bool { return m.Accelerator == c.remaining[0].Accelerator }) {
		label = corev1.LabelInstanceTypeStable
	}
	return ambiguous.Fix("name one in %s, or select the label %s", annotation, label)
}

// warnOfPartOfNode warns if the pod is bound for a GPUDirect machine and gets only scheduling.
func (c *candidates) warnOfPartOfNode() {
	withStack, _ := list.Find(c.remaining, func(m machine) bool { return m.Stack != "" })
	if m := cmp.Or(withStack, c.remaining[0]); c.askedMode == facts.Auto && c.modeOn(m) == facts.Schedule {
		_ = c.reportTooFewGPUs(m) // It refuses only a named stack.
	}
}

// wiredAlike reports whether the pod would come out the same on all the machines, its record aside.
func (c *candidates) wiredAlike(ms machines) bool {
	a := ms[0]
	return list.All(ms[1:], func(b machine) bool {
		mode := c.modeOn(a)
		placedAlike := a.Accelerator == b.Accelerator && maps.Equal(a.NodeSelector, b.NodeSelector) && slices.Equal(a.Taints, b.Taints)
		if mode != c.modeOn(b) || (mode != facts.Env && c.class == nil && !placedAlike) {
			return false
		}
		if mode == facts.Schedule {
			return true
		}
		if a.Stack == "" || a.Stack != b.Stack {
			return a.Stack == b.Stack
		}
		s, other := c.table.StackOf(a), c.table.StackOf(b)
		release := s.DefaultReleaseOn(a)
		sameNCCL := mode == facts.NICs || (release == s.DefaultReleaseOn(b) && maps.Equal(s.Variables(release, a), s.Variables(release, b)))
		return sameNCCL && slices.Equal(a.Networks, b.Networks) && a.OptionalNetwork == b.OptionalNetwork && a.DRANET == b.DRANET &&
			slices.Equal(s.LibraryPath, other.LibraryPath) && slices.Equal(s.Mounts, other.Mounts) && slices.Equal(s.Capabilities, other.Capabilities)
	})
}

// namesVariant reports whether machine-type is an instance type other than the machine's own name, such as a -nolssd one.
func (s *Settings) namesVariant() bool {
	return s.namedMachine != nil && s.namedType != s.namedMachine.Name && s.namedMachine.HasInstanceType(s.namedType)
}

// instanceTypeFor returns the instance type to select, if the pod named the machine or could otherwise land
// on one that needs other wiring.
func (c *candidates) instanceTypeFor(m machine, nodes []facts.Node) string {
	if c.namesVariant() {
		return c.namedType
	}
	isConfusable := func(other machine) bool {
		return other != m && other.Accelerator == m.Accelerator && facts.HasLabels(other.Labels(), m.NodeSelector) &&
			c.hasEnoughGPUs(other) && c.placement.AllowsAnyTypeOf(other) && !c.wiredAlike(machines{m, other})
	}
	if c.namedMachine == nil && !slices.ContainsFunc(c.table.SortedMachines(), isConfusable) {
		return ""
	}
	types := list.Filter(c.placement.InstanceTypes(m), func(t string) bool { return !facts.IsTypePattern(t) })
	// A selector holds one value, so take the variant that the cluster has.
	present := list.Filter(types, func(t string) bool {
		return slices.ContainsFunc(nodes, func(n facts.Node) bool { return n.Labels[corev1.LabelInstanceTypeStable] == t })
	})
	return cmp.Or(append(present, types...)...)
}

func describeLabels(m machine) string {
	labels := m.Labels()
	if len(m.InstanceTypes) > 0 {
		labels[corev1.LabelInstanceTypeStable] = strings.Join(m.InstanceTypes, " or ")
	}
	return facts.DescribeLabels(labels)
}

// Package decide turns a pod, the machine table and facts about the cluster into a plan, in which each choice has
// its reason. It edits nothing.
package decide

import (
	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// request is what every step knows of the pod and the cluster.
type request struct {
	Settings
	pod     *facts.Pod
	table   *machineconfig.Table
	cluster *facts.Cluster
	// askedMode may still be auto.
	askedMode   facts.Mode
	byNamespace bool
	demand
	ownDaemons []facts.Daemon
	ownPlugins []facts.OwnPlugin
	// class is nil for a pod that has none.
	class    *class
	warnings *finding.List
}

// target is a request with the machine that it goes to.
type target struct {
	*request
	machine *machineconfig.Machine
	stack   *machineconfig.Stack
	pool    *pool
	// nodes are those of the machine that the pod can run on today.
	nodes []facts.Node
	// job is the choice of an earlier pod that this one follows, if there is one.
	job *v1alpha1.JobChoice
}

// Decide fills in the plan and adds to the warnings. After a refusal, the plan holds what was settled before it.
func Decide(plan *Plan, pod *facts.Pod, table *machineconfig.Table, cluster *facts.Cluster, warnings *finding.List) *finding.Finding {
	if len(cluster.Flavors) == 0 || facts.CheckSize(pod) != nil {
		return decidePod(plan, pod, table, cluster, warnings)
	}
	chosen := decideUnderFlavors(pod, table, cluster)
	*plan = chosen.plan
	for i := range chosen.warnings {
		warnings.Add(&chosen.warnings[i])
	}
	return chosen.refusal
}

func decidePod(plan *Plan, pod *facts.Pod, table *machineconfig.Table, cluster *facts.Cluster, warnings *finding.List) (refusal *finding.Finding) {
	warnOfUnknownKeys(pod, warnings)
	if plan.Mode, refusal = askedMode(pod, cluster); refusal != nil || plan.Mode.Value == facts.Off {
		return refusal
	}
	if plan.Audit = plan.Mode.Value == facts.Audit; plan.Audit {
		plan.Mode.Value = facts.Auto
	}
	if refusal := plan.Settings.parse(facts.Meta(pod).Annotations, table); refusal != nil {
		return refusal
	}
	r := &request{Settings: plan.Settings, pod: pod, table: table, cluster: cluster, askedMode: plan.Mode.Value, byNamespace: plan.Mode.Source == FromNamespace, warnings: warnings}
	if facts.MayUseGPUs(pod) || r.askedMode == facts.Env {
		if refusal := facts.CheckSize(pod); refusal != nil {
			return refusal
		}
	}
	if refusal := readDemand(r); refusal != nil {
		return refusal
	}
	if r.gpus == 0 && (r.askedMode != facts.Env || r.byNamespace) {
		plan.Audit = false
		return nil
	}
	r.ownDaemons, r.ownPlugins = facts.Daemons(pod, table), facts.OwnPlugins(pod, table, r.workloadContainers())
	defer func() { mentionPassedOver(refusal, *warnings) }()
	dest, refusal := chooseDestination(r)
	if refusal != nil && refusal.Code == finding.AmbiguousMachine && len(r.gpuContainers) == 0 && r.sharingCause != "" && !r.askedMode.IsStack() {
		// It would get scheduling only, and finds its nodes by its resource as it is.
		r.warn(finding.NoGPUs.Cause("%s, and GPUDirect needs whole GPUs, so the pod is not wired", r.sharingCause).Fix("for scheduling only, name its machine in the annotation %s", v1alpha1.MachineTypeAnnotation))
		plan.Audit = false
		return nil
	}
	if refusal != nil {
		return refusal
	}
	m := dest.machine.Value
	plan.Machine, plan.Pool, plan.Mode = dest.machine, dest.poolChoice(), r.resolveMode(plan.Mode, m)
	t := &target{r, m, table.StackOf(m), dest.pool, list.Filter(dest.nodes, func(n facts.Node) bool {
		return n.Is(m) && (dest.pool == nil || facts.HasLabels(n.Labels, dest.pool.selector))
	}), dest.job}
	if plan.Mode.Value.IsStack() && !r.takesAllOf(m) && !canClaimNICs(t) {
		if refusal := r.reportTooFewGPUs(m); refusal != nil {
			return refusal
		}
		plan.Mode.Value, plan.Mode.Why = facts.Schedule, "auto gives scheduling only on part of a node that is not seen to use DRANET"
	}
	if r.askedMode != facts.Env {
		plan.Placement = place(t, plan.Mode.Value, dest.instanceType)
	}
	if plan.Mode.Value != facts.Schedule {
		if refusal := planStack(plan, t); refusal != nil {
			return refusal
		}
	}
	plan.JobChoice = newJobChoice(r, plan)
	return nil
}

// planStack makes the choices for a pod that gets a stack, or its variables.
func planStack(plan *Plan, t *target) (refusal *finding.Finding) {
	plan.Stack = t.stack
	var daemon *facts.Container
	if t.askedMode != facts.Env {
		if daemon, refusal = ownDaemon(t); refusal != nil {
			return refusal
		}
	}
	if t.askedMode == facts.NICs {
		plan.Workloads = workloadsWithoutNCCL(t)
	} else if refusal := planNCCL(plan, t, daemon); refusal != nil || t.askedMode == facts.Env {
		return refusal
	}
	if plan.NICs, refusal = chooseNICs(t); refusal != nil {
		return refusal
	}
	plan.Channel = chooseChannel(t)
	if t.cluster.Queued || facts.KueueReadsWiredPod(t.pod) {
		t.warn(addedClaimsWarning(t.pod, plan))
	}
	warnOfHazards(t)
	return nil
}

// planNCCL chooses the plugin, and what must match it.
func planNCCL(plan *Plan, t *target, daemon *facts.Container) (refusal *finding.Finding) {
	plan.ManagedInstaller = hasManagedInstaller(t)
	installers := installersFor(t, plan.Placement.Value.Selector)
	if plan.Plugin, refusal = choosePlugin(t, installers); refusal != nil {
		return refusal
	}
	plugin := plan.Plugin.Value
	release, refusal := chooseRelease(t, plugin, daemon, installers)
	if refusal != nil {
		return refusal
	}
	if plan.Release, plan.Workloads = release.releaseChoice, workloads(t, release, plugin); t.askedMode == facts.Env {
		return nil
	}
	plan.Daemon = planDaemon(t, daemon, release.Value)
	plan.Delivery, plan.Wait = planDelivery(t, plugin, release.Value), planWait(t, plugin, release.Value, installers)
	if (plan.Daemon != nil && daemon == nil) || plan.Delivery != nil || plan.Wait != nil {
		plan.PullSecrets = pullSecrets(t)
	}
	return nil
}

// modeOn returns what the pod would get on a machine: never auto.
func (r *request) modeOn(m *machineconfig.Machine) facts.Mode {
	switch {
	case r.askedMode == facts.Schedule || r.askedMode == facts.Env:
		return r.askedMode
	case m.Stack == "" || r.sharingCause != "" || (!r.takesAllOf(m) && !r.mayUsePartOf(m)):
		return facts.Schedule
	case r.askedMode.Stack() == m.Stack:
		return r.askedMode
	}
	return facts.Mode(m.Stack)
}

// resolveMode turns auto into what it stands for on the machine.
func (r *request) resolveMode(mode Choice[facts.Mode], m *machineconfig.Machine) Choice[facts.Mode] {
	switch mode.Value = r.modeOn(m); {
	case r.askedMode != facts.Auto:
	case mode.Value != facts.Schedule && !r.takesAllOf(m):
		mode.Why = "auto takes the machine's stack for GPUs that are claimed, each with a NIC"
	case mode.Value != facts.Schedule:
		mode.Why = "auto takes the machine's stack for a pod with all its GPUs"
	case m.Stack == "":
		mode.Why = "auto gives scheduling only on a machine with no stack"
	default:
		mode.Why = "auto gives scheduling only on part of a node"
	}
	return mode
}

func (r *request) warn(f *finding.Finding) { r.warnings.Add(f) }

// allNodesHave reports whether the pod selects a label, or every node that it can run on today has it.
func (t *target) allNodesHave(key, value string) bool {
	return t.pod.Spec.NodeSelector[key] == value || (len(t.nodes) > 0 && list.All(t.nodes, func(n facts.Node) bool { return n.Labels[key] == value }))
}

func isTrue(b *bool) bool { return b != nil && *b }

func isFalse(b *bool) bool { return b != nil && !*b }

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

// request is what every step reads. Only the warnings change.
type request struct {
	Settings
	pod     *facts.Pod
	table   *machineconfig.Table
	cluster *facts.Cluster
	// asked is the pod's mode, which may still be auto.
	asked    facts.Mode
	gpus     int64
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
func Decide(plan *Plan, pod *facts.Pod, table *machineconfig.Table, cluster *facts.Cluster, warnings *finding.List) (refusal *finding.Finding) {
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
	r := &request{plan.Settings, pod, table, cluster, plan.Mode.Value, facts.GPUs(pod), warnings}
	if r.gpus == 0 && r.asked != facts.Env {
		return nil
	}
	if refusal := facts.CheckSize(pod); refusal != nil {
		return refusal
	}
	site, refusal := chooseSite(r)
	if refusal != nil {
		return refusal
	}
	m := site.machine.Value
	plan.Machine, plan.Pool, plan.Mode = site.machine, site.poolChoice(), r.settle(plan.Mode, m)
	t := &target{r, m, table.StackOf(m), site.pool, list.Filter(site.nodes, func(n facts.Node) bool {
		return n.Is(m) && (site.pool == nil || facts.HasLabels(n.Labels, site.pool.selector))
	}), site.job}
	if r.asked != facts.Env {
		plan.Placement = place(t, site.instanceType)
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
	if t.asked != facts.Env {
		if daemon, refusal = ownDaemon(t); refusal != nil {
			return refusal
		}
	}
	plan.Plugin = choosePlugin(t)
	release, refusal := chooseRelease(t, plan.Plugin.Value, daemon, installersFor(t, plan.Placement.Value.Selector))
	if refusal != nil {
		return refusal
	}
	plan.Release, plan.Workloads = release.releaseChoice, workloads(t, release, plan.Plugin.Value)
	if t.asked == facts.Env {
		return nil
	}
	if plan.NICs, refusal = chooseNICs(t); refusal != nil {
		return refusal
	}
	plan.Daemon, plan.Channel = planDaemon(t, daemon, release.Value), chooseChannel(t)
	if plan.Daemon != nil && daemon == nil {
		plan.PullSecrets = pullSecrets(t)
	}
	warnOfHazards(t)
	return nil
}

// modeOn returns what the pod would get on a machine: never auto.
func (r *request) modeOn(m *machineconfig.Machine) facts.Mode {
	switch {
	case r.asked == facts.Schedule || r.asked == facts.Env:
		return r.asked
	case m.Stack == "" || r.gpus != int64(m.GPUs):
		return facts.Schedule
	}
	return facts.Mode(m.Stack)
}

// settle turns auto into what it stands for on the machine.
func (r *request) settle(mode Choice[facts.Mode], m *machineconfig.Machine) Choice[facts.Mode] {
	switch mode.Value = r.modeOn(m); {
	case r.asked != facts.Auto:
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

func isTrue(b *bool) bool { return b != nil && *b }

func isFalse(b *bool) bool { return b != nil && !*b }

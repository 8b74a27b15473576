package manifest

import (
	"context"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Findings returns what is amiss with an object as a whole, which wiring its pods one by one cannot show. It passes
// over pods that cannot be read or wired, since whoever wires them reports that.
func (s *Environment) Findings(ctx context.Context, o Object) Findings {
	pods, _ := s.Pods(ctx, o)
	if found := s.findingsForNoTemplate(o, pods); found != nil {
		return found
	}
	findings := misplacedOptIns(o, pods)
	hasPolicy := func(t Template) bool { return t.failureRules() != nil }
	mayBeHalfWired := len(pods) > 1 && slices.ContainsFunc(pods, func(t Template) bool { return !t.OptsIn() })
	if !mayBeHalfWired && !slices.ContainsFunc(pods, hasPolicy) {
		return findings
	}
	cluster, _ := s.FactsFor(o)
	var withoutOptIn []Template
	var inUse *machineconfig.Stack
	for _, t := range pods {
		w, err := s.Wire(ctx, t)
		if err != nil {
			continue
		}
		if stack := s.Table.Stacks[facts.Mode(w.Stack).Stack()]; stack != nil {
			inUse, findings = stack, append(findings, t.rulesThatMatchTheDaemon(stack.Daemon)...)
		} else if demand, _ := t.demandWithoutOptIn(cluster); demand.GPUs > 0 && w.Stack == "" && !isRefused(w) {
			withoutOptIn = append(withoutOptIn, t)
		}
	}
	if inUse == nil {
		return findings
	}
	for _, t := range withoutOptIn {
		findings.Add(t.Place(), *finding.HalfWiredJob.
			Cause("this template requests GPUs and does not opt in, while another of the workload gets %s, and ranks on different transports cannot connect", inUse.Name).
			Fix(`give it the same %s, or "off" if its pods are no ranks of that job`, v1alpha1.InjectKey))
	}
	return findings
}

// misplacedOptIns finds each opt-in that is on the object, or on a template of Jobs, with none on the pods beneath it.
func misplacedOptIns(o Object, pods []Template) (findings Findings) {
	misplaced := func(key *yaml.Node, fix string) {
		findings.Add(o.place(key), *finding.MisplacedOptIn.Cause("%s has no effect here", key.Value).Fix("%s", fix))
	}
	if key := misplacedOnTrainJob(o); key != nil && !slices.ContainsFunc(pods, Template.OptsIn) {
		misplaced(key, "put it on the pod template of the runtime that it uses")
	}
	templates, handled := o.Templates(), map[*yaml.Node]bool{}
	for _, t := range templates {
		for _, parent := range t.parents {
			handled[parent] = handled[parent] || t.OptsIn()
		}
	}
	for _, t := range templates {
		for _, parent := range t.parents {
			if key := optInKey(field(parent, "metadata")); key != nil && !handled[parent] {
				handled[parent] = true
				misplaced(key, "move it to the pod template's metadata")
			}
		}
	}
	return findings
}

// misplacedOnTrainJob returns the key of an opt-in that reaches only the TrainJob, its JobSet or its Jobs.
func misplacedOnTrainJob(o Object) *yaml.Node {
	if !o.Is(trainerGroup, "TrainJob") {
		return nil
	}
	if slices.ContainsFunc(overridesOf(o), func(v override) bool { return optInKey(field(v.patch, "metadata")) != nil }) {
		return nil
	}
	return o.optInAnywhere()
}

// failureRules returns those of the podFailurePolicy of the Job that the template is in, however deep that is.
func (t Template) failureRules() []*yaml.Node {
	if t.IsPod() {
		return nil
	}
	return items(t.parents[len(t.parents)-1], "podFailurePolicy", "rules")
}

// daemonExitCodes are the codes of a process that the kubelet stops, by SIGKILL or SIGTERM, when the workload has ended.
var daemonExitCodes = []int32{137, 143}

func (t Template) rulesThatMatchTheDaemon(daemon *machineconfig.Daemon) (findings Findings) {
	for _, node := range t.failureRules() {
		rule, err := decodeIn[batchv1.PodFailurePolicyRule](t.Object, node)
		if daemon == nil || err != nil || rule.OnExitCodes == nil || rule.OnExitCodes.ContainerName != nil {
			continue
		}
		matches := func(code int32) bool {
			return slices.Contains(rule.OnExitCodes.Values, code) == (rule.OnExitCodes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
		}
		if !slices.ContainsFunc(daemonExitCodes, matches) {
			continue
		}
		if t.isBuiltByOperator() {
			node = t.node // The rule is in another object.
		}
		findings.Add(t.Object.place(node), *finding.PodFailurePolicy.
			Cause("a %s rule of podFailurePolicy names no container, so it also matches when %s is stopped and exits with 137 or 143", rule.Action, daemon.Name).
			Fix("add containerName to its onExitCodes"))
	}
	return findings
}

// Package inject says how a pod is wired for its GPU machine. It is pure: a pod, the machine table and
// facts about the cluster go in, and a patch with findings, or a refusal, comes out.
package inject

import (
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/render"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Result is what to do with an admitted pod.
type Result struct {
	// Patch is empty if the pod needs no change.
	Patch []Operation
	// Findings are the warnings, after the refusal if there is one.
	Findings []Finding
	// Warnings are the messages of the warnings, and Notices are those that have a topic.
	Warnings []string
	Notices  []Notice
	// Machine is empty if the pod was left alone.
	Machine string
	// Stack is tcpx, tcpxo, rdma, nics, schedule or env. It is empty if the pod was left alone.
	Stack string
	// Pool is the one of Cluster.Pools that the pod is wired to, if any.
	Pool *v1alpha1.GPUPool
	// Release is the plugin release that the pod is wired for, if any.
	Release string
	// Plugin is where the NCCL plugin comes from, as the plugin annotation says it. It is empty if the pod needs none.
	Plugin string
	// ManagedInstaller is set where GKE itself installs the plugin on the pod's nodes.
	ManagedInstaller bool
	// NodeSelector is the pod's once it is wired.
	NodeSelector map[string]string
	// Networks are those that the pod is attached to, the default one aside.
	Networks []string
	// ClaimTemplate is one that the pod claims its NICs from, and that the caller must create.
	ClaimTemplate *resourcev1.ResourceClaimTemplate
	// ComputeDomain is the job's, whose channel the pod claims. The caller must create it unless it exists. If that
	// cannot be done, the caller says why in Cluster.DomainObstacle and wires the pod again.
	ComputeDomain *ComputeDomain
	// JobChoice is set if the pod follows none of Cluster.JobChoices. A caller that admits the pods of a job must add
	// it to those, by a write that fails if they have changed, and then wire the pod again.
	JobChoice *v1alpha1.JobChoice
	// Audit is set if the pod's namespace asks only for a report. The pod is then left alone, and Findings are
	// those that mode auto would give.
	Audit *Audit
}

// Audit is what mode auto would do with a pod.
type Audit struct {
	// Stack is what the pod would get. It is empty if it would be refused.
	Stack string
}

// Operation is one step of a JSON patch (RFC 6902). Its Op is always "add".
type Operation = render.Operation

// Finding is one thing that is wrong with a pod, or may be: a stable Code, a Severity, a Cause and a Fix.
type Finding = finding.Finding

// Notice is a warning with its topic.
type Notice struct {
	Topic   Topic
	Message string
}

// Topic groups the warnings that come from a pod's surroundings.
type Topic = finding.Topic

// The topics.
const (
	TopicRelease     = finding.TopicRelease
	TopicNetworks    = finding.TopicNetworks
	TopicQueue       = finding.TopicQueue
	TopicPodSecurity = finding.TopicPodSecurity
	TopicMesh        = finding.TopicMesh
	TopicHostname    = finding.TopicHostname
)

// Refusal is the error for a pod that asked to be wired and cannot be.
type Refusal struct {
	// Reason is the finding's code. It holds nothing from the pod, so it is safe in logs and metrics.
	Reason string
	// Message gives the cause and the fix.
	Message string
	// Stack is the stack that the pod asked for or would have got, if that is known.
	Stack string
}

func (r *Refusal) Error() string { return r.Message }

// ReasonNetworkMissing is the Refusal.Reason for a pod that needs a Network that the cluster lacks.
const ReasonNetworkMissing = "NetworkMissing"

// Wire returns the patch that wires a pod, which it does not modify. Its error is always a *Refusal, and
// the Result then holds only findings.
func Wire(pod *Pod, table *machineconfig.Table, cluster Cluster) (Result, error) {
	return wire(&decide.Plan{}, pod, table, &cluster)
}

func wire(plan *decide.Plan, pod *Pod, table *machineconfig.Table, cluster *Cluster) (result Result, err error) {
	var findings finding.List
	refusal := decide.Decide(plan, pod, table, cluster, &findings)
	if refusal == nil && plan.Machine.Value != nil {
		result, refusal = renderResult(plan, pod, &findings)
	}
	if findings.Add(refusal); plan.Audit {
		if refusal == nil {
			findings.Add(finding.WouldBeWired.Cause("mode auto would wire the pod for %s on %s", result.Stack, result.Machine).
				Fix("to have that done, label the namespace %s=auto, or annotate the pod template so", v1alpha1.InjectKey))
		}
		result = Result{Audit: &Audit{result.Stack}}
	} else if refusal != nil {
		refused := &Refusal{Reason: string(refusal.Code), Message: refusal.Message()}
		if err = refused; plan.Mode.Value.IsStack() {
			refused.Stack = string(plan.Mode.Value)
		}
	}
	result.Findings = findings
	for _, f := range findings {
		if f.Severity == finding.Warning {
			result.Warnings = append(result.Warnings, f.Message())
		}
		if topic := f.Code.Topic(); topic != "" && refusal == nil {
			result.Notices = append(result.Notices, Notice{topic, f.Message()})
		}
	}
	return result, err
}

func renderResult(plan *decide.Plan, pod *Pod, findings *finding.List) (Result, *Finding) {
	patch, wired, refusal := render.Render(pod, plan, findings)
	if refusal != nil {
		return Result{}, refusal
	}
	result := Result{
		Patch: patch, Machine: plan.Machine.Value.Name, Stack: string(plan.Mode.Value), Pool: plan.Pool.Value,
		Plugin: string(plan.Plugin.Value.Source), NodeSelector: wired.Spec.NodeSelector, Networks: plan.NICs.Value.Networks, ClaimTemplate: plan.NICs.Value.Template, JobChoice: plan.JobChoice,
		ComputeDomain: plan.Channel.Value.Domain, ManagedInstaller: plan.ManagedInstaller,
	}
	if release := plan.Release.Value; release != nil {
		result.Release = release.Name
	}
	return result, nil
}

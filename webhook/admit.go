package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
	"github.com/gpudirect/gpudirect/webhook/internal/events"
	"github.com/gpudirect/gpudirect/webhook/internal/jobwiring"
)

// verdict is an answer, together with what may be said of it in logs and metrics.
type verdict struct {
	response admissionv1.AdmissionResponse
	outcome  outcome
	stack    string
	machine  string
	reason   string
}

func (h *handler) admit(ctx context.Context, req *request) verdict {
	v := verdict{response: admissionv1.AdmissionResponse{Allowed: true}, outcome: outcomeUnchanged}
	// A pod's containers and volumes are final once it exists.
	if req.Operation != admissionv1.Create || req.SubResource != "" {
		return v
	}
	result, err := h.wire(ctx, req)
	refusal, refused := errors.AsType[*inject.Refusal](err)
	if err != nil && !refused {
		return h.fail(req, err)
	}
	v.stack, v.machine = result.Stack, result.Machine
	cause, audited := finding.FirstRefusal(result.Findings), req.auditOnly || result.Audit != nil
	if cause != nil {
		v.reason = string(cause.Code)
	}
	switch {
	case audited && cause != nil:
		v.outcome = outcomeWouldRefuse
	case result.Audit != nil:
		v.outcome, v.stack = outcomeWouldWire, result.Audit.Stack
	case audited && result.Stack != "":
		// With the chart's requireLabel, an annotation counts only once the namespace opts in.
		v.outcome, result.Findings = outcomeWouldWire, append(result.Findings,
			*finding.WouldBeWired.Cause("the pod would be wired for %s on %s", result.Stack, result.Machine).
				Fix("to have that done, give the pod template or the namespace the label %s", v1alpha1.InjectKey))
	case audited:
	case refused:
		v.outcome, v.stack = outcomeRefused, refusal.Stack
		v.response = admissionv1.AdmissionResponse{Result: &metav1.Status{
			Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: cause.String(),
			Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: metav1.CauseType(cause.Code), Message: cause.Message()}}},
		}}
	default:
		if err := h.applyWiring(ctx, req, result, &v); err != nil {
			return h.fail(req, err)
		}
	}
	h.reportFindings(req, result.Findings, audited, &v)
	return v
}

func (h *handler) applyWiring(ctx context.Context, req *request, result wiring, v *verdict) error {
	if len(result.patch) > 0 {
		v.response.PatchType, v.response.Patch = new(admissionv1.PatchTypeJSONPatch), result.patch
		if result.Stack != "" {
			v.outcome = outcomeWired
		}
	}
	if req.DryRun {
		return nil
	}
	return h.effects(ctx, req, result.Result)
}

// reportFindings passes findings on as warnings, as metrics and, since a controller shows nobody its warnings, as events.
func (h *handler) reportFindings(req *request, findings []inject.Finding, audited bool, v *verdict) {
	if len(findings) == 0 {
		return
	}
	h.metrics.count(findings)
	if audited {
		findings = list.Map(findings, asAudited)
	}
	for _, f := range findings {
		if f.Severity == finding.Warning || audited {
			v.response.Warnings = append(v.response.Warnings, "gpudirect: "+f.String())
		}
	}
	if !req.DryRun {
		h.report(events.Report{Namespace: req.Namespace, Pod: &req.Pod, Findings: findings, Audited: audited, Admitted: v.response.Allowed})
	}
}

// asAudited keeps a finding from being read as something that has happened to the pod.
func asAudited(f inject.Finding) inject.Finding {
	switch {
	case f.Severity == finding.Refusal:
		f.Cause = "(audit) the pod would be refused: " + f.Cause
	case f.Code != finding.WouldBeWired:
		f.Cause = "(audit) if the pod were wired: " + f.Cause
	default:
		f.Cause = "(audit) " + f.Cause
	}
	return f
}

// wire returns what the pod gets as one of its job's.
func (h *handler) wire(ctx context.Context, req *request) (last wiring, err error) {
	// These can mean only that this replica's caches are a moment behind the API server, or behind another replica's.
	transientReasons := []string{inject.ReasonNetworkMissing, string(finding.JobWiringLost)}
	table, start := h.table(), time.Now()
	job := jobwiring.Request{Namespace: req.Namespace, Job: facts.JobOf(req.Pod.ObjectMeta()), ReadOnly: req.DryRun || req.auditOnly}
	last.Result, err = h.agree(ctx, job, func(choices []v1alpha1.JobChoice) (inject.Result, error) {
		for ; ; time.Sleep(10 * pollInterval) {
			cluster, err := h.facts(ctx, req, table)
			if err != nil {
				return inject.Result{}, err
			}
			cluster.JobChoices = choices
			last, err = h.wireWithDomain(ctx, req, table, cluster)
			refusal, refused := errors.AsType[*inject.Refusal](err)
			if !refused || !slices.Contains(transientReasons, refusal.Reason) || req.auditOnly || time.Since(start) >= cacheGrace {
				return last.Result, err
			}
		}
	})
	return last, err
}

// wireWithDomain creates the job's ComputeDomain before the pod is admitted, since a pod whose channel never comes would wait for ever.
func (h *handler) wireWithDomain(ctx context.Context, req *request, table *machineconfig.Table, cluster inject.Cluster) (wiring, error) {
	result, err := h.wirings.wire(req, table, cluster)
	if result.ComputeDomain == nil || req.auditOnly {
		return result, err
	}
	switch err := h.ensureDomain(ctx, result.ComputeDomain, req.DryRun); {
	case jobwiring.IsPermanentError(err):
		cluster.DomainObstacle = fmt.Sprintf("%.300v", err)
		return wirePod(&req.Pod, table, cluster)
	case err != nil:
		return wiring{}, fmt.Errorf("creating ComputeDomain %s: %w", result.ComputeDomain.Metadata.Name, err)
	}
	return result, nil
}

// fail refuses the pod, unless it is only audited: one that asked to be wired must never run without it.
func (h *handler) fail(req *request, err error) verdict {
	h.log.Error(err, "Could not judge a pod")
	if req.auditOnly {
		return verdict{outcome: outcomeError, response: admissionv1.AdmissionResponse{Allowed: true}}
	}
	return verdict{outcome: outcomeError, response: admissionv1.AdmissionResponse{Result: &metav1.Status{
		Code:    http.StatusServiceUnavailable,
		Reason:  metav1.StatusReasonServiceUnavailable,
		Message: fmt.Sprintf("%v; try again, and if it lasts, ask an admin to read gpudirect's log", err),
	}}}
}

package webhook

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gpudirect/gpudirect/internal/finding"
)

type outcome string

const (
	outcomeWired     outcome = "wired"
	outcomeUnchanged outcome = "unchanged"
	outcomeRefused   outcome = "refused"
	// These two are for a pod in a namespace that is audited.
	outcomeWouldWire   outcome = "would_wire"
	outcomeWouldRefuse outcome = "would_refuse"
	// outcomeError is our failure or the caller's, never the pod's.
	outcomeError outcome = "error"

	noStack = "none"
)

type metrics struct {
	admissions *prometheus.CounterVec
	findings   *prometheus.CounterVec
	duration   prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	m := metrics{
		admissions: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "gpudirect_admissions_total",
			Help: "Admission calls. The outcome is wired, unchanged, refused or error, or in an audit would_wire or would_refuse. " +
				"A pod that a later webhook changes, as GKE's does, is sent again and is then unchanged. The stack is tcpx, tcpxo, rdma, nics, schedule, env or none.",
		}, []string{"stack", "outcome"}),
		findings: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "gpudirect_findings_total",
			Help: "Findings in admission calls, whose severity is Warning or Refusal. Those of audits and dry runs count too.",
		}, []string{"code", "severity"}),
		duration: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "gpudirect_admission_duration_seconds",
			Help:    "Time from reading an admission review to having its answer.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 2.5, 13),
		}),
	}
	// A series that starts at zero lets rate() see its first event.
	for _, stack := range []string{"tcpx", "tcpxo", "rdma", "nics", "schedule", "env", noStack} {
		for _, o := range []outcome{outcomeWired, outcomeUnchanged, outcomeRefused, outcomeWouldWire, outcomeWouldRefuse} {
			m.admissions.WithLabelValues(stack, string(o))
		}
	}
	m.admissions.WithLabelValues(noStack, string(outcomeError))
	for code, severity := range finding.Codes() {
		m.findings.WithLabelValues(string(code), string(severity))
	}
	return m
}

func (m metrics) observe(stack string, o outcome, took time.Duration) {
	m.admissions.WithLabelValues(cmp.Or(stack, noStack), string(o)).Inc()
	m.duration.Observe(took.Seconds())
}

func (m metrics) count(findings []finding.Finding) {
	for _, f := range findings {
		m.findings.WithLabelValues(string(f.Code), string(f.Severity)).Inc()
	}
}

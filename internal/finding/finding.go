// Package finding is what gpudirect has to say about a workload: a stable code, one cause and one fix.
package finding

import (
	"fmt"
	"slices"
)

// Severity says whether a finding stops the pod.
type Severity string

// The severities.
const (
	Warning Severity = "Warning"
	Refusal Severity = "Refusal"
	// Failure is for what went wrong once a pod ran.
	Failure Severity = "Failure"
)

// Finding is one thing that is wrong, or may be.
type Finding struct {
	// Code holds nothing from the pod, so it is safe in logs and metrics.
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Cause    string   `json:"cause"`
	Fix      string   `json:"fix"`
}

// Message returns the cause and the fix.
func (f Finding) Message() string { return f.Cause + "; " + f.Fix }

// String adds the code, by which docs/troubleshooting.md is indexed.
func (f Finding) String() string { return f.Message() + " [" + string(f.Code) + "]" }

// Draft is a finding that still lacks its fix.
type Draft struct {
	code  Code
	cause string
}

// Cause starts a finding.
func (c Code) Cause(format string, args ...any) Draft { return Draft{c, fmt.Sprintf(format, args...)} }

// Fix completes it.
func (d Draft) Fix(format string, args ...any) *Finding {
	return &Finding{d.code, entries[d.code].severity, d.cause, fmt.Sprintf(format, args...)}
}

// List holds each finding once, in the order of the codes.
type List []Finding

// Add does nothing with nil, or with a warning once there are too many to read.
func (l *List) Add(f *Finding) {
	// The API server passes on 4,096 characters of warnings in all.
	const maxWarnings = 50
	if f == nil || (len(*l) >= maxWarnings && f.Severity == Warning) || slices.Contains(*l, *f) {
		return
	}
	at := len(*l)
	for at > 0 && entries[(*l)[at-1].Code].rank > entries[f.Code].rank {
		at--
	}
	*l = slices.Insert(*l, at, *f)
}

// FirstRefusal returns nil if none of the findings is one.
func FirstRefusal(findings []Finding) *Finding {
	if i := slices.IndexFunc(findings, func(f Finding) bool { return f.Severity == Refusal }); i >= 0 {
		return &findings[i]
	}
	return nil
}

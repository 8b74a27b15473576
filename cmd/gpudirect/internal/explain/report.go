package explain

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// Report is what the command prints.
type Report struct {
	// Cluster is the API server's address, or empty if none was asked.
	Cluster   string      `json:"cluster,omitempty"`
	Workloads []*Workload `json:"workloads"`
	// Findings holds each once, however many templates share it.
	Findings []*Finding `json:"findings"`
	// Forbidden names the resources that the user may not read, and Unseen says why anything else was not read.
	Forbidden []string `json:"forbidden,omitempty"`
	Unseen    []string `json:"unseen,omitempty"`

	// Width is the terminal's, or 0.
	Width int `json:"-"`

	byFinding map[finding.Finding]*Finding
}

// Workload is an object that makes pods, or a pod.
type Workload struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Place is set if it comes from a file.
	Place string `json:"place,omitempty"`
	// Pods counts those that exist.
	Pods    map[corev1.PodPhase]int `json:"pods,omitempty"`
	Wirings []*Wiring               `json:"wirings"`
	Waits   []*Wait                 `json:"waits,omitempty"`
	// Logs is set if they were asked for.
	Logs *Logs `json:"logs,omitempty"`

	title      string
	podsUnseen bool
}

// Wiring is what some of a workload's pods got, or would get.
type Wiring struct {
	// Templates are given where the workload has several.
	Templates []string `json:"templates,omitempty"`
	Pods      int      `json:"pods"`
	// Exist tells a fact from a prediction.
	Exist   bool     `json:"exist"`
	State   State    `json:"state"`
	Note    string   `json:"note,omitempty"`
	Choices []Choice `json:"choices,omitempty"`
}

// State is what the webhook does with a pod.
type State string

// The states.
const (
	Wired     State = "wired"
	Refused   State = "refused"
	Audited   State = "audited"
	LeftAlone State = "leftAlone"
	Unknown   State = "unknown"
)

// Choice is one of a wiring.
type Choice struct {
	inject.Choice
	// NewPod is what a new pod would get instead. NewJob is the same for a value that only the job still holds.
	NewPod string `json:"newPod,omitempty"`
	NewJob string `json:"newJob,omitempty"`
}

// Finding is one with all its places.
type Finding struct {
	finding.Finding
	// Fatal is set if it keeps pods from running, or from getting their wiring.
	Fatal  bool     `json:"fatal"`
	Places []string `json:"places,omitempty"`
	// FromEvent is set for one that the webhook reported earlier. Its cause is then the event's whole text.
	FromEvent bool `json:"fromEvent,omitempty"`
}

// Wait is one thing that pods wait for.
type Wait struct {
	For WaitTarget `json:"for"`
	// Name is that of the gate, pool, queue or container. For a node, it is that of the GPUPool, if there is one.
	Name    string   `json:"name,omitempty"`
	Pods    int      `json:"pods"`
	Details []Detail `json:"details,omitempty"`
	Fix     string   `json:"fix,omitempty"`

	// machine keeps apart pods that wait for different machines.
	machine string
}

// WaitTarget is a kind of thing to wait for.
type WaitTarget string

// The targets, in the order in which a pod meets them.
const (
	ForResume    WaitTarget = "resume"
	ForQueue     WaitTarget = "queue"
	ForAdmission WaitTarget = "admission"
	ForGate      WaitTarget = "gate"
	ForPool      WaitTarget = "pool"
	ForNode      WaitTarget = "node"
	ForContainer WaitTarget = "container"
)

// Detail is what some part of the cluster says about a wait.
type Detail struct {
	From    string `json:"from"`
	Message string `json:"message"`
}

// Failed reports whether pods are refused, or go without the wiring that they need.
func (r *Report) Failed() bool {
	return slices.ContainsFunc(r.Findings, func(f *Finding) bool { return f.Fatal }) || slices.ContainsFunc(r.Workloads, func(w *Workload) bool {
		return slices.ContainsFunc(w.Waits, func(wait *Wait) bool { return wait.For == ForAdmission })
	})
}

// IsPartial reports whether something could not be read.
func (r *Report) IsPartial() bool { return len(r.Forbidden)+len(r.Unseen) > 0 }

func (r *Report) addFinding(f finding.Finding, place string) *Finding {
	known := r.byFinding[f]
	if known == nil {
		known = &Finding{Finding: f}
		r.byFinding[f], r.Findings = known, append(r.Findings, known)
	}
	if last := len(known.Places) - 1; place != "" && (last < 0 || known.Places[last] != place) {
		known.Places = append(known.Places, place)
	}
	return known
}

func (r *Report) addUnseen(errs ...error) {
	for _, err := range live.SplitErrors(errs...) {
		into, what := &r.Unseen, err.Error()
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsForbidden(status) && status.ErrStatus.Details != nil {
			into, what = &r.Forbidden, status.ErrStatus.Details.Kind
		}
		if !slices.Contains(*into, what) {
			*into = append(*into, what)
		}
	}
}

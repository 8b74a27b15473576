package check

import (
	"fmt"
	"io"

	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

// Status is how a check came out.
type Status string

// The statuses.
const (
	Passed  Status = "passed"
	Warning Status = "warning"
	Failed  Status = "failed"
	// Unseen means that something that the check needs could not be read.
	Unseen Status = "unseen"
)

var marks = map[Status]string{Passed: "✓", Warning: "!", Failed: "✗", Unseen: "?"}

// Reason tells one kind of result from the others, for scripts. docs/check.md lists them, so one never changes.
type Reason string

// Result is a check that passed, or one thing that it found.
type Result struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	// Reason is empty for a check that passed. For a finding it is the same as Code.
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	// Code is set for a finding that docs/troubleshooting.md lists.
	Code finding.Code `json:"code,omitempty"`
	// AlsoAt are the other places of which the message is true.
	AlsoAt []string `json:"alsoAt,omitempty"`
}

// Report has at least one result for each check that ran.
type Report []Result

// Count returns how many results have a status.
func (r Report) Count(status Status) (n int) {
	for _, result := range r {
		if result.Status == status {
			n++
		}
	}
	return n
}

// WriteTable writes a line for each result, and one for each fix.
func (r Report) WriteTable(w io.Writer) {
	for _, result := range r {
		message := result.Message
		if result.Code != "" {
			message += " [" + string(result.Code) + "]"
		}
		if fmt.Fprintf(w, "%s %s\t%s\n", marks[result.Status], result.Check, message); len(result.AlsoAt) > 0 {
			fmt.Fprintf(w, "\talso at %s\n", firstFew(result.AlsoAt))
		}
		if result.Fix != "" {
			fmt.Fprintf(w, "\t→ %s\n", result.Fix)
		}
	}
	fmt.Fprintf(w, "\n%d passed, %d failed, %s, %d not seen\n", r.Count(Passed), r.Count(Failed), text.Count(r.Count(Warning), "warning"), r.Count(Unseen))
}

func firstFew(names []string) string { return text.List(names, 3) }

package check

import (
	"fmt"
	"io"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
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

// Result is a check that passed, or one thing that it found.
type Result struct {
	Check   string `json:"check"`
	Status  Status `json:"status"`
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
			fmt.Fprintf(w, "\talso at %s\n", some(result.AlsoAt))
		}
		if result.Fix != "" {
			fmt.Fprintf(w, "\t→ %s\n", result.Fix)
		}
	}
	fmt.Fprintf(w, "\n%d passed, %d failed, %s, %d not seen\n", r.Count(Passed), r.Count(Failed), text.Count(r.Count(Warning), "warning"), r.Count(Unseen))
}

// findings collects one check's results.
type findings struct {
	check   string
	results []Result
	// index finds the results by what they say, the place aside.
	index map[statement]int
}

type statement struct {
	status        Status
	code          finding.Code
	cause, remedy string
}

// draft is a result that still lacks its fix.
type draft struct {
	statement
	into  *findings
	place string
}

func (f *findings) say(status Status, format string, args ...any) draft {
	return draft{statement: statement{status: status, cause: fmt.Sprintf(format, args...)}, into: f}
}

func (f *findings) fail(format string, args ...any) draft { return f.say(Failed, format, args...) }
func (f *findings) warn(format string, args ...any) draft { return f.say(Warning, format, args...) }

// at starts the message with a place. Places that share the rest of it share one result.
func (d draft) at(place string) draft { d.place = place; return d }

// fix adds the result.
func (d draft) fix(format string, args ...any) {
	d.remedy = fmt.Sprintf(format, args...)
	i, known := d.into.index[d.statement]
	if !known {
		message := strings.TrimPrefix(d.place+": "+d.cause, ": ")
		if finding.Codes()[d.code] == finding.Refusal && d.status == Failed {
			message = d.place + " is refused: " + d.cause
		}
		d.into.index[d.statement] = len(d.into.results)
		d.into.results = append(d.into.results, Result{Check: d.into.check, Status: d.status, Message: text.OneLine(message), Fix: text.OneLine(d.remedy), Code: d.code})
	} else if r := &d.into.results[i]; d.place != "" && !strings.HasPrefix(r.Message, d.place) {
		r.AlsoAt = slices.Compact(append(r.AlsoAt, d.place))
	}
}

// addFinding fails the check if the finding is fatal, and else warns.
func (f *findings) addFinding(place string, found finding.Finding, fatal bool) {
	d := f.warn("%s", found.Cause).at(place)
	if d.code = found.Code; fatal {
		d.status = Failed
	}
	d.fix("%s", found.Fix)
}

// addUnseen adds each error as something unseen, and reports whether there was any.
func (f *findings) addUnseen(errs ...error) bool {
	causes := live.Causes(errs...)
	for _, err := range causes {
		fix := "try again"
		if apierrors.IsForbidden(err) {
			fix = "ask for that access"
		}
		f.say(Unseen, "%v", err).fix("%s, or pass --skip %s", fix, f.check)
	}
	return len(causes) > 0
}

func some(names []string) string { return text.List(names, 3) }

package check

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

// recorder collects one check's results.
type recorder struct {
	check   string
	results []Result
	byKey   map[resultKey]firstResult
}

// resultKey is all of a result but its place.
type resultKey struct {
	status         Status
	reason         Reason
	code           finding.Code
	cause, fixText string
}

type firstResult struct {
	index int
	place string
}

func newRecorder(check string) *recorder {
	return &recorder{check: check, byKey: map[resultKey]firstResult{}}
}

// draft is a result that still lacks its fix.
type draft struct {
	resultKey
	into  *recorder
	place string
}

func (r *recorder) start(status Status, reason Reason, format string, args ...any) draft {
	return draft{resultKey: resultKey{status: status, reason: reason, cause: fmt.Sprintf(format, args...)}, into: r}
}

func (r *recorder) fail(reason Reason, format string, args ...any) draft {
	return r.start(Failed, reason, format, args...)
}

func (r *recorder) warn(reason Reason, format string, args ...any) draft {
	return r.start(Warning, reason, format, args...)
}

// at starts the message with a place. Places that share the rest of it share one result.
func (d draft) at(place string) draft { d.place = place; return d }

// fix adds the result.
func (d draft) fix(format string, args ...any) {
	d.fixText = fmt.Sprintf(format, args...)
	r := d.into
	if first, known := r.byKey[d.resultKey]; known {
		if result := &r.results[first.index]; d.place != "" && d.place != first.place {
			result.AlsoAt = slices.Compact(append(result.AlsoAt, d.place))
		}
		return
	}
	message := strings.TrimPrefix(d.place+": "+d.cause, ": ")
	if finding.Codes()[d.code] == finding.Refusal && d.status == Failed {
		message = d.place + " is refused: " + d.cause
	}
	r.byKey[d.resultKey] = firstResult{len(r.results), d.place}
	r.results = append(r.results, Result{Check: r.check, Status: d.status, Reason: d.reason, Message: text.OneLine(message), Fix: text.OneLine(d.fixText), Code: d.code})
}

// addFinding fails the check if the finding is fatal, and else warns.
func (r *recorder) addFinding(place string, found finding.Finding, fatal bool) {
	d := r.warn(Reason(found.Code), "%s", found.Cause).at(place)
	if d.code = found.Code; fatal {
		d.status = Failed
	}
	d.fix("%s", found.Fix)
}

// addUnseen adds each error as something unseen, and reports whether there was any.
func (r *recorder) addUnseen(errs ...error) bool {
	causes := live.SplitErrors(errs...)
	for _, err := range causes {
		if apierrors.IsForbidden(err) {
			r.start(Unseen, "Forbidden", "%v", err).fix("ask for that access, or pass --skip %s", r.check)
		} else {
			r.start(Unseen, "ReadFailed", "%v", err).fix("try again, or pass --skip %s", r.check)
		}
	}
	return len(causes) > 0
}

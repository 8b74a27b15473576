package bandwidth

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/launch"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// judge reads a pair's logs, and adds what only its pods can tell.
func (t *Tester) judge(g *Group, o *launch.Outcome) nccl.Verdict {
	criteria := nccl.Criteria{Table: t.Table, Machine: t.Table.Machines[g.Machine], Floor: t.Floor}
	// A queue or a class may have chosen another machine than the dry run's.
	for _, pod := range o.Pods {
		if m := t.Table.Machines[facts.Recorded(pod.Annotations, "machine")]; m != nil && m.Stack != "" {
			criteria.Machine = m
		}
	}
	results, _ := list.Find(o.Logs, func(l launch.Log) bool { return l.HasResults })
	log := nccl.Parse(results.Text)
	v := log.Judge(criteria)
	succeeded := o.Termination == launch.Exited && o.Reason == ""
	if succeeded && results.Err == nil && v.Status == nccl.Passed {
		return v
	}
	if !succeeded || results.Err != nil {
		// What is missing from the log is explained below.
		v.Findings = slices.DeleteFunc(v.Findings, func(f finding.Finding) bool { return f.Code == finding.NoTestInLog || f.Code == finding.LogIncomplete })
	}
	for _, other := range list.Filter(o.Logs, func(l launch.Log) bool { return !l.HasResults }) {
		for _, f := range nccl.Parse(other.Text).Diagnose("") {
			v.Add(f.Code.Cause("in %s on node %s, %s", other.Container, other.Node, f.Cause).Fix("%s", f.Fix))
		}
	}
	testLogs := list.Filter(o.Logs, launch.Log.IsOfTest)
	sidecarLogs := list.Filter(o.Logs, func(l launch.Log) bool { return !l.IsOfTest() })
	const readLogs = "run it again with --save-logs DIR, and read the logs"
	switch {
	case v.Status == nccl.Failed:
	case o.Termination == launch.SidecarFailed:
		v.Add(finding.DaemonFailed.Cause("%s%s", o.Reason, quoteLastLines(sidecarLogs)).Fix("run `gpudirect check`; to see more, " + readLogs))
	case o.Termination == launch.Abandoned:
		v.Add(finding.TestNotRun.Cause("the test did not finish: %s%s", o.Reason, quoteLastLines(testLogs)).Fix("mend that, or if it only needs time, raise --timeout"))
	case results.Err != nil:
		v.Add(finding.TestNotRun.Cause("the test's log cannot be read: %v", results.Err).Fix("see that `kubectl logs` works for you in namespace %s", t.Namespace))
	case !succeeded && len(log.Tests) > 0:
		v.Add(finding.TestCrashed.Cause("%s%s", o.Reason, quoteLastLines(testLogs)).Fix(readLogs))
	case !succeeded:
		v.Add(finding.TestNotRun.Cause("before the test began, %s%s", o.Reason, quoteLastLines(testLogs)).
			Fix("see that `gpudirect check` passes, and that the image has bash, sshd, Open MPI and %s; to see more, "+readLogs, g.spec.Test.Program))
	}
	return v
}

func quoteLastLines(logs []launch.Log) (quotes string) {
	for _, log := range logs {
		if last := lastLine(log.Text); last != "" {
			quotes += "; the log on " + cmp.Or(log.Node, log.Pod) + " ends with " + text.Quote(last)
		}
	}
	return quotes
}

// lastLine passes over the summary that Open MPI prints between rules once a rank has failed, since the rank's own words
// say more. Where Open MPI could start no rank, the first line of its message says why.
func lastLine(log string) (last string) {
	betweenRules, hasRankOutput := false, false
	for line := range strings.Lines(log) {
		switch line = strings.TrimSpace(line); {
		case strings.HasPrefix(line, "-----"):
			betweenRules = !betweenRules
		case line == "" || gpuLine.MatchString(line) || (betweenRules && hasRankOutput):
		default:
			last, hasRankOutput = line, line != launch.StartLine
		}
	}
	return last
}

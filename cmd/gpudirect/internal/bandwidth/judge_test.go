package bandwidth

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/launch"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/nccl"
	"github.com/gpudirect/gpudirect/internal/fakenccl"
	"github.com/gpudirect/gpudirect/machineconfig"
)

func TestWhatAPairsEndingAddsToItsLog(t *testing.T) {
	table, err := machineconfig.Load("")
	assert.NoError(t, err)
	run := fakenccl.Run{Hosts: []string{"a", "b"}, GPUs: 8, Model: "H200", Transport: "gIB", MinBytes: 2 << 30, MaxBytes: 8 << 30, Bandwidth: 300}
	ruled := func(message string) string {
		rule := strings.Repeat("-", 74) + "\n"
		return rule + message + "\nand more\n" + rule
	}
	const start, exited = "GPU-1, 9 MiB\n" + launch.StartLine + "\n", "it exited with status 1"
	for _, c := range []struct {
		ending      launch.Termination
		reason, log string
		status      nccl.Status
		says        string
	}{
		{launch.Exited, exited, run.String(), nccl.Failed, "[TestCrashed]"},
		{launch.Exited, exited, run.Start() + ruled("The user-provided time limit for job execution has been reached:"), nccl.Failed, "[TestHung]"},
		{launch.Exited, exited, start + "no such program\n" + ruled("mpirun detected that one or more processes exited with non-zero status, thus causing"), nccl.Unknown, `ends with "no such program"`},
		{launch.Exited, exited, start + ruled("no daemon started"), nccl.Unknown, `ends with "no daemon started"`},
		// The time may have gone on waiting, so this blames no node.
		{launch.Abandoned, "it was still running", run.Start(), nccl.Unknown, "[TestNotRun]"},
		{launch.SidecarFailed, "it keeps stopping", "", nccl.Failed, "[DaemonFailed]"},
	} {
		outcome := &launch.Outcome{Termination: c.ending, Reason: c.reason, Logs: []launch.Log{{Node: "a", Container: launch.Container, HasResults: true, Text: c.log}}}
		v := (&Tester{Table: table}).judge(&Group{Machine: "a3-ultragpu-8g"}, outcome)
		assert.Equal(t, c.status, v.Status, c.says)
		if assert.Len(t, v.Findings, 1, c.says) {
			assert.Contains(t, v.Findings[0].String(), c.says)
		}
	}
}

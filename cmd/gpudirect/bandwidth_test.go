package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth"
	"github.com/gpudirect/gpudirect/internal/fakenccl"
)

func TestBandwidthFromALog(t *testing.T) {
	log := fakenccl.Run{Hosts: []string{"a", "b"}, GPUs: 8, Model: "NVIDIA H200", Transport: "gIB", MinBytes: 1 << 30, MaxBytes: 4 << 30, Bandwidth: 200}.String()
	out, _, err := run(log, "bandwidth", "--from-log", "-", "--floor", "100")
	require.NoError(t, err)
	assert.Equal(t, `Machine:     a3-ultragpu-8g
Ranks:       16 of NVIDIA H200, on a, b
Transport:   gIB

     SIZE     GB/s  BUS BANDWIDTH
    1 GiB   197.83  ████████████████████████████████████████████████
    2 GiB   199.01  ████████████████████████│███████████████████████
    4 GiB   199.61  ████████████████████████│███████████████████████
                                  floor 100 ╯

✓ Passed: 199.31 GB/s from 2 GiB to 4 GiB, where the floor is 100
`, out)

	for _, c := range []struct {
		args, log string
		exit      int
		says      string
	}{
		{"-o json", log, 1, `"code": "BelowFloor"`},
		{"", log[:len(log)/2], 2, "[LogIncomplete]"},
		{"", "NCCL WARN Timeout: RxDM not ready", 1, "[DaemonUnreachable]"},
		{"--machine-type t4", log, 2, "has no GPUDirect"},
		{"--machine-type a3-mgea", log, 2, `did you mean "a3-mega"?`},
		{"--all", log, 2, "leave out --all"},
		{"--flor 1", log, 2, "unknown flag"},
		{"stray", log, 2, "stray"},
	} {
		out, _, err := run(c.log, append([]string{"bandwidth", "--from-log", "-"}, strings.Fields(c.args)...)...)
		exit, _ := errors.AsType[exitError](err)
		assert.Equal(t, c.exit, exit.status, c.args)
		assert.Contains(t, fmt.Sprint(out, err), c.says)
	}
}

func TestTheFirstRunPageListsWhatTheReportWeighs(t *testing.T) {
	var list strings.Builder
	for i, claim := range bandwidth.Claims() {
		fmt.Fprintf(&list, "%d. %s\n", i+1, claim)
	}
	assert.Contains(t, read(t, "../../docs/first-run.md"), "\n\n"+list.String()+"\n")
}

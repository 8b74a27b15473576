package usage

import (
	"errors"
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
	"github.com/gpudirect/gpudirect/exporter/internal/pods"
)

func TestMain(m *testing.M) {
	// It repeats exactly, unless the command line gives another seed.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	m.Run()
}

func TestEachOwnerGetsItsOwnAndThePartsSumToTheWhole(t *testing.T) {
	places := []Location{{Host: true}, {Unknown: gpu.NoProcess}, {Owner: pods.Owner{Pod: "a"}}, {Owner: pods.Owner{Pod: "b"}}}
	rapid.Check(t, func(t *rapid.T) {
		noHostPID, byProcess := rapid.Bool().Draw(t, "noHostPID"), rapid.Bool().Draw(t, "byProcess")
		device := gpu.Device{Memory: &gpu.Memory{Used: rapid.Uint64Range(0, 1<<30).Draw(t, "overhead")}, Listed: true}
		where := rapid.SliceOf(rapid.SampledFrom(places)).Draw(t, "places")
		want, unattributed := map[string]uint64{}, 0
		for i, place := range where {
			bytes := rapid.Uint64Range(0, 1<<36).Draw(t, fmt.Sprint("bytes ", i))
			process := gpu.Process{PID: i + 1}
			if rapid.Bool().Draw(t, fmt.Sprint("readable ", i)) {
				process.Bytes = &bytes
			}
			if process.Bytes == nil || noHostPID || place.Unknown != "" {
				unattributed++
			} else if !place.Host {
				want[place.Pod] += bytes
			}
			device.Processes, device.Memory.Used = append(device.Processes, process), device.Memory.Used+bytes
		}

		shares := Divide(&device, func(pid int) Location { return where[pid-1] }, noHostPID, byProcess)
		got, sum := map[string]uint64{}, *shares.UnattributedBytes
		for consumer, bytes := range shares.Containers {
			got[consumer.Pod] += bytes
			sum += bytes
		}
		if shares.Host != nil {
			sum += *shares.Host
		}
		require.Equal(t, want, got)
		require.Equal(t, device.Memory.Used, sum)
		require.Equal(t, unattributed, *shares.UnattributedProcesses)
	})
}

func TestAHostProcessThatCannotBeReadIsNotZero(t *testing.T) {
	device := gpu.Device{Memory: &gpu.Memory{Used: 5}, Listed: true, Processes: []gpu.Process{{PID: 1}}}
	require.Nil(t, Divide(&device, func(int) Location { return Location{Host: true} }, false, false).Host)
}

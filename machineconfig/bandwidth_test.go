package machineconfig_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpudirect/gpudirect/machineconfig"
)

func TestEveryMachineWithAStackCanBeMeasured(t *testing.T) {
	table, floors := parse(t, ""), map[string]int{}
	for name, m := range table.Machines {
		if test := table.BandwidthTestOf(m); m.Stack != "" {
			floors[name] = test.Floor
			assert.NotEmpty(t, test.Image, name)
			assert.NotEmpty(t, test.Program, name)
			assert.NotEmpty(t, m.Bandwidth.Source, name)
		}
	}
	assert.Equal(t, map[string]int{
		"a3-highgpu-8g": 60, "a3-edgegpu-8g": 0, "a3-megagpu-8g": 150, "a3-ultragpu-8g": 250, "a4-highgpu-8g": 250, "a4x-highgpu-4g": 160, "a4x-maxgpu-4g-metal": 0,
	}, floors)
}

func TestAnAdminsBandwidthTest(t *testing.T) {
	table := parse(t, `{stacks: {rdma: {bandwidth: {image: example.com/tests, env: {A: a, B: b}}}}, machines: {a4-highgpu-8g: {bandwidth: {floor: 340, env: {B: null}}}}}`)
	test := table.BandwidthTestOf(table.Machines["a4-highgpu-8g"])
	assert.Equal(t, 340, test.Floor)
	assert.Equal(t, "example.com/tests", test.Image)
	assert.Equal(t, machineconfig.Env{"A": new("a")}, test.Env)

	_, err := machineconfig.Parse("m.yaml", []byte("stacks:\n  tcpx:\n    bandwidth: {cpus: all}"))
	assert.ErrorContains(t, err, `m.yaml:3: stacks.tcpx.bandwidth.cpus: "all" is not a list of CPUs`)
}

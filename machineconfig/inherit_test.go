package machineconfig_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACopyOfAMachineKeepsItsEmptyLists(t *testing.T) {
	table := parse(t, `
stacks:
  tcpxo: {capabilities: [SYS_NICE]}
machines:
  a3-megagpu-8g: {capabilities: [], libraryPath: [], daemonSets: []}
  copy: {basedOn: a3-megagpu-8g, instanceTypes: [copy]}
`)
	for _, name := range []string{"a3-megagpu-8g", "copy"} {
		stack := table.StackOf(table.Machines[name])
		assert.Empty(t, stack.Capabilities, name)
		assert.Empty(t, stack.LibraryPath, name)
		assert.Empty(t, stack.DaemonSets, name)
	}
}

func TestAnAdminsMachineKeepsItsMeaningBesideTheBuiltInVariantsAndCapacities(t *testing.T) {
	table := parse(t, "machines: {a4-highgpu-8g-nolssd: {basedOn: a4-highgpu-8g, instanceTypes: [a4-highgpu-8g-nolssd]}}")
	assert.Equal(t, []string{"a4-highgpu-8g"}, table.Machines["a4-highgpu-8g"].InstanceTypes)
	assert.Empty(t, table.Machines["a4-highgpu-8g-nolssd"].Capacities)
}

package machineconfig_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpudirect/gpudirect/machineconfig"
)

func parse(t *testing.T, text string) *machineconfig.Table {
	t.Helper()
	table, err := machineconfig.Parse("m.yaml", []byte(text))
	require.NoError(t, err)
	return table
}

func variables(table *machineconfig.Table, machine, release string) map[string]string {
	m := table.Machines[machine]
	s := table.Stacks[m.Stack]
	return s.Variables(s.Releases[release], m)
}

func TestEveryBuiltInEntryHasASource(t *testing.T) {
	table := parse(t, "")
	for name, m := range table.Machines {
		assert.NotEmpty(t, m.Source, name)
	}
	for name, s := range table.Stacks {
		assert.NotEmpty(t, s.Source, name)
		if s.Daemon != nil {
			assert.NotEmpty(t, s.Daemon.Source, name)
		}
		for plugin, r := range s.Releases {
			assert.NotEmpty(t, r.Source, plugin)
			for _, enforced := range r.Enforced {
				assert.Contains(t, s.Variables(r, &machineconfig.Machine{}), enforced, plugin)
			}
		}
	}
}

func TestAMachinesVariablesComeInOrder(t *testing.T) {
	table := parse(t, "machines: {a3-megagpu-8g: {env: {A_FIRST: x, NCCL_DEBUG: y}}}")
	for _, m := range table.Machines {
		if m.Stack == "" {
			continue
		}
		for _, r := range table.StackOf(m).Releases {
			var names []string
			for name := range m.Variables(r) {
				names = append(names, name)
			}
			assert.IsIncreasing(t, names)
			assert.Equal(t, table.StackOf(m).Variables(r, m), maps.Collect(m.Variables(r)), m.Name+" "+r.Name)
		}
	}
}

func TestPluginsAndDaemonsArePairedAsInGooglesReleaseNotes(t *testing.T) {
	table := parse(t, "")
	for stack, want := range map[string]string{
		"tcpx": "v3.1.9/v2.0.12 v3.1.12/v2.0.15",
		"tcpxo": "v1.0.0/v1.0.6-sctp v1.0.1/v1.0.8 v1.0.2/v1.0.8 v1.0.3/v1.0.9 v1.0.4/v1.0.10 v1.0.5/v1.0.11 v1.0.6/v1.0.12 " +
			"v1.0.7/v1.0.13_1 v1.0.8-1/v1.0.14 v1.0.9-1/v1.0.15 v1.0.11/v1.0.17 v1.0.12/v1.0.18 v1.0.13/v1.0.19 " +
			"v1.0.14/v1.0.20 v1.0.15/v1.0.21 v1.0.16/v1.0.22 v1.0.17/v1.0.23",
	} {
		var pairs []string
		for _, r := range table.Stacks[stack].SortedReleases() {
			pairs = append(pairs, r.Name+"/"+r.Daemon)
		}
		assert.Equal(t, want, strings.Join(pairs, " "))
	}
}

func TestTCPXOVariablesChangeWithTheRelease(t *testing.T) {
	table := parse(t, "")
	for release, want := range map[string][4]string{
		"v1.0.0":   {"Simple", "Ring", "", ""},
		"v1.0.8-1": {"Simple", "Ring,Tree", "0", ""},
		"v1.0.9-1": {"Simple,LL128", "Ring,Tree", "0", ""},
		"v1.0.11":  {"Simple,LL128", "Ring,Tree", "0", ""},
		"v1.0.12":  {"Simple,LL128", "", "", "131072"},
		"v1.0.17":  {"Simple,LL128", "", "", "131072"},
	} {
		v := variables(table, "a3-megagpu-8g", release)
		assert.Equal(t, want, [4]string{v["NCCL_PROTO"], v["NCCL_ALGO"], v["NCCL_NVLS_ENABLE"], v["NCCL_NVLSTREE_MAX_CHUNKSIZE"]}, release)
	}
	assert.Len(t, table.Stacks["tcpxo"].Releases["v1.0.15"].Enforced, 14)
}

func TestMachineLookup(t *testing.T) {
	table := parse(t, "")
	for word, want := range map[string]string{
		"A3-Mega": "a3-megagpu-8g", "a4x-highgpu-4g-nolssd": "a4x-highgpu-4g", "n1-standard-8": "n1-t4", "g2-standard-4": "g2-standard-4",
	} {
		m, err := table.Machine(word)
		require.NoError(t, err)
		assert.Equal(t, want, m.Name)
	}
	_, err := table.Machine("a3-megagpu8g")
	require.ErrorContains(t, err, `did you mean "a3-megagpu-8g"?`)
	_, err = table.Machine("n1-no such/type")
	require.Error(t, err)
}

func TestAnOverrideChangesOnlyWhatItNames(t *testing.T) {
	table, err := machineconfig.Load("../manifests/examples/machines-gke.yaml")
	require.NoError(t, err)
	mega := table.Machines["a3-megagpu-8g"]
	assert.Equal(t, "a3-megagpu-8g", table.DefaultMachine)
	assert.Equal(t, "gpu-0", mega.Networks[0])
	assert.Equal(t, "nvidia-h100-mega-80gb", mega.Accelerator)
	assert.Equal(t, "v1.0.22", table.Stacks["tcpxo"].DefaultReleaseOn(mega).Daemon)
	v := variables(table, mega.Name, "v1.0.16")
	assert.Equal(t, "INFO", v["NCCL_DEBUG"])
	assert.NotContains(t, v, "NCCL_DEBUG_SUBSYS")
	assert.Equal(t, "8388608", v["NCCL_BUFFSIZE"])
}

func TestBasedOnCopiesAnEntryWithoutItsIdentity(t *testing.T) {
	table := parse(t, `
machines:
  a3-highgpu-8g: {env: {NCCL_DEBUG: INFO}}
  mine: {basedOn: a3-edgegpu-8g, instanceTypes: [a3-edgegpu-8g], nodeSelector: {team: b}}
  g2-standard-4: null
stacks:
  tcpxo:
    releases:
      v1.0.18: {basedOn: v1.0.17, daemon: v1.0.24, env: {NCCL_BUFFSIZE: 1}}`)
	mine := table.Machines["mine"]
	assert.Equal(t, "tcpx", mine.Stack)
	assert.Empty(t, mine.Aliases)
	assert.Empty(t, mine.Unconfirmed)
	assert.Empty(t, table.Machines["a3-edgegpu-8g"].Env, "an override must not leak into built-in entries that were based on it")
	assert.NotContains(t, table.Machines, "g2-standard-4")
	assert.Equal(t, "1", variables(table, "a3-megagpu-8g", "v1.0.18")["NCCL_BUFFSIZE"])
	assert.NotContains(t, variables(table, "a3-megagpu-8g", "v1.0.18"), "NCCL_ALGO")
	assert.Equal(t, "8388608", variables(table, "a3-megagpu-8g", "v1.0.17")["NCCL_BUFFSIZE"])
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"bare true":          "machines: {m: {nodeSelector: {gpu: true}, gpus: 1}}",
		"quoted number":      `machines: {m: {nodeSelector: {gpu: "true"}, gpus: "1"}}`,
		"JSON":               `{"machines": {"m": {"nodeSelector": {"gpu": "true"}, "gpus": 1}}}`,
		"BOM and CRLF":       "\ufeffmachines:\r\n  m:\r\n    nodeSelector: {gpu: 'true'}\r\n    gpus: 1\r\n",
		"several documents":  "---\n---\nmachines: {m: {gpus: 1}}\n---\nmachines: {m: {nodeSelector: {gpu: true}}}\n---\n",
		"merge key":          "machines:\n  base: &b {nodeSelector: {gpu: true}, gpus: 2}\n  m: {<<: *b, gpus: 1}",
		"commented-out keys": "machines: {m: {nodeSelector: {gpu: true}, gpus: 1}}\nstacks:\n#  tcpxo: {}\n",
	} {
		t.Run(name, func(t *testing.T) {
			table := parse(t, text)
			assert.Equal(t, map[string]string{"gpu": "true"}, table.Machines["m"].Labels())
			assert.Equal(t, 1, table.Machines["m"].GPUs)
			assert.Len(t, table.Stacks, 3)
		})
	}
}

func TestABadFileIsRefusedWithItsLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"machines:\n  m:\n    gpu: 1":                                          `m.yaml:3: machines.m.gpu: unknown field; did you mean "gpus"?`,
		"machines:\n  m:\n    gpus: many":                                      `m.yaml:3: machines.m.gpus: "many" is not a whole number`,
		"machines:\n  m:\n    gpus:":                                           `m.yaml:3: machines.m.gpus: has no value`,
		"machines:\n  m:\n    gpus: 1":                                         `m.yaml:2: machines.m: nothing identifies its nodes`,
		"machines:\n  m:\n    accelerator: x":                                  `m.yaml:2: machines.m.gpus: must be 1 or more`,
		"machines:\n- name: m":                                                 `m.yaml:1: machines: must be a mapping`,
		"machines:\n  m:\n    taints:\n    - a=b:Never":                        `m.yaml:4: machines.m.taints.0: "a=b:Never" is not a taint`,
		"machines:\n  m:\n    basedOn: a3-megagpu":                             `m.yaml:3: machines.m.basedOn: "a3-megagpu" is neither built in nor defined above; did you mean "a3-megagpu-8g"?`,
		"machines:\n  a3-mega:\n    accelerator: x\n    gpus: 8":               `m.yaml:2: machines.a3-mega: "a3-mega" names both a3-mega and a3-megagpu-8g`,
		"machines:\n  a3-megagpu-8g:\n    networks: [a, b]":                    `m.yaml:3: machines.a3-megagpu-8g.networks: lists 2 names for 8 NICs`,
		"machines:\n  a3-megagpu-8g:\n    timeSlices: 2":                       `m.yaml:3: machines.a3-megagpu-8g.timeSlices: GPUDirect does not work on shared GPUs`,
		"machines:\n  a3-megagpu-8g:\n    stack: tcpx0":                        `m.yaml:3: machines.a3-megagpu-8g.stack: "tcpx0" is not a stack`,
		"machines:\n  a3-megagpu-8g:\n    env: {A: $(B)}":                      `m.yaml:3: machines.a3-megagpu-8g.env.A: $(NAME) would not expand`,
		"machines:\n  g2-standard-4:\n    env: {A: b}":                         `m.yaml:3: machines.g2-standard-4.env: would never be set`,
		"machines:\n  g2-standard-5: null":                                     `m.yaml:2: machines.g2-standard-5: there is no such entry to remove`,
		"\ndefaultMachine: a3-meg":                                             `m.yaml:2: defaultMachine: no machine "a3-meg" is in the table; did you mean "a3-mega"?`,
		"registryMirrors:\n  a.example: https://b.example":                     `m.yaml:2: registryMirrors.a.example: "https://b.example" must look like`,
		"stacks:\n  tcpxo:\n    defaultRelease: v1.0.99":                       `m.yaml:3: stacks.tcpxo.defaultRelease: "v1.0.99" is not a release of tcpxo`,
		"stacks:\n  tcpxo:\n    releases:\n      v2.0.0: {daemon: v3.0}":       `m.yaml:4: stacks.tcpxo.releases.v2.0.0: has no daemonArgs; start from the release before it`,
		"stacks:\n  tcpxo:\n    releases:\n      new: {basedOn: v1.0.0}":       `m.yaml:4: stacks.tcpxo.releases.new: a release is named by its plugin's tag`,
		"stacks:\n  tcpxo:\n    daemon:\n      limits: {memory: 2GB}":          `m.yaml:4: stacks.tcpxo.daemon.limits.memory: "2GB" is not an amount`,
		"stacks:\n  tcpx:\n    daemon: {requests: {cpu: 2}, limits: {cpu: 1}}": `m.yaml:3: stacks.tcpx.daemon.requests.cpu: is above the limit of 1`,
		"machines:\n  m: {basedOn: a3-megagpu-8g}":                             `m.yaml:2: machines.m: set instanceTypes`,
		"machines:\n  a3-highgpu-8g: {nics: 2, networks: [a, b]}":              `NCCL_GPUDIRECTTCPX_SOCKET_IFNAME names eth3, which a machine with 2 NICs lacks`,
		"stacks:\n  tcpxo:\n    env: {NCCL_BUFFSIZE: 1}":                       `m.yaml:3: stacks.tcpxo.env.NCCL_BUFFSIZE: the nodes' checker aborts on any change`,
		"version: 2\nnovelty: true":                                            `m.yaml:1: version: this build reads version 1, not 2`,
		"defaultMachine: a4\ndefaultMachine: a4x":                              `m.yaml:2: mapping key "defaultMachine" already defined at line 1`,
		"machines:\n  m:\n\tgpus: 1":                                           `m.yaml:3: found character that cannot start any token`,
		"version:\u00a01\nmachines: {}":                                        `an ordinary space follows the colon`,
		"defaultMachine: a: b":                                                 `m.yaml:1: mapping values are not allowed`,
		"machines: &loop\n  m: {nodeSelector: *loop}":                          `m.yaml: anchor 'loop' value contains itself`,
	} {
		_, err := machineconfig.Parse("m.yaml", []byte(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestMirror(t *testing.T) {
	table := parse(t, "registryMirrors: {a.example: m.example:5000, a.example/team: n.example/x}")
	for image, want := range map[string]string{
		"a.example/other/image": "m.example:5000/other/image",
		"a.example/team/image":  "n.example/x/image",
		"a.example/teams/image": "m.example:5000/teams/image",
		"a.example.org/image":   "a.example.org/image",
	} {
		assert.Equal(t, want, table.Mirror(image))
	}
}

func TestTheAdminsStackVariableBeatsBuiltInOnes(t *testing.T) {
	table := parse(t, "stacks: {tcpxo: {env: {NCCL_DEBUG: INFO}, releases: {v1.0.16: {env: {NCCL_DEBUG: TRACE}}}}, rdma: {env: {NCCL_CROSS_NIC: null}}}")
	assert.Equal(t, "INFO", variables(table, "a3-megagpu-8g", "v1.0.15")["NCCL_DEBUG"])
	assert.Equal(t, "TRACE", variables(table, "a3-megagpu-8g", "v1.0.16")["NCCL_DEBUG"])
	assert.NotContains(t, variables(table, "a4-highgpu-8g", "v1.1.1"), "NCCL_CROSS_NIC")
}

func TestTablesFromBeforeA4XMaxWasBuiltIn(t *testing.T) {
	const name = "a4x-maxgpu-4g-metal"
	for _, text := range []string{
		"{machines: {a3-ultragpu-8g: null, a4-highgpu-8g: null, a4x-highgpu-4g: null}, stacks: {rdma: null}}",
		"stacks: {rdma: {roce: false}}",
	} {
		assert.NotContains(t, parse(t, text).Machines, name)
	}
	table := parse(t, "machines: {"+name+": {accelerator: nvidia-gb300, gpus: 4, stack: rdma, nics: 1, networks: [own]}}")
	assert.False(t, table.Machines[name].DRANET)
	assert.Len(t, table.StackOf(table.Machines[name]).Mounts, 2)
	assert.True(t, parse(t, "machines: {"+name+": {env: {A: b}}}").Machines[name].DRANET, "a change to the built-in one is still a change")
}

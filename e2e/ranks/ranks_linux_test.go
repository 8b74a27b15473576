package ranks

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

// table has one rank on each node. The stand-in's GB/s are MB/s, of which the shaped link gives 5 and the others hundreds.
const table = `machines: {a3-ultragpu-8g: {gpus: 1, bandwidth: {floor: 6, program: %q, cpus: %q, env: {OMPI_MCA_mpi_yield_when_idle: 1}}}}`

type result struct {
	Pairs []struct {
		Nodes             []string
		Status, Transport string
		Ranks             int
		BusBandwidth      float64
		Findings          []struct{ Code, Cause string }
	}
	Nodes []struct{ Name, Status string }
}

func TestThePodsOwnCommandsStartRanks(t *testing.T) {
	if os.Getenv(insideVariable) == "" {
		t.Skip(obstacle())
	}
	root, err := sandbox.Root()
	require.NoError(t, err)
	tools, names := filepath.Join(root, ".tools", "conda-mpi", "bin"), []string{"ultra-0", "ultra-1", "ultra-2"}
	n := setUpNodes(t, tools, names...)
	shell(t, "tc -n ultra-2 qdisc add dev eth0 root tbf rate 40mbit burst 16k latency 100ms")

	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	cpus := regexp.MustCompile(`Cpus_allowed_list:\s*(\S+)`).FindSubmatch(status)[1]
	writeTable := func(program string) string {
		path := filepath.Join(t.TempDir(), "machines.yaml")
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, table, filepath.Join(tools, program), cpus), 0o600))
		return path
	}
	opts := sandbox.Options{
		Dir: t.TempDir(), HelmArgs: []string{"--set-file", "machineTable=" + writeTable("all_gather_stand_in")},
		Networks: strings.Fields("rdma-0 rdma-1 rdma-2 rdma-3 rdma-4 rdma-5 rdma-6 rdma-7"),
	}
	for _, name := range names {
		node := sim.GKENode(name, "a3-ultragpu-8g", "ultra", opts.Networks...)
		for _, resources := range []corev1.ResourceList{node.Status.Capacity, node.Status.Allocatable} {
			resources["nvidia.com/gpu"] = resource.MustParse("1")
		}
		opts.Nodes = append(opts.Nodes, node)
	}
	n.Sandbox, err = sandbox.Start(t.Context(), opts)
	require.NoError(t, err)
	t.Cleanup(n.Stop)
	n.Sim.SetRuntime(n.run)

	measure := func(exit int, args ...string) (r result) {
		var stderr strings.Builder
		cmd := n.Command(t.Context(), "gpudirect", append([]string{"bandwidth", "--timeout", "1m", "-o", "json"}, args...)...)
		cmd.Stderr = &stderr
		out, _ := cmd.Output()
		require.Equal(t, exit, cmd.ProcessState.ExitCode(), "%s%s", &stderr, out)
		require.NoError(t, json.Unmarshal(out, &r))
		return r
	}

	r := measure(1, "--all")
	t.Logf("%+v", r.Pairs)
	require.Len(t, r.Pairs, 2)
	for _, pair := range r.Pairs {
		assert.Equal(t, 2, pair.Ranks)
		assert.Equal(t, "gIB", pair.Transport, "each rank has its pod's variables")
	}
	assert.Equal(t, "[{ultra-0 passed} {ultra-1 passed} {ultra-2 failed}]", fmt.Sprint(r.Nodes))
	assert.Equal(t, "BelowFloor", r.Pairs[1].Findings[0].Code)
	assert.Less(t, r.Pairs[1].BusBandwidth, 5.2, "the shaped link carries 5 MB/s")

	r = measure(2, "--machine-table", writeTable("no such $(program)"))
	assert.Equal(t, "TestNotRun", r.Pairs[0].Findings[0].Code)
	assert.Contains(t, r.Pairs[0].Findings[0].Cause, "failed to execute")
}

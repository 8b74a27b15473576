package nccl

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/gpudirect/gpudirect/internal/fakenccl"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// mega returns a healthy run on A3 Mega, whose floor is 150, with any changes.
func mega(changes ...func(*fakenccl.Run)) fakenccl.Run {
	r := fakenccl.Run{Hosts: []string{"0-left", "1-right"}, GPUs: 8, Model: "NVIDIA H100 80GB HBM3", Transport: "FasTrak", MinBytes: 1 << 20, MaxBytes: 8 << 30, Bandwidth: 180}
	for _, change := range changes {
		change(&r)
	}
	return r
}

func criteria(t testing.TB, machine string) Criteria {
	table, err := machineconfig.Load("")
	require.NoError(t, err)
	s := Criteria{Table: table}
	if machine != "" {
		s.Machine, err = table.Machine(machine)
		require.NoError(t, err)
	}
	return s
}

func summary(v Verdict) string {
	words := []string{string(v.Status)}
	for _, f := range v.Findings {
		words = append(words, string(f.Code))
	}
	return strings.Join(words, " ")
}

func TestVerdicts(t *testing.T) {
	type run = fakenccl.Run
	with := func(change func(*run)) string { return mega(change).String() }
	good, slow := mega().String(), with(func(r *run) { r.Bandwidth = 140 })
	unnamed := strings.Replace(good, "# Collective test", "#", 1)
	headless := func(log string) string { _, table, _ := strings.Cut(log, "# size"); return "# size" + table }
	crash := mega().Start() + mega().Entry("NCCL WARN NET/gIB : Got completion from peer 10.0.0.2<1> with status=12 opcode=0") + "0-left: Test NCCL failure common.cu:1 'x'\n"
	for _, c := range []struct{ name, machine, log, want string }{
		{"healthy, though small sizes pull the footer under the floor", "a3-mega", with(func(r *run) { r.MinBytes = 1024 }), "passed"},
		{"the old layout", "a3-high", with(func(r *run) { r.Layout, r.Transport = fakenccl.Old, "GPUDirectTCPX_v7" }), "passed"},
		{"another version of the plugin interface", "a3-high", with(func(r *run) { r.Transport = "GPUDirectTCPX_v6" }), "passed"},
		{"optional columns", "a3-mega", with(func(r *run) { r.Layout = fakenccl.Detailed }), "passed"},
		{"harmless warnings", "a3-mega", with(func(r *run) {
			r.Notes = []string{
				"NCCL WARN NCCL/NET (shim) mismatch recommended: NCCL_ALGO=Ring (expected unset)", "NCCL INFO NET/IB : No device found.",
				"NCCL INFO RxDM not ready after 5 seconds (status: x), retrying...", "NCCL INFO Call to ibv_modify_qp failed with 110 Connection timed out, retrying",
			}
		}), "passed"},
		{"values not checked", "a3-mega", regexp.MustCompile(`(\.\d\d) {7}0`).ReplaceAllString(good, "$1 N/A"), "passed ResultsUnchecked"},

		{"slow", "a3-mega", slow, "failed BelowFloor"},
		{"the slowest of several runs counts", "a3-mega", good + slow + good, "failed BelowFloor"},
		{"sockets at a high figure", "a3-mega", with(func(r *run) { r.Transport = "Socket" }), "failed WrongTransport"},
		{"sockets on one rank", "a3-mega", strings.Replace(good, "[7] NCCL INFO Using network FasTrak", "[7] NCCL INFO Using network Socket", 1), "failed WrongTransport"},
		{"sockets on a line that another rank's runs into", "a3-mega", strings.Replace(good, "FasTrak\n", "Socket", 1), "failed WrongTransport"},
		{"sockets on one link", "a3-mega", good + mega().Entry("NCCL INFO Channel 00/0 : 8[0] -> 0[0] [send] via NET/Socket/0"), "failed WrongTransport"},
		{"wrong values in a run that has lost its header", "a3-mega", headless(with(func(r *run) { r.Wrong = 1 })) + good, "failed WrongResults"},
		{"sockets on an unknown machine", "", with(func(r *run) { r.Transport = "Socket" }), "failed WrongTransport"},
		{"NCCL's own RDMA", "a4", with(func(r *run) { r.Transport, r.Model, r.Bandwidth = "IB", "NVIDIA B200", 380 }), "failed WrongTransport"},
		{"wrong values", "a3-mega", with(func(r *run) { r.Wrong = 2e6 }), "failed WrongResults"},
		{"wrong values under a footer that says OK", "a3-mega", strings.Replace(with(func(r *run) { r.Wrong, r.Layout = 1, fakenccl.Old }), "28 FAILED", "0 OK", 1), "failed WrongResults"},
		{"a crash, by its cause", "a3-mega", crash, "failed LinkFault"},
		{"a crash with no known cause", "a3-mega", mega().Start() + "1-right: Test CUDA failure common.cu:1 'x'\n", "failed TestCrashed"},
		{"a rank that fails after the table", "a3-mega", good + "mpirun detected that one or more processes exited with non-zero status, thus causing\n", "failed TestCrashed"},

		{"no transport", "a3-mega", with(func(r *run) { r.Transport = "" }), "unknown TransportUnknown"},
		{"a second run that is cut off", "a3-mega", good + mega().Start(), "unknown LogIncomplete"},
		{"a second run that is cut off after one line", "a3-mega", good + "# Collective test starting: all_gather_perf\n", "unknown LogIncomplete"},
		{"a slow run that has lost its header", "a3-mega", good + headless(slow), "unknown LogIncomplete"},
		{"one host, where sockets do no harm", "a3-mega", with(func(r *run) { r.Hosts, r.Transport = r.Hosts[:1], "Socket" }), "unknown NotComparable"},
		{"NVLink between nodes", "a3-mega", with(func(r *run) { r.Notes = []string{"NCCL INFO Channel 00/0 : 3[3] -> 4[0] via P2P/MNNVL"} }), "unknown NotComparable"},
		{"NVLink that makes two hosts one node", "a3-mega", good + mega().Entry("NCCL INFO comm 0x1 rank 0 nRanks 16 nNodes 1 localRanks 16 localRank 0 MNNVL 1"), "unknown NotComparable"},
		{"small messages", "a3-mega", with(func(r *run) { r.MaxBytes = 512 << 20 }), "unknown NotComparable"},
		{"another collective", "a3-mega", strings.Replace(good, "all_gather", "alltoall", 1), "unknown NotComparable"},
		{"a reduction with no name", "a3-mega", strings.ReplaceAll(unnamed, "none", "sum"), "unknown NotComparable"},
		{"a gather with no name", "a3-mega", strings.ReplaceAll(unnamed, " -1", " 0"), "unknown NotComparable"},
		{"an all-to-all with no name", "a3-mega", strings.ReplaceAll(unnamed, " 0\n", " N/A\n"), "unknown NotComparable"},
		{"half of each node", "a3-mega", with(func(r *run) { r.GPUs, r.Bandwidth = 4, 90 }), "unknown NotComparable"},
		{"slow on more nodes than the floor is for", "a3-mega", with(func(r *run) { r.Hosts, r.Bandwidth = []string{"a", "b", "c"}, 140 }), "unknown NotComparable"},
		{"another machine's GPUs", "a4", with(func(r *run) { r.Transport, r.Model, r.Bandwidth = "gIB", "NVIDIA GB200", 380 }), "unknown NotComparable"},
		{"a machine with no floor", "a3-edge", with(func(r *run) { r.Transport = "GPUDirectTCPX_v7" }), "unknown NoFloor"},
		{"an unknown machine", "", with(func(r *run) { r.Model = "NVIDIA A10" }), "unknown NoFloor"},
		{"nothing", "", "", "unknown NoTestInLog"},
	} {
		t.Run(c.name, func(t *testing.T) { assert.Equal(t, c.want, summary(Parse(c.log).Judge(criteria(t, c.machine)))) })
	}
}

func TestTheFiguresOfAHandWrittenLog(t *testing.T) {
	v := Parse(`# nThread 1 nGpus 1 minBytes 1073741824 maxBytes 17179869184 step: 4(factor) warmup iters: 5 iters: 20
#  Rank  0 Group  0 Pid 7 on a device  0 [0x01] NVIDIA H200
#  Rank  1 Group  0 Pid 7 on b device  0 [0x01] NVIDIA H200
a:7:8 [0] NCCL INFO Using network gIB
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
  1073741824     134217728     float    none      -1    53687   20.00   10.00      0    53687   20.00   10.00      0
  4294967288     536870911     float    none      -1    53687   80.00   40.00      0    48806   88.00   44.00      0
 17179869184    2147483648     float    none      -1   171799  100.00   50.00      0   171799  100.00   50.00      0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 34
`).Judge(criteria(t, ""))
	v.Findings = nil
	assert.Equal(t, Verdict{
		Status: Unknown, Machine: "a3-ultragpu-8g", Transport: "gIB", Hosts: []string{"a", "b"}, Ranks: 2, GPU: "NVIDIA H200",
		BusBandwidth: new(42.0), Floor: 250, Peak: 50, Average: 34, Curve: []Point{{1 << 30, 10}, {4294967288, 42}, {16 << 30, 50}},
	}, v)
}

func TestTheMachineIsReadFromTheLog(t *testing.T) {
	assert.Equal(t, "a3-megagpu-8g", Parse(mega().String()).Judge(criteria(t, "")).Machine)
	assert.Equal(t, "a3-highgpu-8g", Parse(mega(func(r *fakenccl.Run) { r.Transport = "GPUDirectTCPX_v7" }).String()).Judge(criteria(t, "")).Machine)
}

func TestALogAsItIsReallySaved(t *testing.T) {
	s, log := criteria(t, "a3-mega"), mega().String()
	prefixed := func(prefix string) string { return regexp.MustCompile(`(?m)^`).ReplaceAllLiteralString(log, prefix) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(log)
	require.NoError(t, err)
	entry := mega().Entry("NCCL INFO Connected all rings")
	for name, text := range map[string]string{
		"Windows":                       "\ufeff" + strings.ReplaceAll(log, "\n", "\r\n"),
		"PowerShell":                    utf16,
		"kubectl --prefix --timestamps": prefixed("[pod/a/test] 2026-01-02T03:04:05.678Z "),
		"mpirun --tag-output":           prefixed("[1,0]<stdout>:"),
		"a tag on each piece of a row":  regexp.MustCompile(`(\.\d\d {7}0) `).ReplaceAllString(prefixed("[1,0]<stdout>:"), "$1[1,0]<stdout>: "),
		"mpirun --timestamp-output":     prefixed("Fri Jan  2 03:04:05 2026<stdout>:"),
		"mpirun with both":              prefixed("Fri Jan  2 03:04:05 2026[1,0]<stdout>:"),
		"a node's /var/log/pods":        prefixed("2026-01-02T03:04:05.678Z stdout F "),
		"pasted from a web page":        strings.ReplaceAll(log, " ", "\u00a0"),
		"srun --label":                  prefixed(" 0: "),
		"colour":                        prefixed("\x1b[0;32m\x1b[K"),
		"rows split by NCCL's log":      strings.ReplaceAll(strings.ReplaceAll(log, "      -1", "      -1"+entry), "       0\n", "       0"+entry+"\n"),
		"rows split by a warning":       strings.ReplaceAll(log, "      -1", "      -1\n[2026-01-02 03:04:05] "+mega().Entry("init.cc:1 NCCL WARN nothing much")),
	} {
		got, err := Read(strings.NewReader(text))
		require.NoError(t, err)
		assert.Equal(t, Parse(log).Judge(s), got.Judge(s), name)
	}
}

func TestACutOffOrGarbledLogIsNeverAPass(t *testing.T) {
	s, log := criteria(t, "a3-mega"), mega(func(r *fakenccl.Run) { r.MinBytes = 2 << 30 }).String()
	require.Equal(t, Passed, Parse(log).Judge(s).Status)
	never := func(text, what string) { assert.NotEqual(t, Passed, Parse(text).Judge(s).Status, what) }
	footer := strings.Index(log, "# Avg")
	for end := range footer + len("# Avg bus bandwidth    : 179") {
		never(log[:end], fmt.Sprint("cut at byte ", end))
	}
	for line := range strings.Lines(log) {
		if regexp.MustCompile(`nThread|Rank|float|size|Out of|Avg`).MatchString(line) {
			never(strings.Replace(log, line, "", 1), "without "+line)
		}
		if strings.Contains(line, "float") {
			never(strings.Replace(log, line, line+line, 1), "repeating "+line)
			// Each cell but the count and the type is held to another.
			for i, cell := range strings.Fields(line) {
				for _, other := range []string{"9" + cell, "NaN", "\x00", ""} {
					if cells := strings.Fields(line); other == "" || (i != 1 && i != 2) {
						cells[i] = other
						never(strings.Replace(log, line, strings.Join(cells, " ")+"\n", 1), fmt.Sprintf("%q for %q in %s", other, cell, line))
					}
				}
			}
		}
	}
}

func TestKnownFailuresInAJobsLog(t *testing.T) {
	for line, code := range map[string]finding.Code{
		"python: error while loading shared libraries: libnccl.so.2: cannot open shared object file": finding.LibraryNotLoaded,
		"w:1:2 [0] net.cc:1 NCCL WARN Error: network FasTrak not found.":                             finding.PluginNotLoaded,
		"w:1:2 [0] NCCL WARN NCCL/NET (shim) mismatch enforced: NCCL_PROTO=LL (expected Simple)":     finding.CheckerAborted,
		"E0102 03:04:05.6 7 fastrak_gpumem_manager.cc:1] CUDA initialization failed":                 finding.DaemonFailed,
		"w:1:2 [0] NCCL WARN Timeout: RxDM not ready on w after 30 seconds":                          finding.DaemonUnreachable,
		"w:1:2 [0] NCCL WARN NET/GPUDirectTCPX : gpumem fd client connect failed":                    finding.DaemonUnreachable,
		"w:1:2 [0] NCCL WARN gpu_tx_reg_mr failed -5":                                                finding.GPUMemoryRefused,
		"w:1:2 [0] NCCL WARN Call to ibv_modify_qp failed with error No data available errno 61":     finding.BrokenGIDTable,
		"w:1:2 [0] NCCL WARN Call to ibv_modify_qp failed with 110 Connection timed out":             finding.PeerUnreachable,
		"w:1:2 [0] NCCL WARN DXS flow ID 1 accept timeout comm:0x1":                                  finding.PeerUnreachable,
		"w:1:2 [0] NCCL WARN Message truncated : received 8 bytes instead of 4":                      finding.RanksDisagree,
		"w:1:2 [0] NCCL WARN MNNVL (cliqueSize 8) is available but not working on this system":       finding.NoIMEXChannel,
		"[rank3]: w:1:2 [0] NCCL INFO Using network Socket":                                          finding.WrongTransport,
	} {
		found := Parse("step 1\n" + line + "\n" + line + "\n").Diagnose("")
		if assert.Len(t, found, 1, line) {
			assert.Equal(t, code, found[0].Code, line)
		}
	}
	assert.Contains(t, Parse("a\nw:1:2 [0] NCCL WARN mismatch enforced: NCCL_PROTO=\x07\n").Diagnose("")[0].Cause, `(line 2, from w: "mismatch enforced: NCCL_PROTO=\a")`)

	fallback := "w:1:2 [0] NCCL INFO NET/Plugin: Could not find: libnccl-net.so\nw:1:2 [0] NCCL INFO Using network Socket\n"
	assert.Equal(t, "w used plain TCP (Socket), and not gIB, because NCCL found no plugin on its library path", Parse(fallback).Diagnose("gIB")[0].Cause)
	assert.Empty(t, Parse(fallback+"w:1:2 [0] NCCL INFO comm 0x1 rank 0 nRanks 8 nNodes 1 localRanks 8\n").Diagnose("gIB"))
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAnEndlessLogIsRefused(t *testing.T) {
	_, err := Read(io.Reader(endless{}))
	assert.ErrorContains(t, err, "over 128 MiB")
}

// FuzzJudge holds that any text gives a verdict, and that a pass has all its evidence.
func FuzzJudge(f *testing.F) {
	for _, layout := range []fakenccl.Layout{fakenccl.Current, fakenccl.Old, fakenccl.Detailed} {
		f.Add(mega(func(r *fakenccl.Run) { r.Layout, r.MinBytes = layout, 4<<30 }).String())
	}
	s := criteria(f, "a3-mega")
	f.Fuzz(func(t *testing.T, text string) {
		v := Parse(text).Judge(s)
		_, err := json.Marshal(v)
		require.NoError(t, err)
		if v.Status != Passed {
			require.NotEmpty(t, v.Findings)
			return
		}
		require.GreaterOrEqual(t, *v.BusBandwidth, 150.0)
		require.GreaterOrEqual(t, v.Ranks, 16)
		for _, evidence := range []string{"FasTrak", "Out of bounds values", "Avg bus bandwidth"} {
			require.Contains(t, terminalCode.ReplaceAllString(text, ""), evidence)
		}
	})
}

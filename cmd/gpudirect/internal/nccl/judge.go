package nccl

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// CountsForFloor reports whether a message size is from 2 GiB to 8 GiB, over which a floor is the mean.
// nccl-tests rounds a size down to suit the ranks.
func CountsForFloor(bytes int64) bool { return bytes > 2<<30-1<<20 && bytes <= 8<<30 }

// Status is how a test came out.
type Status string

// The statuses.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Unknown Status = "unknown"
)

// Verdict is the reading of one log. Bandwidths are in GB/s, and left out where the log has no result.
type Verdict struct {
	Status    Status   `json:"status"`
	Machine   string   `json:"machine,omitempty"`
	Transport string   `json:"transport,omitempty"`
	Hosts     []string `json:"hosts,omitempty"`
	Ranks     int      `json:"ranks,omitempty"`
	GPU       string   `json:"gpu,omitempty"`
	// BusBandwidth is the mean over the sizes that count for Floor.
	BusBandwidth *float64 `json:"busBandwidth,omitempty"`
	Floor        int      `json:"floor,omitempty"`
	// Peak is the highest in either half of any row, and Average is the footer's, over all sizes.
	Peak     float64      `json:"peak,omitempty"`
	Average  float64      `json:"average,omitempty"`
	Curve    []Point      `json:"curve,omitempty"`
	Findings finding.List `json:"findings,omitempty"`
}

// Point is the bus bandwidth at one message size: the mean of out of place and in place.
type Point struct {
	Bytes        int64   `json:"bytes"`
	BusBandwidth float64 `json:"busBandwidth"`
}

// Add adds a finding, and lowers the status to suit.
func (v *Verdict) Add(f *finding.Finding) {
	v.Findings.Add(f)
	switch {
	case f == nil || f.Code == finding.ResultsUnchecked:
	case f.Severity == finding.Failure:
		v.Status = Failed
	case v.Status != Failed:
		v.Status = Unknown
	}
}

// Has reports whether there is a finding with one of the codes.
func (v *Verdict) Has(codes ...finding.Code) bool {
	return slices.ContainsFunc(v.Findings, func(f finding.Finding) bool { return slices.Contains(codes, f.Code) })
}

// Criteria are what a log is held to.
type Criteria struct {
	Table *machineconfig.Table
	// Machine is nil to go by the log's transport and GPUs.
	Machine *machineconfig.Machine
	// Floor, unless it is 0, replaces the machine's.
	Floor int
}

// Judge passes only a whole all-gather between nodes, over the machine's transport, that reaches the floor.
func (l *Log) Judge(s Criteria) Verdict {
	v := Verdict{Status: Passed, Floor: s.Floor, Transport: strings.Join(list.Map(l.Transports, func(t Transport) string { return t.Name }), ", ")}
	machine, transport := s.Machine, ""
	if machine == nil {
		machine = l.inferMachine(s.Table)
	}
	if machine != nil {
		v.Machine, v.Floor, transport = machine.Name, cmp.Or(s.Floor, s.Table.BandwidthTestOf(machine).Floor), s.Table.StackOf(machine).Transport
	}
	for _, f := range l.Diagnose(transport) {
		v.Add(&f)
	}
	if len(l.Tests) == 0 {
		if v.Status != Failed {
			v.Add(finding.NoTestInLog.Cause("the log shows no known failure, and no run of nccl-tests").
				Fix("to measure the fabric, run `gpudirect bandwidth`, or give the whole output of all_gather_perf"))
		}
		return v
	}
	for _, t := range l.Tests {
		if t.Wrong {
			v.Add(finding.WrongResults.Cause("values arrived wrong, so a GPU, a NIC or the plugin corrupts data").
				Fix("train nothing on these nodes; find the one at fault with `gpudirect bandwidth --all`, and report it to Google"))
		}
	}
	t := l.testToJudge(machine)
	v.setFigures(t)
	if v.Status == Failed {
		return v // A crash explains why a log is cut off, and the figure matters little after any failure.
	}
	for _, reason := range l.whyInconclusive(t, machine, v.Floor) {
		v.Add(reason)
	}
	if l.isComparable(t, machine) {
		v.compareWithFloor(t)
	}
	return v
}

// testToJudge returns the slowest that can be held to the floor, or else the first.
func (l *Log) testToJudge(m *machineconfig.Machine) *Test {
	fit := list.Filter(l.Tests, func(t *Test) bool { return l.isComparable(t, m) })
	if len(fit) == 0 {
		return l.Tests[0]
	}
	return slices.MinFunc(fit, func(a, b *Test) int {
		return cmp.Compare(meanBusBandwidth(a.floorRows()), meanBusBandwidth(b.floorRows()))
	})
}

func (l *Log) isComparable(t *Test, m *machineconfig.Machine) bool {
	return t.Damage == "" && l.whyNotComparable(t, m) == nil
}

func (t *Test) floorRows() []Row {
	return list.Filter(t.Rows, func(row Row) bool { return CountsForFloor(row.Bytes) })
}

func (v *Verdict) setFigures(t *Test) {
	if v.Hosts, v.Ranks, v.GPU = t.Hosts, t.Ranks, t.GPU; t.Damage != "" {
		return
	}
	v.Average = t.Average
	for _, row := range t.Rows {
		v.Peak, v.Curve = max(v.Peak, row.Bus[0], row.Bus[1]), append(v.Curve, Point{row.Bytes, rounded(meanBusBandwidth([]Row{row}))})
	}
	if rows := t.floorRows(); len(rows) > 0 {
		v.BusBandwidth = new(rounded(meanBusBandwidth(rows)))
	}
}

func rounded(bandwidth float64) float64 { return math.Round(bandwidth*100) / 100 }

func (l *Log) whyInconclusive(t *Test, m *machineconfig.Machine, floor int) (reasons []*finding.Finding) {
	if damaged, found := list.Find(l.Tests, func(t *Test) bool { return t.Damage != "" }); found {
		return append(reasons, finding.LogIncomplete.Cause("the log is cut off or damaged: %s", damaged.Damage).Fix("give the whole output, as the test wrote it, or run it again"))
	}
	if len(l.Transports) == 0 {
		reasons = append(reasons, finding.TransportUnknown.Cause("the log does not say which network NCCL used").Fix("run with NCCL_DEBUG=INFO, and with no NCCL_DEBUG_FILE"))
	}
	if m == nil {
		reasons = append(reasons, finding.NoFloor.Cause("the log does not tell the machine").Fix("pass --machine-type"))
	} else if floor == 0 {
		reasons = append(reasons, finding.NoFloor.Cause("no floor is published for %s", m.Name).Fix("pass one with --floor, or set bandwidth.floor in the machine table"))
	}
	return append(reasons, l.whyNotComparable(t, m))
}

func (l *Log) whyNotComparable(t *Test, m *machineconfig.Machine) *finding.Finding {
	const rerun = "run `all_gather_perf -b 2G -e 8G -f 2` on every GPU of two nodes, as `gpudirect bandwidth` does"
	switch cause := finding.NotComparable.Cause; {
	case len(t.Hosts) < 2:
		return cause("all ranks ran on one host, so no NIC was used").Fix(rerun)
	case l.OverNVLink:
		return cause("the nodes were linked by NVLink, so the run proves no NIC").Fix("run it with NCCL_MNNVL_ENABLE=0")
	case !t.isAllGather():
		return cause("the floor is for one all-gather of all ranks, and this is another test").Fix(rerun)
	case len(t.floorRows()) == 0:
		return cause("the floor is for messages from 2 GiB to 8 GiB, and the test has none").Fix(rerun)
	case m == nil:
	case !hasGPU(m, t.GPU):
		return cause("the test ran on %s, which is not the GPU of %s", text.Quote(t.GPU), m.Name).Fix("pass the right --machine-type")
	case slices.ContainsFunc(t.Hosts, func(host string) bool { return t.gpusByHost[host] != m.GPUs }):
		return cause("the floor is for all %d GPUs of each node, and the test had %d on %d nodes", m.GPUs, t.Ranks, len(t.Hosts)).Fix(rerun)
	}
	return nil
}

func (v *Verdict) compareWithFloor(t *Test) {
	if t.Unchecked {
		v.Add(finding.ResultsUnchecked.Cause("the test did not check the values that arrived").Fix("to have them checked, run it with -c 1"))
	}
	switch {
	case *v.BusBandwidth >= float64(v.Floor):
	case len(t.Hosts) > 2:
		v.Add(finding.NotComparable.Cause("%.2f GB/s is under the floor of %d, but that is for two nodes and the test had %d", *v.BusBandwidth, v.Floor, len(t.Hosts)).
			Fix("test them in pairs with `gpudirect bandwidth --all`"))
	default:
		v.Add(finding.BelowFloor.Cause("%.2f GB/s is under the floor of %d, most often because one node has a slow NIC or GPU", *v.BusBandwidth, v.Floor).
			Fix("one run does not say which, so find it with `gpudirect bandwidth --all`; if every pair is slow, run `gpudirect check`"))
	}
}

// hasGPU compares the model in GKE's label, as in nvidia-h100-80gb, with the name that CUDA gives.
func hasGPU(m *machineconfig.Machine, name string) bool {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == ' ' || r == '-' })
	label := strings.Split(m.Accelerator, "-")
	return len(label) < 2 || len(words) == 0 || slices.Contains(words, label[1])
}

// inferMachine returns the one machine that has the log's transport and GPUs, or nil.
func (l *Log) inferMachine(table *machineconfig.Table) *machineconfig.Machine {
	if len(l.Tests) == 0 || l.Tests[0].GPU == "" {
		return nil
	}
	fit := list.Filter(table.SortedMachines(), func(m *machineconfig.Machine) bool {
		return m.Stack != "" && m.Accelerator != "" && hasGPU(m, l.Tests[0].GPU)
	})
	if len(fit) > 1 {
		fit = list.Filter(fit, func(m *machineconfig.Machine) bool {
			stack := table.StackOf(m)
			return cmp.Or(stack.DefaultMachine, m.Name) == m.Name && slices.ContainsFunc(l.Transports, func(t Transport) bool { return sameTransport(t.Name, stack.Transport) })
		})
	}
	if len(fit) != 1 {
		return nil
	}
	return fit[0]
}

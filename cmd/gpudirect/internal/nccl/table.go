package nccl

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Test is one run of an nccl-tests program.
type Test struct {
	// Collective is the program's name, which old versions do not print.
	Collective string
	// Hosts are in the order of their ranks, and GPU is the first rank's model.
	Hosts []string
	Ranks int
	GPU   string
	Rows  []Row
	// Wrong is set if a value arrived wrong, and Unchecked if the run did not look.
	Wrong, Unchecked bool
	// Ended is set by the footer, and Average is the footer's bus bandwidth.
	Ended   bool
	Average float64
	// Damage says why the table cannot be trusted.
	Damage string

	gpusByHost map[string]int
	// sizes is how many the header announces, or 0.
	sizes   int
	columns []string
	// A line of NCCL's can split a row.
	partialRow               []string
	hasHeader, hasWrongCount bool
	// Each of these rules out an all-gather. Only an all-to-all checks one half of a row and not the other.
	reduces, hasRoot, checksOneHalf bool
}

// Row is one message size. Each bandwidth is in GB/s, out of place and then in place.
type Row struct {
	Bytes          int64
	Algorithm, Bus [2]float64
}

var (
	startLine   = regexp.MustCompile(`^# Collective test starting: (\w{1,40})`)
	headerLine  = regexp.MustCompile(`^# nThread \d+ nGpus \d+ minBytes (\d+) maxBytes (\d+) step: (\d+)\((factor|bytes)\)`)
	rankLine    = regexp.MustCompile(`^# +Rank +(\d+) .*?on +([\w.-]{1,253}) device +\d+ \[[^\]]*\] *([\w -]{0,60})`)
	columnsLine = regexp.MustCompile(`^#\s*size\s.*\sbusbw(\s|$)`)
	boundsLine  = regexp.MustCompile(`^# Out of bounds values *: (\d+) (OK|FAILED)$`)
	averageLine = regexp.MustCompile(`^# Avg bus bandwidth *: (\S+)`)
	rowStart    = regexp.MustCompile(`^\d+\s+\d+\s+[a-z]\w*(\s|$)`)
)

func (l *Log) readTestLine(number int, line string) {
	var t *Test
	if n := len(l.Tests); n > 0 && !l.Tests[n-1].Ended {
		t = l.Tests[n-1]
	}
	if !strings.HasPrefix(line, "#") {
		if t != nil && t.columns != nil && line != "" {
			t.readCells(number, line)
		}
		return
	}
	isFirstLine := startLine.MatchString(line) || headerLine.MatchString(line)
	// A run that has lost its first lines still counts, or another run in the log could pass in its place.
	if t == nil && (isFirstLine || columnsLine.MatchString(line) || boundsLine.MatchString(line)) || t != nil && t.hasHeader && isFirstLine {
		t = &Test{gpusByHost: map[string]int{}}
		l.Tests = append(l.Tests, t)
	}
	if t != nil {
		t.readComment(number, line)
	}
}

func countSizes(least, most, step, unit string) (n int) {
	// The pattern has matched digits. One that overflows gives a count that no table has.
	size, _ := strconv.ParseFloat(least, 64)
	last, _ := strconv.ParseFloat(most, 64)
	by, _ := strconv.ParseFloat(step, 64)
	if unit == "bytes" {
		return int(min((last-size)/max(by, 1), math.MaxInt32)) + 1
	}
	for ; size <= last && n < 64; size *= by {
		n++
	}
	return n
}

func (t *Test) markDamaged(format string, args ...any) {
	if t.Damage == "" {
		t.Damage = fmt.Sprintf(format, args...)
	}
}

func (t *Test) readComment(number int, line string) {
	if m := startLine.FindStringSubmatch(line); m != nil {
		t.Collective = m[1]
	} else if m := headerLine.FindStringSubmatch(line); m != nil {
		t.hasHeader, t.sizes = true, countSizes(m[1], m[2], m[3], m[4])
	} else if m := rankLine.FindStringSubmatch(line); m != nil {
		if m[1] != strconv.Itoa(t.Ranks) {
			t.markDamaged("line %d should list rank %d", number, t.Ranks)
		}
		if t.Ranks++; t.Ranks == 1 {
			t.GPU = strings.TrimSpace(m[3])
		}
		if t.gpusByHost[m[2]]++; t.gpusByHost[m[2]] == 1 {
			t.Hosts = append(t.Hosts, m[2])
		}
	} else if m := boundsLine.FindStringSubmatch(line); m != nil {
		t.hasWrongCount, t.Wrong = true, t.Wrong || m[1] != "0" || m[2] != "OK"
	} else if m := averageLine.FindStringSubmatch(line); m != nil {
		t.Ended, t.Average = true, t.number(number, m[1])
	} else if columnsLine.MatchString(line) {
		// The timestamp comes last, and is two cells.
		t.columns = slices.DeleteFunc(strings.Fields(line[1:]), func(name string) bool { return name == "timestamp" })
	}
}

func (t *Test) readCells(number int, line string) {
	cells := strings.Fields(line)
	switch {
	case rowStart.MatchString(line):
		if t.partialRow != nil {
			t.markDamaged("the row before line %d is not whole", number)
		}
		t.partialRow = cells
	case t.partialRow != nil && isNumber(cells[0]):
		t.partialRow = append(t.partialRow, cells...)
	default:
		return
	}
	if len(t.partialRow) >= len(t.columns) {
		t.addRow(number, t.partialRow)
		t.partialRow = nil
	}
}

func isNumber(cell string) bool {
	_, err := strconv.ParseFloat(cell, 64)
	return err == nil
}

func (t *Test) number(line int, cell string) float64 {
	value, err := strconv.ParseFloat(cell, 64)
	if err != nil || !(value >= 0 && value < 1e15) {
		t.markDamaged("line %d has something else where a number belongs", line)
		return 0
	}
	return value
}

func (t *Test) addRow(number int, cells []string) {
	var row Row
	var micros float64
	half, uncheckedHalves := 0, 0
	for i, column := range t.columns {
		switch cell := cells[i]; column {
		case "size":
			row.Bytes = int64(t.number(number, cell))
		case "redop":
			t.reduces = t.reduces || cell != "none"
		case "root":
			t.hasRoot = t.hasRoot || cell != "-1"
		case "time":
			micros = t.number(number, cell)
		case "algbw":
			row.Algorithm[half%2] = t.number(number, cell)
			if micros > 0 && !approximatelyEqual(row.Algorithm[half%2], float64(row.Bytes)/micros/1e3, 0.02) {
				t.markDamaged("on line %d, the size and the time do not give the bandwidth", number)
			}
		case "busbw":
			row.Bus[half%2] = t.number(number, cell)
			half++
		case "#wrong", "error":
			// Old versions print the largest error, which rounding keeps above zero where values are added.
			if cell == "N/A" {
				uncheckedHalves++
			} else if t.number(number, cell) > 0 && (column == "#wrong" || !t.reduces) {
				t.Wrong = true
			}
		}
	}
	if half != 2 {
		t.markDamaged("the table's header should have two columns of busbw")
	}
	t.Unchecked, t.checksOneHalf = t.Unchecked || uncheckedHalves > 0, t.checksOneHalf || uncheckedHalves == 1
	t.Rows = append(t.Rows, row)
}

// approximatelyEqual allows for two printed decimals, and for a share of the value.
func approximatelyEqual(a, b, share float64) bool { return math.Abs(a-b) <= 0.011+share*math.Abs(b) }

// validate holds the table against its own header and footer, so that lost and damaged lines show.
func (t *Test) validate() {
	switch {
	case !t.Ended:
		t.markDamaged("it ends before the test's footer")
	case !t.hasHeader:
		t.markDamaged("it lacks the test's first lines")
	case t.partialRow != nil:
		t.markDamaged("its last row is not whole")
	case !t.hasWrongCount:
		t.markDamaged("the footer lacks its count of wrong values")
	case t.Ranks == 0:
		t.markDamaged("it lists no ranks")
	case len(t.Rows) == 0 || t.sizes <= 0 || len(t.Rows)%t.sizes != 0:
		t.markDamaged("the header announces %d sizes, and the table has %d", t.sizes, len(t.Rows))
	case !approximatelyEqual(meanBusBandwidth(t.Rows), t.Average, 0.0001):
		t.markDamaged("the rows average %.2f GB/s, and the footer says %.2f", meanBusBandwidth(t.Rows), t.Average)
	}
}

func meanBusBandwidth(rows []Row) (mean float64) {
	for _, row := range rows {
		mean += (row.Bus[0] + row.Bus[1]) / float64(2*len(rows))
	}
	return mean
}

// isAllGather goes by the program's name, where the log has it, and otherwise by the table.
func (t *Test) isAllGather() bool {
	if t.reduces || t.hasRoot || t.checksOneHalf || t.Collective != "" && !strings.HasPrefix(t.Collective, "all_gather") {
		return false
	}
	share := float64(t.Ranks-1) / float64(t.Ranks)
	return !slices.ContainsFunc(t.Rows, func(row Row) bool {
		return !approximatelyEqual(row.Bus[0], row.Algorithm[0]*share, 0.001) || !approximatelyEqual(row.Bus[1], row.Algorithm[1]*share, 0.001)
	})
}

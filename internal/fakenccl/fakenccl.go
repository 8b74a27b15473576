// Package fakenccl makes up the output of nccl-tests' all_gather_perf, for tests and the sandbox.
package fakenccl

import (
	"fmt"
	"strings"
)

// Layout is one of the forms that the table has had.
type Layout int

// The layouts.
const (
	Current Layout = iota
	// Old is from before nccl-tests 2.13.
	Old
	// Detailed has the optional timestamps and figures for each iteration.
	Detailed
)

// Run describes a test. Sizes double from MinBytes to MaxBytes.
type Run struct {
	Layout             Layout
	Hosts              []string
	GPUs               int
	Model, Transport   string
	MinBytes, MaxBytes int64
	// Bandwidth is the bus bandwidth, in GB/s, that large messages approach.
	Bandwidth float64
	// Wrong is how many values of each row arrive wrong.
	Wrong int
	// Notes are further entries of NCCL's log from the first host, as in "NCCL INFO ...".
	Notes []string
}

// Start returns the log up to the table's first row.
func (r Run) Start() string {
	var log strings.Builder
	if r.Layout != Old {
		log.WriteString("# Collective test starting: all_gather_perf\n")
	}
	fmt.Fprintf(&log, "# nThread 1 nGpus 1 minBytes %d maxBytes %d step: 2(factor) warmup iters: 5 iters: 20 validation: 1\n#\n# Using devices\n", r.MinBytes, r.MaxBytes)
	for rank := range len(r.Hosts) * r.GPUs {
		host, gpu := r.Hosts[rank/r.GPUs], rank%r.GPUs
		if r.Layout == Old {
			fmt.Fprintf(&log, "#   Rank %2d Pid %6d on %10s device %2d [0x%02x] %s\n", rank, 40+gpu, host, gpu, gpu+1, r.Model)
		} else {
			fmt.Fprintf(&log, "#  Rank %2d Group  0 Pid %6d on %10s device %2d [0000:%02x:00] %s\n", rank, 40+gpu, host, gpu, gpu+1, r.Model)
		}
	}
	for _, note := range r.Notes {
		log.WriteString(r.Entry(note))
	}
	for rank := range len(r.Hosts) * r.GPUs {
		if gpu := rank % r.GPUs; r.Transport != "" {
			fmt.Fprintf(&log, "%s:%d:%d [%d] NCCL INFO Using network %s\n", r.Hosts[rank/r.GPUs], 40+gpu, 90+gpu, gpu, r.Transport)
		}
	}
	log.WriteString("#\n# " + map[Layout]string{
		Current:  "size count type redop root" + strings.Repeat(" time algbw busbw #wrong", 2),
		Old:      "size count type" + strings.Repeat(" time algbw busbw error", 2),
		Detailed: "size count type redop root" + strings.Repeat(" time algbw busbw #wrong i_min i_max i_p99 i_cv%", 2) + " timestamp",
	}[r.Layout] + "\n")
	return log.String()
}

// Entry returns a line of NCCL's log from the first rank.
func (r Run) Entry(message string) string { return r.Hosts[0] + ":40:90 [0] " + message + "\n" }

// String returns the whole log.
func (r Run) String() string {
	const latencyMicros = 60
	var log strings.Builder
	log.WriteString(r.Start())
	ranks := float64(len(r.Hosts) * r.GPUs)
	share, sum, halves := (ranks-1)/ranks, 0.0, 0.0
	for size := r.MinBytes; size <= r.MaxBytes; size *= 2 {
		fmt.Fprintf(&log, "%12d  %12.0f  %8s", size, float64(size)/4/ranks, "float")
		if r.Layout != Old {
			log.WriteString("    none      -1")
		}
		for _, speed := range []float64{r.Bandwidth, r.Bandwidth * 1.002} {
			micros := latencyMicros + float64(size)*share/speed/1e3
			algorithm := float64(size) / micros / 1e3
			sum, halves = sum+algorithm*share, halves+1
			fmt.Fprintf(&log, "  %7.1f  %6.2f  %6.2f", micros, algorithm, algorithm*share)
			if r.Layout == Old {
				fmt.Fprintf(&log, "  %5.0e", float64(r.Wrong))
			} else {
				fmt.Fprintf(&log, "  %6g", float64(r.Wrong))
			}
			if r.Layout == Detailed {
				fmt.Fprintf(&log, "  %7.1f  %7.1f  %7.1f     0.40", micros*0.99, micros*1.02, micros*1.01)
			}
		}
		if r.Layout == Detailed {
			log.WriteString("  2026-01-02 03:04:05")
		}
		log.WriteString("\n")
	}
	bounds := "0 OK"
	if r.Wrong > 0 {
		bounds = fmt.Sprint(halves, " FAILED")
	}
	fmt.Fprintf(&log, "# Out of bounds values : %s\n# Avg bus bandwidth    : %.6g \n#\n", bounds, sum/halves)
	return log.String()
}

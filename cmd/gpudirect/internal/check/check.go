// Package check tells beforehand whether a cluster, and a workload on it, will work.
package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/internal/list"
)

// check is one question. Its function adds what is amiss, and returns what to say if nothing is.
type check struct {
	name      string
	needsFile bool
	run       func(*checker, context.Context, *recorder) (passed string)
}

var checks = []check{
	{"install", false, (*checker).install},
	{"certificate", false, (*checker).certificate},
	{"prerequisites", false, (*checker).prerequisites},
	{"gke-version", false, (*checker).gkeVersion},
	{"installers", false, (*checker).installers},
	{"networks", false, (*checker).networks},
	{"nics", false, (*checker).nics},
	{"pools", false, (*checker).pools},
	{"unwired", false, (*checker).unwired},
	{"releases", false, (*checker).releases},
	{"opt-in", true, (*checker).optIn},
	{"wiring", true, (*checker).wiring},
	{"pod-security", true, (*checker).podSecurity},
	{"quota", true, (*checker).quota},
	{"mesh", true, (*checker).mesh},
	{"queue", true, (*checker).queue},
	{"dry-run", true, (*checker).dryRun},
}

// Names returns the checks' names, in order.
func Names() []string { return list.Map(checks, func(c check) string { return c.name }) }

// Options say what to check. A nil Table stands for the cluster's.
type Options struct {
	preview.Input
	Skip []string
}

// Validate reports a name in Skip that is no check's.
func (o Options) Validate() error {
	for _, name := range o.Skip {
		if !slices.Contains(Names(), name) {
			return fmt.Errorf("--skip: there is no check %q; the checks are %s", name, strings.Join(Names(), ", "))
		}
	}
	return nil
}

// checker holds what several checks need.
type checker struct {
	Options
	// tableErr says why the built-in table stands in for the cluster's.
	tableErr error

	groups    []*nodeGroup
	workloads []*preview.Workload
	pods      []*preview.Pod

	// These are read when first needed.
	probeResponse *dryRunResponse
	running       *live.Listing[gpuPod]
}

// Run changes nothing in the cluster. It fails only on a file that cannot be read.
func Run(ctx context.Context, opts Options) (_ Report, err error) {
	c := &checker{Options: opts}
	if c.Table == nil {
		if c.Table, c.tableErr, err = c.Cluster.TableOrBuiltIn(ctx); err != nil {
			return nil, err
		}
	}
	c.groupNodes()
	if c.workloads, err = preview.Workloads(ctx, c.Input); err != nil {
		return nil, err
	}
	for _, w := range c.workloads {
		c.pods = append(c.pods, w.Pods...)
	}
	report := Report{}
	for _, check := range checks {
		if slices.Contains(opts.Skip, check.name) || (check.needsFile && len(opts.Documents) == 0) {
			continue
		}
		r := newRecorder(check.name)
		if passed := check.run(c, ctx, r); len(r.results) == 0 {
			r.start(Passed, "", "%s", passed).fix("")
		}
		report = append(report, r.results...)
	}
	return report, nil
}

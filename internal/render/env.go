package render

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// The tuner crashes NCCL if it is loaded and finds no configuration.
const tunerVariable, tunerConfigVariable = "NCCL_TUNER_PLUGIN", "NCCL_TUNER_CONFIG_PATH"

const fixUnskip = "set it, or take it out of the annotation " + v1alpha1.SkipEnvAnnotation

// setVariables adds the variables that a workload lacks, ahead of its own so that those can refer to them,
// and checks the ones that it sets itself.
func setVariables(c *containerEditor, w decide.Workload) *finding.Finding {
	variables, skips := w.Variables, c.plan.Settings.Skips
	if w.LaunchesRanks {
		forwarded := list.Filter(append(variables.Names(), facts.LibraryPathVariable), func(name string) bool { return !skips(name) || c.HasEnv(name) })
		variables = variables.With(decide.MPIArgsVariable, "-x "+strings.Join(forwarded, " -x "))
	}
	warnOfSkipped(c, variables)
	var own []string
	for _, e := range c.Env {
		// A skipped variable is checked too: the node's checker knows nothing of skipping.
		if variables.Has(e.Name) && (!skips(e.Name) || slices.Contains(c.plan.Enforced(), e.Name)) && !slices.Contains(own, e.Name) {
			own = append(own, e.Name)
		}
	}
	slices.Sort(own)

	added := make([]facts.EnvVar, 0, len(variables)+1+len(c.Env))
	hasLibraryPath := c.HasEnv(facts.LibraryPathVariable)
	if !hasLibraryPath && !skips(facts.LibraryPathVariable) {
		added = append(added, newLibraryPath(c, w.LibraryPath))
	}
	for _, v := range variables {
		if !skips(v.Name) && !slices.Contains(own, v.Name) {
			added = append(added, v)
		}
	}
	if slices.ContainsFunc(c.EnvFrom, func(from corev1.EnvFromSource) bool {
		return slices.ContainsFunc(added, func(v facts.EnvVar) bool { return strings.HasPrefix(v.Name, from.Prefix) })
	}) {
		c.warn(finding.EnvFromHidden.Cause("%s uses envFrom, and the variables added here win over it", c).Fix("to keep one of yours, list it in the annotation %s", v1alpha1.SkipEnvAnnotation))
	}
	prependItems(c.edits, c.path+"/env", &c.Env, added)
	if hasLibraryPath && !skips(facts.LibraryPathVariable) {
		mergeLibraryPath(c, w)
	}
	return checkOwnVariables(c, own, variables)
}

func warnOfSkipped(c *containerEditor, variables decide.Variables) {
	settings := &c.plan.Settings
	if len(settings.SkipEnv) == 0 {
		return
	}
	known := append([]string{facts.LibraryPathVariable, decide.VisibleDevicesVariable}, variables.Names()...)
	// Finding the nearest name is slow, and no stack has this many.
	for _, skipped := range settings.SkipEnv[:min(len(settings.SkipEnv), 50)] {
		if !slices.ContainsFunc(known, func(name string) bool { return strings.EqualFold(name, skipped) }) {
			c.warn(finding.EnvSkipped.Cause("annotation %s: %s is not set for this pod anyway", v1alpha1.SkipEnvAnnotation, text.Quote(skipped)).Fix("did you mean %s?", text.Nearest(skipped, known)))
		} else if want, _ := variables.Get(skipped); slices.Contains(c.plan.Enforced(), skipped) {
			c.warn(finding.CheckerMayAbort.Cause("%s is left alone, but the node's checker aborts the workload unless it is %s", skipped, want).Fix(fixUnskip))
		}
	}
	if variables.Has(tunerConfigVariable) && settings.Skips(tunerConfigVariable) && !settings.Skips(tunerVariable) && !c.HasEnv(tunerConfigVariable) {
		c.warn(finding.EnvSkipped.Cause("%s: the plugin's tuner fails without %s", c, tunerConfigVariable).Fix(fixUnskip))
	}
}

// checkOwnVariables compares a container's values with the release's. Messages never repeat the container's.
func checkOwnVariables(c *containerEditor, own []string, variables decide.Variables) *finding.Finding {
	if len(own) == 0 {
		return nil
	}
	stack, release := c.plan.Stack, c.plan.Release.Value
	enforced := release.Enforced
	if c.HasEnv(stack.PolicyVariable) {
		file, _ := c.LiteralEnv(stack.PolicyVariable)
		if usual, _ := variables.Get(stack.PolicyVariable); path.Clean(file) != usual {
			enforced = nil
		}
	}
	var fatal, different []string
	for _, name := range own {
		want, _ := variables.Get(name)
		switch value, known := c.LiteralEnv(name); {
		case known && value == want:
		case slices.Contains(enforced, name) && known:
			fatal = append(fatal, name+"="+want)
		case slices.Contains(enforced, name):
			c.warn(finding.CheckerMayAbort.Cause("%s: %s comes from a reference that cannot be read here", c, name).Fix("the node's checker aborts the workload unless it is %s", want))
		case !slices.Contains(stack.FreeEnv, name) && name != decide.MPIArgsVariable && name != decide.TransportVariable:
			different = append(different, name)
		}
	}
	if len(different) > 0 {
		c.warn(finding.EnvDiffers.Cause("%s keeps its own %s, where %s %s expects other values", c, strings.Join(different, ", "), stack.Name, release.Name).
			Fix("see `gpudirect machines %s`", c.plan.Machine.Value.Name))
	}
	const aborts = "%s: the checker of %s %s aborts a workload without %s, and the container sets otherwise"
	switch {
	case len(fatal) == 0:
	case c.plan.Settings.AllowEnvMismatch:
		c.warn(finding.CheckerMayAbort.Cause(aborts, c, stack.Name, release.Name, strings.Join(fatal, " ")).Fix("remove those variables, unless the checker is off"))
	default:
		return finding.EnvMismatch.Cause(aborts, c, stack.Name, release.Name, strings.Join(fatal, " ")).
			Fix(`remove those variables, or set the annotation %s: "true"`, v1alpha1.AllowEnvMismatchAnnotation)
	}
	return nil
}

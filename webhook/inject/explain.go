package inject

import (
	"cmp"
	"strings"

	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Choice is one thing that was chosen for a pod, and why. Its texts are for people, and may change.
type Choice struct {
	// Name says what was chosen, such as machine or release.
	Name  string `json:"name"`
	Value string `json:"value"`
	// Source is whose word it follows, such as Pod, Nodes or Table.
	Source string `json:"source"`
	Why    string `json:"why"`
	// From is the key or the object that settled it, if there is one.
	From string `json:"from,omitempty"`
}

// Explain is Wire, with the choices that were made. For a pod that is refused, those are the ones before the refusal.
func Explain(pod *Pod, table *machineconfig.Table, cluster Cluster) (_ Result, choices []Choice, _ error) {
	var plan decide.Plan
	result, err := wire(&plan, pod, table, &cluster)
	add := func(name, value string, r decide.Reason) {
		if r.Why != "" && value != "" {
			choices = append(choices, Choice{name, value, string(r.Source), r.Why, r.From})
		}
	}
	add("stack", string(plan.Mode.Value), plan.Mode.Reason)
	if m := plan.Machine.Value; m != nil {
		add("machine", m.Name, plan.Machine.Reason)
	}
	if pool := plan.Pool.Value; pool != nil {
		add("pool", pool.Name, plan.Pool.Reason)
	} else {
		add("pool", "none", plan.Pool.Reason)
	}
	add("placement", cmp.Or(facts.DescribeLabels(plan.Placement.Value.Selector), "no selector"), plan.Placement.Reason)
	add("nics", describeNICs(plan.NICs.Value), plan.NICs.Reason)
	add("nvlink", describeChannel(plan.Channel.Value), plan.Channel.Reason)
	add("plugin", string(plan.Plugin.Value.Source), plan.Plugin.Reason)
	if w := plan.Wait; w != nil {
		add("wait", "for "+w.Installer, decide.Reason{Source: decide.FromInstaller, Why: "on a new node the plugin may not be there yet"})
	}
	if r := plan.Release.Value; r != nil {
		add("release", r.Name, plan.Release.Reason)
	}
	if d := plan.Daemon; d != nil && d.Own != nil {
		add("daemon", d.Own.Name, decide.Reason{Source: decide.FromPod, Why: "the pod has one already"})
	} else if d != nil {
		add("daemon", plan.Stack.Daemon.Name+" "+plan.Release.Value.Daemon, decide.Reason{Source: decide.FromTable, Why: "it goes with the release"})
	}
	return result, choices, err
}

func describeNICs(nics decide.NICs) string {
	switch {
	case nics.Host:
		return "the node's own"
	case len(nics.Pairs) > 0:
		return text.Count(len(nics.Pairs), "claim") + " for a GPU and its NIC"
	case nics.Claim != nil:
		return "claim " + nics.Claim.Name
	}
	return strings.Join(nics.Networks, ",")
}

func describeChannel(channel decide.Channel) string {
	switch {
	case channel.Domain != nil:
		return "a ComputeDomain for the job"
	case channel.Claim != nil:
		return "claim " + channel.Claim.Name
	}
	return "within the node only"
}

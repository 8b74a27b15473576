package check

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

func (c *checker) installers(_ context.Context, r *recorder) string {
	if r.addUnseen(c.Cluster.DaemonSets.Err, c.Cluster.Nodes.Err, c.Cluster.Pools.Err) {
		return ""
	}
	var healthy []string
	for _, u := range c.machinesInUse() {
		for _, name := range c.Table.StackOf(u.machine).DaemonSets {
			if name != c.Table.StackOf(u.machine).Installer.Name || c.needsInstaller(u.machine) {
				healthy = append(healthy, c.checkDaemonSet(r, u.machine, name)...)
			}
		}
	}
	if len(c.machinesInUse()) == 0 {
		return nothingToCheck
	}
	if slices.Sort(healthy); len(healthy) == 0 {
		return "the pods need no DaemonSet, since their plugin is their own, delivered or installed by GKE"
	}
	return "every pod of " + firstFew(slices.Compact(healthy)) + " is ready"
}

// needsInstaller goes by the workload's pods for a machine, or else by minimalPod on each of its node pools.
func (c *checker) needsInstaller(m *machineconfig.Machine) bool {
	pods := list.Filter(c.pods, func(p *preview.Pod) bool { return p.Machine == m.Name && facts.Mode(p.Stack).IsStack() })
	groups := list.Filter(c.groups, func(g *nodeGroup) bool { return g.machine == m })
	switch {
	case c.Table.StackOf(m).Plugin.NeedsInstaller:
		return true
	case len(pods) > 0:
		return slices.ContainsFunc(pods, func(p *preview.Pod) bool { return p.Plugin == string(decide.PluginOnNode) && !p.ManagedInstaller })
	case len(groups) > 0:
		return slices.ContainsFunc(groups, func(g *nodeGroup) bool { return c.minimalPodNeedsInstaller(g.nodes[0].Name, m) })
	}
	return c.minimalPodNeedsInstaller("", m)
}

// minimalPodNeedsInstaller is false where minimalPod has its plugin delivered, or installed by GKE.
func (c *checker) minimalPodNeedsInstaller(node string, m *machineconfig.Machine) bool {
	var plan decide.Plan
	// The plugin is chosen before the Networks, which may be missing.
	_ = decide.Decide(&plan, minimalPod(node, m), c.Table, &c.Cluster.ClusterFacts, &finding.List{})
	return plan.Plugin.Value.Source != decide.PluginDelivered && !plan.ManagedInstaller
}

// checkDaemonSet checks one of the DaemonSets that a machine needs, and describes those that do its job.
func (c *checker) checkDaemonSet(r *recorder, m *machineconfig.Machine, name string) (described []string) {
	stack := c.Table.StackOf(m)
	isInstaller := name == stack.Installer.Name
	var found []inject.DaemonSet
	for i, ds := range c.Cluster.ClusterFacts.DaemonSets {
		// An installer that admission does not follow still installs.
		tag, installs := ds.PluginTag(c.Table, m)
		if !facts.FulfillsDaemonSet(ds, name, c.Table, m) && (!isInstaller || !installs) {
			continue
		}
		status := c.Cluster.DaemonSets.Items[i].Status
		found, described = append(found, ds), append(described, ds.Name)
		if isInstaller && tag != "" {
			described[len(described)-1] += " (" + tag + ")"
		}
		if status.NumberReady < status.DesiredNumberScheduled {
			r.fail("DaemonSetNotReady", "DaemonSet %s has %d of %d pods ready", ds, status.NumberReady, status.DesiredNumberScheduled).
				fix("unless nodes have just come, see `kubectl -n %s describe daemonset %s` and its pods' logs", ds.Namespace, ds.Name)
		}
		selected := 0
		for _, g := range c.groups {
			selected += len(g.namesWhere(func(n *corev1.Node) bool { return ds.RunsOn(selectableNode(n)) }))
		}
		if wanted := int(status.DesiredNumberScheduled); wanted < selected {
			r.fail("DaemonSetTaintsUntolerated", "DaemonSet %s selects %s and wants pods on %d", ds, text.Count(selected, "GPU node"), wanted).
				fix("unless nodes have just come, let it tolerate their taints")
		}
		if isInstaller && !slices.Contains(c.Table.InstallerNamespaces, ds.Namespace) {
			r.warn("InstallerNamespaceIgnored", "DaemonSet %s is outside the namespaces whose installers are followed", ds).
				fix("add %s to installerNamespaces in the machine table", ds.Namespace)
		}
	}
	if len(found) == 0 {
		r.fail("DaemonSetMissing", "no DaemonSet %s runs on %s nodes", name, m.Name).fix("%s", installCommand(stack, name))
		return nil
	}
	for _, g := range c.groups {
		if g.machine != m || (isInstaller && g.minimalWiring.ManagedInstaller) {
			continue
		}
		if left := g.namesWhere(func(n *corev1.Node) bool {
			return !slices.ContainsFunc(found, func(ds inject.DaemonSet) bool { return ds.RunsOn(selectableNode(n)) })
		}); len(left) > 0 {
			r.fail("DaemonSetMissesNodes", "DaemonSet %s leaves out %s (%s)", found[0], g, firstFew(left)).
				fix("widen its node selector or affinity, unless GPUDirect is not meant to run there")
		} else if isInstaller && slices.Contains(c.Table.InstallerNamespaces, found[0].Namespace) {
			for _, warning := range findingsOfTopics(g.minimalWiring, finding.TopicRelease) {
				r.addFinding("a pod on "+g.String(), warning, false)
			}
		}
	}
	return described
}

func installCommand(stack *machineconfig.Stack, name string) string {
	var ways []string
	if value := facts.ChartValue(name); value != "" {
		ways = append(ways, "upgrade the chart with --set "+value)
	}
	if manifest, known := stack.Manifests[name]; known {
		command := "kubectl apply -f " + manifest + " (on Autopilot, the file whose name ends in -autopilot.yaml)"
		if stack.RoCE && name == stack.Installer.Name {
			command += ", which affects every GPU pod on its nodes, so first narrow its affinity to the node pools that need it"
		}
		ways = append(ways, command)
	}
	return cmp.Or(strings.Join(ways, ", or "), "install it")
}

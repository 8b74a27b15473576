package check

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// gpuPod is a pod that runs on GPUs of a GPUDirect machine.
type gpuPod struct {
	*corev1.Pod
	facts *facts.Pod
	group *nodeGroup
	decide.Demand
}

func (p gpuPod) String() string { return p.Namespace + "/" + p.Name }

func (c *checker) runningPods(ctx context.Context, r *recorder) []gpuPod {
	if c.running == nil {
		c.running = &live.Listing[gpuPod]{}
		groups := map[string]*nodeGroup{}
		for _, g := range c.groups {
			for _, node := range g.nodes {
				groups[node.Name] = g
			}
		}
		if len(groups) > 0 {
			pods := live.List(ctx, c.Cluster, &corev1.PodList{}, func(whole *corev1.Pod) bool {
				if group := groups[whole.Spec.NodeName]; group != nil {
					c.addRunning(ctx, whole, group)
				}
				return false
			}, client.MatchingFields{"status.phase": string(corev1.PodRunning)})
			c.running.Err = cmp.Or(pods.Err, c.running.Err)
		}
	}
	r.addUnseen(c.Cluster.Nodes.Err, c.running.Err)
	return c.running.Items
}

// addRunning keeps a pod that has GPUs. It reads a namespace's claims only for one that has any.
func (c *checker) addRunning(ctx context.Context, whole *corev1.Pod, group *nodeGroup) {
	var cluster inject.Cluster
	pod, err := facts.PodOf(whole)
	if err == nil && len(pod.Spec.ResourceClaims) > 0 {
		cluster, err = c.Cluster.Facts(ctx, whole.Namespace)
	}
	c.running.Err = cmp.Or(c.running.Err, err)
	if demand := decide.DemandOf(pod, &cluster); demand.GPUs > 0 {
		if demand.All {
			demand.GPUs = int64(group.machine.GPUs)
		}
		c.running.Items = append(c.running.Items, gpuPod{new(*whole), pod, group, demand})
	}
}

// unwired only warns: a job on one node needs no GPUDirect, and one team's pods should not fail another's CI.
func (c *checker) unwired(ctx context.Context, r *recorder) string {
	lacking := map[string][]string{}
	var loadsTuner []string
	whole := 0
	for _, pod := range c.runningPods(ctx, r) {
		missing := c.missingWiring(pod)
		if pod.GPUs == int64(pod.group.machine.GPUs) && !optsOutOfStack(pod) {
			if whole++; missing != "" {
				lacking[missing] = append(lacking[missing], pod.String())
			}
		} else if missing != "" && pod.GPUs > 1 && c.hasGIB(pod.group) && !setsAny(pod.Pod, "NCCL_TUNER_CONFIG_PATH", "NCCL_TUNER_PLUGIN") {
			loadsTuner = append(loadsTuner, pod.String())
		}
	}
	for _, missing := range list.SortedKeys(lacking) {
		r.warn("UnwiredPods", "%s on whole nodes with %s, so any traffic between nodes is plain TCP: %s", text.Count(len(lacking[missing]), "pod"), missing, firstFew(lacking[missing])).
			fix("annotate the pod template with %s: auto, or with schedule if one node is all that it needs", v1alpha1.InjectKey)
	}
	if len(loadsTuner) > 0 {
		r.warn("UnexpectedTuner", "%s without RDMA on nodes that have gIB, whose tuner NCCL loads unasked and can fail on: %s", text.Count(len(loadsTuner), "multi-GPU pod"), firstFew(loadsTuner)).
			fix("limit the installer to the node pools that need it")
	}
	if whole == 0 {
		return "no pod runs on a whole GPUDirect node"
	}
	return text.Count(whole, "pod") + " on whole GPUDirect nodes, and none is unwired"
}

// optsOutOfStack reports whether a pod has said that it wants no stack.
func optsOutOfStack(pod gpuPod) bool {
	mode, _, _ := facts.OwnMode(pod.facts)
	return mode == facts.Off || mode == facts.Schedule || facts.Recorded(pod.Annotations, "stack") == string(facts.Schedule)
}

// missingWiring returns the first essential that a pod is without, however it was wired, or "".
func (c *checker) missingWiring(pod gpuPod) string {
	m := pod.group.machine
	interfaces, _ := facts.Interfaces(pod.facts) // An annotation that does not parse gives no NICs.
	if !pod.Spec.HostNetwork && len(interfaces) <= m.NICs && (!pod.group.usesDRANET() || !pod.MayClaimNICs) {
		return "no GPU NICs"
	}
	needed, daemons := c.Table.StackOf(m).Daemon, facts.Daemons(pod.facts, c.Table)
	switch {
	case needed == nil:
	case len(daemons) == 0:
		return "no " + needed.Name
	case !daemons[0].IsPrivileged() && !metav1.HasAnnotation(pod.ObjectMeta, facts.DevicesAnnotationPrefix+daemons[0].Name):
		return "no devices.gke.io annotation in the daemon's exact name"
	}
	return ""
}

func (c *checker) hasGIB(g *nodeGroup) bool {
	return c.Table.StackOf(g.machine).RoCE && slices.ContainsFunc(c.Cluster.ClusterFacts.DaemonSets, func(ds facts.DaemonSet) bool {
		_, installs := ds.PluginTag(c.Table, g.machine)
		return installs && ds.RunsOn(selectableNode(g.nodes[0]))
	})
}

func setsAny(pod *corev1.Pod, variables ...string) bool {
	return slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(e corev1.EnvVar) bool { return slices.Contains(variables, e.Name) })
	})
}

// releases finds pods from before a change of plugin.
func (c *checker) releases(ctx context.Context, r *recorder) string {
	if r.addUnseen(c.Cluster.DaemonSets.Err) {
		return ""
	}
	type change struct{ from, to string }
	var changes []change
	stale, firstOfJob := map[change][]string{}, map[[2]string]gpuPod{}
	for _, pod := range c.runningPods(ctx, r) {
		release := pod.Labels[v1alpha1.WiredForLabel]
		if release == "" {
			continue
		}
		if now := (change{release, pod.group.minimalWiring.Release}); now.to != "" && now.to != now.from && !facts.BringsPlugin(pod.facts, c.Table) {
			if stale[now] = append(stale[now], pod.String()); len(stale[now]) == 1 {
				changes = append(changes, now)
			}
		}
		job := [2]string{pod.Namespace, inject.JobOf(pod)}
		if first, ok := firstOfJob[job]; !ok && job[1] != "" {
			firstOfJob[job] = pod
		} else if ok && first.group.machine == pod.group.machine && first.Labels[v1alpha1.WiredForLabel] != release {
			r.warn("JobReleasesDiffer", "the job of pod %s has pods wired for %s and for %s", first, first.Labels[v1alpha1.WiredForLabel], release).
				fix("restart the whole job, so that its ranks agree")
		}
	}
	for _, change := range changes {
		r.warn("StaleRelease", "%s wired for plugin %s, where new pods get %s: %s", text.Count(len(stale[change]), "running pod"), change.from, change.to, firstFew(stale[change])).
			fix("restart them when you can, unless they pin that release on purpose")
	}
	return "no running pod was wired for another plugin than new pods get"
}

package explain

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// podGroup is the pods of one template that were wired alike.
type podGroup struct {
	// template is nil if the workload has none.
	template *preview.Pod
	// pod is the first of them.
	pod   *facts.Pod
	gpus  int64
	count int
}

func (e *explainer) groupPods(pods []corev1.Pod) (groups []*podGroup, _ error) {
	type key struct {
		template *preview.Pod
		wiring   string
	}
	byKey, roles := map[key]*podGroup{}, list.Map(e.source.Pods, (*preview.Pod).Role)
	var cluster facts.Cluster
	if len(e.source.Pods) > 0 {
		cluster = e.source.Pods[0].Facts
	}
	for i := range pods {
		pod, err := facts.PodOf(&pods[i])
		if err != nil {
			return nil, err
		}
		mode, _, _ := facts.OwnMode(pod)
		values := recordedValues(pod, e.Options.Table)
		k := key{wiring: strings.Join(list.Map(recordedNames, func(name string) string { return values[name] }), " ") + string(mode)}
		gpus := decide.DemandOf(pod, &cluster).GPUs
		if gpus > 0 {
			k.wiring += " with GPUs"
		}
		best := -1
		for j, t := range e.source.Pods {
			if score := matchScore(&pods[i], gpus, t, roles[j]); score > best {
				best, k.template = score, t
			}
		}
		if byKey[k] == nil {
			byKey[k] = &podGroup{template: k.template, pod: pod, gpus: gpus}
			groups = append(groups, byKey[k])
		}
		byKey[k].count++
	}
	return groups, nil
}

// matchScore rates how surely a pod comes from a template. No field says, but most operators label a pod with its role.
func matchScore(pod *corev1.Pod, gpus int64, t *preview.Pod, role string) (score int) {
	hasRole := role == "leader" && pod.Labels["leaderworkerset.sigs.k8s.io/worker-index"] == "0"
	for _, value := range pod.Labels {
		hasRole = hasRole || (role != "" && strings.EqualFold(value, role))
	}
	for _, holds := range []bool{
		gpus == t.GPUs,
		facts.HasLabels(pod.Labels, t.Written.Labels) && facts.HasLabels(pod.Annotations, t.Written.Annotations),
		hasRole,
		list.All(t.Written.Spec.Containers, func(c corev1.Container) bool {
			return slices.ContainsFunc(pod.Spec.Containers, func(has corev1.Container) bool { return has.Name == c.Name })
		}),
		role != "leader",
	} {
		if score *= 2; holds {
			score++
		}
	}
	return score
}

// recordedNames are those of the choices that can be read off a pod.
var recordedNames = []string{"stack", "machine", "pool", "nics", "plugin", "release", "daemon"}

// recordedValues returns none for a pod that has no record.
func recordedValues(pod *facts.Pod, table *machineconfig.Table) map[string]string {
	values, annotations := map[string]string{}, facts.Meta(pod).Annotations
	if !facts.HasWiringRecord(annotations) {
		return values
	}
	for _, name := range []string{"stack", "machine", "pool", "plugin", "release"} {
		values[name] = facts.Recorded(annotations, name)
	}
	if !facts.Mode(values["stack"]).IsStack() {
		return values
	}
	if m, err := table.Machine(values["machine"]); err == nil && values["plugin"] == "" && values["stack"] != string(facts.NICs) {
		if values["plugin"] = "node"; facts.BringsPlugin(pod, table) || table.StackOf(m).Installer.Name == "" {
			values["plugin"] = "pod"
		}
		if slices.ContainsFunc(pod.Spec.InitContainers, func(c facts.ContainerSpec) bool { return c.Name == decide.DeliveryContainer }) {
			values["plugin"] = string(decide.PluginDelivered)
		}
	}
	interfaces, _ := facts.Interfaces(pod)
	interfaces = list.Filter(interfaces, func(i facts.Interface) bool { return i.Network != facts.PodInterface.Network })
	values["nics"] = strings.Join(list.Map(interfaces, func(i facts.Interface) string { return i.Network }), ",")
	if claim := facts.Recorded(annotations, "claim"); claim != "" {
		values["nics"] = "claim " + claim
	} else if pod.Spec.HostNetwork {
		values["nics"] = "the node's own"
	}
	for _, daemon := range facts.Daemons(pod, table) {
		_, tag := facts.SplitImage(daemon.Image)
		values["daemon"] = strings.TrimSpace(daemon.Name + " " + tag)
	}
	return values
}

package inject_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

const (
	admitted = "labels: {kueue.x-k8s.io/podset: workers}"
	onMega   = "nodeSelector: {" + accelerator + ": nvidia-h100-mega-80gb}"
)

var admitting = inject.Cluster{Admitting: true}

// https://github.com/kubernetes-sigs/kueue/issues/4571
func TestAQueuedPodsPlacementIsCheckedAndLeftAlone(t *testing.T) {
	const gates = ", schedulingGates: [{name: kueue.x-k8s.io/topology}]"
	for _, g := range []given{{metadata: admitted}, {metadata: "labels: {kueue.x-k8s.io/queue-name: q}"}} {
		g.annotations += "~/machine-type: a3-mega"
		g.cluster, g.spec = admitting, onMega+gates
		w := g.wire(t)
		assert.Equal(t, map[string]string{accelerator: "nvidia-h100-mega-80gb"}, w.Spec.NodeSelector)
		assert.Equal(t, []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/topology"}}, w.Spec.SchedulingGates)
		assert.Len(t, w.Spec.InitContainers, 1)
		assert.Empty(t, w.Notices)

		g.spec = "nodeSelector: {" + accelerator + ": nvidia-l4}"
		g.refused(t, "rules out its nodes")

		g.spec = ""
		assert.Empty(t, g.wire(t).Spec.NodeSelector)
		assert.Contains(t, g.wire(t).warned(), "left to Kueue, which may choose another machine")
		g.cluster = inject.Cluster{}
		assert.Contains(t, g.wire(t).Spec.NodeSelector, accelerator, "a manifest gets the selector, which Kueue then sees")
	}
}

// https://github.com/kubernetes-sigs/kueue/pull/12405
func TestAQueuedPodRequestsWhatKueueCounted(t *testing.T) {
	g := given{mode: "tcpxo", metadata: admitted, spec: onMega, cluster: admitting, main: "resources: {requests: {cpu: 10, memory: 1Gi, nvidia.com/gpu: 8}}"}
	var before corev1.Pod
	require.NoError(t, json.Unmarshal(g.json(t), &before))
	w := g.wire(t)
	assert.Equal(t, resourcehelper.PodRequests(&before, resourcehelper.PodResourcesOptions{}), resourcehelper.PodRequests(&w.Pod, resourcehelper.PodResourcesOptions{}))
	assert.Empty(t, w.Notices)

	g.annotations = "~/sidecar-requests: cpu=500m, ~/sidecar-limits: 'cpu=1,memory=2Gi'"
	assert.Contains(t, g.wire(t).warned(), "tcpxo-daemon requests cpu=500m,memory=2Gi in each pod, which Kueue has not counted")
}

// shape is what Kueue hashes into a pod's role. A replacement pod with another hash stays gated.
func shape(spec corev1.PodSpec) string {
	var text strings.Builder
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for _, c := range list {
			fmt.Fprint(&text, c.Resources.Requests, c.Ports)
		}
		text.WriteString("|")
	}
	for _, t := range spec.Tolerations {
		fmt.Fprint(&text, t.Key, " ", t.Operator, " ", t.Effect, "|")
	}
	fmt.Fprint(&text, spec.NodeSelector, spec.Affinity, len(spec.ResourceClaims), spec.Resources, spec.TopologySpreadConstraints)
	return text.String()
}

// https://github.com/kubernetes-sigs/kueue/pull/13382
func TestAPodGroupKeepsItsRoleHash(t *testing.T) {
	// Written out, so that a release that changes it has to say so.
	const want = "map[] []|map[] []|nvidia.com/gpu Exists NoSchedule|map[] nil 0 nil []"
	for rank, tag := range []string{":v1.0.8-1", ":v1.0.15", ":v2.0.0"} {
		g := withInstallers(installer(tcpxoPlugin + tag))
		g.cluster.Admitting = true
		g.metadata = fmt.Sprintf("name: w-%d, labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/pod-group-name: g}", rank)
		g.annotations = "kueue.x-k8s.io/role-hash: abc"
		w := g.wire(t)
		assert.Equal(t, want, shape(w.Spec))
		assert.Equal(t, "abc", w.Annotations["kueue.x-k8s.io/role-hash"])
	}
}

// https://github.com/skypilot-org/skypilot/issues/3837
func TestAnEmptyFlexStartPoolIsNoReasonToRefuseAndAddsNoResources(t *testing.T) {
	pool := highPool("flex", "r-a", ready, func(p *v1alpha1.GPUPool) { p.Spec.Capacity = v1alpha1.CapacityQueued })
	w := given{mode: "auto", metadata: "labels: {kueue.x-k8s.io/queue-name: q}", cluster: withPools(inject.Cluster{Complete: true}, pool)}.wire(t)
	assert.Equal(t, "tcpx", w.Stack)
	assert.Len(t, w.main().Resources.Limits, 1)
	assert.Empty(t, w.sidecar().Resources)
}

func TestAQueuedPodThatNothingHoldsToItsNodes(t *testing.T) {
	plain := given{annotations: "~/machine-type: g2-standard-96", metadata: admitted, cluster: admitting}
	assert.Contains(t, plain.wire(t).warned(), "which may choose another machine")

	pooled := given{mode: "auto", metadata: admitted, spec: "nodeSelector: {" + accelerator + ": nvidia-h100-80gb}", cluster: withPools(admitting, highPool("a", "r-a", onSpot))}
	assert.Contains(t, pooled.wire(t).warned(), "wired for GPUPool a and its placement is left to Kueue")
	pooled.spec = "nodeSelector: {" + nodePool + ": gpudirect-a}"
	assert.Empty(t, pooled.wire(t).Notices)
}

func TestAPodThatAwaitsItsFlavorIsWiredForNoMachineThatItMayNotGet(t *testing.T) {
	const h100, h200, class = "nvidia-h100-mega-80gb", "nvidia-h200-141gb", "cloud.google.com/compute-class"
	flavor := func(name string, labels ...string) facts.Flavor {
		return facts.Flavor{Name: name, NodeLabels: map[string]string{labels[0]: labels[1]}}
	}
	mega, ultra, l4 := flavor("mega", accelerator, h100), flavor("ultra", accelerator, h200), flavor("l4", accelerator, "nvidia-l4")
	for name, c := range map[string]struct {
		mode, table      string
		flavors          []facts.Flavor
		selects          map[string]string
		warning, refusal string
	}{
		"the flavor settles what is open":     {mode: "auto", flavors: []facts.Flavor{ultra}, selects: map[string]string{accelerator: h200}},
		"the flavor beats a default":          {mode: "auto", table: "defaultMachine: a3-mega", flavors: []facts.Flavor{ultra}, selects: map[string]string{accelerator: h200}},
		"a default that one flavor allows":    {mode: "auto", table: "defaultMachine: a3-mega", flavors: []facts.Flavor{ultra, mega}, selects: map[string]string{accelerator: h100}, warning: "will not run if Kueue gives it ultra"},
		"a stack that one flavor allows":      {mode: "tcpxo", flavors: []facts.Flavor{l4, mega}, selects: map[string]string{accelerator: h100}, warning: "will not run if Kueue gives it l4"},
		"a queue that cannot be read":         {mode: "tcpxo", selects: map[string]string{accelerator: h100}, warning: "may choose another machine"},
		"a flavor with a class":               {mode: "tcpxo", flavors: []facts.Flavor{flavor("c", class, "mega")}, selects: map[string]string{class: "mega"}},
		"scheduling only, which any will do":  {mode: "schedule", flavors: []facts.Flavor{mega, ultra}},
		"flavors that are wired differently":  {mode: "auto", flavors: []facts.Flavor{mega, ultra}, refusal: "yet to choose among the flavors mega, ultra"},
		"no flavor under which it could work": {mode: "tcpxo", flavors: []facts.Flavor{ultra}, refusal: "none of its queue's flavors (ultra)"},
	} {
		t.Run(name, func(t *testing.T) {
			g := given{mode: c.mode, table: c.table, annotations: "kueue.x-k8s.io/pod-suspending-parent: statefulset", cluster: inject.Cluster{Admitting: true, Flavors: c.flavors}}
			if c.refusal != "" {
				g.refused(t, c.refusal)
				return
			}
			w := g.wire(t)
			assert.Equal(t, c.selects, w.Spec.NodeSelector)
			assert.Contains(t, w.warned(), c.warning)
			assert.Equal(t, c.warning != "", strings.Contains(w.warned(), "Kueue"))
		})
	}
}

// The keys are those that Kueue 0.19 puts in a LeaderWorkerSet's templates.
func TestAQueuedLeaderWorkerSetsGroupIsWiredAlikeForItsFlavor(t *testing.T) {
	pod := func(statefulSet, labels string) given {
		return given{
			mode: "auto", annotations: "kueue.x-k8s.io/pod-suspending-parent: leaderworkerset.x-k8s.io/leaderworkerset",
			metadata: "labels: {kueue.x-k8s.io/queue-name: q, leaderworkerset.sigs.k8s.io/name: serve, " + labels + "}, " +
				"ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: " + statefulSet + ", uid: " + statefulSet + ", controller: true}]",
			spec: "schedulingGates: [{name: kueue.x-k8s.io/admission}]",
		}
	}
	mega := facts.Flavor{Name: "mega", NodeLabels: map[string]string{accelerator: "nvidia-h100-mega-80gb"}}
	ultra := facts.Flavor{Name: "ultra", NodeLabels: map[string]string{accelerator: "nvidia-h200-141gb"}}
	leader, worker := pod("serve", "apps.kubernetes.io/pod-index: '0'"), pod("serve-0", "leaderworkerset.sigs.k8s.io/group-index: '0'")

	leader.cluster = inject.Cluster{Admitting: true, Flavors: []facts.Flavor{ultra}}
	w := leader.wire(t)
	assert.Equal(t, "rdma", w.Stack)
	assert.Equal(t, ultra.NodeLabels, w.Spec.NodeSelector)
	assert.Equal(t, []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/admission"}}, w.Spec.SchedulingGates)
	assert.Empty(t, w.Notices)

	worker.cluster = inject.Cluster{Admitting: true, Flavors: []facts.Flavor{mega, ultra}}
	worker.refused(t, "yet to choose among the flavors mega, ultra")
	following := worker.after(t, leader, worker.cluster).wire(t)
	assert.Equal(t, w.Spec, following.Spec)
	assert.Equal(t, inject.JobOf(&w.Pod), inject.JobOf(&following.Pod))
	assert.Contains(t, following.warned(), "will not run if Kueue gives it mega", "Kueue reads the template, which lacks our selector")
}

func TestAClaimOfOursIsWarnedOfWhereKueueSeesIt(t *testing.T) {
	const parent = "kueue.x-k8s.io/pod-suspending-parent: "
	for _, c := range []struct {
		given
		isSeen bool
	}{
		{given{metadata: "labels: {kueue.x-k8s.io/queue-name: q}"}, true},
		{given{annotations: parent + "deployment, "}, true},
		{given{annotations: parent + "statefulset, "}, false},
		{given{metadata: admitted}, false},
		{given{}, false},
	} {
		c.annotations, c.cluster = c.annotations+"~/machine-type: a4, ~/dranet: 'true'", admitting
		assert.Equal(t, c.isSeen, strings.Contains(c.wire(t).warned(), "claims mrdma.google.com, and from 0.18 Kueue"), c.given)
	}
}

package inject_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

const (
	nodePool = "cloud.google.com/gke-nodepool"
	zone     = "topology.kubernetes.io/zone"
	spot     = "cloud.google.com/gke-spot"
)

// highPool is an A3 High pool that is not ready.
func highPool(name, inZone string, edits ...func(*v1alpha1.GPUPool)) *v1alpha1.GPUPool {
	pool := &v1alpha1.GPUPool{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.GPUPoolSpec{MachineType: "a3-high", Zone: inZone},
		Status: v1alpha1.GPUPoolStatus{ObservedGeneration: 1, Wiring: &v1alpha1.Wiring{
			InstanceType: "a3-highgpu-8g", GPUs: 8, Networks: []string{name + "1", name + "2", name + "3", name + "4"},
			NodeSelector: map[string]string{nodePool: "gpudirect-" + name, zone: inZone},
		}},
	}
	for _, edit := range edits {
		edit(pool)
	}
	return pool
}

func withPools(cluster inject.Cluster, pools ...*v1alpha1.GPUPool) inject.Cluster {
	cluster.Pools = pools
	return cluster
}

func onSpot(p *v1alpha1.GPUPool) { p.Status.Wiring.NodeSelector[spot] = "true" }

func ready(p *v1alpha1.GPUPool) {
	p.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ReadyCondition, Status: metav1.ConditionTrue}}
}

func TestAPodIsWiredToItsPoolAndGatedUntilThatIsReady(t *testing.T) {
	tainted := func(p *v1alpha1.GPUPool) {
		p.Status.Wiring.Tolerations = []corev1.Toleration{{Key: "team", Operator: "Equal", Value: "a", Effect: "NoSchedule"}}
	}
	g := given{mode: "auto", spec: "schedulingGates: [{name: other}]", cluster: withPools(inject.Cluster{}, highPool("a", "r-a", tainted))}
	w := g.wire(t)
	assert.Equal(t, "eth0=default eth1=a1 eth2=a2 eth3=a3 eth4=a4", w.nics(t))
	assert.Equal(t, map[string]string{accelerator: "nvidia-h100-80gb", nodePool: "gpudirect-a", zone: "r-a"}, w.Spec.NodeSelector)
	assert.Contains(t, w.Spec.Tolerations, g.cluster.Pools[0].Status.Wiring.Tolerations[0])
	assert.Equal(t, []corev1.PodSchedulingGate{{Name: "other"}, {Name: "gpudirect.dev/provisioning"}}, w.Spec.SchedulingGates)
	assert.Equal(t, "a", w.Labels[v1alpha1.WaitingForLabel])
	assert.Contains(t, w.Annotations[record], ",pool=a")

	ready(g.cluster.Pools[0])
	open := g.wire(t)
	assert.Len(t, open.Spec.SchedulingGates, 1)
	assert.NotContains(t, open.Labels, v1alpha1.WaitingForLabel)
	assert.Equal(t, w.Annotations, open.Annotations, "readiness changes nothing else")
}

func TestAPodWithNodeNameIsNeverGated(t *testing.T) {
	cluster := withPools(nodes("n a3-highgpu-8g nvidia-h100-80gb gpudirect-a", highNode), highPool("a", "r-a"))
	cluster.Nodes[0].Labels[zone] = "r-a"
	w := given{mode: "auto", spec: "nodeName: 'n'", cluster: cluster}.wire(t)
	assert.Equal(t, "a", w.Pool.Name)
	assert.Empty(t, w.Spec.SchedulingGates)
	assert.Nil(t, given{mode: "auto", spec: "nodeName: high-0", cluster: cluster}.wire(t).Pool)
}

func TestChoosingThePool(t *testing.T) {
	forTeam := func(p *v1alpha1.GPUPool) {
		p.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "a"}}
	}
	deleted := func(p *v1alpha1.GPUPool) { p.DeletionTimestamp = new(metav1.Now()) }
	cluster := withPools(inject.Cluster{},
		highPool("a", "r-a", ready), highPool("b", "r-b"), highPool("cheap", "r-b", onSpot), highPool("gone", "r-a", deleted), highPool("team", "r-a", forTeam))
	for name, tt := range map[string]struct {
		given
		want string
	}{
		"by name":                            {given{annotations: "~/pool: ' B '"}, "b"},
		"by zone":                            {given{spec: "nodeSelector: {" + zone + ": r-a, kubernetes.io/os: linux}"}, "a"},
		"by capacity":                        {given{spec: "nodeSelector: {" + spot + ": 'true'}"}, "cheap"},
		"by refusing a capacity":             {given{spec: "nodeSelector: {" + zone + ": r-b}, " + affinity(expression(spot, "DoesNotExist", ""))}, "b"},
		"by its node pool":                   {given{spec: "nodeSelector: {" + nodePool + ": gpudirect-b}"}, "b"},
		"by its Networks":                    {given{annotations: "~/networks: 'b[1-4]'"}, "b"},
		"by name, with a label unknown here": {given{annotations: "~/pool: a", spec: "nodeSelector: {cloud.google.com/machine-family: a3}"}, "a"},
		"none in another zone":               {given{spec: "nodeSelector: {" + zone + ": r-c}"}, ""},
		"none for another node pool":         {given{spec: "nodeSelector: {" + nodePool + ": mine}"}, ""},
		"none for other Networks":            {given{annotations: ownNICs("eth1=vpc1")}, ""},
		"none for a label that it may lack":  {given{spec: "nodeSelector: {cloud.google.com/gke-boot-disk: pd-ssd}"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			tt.mode, tt.cluster = "tcpx", cluster
			got := ""
			if w := tt.wire(t); w.Pool != nil {
				got = w.Pool.Name
			}
			assert.Equal(t, tt.want, got)
		})
	}

	refused := func(g given, want string) {
		t.Helper()
		g.mode, g.cluster = "auto", cluster
		g.refused(t, want)
	}
	refused(given{annotations: "~/pool: chep"}, `did you mean "cheap"?`)
	refused(given{annotations: "~/pool: team"}, "leaves this namespace out")
	refused(given{spec: "nodeSelector: {" + nodePool + ": gpudirect-team}"}, "leaves this namespace out")
	refused(given{spec: "nodeSelector: {" + nodePool + ": gpudirect-gone}"}, "is being deleted")
	refused(given{annotations: "~/pool: a, ~/machine-type: a4"}, "has a3-highgpu-8g nodes")
	refused(given{annotations: "~/pool: a", spec: "nodeSelector: {" + spot + ": 'true'}"}, "rules out its nodes")
	refused(given{annotations: "~/pool: a, ~/networks: 'vpc[1-4]'"}, "names other Networks")
	refused(given{annotations: "~/pool: a", gpus: 9}, "its nodes have 8 GPUs")
}

func TestPoolsAndNodesNarrowTheMachineTogether(t *testing.T) {
	g := given{mode: "auto", cluster: withPools(nodes(megaNode), highPool("a", "r-a"))}
	g.refused(t, "a3-highgpu-8g, a3-megagpu-8g, which are wired differently")
	g.table = "defaultMachine: a3-mega"
	assert.Nil(t, g.wire(t).Pool)
}

func TestALauncherTakesItsVariablesFromAPoolAndDoesNotWaitForIt(t *testing.T) {
	w := given{mode: "env", annotations: "~/pool: a", main: "resources: {}", cluster: withPools(inject.Cluster{}, highPool("a", "r-a"))}.wire(t)
	assert.Contains(t, env(w.main()), "NCCL_GPUDIRECTTCPX_SOCKET_IFNAME")
	assert.Nil(t, w.Pool)
	assert.Empty(t, w.Spec.SchedulingGates)
}

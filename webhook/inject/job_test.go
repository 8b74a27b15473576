package inject_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

const ofAJob = "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: u, controller: true}]"

// after returns the pod in a cluster that has changed since an earlier pod of its job was wired.
func (g given) after(t *testing.T, first given, cluster inject.Cluster) given {
	t.Helper()
	choice := first.wire(t).JobChoice
	require.NotNil(t, choice)
	g.cluster = cluster
	g.cluster.JobChoices = []v1alpha1.JobChoice{*choice}
	return g
}

func TestAJobKeepsItsWiringWhateverArrivesInTheCluster(t *testing.T) {
	first := given{mode: "auto", metadata: ofAJob, cluster: nodes(highNode)}
	want := first.wire(t)
	mega := nodes("m a3-megagpu-8g nvidia-h100-mega-80gb mega")
	for name, cluster := range map[string]inject.Cluster{
		"a GPUPool":             withPools(nodes(highNode), highPool("a", "r-a")),
		"a GPUPool, just made":  withPools(nodes(highNode), highPool("a", "r-a", func(p *v1alpha1.GPUPool) { p.Status = v1alpha1.GPUPoolStatus{} })),
		"another machine alone": mega,
	} {
		t.Run(name, func(t *testing.T) {
			later := first.after(t, first, cluster).wire(t)
			assert.Equal(t, want.Pod, later.Pod)
			assert.Nil(t, later.JobChoice, "there is nothing new to record")
		})
	}
}

func TestAJobKeepsItsPoolWhenAnotherArrives(t *testing.T) {
	first := given{mode: "tcpx", metadata: ofAJob, cluster: withPools(inject.Cluster{}, highPool("b", "r-b"))}
	later := first.after(t, first, withPools(inject.Cluster{}, highPool("a", "r-a"), highPool("b", "r-b", ready))).wire(t)
	assert.Equal(t, []string{"b1", "b2", "b3", "b4"}, later.Networks)
	assert.Empty(t, later.Spec.SchedulingGates)
}

func TestAJobWhoseFirstChoiceIsLostIsToldToRestart(t *testing.T) {
	onPool := given{mode: "tcpx", metadata: ofAJob, cluster: withPools(inject.Cluster{}, highPool("a", "r-a"))}
	for name, edit := range map[string]func(*v1alpha1.GPUPool){
		"replaced by another": func(p *v1alpha1.GPUPool) { p.Name = "b" },
		"being deleted":       func(p *v1alpha1.GPUPool) { p.DeletionTimestamp = new(metav1.Now()) },
		"no longer valid":     func(p *v1alpha1.GPUPool) { p.Status.Wiring = nil },
		"on other Networks":   func(p *v1alpha1.GPUPool) { p.Status.Wiring.Networks[0] = "other" },
		"closed to the tenant": func(p *v1alpha1.GPUPool) {
			p.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"a": "b"}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onPool.after(t, onPool, withPools(inject.Cluster{}, highPool("a", "r-a", edit))).refused(t, "GPUPool a", "restart the job")
		})
	}
	plain := given{mode: "tcpx", metadata: ofAJob}
	plain.after(t, plain, inject.Cluster{Complete: true}).refused(t, "Network vpc1", "restart the job")

	early := given{mode: "tcpx", metadata: ofAJob, spec: "nodeSelector: {" + nodePool + ": gpudirect-a}"}
	early.after(t, early, withPools(inject.Cluster{}, highPool("a", "r-a"))).refused(t, "before GPUPool a", "restart the job")
}

func TestAJobWithNoGPUNICsMovesOnWhenItsPoolIsGone(t *testing.T) {
	first := given{mode: "schedule", annotations: "~/machine-type: a3-high", metadata: ofAJob, cluster: withPools(inject.Cluster{}, highPool("a", "r-a"))}
	assert.Nil(t, first.after(t, first, inject.Cluster{}).wire(t).Pool)
}

func TestAnotherTemplateFollowsTheJobUnlessItSaysOtherwise(t *testing.T) {
	master := given{mode: "tcpx", metadata: ofAJob, cluster: withPools(inject.Cluster{}, highPool("b", "r-b"))}
	both := withPools(inject.Cluster{}, highPool("a", "r-a"), highPool("b", "r-b"))
	worker := func(g given) wired {
		g.metadata = ofAJob
		return g.after(t, master, both).wire(t)
	}

	follower := worker(given{mode: "auto", spec: "nodeSelector: {kubernetes.io/os: linux}"})
	assert.Equal(t, "b", follower.Pool.Name)

	for _, own := range []given{{annotations: "~/pool: a"}, {mode: "tcpx", spec: "nodeSelector: {" + zone + ": r-a}"}} {
		w := worker(own)
		assert.Equal(t, "a", w.JobChoice.Pool)
		assert.Contains(t, w.warned(), "other pods of its job have b1 to b4")
	}

	other := worker(given{mode: "tcpxo"})
	assert.Equal(t, "a3-megagpu-8g", other.JobChoice.Machine)
	assert.NotContains(t, other.warned(), "other pods of its job")
}

func TestALauncherTakesItsWorkersMachine(t *testing.T) {
	workers := given{annotations: "~/machine-type: a4", metadata: ofAJob}
	launcher := given{mode: "env", metadata: ofAJob, main: "resources: {}"}
	assert.Equal(t, "a4-highgpu-8g", launcher.after(t, workers, inject.Cluster{}).wire(t).Machine)
}

func TestAPodThatWorksAloneRecordsNoChoice(t *testing.T) {
	assert.Nil(t, given{mode: "tcpx"}.wire(t).JobChoice)
}

func TestAPoolWithNoStatusIsRuledOutByItsSpec(t *testing.T) {
	cluster := withPools(inject.Cluster{}, highPool("a", "r-a", func(p *v1alpha1.GPUPool) { p.Status = v1alpha1.GPUPoolStatus{} }))
	for _, elsewhere := range []string{zone + ": r-b", nodePool + ": mine"} {
		assert.Nil(t, given{mode: "tcpx", spec: "nodeSelector: {" + elsewhere + "}", cluster: cluster}.wire(t).Pool)
	}
	given{annotations: "~/pool: a", cluster: cluster}.refused(t, "only just been created")
}

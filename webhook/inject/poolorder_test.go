package inject_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

func madeOn(day int) func(*v1alpha1.GPUPool) {
	return func(p *v1alpha1.GPUPool) { p.CreationTimestamp = metav1.Date(2026, 1, day, 0, 0, 0, 0, time.UTC) }
}

func preferred(p *v1alpha1.GPUPool) { p.Spec.Priority = 1 }

func isCordoned(p *v1alpha1.GPUPool) { p.Spec.Cordoned = true }

func isDeleted(p *v1alpha1.GPUPool) { p.DeletionTimestamp = new(metav1.Now()) }

func inState(state string) func(*v1alpha1.GPUPool) {
	return func(p *v1alpha1.GPUPool) {
		p.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ReadyCondition, Status: metav1.ConditionFalse, Reason: state}}
	}
}

func ofL4(p *v1alpha1.GPUPool) {
	p.Spec.MachineType, p.Status.Wiring.InstanceType, p.Status.Wiring.Networks = "g2-standard-96", "g2-standard-96", nil
}

func TestWhichOfTwoPoolsANewJobGets(t *testing.T) {
	type edits = []func(*v1alpha1.GPUPool)
	for name, tt := range map[string]struct {
		old, young edits
		want       string
	}{
		"the older":                               {nil, edits{ready}, "old"},
		"the higher priority":                     {edits{ready}, edits{preferred}, "a-young"},
		"the one that is not cordoned":            {edits{preferred, isCordoned}, nil, "a-young"},
		"the one that can be built":               {edits{preferred, inState(v1alpha1.StatePrerequisiteUnmet)}, nil, "a-young"},
		"one that lacks only quota":               {edits{inState(v1alpha1.StateQuotaExceeded)}, edits{ready}, "old"},
		"the one that can be read":                {edits{func(p *v1alpha1.GPUPool) { p.Unreadable = "a number" }}, nil, "a-young"},
		"the older, while the other is brand new": {nil, edits{func(p *v1alpha1.GPUPool) { p.Status = v1alpha1.GPUPoolStatus{} }}, "old"},
		"the older, over one still in a file":     {nil, edits{func(p *v1alpha1.GPUPool) { p.CreationTimestamp = metav1.Time{} }}, "old"},
		"another machine, by priority":            {nil, edits{ofL4, preferred}, "a-young"},
	} {
		cluster := withPools(inject.Cluster{}, highPool("a-young", "r-a", append(edits{madeOn(2)}, tt.young...)...), highPool("old", "r-b", append(edits{madeOn(1)}, tt.old...)...))
		assert.Equal(t, tt.want, given{mode: "auto", cluster: cluster}.wire(t).Pool.Name, name)
	}
	given{mode: "auto", cluster: withPools(inject.Cluster{}, highPool("a", "r-a"), highPool("b", "r-a", ofL4))}.refused(t, "a, b, whose machines differ", "a higher priority")
}

func TestAPodThatAsksForAPoolThatIsClosed(t *testing.T) {
	cluster := withPools(inject.Cluster{}, highPool("far", "r-a", inState(v1alpha1.StatePrerequisiteUnmet)), highPool("shut", "r-a", isCordoned, ready))
	assert.NotEmpty(t, given{annotations: "~/pool: far", cluster: cluster}.wire(t).Spec.SchedulingGates)
	given{annotations: "~/pool: shut", cluster: cluster}.refused(t, "is cordoned and takes no new jobs")
	given{mode: "auto", spec: "nodeSelector: {" + nodePool + ": gpudirect-shut}", cluster: cluster}.refused(t, "is cordoned")
}

func TestAJobKeepsItsPoolUnlessThatHasMoved(t *testing.T) {
	g := given{mode: "auto", metadata: "labels: {jobset.sigs.k8s.io/jobset-name: train}", cluster: withPools(inject.Cluster{}, highPool("a", "r-a"))}
	raw := g.json(t)
	first, err := g.try(t, raw)
	require.NoError(t, err)
	g.cluster = withPools(inject.Cluster{JobChoices: []v1alpha1.JobChoice{*first.JobChoice}}, highPool("a", "r-a", isCordoned), highPool("b", "r-a", preferred))
	assert.Equal(t, "a", g.wire(t).Pool.Name)
	g.cluster.Pools[0] = highPool("a", "r-b")
	g.refused(t, "GPUPool a, which is in another zone by now")
}

func TestAPodIsToldOfThePoolThatItPassesBy(t *testing.T) {
	for why, edit := range map[string]func(*v1alpha1.GPUPool){
		"is cordoned": isCordoned, "is being deleted": isDeleted, "cannot be built (NameTaken)": inState(v1alpha1.StateNameTaken),
	} {
		g := given{mode: "tcpx", cluster: withPools(inject.Cluster{}, highPool("a", "r-a", edit))}
		assert.Contains(t, g.wire(t).warned(), "GPUPool a would fit the pod, but "+why)
		g.cluster.Complete = true
		g.refused(t, `Network "vpc1" does not exist`, "GPUPool a would fit the pod, but "+why)
		g.cluster = withPools(nodes(highNode), g.cluster.Pools...)
		assert.NotContains(t, g.wire(t).warned(), "GPUPool", "it has other nodes")
	}
	g := given{mode: "tcpx", spec: "nodeSelector: {rack: '7'}", cluster: withPools(inject.Cluster{}, highPool("a", "r-a"))}
	assert.Contains(t, g.wire(t).warned(), "not known to have a label that the pod selects")
}

func TestAPoolsLabelsAreForeseenUntilItsNodePoolTells(t *testing.T) {
	pool := highPool("a", "r-a")
	pool.Spec.Capacity, pool.Spec.Reservation, pool.Spec.Nodes.Labels = v1alpha1.CapacityReservation, "r/reservationBlocks/b", map[string]string{"team": "x"}
	selecting := func(labels string) *v1alpha1.GPUPool {
		return given{mode: "tcpx", spec: "nodeSelector: {" + labels + "}", cluster: withPools(inject.Cluster{}, pool)}.wire(t).Pool
	}
	const guides = "cloud.google.com/reservation-affinity: specific, cloud.google.com/reservation-blocks: b"
	assert.NotNil(t, selecting(guides+", team: x"))
	assert.Nil(t, selecting("team: z"))
	// The last release made this one, and its admin has labelled it since.
	pool.Status.NodePool = &v1alpha1.NodePoolStatus{Labels: map[string]string{"team": "z"}}
	assert.Nil(t, selecting(guides))
	assert.NotNil(t, selecting("team: z"))
}

func TestAPoolThatIsBeingDeletedKeepsItsNetworksToItself(t *testing.T) {
	cluster := withPools(nodes("n a3-highgpu-8g nvidia-h100-80gb gpudirect-a"), highPool("a", "r-a", isDeleted))
	cluster.Complete, cluster.Networks = true, cluster.Pools[0].Status.Wiring.Networks
	cluster.Nodes[0].Networks = cluster.Networks
	for _, name := range cluster.Networks {
		cluster.DeviceNetworks = append(cluster.DeviceNetworks, inject.DeviceNetwork{Name: name})
	}
	given{mode: "tcpx", cluster: cluster}.refused(t, "GPUPool a would fit the pod, but is being deleted")
}

package provision

import (
	"testing"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/emulator"
)

const diskKey = "projects/p/locations/us-central1/keyRings/r/cryptoKeys/k"

func TestTheNodesSettingsReachTheNodePool(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("high", `machineType: a3-high, minNodes: 1, nodes: {compactPlacement: true, secureBoot: true, version: "1.34", localSSDs: {raw: true},
			bootDisk: {type: pd-ssd, sizeGB: 500, kmsKey: `+diskKey+`}, labels: {team: a}, resourceLabels: {cost-centre: "7"}}`)
		built := w.nodePool(pool)
		assert.Equal(w, containerpb.NodePool_PlacementPolicy_COMPACT, built.PlacementPolicy.GetType())
		assert.Equal(w, []int32{1, 1, 500, 16}, []int32{built.InitialNodeCount, built.Autoscaling.TotalMinNodeCount, built.Config.DiskSizeGb, built.Config.LocalNvmeSsdBlockConfig.GetLocalSsdCount()})
		assert.Equal(w, []string{"1.34", "pd-ssd", diskKey, "7", "a"},
			[]string{built.Version, built.Config.DiskType, built.Config.BootDiskKmsKey, built.Config.ResourceLabels["cost-centre"], pool.Status.NodePool.Labels["team"]})
		assert.True(w, built.Config.ShieldedInstanceConfig.GetEnableSecureBoot())

		w.cloud.With(func(state *emulator.State) { state.Policies["near"] = &computepb.ResourcePolicy{Name: new("near")} })
		built = w.nodePool(w.built("l4", l4Pool+", nodes: {placementPolicy: near, localSSDs: {count: 1}}"))
		assert.Equal(w, "near", built.PlacementPolicy.GetPolicyName())
		assert.EqualValues(w, 1, built.Config.EphemeralStorageLocalSsdConfig.GetLocalSsdCount())
	})
}

func TestTheClustersSettingsFillInWhatTheSpecLeavesOpen(t *testing.T) {
	const account = "nodes@example-project.iam.gserviceaccount.com"
	secure := &containerpb.ShieldedInstanceConfig{EnableSecureBoot: true}
	withDefaults := func(c *containerpb.Cluster) {
		c.Autoscaling = &containerpb.ClusterAutoscaling{AutoprovisioningNodePoolDefaults: &containerpb.AutoprovisioningNodePoolDefaults{
			BootDiskKmsKey: diskKey, ShieldedInstanceConfig: secure, ServiceAccount: account,
		}}
	}
	for name, tt := range map[string]struct {
		cluster      func(*containerpb.Cluster)
		spec         string
		key, account string
		secureBoot   bool
	}{
		"it has none":                        {func(*containerpb.Cluster) {}, "", "", "default", false},
		"its defaults for auto-provisioning": {withDefaults, "", diskKey, account, true},
		"the spec wins":                      {withDefaults, ", serviceAccount: a@b, nodes: {secureBoot: false}", diskKey, "a@b", false},
		"Compute Engine's account is in use": {func(c *containerpb.Cluster) { withDefaults(c); c.NodePools[0].Config.ServiceAccount = "default" }, "", diskKey, "default", true},
		"all its node pools agree": {func(c *containerpb.Cluster) {
			c.NodePools[0].Config.BootDiskKmsKey, c.NodePools[0].Config.ShieldedInstanceConfig = diskKey, secure
		}, "", diskKey, "default", true},
		"its node pools differ": {func(c *containerpb.Cluster) {
			c.NodePools = append(c.NodePools, &containerpb.NodePool{Config: &containerpb.NodeConfig{BootDiskKmsKey: diskKey, ShieldedInstanceConfig: secure}})
		}, "", "", "default", false},
	} {
		runInWorld(t, name, func(w *world) {
			w.cloud.With(func(state *emulator.State) { tt.cluster(state.Cluster) })
			pool := w.built("l4", l4Pool+tt.spec)
			config := w.nodePool(pool).Config
			assert.Equal(w, []any{tt.key, tt.account, tt.secureBoot}, []any{config.BootDiskKmsKey, config.ServiceAccount, config.ShieldedInstanceConfig.GetEnableSecureBoot()})

			w.cloud.With(func(state *emulator.State) { state.Cluster.Autoscaling = nil })
			w.step()
			assert.Contains(w, w.state(pool), "True Ready", "a later change of the cluster's settings breaks nothing")
		})
	}
}

func TestAnAdminsHarmlessEditIsNeitherWrongNorUndone(t *testing.T) {
	for name, edit := range map[string]func(*containerpb.NodePool){
		"a further zone": func(p *containerpb.NodePool) { p.Locations = []string{"us-central1-b", "us-central1-a"} },
		"a minimum":      func(p *containerpb.NodePool) { p.Autoscaling.TotalMinNodeCount = 1 },
		"a minimum for each zone": func(p *containerpb.NodePool) {
			p.Autoscaling = &containerpb.NodePoolAutoscaling{Enabled: true, MinNodeCount: 1, MaxNodeCount: 2}
		},
		"a label":           func(p *containerpb.NodePool) { p.Config.Labels = map[string]string{"team": "b"} },
		"our taint removed": func(p *containerpb.NodePool) { p.Config.Taints = nil },
		"a soft taint": func(p *containerpb.NodePool) {
			p.Config.Taints = append(p.Config.Taints, &containerpb.NodeTaint{Key: "dear", Effect: containerpb.NodeTaint_PREFER_NO_SCHEDULE})
		},
	} {
		runInWorld(t, name, func(w *world) {
			pool := w.built("l4", l4Pool+", taints: [{key: team, value: a, effect: NoSchedule}]")
			edited, operations := w.nodePool(pool, edit), started(w.cloud.Calls())
			w.restart()
			w.step()
			assert.Contains(w, w.state(pool), "True Ready")
			assert.Equal(w, operations, started(w.cloud.Calls()))

			w.edit(pool, "maxNodes: 5")
			w.awaitState(pool, "True Resizing")
			w.awaitReady(pool)
			after := w.nodePool(pool)
			minimum, maximum := boundsOf(after)
			assert.Equal(w, []int32{edited.Autoscaling.MinNodeCount, max(edited.Autoscaling.MinNodeCount, edited.Autoscaling.TotalMinNodeCount), 5}, []int32{after.Autoscaling.MinNodeCount, minimum, maximum})
			after.Autoscaling = edited.Autoscaling
			assert.True(w, proto.Equal(edited, after))
		})
	}
}

func TestAnEditThatKeepsPodsOffIsNamed(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("l4", l4Pool)
		w.nodePool(pool, func(p *containerpb.NodePool) {
			p.Config.Taints = []*containerpb.NodeTaint{{Key: "repair", Value: "yes", Effect: containerpb.NodeTaint_NO_EXECUTE}}
		})
		w.awaitState(pool, "False NodesTainted", "the taint repair=yes:NoExecute", "remove it")
		assert.False(w, pool.IsBlocked(), "its pods wait for it")
		w.nodePool(pool, func(p *containerpb.NodePool) { p.Config.Taints, p.Locations = nil, []string{"us-central1-b"} })
		w.awaitState(pool, "False WrongShape", `its zone is "us-central1-b"`)
	})
}

func TestTheMinimumIsWhoeversSpokeLast(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("l4", l4Pool+", minNodes: 1, maxNodes: 8")
		becomes := func(minimum, maximum int32) {
			w.Helper()
			w.step()
			w.awaitReady(pool)
			a := w.nodePool(pool).Autoscaling
			require.Equal(w, []int32{minimum, maximum}, []int32{a.TotalMinNodeCount, a.TotalMaxNodeCount})
		}
		w.nodePool(pool, func(p *containerpb.NodePool) {
			p.Autoscaling.TotalMinNodeCount, p.Autoscaling.TotalMaxNodeCount = 4, 100
		})
		becomes(4, 8)
		w.edit(pool, "maxNodes: 3")
		becomes(3, 3)
		w.edit(pool, "minNodes: 2")
		becomes(2, 3)
		w.edit(pool, "minNodes: 0")
		becomes(0, 3)
	})
}

func TestA4XMaxHasAFixedSize(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("max", "machineType: a4x-max, capacity: Reservation, reservation: r, maxNodes: 9")
		assert.Nil(w, w.nodePool(pool).Autoscaling)
		assert.EqualValues(w, 9, w.nodePool(pool).InitialNodeCount)
		w.edit(pool, "maxNodes: 18")
		w.awaitState(pool, "True Resizing")
		time.Sleep(time.Second)
		w.awaitReady(pool)
		assert.EqualValues(w, 18, w.nodePool(pool).InitialNodeCount)
		assert.Equal(w, 1, started(w.cloud.Calls())["container.nodePools.setSize nodePools/gpudirect-max"])
	})
}

func TestAPoolThatRunsIsSparedByTheRulesOnWhatIsSold(t *testing.T) {
	inWorld(t, func(w *world) {
		const spec = "machineType: a4, dranet: true"
		pool := w.built("a4", spec+", capacity: Spot")
		w.nodePool(pool, func(p *containerpb.NodePool) { p.Config.Spot = false })
		w.delete(pool)
		// It comes with no status, as from a backup.
		pool = w.create("a4", spec)
		w.awaitReady(pool)
		assert.Equal(w, v1alpha1.CapacityOnDemand, pool.Spec.Capacity)
	})
}

func TestAMinimumThatIsRemovedWhileTheNodePoolIsCreatedDoesNotStay(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.create("l4", l4Pool+", minNodes: 2")
		w.awaitState(pool, "False CreatingNodePool")
		w.edit(pool, "minNodes: 0")
		w.awaitReady(pool)
		assert.Zero(w, w.nodePool(pool).Autoscaling.TotalMinNodeCount)
	})
}

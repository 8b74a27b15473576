package provision

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/emulator"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/plan"
)

// The emulator has its own list of what is sold, so the two can disagree.
func TestGKETakesEveryNodePoolThatWeAskFor(t *testing.T) {
	inWorld(t, func(w *world) {
		asked := 0
		for _, m := range w.pools.Table.SortedMachines() {
			for _, instanceType := range m.InstanceTypes {
				for _, capacity := range []string{"OnDemand", "Spot", "FlexStart", "Queued", "Reservation, reservation: r"} {
					spec := fmt.Sprintf("machineType: %q, capacity: %s", strings.Replace(instanceType, "*", "standard-8", 1), capacity)
					if len(m.NodePool.GPUChoices) > 0 {
						spec += ", gpusPerNode: 1"
					}
					pool, err := plan.New(w.newPool(fmt.Sprint("p", asked), spec), w.pools.Table)
					if err != nil {
						continue
					}
					site := plan.ClusterPool{Pool: pool, Cluster: clusterID}
					if policy := site.Policy(); policy != nil {
						require.NoError(w, w.pools.cloud.Create(w.ctx, policy))
					}
					time.Sleep(time.Second)
					err = w.pools.cloud.CreateNodePool(w.ctx, site.NodePool(nil, nil))
					assert.Equal(w, err == nil, pool.CheckCapacity() == nil, "%s: %v", spec, err)
					asked++
				}
			}
		}
		assert.Greater(w, asked, 200)
	})
}

func TestWhatEachKindOfPoolIsBuiltOf(t *testing.T) {
	inWorld(t, func(w *world) {
		const reserved = ", capacity: Reservation, reservation: r"
		pools := map[string]*containerpb.NodePool{}
		var promised []string
		for _, kind := range []struct {
			name, spec string
			// nics is the node pool's, each as the MTU of its VPC, with an R for RoCE.
			nics string
		}{
			{"mega", "maxNodes: 3000, serviceAccount: nodes@example-project.iam.gserviceaccount.com", strings.Repeat("8244 ", 8)},
			{"high", "machineType: a3-highgpu-8g, capacity: Spot, addressRange: 10.200.0.0/22", strings.Repeat("8244 ", 4)},
			{"edge", "machineType: a3-edgegpu-8g-nolssd, taints: [{key: team, value: a, effect: NoSchedule}]", strings.Repeat("8244 ", 4)},
			{"queued", "machineType: a3-high, capacity: Queued", strings.Repeat("8244 ", 4)},
			{"ultra", "machineType: a3-ultra, capacity: FlexStart", "8896 " + strings.Repeat("8896R ", 8)},
			{"a4", "machineType: a4, zone: us-central1-b, capacity: Reservation, reservation: projects/p/reservations/r/reservationBlocks/b", "8896 " + strings.Repeat("8896R ", 8)},
			{"a4x", "machineType: a4x" + reserved, "8896 " + strings.Repeat("8896R ", 4)},
			{"dranet", "machineType: a4, capacity: Spot, dranet: true", ""},
			{"max", "machineType: a4x-max" + reserved, ""},
			{"l4", "machineType: g2-standard-24", ""},
			{"t4", "machineType: n1-standard-8, gpusPerNode: 2", ""},
		} {
			pool := w.create(kind.name, "provisioning: Eager, "+kind.spec)
			for !strings.HasPrefix(w.state(pool), "True") {
				time.Sleep(min(w.pass(pool), time.Second))
				w.readyNetworks()
				require.False(w, pool.IsBlocked(), w.state(pool))
			}
			promised = append(promised, w.planned(pool)...)
			built := w.nodePool(pool)
			pools[kind.name] = built
			var nics strings.Builder
			w.cloud.With(func(state *emulator.State) {
				for _, nic := range built.GetNetworkConfig().GetAdditionalNodeNetworkConfigs() {
					vpc := state.VPCs[nic.Network]
					fmt.Fprint(&nics, vpc.GetMtu(), map[bool]string{true: "R ", false: " "}[strings.HasSuffix(vpc.GetNetworkProfile(), built.Locations[0]+"-vpc-roce")])
				}
			})
			assert.Equal(w, kind.nics, nics.String(), kind.name)
			assert.Equal(w, kind.name == "max", built.InitialNodeCount+built.Autoscaling.GetTotalMinNodeCount() > 0, kind.name)
			assert.True(w, built.Config.GetGvnic().GetEnabled(), kind.name)
			assert.Nil(w, built.Config.FastSocket, kind.name)
			assert.Equal(w, containerpb.GPUDriverInstallationConfig_LATEST, built.Config.Accelerators[0].GetGpuDriverInstallationConfig().GetGpuDriverVersion())
			assert.Equal(w, containerpb.WorkloadMetadataConfig_GKE_METADATA, built.Config.GetWorkloadMetadataConfig().GetMode())
		}
		assert.ElementsMatch(w, promised, w.inventory())
		assert.Equal(w, "auto", pools["dranet"].NetworkConfig.AcceleratorNetworkProfile)
		assert.EqualValues(w, 4096, pools["max"].Config.LinuxNodeConfig.Hugepages.GetHugepageSize2M())
		assert.True(w, pools["queued"].GetQueuedProvisioning().GetEnabled())
		assert.Nil(w, pools["edge"].Config.EphemeralStorageLocalSsdConfig)
		assert.EqualValues(w, []int32{0, 1}, []int32{pools["a4"].UpgradeSettings.MaxSurge, pools["a4"].UpgradeSettings.MaxUnavailable})
		assert.Equal(w, map[string]string{
			"cloud.google.com/reservation-affinity": "specific", "cloud.google.com/reservation-project": "p",
			"cloud.google.com/reservation-name": "r", "cloud.google.com/reservation-blocks": "b",
		}, pools["a4"].Config.Labels)
		mega := pools["mega"]
		assert.EqualValues(w, 3000, mega.Autoscaling.TotalMaxNodeCount)
		assert.Equal(w, "nodes@example-project.iam.gserviceaccount.com", mega.Config.ServiceAccount)
		w.cloud.With(func(state *emulator.State) {
			assert.Equal(w, 19, netip.MustParsePrefix(state.Subnets[mega.NetworkConfig.AdditionalNodeNetworkConfigs[0].Subnetwork].GetIpCidrRange()).Bits())
			ranges := []netip.Prefix{netip.MustParsePrefix(state.Cluster.ClusterIpv4Cidr), netip.MustParsePrefix(state.Cluster.ServicesIpv4Cidr)}
			for name, subnet := range state.Subnets {
				cidr := netip.MustParsePrefix(subnet.GetIpCidrRange())
				assert.False(w, slices.ContainsFunc(ranges, cidr.Overlaps), "%s (%s) overlaps one of %s", name, cidr, ranges)
				ranges = append(ranges, cidr)
			}
		})
	})
}

func TestAZonalCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, emulator.New(emulator.Options{Zonal: true}))
		w.pools.cloud.Location = "us-central1-a"
		assert.True(t, w.nodePool(w.built("queued", "machineType: a3-high, capacity: Queued")).GetQueuedProvisioning().GetEnabled())
	})
}

func TestAClusterThatCannotWorkGetsNothing(t *testing.T) {
	for _, tt := range []struct {
		spec   string
		change func(*containerpb.Cluster)
		want   string
	}{
		{"", func(c *containerpb.Cluster) { c.NetworkConfig.DatapathProvider = 0 }, "lacks Dataplane V2"},
		{"", func(c *containerpb.Cluster) { c.NetworkConfig.EnableMultiNetworking = false }, "lacks multi-networking; an update of the cluster may"},
		{"", func(c *containerpb.Cluster) { c.IpAllocationPolicy.UseIpAliases = false }, "not VPC-native"},
		{"", func(c *containerpb.Cluster) { c.IpAllocationPolicy.StackType = containerpb.StackType_IPV4_IPV6 }, "dual-stack"},
		{"", func(c *containerpb.Cluster) { c.Autopilot = &containerpb.Autopilot{Enabled: true} }, "on Autopilot"},
		{"", func(c *containerpb.Cluster) { c.NetworkConfig.Network = "projects/host/global/networks/shared" }, "Shared VPC"},
		{"machineType: a3-high", func(c *containerpb.Cluster) { c.CurrentMasterVersion = "1.34.1-gke.2037000" }, "upgrade the cluster to 1.34.5-gke.1153000"},
		{"zone: europe-west4-a", nil, "outside the cluster's region"},
		{"machineType: a4, capacity: Spot, zone: us-central1-c", nil, "no RoCE network profile"},
		{"addressRange: 10.4.0.0/16", nil, "overlaps 10.4.0.0/14 of the cluster's pods"},
		{"machineType: a3-meg", nil, `InvalidSpec: spec.machineType: no machine "a3-meg"`},
		{"machineType: a4", nil, "InvalidSpec: a4-highgpu-8g is not sold as OnDemand; set spec.capacity to one of Spot, FlexStart, Queued, Reservation"},
		{"machineType: a3-high, networks: [a, b, c, d]", nil, "NetworkMissing: Network a does not exist"},
	} {
		// A lazy pool must say so too, and at its first pass, or it would take pods.
		for _, provisioning := range []string{"Eager", "Lazy"} {
			runInWorld(t, provisioning+" "+tt.want, func(w *world) {
				if tt.change != nil {
					w.cloud.With(func(state *emulator.State) { tt.change(state.Cluster) })
				}
				pool := w.create("p", "provisioning: "+provisioning+", deletionPolicy: Delete, "+cmp.Or(tt.spec, "maxNodes: 1"))
				w.step()
				require.Contains(w, w.state(pool), tt.want)
				assert.True(w, pool.IsBlocked())
				assert.Empty(w, started(w.cloud.Calls()))
				w.delete(pool)
				assert.Empty(w, w.inventory())
			})
		}
	}
}

func TestNamesakesAreNeverUsedChangedOrDeleted(t *testing.T) {
	const name = "gpudirect-fef3c8-a4x"
	for what, plant := range map[string]func(*world, *emulator.State){
		"Network a4x-rdma-2": func(w *world, _ *emulator.State) {
			w.add(&networkv1.Network{ObjectMeta: metav1.ObjectMeta{Name: "a4x-rdma-2"}, Spec: networkv1.NetworkSpec{Type: networkv1.L3NetworkType}})
		},
		"GKENetworkParamSet a4x-gvnic": func(w *world, _ *emulator.State) {
			w.add(&networkv1.GKENetworkParamSet{ObjectMeta: metav1.ObjectMeta{Name: "a4x-gvnic"}, Spec: networkv1.GKENetworkParamSetSpec{VPCSubnet: "default"}})
		},
		"subnet " + name + "-gvnic": func(_ *world, state *emulator.State) { state.AddVPC(name+"-gvnic", 8244, "10.99.0.0/24") },
		"workload policy " + name + "-policy": func(_ *world, state *emulator.State) {
			state.Policies[name+"-policy"] = &computepb.ResourcePolicy{Name: new(name + "-policy")}
		},
		"node pool gpudirect-a4x": func(_ *world, state *emulator.State) {
			state.Cluster.NodePools = append(state.Cluster.NodePools, &containerpb.NodePool{Name: "gpudirect-a4x", Status: containerpb.NodePool_RUNNING})
		},
	} {
		for _, provisioning := range []string{"Eager", "Lazy"} {
			runInWorld(t, provisioning+" "+what, func(w *world) {
				w.cloud.With(func(state *emulator.State) { plant(w, state) })
				theirs := w.inventory()
				pool := w.create("a4x", strings.Replace(a4xPool, "Eager", provisioning, 1))
				w.step()
				require.Contains(w, w.state(pool), "False NameTaken: "+what+" exists and lacks this pool's")
				assert.Empty(w, started(w.cloud.Calls()))
				w.delete(pool)
				assert.Equal(w, theirs, w.inventory())
			})
		}
	}
}

// https://github.com/GoogleCloudPlatform/container-engine-accelerators/issues/580
func TestWhatPodsDependOnMustKeepItsShape(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("high", highPool)
		nics := w.nodePool(pool, func(p *containerpb.NodePool) {
			p.NetworkConfig.AdditionalNodeNetworkConfigs = append(p.NetworkConfig.AdditionalNodeNetworkConfigs, &containerpb.AdditionalNodeNetworkConfig{Subnetwork: "surplus"})
		}).NetworkConfig.AdditionalNodeNetworkConfigs
		w.awaitState(pool, "False WrongShape", `number of additional NICs is "5", and should be "4"`)
		w.cloud.With(func(state *emulator.State) { state.VPCs[nics[3].Network].Mtu = new(int32(1460)) })
		w.awaitState(pool, "False WrongShape", `MTU is "1460", and should be "8244"`)
	})
}

func TestWhatGoesMissingIsMadeAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("mega", "")
		require.NoError(w, w.kube.Delete(w.ctx, &networkv1.Network{ObjectMeta: metav1.ObjectMeta{Name: "mega-gpu-3"}}))
		w.cloud.With(func(state *emulator.State) { clear(state.Firewalls) })
		w.step()
		w.awaitReady(pool)
		assert.Equal(w, w.planned(pool), w.inventory())
	})
}

func TestAPoolCanUseAnothersNetworks(t *testing.T) {
	inWorld(t, func(w *world) {
		const theirs = "machineType: a3-high, provisioning: Eager, deletionPolicy: Delete, networks: [nets-gpu-1, nets-gpu-2, nets-gpu-3, nets-gpu-4]"
		owner, user := w.create("nets", "machineType: a3-high, networksOnly: true, deletionPolicy: Delete, addressRange: 10.9.0.0/26"), w.create("user", theirs)
		w.awaitState(user, "False NetworkMissing", "set that pool's provisioning to Eager")
		w.edit(owner, "provisioning: Eager")
		w.awaitReady(user)
		assert.ElementsMatch(w, append(w.planned(owner), "node pool gpudirect-user"), w.inventory())

		// Each /28 holds eleven nodes.
		third := w.create("third", theirs+", maxNodes: 10")
		w.awaitState(third, "True AddressRangeTooSmall", "allow 12 nodes, and the subnets hold 11")
		assert.EqualValues(w, 11, third.Status.NodeLimit)
		w.delete(third)

		wrongMode := w.create("mode", "machineType: a4x, networksOnly: true, networks: [nets-gpu-1, nets-gpu-2, nets-gpu-3, nets-gpu-4, other]")
		w.awaitState(wrongMode, "False WrongShape", "needs RDMA")
		w.delete(wrongMode)

		require.NoError(w, w.kube.Delete(w.ctx, owner))
		w.awaitState(owner, "False InUse", "GPUPool user names this pool's Networks")
		w.delete(user)
		w.awaitState(owner, "gone")
		assert.Empty(w, w.inventory())
	})
}

func TestNetworksAreCountedBeforeTheyAreMade(t *testing.T) {
	inWorld(t, func(w *world) {
		var last *v1alpha1.GPUPool
		for i := range 6 {
			last = w.create(fmt.Sprint("a4-", i), "machineType: a4, capacity: Spot")
		}
		w.awaitState(last, "False TooManyNetworks", "has 45 Networks, this pool needs 9 more, and GKE allows 50", "spec.networks")
		assert.Nil(w, last.Status.Wiring)
		assert.Len(w, w.inventory(), 45)
	})
}

func TestTheLaterOfADRANETPoolAndOneWithNetworksIsWarned(t *testing.T) {
	const claims, devices = "machineType: a4, capacity: Spot, dranet: true", "machineType: a3-high"
	for earlier, later := range map[string]string{claims: devices, devices: claims} {
		runInWorld(t, later, func(w *world) {
			first := w.built("z-first", earlier)
			second := w.create("second", later)
			w.awaitState(second, "False WaitingForPods", "does not support both")
			w.edit(second, "provisioning: Eager")
			w.awaitState(second, "True MixedNetworking")
			assert.Contains(w, w.state(first), "True Ready")
		})
	}
}

func TestAReadyPoolCostsFourReadsEachResync(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("mega", "")
		first, version := len(w.cloud.Calls()), pool.ResourceVersion
		assert.Equal(w, 5*time.Minute, w.pass(pool))
		assert.ElementsMatch(w, []emulator.Call{
			{Method: "container.clusters.get"}, {Method: "compute.networks.list"}, {Method: "compute.subnetworks.list"}, {Method: "compute.firewalls.list"},
		}, w.cloud.Calls()[first:])
		w.refresh(pool)
		assert.Equal(w, version, pool.ResourceVersion, "and no write")
	})
}

func TestIndependentResourcesAreMadeSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// No operation ends within the test, so whatever has been started was started without waiting.
		w := newWorld(t, emulator.New(emulator.Options{OperationTime: time.Hour}))
		go w.pass(w.create("mega", "provisioning: Eager"))
		go w.pass(w.create("a4x", a4xPool))
		synctest.Wait()
		assert.Len(t, started(w.cloud.Calls()), 8+2+1, "ten VPCs and a policy")
		w.stop()
	})
}

func TestPlanListsThePermissionsThatAreUsed(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("a4x", a4xPool)
		w.delete(pool)
		// These two are checked on the way, and have no method.
		used := []string{"iam.serviceAccounts.actAs", "compute.networks.updatePolicy"}
		for _, call := range w.cloud.Calls() {
			if strings.HasPrefix(call.Method, "container.nodePools.") {
				call.Method = "container.clusters.update"
			}
			used = append(used, strings.Replace(call.Method, ".insert", ".create", 1))
		}
		slices.Sort(used)
		assert.Equal(w, slices.Compact(used), w.site(w.newPool("a4x", a4xPool)).Permissions())
	})
}

func TestWithoutTheNetworkAPI(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pools.hasNetworkAPI = false
		w.awaitState(w.create("mega", ""), "False PrerequisiteUnmet", "the cluster has no Network API")
		w.delete(w.built("l4", l4Pool))
	})
}

func TestTheNetworksOfGooglesWebhookAreUsedWhereTheyExist(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 4 {
			name := fmt.Sprint("vpc-", i+1)
			w.cloud.With(func(state *emulator.State) { state.AddVPC(name, 1460, fmt.Sprintf("10.48.%d.0/24", i)) })
			nic, theirs := plan.NIC{Network: name, Mode: networkv1.NetDevice}, &plan.Pool{}
			w.add(theirs.Network(nic), theirs.ParamSet(nic, plan.Attachment{VPC: name, Subnet: name}))
		}
		before := w.inventory()
		w.pools.Legacy, w.pools.Cloud = Legacy{MachineType: "a3-high", CreateNetworks: true, CreateNodePool: true, Zone: "us-central1-a"}, cloud.Config{ClusterID: clusterID}
		require.NoError(w, w.pools.declareLegacyPool(w.ctx))
		w.awaitState(&v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: "a3-high"}}, "True LowMTU", "vpc-1 (1460)")
		assert.ElementsMatch(w, append(before, "node pool gpudirect-a3-high"), w.inventory())
	})
}

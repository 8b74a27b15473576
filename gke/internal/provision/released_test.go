package provision

import (
	"encoding/json"
	"os"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/emulator"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
)

func readStored[T any](w *world, name string) (value T) {
	text, err := os.ReadFile("../../../hack/compat/stored/" + name)
	require.NoError(w, err)
	require.NoError(w, yaml.Unmarshal(text, &value))
	return value
}

func restore[M any, R interface {
	*M
	proto.Message
	cloud.Resource
}](w *world, into map[string]R, stored []json.RawMessage) {
	for _, text := range stored {
		resource := R(new(M))
		require.NoError(w, protojson.Unmarshal(text, resource))
		into[resource.GetName()] = resource
	}
}

// asTheLastReleaseLeftIt fills the world, and returns its pools.
func (w *world) asTheLastReleaseLeftIt() (pools []*v1alpha1.GPUPool) {
	stored := readStored[struct {
		VPCs, Subnets, Firewalls, Policies, NodePools []json.RawMessage
		Networks                                      []networkv1.Network
		ParamSets                                     []networkv1.GKENetworkParamSet
	}](w, "resources.yaml")
	w.cloud.With(func(state *emulator.State) {
		restore[computepb.Network](w, state.VPCs, stored.VPCs)
		restore[computepb.Subnetwork](w, state.Subnets, stored.Subnets)
		restore[computepb.Firewall](w, state.Firewalls, stored.Firewalls)
		restore[computepb.ResourcePolicy](w, state.Policies, stored.Policies)
		for _, text := range stored.NodePools {
			pool := &containerpb.NodePool{}
			require.NoError(w, protojson.Unmarshal(text, pool))
			state.Cluster.NodePools = append(state.Cluster.NodePools, pool)
		}
	})
	for i := range stored.Networks {
		w.add(&stored.Networks[i], &stored.ParamSets[i])
	}
	for _, name := range []string{"high", "a4x"} {
		pool := new(readStored[v1alpha1.GPUPool](w, "pool-"+name+".yaml"))
		status := pool.Status.DeepCopy()
		pool.ResourceVersion = ""
		w.add(pool)
		pool.Status = *status
		require.NoError(w, w.kube.Status().Update(w.ctx, pool))
		pools = append(pools, pool)
	}
	return pools
}

func TestAPoolThatTheLastReleaseBuiltIsTakenOverUnchanged(t *testing.T) {
	inWorld(t, func(w *world) {
		pools := w.asTheLastReleaseLeftIt()
		networks, sets := listOf(w, &networkv1.NetworkList{}), listOf(w, &networkv1.GKENetworkParamSetList{})
		w.step()
		w.step()
		for _, before := range pools {
			after := before.DeepCopy()
			assert.Equal(w, "True Ready: pods can be scheduled", w.state(after))
			assert.Equal(w, []any{before.Spec, before.Finalizers, before.Status.Wiring, before.Status.AddressRange, before.Status.NodeLimit},
				[]any{after.Spec, after.Finalizers, after.Status.Wiring, after.Status.AddressRange, after.Status.NodeLimit})
			assert.Contains(w, after.Status.Resources, v1alpha1.ResourceNodePool)
		}
		assert.Empty(w, started(w.cloud.Calls()))
		assert.Empty(w, w.events.with(""))
		assert.Equal(w, networks, listOf(w, &networkv1.NetworkList{}))
		assert.Equal(w, sets, listOf(w, &networkv1.GKENetworkParamSetList{}))
	})
}

func TestAPoolThatTheLastReleaseBuiltIsTornDownWithoutATakeover(t *testing.T) {
	inWorld(t, func(w *world) {
		pools := w.asTheLastReleaseLeftIt()
		w.fail("container.clusters.get", emulator.PermissionDenied("container.clusters.get"))
		require.NoError(w, w.kube.Delete(w.ctx, pools[0]))
		w.awaitState(pools[0], "False PermissionDenied")
		w.cloud.Intercept(nil)
		w.awaitState(pools[0], "gone")
		assert.Equal(w, w.planned(pools[1]), w.inventory())
	})
}

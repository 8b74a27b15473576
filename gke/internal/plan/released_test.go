package plan

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// built is what a resource is found by.
type built struct {
	Kind, Name, Description, Range string
	Labels                         map[string]string
}

func readStored[T any](t *testing.T, name string) (value T, text []byte) {
	t.Helper()
	text, err := os.ReadFile("../../../hack/compat/stored/" + name)
	require.NoError(t, err)
	require.NoError(t, yaml.UnmarshalStrict(text, &value))
	return value, text
}

func TestAStoredPoolSurvivesAnUpdateWhole(t *testing.T) {
	for _, name := range []string{"high", "a4x"} {
		pool, text := readStored[v1alpha1.GPUPool](t, "pool-"+name+".yaml")
		again, err := yaml.Marshal(pool.DeepCopy())
		require.NoError(t, err)
		assert.YAMLEq(t, string(text), string(again))
		assert.True(t, pool.IsReady(), name)
		assert.True(t, pool.IsDemanded(), name)
		assert.Equal(t, pool.Spec.DeletionPolicy == v1alpha1.DeletionPolicyDelete, slices.Contains(pool.Finalizers, v1alpha1.TeardownFinalizer), name)
	}
}

func TestWhatWasBuiltForAStoredPoolIsNamedAndRecognised(t *testing.T) {
	table, err := machineconfig.Load("")
	require.NoError(t, err)
	stored, _ := readStored[[]built](t, "built.yaml")
	var planned []built
	for _, name := range []string{"high", "a4x"} {
		pool, _ := readStored[v1alpha1.GPUPool](t, "pool-"+name+".yaml")
		p, err := New(&pool, table)
		require.NoError(t, err)
		assert.Equal(t, pool.Status.Wiring, p.Wiring())
		site := ClusterPool{p, cloud.ClusterID{Project: "example-project", Location: "us-central1", Name: "sandbox"}}
		planned = append(planned, toBuild(site, netip.MustParsePrefix(pool.Status.AddressRange))...)
		for _, b := range stored {
			assert.Equal(t, strings.Contains(b.Name, name), recognises(site, b), "whether %s owns %s %s", name, b.Kind, b.Name)
		}
	}
	for _, b := range stored {
		delete(b.Labels, "goog-gke-node-pool-provisioning-model") // GKE adds it.
	}
	assert.ElementsMatch(t, stored, planned)
}

func recognises(site ClusterPool, b built) bool {
	switch b.Kind {
	case "Network", "GKENetworkParamSet":
		return site.OwnsObject(&metav1.ObjectMeta{Labels: b.Labels})
	case "node pool":
		return site.OwnsNodePool(&containerpb.NodePool{Config: &containerpb.NodeConfig{ResourceLabels: b.Labels}})
	}
	return site.Owns(&computepb.Network{Description: &b.Description})
}

func toBuild(site ClusterPool, block netip.Prefix) (all []built) {
	var resources []cloud.Resource
	for _, vpc := range site.VPCs(block) {
		resources = append(append(resources, vpc.Network), vpc.Contents()...)
	}
	if policy := site.Policy(); policy != nil {
		resources = append(resources, policy)
	}
	for _, r := range resources {
		subnet, _ := r.(*computepb.Subnetwork)
		all = append(all, built{Kind: cloud.Kind(r), Name: r.GetName(), Description: r.GetDescription(), Range: subnet.GetIpCidrRange()})
	}
	for i, at := range site.Attachments() {
		network, set := site.Network(site.NICs[i]), site.ParamSet(site.NICs[i], at)
		all = append(all, built{Kind: "Network", Name: network.Name, Labels: network.Labels}, built{Kind: "GKENetworkParamSet", Name: set.Name, Labels: set.Labels})
	}
	nodePool := site.NodePool(site.Attachments(), nil)
	return append(all, built{Kind: "node pool", Name: nodePool.GetName(), Labels: nodePool.GetConfig().GetResourceLabels()})
}

package inject_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

func TestWiringAStoredPodAgainChangesNothing(t *testing.T) {
	stored := func(name string) []byte {
		text, err := os.ReadFile("../../hack/compat/stored/" + name)
		require.NoError(t, err)
		data, err := yaml.YAMLToJSON(text)
		require.NoError(t, err)
		return data
	}
	var pool v1alpha1.GPUPool
	require.NoError(t, yaml.Unmarshal(stored("pool-high.yaml"), &pool))
	pool.Status.Conditions = nil // The pod was gated, so the pool was not ready.
	result, err := given{cluster: inject.Cluster{
		Complete: true, Admitting: true, Namespace: "team", NamespaceLabels: map[string]string{"team": "a"},
		Networks: pool.Status.Wiring.Networks, Pools: []*v1alpha1.GPUPool{&pool},
	}}.try(t, stored("pod.yaml"))
	require.NoError(t, err)
	assert.Equal(t, &pool, result.Pool)
	assert.Empty(t, result.Patch)
}

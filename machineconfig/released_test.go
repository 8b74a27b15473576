package machineconfig_test

import (
	"encoding/json"
	"os"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/machineconfig"
)

func TestAStoredTableMeansWhatItDid(t *testing.T) {
	table, err := machineconfig.Load("../hack/compat/stored/table.yaml")
	require.NoError(t, err)
	today, err := json.Marshal(table)
	require.NoError(t, err)
	effect, err := os.ReadFile("../hack/compat/stored/table-effect.yaml")
	require.NoError(t, err)
	effect, err = yaml.YAMLToJSON(effect)
	require.NoError(t, err)

	// The built-in table may grow, so the test is that the old effect has nothing left to change.
	got, err := jsonpatch.MergePatch(today, today) // This drops the nulls, which a merge patch cannot write.
	require.NoError(t, err)
	want, err := jsonpatch.MergePatch(got, effect)
	require.NoError(t, err)
	difference, err := jsonpatch.CreateMergePatch(got, want)
	require.NoError(t, err)
	assert.Equal(t, "{}", string(difference), "these values are lost")
}

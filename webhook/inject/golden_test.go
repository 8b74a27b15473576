package inject_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/machineconfig"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// Each golden file is a pod that names a machine and requests all its GPUs, after wiring.
func TestGoldenPodForEachMachine(t *testing.T) {
	table, err := machineconfig.Load("")
	require.NoError(t, err)
	for _, m := range table.SortedMachines() {
		t.Run(m.Name, func(t *testing.T) {
			w := given{annotations: "~/machine-type: " + m.Name, gpus: m.GPUs}.wire(t)
			pod, err := yaml.JSONToYAML(w.raw)
			require.NoError(t, err)
			var got strings.Builder
			for _, warning := range w.Warnings {
				got.WriteString("# Warning: " + warning + "\n")
			}
			got.Write(pod)

			path := filepath.Join("testdata", m.Name+".yaml")
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(got.String()), 0o644))
			}
			want, err := os.ReadFile(path)
			require.NoError(t, err, "run `make generate`")
			assert.Equal(t, string(want), got.String(), "if the change is meant, run `make generate`")
		})
	}
	files, err := filepath.Glob("testdata/*.yaml")
	require.NoError(t, err)
	assert.Len(t, files, len(table.Machines), "remove the files of machines that are gone")
}

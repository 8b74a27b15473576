package compat

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gpudirect/gpudirect/hack/internal/source"
)

func TestReleasedMetrics(t *testing.T) {
	packages, err := source.Packages(os.DirFS(root))
	require.NoError(t, err)
	var lines []string
	for _, files := range packages {
		for _, metric := range source.Metrics(files) {
			lines = append(lines, metric.Name)
			for _, label := range metric.Labels {
				lines = append(lines, metric.Name+"{"+label+"}")
			}
		}
	}
	HoldLines(t, "baseline/metrics.txt", lines)
}

package compat

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gpudirect/gpudirect/hack/internal/source"
)

func TestReleasedMetrics(t *testing.T) {
	metrics, err := source.Metrics(os.DirFS(root))
	require.NoError(t, err)
	var lines []string
	for _, metric := range metrics {
		lines = append(lines, metric.Name)
		for _, label := range metric.Labels {
			lines = append(lines, metric.Name+"{"+label+"}")
		}
	}
	HoldLines(t, "baseline/metrics.txt", lines)
}

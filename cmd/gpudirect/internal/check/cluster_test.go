package check

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
)

func TestAPluginThatGKEInstallsNeedsItsVersion(t *testing.T) {
	for version, failures := range map[string]int{"v1.35.3-gke.100": 1, "v1.36.2-gke.1367000": 1, "v1.36.2-gke.1368000": 0, "v1.37.0-gke.1": 0, "v1.34.3": 0} {
		pod, c, r := &preview.Pod{}, &checker{}, newRecorder("gke-version")
		pod.ManagedInstaller = true
		c.pods, c.Cluster = []*preview.Pod{pod}, &live.Snapshot{Connection: &live.Connection{Version: version}}
		c.gkeVersion(t.Context(), r)
		assert.Len(t, r.results, failures, version)
	}
}

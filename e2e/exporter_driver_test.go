package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/gpudirect/gpudirect/e2e/internal/fakegpu"
)

func exporterPodSpec(t *testing.T, values string) corev1.PodSpec {
	t.Helper()
	return objectAs[appsv1.DaemonSet](t, renderObjects(t, "--set", "exporter.enabled=true,"+values), "DaemonSet/gpudirect-exporter").Spec.Template.Spec
}

// https://github.com/GoogleCloudPlatform/container-engine-accelerators/issues/132
func TestExporterCreatesNothingOnTheNodeAndFollowsTheInstallersLink(t *testing.T) {
	parallel(t, exporterSlots)
	// `helm upgrade --reuse-values` keeps this from an older chart.
	volumes := exporterPodSpec(t, "exporter.driverDirectories={/home/kubernetes/bin/nvidia}").Volumes
	require.NotEmpty(t, volumes)
	for _, volume := range volumes {
		assert.Equal(t, new(corev1.HostPathDirectory), volume.HostPath.Type, volume.Name)
	}

	n := newGPUNode(t)
	n.DriverDir = "opt/nvidia/lib64"
	n.set(gpuOf())
	require.NoError(t, os.MkdirAll(filepath.Join(n.Root, "home/kubernetes/bin"), 0o700))
	require.NoError(t, os.Symlink("/opt/nvidia", filepath.Join(n.Root, "home/kubernetes/bin/nvidia")))
	n.start()
	assert.Equal(t, values{filepath.Join(n.Root, fakegpu.OnGKE, "libnvidia-ml.so.1"): 1}, n.expectProblems().Sum("gpu_exporter_driver_info", "library"))
}

func TestExporterLeavesANodeWhileTheGPUOperatorChangesItsDriver(t *testing.T) {
	parallel(t, exporterSlots)
	const (
		gke      = "cloud.google.com/gke-accelerator=nvidia-l4"
		operated = "nvidia.com/gpu.present=true"
		client   = ",nvidia.com/gpu.deploy.client="
		dcgm     = ",nvidia.com/gpu.deploy.dcgm-exporter="
	)
	for values, nodes := range map[string]map[string]bool{
		"": {
			"kind=cpu": false, "kind=cpu" + client + "true": false, gke: true, operated: true, operated + client + "true": true, operated + dcgm + "false": true,
			operated + client + "paused-for-driver-upgrade": false, gke + client + "paused-for-mig-change": false, operated + dcgm + "paused-for-driver-upgrade": false,
		},
		"exporter.affinity=null,exporter.nodeSelector.kind=gpu": {"kind=gpu": true, gke: false, "kind=gpu" + client + "paused-for-driver-upgrade": false},
	} {
		affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: exporterPodSpec(t, values)})
		for text, want := range nodes {
			set, err := labels.ConvertSelectorToLabelsMap(text)
			require.NoError(t, err)
			runs, err := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: set}})
			require.NoError(t, err)
			assert.Equal(t, want, runs, "on %s, with values %q", text, values)
		}
	}
}

package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// testAJobWithItsOwnPluginCompletes needs a cluster with no nodes, Networks or installers.
func testAJobWithItsOwnPluginCompletes(t *testing.T, s gkeSandbox) {
	namespace := newNamespace(t, s.Sandbox, "")
	pool := s.createPool(t, "a4", "machineType: a4, capacity: Spot, deletionPolicy: Delete")
	s.awaitState(t, pool, "WaitingForPods")
	require.Empty(t, s.cloudInventory())

	kubectl(t, s.Sandbox, example(t, "own-plugin.yaml"), "apply", "-f", "-", "--namespace", namespace)
	pods := awaitJob(t, s.Sandbox, namespace, "own-plugin")
	require.Len(t, pods, 2)
	assert.Contains(t, networkOf(t, pods), pool.Name)
	for _, pod := range pods {
		assert.Contains(t, pod.Spec.NodeName, "gke-gpudirect-a4-")
		main := pod.Spec.Containers[0]
		assert.Equal(t, []corev1.VolumeMount{{Name: "gib", MountPath: "/usr/local/gib"}},
			slices.DeleteFunc(main.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath != "/usr/local/gib" }))
		assert.Contains(t, main.Env, corev1.EnvVar{Name: "LD_LIBRARY_PATH", Value: "/usr/local/gib/lib64:/usr/local/nvidia/lib64"})
	}

	out, stderr, err := runProgram(t, s.Sandbox, "", "gpudirect", "explain", "job/own-plugin", "--namespace", namespace)
	require.NoError(t, err, stderr)
	assert.Regexp(t, `plugin +pod +an init container .*copy-gib`, out)
	assert.Regexp(t, `release +v1.1.0 +the pod's plugin`, out)
	assert.Regexp(t, `pool +a4 +\w`, out)
	assert.NotContains(t, out, "InstallerMissing")

	// GKE allows 50 Networks, and the tests that follow on this cluster need the room.
	kubectl(t, s.Sandbox, "", "delete", "job", "own-plugin", "--namespace", namespace)
	s.deletePool(t, pool)
}

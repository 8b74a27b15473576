package provision

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/machineconfig"
)

func TestAnInstallerIsKnownAsAdmissionKnowsIt(t *testing.T) {
	table, err := machineconfig.Load("")
	require.NoError(t, err)
	const plugin = "registry.example/gpudirect-gib/nccl-plugin-gib:v1.1.1"
	elsewhere := &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: machineconfig.AcceleratorLabel, Operator: corev1.NodeSelectorOpNotIn, Values: []string{"nvidia-b200"}},
		}}},
	}}}
	for name, c := range map[string]struct {
		namespace, name, image string
		affinity               *corev1.Affinity
		want                   string
	}{
		"a renamed one":                     {"kube-system", "gib", plugin, nil, "Healthy"},
		"a namesake with another image":     {"kube-system", "nccl-rdma-installer", "pause", nil, "Missing"},
		"a tenant's":                        {"team", "nccl-rdma-installer", plugin, nil, "Missing"},
		"one that keeps off such a machine": {"kube-system", "nccl-rdma-installer", plugin, elsewhere, "Missing"},
	} {
		var ds appsv1.DaemonSet
		ds.Namespace, ds.Name = c.namespace, c.name
		ds.Spec.Template.Spec = corev1.PodSpec{Affinity: c.affinity, InitContainers: []corev1.Container{{Name: "install", Image: c.image}}}
		_, err := trimDaemonSet(&ds)
		require.NoError(t, err)
		condition := (&installerController{table: table}).condition(&v1alpha1.GPUPool{Spec: v1alpha1.GPUPoolSpec{MachineType: "a4"}}, []appsv1.DaemonSet{ds})
		assert.Equal(t, c.want, condition.Reason, name)
	}
}

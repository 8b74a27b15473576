package webhook

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
)

func TestAPodThatAQuotaRefusesStartsNoPool(t *testing.T) {
	const fourGPUs, lowClass = "hard: {requests.nvidia.com/gpu: 4}, ", "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [low]}]}"
	scheme := runtime.NewScheme()
	require.NoError(t, corev1.AddToScheme(scheme))
	require.NoError(t, v1alpha1.AddToScheme(scheme))
	for _, tt := range []struct {
		quota, pod string
		starts     bool
	}{
		{fourGPUs, "", false},
		{"hard: {requests.nvidia.com/gpu: 8}", "", true},
		{"hard: {limits.nvidia.com/gpu: 4}", "", true},
		{"hard: {memory: 1Gi}", "initContainers: [{resources: {requests: {memory: 2Gi}}}]", false},
		{fourGPUs + lowClass, "priorityClassName: low", false},
		{fourGPUs + lowClass, "priorityClassName: high", true},
		{fourGPUs + lowClass, "", true},
		{fourGPUs + "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: NotIn, values: [standard]}]}", "", true},
		{fourGPUs + "scopes: [Terminating]", "activeDeadlineSeconds: 60", false},
		{fourGPUs + "scopes: [Terminating]", "", true},
		{fourGPUs + "scopes: [NotTerminating, NotBestEffort]", "", false},
		{fourGPUs + "scopes: [NotTerminating, CrossNamespacePodAffinity]", "", true},
	} {
		quota, pod := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "gpus"}}, &facts.Pod{}
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+tt.quota+"}"), &quota.Spec))
		require.NoError(t, yaml.Unmarshal([]byte("{containers: [{resources: {limits: {cpu: 1, nvidia.com/gpu: 8}}}], "+tt.pod+"}"), &pod.Spec))
		pool := &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: "mega"}}
		kube := fake.NewClientBuilder().WithScheme(scheme).WithObjects(quota, pool).Build()

		require.NoError(t, (&demandMarker{client: kube}).mark(t.Context(), pool, "team", pod))
		require.NoError(t, kube.Get(t.Context(), client.ObjectKeyFromObject(pool), pool))
		assert.Equal(t, tt.starts, pool.IsDemanded(), "%+v", tt)
	}
}

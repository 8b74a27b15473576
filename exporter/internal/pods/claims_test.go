package pods

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
)

// The sandbox's API server has only v1, so this one stands for Kubernetes 1.32.
func TestAGeneratedClaimIsReadOnceFromAnOlderAPI(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/apis/resource.k8s.io/v1beta1/namespaces/team/resourceclaims/train-gpus-x7", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"status": {"allocation": {"devices": {"results": [
			{"driver": "gpu.nvidia.com", "device": "gpu-0"}, {"driver": "gpu.nvidia.com", "device": "gpu-1", "adminAccess": true},
			{"driver": "gpu.nvidia.com", "device": "gpu-vfio-2"}, {"driver": "compute-domain.nvidia.com", "device": "channel-0"}]}}}}`)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	w, err := NewWatcher(&rest.Config{Host: server.URL}, "node")
	require.NoError(t, err)

	pod := running("uid", "id")
	require.NoError(t, w.Add(pod))
	assert.Empty(t, w.withUnreadClaims(), "a cluster with no claim API is never asked for one")

	pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "gpus", ResourceClaimName: new("train-gpus-x7")}, {Name: "not-needed"}}
	require.NoError(t, w.Update(pod))
	require.NoError(t, w.readUnreadClaims(t.Context()))
	require.NoError(t, w.Update(pod))
	require.NoError(t, w.Replace([]any{pod}, ""))
	assert.Empty(t, w.withUnreadClaims())
	assert.Equal(t, []Request{{"team", "train", "gpu.nvidia.com", 1}}, w.Requests())

	pod.Status.Phase = corev1.PodSucceeded
	require.NoError(t, w.Update(pod))
	assert.Empty(t, w.Requests())
}

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
)

// allocatedClaim makes one that has the devices of a driver, as the scheduler would leave it.
func allocatedClaim(t *testing.T, s *sandbox.Sandbox, namespace, name, driver string, devices ...string) {
	t.Helper()
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{
		Name: "all", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "of-any-name", AllocationMode: resourcev1.DeviceAllocationModeAll},
	}}
	require.NoError(t, s.Client.Create(t.Context(), claim))
	allocation := &resourcev1.AllocationResult{}
	for _, device := range devices {
		allocation.Devices.Results = append(allocation.Devices.Results, resourcev1.DeviceRequestAllocationResult{Request: "all", Driver: driver, Pool: "node", Device: device})
	}
	require.NoError(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := s.Client.Get(t.Context(), client.ObjectKeyFromObject(claim), claim); err != nil {
			return err
		}
		claim.Status.Allocation = allocation
		return s.Client.Status().Update(t.Context(), claim)
	}))
}

func claiming(names ...string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		for _, name := range names {
			pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, corev1.PodResourceClaim{Name: name, ResourceClaimName: &name})
			pod.Spec.Containers[0].Resources.Claims = append(pod.Spec.Containers[0].Resources.Claims, corev1.ResourceClaim{Name: name})
		}
	}
}

func TestExporterCountsTheGPUsInClaims(t *testing.T) {
	parallel(t, exporterSlots)
	const requested = "gpu_pod_requested_gpus"
	n := newGPUNode(t)
	allocatedClaim(t, n.s, n.name, "pair", "gpu.nvidia.com", "gpu-0", "gpu-1")
	allocatedClaim(t, n.s, n.name, "single", "gpu.nvidia.com", "gpu-2")
	allocatedClaim(t, n.s, n.name, "slice", "gpu.nvidia.com", "gpu-3-mig-1g10gb-19-0")
	allocatedClaim(t, n.s, n.name, "nics", "dra.net", "pci-0000-91-00-0")
	train := n.create("train", 0, claiming("pair", "single", "nics"))
	n.set(gpuOf())
	n.start()
	n.create("later", 0, claiming("slice"))
	n.awaitScrape(values{"train gpu.nvidia.com": 3, "later mig.nvidia.com": 1}, requested, "pod", "resource")
	n.expectProblems()

	lost := n.create("lost", 0, claiming("absent"))
	problems := n.scrape().Sum("gpu_exporter_problem", "problem")
	problems["claim_unreadable"] = 1
	n.awaitScrape(problems, "gpu_exporter_problem", "problem")
	assert.Contains(t, n.log(), n.name+"/absent")

	for _, pod := range []*corev1.Pod{lost, train} {
		require.NoError(t, n.s.Client.Delete(t.Context(), pod, client.GracePeriodSeconds(0)))
	}
	n.awaitScrape(values{"later": 1}, requested, "pod")
	problems["claim_unreadable"] = 0
	n.awaitScrape(problems, "gpu_exporter_problem", "problem")
}

package bandwidth

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/launch"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// testerFor returns one for two A3 Mega nodes that each offer some GPUs. admit stands in for admission after the webhook.
func testerFor(t *testing.T, gpus string, admit func(*corev1.Pod) (refusal string), objects ...client.Object) *Tester {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var pod corev1.Pod
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&pod))
		pod.Annotations[v1alpha1.InjectedAnnotation] = "machine=a3-megagpu-8g,stack=tcpxo"
		if refusal := admit(&pod); refusal != "" {
			http.Error(w, refusal, http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(pod))
	}))
	t.Cleanup(server.Close)
	core, err := corev1client.NewForConfig(&rest.Config{Host: server.URL, QPS: -1})
	require.NoError(t, err)
	table, err := machineconfig.Load("")
	require.NoError(t, err)
	cluster := &live.Snapshot{Connection: &live.Connection{Core: core, Client: fake.NewClientBuilder().WithObjects(objects...).Build()}}
	for _, name := range []string{"a", "b"} {
		cluster.Nodes.Items = append(cluster.Nodes.Items, corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{machineconfig.AcceleratorLabel: "nvidia-h100-mega-80gb"}},
			Status: corev1.NodeStatus{
				Allocatable: corev1.ResourceList{facts.GPUResource: resource.MustParse(gpus)},
				Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			},
		})
	}
	return &Tester{Options: Options{Namespace: "team"}, Cluster: cluster, Table: table, Launcher: &launch.Launcher{Connection: cluster.Connection}}
}

func admitAll(*corev1.Pod) string { return "" }

func TestThePodsStateCPUAndMemoryOnlyWhereTheyMust(t *testing.T) {
	quota := func(name corev1.ResourceName) []client.Object {
		return []client.Object{&corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "q"}, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{name: resource.MustParse("1k")}},
		}}
	}
	demandRequests := func(pod *corev1.Pod) string {
		if pod.Spec.Containers[0].Resources.Requests.Cpu().IsZero() || pod.Annotations[v1alpha1.SidecarLimitsAnnotation] != "cpu=1,memory=2Gi" {
			return "must specify requests.cpu"
		}
		return ""
	}
	limitRange := func(defaultCPUs, maxCPUs int64) func(*corev1.Pod) string {
		return func(pod *corev1.Pod) string {
			limits := pod.Spec.Containers[0].Resources.Limits
			if limits.Cpu().IsZero() {
				limits[corev1.ResourceCPU] = *resource.NewQuantity(defaultCPUs, resource.DecimalSI)
			} else if limits.Cpu().Value() > maxCPUs {
				return "above the maximum"
			}
			return ""
		}
	}
	for _, c := range []struct {
		name              string
		admit             func(*corev1.Pod) string
		objects           []client.Object
		cpuLimit, warning string
	}{
		{"a quota of GPUs", admitAll, quota("requests.nvidia.com/gpu"), "0", ""},
		{"a quota of CPUs", demandRequests, quota(corev1.ResourceRequestsCPU), "48", ""},
		{"a default limit that would slow the test", limitRange(2, 100), nil, "48", ""},
		{"a default limit that would not", limitRange(100, 100), nil, "0", ""},
		{"a limit that cannot be raised", limitRange(2, 4), quota(corev1.ResourceLimitsCPU), "0", "may slow or stop the test"},
	} {
		t.Run(c.name, func(t *testing.T) {
			plan, err := testerFor(t, "8", c.admit, c.objects...).Plan(t.Context())
			require.NoError(t, err)
			assert.Equal(t, c.cpuLimit, plan.Groups[0].spec.Pod(nil).Spec.Containers[0].Resources.Limits.Cpu().String())
			assert.Equal(t, c.warning != "", len(plan.Warnings) > 0)
			assert.Contains(t, fmt.Sprint(plan.Warnings), c.warning)
		})
	}
}

func TestNodesThatOfferGPUsOnlyToClaimsAreRefusedAtOnce(t *testing.T) {
	slice := func(node string) client.Object {
		return &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: resourcev1.ResourceSliceSpec{Driver: facts.GPUDeviceClass, NodeName: &node}}
	}
	_, err := testerFor(t, "0", admitAll, slice("a"), slice("b")).Plan(t.Context())
	assert.ErrorContains(t, err, "the GPUs of a, b come only by resource claim")

	plan, err := testerFor(t, "0", admitAll).Plan(t.Context())
	require.NoError(t, err)
	assert.Contains(t, plan.Groups[0].ScaleUpReason, "a: offers 0 GPUs, and not 8", "a device plugin that is down is another matter")
}

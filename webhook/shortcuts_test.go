package webhook

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/randfill"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// Each test here holds one of admission's shortcuts to the long way round.

func marshal(t *testing.T, value any) []byte {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return data
}

func decodePod(body []byte) (_ inject.Pod, ok bool) {
	in, bad := decodeReview(body)
	if bad != nil || newWiringCache().decodePod(in.Request) != nil {
		return inject.Pod{}, false
	}
	return in.Request.Pod, true
}

func decodeAsKubernetesDoes(t *testing.T, body []byte) inject.Pod {
	var in struct {
		Request struct {
			Object inject.Pod `json:"object"`
		} `json:"request"`
	}
	require.NoError(t, kjson.Unmarshal(body, &in))
	return in.Request.Object
}

func TestTheFastDecodeAgreesWithKubernetesOwn(t *testing.T) {
	filler := randfill.NewWithSeed(1).NilChance(0.2).NumElements(0, 3).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewMilliQuantity(c.Int63n(1e12), resource.DecimalSI)
		},
		func(f *metav1.FieldsV1, c randfill.Continue) {
			require.NoError(t, f.UnmarshalJSON(marshal(t, map[string]struct{}{c.String(0) + `"]}`: {}})))
		})
	for range 300 {
		var pod corev1.Pod
		filler.Fill(&pod.ObjectMeta)
		filler.Fill(&pod.Spec)
		body := marshal(t, admissionv1.AdmissionReview{
			TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
			Request:  &admissionv1.AdmissionRequest{Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, Object: runtime.RawExtension{Object: &pod}},
		})
		fast, ok := decodePod(body)
		require.True(t, ok)
		require.Equal(t, decodeAsKubernetesDoes(t, body), fast)
		// Both decode resources with the same code of ours.
		for i, c := range pod.Spec.Containers {
			require.True(t, equality.Semantic.DeepEqual(c.Resources, fast.Spec.Containers[i].Resources.ResourceRequirements))
		}
	}
}

func TestAnEmptyListOfVariablesIsNotAMissingOne(t *testing.T) {
	f := newFixture(t)
	const variables = `[{"name": "LD_LIBRARY_PATH", "value": "/private"}]`
	for _, c := range []struct{ env, path string }{{variables, "/env/0"}, {"[]", "/env/0"}, {"null", "/env"}} {
		body := bytes.Replace([]byte(reviewOf("rdma")), []byte(variables), []byte(c.env), 1)
		body = bytes.Replace(body, []byte(`"gpudirect.dev/inject": "rdma"`), []byte(`"gpudirect.dev/machine-type": "a4"`), 1)
		assert.Contains(t, string(f.answer(t, string(body)).Patch), `"/spec/containers/0`+c.path+`"`, c.env)
	}
}

func TestSampledNodesGiveTheSameAnswerAsAllOfThem(t *testing.T) {
	table := newFixture(t).table()
	random := rand.New(rand.NewPCG(1, 1))
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	choices := map[string][]string{
		"rack": {"a", "b"}, "installer": {"old", "new"}, "cloud.google.com/gke-nodepool": {"p", "q"}, machineconfig.DRANETLabel: {"true", "true", "false"},
	}
	selector := func(keys ...string) map[string]string {
		labels := map[string]string{}
		for _, key := range keys {
			if values := choices[key]; values != nil {
				labels[key] = pick(values...)
			}
		}
		return labels
	}
	answers, saved := map[string]bool{}, 0
	for range 1000 {
		cluster, index := inject.Cluster{Complete: true, Admitting: true}, newNodeIndex()
		machines := []string{pick("a3-megagpu-8g", "a3-highgpu-8g", "a4-highgpu-8g"), pick("a3-megagpu-8g", "a3-edgegpu-8g", "a4-highgpu-8g")}
		for i := range random.IntN(10) {
			node := &metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: selector("rack", "installer", "cloud.google.com/gke-nodepool", machineconfig.DRANETLabel)}
			m := table.Machines[pick(machines...)]
			node.Labels[machineconfig.AcceleratorLabel], node.Labels[corev1.LabelInstanceTypeStable], node.Labels[corev1.LabelHostname] = m.Accelerator, m.Name, node.Name
			index.Put(node.Name, node)
			cluster.Nodes, cluster.Networks = append(cluster.Nodes, inject.NodeOf(node)), append(cluster.Networks, m.Networks...)
		}
		for range random.IntN(3) {
			installer := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "nccl-tcpxo-installer"}}
			installer.Spec.Template.Spec = corev1.PodSpec{NodeSelector: selector(pick("installer", "")),
				Containers: []corev1.Container{{Name: installer.Name, Image: "plugin:" + pick("v1.0.12", "v1.0.15")}}}
			cluster.DaemonSets = append(cluster.DaemonSets, inject.DaemonSetOf(installer))
		}
		whole := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.InjectKey: pick("auto", "tcpxo", "tcpx", "rdma")}}}
		whole.Spec = corev1.PodSpec{NodeName: pick("", "", "", "node-3"), NodeSelector: selector(pick("", "rack", "cloud.google.com/gke-nodepool")),
			Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}}}}}
		var pod inject.Pod
		require.NoError(t, json.Unmarshal(marshal(t, whole), &pod))

		want, wantErr := inject.Wire(&pod, table, cluster)
		all := len(cluster.Nodes)
		cluster.Nodes = index.sample(inject.NodeLabelsRead(&pod, table, cluster))
		got, err := inject.Wire(&pod, table, cluster)
		require.Equal(t, wantErr, err)
		require.Equal(t, want, got)
		answers[want.Machine+want.Release], saved = true, saved+all-len(cluster.Nodes)
	}
	assert.Greater(t, len(answers), 5)
	assert.Greater(t, saved, 300)
}

func TestASampleFollowsTheNodes(t *testing.T) {
	index, keys := newNodeIndex(), []string{"rack"}
	put := func(name, rack string) {
		index.Put(name, &metav1.ObjectMeta{Name: name, Labels: map[string]string{"rack": rack, "own": name}})
	}
	put("a", "1")
	put("b", "1")
	assert.Len(t, index.sample(keys), 1)
	put("b", "2")
	assert.Len(t, index.sample(keys), 2)
	index.Remove("a")
	assert.Empty(t, index.sample([]string{"own\x00rack"})[0].Labels)
	assert.Len(t, index.sample([]string{"own", "rack"})[0].Labels, 2, "one pod's odd key is not taken for another's two")
	index.sample([]string{strings.Repeat("k", 5000)})
	assert.Len(t, index.samples, 2, "a long question is not kept")
	assert.Equal(t, []inject.Node{{Name: "b", Labels: map[string]string{"rack": "2"}, Networks: []string{}}}, index.sample(keys))
}

package e2e

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// neighbour registers a webhook that runs after ours in one namespace, and edits pods with whatever damage points to.
func neighbour(t *testing.T, namespace string, reinvocation admissionv1.ReinvocationPolicyType) (damage *atomic.Pointer[func(*corev1.Pod)]) {
	damage = new(atomic.Pointer[func(*corev1.Pod)])
	damage.Store(new(func(*corev1.Pod) {}))
	server := httptest.NewTLSServer(&admission.Webhook{Handler: admission.HandlerFunc(func(_ context.Context, request admission.Request) admission.Response {
		var pod corev1.Pod
		assert.NoError(t, json.Unmarshal(request.Object.Raw, &pod))
		(*damage.Load())(&pod)
		metav1.SetMetaDataLabel(&pod.ObjectMeta, "neighbour", "was-here")
		return admission.PatchResponseFromRaw(request.Object.Raw, marshal(t, &pod))
	})})
	t.Cleanup(server.Close)
	configuration := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "zz-" + namespace}, Webhooks: []admissionv1.MutatingWebhook{{
		Name: "neighbour.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone), ReinvocationPolicy: &reinvocation,
		ClientConfig:      admissionv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
	}}}
	require.NoError(t, shared.Client.Create(t.Context(), configuration))
	t.Cleanup(func() { assert.NoError(t, shared.Client.Delete(context.WithoutCancel(t.Context()), configuration)) })
	awaitWiring(t, shared, newPod(namespace, 0), "was-here")
	return damage
}

// https://github.com/GoogleCloudPlatform/gcs-fuse-csi-driver/issues/322
func TestALaterWebhooksDamageIsRepairedOrRefused(t *testing.T) {
	once, always := newNamespace(t, shared, ""), newNamespace(t, shared, "")
	damageOnce, damageAlways := neighbour(t, once, admissionv1.NeverReinvocationPolicy), neighbour(t, always, admissionv1.IfNeededReinvocationPolicy)
	const interfaces = "networking.gke.io/interfaces"
	for _, c := range []struct {
		mode, lacks string
		damage      func(*corev1.Pod)
	}{
		{"tcpx", "the sidecar tcpx-daemon", func(p *corev1.Pod) { p.Spec.InitContainers[len(p.Spec.InitContainers)-1].RestartPolicy = nil }},
		{"tcpxo", "the sidecar tcpxo-daemon", func(p *corev1.Pod) { p.Spec.InitContainers = nil }},
		{"tcpxo", "the annotation devices.gke.io/container.tcpxo-daemon", func(p *corev1.Pod) { delete(p.Annotations, "devices.gke.io/container.tcpxo-daemon") }},
		{"rdma", "the annotation " + interfaces + " with its 8 NICs", func(p *corev1.Pod) { delete(p.Annotations, interfaces) }},
		{"tcpx", "the annotation " + interfaces + " with its 4 NICs", func(p *corev1.Pod) {
			p.Annotations[interfaces] = strings.Replace(p.Annotations[interfaces], ",\n  "+`{"interfaceName":"eth4","network":"vpc4"}`, "", 1)
		}},
		{"dranet", "the resource claim gpudirect-rdma", func(p *corev1.Pod) { p.Spec.ResourceClaims, p.Spec.Containers[0].Resources.Claims = nil, nil }},
	} {
		pod := func(namespace string) *corev1.Pod {
			if c.mode == "dranet" {
				return newPod(namespace, 8, v1alpha1.InjectKey, "rdma", v1alpha1.DRANETAnnotation, "true")
			}
			return newPod(namespace, 8, v1alpha1.InjectKey, c.mode)
		}
		damageOnce.Store(&c.damage)
		damageAlways.Store(&c.damage)
		want, repaired := wiredPod(t, shared, pod("default")), wiredPod(t, shared, pod(once))
		assert.Equal(t, want.Annotations, repaired.Annotations, c.lacks)
		assert.Equal(t, want.Spec.ResourceClaims, repaired.Spec.ResourceClaims, c.lacks)
		assert.True(t, slices.EqualFunc(want.Spec.InitContainers, repaired.Spec.InitContainers, func(a, b corev1.Container) bool {
			return a.Image == b.Image && ptr.Equal(a.RestartPolicy, b.RestartPolicy)
		}), c.lacks)
		assert.ErrorContains(t, shared.Client.Create(t.Context(), pod(always), client.DryRunAll), "but lacks "+c.lacks)
	}
}

func TestThePolicyJudgesAPodThatHasOnlyTheRecord(t *testing.T) {
	// The first release wrote no more than that, and its output may have been committed.
	for _, mode := range []string{"tcpx", "tcpxo", "rdma"} {
		old := wiredPod(t, shared, newPod("default", 8, v1alpha1.InjectKey, mode))
		old.Annotations[v1alpha1.InjectKey] = "off"
		delete(old.Annotations, v1alpha1.NeedsAnnotation)
		delete(old.Labels, v1alpha1.WiredForLabel)
		require.NoError(t, shared.Client.Create(t.Context(), old, client.DryRunAll))

		bare := newPod("default", 8, v1alpha1.InjectedAnnotation, old.Annotations[v1alpha1.InjectedAnnotation])
		off := newPod("default", 8, v1alpha1.InjectedAnnotation, old.Annotations[v1alpha1.InjectedAnnotation], v1alpha1.InjectKey, "off")
		for _, pod := range []*corev1.Pod{bare, labelled(off, "app", "copy")} {
			assert.ErrorContains(t, shared.Client.Create(t.Context(), pod, client.DryRunAll), "recorded as wired for "+mode+", but lacks")
		}
	}
}

func TestACopyWithItsLabelOrInAnAuditDoesNotDependOnTheWebhook(t *testing.T) {
	audited := newNamespace(t, shared, "audit")
	whole := wiredPod(t, shared, newPod("default", 8, v1alpha1.InjectKey, "tcpxo"))
	delete(whole.Annotations, v1alpha1.InjectKey)
	unlabelled := newPod(audited, 8, v1alpha1.InjectedAnnotation, whole.Annotations[v1alpha1.InjectedAnnotation])
	// Only the route that fails closed is counted.
	const mutations = `controller_runtime_webhook_requests_total{code="200",webhook="/mutate"}`
	before := metric(t, shared.Server, mutations)
	require.Positive(t, before)
	require.NoError(t, shared.Client.Create(t.Context(), whole, client.DryRunAll))
	require.NoError(t, shared.Client.Create(t.Context(), unlabelled, client.DryRunAll))
	assert.Equal(t, before, metric(t, shared.Server, mutations))
}

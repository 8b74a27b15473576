package certs

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/yaml"
)

func TestAStoredSecretIsTakenOverWithNothingReissued(t *testing.T) {
	data, err := os.ReadFile("../hack/compat/stored/secret.yaml")
	require.NoError(t, err)
	var stored corev1.Secret
	require.NoError(t, yaml.UnmarshalStrict(data, &stored))
	configuration := &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "gpudirect"}, Webhooks: []admissionv1.MutatingWebhook{{Name: "pods.example.com"}},
	}
	k := New(Options{Namespace: stored.Namespace, Service: "gpudirect", Secret: stored.Name, WebhookConfiguration: configuration.Name})
	k.client = fake.NewClientBuilder().WithObjects(stored.DeepCopy(), configuration).Build()

	// The bubble's clock starts in 2000, so the upgrade always comes a month after the Secret was made.
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(stored.CreationTimestamp.AddDate(0, 1, 0)))
		_, err := k.reconcile(t.Context(), reconcile.Request{})
		require.NoError(t, err)
	})

	var after corev1.Secret
	require.NoError(t, k.client.Get(t.Context(), client.ObjectKeyFromObject(&stored), &after))
	assert.Equal(t, stored.ResourceVersion, after.ResourceVersion, "the Secret was written")
	served, err := k.GetCertificate(nil)
	require.NoError(t, err)
	assert.Equal(t, string(stored.Data["tls.crt"]), string(encodeCertificates(served.Leaf)))
	require.NoError(t, k.client.Get(t.Context(), client.ObjectKeyFromObject(configuration), configuration))
	assert.Equal(t, string(stored.Data["ca.crt"]), string(configuration.Webhooks[0].ClientConfig.CABundle))
}

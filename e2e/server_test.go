package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

func TestOffGKE(t *testing.T) {
	parallel(t, slots)
	node := sim.Node("gpu-0", 20)
	node.Labels["gpu"] = "true"
	node.Spec.Taints = []corev1.Taint{{Key: "nvidia.com/gpu", Value: "true", Effect: corev1.TaintEffectNoSchedule}}
	s := ownSandbox(t, sandbox.Options{
		OffGKE:   true,
		Nodes:    []*corev1.Node{node, sim.Node("unlabelled-0", 20)},
		HelmArgs: []string{"--set-file", "machineTable=manifests/examples/machines-time-sliced.yaml"},
	})
	step(t, s, "twenty pods share one GPU", testTwentyPodsShareOneGPU)
	step(t, s, "shutdown and outage", testShutdownAndOutage)
	step(t, s, "a GitOps sync keeps the CA", testASyncKeepsTheCA)
	step(t, s, "replicas share one certificate that heals", testReplicasShareOneCertificate)
}

func testTwentyPodsShareOneGPU(t *testing.T, s *sandbox.Sandbox) {
	require.NoError(t, s.Client.Create(t.Context(), jobOf("shared", newPod("default", 1, v1alpha1.InjectKey, "auto"), 20)))
	pods := awaitJob(t, s, "default", "shared")
	require.Len(t, pods, 20)
	for _, pod := range pods {
		assert.Equal(t, "gpu-0", pod.Spec.NodeName)
	}
}

func testShutdownAndOutage(t *testing.T, s *sandbox.Sandbox) {
	optedIn := func(ctx context.Context) error {
		return s.Client.Create(ctx, newPod("default", 1, v1alpha1.MachineTypeAnnotation, "t4"))
	}

	require.NoError(t, s.Server.Terminate())
	await(t, "readiness to fail", func(ctx context.Context) error {
		if s.Server.Probe(ctx, "/readyz") == nil {
			return errors.New("still ready")
		}
		return nil
	})
	require.NoError(t, s.Server.Probe(t.Context(), "/healthz"))
	require.NoError(t, optedIn(t.Context()), "a server that is stopping goes on serving for a while")
	require.NoError(t, s.Server.Wait())
	log, err := s.Server.Log()
	require.NoError(t, err)
	for line := range strings.Lines(log) {
		var entry struct{ Level string }
		require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
		assert.Equal(t, "INFO", entry.Level, line)
	}

	for name, pod := range bystanders(t, s) {
		require.NoError(t, s.Client.Create(t.Context(), pod), name)
	}
	own := newPod(sandbox.Namespace, 8, v1alpha1.InjectKey, "tcpxo")
	assert.ErrorContains(t, s.Client.Create(t.Context(), own), "violates PodSecurity", "our own namespace gets past the webhook, to the next check")
	require.ErrorContains(t, optedIn(t.Context()), `failed calling webhook "pod.gpudirect.dev"`)
	require.ErrorContains(t, s.Client.Create(t.Context(), newPod(newNamespace(t, s, "auto"), 8)), `failed calling webhook "namespace.gpudirect.dev"`)

	require.NoError(t, s.Server.Start(t.Context()))
	require.NoError(t, optedIn(t.Context()))

	offGKE := gkeSandbox{s}
	offGKE.awaitState(t, offGKE.createPool(t, "mega", ""), "False PrerequisiteUnmet", "the cluster has no Network API")
}

func testReplicasShareOneCertificate(t *testing.T, s *sandbox.Sandbox) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: sandbox.Namespace, Name: "gpudirect-tls"}}
	configuration := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "gpudirect"}}
	published := func(ctx context.Context) error {
		err := errors.Join(s.Client.Get(ctx, client.ObjectKeyFromObject(secret), secret), s.Client.Get(ctx, client.ObjectKeyFromObject(configuration), configuration))
		for _, webhook := range configuration.Webhooks {
			if !bytes.Equal(webhook.ClientConfig.CABundle, secret.Data["ca.crt"]) {
				err = errors.Join(err, errors.New(webhook.Name+" lacks the Secret's CA"))
			}
		}
		return err
	}

	// Three replicas race to make the Secret.
	s.Server.Kill()
	require.NoError(t, s.Client.Delete(t.Context(), secret))
	replicas := []*sandbox.Server{s.Server}
	for _, name := range []string{"second", "third"} {
		replica, err := s.Server.NewReplica(name)
		require.NoError(t, err)
		replicas = append(replicas, replica)
	}
	for _, replica := range replicas {
		require.NoError(t, replica.Launch())
	}
	for _, replica := range replicas {
		require.NoError(t, replica.AwaitReady(t.Context()))
	}
	require.NoError(t, published(t.Context()))
	original := secret.DeepCopy().Data
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM(original["ca.crt"]))
	for _, replica := range replicas {
		connection, err := tls.Dial("tcp", replica.WebhookAddress, &tls.Config{RootCAs: roots, ServerName: "gpudirect." + sandbox.Namespace + ".svc"})
		require.NoError(t, err)
		require.NoError(t, connection.Close())
	}

	configuration.Webhooks[1].ClientConfig.CABundle = nil
	require.NoError(t, s.Client.Update(t.Context(), configuration))
	require.NoError(t, s.Client.Delete(t.Context(), secret))
	await(t, "the Secret and the bundle to come back", published)
	assert.Equal(t, original, secret.Data)
	require.NoError(t, s.AwaitWebhook(t.Context()))
}

func TestTheServiceAccountCanDoLittle(t *testing.T) {
	for _, action := range []string{
		"get secrets/other -n " + sandbox.Namespace,
		"list secrets -n " + sandbox.Namespace,
		"get secrets/gpudirect-tls -n default",
		"patch mutatingwebhookconfigurations/other",
		"create pods -n default",
		"patch nodes",
		"patch namespaces",
	} {
		args := append([]string{"auth", "can-i", "--as=system:serviceaccount:" + sandbox.Namespace + ":gpudirect"}, strings.Fields(action)...)
		answer, _, _ := runProgram(t, shared, "", "kubectl", args...)
		assert.Equal(t, "no\n", answer, action)
	}
}

func TestTheChartHoldsNoKeyAndListensWhereGKECanReach(t *testing.T) {
	rendered, stderr, err := runProgram(t, shared, "", "helm", "template", "any-name", "manifests/chart")
	require.NoError(t, err, stderr)
	assert.NotRegexp(t, `caBundle:|kind: Secret`, rendered)
	assert.Contains(t, rendered, "--webhook-address=:10250")

	var configurations admissionv1.MutatingWebhookConfigurationList
	require.NoError(t, shared.Client.List(t.Context(), &configurations, client.MatchingLabels{"app.kubernetes.io/name": "gpudirect"}))
	require.Len(t, configurations.Items, 1)
	assert.Less(t, configurations.Items[0].Name, "kueue-")
}

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
)

// everyOption turns on each part of the chart that is off by default.
const everyOption = "certManager.enabled=true,networkPolicy.enabled=true,cleanup.hook=always,exporter.enabled=true"

// chartObjects are by "Kind/name".
type chartObjects map[string]*unstructured.Unstructured

func renderObjects(t *testing.T, args ...string) chartObjects {
	t.Helper()
	objects := chartObjects{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(renderChart(t, args...))); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		objects[object.GetKind()+"/"+object.GetName()] = object
	}
}

func objectAs[T any](t *testing.T, objects chartObjects, key string) (typed T) {
	t.Helper()
	require.Contains(t, objects, key)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(objects[key].Object, &typed, true))
	return typed
}

func webhookPod(t *testing.T, args ...string) corev1.PodTemplateSpec {
	t.Helper()
	return objectAs[appsv1.Deployment](t, renderObjects(t, args...), "Deployment/gpudirect").Spec.Template
}

// Argo CD renders with no cluster, so a chart that makes its own CA makes a new one each time:
// https://github.com/newrelic/k8s-agents-operator/issues/489. A placeholder for the CA never stays in sync:
// https://github.com/actions/actions-runner-controller/issues/614.
func TestChartGivesGitOpsNoDrift(t *testing.T) {
	parallel(t, slots)
	for _, values := range []string{"replicas=2", everyOption} {
		first := renderChart(t, "--set", values)
		assert.Equal(t, first, renderChart(t, "--set", values), values)
		assert.NotRegexp(t, `caBundle|kind: Secret|-----BEGIN|LS0tLS1CRUdJT`, first, values)
	}
	assert.NotContains(t, renderChart(t), "helm.sh/hook", "kubectl would run a hook at once")
}

func webhookConfiguration(t *testing.T, s *sandbox.Sandbox) *admissionv1.MutatingWebhookConfiguration {
	configuration := &admissionv1.MutatingWebhookConfiguration{}
	require.NoError(t, s.Client.Get(t.Context(), client.ObjectKey{Name: "gpudirect"}, configuration))
	return configuration
}

// renderAdmission returns the webhook configuration and the policy, for the sandbox's port.
func renderAdmission(t *testing.T, s *sandbox.Sandbox, args ...string) string {
	port := fmt.Sprint("webhook.port=", *webhookConfiguration(t, s).Webhooks[0].ClientConfig.Service.Port)
	return renderChart(t, append(args, "--set", port, "--show-only", "templates/policy.yaml", "--show-only", "templates/webhook.yaml")...)
}

func testASyncKeepsTheCA(t *testing.T, s *sandbox.Sandbox) {
	published, manifest := webhookConfiguration(t, s), renderAdmission(t, s)
	kubectl(t, s, manifest, "apply", "--server-side", "--force-conflicts", "--filename", "-")
	configuration := webhookConfiguration(t, s)
	assert.Equal(t, published.Generation, configuration.Generation, "a sync changes nothing")
	kubectl(t, s, manifest, "replace", "--filename", "-")
	await(t, "the CA that a replacement wiped", func(ctx context.Context) error {
		if err := s.Client.Get(ctx, client.ObjectKeyFromObject(configuration), configuration); err != nil || configuration.Generation >= published.Generation+2 {
			return err
		}
		return errors.New("it has not been written again")
	})
	assert.Equal(t, published.Webhooks, configuration.Webhooks)
}

// A private GKE control plane dials the pod itself, and only on 443 and 10250, so a Service's port in front of
// another is not enough: https://github.com/kubernetes/autoscaler/issues/1820.
func TestChartListensWhereAPrivateControlPlaneReaches(t *testing.T) {
	parallel(t, slots)
	objects := renderObjects(t)
	container := objectAs[appsv1.Deployment](t, objects, "Deployment/gpudirect").Spec.Template.Spec.Containers[0]
	ports := objectAs[corev1.Service](t, objects, "Service/gpudirect").Spec.Ports
	webhooks := objectAs[admissionv1.MutatingWebhookConfiguration](t, objects, "MutatingWebhookConfiguration/gpudirect").Webhooks
	require.NotEmpty(t, webhooks)
	for _, webhook := range webhooks {
		i := slices.IndexFunc(ports, func(p corev1.ServicePort) bool { return p.Port == *webhook.ClientConfig.Service.Port })
		require.GreaterOrEqual(t, i, 0, webhook.Name)
		assert.Contains(t, container.Ports, corev1.ContainerPort{Name: ports[i].TargetPort.String(), ContainerPort: 10250})
	}
	assert.Contains(t, container.Args, "--webhook-address=:10250")
}

func TestChartSurvivesADrain(t *testing.T) {
	parallel(t, slots)
	objects := renderObjects(t)
	deployment := objectAs[appsv1.Deployment](t, objects, "Deployment/gpudirect").Spec
	budget := objectAs[policyv1.PodDisruptionBudget](t, objects, "PodDisruptionBudget/gpudirect").Spec
	spread := deployment.Template.Spec.TopologySpreadConstraints[0]
	assert.Greater(t, int(*deployment.Replicas), budget.MaxUnavailable.IntValue())
	assert.Equal(t, deployment.Selector, budget.Selector)
	assert.Equal(t, deployment.Selector, spread.LabelSelector)
	assert.Equal(t, corev1.LabelHostname, spread.TopologyKey)
}

func TestChartNamesAMistake(t *testing.T) {
	parallel(t, slots)
	for values, message := range map[string]string{
		"replica=3":                           "'replica' not allowed",
		"exporter.podMonitor.enable=true":     "'enable' not allowed",
		"resources.limit.memory=1Gi":          "'limit' not allowed",
		"tolerations[0].efect=NoSchedule":     "'efect' not allowed",
		"networkPolicy.googleTo[0].cidr=x":    "'cidr' not allowed",
		"image.pullPolicy=always":             "/image/pullPolicy",
		"logLevel=verbose":                    "/logLevel",
		"webhook.timeoutSeconds=60":           "/webhook/timeoutSeconds",
		"webhook.excludeNamespaces=a":         "/webhook/excludeNamespaces",
		"certificate.lifetime=30d":            "/certificate/lifetime",
		"exporter.enabled=no":                 "/exporter/enabled",
		"machineTable.version=1":              "--set-file machineTable=FILE",
		"webhook.clientCA=ca.pem":             "--set-file webhook.clientCA=FILE",
		"webhook.clientNames={the-apiserver}": "no effect without webhook.clientCA",
	} {
		_, stderr, err := runProgram(t, shared, "", "helm", "template", "manifests/chart", "--set", values)
		assert.Error(t, err, values)
		assert.Contains(t, stderr, message, values)
	}
}

func TestChartTakesValuesAsToolsWriteThem(t *testing.T) {
	parallel(t, slots)
	assert.Equal(t, renderChart(t, "--set", "replicas=3,webhook.port=443,provisioner.projectId=123,image.tag=7,exporter.enabled=true"),
		renderChart(t, "--set-string", "replicas=3,webhook.port=443,provisioner.projectId=123,image.tag=7,exporter.enabled=true,exporter.processLabels=false"))
	// These are a parent chart's, and what `helm upgrade --reuse-values` leaves of values newer than the release.
	assert.Equal(t, renderChart(t), renderChart(t, "--set", "global.anything=1,enabled=true",
		"--set", "certificate=null,certManager=null,cleanup=null,networkPolicy=null,env=null,nodeComponents=null,webhook.clientCA=null,webhook.clientNames=null"))
}

func TestChartTellsGoItsMemoryLimit(t *testing.T) {
	parallel(t, slots)
	for values, limit := range map[string]string{
		"resources.limits.memory=1000Mi":           "943718400",
		"resources.limits.memory=1.5G":             "1350000000",
		"resources.limits.memory=500000000":        "450000000",
		"env[0].name=GOMEMLIMIT,env[0].value=1GiB": "1GiB",
	} {
		assert.Equal(t, []corev1.EnvVar{{Name: "GOMEMLIMIT", Value: limit}}, webhookPod(t, "--set", values).Spec.Containers[0].Env, values)
	}
	assert.Empty(t, webhookPod(t, "--set", "resources=null").Spec.Containers[0].Env)
}

func TestChartRestartsPodsForAClientCAButNotForATable(t *testing.T) {
	parallel(t, slots)
	assert.Equal(t, webhookPod(t), webhookPod(t, "--set-file", "machineTable=manifests/examples/machines-gke.yaml"))

	withNewCA := func() corev1.PodTemplateSpec {
		certificate, _, err := certutil.GenerateSelfSignedCertKey("client", nil, nil)
		require.NoError(t, err)
		return webhookPod(t, "--set-literal", "webhook.clientCA="+string(certificate), "--set", "webhook.clientNames={a,b}")
	}
	pod := withNewCA()
	assert.Subset(t, pod.Spec.Containers[0].Args, []string{"--client-ca-file=/etc/gpudirect/client-ca.crt", "--client-names=a", "--client-names=b"})
	assert.NotEqual(t, pod.Annotations, withNewCA().Annotations)
}

func TestChartLetsOnlyTheProvisionerReachGoogle(t *testing.T) {
	parallel(t, slots)
	egress := func(values string) (rules []string) {
		objects := renderObjects(t, "--set", "networkPolicy.enabled=true,networkPolicy.apiServerTo[0].ipBlock.cidr=10.0.0.2/32,"+values)
		for _, rule := range objectAs[networkingv1.NetworkPolicy](t, objects, "NetworkPolicy/gpudirect").Spec.Egress {
			to := "any"
			if len(rule.To) > 0 {
				to = rule.To[0].IPBlock.CIDR
			}
			for _, port := range rule.Ports {
				rules = append(rules, to+" "+port.Port.String())
			}
		}
		return rules
	}
	assert.Equal(t, []string{"10.0.0.2/32 443", "10.0.0.2/32 6443"}, egress("provisioner.enabled=false"))
	assert.Subset(t, egress("provisioner.enabled=true"), []string{"10.0.0.2/32 443", "any 443", "any 53", "169.254.169.254/32 80", "169.254.169.252/32 988"})
	assert.Equal(t, renderChart(t, "--set", "provisioner.enabled=false"), renderChart(t, "--set-string", "provisioner.enabled=false"))
}

func TestWithNoServer(t *testing.T) {
	parallel(t, slots)
	s := ownSandbox(t, sandbox.Options{OffGKE: true, HelmArgs: []string{"--set", "webhook.enabled=false"}})
	step(t, s, "the API server accepts the chart's options", testChartOptionsAreAccepted)
	step(t, s, "cleanup keeps a half-deleted pool unless told otherwise", testCleanupKeepsAHalfDeletedPool)
}

func testChartOptionsAreAccepted(t *testing.T, s *sandbox.Sandbox) {
	root, err := sandbox.Root()
	require.NoError(t, err)
	crds, err := filepath.Glob(filepath.Join(root, ".tools", "cert-manager-*.yaml"))
	require.NoError(t, err)
	require.Len(t, crds, 1)
	for _, verb := range [][]string{{"create"}, {"wait", "--for=condition=Established"}} {
		_, stderr, err := runProgram(t, s, "", "kubectl", append(verb, "--filename", crds[0])...)
		require.NoError(t, err, stderr)
	}
	// The namespace is restricted, and a Job or Deployment whose pods it would refuse draws a warning.
	for _, issuer := range []string{"certificate.lifetime=720h", "certManager.issuerRef.kind=ClusterIssuer,certManager.issuerRef.name=internal"} {
		manifest := renderChart(t, "--set", everyOption+",exporter.enabled=false,"+issuer)
		_, stderr, err := runProgram(t, s, manifest, "kubectl", "apply", "--server-side", "--dry-run=server", "--validate=strict", "--filename", "-")
		require.NoError(t, err, stderr)
		assert.Empty(t, stderr)
	}
}

func TestChartLeavesTheCertificateToCertManager(t *testing.T) {
	parallel(t, slots)
	objects := renderObjects(t, "--set", "certManager.enabled=true")
	field := func(key string, path ...string) any {
		require.Contains(t, objects, key)
		value, _, err := unstructured.NestedFieldNoCopy(objects[key].Object, path...)
		require.NoError(t, err)
		return value
	}
	assert.Equal(t, sandbox.Namespace+"/gpudirect", objects["MutatingWebhookConfiguration/gpudirect"].GetAnnotations()["cert-manager.io/inject-ca-from"])
	assert.Equal(t, []any{"gpudirect." + sandbox.Namespace + ".svc"}, field("Certificate/gpudirect", "spec", "dnsNames"))
	issuer := fmt.Sprint("Issuer/", field("Certificate/gpudirect", "spec", "issuerRef", "name"))
	assert.Equal(t, field("Certificate/gpudirect-ca", "spec", "secretName"), field(issuer, "spec", "ca", "secretName"))
	assert.Contains(t, objects, fmt.Sprint("Issuer/", field("Certificate/gpudirect-ca", "spec", "issuerRef", "name")))

	pod := objectAs[appsv1.Deployment](t, objects, "Deployment/gpudirect").Spec.Template.Spec
	assert.Equal(t, field("Certificate/gpudirect", "spec", "secretName"), pod.Volumes[1].Secret.SecretName)
	assert.Contains(t, pod.Containers[0].Args, "--cert-dir="+pod.Containers[0].VolumeMounts[1].MountPath)
	assert.NotRegexp(t, "secrets|mutatingwebhookconfigurations", fmt.Sprint(field("Role/gpudirect", "rules"), field("ClusterRole/gpudirect", "rules")))
}

// `make test-node` runs the hook itself.
func testCleanupKeepsAHalfDeletedPool(t *testing.T, s *sandbox.Sandbox) {
	cleanup := func(args ...string) string {
		stdout, stderr, err := runProgram(t, s, "", "gpudirect", append([]string{"cleanup"}, args...)...)
		require.NoError(t, err, stderr)
		return stdout
	}
	// A tenant's copy of our Deployment is no provisioner.
	copied := objectAs[appsv1.Deployment](t, renderObjects(t), "Deployment/gpudirect")
	copied.Namespace, copied.Spec.Replicas = "default", new(int32(0))
	require.NoError(t, s.Client.Create(t.Context(), &copied))
	assert.Equal(t, "Nothing waits for gpudirect.\n", cleanup("--dry-run"))

	pool := newPool(t, "l4", "machineType: g2-standard-24, deletionPolicy: Delete")
	pool.Finalizers = []string{v1alpha1.TeardownFinalizer}
	pod := newPod("default", 1)
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: v1alpha1.ProvisioningGate}}
	require.NoError(t, errors.Join(s.Client.Create(t.Context(), pod), s.Client.Create(t.Context(), pool), s.Client.Delete(t.Context(), pool)))

	lifted := "Pod default/" + pod.Name + ": lifted the gate"
	assert.Contains(t, cleanup("--dry-run", "--abandon"), lifted+" (dry run)\n")
	out := cleanup()
	assert.Contains(t, out, lifted+"\n")
	assert.Contains(t, out, "GPUPool l4: left half deleted")
	require.NoError(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
	assert.Empty(t, pod.Spec.SchedulingGates)

	assert.Contains(t, cleanup("--abandon"), "GPUPool l4: removed the finalizer")
	assert.NoError(t, gkeSandbox{s}.isGone(t.Context(), pool))
}

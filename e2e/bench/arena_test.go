//go:build linux

package bench

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

var vpcs = strings.Fields("vpc1 vpc2 vpc3 vpc4 vpc5 vpc6 vpc7 vpc8")

// The mutators. Each has a namespace of this name for each size.
const (
	ours, floor, kubebuilder, policy = "gpudirect", "floor", "kubebuilder", "policy"
	capture                          = "capture"
)

func namespaceOf(mutator string, z size) string { return mutator + "-" + strings.ToLower(z.name) }

// arena is a cluster in which gpudirect and its rivals make the same change to the same pods.
type arena struct {
	*sandbox.Sandbox
	b    *testing.B
	api  rest.Interface
	http *http.Client

	rivalAddress string
	rivalPID     int
	rivalCA      []byte
	dir          string

	jobs map[size]*job
	// patches are as gpudirect answered.
	patches map[size][]byte
}

// newArena runs a Job of each size, and learns from it.
func newArena(b *testing.B, sizes ...size) *arena {
	var excluded []string
	for _, mutator := range []string{floor, kubebuilder, policy} {
		for _, z := range sizes {
			excluded = append(excluded, namespaceOf(mutator, z))
		}
	}
	a := &arena{b: b, dir: b.TempDir(), jobs: map[size]*job{}, patches: map[size][]byte{}, Sandbox: start(b, sandbox.Options{
		Networks: vpcs, Nodes: []*corev1.Node{sim.GKENode("mega-0", "a3-megagpu-8g", "mega", vpcs...)}, Objects: []client.Object{sim.TCPXOInstaller()},
		HelmArgs:      []string{"--set", "webhook.excludeNamespaces={" + strings.Join(excluded, ",") + "}"},
		APIServerArgs: []string{"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true"},
	})}
	for _, namespace := range excluded {
		require.NoError(b, a.CreateNamespace(b.Context(), namespace, nil))
	}
	config := rest.CopyConfig(a.Config)
	config.WarningHandler = rest.NoWarnings{}
	a.api = kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient()
	// As the API server does, it speaks HTTP/1.1 and keeps its connections.
	a.http = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, MaxIdleConnsPerHost: connections}}

	certificate, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	require.NoError(b, errors.Join(err, a.write("tls.crt", certificate), a.write("tls.key", key)))
	a.rivalCA = certificate
	a.rivalAddress, a.rivalPID, err = a.StartRival(b.Context(), a.dir)
	require.NoError(b, err)
	for _, z := range sizes {
		a.learn(z)
	}
	return a
}

func (a *arena) write(name string, data []byte) error {
	return os.WriteFile(filepath.Join(a.dir, name), data, 0o600)
}

// learn captures the reviews of a Job's pods, and gives the rivals gpudirect's patch for them.
func (a *arena) learn(z size) {
	a.jobs[z] = a.captureJob(z)
	answer, err := a.post(a.url(ours, z), a.jobs[z].firstCalls[0])
	require.NoError(a.b, err)
	var review admissionv1.AdmissionReview
	require.NoError(a.b, json.Unmarshal(answer, &review))
	require.Contains(a.b, string(review.Response.Patch), "tcpgpudmarxd", string(answer))
	a.patches[z] = review.Response.Patch
	empty := `{"metadata": {"labels": {}, "annotations": {}}, "spec": {"tolerations": [], "volumes": [], "containers": [{"env": [], "volumeMounts": []}]}}`
	additions, err := apply(a.patches[z], []byte(empty))
	require.NoError(a.b, errors.Join(err, a.write(z.name+".patch", a.patches[z]), a.write("additions.json", additions)))
}

func (a *arena) url(mutator string, z size) string {
	if mutator == ours {
		return "https://" + a.Server.WebhookAddress + "/mutate"
	}
	return "https://" + a.rivalAddress + "/" + mutator + "/" + z.name
}

// register copies gpudirect's own configuration, and changes only where it leads and which namespace it serves.
// The copy runs before gpudirect's, by its name.
func (a *arena) register(mutator string, z size, namespace string) {
	var configuration registrationv1.MutatingWebhookConfiguration
	require.NoError(a.b, a.Client.Get(a.b.Context(), client.ObjectKey{Name: "gpudirect"}, &configuration))
	configuration.ObjectMeta = metav1.ObjectMeta{Name: "bench-" + namespaceOf(mutator, z)}
	for i := range configuration.Webhooks {
		webhook := &configuration.Webhooks[i]
		webhook.ClientConfig = registrationv1.WebhookClientConfig{URL: new(a.url(mutator, z)), CABundle: a.rivalCA}
		webhook.NamespaceSelector.MatchExpressions[0] = metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: []string{namespace}}
	}
	require.NoError(a.b, a.Client.Create(a.b.Context(), &configuration))
}

// registerPolicy writes gpudirect's patch as a MutatingAdmissionPolicy.
func (a *arena) registerPolicy(z size) {
	var operations []struct {
		Path  string
		Value any
	}
	require.NoError(a.b, json.Unmarshal(a.patches[z], &operations))
	var patch []string
	for _, op := range operations {
		patch = append(patch, fmt.Sprintf(`JSONPatch{op: "add", path: %q, value: %s}`, op.Path, cel(op.Value)))
	}
	name := namespaceOf(policy, z)
	for kind, spec := range map[string]string{
		"MutatingAdmissionPolicy": fmt.Sprintf(`{"failurePolicy": "Fail", "reinvocationPolicy": "Never", "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": %s}}],
			"matchConstraints": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": %q}},
				"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]}}`, encode(a.b, "["+strings.Join(patch, ", ")+"]"), name),
		"MutatingAdmissionPolicyBinding": fmt.Sprintf(`{"policyName": %q}`, name),
	} {
		var err error
		for _, version := range []string{"v1", "v1beta1"} {
			object := &unstructured.Unstructured{}
			require.NoError(a.b, object.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "admissionregistration.k8s.io/%s", "kind": %q, "metadata": {"name": %q}, "spec": %s}`, version, kind, name, spec)))
			if err = a.Client.Create(a.b.Context(), object); !meta.IsNoMatchError(err) {
				break
			}
		}
		require.NoError(a.b, err)
	}
}

// cel writes a JSON value as an expression. CEL wants the members of a literal to have one type, hence dyn.
func cel(value any) string {
	var members []string
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			members = append(members, fmt.Sprintf("%q: dyn(%s)", key, cel(v[key])))
		}
		return "{" + strings.Join(members, ", ") + "}"
	case []any:
		for _, item := range v {
			members = append(members, "dyn("+cel(item)+")")
		}
		return "[" + strings.Join(members, ", ") + "]"
	case string:
		return strconv.Quote(v)
	}
	return fmt.Sprint(value)
}

func (a *arena) post(url string, body []byte) ([]byte, error) {
	response, err := a.http.Post(url, "application/json", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

func (a *arena) dryRun(namespace string, pod []byte) ([]byte, error) {
	return a.api.Post().Namespace(namespace).Resource("pods").Param("dryRun", "All").SetHeader("Content-Type", "application/json").Body(pod).DoRaw(a.b.Context())
}

func (a *arena) create(namespace string, pod []byte) ([]byte, error) {
	answer, err := a.api.Post().Namespace(namespace).Resource("pods").SetHeader("Content-Type", "application/json").Body(pod).DoRaw(a.b.Context())
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, answer)
	}
	return answer, nil
}

func encode(b *testing.B, value any) []byte {
	data, err := json.Marshal(value)
	require.NoError(b, err)
	return data
}

func apply(patch, document []byte) ([]byte, error) {
	decoded, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, err
	}
	return decoded.Apply(document)
}

// samePod compares two pods in JSON, but for their names, their index in the job and the random name of the token's volume.
func samePod(a, b []byte) error {
	var pods [2]corev1.Pod
	for i, data := range [][]byte{a, b} {
		if err := json.Unmarshal(tokenName.ReplaceAll(data, nil), &pods[i]); err != nil {
			return err
		}
		setIndex(&pods[i], 0)
	}
	if !equality.Semantic.DeepEqual(pods[0].Spec, pods[1].Spec) || !maps.Equal(pods[0].Annotations, pods[1].Annotations) || !maps.Equal(pods[0].Labels, pods[1].Labels) {
		return fmt.Errorf("the pods differ:\n%.9000s\n%.9000s", a, b)
	}
	return nil
}

var tokenName = regexp.MustCompile(`kube-api-access-\w+`)

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/podgen"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

func marshal(t require.TestingT, value any) []byte {
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return data
}

func unmarshal[T any](t require.TestingT, data []byte) (value T) {
	require.NoError(t, json.Unmarshal(data, &value))
	return value
}

// forEachWiredPod calls check with each generated pod that is not refused, before and after its patch.
func forEachWiredPod(t *testing.T, prepare func(*corev1.Pod) []byte, check func(t *rapid.T, before, after []byte)) {
	table, err := machineconfig.Load("")
	require.NoError(t, err)
	wired, refused := 0, 0
	rapid.Check(t, func(t *rapid.T) {
		before := prepare(podgen.Pod().Draw(t, "pod"))
		pod := unmarshal[*inject.Pod](t, before)
		result, err := inject.Wire(pod, table, inject.Cluster{})
		again, errAgain := inject.Wire(pod, table, inject.Cluster{})
		require.Equal(t, string(marshal(t, result)), string(marshal(t, again)), "equal input gives equal bytes")
		require.Equal(t, err, errAgain)
		require.Equal(t, unmarshal[*inject.Pod](t, before), pod, "the input is not modified")
		if err != nil {
			refused++
			return
		}
		wired++
		patch, err := jsonpatch.DecodePatch(marshal(t, result.Patch))
		require.NoError(t, err)
		after, err := patch.Apply(before)
		require.NoError(t, err, "the patch applies")

		second, err := inject.Wire(unmarshal[*inject.Pod](t, after), table, inject.Cluster{})
		require.NoError(t, err)
		require.Empty(t, second.Patch, "a second pass changes nothing")
		check(t, before, after)
	})
	t.Logf("%d pods were wired and %d refused", wired, refused)
	assert.Greater(t, wired, 2*refused, "refusing everything would satisfy every property")
}

func TestNothingOfTheUsersIsLost(t *testing.T) {
	withUnknownFields := func(pod *corev1.Pod) []byte {
		// Everything that has a name, and the spec, gets a field that no Kubernetes knows.
		parts := bytes.Split(marshal(t, pod), []byte(`{"name":`))
		marked := parts[0]
		for i, part := range parts[1:] {
			marked = fmt.Appendf(marked, `{"future":%d,"name":%s`, i, part)
		}
		return bytes.Replace(marked, []byte(`"spec":{`), []byte(`"spec":{"future":{"a":[1]},`), 1)
	}
	forEachWiredPod(t, withUnknownFields, func(t *rapid.T, before, after []byte) {
		require.NoError(t, survives("", unmarshal[any](t, before), unmarshal[any](t, after)))
		was, is := unmarshal[corev1.Pod](t, before), unmarshal[corev1.Pod](t, after)
		require.Len(t, is.Spec.Containers, len(was.Spec.Containers))
		for i, c := range was.Spec.Containers {
			added := is.Spec.Containers[i].Env[:len(is.Spec.Containers[i].Env)-len(c.Env)]
			for _, e := range added {
				require.False(t, slices.ContainsFunc(c.Env, func(own corev1.EnvVar) bool { return own.Name == e.Name }), "%s is set twice", e.Name)
			}
		}
	})
}

// survives checks that after holds all of before, with lists in their order. It works on untyped JSON, since
// no type has the unknown fields.
func survives(path string, before, after any) error {
	switch was := before.(type) {
	case map[string]any:
		is, _ := after.(map[string]any)
		for key, value := range was {
			now := is[key]
			if key == "value" && was["name"] == "LD_LIBRARY_PATH" {
				value, now = directories(value), directories(now)
			}
			if err := survives(path+"/"+key, value, now); err != nil {
				return err
			}
		}
	case []any:
		rest, _ := after.([]any)
		for _, item := range was {
			i := slices.IndexFunc(rest, func(candidate any) bool { return survives(path, item, candidate) == nil })
			if i < 0 {
				return fmt.Errorf("%s lost or moved %v", path, item)
			}
			rest = rest[i+1:]
		}
	default:
		var wasList, isList any
		switch {
		case before == after, strings.HasSuffix(path, v1alpha1.InjectedAnnotation):
		case strings.HasSuffix(path, "/interfaces") && json.Unmarshal(fmt.Append(nil, before), &wasList) == nil && json.Unmarshal(fmt.Append(nil, after), &isList) == nil:
			return survives(path, wasList, isList)
		default:
			return fmt.Errorf("%s changed from %v to %v", path, before, after)
		}
	}
	return nil
}

func directories(libraryPath any) (dirs []any) {
	for dir := range strings.SplitSeq(fmt.Sprint(libraryPath), ":") {
		dirs = append(dirs, dir)
	}
	return dirs
}

// saysWhichPlugin tells a pod that is wired the same whatever installers the cluster has.
func saysWhichPlugin(pod *corev1.Pod) bool { return pod.Annotations[v1alpha1.PluginAnnotation] != "" }

func TestTheAPIServerTakesEveryWiredPodAndTheWebhookGivesTheSame(t *testing.T) {
	namespace := newNamespace(t, shared, "")
	// kube-system is out of the webhook's reach, so it shows what the API server makes of a pod by itself.
	require.NoError(t, shared.CreateNamespace(t.Context(), "kube-system", nil))
	forEachWiredPod(t, func(pod *corev1.Pod) []byte { return marshal(t, pod) }, func(rt *rapid.T, before, after []byte) {
		// The API server takes twenty times as long over a pod as wiring does, so it gets a third of them.
		if crc32.ChecksumIEEE(before)%3 != 0 {
			return
		}
		plain, offline, online := admit(rt, "kube-system", before), admit(rt, "kube-system", after), admit(rt, namespace, before)
		require.Equal(rt, offline.Annotations, online.Annotations)
		if saysWhichPlugin(plain) {
			require.Equal(rt, offline.Spec, online.Spec)
		}
		if _, asked := plain.Annotations[v1alpha1.SidecarLimitsAnnotation]; !asked || plain.Status.QOSClass == corev1.PodQOSGuaranteed {
			require.Equal(rt, plain.Status.QOSClass, online.Status.QOSClass)
		}
	})
}

// admit returns a pod as the API server would store it, less what the API server adds before any webhook runs,
// whose place in the lists depends on who came first.
func admit(t interface {
	require.TestingT
	Context() context.Context
}, namespace string, data []byte,
) *corev1.Pod {
	pod := unmarshal[*corev1.Pod](t, data)
	pod.Namespace, pod.Name = namespace, "pod"
	require.NoError(t, shared.Client.Create(t.Context(), pod, client.DryRunAll, client.FieldValidation(metav1.FieldValidationStrict)))
	const token = "kube-api-access-"
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, token) })
	pod.Spec.Tolerations = slices.DeleteFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.TolerationSeconds != nil })
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			list[i].VolumeMounts = slices.DeleteFunc(list[i].VolumeMounts, func(m corev1.VolumeMount) bool { return strings.HasPrefix(m.Name, token) })
		}
	}
	return pod
}

func TestTheCommandLineAndTheWebhookGiveTheSamePod(t *testing.T) {
	namespace := newNamespace(t, shared, "")
	require.NoError(t, shared.CreateNamespace(t.Context(), "kube-system", nil))
	compared := 0
	for seed := range 60 {
		pod := podgen.Pod().Filter(saysWhichPlugin).Example(seed)
		input, err := yaml.Marshal(pod)
		require.NoError(t, err)
		stdout, stderr, err := runProgram(t, shared, string(input), "gpudirect", "inject", "-f", "-")
		if err != nil {
			require.EqualError(t, err, "exit status 1")
			_, cause, found := strings.Cut(strings.TrimSpace(stderr), "is refused: ")
			require.True(t, found, stderr)
			pod.Namespace, pod.Name = namespace, "pod"
			require.ErrorContains(t, shared.Client.Create(t.Context(), pod, client.DryRunAll), cause)
			continue
		}
		output, err := yaml.YAMLToJSONStrict([]byte(stdout))
		require.NoError(t, err)
		offline, online := admit(t, "kube-system", output), admit(t, namespace, marshal(t, pod))
		require.Equal(t, offline.Annotations, online.Annotations)
		require.Equal(t, offline.Spec, online.Spec)
		require.Equal(t, offline.Spec, admit(t, namespace, output).Spec, "the webhook leaves the command's output alone")
		compared++
	}
	assert.Greater(t, compared, 40)
}

func TestTheAPIServerTakesEveryWiredWorkload(t *testing.T) {
	wired, stderr, err := runProgram(t, shared, "", "gpudirect", "inject", "-f", "cmd/gpudirect/testdata/workloads.yaml")
	require.NoError(t, err, stderr)
	created, stderr, err := runProgram(t, shared, wired, "kubectl", "create", "--dry-run=server", "-f", "-")
	require.NoError(t, err, stderr)
	assert.Equal(t, 10, strings.Count(created, "created"))
}

package inject_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

const (
	accelerator  = "cloud.google.com/gke-accelerator"
	instanceType = "node.kubernetes.io/instance-type"
	interfaces   = "networking.gke.io/interfaces"
	record       = "gpudirect.dev/injected"

	tcpxImage  = "us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpx/tcpgpudmarxd-dev"
	tcpxoImage = "us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo/tcpgpudmarxd-dev"
)

// given is a pod with a container "main", and its surroundings. The strings are entries of YAML flow
// mappings, in which "~/" stands for our prefix.
type given struct {
	// mode is the inject annotation, if it is not empty.
	mode        string
	annotations string
	metadata    string
	spec        string
	// main is added to the first container. It has gpus GPUs, or 8, unless main gives its resources.
	main string
	gpus int
	// others are further containers.
	others string

	table   string
	cluster inject.Cluster
}

func (g given) json(t *testing.T) []byte {
	t.Helper()
	join := func(entries ...string) (joined string) {
		for _, entry := range entries {
			if entry != "" {
				joined += entry + ", "
			}
		}
		return joined
	}
	var mode, annotations, resources string
	if g.mode != "" {
		mode = fmt.Sprintf("~/inject: %q", g.mode)
	}
	if all := join(mode, g.annotations); all != "" {
		annotations = "annotations: {" + all + "}"
	}
	if !strings.Contains(g.main, "resources:") {
		resources = fmt.Sprintf("resources: {limits: {nvidia.com/gpu: %d}}", cmp.Or(g.gpus, 8))
	}
	text := fmt.Sprintf("{metadata: {%s}, spec: {%s containers: [%s]}}",
		join(annotations, g.metadata), join(g.spec), join("{"+join("name: main, image: app", resources, g.main)+"}", g.others))
	data, err := yaml.YAMLToJSONStrict([]byte(strings.ReplaceAll(text, "~/", "gpudirect.dev/")))
	require.NoError(t, err, text)
	return data
}

var builtinTable = sync.OnceValues(func() (*machineconfig.Table, error) { return machineconfig.Parse("table", nil) })

func (g given) try(t *testing.T, data []byte) (inject.Result, error) {
	t.Helper()
	table, err := builtinTable()
	if g.table != "" {
		table, err = machineconfig.Parse("table", []byte(g.table))
	}
	require.NoError(t, err)
	var pod inject.Pod
	require.NoError(t, json.Unmarshal(data, &pod))
	return inject.Wire(&pod, table, g.cluster)
}

// wired is a pod after its patch.
type wired struct {
	corev1.Pod
	inject.Result
	raw []byte
}

func (g given) wire(t *testing.T) wired {
	t.Helper()
	return g.rewire(t, g.json(t))
}

// rewire applies the patch with the API server's kind of library, and checks that a second pass has none.
func (g given) rewire(t *testing.T, data []byte) wired {
	t.Helper()
	result, err := g.try(t, data)
	require.NoError(t, err)
	w := wired{Result: result, raw: data}
	if len(result.Patch) > 0 {
		encoded, err := json.Marshal(result.Patch)
		require.NoError(t, err)
		w.raw = patched(t, data, string(encoded))
	}
	require.NoError(t, json.Unmarshal(w.raw, &w.Pod))

	again, err := g.try(t, w.raw)
	require.NoError(t, err)
	require.Empty(t, again.Patch, "second pass")
	// kubectl shows the warnings of both passes.
	require.Subset(t, result.Warnings, again.Warnings, "second pass")
	return w
}

func patched(t *testing.T, data []byte, operations string) []byte {
	t.Helper()
	patch, err := jsonpatch.DecodePatch([]byte(operations))
	require.NoError(t, err)
	data, err = patch.Apply(data)
	require.NoError(t, err)
	return data
}

func (g given) refused(t *testing.T, fragments ...string) {
	t.Helper()
	result, err := g.try(t, g.json(t))
	var refusal *inject.Refusal
	require.ErrorAs(t, err, &refusal)
	assert.Empty(t, result.Patch)
	for _, fragment := range fragments {
		assert.Contains(t, refusal.Message, fragment)
	}
}

func (w wired) main() corev1.Container { return w.Spec.Containers[0] }

func (w wired) sidecar() corev1.Container { return w.Spec.InitContainers[len(w.Spec.InitContainers)-1] }

func (w wired) warned() string { return strings.Join(w.Warnings, "\n") }

// nics returns the interfaces annotation as "eth0=default eth1=...".
func (w wired) nics(t *testing.T) string {
	t.Helper()
	var entries []struct{ InterfaceName, Network string }
	require.NoError(t, json.Unmarshal([]byte(w.Annotations[interfaces]), &entries))
	var pairs []string
	for _, e := range entries {
		pairs = append(pairs, e.InterfaceName+"="+e.Network)
	}
	return strings.Join(pairs, " ")
}

// mounts maps each of a container's mount paths to the node's path, or else to the volume's name.
func (w wired) mounts(c corev1.Container) map[string]string {
	mounts := map[string]string{}
	for _, m := range c.VolumeMounts {
		mounts[m.MountPath] = m.Name
		for _, v := range w.Spec.Volumes {
			if v.Name == m.Name && v.HostPath != nil {
				mounts[m.MountPath] = v.HostPath.Path
			}
		}
	}
	return mounts
}

func env(c corev1.Container) map[string]string {
	values := map[string]string{}
	for _, e := range c.Env {
		values[e.Name] = e.Value
	}
	return values
}

// nodes makes a cluster of GKE nodes, each given as "name machine-type accelerator pool".
func nodes(descriptions ...string) (cluster inject.Cluster) {
	for _, description := range descriptions {
		f := strings.Fields(description)
		labels := map[string]string{instanceType: f[1], accelerator: f[2], "cloud.google.com/gke-nodepool": f[3]}
		if strings.HasPrefix(f[1], "a4x") {
			labels["kubernetes.io/arch"] = "arm64"
		}
		cluster.Nodes = append(cluster.Nodes, inject.Node{Name: f[0], Labels: labels})
	}
	return cluster
}

func affinity(terms ...string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + strings.Join(terms, ", ") + "]}}}"
}

func expression(key, operator, values string) string {
	return fmt.Sprintf("{matchExpressions: [{key: %s, operator: %s, values: [%s]}]}", key, operator, values)
}

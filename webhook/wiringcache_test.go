package webhook

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// jobTraits are what wiring reads of a Job and its cluster. Each is an index into a few choices.
type jobTraits struct{ machine, mode, variable, tokenPath, daemon, fqdn, dranet, installer, mesh, table int }

// pod returns one as the Job controller and the API server make it.
func (j jobTraits) pod(index int, token string) *corev1.Pod {
	number := strconv.Itoa(index)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "train-" + number + "-", OwnerReferences: []metav1.OwnerReference{{Kind: "Job", Name: "train", UID: "job", Controller: new(true)}},
		Labels: map[string]string{batchv1.JobCompletionIndexAnnotation: number},
		Annotations: map[string]string{
			batchv1.JobCompletionIndexAnnotation: number,
			v1alpha1.InjectKey:                   []string{"auto", "auto", "auto", "schedule", "env", "off"}[j.mode%6],
			v1alpha1.MachineTypeAnnotation:       []string{"a3-high", "a3-mega", "a4"}[j.machine%3],
		},
	}}
	if j.dranet%4 == 0 {
		pod.Annotations[v1alpha1.DRANETAnnotation] = "true"
	}
	// The hostname is too long from the index 10.
	pod.Spec.Hostname, pod.Spec.Subdomain, pod.Spec.SetHostnameAsFQDN = "train-"+number, strings.Repeat("s", 33), new(j.fqdn%3 == 0)
	pod.Spec.Volumes = []corev1.Volume{{Name: tokenVolumePrefix + token, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{}}}}
	mount := func(path string) []corev1.VolumeMount {
		return []corev1.VolumeMount{{Name: tokenVolumePrefix + token, MountPath: path}}
	}
	pod.Spec.Containers = []corev1.Container{{
		Name: "main", VolumeMounts: mount([]string{"/var/run/secrets/kubernetes.io/serviceaccount", "/run/tcpx", "/usr/local/nvidia", "/dev/shm"}[j.tokenPath%4]),
		Env:       [][]corev1.EnvVar{nil, {{Name: "LD_LIBRARY_PATH", Value: "/a"}}, {{Name: "LD_LIBRARY_PATH", Value: "/b"}}, {{Name: "NCCL_CROSS_NIC", Value: "9"}}}[j.variable%4],
		Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}},
	}}
	if j.daemon%3 == 0 {
		// Its socket is in the token's volume, which the patch then names.
		pod.Spec.InitContainers = []corev1.Container{{Name: "rxdm", Image: "gpudirect-tcpx/tcpgpudmarxd-dev:v2.0.15", Args: []string{"--uds_path=/run/tcpx"}, VolumeMounts: mount("/run")}}
	}
	return pod
}

func (j jobTraits) cluster() inject.Cluster {
	installer := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "nccl-tcpxo-installer"}}
	installer.Spec.Template.Spec.Containers = []corev1.Container{{Name: installer.Name, Image: "plugin:" + []string{"v1.0.12", "v1.0.15"}[j.installer%2]}}
	return inject.Cluster{
		Admitting: true, Namespace: "team", DaemonSets: []inject.DaemonSet{inject.DaemonSetOf(installer)},
		NamespaceLabels: map[string]string{"istio-injection": []string{"enabled", "disabled"}[j.mesh%2]},
	}
}

func requestFor(t *testing.T, cache wiringCache, pod []byte) *request {
	req := &request{}
	require.NoError(t, json.Unmarshal(pod, &req.Object))
	require.NoError(t, cache.decodePod(req))
	return req
}

func TestACachedWiringIsWhatThePodWouldGetAfresh(t *testing.T) {
	other, err := machineconfig.Parse("t", []byte(`machines: {a3-highgpu-8g: &env {env: {OTHER: "1"}}, a3-megagpu-8g: *env, a4-highgpu-8g: *env}`))
	require.NoError(t, err)
	tables, random, cache := []*machineconfig.Table{newFixture(t).table(), other}, rand.New(rand.NewPCG(1, 1)), newWiringCache()
	var j jobTraits
	traits := []*int{&j.machine, &j.mode, &j.variable, &j.tokenPath, &j.daemon, &j.fqdn, &j.dranet, &j.installer, &j.mesh, &j.table}
	calls, hits := 0, 0
	wire := func(pod []byte) wiring {
		req, table := requestFor(t, cache, pod), tables[j.table%2]
		got, err := cache.wire(req, table, j.cluster())
		var own inject.Pod
		require.NoError(t, json.Unmarshal(pod, &own))
		want, wantErr := wirePod(&own, table, j.cluster())
		require.Equal(t, wantErr, err)
		require.Equal(t, want, got, "%+v", j)
		if req.cached != nil {
			hits++
		} else {
			require.Equal(t, own, req.Pod, "a pod that is wired afresh is its own, and is not changed")
		}
		if calls++; got.ClaimTemplate != nil {
			got.ClaimTemplate.ResourceVersion = "1" // As the client that creates it does.
		}
		return got
	}
	for range 1500 {
		if random.IntN(3) == 0 {
			*traits[random.IntN(len(traits))] = random.IntN(12)
		}
		pod := marshal(t, j.pod(random.IntN(20), fmt.Sprintf("%05d", random.IntN(1e5))))
		if first := wire(pod); len(first.patch) > 0 {
			patch, err := jsonpatch.DecodePatch(first.patch)
			require.NoError(t, err)
			pod, err = patch.Apply(pod)
			require.NoError(t, err)
			var patched corev1.Pod // The API server writes the fields in their own order.
			require.NoError(t, json.Unmarshal(pod, &patched))
			wire(marshal(t, patched))
		}
	}
	assert.Greater(t, hits, calls/4)
}

func TestTheWiringCacheIsBounded(t *testing.T) {
	table, cache := newFixture(t).table(), newWiringCache()
	j := jobTraits{machine: 1, daemon: 1, fqdn: 1, dranet: 1}
	req := requestFor(t, cache, marshal(t, j.pod(0, "abcde")))
	wireJobs := func() {
		for i := range 3 * maxCachedWirings {
			req.Object.Metadata.OwnerReferences[0].UID = types.UID(strconv.Itoa(i))
			_, err := cache.wire(req, table, j.cluster())
			require.NoError(t, err)
		}
	}
	req.size = maxCachedSize + 1
	wireJobs()
	assert.Zero(t, cache.entries.Len())
	req.size = maxCachedSize
	wireJobs()
	assert.Equal(t, maxCachedWirings, cache.entries.Len())
}

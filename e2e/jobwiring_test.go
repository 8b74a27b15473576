package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
)

func TestTwoReplicasServeJobs(t *testing.T) {
	s := newGKE(t, sandbox.Options{Replicas: 2, APIServerArgs: []string{"--enable-admission-plugins=OwnerReferencesPermissionEnforcement"}})
	t.Run("a Job with its own plugin goes from an empty cluster to Complete", func(t *testing.T) { testAJobWithItsOwnPluginCompletes(t, s) })
	require.NoError(t, s.Sim.CreateNetworks(t.Context(), 8244, vpcs...))
	s.awaitNoPool(t, "default")
	// No controller runs behind these, so the tests make their Jobs and StatefulSets.
	kubectl(t, s.Sandbox, sandbox.LooseCRD("jobset.x-k8s.io", "v1alpha2", "JobSet", "jobsets")+"\n---\n"+
		sandbox.LooseCRD("leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet", "leaderworkersets"), "create", "-f", "-")
	t.Run("side by side", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, gkeSandbox){
			"codes arrive":                                testCodesArrive,
			"findings reach what the user describes":      testFindingsReachWhatTheUserDescribes,
			"an audit only reports":                       testAnAuditOnlyReports,
			"a job whose pool is deleted has to restart":  testAJobWhosePoolIsDeleted,
			"a JobSet agrees until it restarts":           testAJobSetAgreesUntilItRestarts,
			"a StatefulSet agrees until it is rolled out": testAStatefulSetAgreesUntilItIsRolledOut,
			"a tenant cannot write a record":              testATenantCannotWriteARecord,
		} {
			t.Run(name, func(t *testing.T) { t.Parallel(); test(t, s) })
		}
	})
	// These disturb the server.
	t.Run("200 pods agree", func(t *testing.T) { testTwoHundredPodsAgree(t, s) })
	t.Run("without the CRD a job runs and is warned", func(t *testing.T) {
		namespace := newNamespace(t, s.Sandbox, "tcpxo")
		kubectl(t, s.Sandbox, "", "delete", "crd", "jobwirings.gpudirect.dev")
		require.NoError(t, s.Client.Create(t.Context(), jobOf("train", held(newPod(namespace, 8)), 2)))
		assert.Equal(t, "vpc1", networkOf(t, awaitPods(t, s.Sandbox, namespace, 2)))
		awaitEvents(t, s.Sandbox, namespace, []string{"JobNotRecorded"}, "Warning JobNotRecorded Job/train")
	})
	t.Run("an audit blocks nothing while the webhook is down", func(t *testing.T) {
		for _, replica := range s.Replicas {
			replica.Kill()
		}
		for _, spelling := range []string{"audit", "AUDIT", "AuDit"} {
			assert.NoError(t, s.Client.Create(t.Context(), newPod(newNamespace(t, s.Sandbox, spelling), 8), client.DryRunAll))
		}
		assert.ErrorContains(t, s.Client.Create(t.Context(), newPod(newNamespace(t, s.Sandbox, "auto"), 8), client.DryRunAll), "failed calling webhook")
	})
}

// held keeps a pod from being scheduled, so that it lives as long as the test needs.
func held(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/held"}}
	return pod
}

func inJob(name string) client.ListOption { return client.MatchingLabels{batchv1.JobNameLabel: name} }

func awaitPods(t *testing.T, s *sandbox.Sandbox, namespace string, count int, options ...client.ListOption) []corev1.Pod {
	t.Helper()
	options = append(options, client.InNamespace(namespace))
	await(t, fmt.Sprint(count, " pods"), func(ctx context.Context) error {
		names := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
		if err := s.Client.List(ctx, names, options...); err != nil || len(names.Items) == count {
			return err
		}
		return fmt.Errorf("there are %d", len(names.Items))
	})
	var pods corev1.PodList
	require.NoError(t, s.Client.List(t.Context(), &pods, options...))
	return pods.Items
}

// networkOf returns the Network of eth1, and fails unless all the pods name the same Networks.
func networkOf(t *testing.T, pods []corev1.Pod) string {
	t.Helper()
	const interfaces = "networking.gke.io/interfaces"
	for _, pod := range pods {
		require.Equal(t, pods[0].Annotations[interfaces], pod.Annotations[interfaces])
	}
	return unmarshal[[]struct{ Network string }](t, []byte(pods[0].Annotations[interfaces]))[1].Network
}

// total sums a metric over the replicas.
func (s gkeSandbox) total(t *testing.T, prefix string) (sum int) {
	for _, replica := range s.Replicas {
		sum += metric(t, replica, prefix)
	}
	return sum
}

// createPoolFor returns a pool that has a namespace's name and serves only it, once new pods there go to it.
func (s gkeSandbox) createPoolFor(t *testing.T, namespace string) *v1alpha1.GPUPool {
	t.Helper()
	pool := s.createPool(t, namespace, "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: "+namespace+"}}")
	s.awaitEachReplica(t, namespace, "pool="+namespace)
	return pool
}

// awaitNoPool returns once new pods in a namespace get the cluster's own Networks.
func (s gkeSandbox) awaitNoPool(t *testing.T, namespace string) {
	t.Helper()
	s.awaitEachReplica(t, namespace, `\"vpc1\"`)
}

// awaitEachReplica returns once every replica's patch for a new TCPXO pod holds a text.
func (s gkeSandbox) awaitEachReplica(t *testing.T, namespace, text string) {
	t.Helper()
	review := marshal(t, admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, Operation: admissionv1.Create, Namespace: namespace, DryRun: new(true),
			Object: runtime.RawExtension{Object: newPod(namespace, 8, v1alpha1.InjectKey, "tcpxo")},
		},
	})
	direct := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	defer direct.CloseIdleConnections()
	for _, replica := range s.Replicas {
		await(t, "a patch with "+text, func(context.Context) error {
			response, err := direct.Post("https://"+replica.WebhookAddress+"/mutate", "application/json", bytes.NewReader(review))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			var answer admissionv1.AdmissionReview
			if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || bytes.Contains(answer.Response.Patch, []byte(text)) {
				return err
			}
			return fmt.Errorf("the answer is %v %s", answer.Response.Result, answer.Response.Patch)
		})
	}
}

func (s gkeSandbox) jobWirings(t *testing.T, namespace string) []v1alpha1.JobWiring {
	var records v1alpha1.JobWiringList
	require.NoError(t, s.Client.List(t.Context(), &records, client.InNamespace(namespace)))
	return records.Items
}

func (s gkeSandbox) merge(t *testing.T, object client.Object, format string, args ...any) {
	t.Helper()
	require.NoError(t, s.Client.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))))
}

func (s gkeSandbox) createParent(t *testing.T, namespace, apiVersion, kind, name string) *unstructured.Unstructured {
	parent := &unstructured.Unstructured{}
	parent.SetAPIVersion(apiVersion)
	parent.SetKind(kind)
	parent.SetNamespace(namespace)
	parent.SetName(name)
	await(t, kind+" to be served", func(ctx context.Context) error { return s.Client.Create(ctx, parent) })
	return parent
}

// jobInSet returns a Job as JobSet's controller makes one.
func jobInSet(set *unstructured.Unstructured, name string, attempt int, pod *corev1.Pod) *batchv1.Job {
	const prefix = "jobset.sigs.k8s.io/"
	pod.Labels = map[string]string{prefix + "jobset-name": set.GetName(), prefix + "jobset-uid": string(set.GetUID()), prefix + "restart-attempt": fmt.Sprint(attempt)}
	job := jobOf(name, pod, 2)
	job.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, set.GroupVersionKind())}
	return job
}

func statefulSetOf(name string, pod *corev1.Pod, count int32) *appsv1.StatefulSet {
	template := jobOf(name, labelled(pod, "app", name), count).Spec.Template
	template.Spec.RestartPolicy = corev1.RestartPolicyAlways
	return &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}, Spec: appsv1.StatefulSetSpec{
		Replicas: &count, PodManagementPolicy: appsv1.ParallelPodManagement, UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}, Template: template,
	}}
}

func testTwoHundredPodsAgree(t *testing.T, s gkeSandbox) {
	namespace := newNamespace(t, s.Sandbox, "")
	job := jobOf("wide", held(newPod(namespace, 8, v1alpha1.InjectKey, "tcpxo", "gpudirect.dev/misspelt", "")), 200)
	job.Spec.Parallelism = new(int32(1))
	grow := func(count int) { s.merge(t, job, `{"spec": {"parallelism": %d}}`, count) }
	require.NoError(t, s.Client.Create(t.Context(), job))
	awaitPods(t, s.Sandbox, namespace, 1)

	grow(60)
	pool := s.createPoolFor(t, namespace)
	grow(100)
	awaitPods(t, s.Sandbox, namespace, 100)
	awaitEvents(t, s.Sandbox, namespace, []string{"UnknownKey"}, "Warning UnknownKey Job/wide")

	// A pool is out of use while one of its Networks is someone else's.
	require.NoError(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(pool), pool))
	network := &networkv1.Network{ObjectMeta: metav1.ObjectMeta{Name: pool.Status.Wiring.Networks[0]}}
	giveTo := func(owner string) {
		s.merge(t, network, `{"metadata": {"labels": {%q: %q}}}`, v1alpha1.OwnerLabel, owner)
		s.merge(t, pool, `{"metadata": {"annotations": {"look-again": %q}}}`, owner)
	}
	grow(140)
	giveTo("another")
	s.awaitNoPool(t, namespace)
	awaitPods(t, s.Sandbox, namespace, 140)

	giveTo(pool.Name)
	s.awaitEachReplica(t, namespace, "pool="+pool.Name)
	for _, replica := range s.Replicas {
		replica.Kill()
		require.NoError(t, replica.Launch())
	}
	for _, replica := range s.Replicas {
		require.NoError(t, replica.AwaitReady(t.Context()))
	}
	grow(200)

	assert.Equal(t, "vpc1", networkOf(t, awaitPods(t, s.Sandbox, namespace, 200)))
	for _, replica := range s.Replicas {
		assert.Positive(t, metric(t, replica, admissions+`{outcome="wired"`), "each replica takes part")
	}
	awaitEvents(t, s.Sandbox, namespace, []string{"UnknownKey"}, "Warning UnknownKey Job/wide")
	records := s.jobWirings(t, namespace)
	require.Len(t, records, 1)
	assert.EqualValues(t, job.UID, records[0].Name)
	assert.EqualValues(t, 1, records[0].Generation, "it was written once")
	assert.Empty(t, job.Spec.Template.Spec.InitContainers)
}

func testAJobWhosePoolIsDeleted(t *testing.T, s gkeSandbox) {
	namespace := newNamespace(t, s.Sandbox, "tcpxo")
	pool := s.createPoolFor(t, namespace)
	job := jobOf("train", held(newPod(namespace, 8)), 4)
	job.Spec.Parallelism = new(int32(2))
	require.NoError(t, s.Client.Create(t.Context(), job))
	assert.Contains(t, networkOf(t, awaitPods(t, s.Sandbox, namespace, 2)), pool.Name)
	assert.Regexp(t, string(job.UID)+" +Job +train +a3-megagpu-8g +tcpxo +"+pool.Name, kubectl(t, s.Sandbox, "", "get", "jobwirings", "--namespace", namespace))

	s.deletePool(t, pool)
	s.awaitNoPool(t, namespace)
	s.merge(t, job, `{"spec": {"parallelism": 4}}`)
	assert.Contains(t, awaitEvents(t, s.Sandbox, namespace, []string{"JobWiringLost"}, "Warning JobWiringLost Job/train"), "restart the job")
	awaitPods(t, s.Sandbox, namespace, 2)

	s.merge(t, job, `{"spec": {"suspend": true}}`)
	awaitPods(t, s.Sandbox, namespace, 0)
	s.merge(t, job, `{"spec": {"suspend": false}}`)
	assert.Equal(t, "vpc1", networkOf(t, awaitPods(t, s.Sandbox, namespace, 4)))

	// The garbage collector learns of a new kind within 30 s.
	require.NoError(t, s.Client.Delete(t.Context(), job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	await(t, "the record to go with its Job", func(context.Context) error {
		if len(s.jobWirings(t, namespace)) > 0 {
			return errors.New("it is still there")
		}
		return nil
	})
}

func testAJobSetAgreesUntilItRestarts(t *testing.T, s gkeSandbox) {
	namespace := newNamespace(t, s.Sandbox, "tcpxo")
	set := s.createParent(t, namespace, "jobset.x-k8s.io/v1alpha2", "JobSet", "set")
	run := func(name string, attempt int) string {
		require.NoError(t, s.Client.Create(t.Context(), jobInSet(set, name, attempt, held(newPod(namespace, 8)))))
		return networkOf(t, awaitPods(t, s.Sandbox, namespace, 2, inJob(name)))
	}
	assert.Equal(t, "vpc1", run("first", 0))
	pool := s.createPoolFor(t, namespace)
	assert.Equal(t, "vpc1", run("second", 0))
	assert.Contains(t, run("restarted", 1), pool.Name)
	records := s.jobWirings(t, namespace)
	require.Len(t, records, 1)
	assert.Equal(t, []metav1.OwnerReference{{APIVersion: set.GetAPIVersion(), Kind: "JobSet", Name: "set", UID: set.GetUID()}}, records[0].OwnerReferences)
}

func testAStatefulSetAgreesUntilItIsRolledOut(t *testing.T, s gkeSandbox) {
	namespace := newNamespace(t, s.Sandbox, "tcpxo")
	set := statefulSetOf("ranks", held(newPod(namespace, 8)), 1)
	require.NoError(t, s.Client.Create(t.Context(), set))
	awaitPods(t, s.Sandbox, namespace, 1)
	pool := s.createPoolFor(t, namespace)
	s.merge(t, set, `{"spec": {"replicas": 2}}`)
	assert.Equal(t, "vpc1", networkOf(t, awaitPods(t, s.Sandbox, namespace, 2)))

	s.merge(t, set, `{"spec": {"replicas": 3, "template": {"metadata": {"labels": {"version": "2"}}}}}`)
	assert.Contains(t, networkOf(t, awaitPods(t, s.Sandbox, namespace, 1, client.MatchingLabels{"version": "2"})), pool.Name)
}

func testATenantCannotWriteARecord(t *testing.T, s gkeSandbox) {
	namespace := newNamespace(t, s.Sandbox, "")
	kubectl(t, s.Sandbox, "", "create", "rolebinding", "tenant", "--clusterrole=admin", "--user=tenant", "--namespace", namespace)
	may := func(ctx context.Context, verb, group, resource string) error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "tenant", ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Group: group, Resource: resource},
		}}
		if err := s.Client.Create(ctx, review); err != nil || review.Status.Allowed {
			return err
		}
		return errors.New("denied")
	}
	await(t, "the tenant's role", func(ctx context.Context) error { return may(ctx, "create", "batch", "jobs") })
	for verb := range strings.FieldsSeq("create update patch delete") {
		assert.EqualError(t, may(t.Context(), verb, "gpudirect.dev", "jobwirings"), "denied", verb)
	}
}

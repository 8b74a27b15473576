package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
)

// awaitEvents waits until our events of some reasons are exactly those wanted, each written "Type Reason Kind/name".
// One that `kubectl describe` would not show has a question mark too.
func awaitEvents(t *testing.T, s *sandbox.Sandbox, namespace string, reasons []string, want ...string) (messages string) {
	t.Helper()
	slices.Sort(want)
	await(t, fmt.Sprintf("the events %q", want), func(ctx context.Context) error {
		var events corev1.EventList
		err := s.Client.List(ctx, &events, client.InNamespace(namespace), client.MatchingFields{"reportingComponent": "gpudirect"})
		var got []string
		messages = ""
		for _, e := range events.Items {
			if o := e.InvolvedObject; slices.Contains(reasons, e.Reason) {
				line := fmt.Sprintf("%s %s %s/%s", e.Type, e.Reason, o.Kind, o.Name)
				if o.UID == "" {
					line += "?"
				}
				got, messages = append(got, line), messages+e.Message+"\n"
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return errors.Join(err, fmt.Errorf("they are %q", got))
		}
		return err
	})
	return messages
}

// partOfNode returns a pod that is admitted with the warning PartOfNode.
func partOfNode(namespace string) *corev1.Pod {
	return held(newPod(namespace, 4, v1alpha1.MachineTypeAnnotation, "a3-mega"))
}

func testCodesArrive(t *testing.T, s gkeSandbox) {
	namespace := newNamespace(t, s.Sandbox, "")
	err := s.Client.Create(t.Context(), newPod(namespace, 4, v1alpha1.InjectKey, "tcpxo"), client.DryRunAll)
	assert.True(t, apierrors.HasStatusCause(err, "PartialNode"), "%#v", err)
	assert.True(t, strings.HasSuffix(err.Error(), " [PartialNode]"), err)

	pod := partOfNode(namespace)
	pod.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	_, stderr, err := runProgram(t, s.Sandbox, string(marshal(t, pod)), "kubectl", "create", "--dry-run=server", "-f", "-")
	require.NoError(t, err, stderr)
	assert.Regexp(t, `Warning: gpudirect: .* \[PartOfNode\]\n`, stderr)
	assert.Positive(t, s.total(t, `gpudirect_findings_total{code="PartialNode",severity="Refusal"}`))
	assert.Positive(t, s.total(t, `gpudirect_findings_total{code="PartOfNode",severity="Warning"}`))
}

func testFindingsReachWhatTheUserDescribes(t *testing.T, s gkeSandbox) {
	namespace := newNamespace(t, s.Sandbox, "")
	require.NoError(t, s.Client.Create(t.Context(), partOfNode(namespace), client.DryRunAll))
	create := func(object client.Object) { require.NoError(t, s.Client.Create(t.Context(), object)) }
	create(jobOf("wide", partOfNode(namespace), 12))
	create(jobOf("refused", newPod(namespace, 4, v1alpha1.InjectKey, "tcpxo"), 2))

	cron := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "nightly"}, Spec: batchv1.CronJobSpec{
		Schedule: "0 0 * * *", Suspend: new(true), JobTemplate: batchv1.JobTemplateSpec{Spec: jobOf("", partOfNode(namespace), 1).Spec},
	}}
	create(cron)
	kubectl(t, s.Sandbox, "", "create", "job", "run", "--from=cronjob/nightly", "--namespace", namespace)

	template := jobOf("", labelled(partOfNode(namespace), "app", "serve"), 1).Spec.Template
	template.Spec.RestartPolicy = corev1.RestartPolicyAlways
	create(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "serve"}, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(3)), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template,
	}})
	replicaSet := metav1.GetControllerOf(&awaitPods(t, s.Sandbox, namespace, 3, client.MatchingLabels(template.Labels))[0])

	set := s.createParent(t, namespace, "jobset.x-k8s.io/v1alpha2", "JobSet", "set")
	create(jobInSet(set, "set-0", 0, partOfNode(namespace)))
	create(jobInSet(set, "set-1", 0, partOfNode(namespace)))

	// The leaders' StatefulSet has the name of its LeaderWorkerSet, and only the workers ask for GPUs.
	lws := s.createParent(t, namespace, "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "lws")
	leaders := statefulSetOf("lws", held(newPod(namespace, 0)), 1)
	leaders.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(lws, lws.GroupVersionKind())}
	create(leaders)
	create(statefulSetOf("lws-0", labelled(partOfNode(namespace), "leaderworkerset.sigs.k8s.io/name", "lws"), 1))

	bare := partOfNode(namespace)
	bare.Name = "bare"
	create(bare)
	unnamed := partOfNode(namespace)
	unnamed.GenerateName = "step-"
	create(unnamed)

	want := []string{"Warning PartialNode Job/refused"}
	for _, object := range []string{"Job/wide", "Job/run", "CronJob/nightly", "ReplicaSet/" + replicaSet.Name, "Deployment/serve", "JobSet/set",
		"StatefulSet/lws-0", "LeaderWorkerSet/lws", "Pod/bare", "Pod/step-?"} {
		want = append(want, "Warning PartOfNode "+object)
	}
	awaitPods(t, s.Sandbox, namespace, 12, inJob("wide"))
	awaitEvents(t, s.Sandbox, namespace, []string{"PartOfNode", "PartialNode"}, want...)
	assert.Regexp(t, `Warning +PartOfNode .* gpudirect +GPUDirect needs all 8 GPUs`, kubectl(t, s.Sandbox, "", "describe", "deployment/serve", "--namespace", namespace))
}

// damagedCopy returns a pod that says nothing, and that the admission policy refuses wherever it applies.
func damagedCopy(namespace string) *corev1.Pod {
	return held(labelled(newPod(namespace, 8, v1alpha1.InjectedAnnotation, "machine=a3-megagpu-8g,stack=tcpxo"), v1alpha1.WiredForLabel, "v1"))
}

func testAnAuditOnlyReports(t *testing.T, s gkeSandbox) {
	namespace := newNamespace(t, s.Sandbox, "aUdiT")
	pool := s.createPoolFor(t, namespace)
	wired, refused := held(newPod(namespace, 8)), held(newPod(namespace, 8, v1alpha1.NetworksAnnotation, "too,few"))
	for name, pod := range map[string]*corev1.Pod{"wired": wired, "refused": refused} {
		pod.Spec.NodeSelector = map[string]string{"cloud.google.com/gke-accelerator": "nvidia-h100-mega-80gb"}
		// A busy machine can miss the audit's one second, and the pod is then admitted with no report.
		require.NoError(t, s.Client.Create(t.Context(), jobOf(name, pod, 4)))
		for _, stored := range awaitPods(t, s.Sandbox, namespace, 4, inJob(name)) {
			assert.Equal(t, pod.Annotations, stored.Annotations)
			assert.Equal(t, pod.Spec.NodeSelector, stored.Spec.NodeSelector)
			assert.Empty(t, stored.Spec.InitContainers)
		}
	}
	messages := awaitEvents(t, s.Sandbox, namespace, []string{"WouldBeWired", "NetworkConflict", "InvalidValue"}, "Normal WouldBeWired Job/wired", "Warning InvalidValue Job/refused")
	assert.Contains(t, messages, "(audit) mode auto would wire the pod for tcpxo on a3-megagpu-8g")
	assert.Contains(t, messages, "(audit) the pod would be refused: ")
	assert.Positive(t, s.total(t, admissions+`{outcome="would_wire",stack="tcpxo"}`))
	assert.Positive(t, s.total(t, admissions+`{outcome="would_refuse"`))
	assert.Empty(t, s.jobWirings(t, namespace))
	require.NoError(t, s.Client.Get(t.Context(), client.ObjectKeyFromObject(pool), pool))
	assert.False(t, pool.IsDemanded())

	assert.NoError(t, s.Client.Create(t.Context(), damagedCopy(namespace), client.DryRunAll))
	assert.ErrorContains(t, s.Client.Create(t.Context(), damagedCopy("default"), client.DryRunAll), "recorded as wired")
	// The pod's own word wins.
	wiredPod(t, s.Sandbox, newPod(namespace, 8, v1alpha1.InjectKey, "tcpxo"))
	assert.ErrorContains(t, s.Client.Create(t.Context(), newPod(namespace, 4, v1alpha1.InjectKey, "tcpxo")), "[PartialNode]")
}

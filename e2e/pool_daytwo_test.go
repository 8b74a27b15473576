package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"cloud.google.com/go/container/apiv1/containerpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/e2e/internal/sandbox"
	"github.com/gpudirect/gpudirect/gke/emulator"
	"github.com/gpudirect/gpudirect/internal/facts"
)

const l4 = "machineType: g2-standard-4"

func (c team) l4Pod() *corev1.Pod {
	return newPod(c.namespace, 1, v1alpha1.MachineTypeAnnotation, "g2-standard-4")
}

// awaitChoice waits until a new job would go to a pool, or to none if that is empty.
func (c team) awaitChoice(want string) {
	c.Helper()
	await(c, "a new pod to go to "+want, func(ctx context.Context) error {
		pod := c.l4Pod()
		if err := c.Client.Create(ctx, pod, client.DryRunAll); err != nil || facts.Recorded(pod.Annotations, "pool") == want {
			return err
		}
		return errors.New(pod.Annotations[v1alpha1.InjectedAnnotation])
	})
}

// forbid keeps gpudirect from updating some objects, as another team's admission policy might, until allow is called.
func (c team) forbid(resource, condition string, probe client.Object) (allow func()) {
	name := c.namespace
	kubectl(c.T, c.Sandbox, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %s}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: [%s], operations: [UPDATE]}]},
  validations: [{message: it is frozen, expression: "!(%s && (request.dryRun || request.userInfo.username.contains('%s')))"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %[1]s}, spec: {policyName: %[1]s, validationActions: [Deny]}}
`, name, resource, condition, sandbox.Namespace), "create", "-f", "-")
	await(c, "the policy to hold", func(ctx context.Context) error {
		err := c.Client.Patch(ctx, probe, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"probe": "1"}}}`)), client.DryRunAll)
		if err != nil && strings.Contains(err.Error(), "it is frozen") {
			return nil
		}
		return errors.Join(err, errors.New("it does not"))
	})
	return func() { kubectl(c.T, c.Sandbox, "", "delete", "validatingadmissionpolicybinding", name) }
}

func (c team) secondPool() {
	first := c.pool("first", l4)
	job := jobOf("begun", c.l4Pod(), 1)
	job.Spec.Template.Spec.SchedulingGates, job.Spec.Completions = []corev1.PodSchedulingGate{{Name: "example.com/wait"}}, new(int32(2))
	c.create(job)
	c.awaitEvent(c.T, job, "SuccessfulCreate")
	second := c.pool("second", l4)
	c.awaitChoice("first")

	preferred := second.DeepCopy()
	preferred.Spec.Priority = 1
	plan, stderr, err := runProgram(c.T, c.Sandbox, fileOf(c.T, preferred), "gpudirect", "plan", "-f", "-", "--cluster")
	require.NoError(c, err, stderr)
	assert.Regexp(c, "WITH THIS POOL\n"+c.namespace+" +Job/begun +GPUPool first +GPUPool second\n\n", plan)
	require.NoError(c, c.patchSpec(c.T, second, "priority: 1"))
	c.awaitChoice("second")
	require.NoError(c, c.patchSpec(c.T, second, "cordoned: true"))
	c.awaitChoice("first")
	require.NoError(c, c.patchSpec(c.T, first, "cordoned: true"))
	c.awaitChoice("")

	c.Log("the job that had begun keeps its pool")
	kubectl(c.T, c.Sandbox, "", "patch", "job", "begun", "-n", c.namespace, "-p", `{"spec": {"parallelism": 2}}`)
	var pods corev1.PodList
	await(c, "its second pod", func(ctx context.Context) error {
		if err := c.Client.List(ctx, &pods, client.InNamespace(c.namespace)); err != nil || len(pods.Items) == 2 {
			return err
		}
		return errors.New("it has one")
	})
	for _, pod := range pods.Items {
		assert.Equal(c, "first", facts.Recorded(pod.Annotations, "pool"))
	}
}

func (c team) blockedPool() {
	pool := c.pool("far", l4+", zone: europe-west4-a")
	c.awaitState(c.T, pool, "False PrerequisiteUnmet")
	c.awaitChoice("")
	pod := newPod(c.namespace, 1, v1alpha1.PoolAnnotation, "far")
	c.create(pod)
	c.awaitEvent(c.T, pod, "PoolBlocked: waiting for GPUPool far, which cannot be built: zone europe-west4-a")

	c.deletePool(c.T, pool)
	c.pool("far", l4)
	c.awaitChoice("far")
	c.awaitEvent(c.T, pod, "it selects topology.kubernetes.io/zone=europe-west4-a; delete the workload and create it again")
}

func (c team) lostLabel() {
	pool, pod := c.stuck("lost"), c.l4Pod()
	c.create(pod)
	c.awaitEvent(c.T, pod, "WaitingForPool")
	kubectl(c.T, c.Sandbox, "", "label", "pod", pod.Name, "-n", c.namespace, v1alpha1.WaitingForLabel+"-")
	c.unstick(pool)
	c.awaitRelease(pod)
}

func (c team) refusedPatch() {
	pool, pod := c.stuck("frozen"), c.l4Pod()
	c.create(pod)
	allow := c.forbid("pods", "request.namespace == '"+c.namespace+"'", pod)
	c.unstick(pool)
	c.awaitEvent(c.T, pod, "it is frozen; ask an admin to let gpudirect update this pod")
	allow()
	c.awaitRelease(pod)
}

func (c team) oneVoice() {
	const size = 10
	pool, job := c.stuck("voice"), jobOf("train", c.l4Pod(), size)
	job.Spec.Template.Spec.SchedulerName = "none"
	c.create(job)
	await(c, "the pods", func(ctx context.Context) error {
		var pods corev1.PodList
		if err := c.Client.List(ctx, &pods, client.InNamespace(c.namespace)); err != nil || len(pods.Items) == size {
			return err
		}
		return fmt.Errorf("there are %d", len(pods.Items))
	})
	c.awaitEvent(c.T, job, "the reservation is used up")
	c.unstick(pool)
	c.awaitEvent(c.T, job, "PoolReady")
	var events corev1.EventList
	require.NoError(c, c.Client.List(c.Context(), &events, client.InNamespace(c.namespace), client.MatchingFields{"reportingComponent": "gpudirect"}))
	said := map[string]bool{}
	for _, event := range events.Items {
		assert.Equal(c, "Job", event.InvolvedObject.Kind, event.Message)
		assert.False(c, said[event.Message] || event.Series != nil, "%s is said twice", event.Message)
		said[event.Message] = true
	}
	assert.NotEmpty(c, said)
}

func (c team) replaceAndDelete() {
	pool := c.pool("replaced", l4+", provisioning: Eager, deletionPolicy: Delete")
	c.awaitReady(c.T, pool)
	pod := c.running(pool)
	allow := c.forbid("gpupools", "request.name == 'replaced'", pool)
	// kubectl loses to any write between its read and its own.
	replace := func() (stderr string) {
		for stderr = "Conflict"; strings.Contains(stderr, "Conflict"); {
			_, stderr, _ = runProgram(c.T, c.Sandbox, fileOf(c.T, pool), "kubectl", "replace", "-f", "-")
		}
		return stderr
	}
	require.Empty(c, replace())
	require.ErrorContains(c, c.Client.Delete(c.Context(), pool), "would go and leave its resources behind; try again once the provisioner has added it")
	allow()
	// The API server looks for finalizers before it asks the policy, so a delete must not race the provisioner.
	await(c, "a delete to be allowed", func(ctx context.Context) error { return c.Client.Delete(ctx, pool, client.DryRunAll) })
	require.NoError(c, c.Client.Delete(c.Context(), pool))

	c.awaitState(c.T, pool, "False InUse")
	require.Contains(c, replace(), "let the deletion finish, or set deletionPolicy to Retain")
	require.NoError(c, c.Client.Delete(c.Context(), pod))
	c.awaitGone(pool)
	assert.Empty(c, c.inventoryOf(c.T, pool))
}

func (c team) namesake() {
	pool := c.pool("twice", "machineType: a3-high, provisioning: Eager")
	c.awaitReady(c.T, pool)
	c.deletePool(c.T, pool)
	c.deletePool(c.T, c.pool("twice", l4+", deletionPolicy: Delete"))
	assert.Empty(c, c.inventoryOf(c.T, pool))
}

func (c team) closing() {
	pool := c.pool("closing", "machineType: a3-edge, maxNodes: 8, deletionPolicy: Delete")
	pod := c.running(pool)
	require.NoError(c, c.Client.Delete(c.Context(), pool))
	c.awaitState(c.T, pool, "False InUse")
	await(c, "the webhook to see that", func(ctx context.Context) error {
		if err := c.Client.Create(ctx, newPod(c.namespace, 8, v1alpha1.PoolAnnotation, "closing"), client.DryRunAll); err == nil {
			return errors.New("it has not")
		}
		return nil
	})
	outsider := newPod("default", 8, v1alpha1.MachineTypeAnnotation, "a3-edge")
	_ = c.Client.Create(c.Context(), outsider, client.DryRunAll) // Other tests' Networks may do for it.
	assert.NotContains(c, outsider.Annotations[facts.InterfacesAnnotation], "closing-gpu")
	await(c, "growth to stop", func(context.Context) (err error) {
		c.Cloud.With(func(state *emulator.State) {
			if most := state.NodePool("gpudirect-closing").Autoscaling.TotalMaxNodeCount; most > 2 {
				err = fmt.Errorf("it may have %d nodes", most)
			}
		})
		return err
	})
	require.NoError(c, c.Client.Delete(c.Context(), pod))
	c.awaitGone(pool)
}

func (c team) unreadablePool() {
	file := strings.Replace(fileOf(c.T, newPool(c.T, "huge", "machineType: n1-standard-8, gpusPerNode: 7")), ":7", ":4294967296", 1)
	_, stderr, _ := runProgram(c.T, c.Sandbox, file, "kubectl", "create", "--dry-run=server", "-f", "-")
	assert.Contains(c, stderr, "spec.gpusPerNode")

	c.Log("the last release's CRD had no bound")
	const bound = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/gpusPerNode/maximum"
	kubectl(c.T, c.Sandbox, "", "patch", "crd", "gpupools.gpudirect.dev", "--type=json", "-p", `[{"op": "remove", "path": "`+bound+`"}]`)
	await(c, "it to be stored", func(context.Context) error {
		_, stderr, err := runProgram(c.T, c.Sandbox, file, "kubectl", "create", "-f", "-")
		if err != nil {
			return errors.New(stderr)
		}
		return nil
	})
	kubectl(c.T, c.Sandbox, "", "patch", "crd", "gpupools.gpudirect.dev", "--type=json", "-p", `[{"op": "add", "path": "`+bound+`", "value": 1024}]`)
	huge := &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: "huge"}}
	defer func() { assert.NoError(c, c.Client.Delete(c.Context(), huge)) }()
	c.awaitState(c.T, huge, "False InvalidSpec", "cannot be read", "gpusPerNode")

	c.pool("sound", l4)
	c.awaitChoice("sound")
	replica, err := c.Server.NewReplica("second")
	require.NoError(c, err)
	require.NoError(c, replica.Start(c.Context()))
	replica.Kill()
}

func (c team) quota() {
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: "gpus"}}
	quota.Spec.Hard = corev1.ResourceList{"requests.nvidia.com/gpu": resource.MustParse("1")}
	c.create(quota)
	pool := c.pool("capped", "machineType: g2-standard-24")
	await(c, "the quota to refuse a pod", func(ctx context.Context) error {
		if err := c.Client.Create(ctx, newPod(c.namespace, 2, v1alpha1.PoolAnnotation, "capped")); err == nil || !strings.Contains(err.Error(), "exceeded quota") {
			return fmt.Errorf("it got %w", err)
		}
		return nil
	})
	c.refresh(pool)
	require.False(c, pool.IsDemanded())
	c.create(newPod(c.namespace, 1, v1alpha1.PoolAnnotation, "capped"))
	c.refresh(pool)
	assert.True(c, pool.IsDemanded(), "the webhook marks it for a pod that fits")
}

func (c team) nameTaken() {
	c.Cloud.With(func(state *emulator.State) {
		state.Cluster.NodePools = append(state.Cluster.NodePools, &containerpb.NodePool{Name: "gpudirect-taken", Status: containerpb.NodePool_RUNNING})
	})
	c.awaitState(c.T, c.pool("taken", l4), "False NameTaken", "node pool gpudirect-taken exists")
	c.awaitChoice("")
}

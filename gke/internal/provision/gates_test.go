package provision

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/emulator"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// gpuPod returns one that wants a whole node of a machine. It is a bare pod if job is empty.
func gpuPod(name, job, machine string, gpus int64) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Annotations: map[string]string{v1alpha1.MachineTypeAnnotation: machine}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{
			Limits: corev1.ResourceList{facts.GPUResource: *resource.NewQuantity(gpus, resource.DecimalSI)},
		}}}},
	}
	if job != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: job, UID: types.UID(job), Controller: new(true)}}
	}
	return pod
}

// admit wires a pod as the webhook would, but for marking its pool, and stores it unless it is refused.
func (w *world) admit(pod *corev1.Pod, choices ...v1alpha1.JobChoice) (inject.Result, error) {
	cluster := inject.Cluster{Admitting: true, Namespace: pod.Namespace, JobChoices: choices}
	for _, pool := range w.allPools() {
		cluster.Pools = append(cluster.Pools, &pool)
	}
	var partial inject.Pod
	raw, err := json.Marshal(pod)
	require.NoError(w, errors.Join(err, json.Unmarshal(raw, &partial)))
	result, refusal := inject.Wire(&partial, w.pools.Table, cluster)
	if refusal != nil {
		return result, refusal
	}
	var patch jsonpatch.Patch
	encoded, err := json.Marshal(result.Patch)
	require.NoError(w, errors.Join(err, json.Unmarshal(encoded, &patch)))
	wired, err := patch.Apply(raw)
	require.NoError(w, errors.Join(err, json.Unmarshal(wired, pod)))
	w.add(pod)
	return result, nil
}

// gated returns an L4 pod that waits for a pool, which it names.
func (w *world) gated(name, job string, pool *v1alpha1.GPUPool) *corev1.Pod {
	pod := gpuPod(name, job, "g2-standard-4", 1)
	pod.Annotations[v1alpha1.PoolAnnotation] = pool.Name
	_, err := w.admit(pod)
	require.NoError(w, err)
	require.True(w, facts.IsGated(pod))
	return pod
}

// stuck returns a lazy L4 pool that waits for quota once it is demanded.
func (w *world) stuck(spec string) *v1alpha1.GPUPool {
	w.fail(createNodePool, emulator.GPUQuota())
	pool := w.create("l4", "machineType: g2-standard-4, "+spec)
	w.step()
	return pool
}

func (w *world) unstick(pool *v1alpha1.GPUPool) {
	w.cloud.Intercept(nil)
	w.awaitReady(pool)
}

func TestAJobIsSpokenToOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.stuck("")
		for i := range 20 {
			w.gated(fmt.Sprint("pod-", i), fmt.Sprint("job-", i%2), pool)
		}
		w.awaitState(pool, "QuotaExceeded")
		w.step()
		assert.Len(w, w.events.with("WaitingForPool"), 2)
		assert.Len(w, w.events.with("Job/job-1 Normal WaitingForPool: waiting for GPUPool l4: creating node pool gpudirect-l4: Insufficient regional quota"), 1)
		time.Sleep(repeatAfter)
		w.step()
		assert.Len(w, w.events.with("WaitingForPool"), 4, "and again before the event expires")

		w.unstick(pool)
		assert.Len(w, w.events.with("PoolReady"), 2)
		for _, pod := range listOf(w, &corev1.PodList{}).Items {
			assert.Empty(w, pod.Spec.SchedulingGates)
		}
	})
}

func TestThousandsOfBarePodsGetEventsAtABoundedRate(t *testing.T) {
	inWorld(t, func(w *world) {
		record := func(i int) time.Duration {
			return w.gates.jobEvents.record(&metav1.ObjectMeta{UID: types.UID(fmt.Sprint(i))}, "l4", podEvent{reason: "WaitingForPool"})
		}
		for i := range 5000 {
			record(i)
		}
		assert.Len(w, w.events.with("WaitingForPool"), 100)
		time.Sleep(record(4999))
		record(4999)
		assert.Len(w, w.events.with("WaitingForPool"), 101, "each gets its turn")
	})
}

func TestAGatedPodThatLosesItsLabelIsStillReleased(t *testing.T) {
	for name, notice := range map[string]func(*world, *corev1.Pod){
		"as it leaves the watch": func(w *world, pod *corev1.Pod) {
			_, err := w.gates.Reconcile(w.ctx, requestOf(pod))
			require.NoError(w, err)
		},
		"while the provisioner is away": func(w *world, _ *corev1.Pod) { w.sweep() },
	} {
		runInWorld(t, name, func(w *world) {
			pool := w.stuck("")
			pod := w.gated("pod", "", pool)
			pod.Labels = nil
			require.NoError(w, w.kube.Update(w.ctx, pod))
			notice(w, pod)
			w.refresh(pod)
			assert.True(w, facts.IsGated(pod), "its pool is not ready")
			w.unstick(pool)
			w.refresh(pod)
			assert.False(w, facts.IsGated(pod))
		})
	}
	runInWorld(t, "and says nothing of its pool", func(w *world) {
		pod := gpuPod("pod", "", "", 1)
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: v1alpha1.ProvisioningGate}}
		w.add(pod)
		w.sweep()
		w.refresh(pod)
		assert.False(w, facts.IsGated(pod))
		assert.Len(w, w.events.with("Pod/pod Warning PoolUnknown"), 1)
	})
}

func TestAGatePatchThatIsRefusedIsReportedAndRetried(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.stuck("")
		pod := w.gated("pod", "train", pool)
		w.kube.podPatchErr = apierrors.NewForbidden(corev1.Resource("pods"), "pod", errors.New("policy frozen denied the request"))
		w.unstick(pool)
		_, err := w.gates.Reconcile(w.ctx, requestOf(pod))
		require.Error(w, err, "which has it tried again")
		told := w.events.with("Job/train Warning GateNotLifted")
		require.Len(w, told, 1)
		assert.Contains(w, told[0], "policy frozen denied the request; ask an admin")
		w.kube.podPatchErr = nil
		w.step()
		w.refresh(pod)
		assert.False(w, facts.IsGated(pod))
	})
}

func TestPodsLeftOnAPoolThatIsGoneOrChangedAreToldTheFix(t *testing.T) {
	for _, tt := range []struct{ before, after, want string }{
		{"zone: europe-west4-a", "zone: us-central1-a", "it selects topology.kubernetes.io/zone=europe-west4-a"},
		{"capacity: Spot", "capacity: OnDemand", "it selects cloud.google.com/gke-spot=true"},
		{"", "machineType: g2-standard-24", "it is wired for g2-standard-4, and the nodes are g2-standard-24"},
		{"", "taints: [{key: team, effect: NoSchedule}]", "it does not tolerate the taint team"},
	} {
		runInWorld(t, tt.want, func(w *world) {
			pool := w.stuck(tt.before)
			w.gated("pod", "train", pool)
			w.delete(pool)
			require.Len(w, w.events.with("Job/train Warning PoolDeleted"), 1)
			pool = w.newPool("l4", "machineType: g2-standard-4")
			require.NoError(w, yaml.Unmarshal([]byte(tt.after), &pool.Spec))
			w.add(pool)
			w.step()
			w.sweep()
			assert.Len(w, w.events.with(tt.want+"; delete the workload and create it again"), 1)
			assert.False(w, w.refresh(pool) && pool.IsDemanded(), "nothing is built for such a pod")
		})
	}
}

func TestAPodThatWaitsForAPoolThatCannotBeBuiltIsToldTheFix(t *testing.T) {
	inWorld(t, func(w *world) {
		w.gated("pod", "train", w.stuck("zone: europe-west4-a"))
		w.step()
		assert.Len(w, w.events.with("Job/train Warning PoolBlocked: waiting for GPUPool l4, which cannot be built: zone europe-west4-a is outside"), 1)
	})
}

func TestAPodOfAnEarlierPoolStartsANamesakeThatSuitsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.stuck("")
		w.gated("pod", "", pool)
		w.delete(pool)
		pool = w.stuck("")
		w.sweep()
		w.unstick(pool)
		assert.Empty(w, w.events.with("PoolChanged"))
	})
}

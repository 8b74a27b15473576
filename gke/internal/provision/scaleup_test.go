package provision

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// failScaleUp makes a pod for a pool, and gives it the autoscaler's event.
func (w *world) failScaleUp(name string, pool *v1alpha1.GPUPool, cause string) {
	pod := gpuPod(name, "", "g2-standard-4", 1)
	pod.Annotations[v1alpha1.PoolAnnotation] = pool.Name
	_, err := w.admit(pod)
	require.NoError(w, err)
	w.add(&corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}, Reason: failedScaleUp, LastTimestamp: metav1.Now(),
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Name: name, UID: pod.UID},
		Message:        "Node scale up in zones us-central1-a associated with this pod failed: " + cause + ". Pod is at risk of not being scheduled.",
	})
}

// scaleUpState gives the controllers a turn, and returns the pool's state.
func (w *world) scaleUpState(pool *v1alpha1.GPUPool) string {
	_, err := w.scaleUp.Reconcile(w.ctx, singletonRequest)
	require.NoError(w, err)
	w.step()
	return w.state(pool)
}

func TestAFailedScaleUpShowsUntilANodeJoins(t *testing.T) {
	for cause, want := range map[string]string{
		"GCE out of resources":                        "Stockout",
		"GCE quota exceeded":                          "QuotaExceeded",
		"Reservation capacity exceeded":               "ReservationFull",
		"Reservation not found or incorrectly shared": "ReservationNotFound",
		"IP space exhausted":                          "ScaleUpFailed",
	} {
		runInWorld(t, cause, func(w *world) {
			pool, other := w.built("l4", l4Pool), w.built("other", l4Pool)
			w.addNode(pool, "earlier", "")
			time.Sleep(time.Minute)
			w.failScaleUp("pod", pool, cause)
			said := fmt.Sprintf("True %s: GKE's autoscaler failed to add a node at %s, with %q; ", want, time.Now().UTC().Format(time.RFC3339), cause)
			assert.Contains(w, w.scaleUpState(pool), said)
			assert.False(w, pool.IsBlocked())
			assert.Contains(w, w.state(other), "True Ready")

			time.Sleep(time.Minute)
			w.addNode(pool, "later", "")
			assert.Contains(w, w.scaleUpState(pool), "True Ready")
			assert.Nil(w, scaleUpCondition(pool))
		})
	}
}

func TestAFailureOutlastsItsPodAndARestartButNotAnHour(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("l4", l4Pool)
		w.failScaleUp("pod", pool, "GCE out of resources")
		require.Contains(w, w.scaleUpState(pool), "True Stockout")
		require.NoError(w, w.kube.Delete(w.ctx, gpuPod("pod", "", "", 0)))
		w.restart()
		assert.Contains(w, w.scaleUpState(pool), "True Stockout")
		time.Sleep(failureLifetime + time.Minute)
		assert.Contains(w, w.scaleUpState(pool), "True Ready")
	})
}

func TestAFailureDoesNotReturnWhenTheNodeThatEndedItIsRemoved(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := w.built("l4", l4Pool)
		w.failScaleUp("pod", pool, "GCE out of resources")
		require.Contains(w, w.scaleUpState(pool), "True Stockout")
		time.Sleep(time.Minute)
		w.addNode(pool, "node", "")
		require.Contains(w, w.scaleUpState(pool), "True Ready")

		require.NoError(w, w.kube.Delete(w.ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}}))
		assert.Contains(w, w.scaleUpState(pool), "True Ready")
		time.Sleep(time.Minute)
		w.failScaleUp("next", pool, "GCE quota exceeded")
		assert.Contains(w, w.scaleUpState(pool), "True QuotaExceeded")
	})
}

func TestTheAutoscalersStatusIsReadToo(t *testing.T) {
	inWorld(t, func(w *world) {
		pool, other := w.built("l4", l4Pool), w.built("other", l4Pool)
		file := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: autoscalerStatus.Namespace, Name: autoscalerStatus.Name}}
		file.Data = map[string]string{"status": "Cluster-autoscaler status at some time:\nCluster-wide:\n  Health: Healthy (ready=1 unready=0)\n\tNot YAML"}
		w.add(file)
		assert.Contains(w, w.scaleUpState(pool), "True Ready")

		file.Data["status"] = fmt.Sprintf(`nodeGroups:
- name: https://www.googleapis.com/compute/v1/projects/p/zones/us-central1-a/instanceGroups/%s
  scaleUp:
    status: Backoff
    backoffInfo: {errorCode: RESOURCE_POOL_EXHAUSTED, errorMessage: none left}
    lastTransitionTime: %q
- name: %s
  scaleUp: {status: NoActivity}
`, pool.Status.NodePool.InstanceGroups[0], time.Now().Format(time.RFC3339), other.Status.NodePool.InstanceGroups[0])
		require.NoError(w, w.kube.Update(w.ctx, file))
		assert.Regexp(w, `^True Stockout: .*"RESOURCE_POOL_EXHAUSTED: none left"; the zone is out of this machine`, w.scaleUpState(pool))
		assert.Contains(w, w.state(other), "True Ready")
		w.addNode(pool, "first", "")
		assert.Contains(w, w.scaleUpState(pool), "True Ready")
	})
}

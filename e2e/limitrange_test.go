package e2e

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// The API server's LimitRanger fills in defaults before the webhooks, does so again after them, and then judges the pod.
func TestALimitRangeNeitherSizesTheDaemonNorRejectsThePod(t *testing.T) {
	for name, c := range map[string]struct{ limits, main, daemon string }{
		"a large default":   {"{type: Container, default: {cpu: 100}}", "100", "1"},
		"a default request": {"{type: Container, defaultRequest: {cpu: 100, memory: 800Gi}}", "100", "1"},
		"only a maximum":    {"{type: Container, max: {cpu: 200, memory: 1800Gi}}", "200", "1"},
		"every bound": {"{type: Container, min: {cpu: 2, memory: 4Gi}, max: {cpu: 200, memory: 1Ti}, default: {cpu: 100, memory: 512Gi}, " +
			"defaultRequest: {cpu: 50}, maxLimitRequestRatio: {cpu: 2}}, {type: Pod, min: {cpu: 10}, max: {cpu: 104, memory: 520Gi}}", "50", "2"},
		"little room in the pod": {"{type: Container, default: {cpu: 100}}, {type: Pod, max: {cpu: 100250m}}", "100", "250m"},
		"a ratio for the pod":    {"{type: Container, default: {cpu: 100}, defaultRequest: {cpu: 50}}, {type: Pod, maxLimitRequestRatio: {cpu: 2}}", "50", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			namespace := newNamespace(t, shared, "")
			limitRange := &corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "sizes"}}
			require.NoError(t, yaml.UnmarshalStrict([]byte("["+c.limits+"]"), &limitRange.Spec.Limits))
			require.NoError(t, shared.Client.Create(t.Context(), limitRange))
			// The very first pod that the API server applies it to must be right, however far behind our cache is.
			var pod *corev1.Pod
			await(t, "the LimitRange to apply", func(ctx context.Context) error {
				pod = newPod(namespace, 8, v1alpha1.InjectKey, "tcpxo")
				require.NoError(t, shared.Client.Create(ctx, pod, client.DryRunAll))
				if pod.Spec.Containers[0].Resources.Requests.Cpu().IsZero() {
					return errors.New("the workload has no default")
				}
				return nil
			})
			assert.Equal(t, c.main, pod.Spec.Containers[0].Resources.Requests.Cpu().String())
			daemon := pod.Spec.InitContainers[0].Resources
			assert.Equal(t, c.daemon, daemon.Requests.Cpu().String())
			assert.Equal(t, c.daemon, daemon.Limits.Cpu().String())
			assert.LessOrEqual(t, daemon.Requests.Memory().Value(), int64(4<<30))
		})
	}
}

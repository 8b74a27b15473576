package inject_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/webhook/inject"
)

func limitedBy(t *testing.T, items string) inject.Cluster {
	t.Helper()
	var r corev1.LimitRange
	require.NoError(t, yaml.UnmarshalStrict([]byte("{metadata: {name: sizes}, spec: {limits: ["+items+"]}}"), &r))
	return inject.Cluster{LimitRanges: []inject.LimitRange{inject.LimitRangeOf(&r)}}
}

func TestALimitRangeDoesNotSizeTheDaemon(t *testing.T) {
	const large = "{type: Container, default: {cpu: 100}}"
	for name, c := range map[string]struct {
		items string
		given
		want string
	}{
		"a large default":         {large, given{}, "{requests: {cpu: 1}, limits: {cpu: 1}}"},
		"a default of GPUs":       {"{type: Container, default: {nvidia.com/gpu: 1, memory: 1Ti}}", given{}, "{requests: {nvidia.com/gpu: 0, memory: 2Gi}, limits: {nvidia.com/gpu: 0, memory: 2Gi}}"},
		"a minimum":               {"{type: Container, min: {cpu: 4}}", given{}, "{requests: {cpu: 4}, limits: {cpu: 4}}"},
		"a maximum":               {"{type: Container, max: {cpu: 500m}}", given{}, "{requests: {cpu: 500m}, limits: {cpu: 500m}}"},
		"a ratio":                 {"{type: Container, maxLimitRequestRatio: {cpu: 2}}", given{annotations: "~/sidecar-requests: cpu=100m"}, "{requests: {cpu: 100m}, limits: {cpu: 100m}}"},
		"little room in the pod":  {large + ", {type: Pod, max: {cpu: 100250m}}", given{}, "{requests: {cpu: 250m}, limits: {cpu: 250m}}"},
		"no room in the pod":      {large + ", {type: Pod, max: {cpu: 100}}", given{}, "{requests: {cpu: 0}, limits: {cpu: 0}}"},
		"only a bound on the pod": {"{type: Pod, max: {cpu: 100}}", given{}, "{}"},
		"pod-level resources":     {large, given{spec: "resources: {limits: {cpu: 100}}"}, "{requests: {cpu: 0}, limits: {cpu: 0}}"},
		"the pod's own word":      {large, given{annotations: "~/sidecar-requests: cpu=3"}, "{requests: {cpu: 3}, limits: {cpu: 3}}"},
		"a Guaranteed pod": {"{type: Container, min: {memory: 4Gi}}", given{main: "resources: {limits: {nvidia.com/gpu: 8, cpu: 8, memory: 8Gi}}"},
			"{requests: {cpu: 1, memory: 4Gi}, limits: {cpu: 1, memory: 4Gi}}"},
	} {
		t.Run(name, func(t *testing.T) {
			c.mode, c.cluster = "tcpxo", limitedBy(t, c.items)
			got, err := yaml.Marshal(c.wire(t).sidecar().Resources)
			require.NoError(t, err)
			var want corev1.ResourceRequirements
			require.NoError(t, yaml.Unmarshal([]byte(c.want), &want))
			wantText, err := yaml.Marshal(want)
			require.NoError(t, err)
			assert.Equal(t, string(wantText), string(got))
		})
	}
}

func TestWhatALimitRangeForbidsTheDaemonIsRefusedByName(t *testing.T) {
	given{mode: "tcpxo", annotations: "~/sidecar-limits: cpu=8", cluster: limitedBy(t, "{type: Container, max: {cpu: 4}}")}.refused(t, "LimitRange sizes", "limit of 8")
	given{mode: "tcpxo", cluster: limitedBy(t, "{type: Container, min: {cpu: 1}, default: {cpu: 8}}, {type: Pod, max: {cpu: 8}}")}.refused(t, "LimitRange sizes")
}

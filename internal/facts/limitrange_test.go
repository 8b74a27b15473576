package facts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestTheFirstLimitRangeGivesADefault(t *testing.T) {
	one, two := resource.MustParse("1"), resource.MustParse("2")
	giving := func(amounts corev1.ResourceList) LimitRange {
		return LimitRange{Items: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, Default: amounts, DefaultRequest: amounts}}}
	}
	want := corev1.ResourceList{"cpu": one, "memory": two}
	assert.Equal(t, corev1.ResourceRequirements{Requests: want, Limits: want},
		ContainerDefaults([]LimitRange{giving(corev1.ResourceList{"cpu": one}), giving(corev1.ResourceList{"cpu": two, "memory": two})}))
}

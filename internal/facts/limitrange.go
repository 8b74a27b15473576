package facts

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/gpudirect/gpudirect/internal/list"
)

// LimitRange is what a LimitRange says of containers and pods.
type LimitRange struct {
	Name  string
	Items []corev1.LimitRangeItem
}

// LimitRangeOf summarizes a LimitRange, with the defaults that the API server fills in and a file may lack.
func LimitRangeOf(r *corev1.LimitRange) LimitRange {
	summary := LimitRange{Name: r.Name}
	for _, item := range r.Spec.Limits {
		if item.Type == corev1.LimitTypeContainer {
			item.Default = list.MergeMaps(item.Max, item.Default)
			item.DefaultRequest = list.MergeMaps(item.Min, item.Default, item.DefaultRequest)
		}
		if item.Type != corev1.LimitTypePersistentVolumeClaim {
			summary.Items = append(summary.Items, item)
		}
	}
	return summary
}

// ContainerDefaults returns what the API server gives a container that lacks an amount. The first LimitRange that has one wins.
func ContainerDefaults(ranges []LimitRange) (defaults corev1.ResourceRequirements) {
	for _, r := range ranges {
		for _, item := range r.Items {
			if item.Type == corev1.LimitTypeContainer {
				defaults.Requests, defaults.Limits = list.MergeMaps(item.DefaultRequest, defaults.Requests), list.MergeMaps(item.Default, defaults.Limits)
			}
		}
	}
	return defaults
}

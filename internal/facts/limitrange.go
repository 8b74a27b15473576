package facts

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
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
			item.Default = MergeResources(item.Max, item.Default)
			item.DefaultRequest = MergeResources(item.Min, item.Default, item.DefaultRequest)
		}
		if item.Type != corev1.LimitTypePersistentVolumeClaim {
			summary.Items = append(summary.Items, item)
		}
	}
	return summary
}

// MergeResources returns a new list with every amount, of which a later one wins.
func MergeResources(layers ...corev1.ResourceList) corev1.ResourceList {
	amounts := corev1.ResourceList{}
	for _, layer := range layers {
		maps.Copy(amounts, layer)
	}
	return amounts
}

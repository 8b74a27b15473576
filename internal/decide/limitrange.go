package decide

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// Bounds are what a namespace's LimitRanges allow the daemon of one resource.
type Bounds struct {
	// LimitRange names one that has a say.
	LimitRange string
	// Required is set where the daemon must state a request and a limit, or be given the LimitRange's or be refused.
	Required bool
	Min      resource.Quantity
	// Max and MaxRatio are nil where there is none. Max also leaves the pod within its own.
	Max, MaxRatio *resource.Quantity
}

func daemonBounds(t *target) map[corev1.ResourceName]*Bounds {
	if len(t.cluster.LimitRanges) == 0 {
		return nil
	}
	bounds, defaults := map[corev1.ResourceName]*Bounds{}, facts.ContainerDefaults(t.cluster.LimitRanges).Limits
	for _, r := range t.cluster.LimitRanges {
		of := func(name corev1.ResourceName) *Bounds {
			if bounds[name] == nil {
				bounds[name] = &Bounds{LimitRange: r.Name}
			}
			return bounds[name]
		}
		for _, item := range r.Items {
			if item.Type == corev1.LimitTypePod {
				// With pod-level resources, the containers do not count.
				for name, room := range item.Max {
					if _, isPodLevel := t.pod.Spec.Resources.Limits[name]; !isPodLevel {
						room = room.DeepCopy()
						room.Sub(sumOfConcurrentLimits(t.pod, name, defaults[name]))
						tighten(&of(name).Max, room)
					}
				}
				continue
			}
			for name := range list.MergeMaps(item.DefaultRequest, item.MaxLimitRequestRatio) {
				b := of(name)
				b.Required = true
				if least := item.Min[name]; least.Cmp(b.Min) > 0 {
					b.Min = least
				}
				if most, ok := item.Max[name]; ok {
					tighten(&b.Max, most)
				}
				if ratio, ok := item.MaxLimitRequestRatio[name]; ok {
					tighten(&b.MaxRatio, ratio)
				}
			}
		}
	}
	return bounds
}

func tighten(bound **resource.Quantity, to resource.Quantity) {
	if *bound == nil || to.Cmp(**bound) < 0 {
		*bound = &to
	}
}

// sumOfConcurrentLimits adds up the limits of the containers that run while the daemon does.
func sumOfConcurrentLimits(pod *facts.Pod, name corev1.ResourceName, byDefault resource.Quantity) (sum resource.Quantity) {
	for _, c := range facts.Containers(pod) {
		if c.RunsToCompletionFirst() {
			continue
		}
		amount := byDefault
		if c.Resources != nil {
			if limit, ok := c.Resources.Limits[name]; ok {
				amount = limit
			} else if request := c.Resources.Requests[name]; request.Cmp(amount) > 0 {
				amount = request
			}
		}
		sum.Add(amount)
	}
	return sum
}

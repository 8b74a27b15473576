package webhook

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/facts"
)

// exceedsQuota reports whether a ResourceQuota is sure to refuse the pod once it has left us. One with a scope, or one
// that cannot be read, counts as having room.
func exceedsQuota(ctx context.Context, live client.Reader, namespace string, pod *facts.Pod) bool {
	var quotas corev1.ResourceQuotaList
	if live.List(ctx, &quotas, client.InNamespace(namespace)) != nil {
		return false
	}
	for _, quota := range quotas.Items {
		for name, hard := range quota.Spec.Hard {
			total := leastUse(pod, name)
			if len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil || total.IsZero() {
				continue
			}
			if total.Add(quota.Status.Used[name]); total.Cmp(hard) > 0 {
				return true
			}
		}
	}
	return false
}

// leastUse returns a lower bound on what the pod counts for under a quota's name.
func leastUse(pod *facts.Pod, name corev1.ResourceName) (sum resource.Quantity) {
	if name == corev1.ResourcePods || name == "count/pods" {
		return *resource.NewQuantity(1, resource.DecimalSI)
	}
	text, isLimit := strings.CutPrefix(string(name), "limits.")
	counted := corev1.ResourceName(strings.TrimPrefix(text, "requests."))
	// A quota counts an extended resource only by its requests.
	if strings.Contains(text, "/") && !strings.HasPrefix(string(name), "requests.") {
		return sum
	}
	for _, c := range facts.Containers(pod) {
		if c.Resources == nil || c.RunsToCompletionFirst() {
			continue
		}
		amount, requested := c.Resources.Requests[counted]
		if isLimit || !requested {
			amount = c.Resources.Limits[counted]
		}
		sum.Add(amount)
	}
	return sum
}

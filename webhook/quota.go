package webhook

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// exceedsQuota reports whether a ResourceQuota is sure to refuse the pod once it has left us. In doubt there is room,
// since a pool that is never started would strand the pod's job.
func exceedsQuota(ctx context.Context, live client.Reader, namespace string, pod *facts.Pod) bool {
	var quotas corev1.ResourceQuotaList
	if live.List(ctx, &quotas, client.InNamespace(namespace)) != nil {
		return false
	}
	usage := facts.QuotaUsage(resourcesOf(pod))
	return slices.ContainsFunc(quotas.Items, func(quota corev1.ResourceQuota) bool {
		return list.All(scopesOf(quota), func(scope corev1.ScopedResourceSelectorRequirement) bool { return isInScope(pod, usage, scope) }) && !hasRoom(quota, usage)
	})
}

// resourcesOf returns a pod that has only resources, with requests defaulted as the API server does.
func resourcesOf(pod *facts.Pod) *corev1.Pod {
	whole := &corev1.Pod{Spec: corev1.PodSpec{Resources: &pod.Spec.Resources.ResourceRequirements}}
	for _, c := range facts.Containers(pod) {
		if c.Resources == nil {
			continue
		}
		container := corev1.Container{RestartPolicy: &c.RestartPolicy}
		container.Resources.Limits, container.Resources.Requests = c.Resources.Limits, list.MergeMaps(c.Resources.Limits, c.Resources.Requests)
		if c.Init {
			whole.Spec.InitContainers = append(whole.Spec.InitContainers, container)
		} else {
			whole.Spec.Containers = append(whole.Spec.Containers, container)
		}
	}
	return whole
}

func hasRoom(quota corev1.ResourceQuota, usage corev1.ResourceList) bool {
	for name, hard := range quota.Spec.Hard {
		total := usage[name].DeepCopy()
		if total.IsZero() {
			continue
		}
		if total.Add(quota.Status.Used[name]); total.Cmp(hard) > 0 {
			return false
		}
	}
	return true
}

func scopesOf(quota corev1.ResourceQuota) []corev1.ScopedResourceSelectorRequirement {
	scopes := list.Map(quota.Spec.Scopes, func(name corev1.ResourceQuotaScope) corev1.ScopedResourceSelectorRequirement {
		return corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists}
	})
	if selector := quota.Spec.ScopeSelector; selector != nil {
		scopes = append(scopes, selector.MatchExpressions...)
	}
	return scopes
}

// isInScope is false for BestEffort, which a sidecar may end, and for scopes of fields that wiring does not read.
func isInScope(pod *facts.Pod, usage corev1.ResourceList, scope corev1.ScopedResourceSelectorRequirement) bool {
	switch class := pod.Spec.PriorityClassName; scope.ScopeName {
	case corev1.ResourceQuotaScopePriorityClass:
		// A template that names no class may yet get the cluster's default.
		return class != "" && facts.Meets(corev1.NodeSelectorRequirement{Operator: corev1.NodeSelectorOperator(scope.Operator), Values: scope.Values}, class, true)
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds > 0
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == 0
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !usage.Cpu().IsZero() || !usage.Memory().IsZero()
	}
	return false
}

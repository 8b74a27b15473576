package bandwidth

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/bandwidth/launch"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// The limits are well above the 32 CPUs that Google's samples give the ranks, since throttling would pass for a slow
// node. The requests are lower, so that a static CPU manager does not take the CPUs that the table names away from the ranks.
var (
	testRequests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourceMemory: resource.MustParse("16Gi")}
	testLimits   = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("48"), corev1.ResourceMemory: resource.MustParse("128Gi")}
)

// dryRunWithResources states CPU and memory only where the namespace leaves no choice, since a queue may have no quota for them.
func (p *planner) dryRunWithResources(ctx context.Context, spec launch.Spec, m *machineconfig.Machine, nodes []string) admission {
	plain := p.dryRun(ctx, spec, nodes)
	needed := plain.err == nil && hasLowLimits(plain.pod) || plain.err != nil && p.hasComputeQuota(ctx)
	if !needed {
		return plain
	}
	sized := p.dryRun(ctx, withResources(spec, p.Table.StackOf(m).Daemon), nodes)
	if sized.err != nil && plain.err == nil {
		plain.warnings = append(plain.warnings, fmt.Sprintf("the namespace's default limits may slow or stop the test, and higher ones are refused (%v); "+
			"if it fails, pass -n with another namespace", sized.err))
		return plain
	}
	return sized
}

// hasLowLimits is for an admitted pod, to which a LimitRange may have given its defaults.
func hasLowLimits(pod *corev1.Pod) bool {
	for name, limit := range pod.Spec.Containers[0].Resources.Limits {
		if needed, ok := testLimits[name]; ok && limit.Cmp(needed) < 0 {
			return true
		}
	}
	return false
}

func (p *planner) hasComputeQuota(ctx context.Context) bool {
	names := []corev1.ResourceName{
		corev1.ResourceCPU, corev1.ResourceRequestsCPU, corev1.ResourceLimitsCPU, corev1.ResourceMemory, corev1.ResourceRequestsMemory, corev1.ResourceLimitsMemory,
	}
	quotas := live.List(ctx, p.Cluster, &corev1.ResourceQuotaList{}, func(quota *corev1.ResourceQuota) bool {
		return slices.ContainsFunc(names, func(name corev1.ResourceName) bool { _, counted := quota.Spec.Hard[name]; return counted })
	}, client.InNamespace(p.Namespace))
	return len(quotas.Items) > 0
}

func withResources(spec launch.Spec, daemon *machineconfig.Daemon) launch.Spec {
	spec.Requests, spec.Limits, spec.Annotations = testRequests, testLimits, maps.Clone(spec.Annotations)
	if daemon != nil {
		limits := list.MergeMaps(daemon.Guaranteed, daemon.Requests, daemon.Limits)
		spec.Annotations[v1alpha1.SidecarLimitsAnnotation] = fmt.Sprintf("cpu=%s,memory=%s", limits.Cpu(), limits.Memory())
	}
	return spec
}

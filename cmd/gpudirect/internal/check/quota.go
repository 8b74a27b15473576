package check

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

func (c *checker) quota(ctx context.Context, r *recorder) string {
	passed := "no ResourceQuota applies"
	byNamespace := map[string]*live.Listing[corev1.ResourceQuota]{}
	for _, w := range c.workloads {
		if len(w.Pods) == 0 {
			continue
		}
		namespace := w.Pods[0].Facts.Namespace
		if byNamespace[namespace] == nil {
			// One with a scope is left to the dry run.
			byNamespace[namespace] = new(live.List(ctx, c.Cluster, &corev1.ResourceQuotaList{}, func(q *corev1.ResourceQuota) bool {
				return len(q.Spec.Scopes) == 0 && q.Spec.ScopeSelector == nil
			}, client.InNamespace(namespace)))
		}
		quotas := byNamespace[namespace]
		if r.addUnseen(quotas.Err, w.Pods[0].ReadErr) {
			continue
		}
		for _, quota := range quotas.Items {
			passed = "the wired pods fit every ResourceQuota"
			total := corev1.ResourceList{}
			for _, p := range w.Pods {
				pod := preview.WithDefaults(p.Wired, p.Facts.LimitRanges)
				requireResourcesStated(r, p, pod, quota)
				for name, amount := range facts.QuotaUsage(pod) {
					sum := total[name]
					amount.Mul(p.Count())
					sum.Add(amount)
					total[name] = sum
				}
			}
			requireQuotaFits(r, w.Where(), total, quota)
		}
	}
	return passed
}

// requireResourcesStated holds each container to a quota's rule that it state the CPU and memory that the quota counts.
func requireResourcesStated(r *recorder, p *preview.Pod, pod *corev1.Pod, quota corev1.ResourceQuota) {
	if pod.Spec.Resources != nil {
		return
	}
	written := slices.Concat(p.Written.Spec.InitContainers, p.Written.Spec.Containers)
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		var unstated []string
		for _, name := range list.SortedKeys(quota.Spec.Hard) {
			counted, isLimit := strings.CutPrefix(strings.TrimPrefix(string(name), "requests."), "limits.")
			stated := container.Resources.Requests
			if isLimit {
				stated = container.Resources.Limits
			}
			if _, ok := stated[corev1.ResourceName(counted)]; !ok && (counted == "cpu" || counted == "memory") {
				unstated = append(unstated, string(name))
			}
		}
		fix := "set them"
		if !slices.ContainsFunc(written, func(c corev1.Container) bool { return c.Name == container.Name }) {
			fix = "size the sidecar with the annotation " + v1alpha1.SidecarLimitsAnnotation + ": cpu=1,memory=2Gi, or in the machine table"
		}
		if len(unstated) > 0 {
			r.fail("ResourcesUnstated", "ResourceQuota %s needs %s of every container, and %s has none", quota.Name, strings.Join(unstated, " and "), container.Name).at(p.Where()).fix("%s", fix)
		}
	}
}

func requireQuotaFits(r *recorder, where string, total corev1.ResourceList, quota corev1.ResourceQuota) {
	for _, name := range list.SortedKeys(quota.Spec.Hard) {
		need, hard := total[name], quota.Spec.Hard[name]
		free := hard.DeepCopy()
		free.Sub(quota.Status.Used[name])
		if need.Cmp(hard) > 0 {
			r.fail("OverQuota", "it needs %s of %s, and ResourceQuota %s allows %s", &need, name, quota.Name, &hard).at(where).fix("ask an admin to raise it, or request less")
		} else if !need.IsZero() && need.Cmp(free) > 0 {
			r.warn("QuotaInUse", "it needs %s of %s, and ResourceQuota %s has %s free", &need, name, quota.Name, &free).at(where).fix("some pods will wait for others to end")
		}
	}
}

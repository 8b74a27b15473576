package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/live"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/internal/list"
)

// Workload is one whose next pods would go elsewhere, or be refused.
type Workload struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	// From and To say where its pods go without the pool and with it.
	From    string `json:"from"`
	To      string `json:"to,omitempty"`
	Refusal string `json:"refusal,omitempty"`
}

// findWorkloads wires the templates of the cluster's wired pods twice: as the cluster is, and with the input applied.
func (plans Plans) findWorkloads(ctx context.Context, in preview.Input) error {
	for i := range plans {
		plans[i].Workloads = []Workload{}
	}
	// One pod speaks for its owner, and a bare pod is never made again.
	seen := map[types.UID]bool{}
	isFirst := func(uid types.UID) bool { was := seen[uid]; seen[uid] = true; return !was }
	pods := kube.NewMetadataList(kube.PodKind)
	wired := live.List(ctx, in.Cluster, pods, func(pod *metav1.PartialObjectMetadata) bool {
		owner := metav1.GetControllerOfNoCopy(pod)
		return facts.HasWiringRecord(pod.Annotations) && owner != nil && isFirst(owner.UID)
	}, client.MatchingFieldsSelector{Selector: kube.UnfinishedPods})
	if wired.Err != nil {
		return fmt.Errorf("listing the cluster's pods: %w; use an admin's kubeconfig, or leave out --cluster", wired.Err)
	}
	clear(seen)
	for i := range wired.Items {
		owners, err := live.Owners(ctx, in.Cluster, &wired.Items[i])
		if err != nil {
			plans[0].Warnings = append(plans[0].Warnings, fmt.Sprintf("the workload of pod %s/%s is left out: %v", wired.Items[i].Namespace, wired.Items[i].Name, err))
		}
		for _, owner := range slices.Backward(owners) {
			w, err := previewOf(ctx, in, owner)
			if err != nil {
				return err
			}
			if len(w.Pods) > 0 && isFirst(owner.GetUID()) {
				err = plans.compare(w, in.Cluster.ClusterFacts.Pools)
			}
			if err != nil {
				return err
			} else if len(w.Pods) > 0 {
				break
			}
		}
	}
	return nil
}

func previewOf(ctx context.Context, in preview.Input, object *unstructured.Unstructured) (*preview.Workload, error) {
	documents, err := manifest.FromObject(object)
	if err != nil {
		return nil, err
	}
	in.Documents, in.Namespace = slices.Concat(in.Documents, documents), object.GetNamespace()
	workloads, err := preview.Workloads(ctx, in)
	if err != nil {
		return nil, fmt.Errorf("%s %s/%s: %w", object.GetKind(), object.GetNamespace(), object.GetName(), err)
	}
	return workloads[len(workloads)-1], nil
}

// compare adds a workload to the plan of each pool that is the cause of a change for one of its templates.
func (plans Plans) compare(w *preview.Workload, stored []*v1alpha1.GPUPool) error {
	for _, pod := range w.Pods {
		for i := range plans {
			p, without := &plans[i], pod.Facts
			isPlanned := func(pool *v1alpha1.GPUPool) bool { return pool.Name == p.Pool }
			without.Pools = slices.Concat(list.Filter(stored, isPlanned), slices.DeleteFunc(slices.Clone(without.Pools), isPlanned))
			before, err := pod.OutcomeWith(without)
			if err != nil {
				return err
			}
			change := Workload{Namespace: w.Namespace(), Kind: w.Kind(), Name: w.Name(), From: destination(before), To: destination(pod.Outcome)}
			if change.From == change.To {
				continue
			}
			if refusal := finding.FirstRefusal(pod.Findings); refusal != nil {
				change.To, change.Refusal = "", "refused: "+refusal.Message()
			}
			if !slices.Contains(p.Workloads, change) {
				p.Workloads = append(p.Workloads, change)
			}
		}
	}
	return nil
}

func destination(o preview.Outcome) string {
	switch {
	case o.Refused:
		return "refused"
	case o.Pool != nil:
		return "GPUPool " + o.Pool.Name
	}
	return cmp.Or(o.Machine, "any") + " nodes of no GPUPool"
}

package manifest

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/json"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Pool is a GPUPool of the input, with its plan.
type Pool struct {
	*v1alpha1.GPUPool
	Plan gke.Plan
}

// Pools returns the GPUPools among the documents, or all that is wrong with them.
func Pools(documents []*Document, table *machineconfig.Table, cluster gke.Cluster) (pools []Pool, _ error) {
	var errs []error
	for _, d := range documents {
		for _, o := range d.objects(expand(d.root())) {
			if text(o.Node, "kind") != "GPUPool" {
				continue
			}
			pool, bad, err := decodeAs[v1alpha1.GPUPool](o.Node, decodeStrictly)
			var plan gke.Plan
			if err == nil {
				bad = o.Node
				plan, err = gke.NewPlan(pool, table, cluster)
			}
			if err != nil {
				errs = append(errs, errors.New(d.at(bad, "%s: %v", o, err)))
			}
			pools = append(pools, Pool{pool, plan})
		}
	}
	return pools, errors.Join(errs...)
}

var errUnknownField = errors.New("unknown field")

func decodeStrictly(data []byte, into any) error {
	unknown, err := json.UnmarshalStrict(data, into, json.DisallowUnknownFields)
	if err == nil && len(unknown) > 0 {
		return errUnknownField
	}
	return err
}

// asReady returns a pool as it will be once built, so that its pods get no gate. Which namespaces it serves
// is for the cluster to judge.
func (p Pool) asReady() *v1alpha1.GPUPool {
	pool := p.DeepCopy()
	pool.Spec.NamespaceSelector = nil
	pool.Status = v1alpha1.GPUPoolStatus{Wiring: &p.Plan.Wiring, Conditions: []metav1.Condition{{Type: v1alpha1.ReadyCondition, Status: metav1.ConditionTrue}}}
	return pool
}

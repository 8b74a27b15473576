package manifest

import (
	"errors"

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
	for _, o := range Objects(documents) {
		if !o.Is(v1alpha1.GroupVersion.Group, "GPUPool") {
			continue
		}
		pool, bad, err := decodeAs[v1alpha1.GPUPool](o.node, decodeStrictly)
		var plan gke.Plan
		if err == nil {
			bad = o.node
			plan, err = gke.NewPlan(pool, table, cluster)
		}
		if err != nil {
			errs = append(errs, errors.New(o.document.at(bad, "%s: %v", o, err)))
		}
		pools = append(pools, Pool{pool, plan})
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

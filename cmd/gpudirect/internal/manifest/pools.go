package manifest

import (
	stdjson "encoding/json"
	"errors"
	"fmt"

	"sigs.k8s.io/json"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/internal/poolspec"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Pool is a GPUPool of the input, with its plan.
type Pool struct {
	*v1alpha1.GPUPool
	Plan gke.Plan
	// Where names its file, line and name, for a message.
	Where string
}

// poolFields lacks the method by which a GPUPool reads what it can, so that every mistake is an error.
type poolFields v1alpha1.GPUPool

func validatePool(o Object, pool *v1alpha1.GPUPool) error {
	written, err := Decode[struct {
		Spec stdjson.RawMessage `json:"spec"`
	}](o)
	if err != nil {
		return err
	}
	return poolspec.ValidateNew(pool, written.Spec)
}

// Pools returns the GPUPools among the documents, or all that is wrong with them.
func Pools(documents []*Document, table *machineconfig.Table, cluster gke.Cluster) (pools []Pool, _ error) {
	var errs []error
	for _, o := range Objects(documents) {
		if !o.Is(v1alpha1.GroupVersion.Group, "GPUPool") {
			continue
		}
		fields, err := decodeWith[poolFields](o, o.node, decodeStrictly)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		pool := (*v1alpha1.GPUPool)(fields)
		var plan gke.Plan
		if err = validatePool(o, pool); err == nil {
			plan, err = gke.NewPlan(pool, table, cluster)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", o.Where(), err))
		}
		pools = append(pools, Pool{pool, plan, o.Where()})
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

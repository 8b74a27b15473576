// Package plan presents what the GPUPools in a manifest would create.
package plan

import (
	"errors"
	"fmt"
	"io"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Plans has one entry for each GPUPool.
type Plans []gke.Plan

// New plans every GPUPool among the documents.
func New(documents []*manifest.Document, table *machineconfig.Table, cluster gke.Cluster) (plans Plans, _ error) {
	pools, err := manifest.Pools(documents, table, cluster)
	if err == nil && len(pools) == 0 {
		err = errors.New("the input has no GPUPool; see manifests/examples/gpupool.yaml for one")
	}
	for _, pool := range pools {
		plans = append(plans, pool.Plan)
	}
	return plans, err
}

// WriteTable writes each plan's resources and permissions.
func (plans Plans) WriteTable(w io.Writer) {
	for i, p := range plans {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "GPUPool %s would create:\n\nKIND\tNAME\tDETAILS\n", p.Pool)
		for _, r := range p.Resources {
			fmt.Fprintf(w, "%s\t%s\t%s\n", r.Kind, r.Name, r.Details)
		}
		fmt.Fprint(w, "\nIt needs these IAM permissions:\n\n")
		for _, permission := range p.Permissions {
			fmt.Fprintln(w, " ", permission)
		}
	}
}

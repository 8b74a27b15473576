package cleanup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// Orphans are the resources that GPUPools have left behind.
type Orphans struct {
	Items []gke.Orphan `json:"orphans"`
	// Denied says which kinds could not be listed.
	Denied []string `json:"denied,omitempty"`

	source *gke.OrphanClient
}

// FindOrphans lists those of some pools, or of all if none is named.
func FindOrphans(ctx context.Context, kube client.Client, config *rest.Config, google gke.Options, pools []string) (*Orphans, error) {
	source, err := gke.NewOrphanClient(ctx, kube, config, google)
	if err != nil {
		return nil, fmt.Errorf("%w; check --project-id, --cluster-location and --cluster-name, and run `gcloud auth application-default login`", err)
	}
	all, denied, err := source.List(ctx)
	if err != nil {
		return nil, err
	}
	o := &Orphans{Items: all, Denied: list.Map(denied, error.Error), source: source}
	for _, name := range pools {
		if !slices.Contains(o.pools(), name) {
			return nil, fmt.Errorf("--pool: no GPUPool %s has left anything behind; %s", text.Quote(name), text.Suggest(name, o.pools()))
		}
	}
	o.Items = slices.DeleteFunc(all, func(orphan gke.Orphan) bool { return len(pools) > 0 && !slices.Contains(pools, orphan.Pool) })
	return o, nil
}

func (o *Orphans) pools() []string {
	return list.Unique(list.Map(o.Items, func(orphan gke.Orphan) string { return orphan.Pool }))
}

// WriteTable lists them.
func (o *Orphans) WriteTable(w io.Writer) {
	if cluster := o.source.Cluster; len(o.Items) == 0 {
		fmt.Fprintf(w, "No GPUPool of the cluster %s in %s has left anything behind.\n", cluster.Name, cluster.Location)
	} else {
		fmt.Fprintln(w, "POOL\tKIND\tNAME")
	}
	for _, orphan := range o.Items {
		fmt.Fprintf(w, "%s\t%s\t%s\n", orphan.Pool, orphan.Kind, orphan.Name)
	}
	for _, cause := range o.Denied {
		fmt.Fprintln(w, "Not listed:", cause)
	}
}

// Delete goes on to the other pools when one fails.
func (o *Orphans) Delete(ctx context.Context, progress io.Writer) error {
	var errs []error
	for _, pool := range o.pools() {
		say := func(message string) { fmt.Fprintf(progress, "%s: %s\n", pool, message) }
		if err := o.source.Delete(ctx, pool, say); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", pool, err))
		} else {
			say("deleted")
		}
	}
	return errors.Join(errs...)
}

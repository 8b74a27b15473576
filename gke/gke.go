// Package gke builds the networks and node pools that GPUPools declare, through Google's Cloud APIs.
package gke

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/gpudirect/gpudirect/gke/internal/cloud"
	"github.com/gpudirect/gpudirect/gke/internal/provision"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// Cluster identifies a GKE cluster.
type Cluster struct {
	Project string
	// Location is a zone for a zonal cluster, and otherwise a region.
	Location string
	Name     string
}

// Legacy holds the flags of Google's gpudirect-webhook, which declare an eager GPUPool named MachineType.
type Legacy struct {
	MachineType    string
	CreateNetworks bool
	CreateNodePool bool
	Zone           string
}

// Options configure the provisioner.
type Options struct {
	Table *machineconfig.Table
	// CurrentTable, if it is set, takes the place of Table under Setup, which starts the provisioner afresh when it changes.
	CurrentTable func() *machineconfig.Table
	// Cluster's empty fields come from the metadata server.
	Cluster Cluster
	// ComputeEndpoint and ContainerEndpoint replace Google's public origins.
	ComputeEndpoint   string
	ContainerEndpoint string
	// Resync is how often a ready pool is checked, and retry times scale with it. The default is five minutes.
	Resync time.Duration
	Legacy Legacy
}

func (o Options) cloud() cloud.Config {
	return cloud.Config{ClusterID: cloud.ClusterID(o.Cluster), ComputeEndpoint: o.ComputeEndpoint, ContainerEndpoint: o.ContainerEndpoint}
}

// Run provisions until ctx is done. Only one Run may be active for a cluster; Setup sees to that.
func Run(ctx context.Context, config *rest.Config, opts Options) error {
	return provision.Run(ctx, config, provision.Options{
		Table:   opts.Table,
		Cloud:   opts.cloud(),
		Resync:  cmp.Or(opts.Resync, 5*time.Minute),
		Legacy:  provision.Legacy(opts.Legacy),
		Metrics: ctrlmetrics.Registry,
		Log:     ctrllog.FromContext(ctx).WithName("provisioner"),
	})
}

// Setup runs the provisioner whenever this replica holds the Lease in namespace. The manager's own leader
// election will not do: losing that ends the process, and the webhook with it.
func Setup(mgr manager.Manager, namespace string, opts Options) error {
	host, _ := os.Hostname()
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, namespace, leaseName,
		resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()}, mgr.GetConfig(), renewDeadline)
	if err != nil {
		return err
	}
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := whileLeading(ctx, lock, func(ctx context.Context) error { return runWithEachTable(ctx, mgr.GetConfig(), opts) }); err != nil {
				mgr.GetLogger().Error(err, "The provisioner stopped, and will start again")
			}
		}, retryPeriod)
		return nil
	}))
}

// runWithEachTable relies on a reconciliation being safe to cut off anywhere. A fresh start also looks at every pool again.
func runWithEachTable(ctx context.Context, config *rest.Config, opts Options) error {
	if opts.CurrentTable == nil {
		return Run(ctx, config, opts)
	}
	for ctx.Err() == nil {
		table := opts.CurrentTable()
		term, stop := context.WithCancel(ctx)
		go wait.UntilWithContext(term, func(context.Context) {
			if opts.CurrentTable() != table {
				stop()
			}
		}, time.Second)
		current := opts
		current.Table = table
		err := Run(term, config, current)
		outdated := term.Err() != nil
		if stop(); !outdated {
			return err
		}
	}
	return nil
}

package provision

import (
	"context"
	"fmt"
	"time"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/gke/internal/cloud"
)

// Legacy holds the flags of Google's gpudirect-webhook. They do nothing but declare a GPUPool.
type Legacy struct {
	// MachineType is a3-mega or a3-high, and is also the GPUPool's name.
	MachineType    string
	CreateNetworks bool
	CreateNodePool bool
	// Zone may be empty: that webhook had no such flag.
	Zone string
}

// declareLegacyPool creates the GPUPool if it is absent, so an admin's later edits stand.
func (c *poolController) declareLegacyPool(ctx context.Context) error {
	for c.Legacy.CreateNetworks || c.Legacy.CreateNodePool {
		err := c.createLegacyPool(ctx)
		if err == nil {
			break
		}
		c.Log.Error(err, "Could not declare the GPUPool that the flags ask for; trying again", "pool", c.Legacy.MachineType)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(backOff.after(time.Hour, c.Resync)):
		}
	}
	return nil
}

func (c *poolController) createLegacyPool(ctx context.Context) error {
	flags := c.Legacy
	if err := c.client.Get(ctx, client.ObjectKey{Name: flags.MachineType}, &v1alpha1.GPUPool{}); !apierrors.IsNotFound(err) {
		return err
	}
	machine, err := c.Table.Machine(flags.MachineType)
	if err != nil {
		return err
	}
	// That webhook's node pool was up to four Spot nodes.
	pool := &v1alpha1.GPUPool{ObjectMeta: metav1.ObjectMeta{Name: flags.MachineType}, Spec: v1alpha1.GPUPoolSpec{
		MachineType: machine.Name, MaxNodes: 4, Provisioning: v1alpha1.ProvisioningEager, NetworksOnly: !flags.CreateNodePool,
	}}
	if flags.CreateNodePool {
		pool.Spec.Capacity = v1alpha1.CapacitySpot
	}
	if pool.Spec.Zone, err = c.legacyZone(ctx); err != nil {
		return fmt.Errorf("%w; pass --zone", err)
	}
	allExist := c.hasNetworkAPI
	for i := range machine.NICs {
		name := fmt.Sprint("vpc-", i+1)
		pool.Spec.Networks = append(pool.Spec.Networks, name)
		if allExist {
			if err := c.client.Get(ctx, client.ObjectKey{Name: name}, &networkv1.Network{}); apierrors.IsNotFound(err) {
				allExist = false
			} else if err != nil {
				return err
			}
		}
	}
	if flags.CreateNetworks && !allExist {
		pool.Spec.Networks = nil
	}
	c.Log.Info("Declaring a GPUPool for the flags", "pool", pool.Name, "zone", pool.Spec.Zone, "networks", pool.Spec.Networks)
	return client.IgnoreAlreadyExists(c.client.Create(ctx, pool))
}

func (c *poolController) legacyZone(ctx context.Context) (string, error) {
	if c.Legacy.Zone != "" {
		return c.Legacy.Zone, nil
	}
	cluster, err := c.Cloud.Resolve(ctx)
	if err != nil || cluster.Location != cluster.Region() {
		return cluster.Location, err
	}
	return cloud.OwnZone(ctx)
}

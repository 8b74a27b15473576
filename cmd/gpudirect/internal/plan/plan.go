// Package plan presents what the GPUPools in a manifest would create, and what they would change in a cluster.
package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	networkv1 "github.com/GoogleCloudPlatform/gke-networking-api/apis/network/v1"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/preview"
	"github.com/gpudirect/gpudirect/gke"
	"github.com/gpudirect/gpudirect/internal/list"
)

// Plans has one entry for each GPUPool.
type Plans []Plan

// Plan is a pool's, with what follows from its surroundings.
type Plan struct {
	gke.Plan
	Warnings []string `json:"warnings,omitempty"`
	// Workloads are the running ones that the pool makes a difference to. It is nil if no cluster was asked.
	Workloads []Workload `json:"workloads,omitzero"`
}

// New plans every GPUPool among the documents.
func New(ctx context.Context, in preview.Input, cluster gke.Cluster) (plans Plans, _ error) {
	pools, err := manifest.Pools(in.Documents, in.Table, cluster)
	if err != nil {
		return nil, err
	}
	if len(pools) == 0 {
		return nil, errors.New("the input has no GPUPool; see manifests/examples/gpupool.yaml for one")
	}
	// Each pool is judged beside the cluster's, and those before it in the input.
	var others []v1alpha1.GPUPool
	var networks []networkv1.Network
	if in.Cluster != nil {
		if err := in.Cluster.ClusterFactsErr; err != nil {
			return nil, fmt.Errorf("reading the cluster: %w; use an admin's kubeconfig, or leave out --cluster", err)
		}
		others, networks = slices.Clone(in.Cluster.Pools.Items), slices.Clone(in.Cluster.Networks.Items)
	}
	var errs []error
	for _, pool := range pools {
		p := Plan{Plan: pool.Plan}
		stored, _ := list.Find(others, func(o v1alpha1.GPUPool) bool { return o.Name == pool.Name })
		if p.CapacityError != "" && !pool.IsReady() && !stored.IsReady() {
			errs = append(errs, fmt.Errorf("%s: %s", pool.Where, p.CapacityError))
		}
		warning, err := gke.CheckConflicts(pool.GPUPool, in.Table, others, networks)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", pool.Where, err))
		}
		if warning != "" {
			p.Warnings = append(p.Warnings, warning)
		}
		plans = append(plans, p)
		others = append(others, v1alpha1.GPUPool{ObjectMeta: pool.ObjectMeta, Status: v1alpha1.GPUPoolStatus{Wiring: &p.Wiring}})
		networks = withNetworksOf(p.Plan, networks)
	}
	if err := errors.Join(errs...); err != nil || in.Cluster == nil {
		return plans, err
	}
	return plans, plans.findWorkloads(ctx, in)
}

func withNetworksOf(p gke.Plan, networks []networkv1.Network) []networkv1.Network {
	for _, r := range p.Resources {
		if r.Kind == "Network" && !slices.ContainsFunc(networks, func(n networkv1.Network) bool { return n.Name == r.Name }) {
			network := networkv1.Network{Spec: networkv1.NetworkSpec{Type: networkv1.DeviceNetworkType}}
			network.Name = r.Name
			networks = append(networks, network)
		}
	}
	return networks
}

// Package kueue reads which nodes a Kueue queue can give a GPU pod. Kueue's own types would bring all its dependencies.
package kueue

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/kube"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// Group is Kueue's API group, and QueueLabel names a workload's LocalQueue.
const (
	Group      = "kueue.x-k8s.io"
	QueueLabel = facts.QueueLabel
)

// Object holds what is read of a LocalQueue, a ClusterQueue or a ResourceFlavor, in v1beta1 or v1beta2.
type Object struct {
	Spec struct {
		ClusterQueue   string `json:"clusterQueue"`
		ResourceGroups []struct {
			CoveredResources []string `json:"coveredResources"`
			Flavors          []struct {
				Name string `json:"name"`
			} `json:"flavors"`
		} `json:"resourceGroups"`
		NodeLabels map[string]string `json:"nodeLabels"`
	} `json:"spec"`
	// Topology is a ResourceFlavor's spec.topologyName.
	Topology string `json:"-"`
}

// Getter returns an object of one of those kinds.
type Getter func(ctx context.Context, kind string, key client.ObjectKey) (*Object, error)

// From returns a Getter for a cluster.
func From(c client.Client) Getter {
	return func(ctx context.Context, kind string, key client.ObjectKey) (*Object, error) {
		whole, err := kube.Get(ctx, c, schema.GroupKind{Group: Group, Kind: kind}, key)
		if err != nil {
			return nil, err
		}
		object := &Object{}
		// The converter clears every field that the object lacks, so it goes first.
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(whole.Object, object)
		object.Topology, _, _ = unstructured.NestedString(whole.Object, "spec", "topologyName") // The CRD holds it to a string.
		return object, err
	}
}

// Flavor is a ResourceFlavor.
type Flavor = facts.Flavor

// Flavors returns those of the names.
func (get Getter) Flavors(ctx context.Context, names ...string) (flavors []Flavor, _ error) {
	for _, name := range names {
		flavor, err := get(ctx, "ResourceFlavor", client.ObjectKey{Name: name})
		if err != nil {
			return nil, err
		}
		flavors = append(flavors, Flavor{Name: name, NodeLabels: flavor.Spec.NodeLabels, Topology: flavor.Topology})
	}
	return flavors, nil
}

// ClusterQueue returns the one that a LocalQueue leads to.
func (get Getter) ClusterQueue(ctx context.Context, namespace, queue string) (*Object, error) {
	local, err := get(ctx, "LocalQueue", client.ObjectKey{Namespace: namespace, Name: queue})
	if err != nil {
		return nil, err
	}
	return get(ctx, "ClusterQueue", client.ObjectKey{Name: local.Spec.ClusterQueue})
}

// GPUFlavors returns the flavors from which a LocalQueue gives GPUs, in the order that Kueue tries them.
func (get Getter) GPUFlavors(ctx context.Context, namespace, queue string) ([]Flavor, error) {
	return get.flavorsCovering(ctx, namespace, queue, func(resource string) bool { return resource == string(facts.GPUResource) })
}

// FlavorsFor is GPUFlavors for one pod, which may claim its GPUs or ask for a topology.
func (get Getter) FlavorsFor(ctx context.Context, namespace, queue string, pod *inject.Pod) (flavors []Flavor, err error) {
	// Claimed GPUs count under a name that an admin chose in Kueue's configuration, so we take the likeliest.
	if facts.GPUs(pod) == 0 {
		flavors, err = get.flavorsCovering(ctx, namespace, queue, func(resource string) bool {
			return strings.Contains(resource, "gpu") && resource != string(facts.GPUResource)
		})
	}
	if err == nil && len(flavors) == 0 {
		flavors, err = get.GPUFlavors(ctx, namespace, queue)
	}
	if err == nil && len(flavors) == 0 && facts.GPUs(pod) == 0 {
		flavors, err = get.flavorsCovering(ctx, namespace, queue, func(resource string) bool {
			return !slices.Contains([]string{"cpu", "memory", "ephemeral-storage", "pods"}, resource)
		})
	}
	if facts.RequestsTopology(pod) {
		flavors = slices.DeleteFunc(flavors, func(f Flavor) bool { return f.Topology == "" })
	}
	return flavors, err
}

func (get Getter) flavorsCovering(ctx context.Context, namespace, queue string, wanted func(resource string) bool) ([]Flavor, error) {
	clusterQueue, err := get.ClusterQueue(ctx, namespace, queue)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, group := range clusterQueue.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			if slices.ContainsFunc(group.CoveredResources, wanted) {
				names = append(names, flavor.Name)
			}
		}
	}
	return get.Flavors(ctx, names...)
}

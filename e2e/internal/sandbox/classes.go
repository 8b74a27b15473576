package sandbox

import (
	"context"
	"fmt"

	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

// classCRD stands in for GKE's, and checks nothing.
const classCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: computeclasses.cloud.google.com},
  spec: {group: cloud.google.com, scope: Cluster, names: {kind: ComputeClass, plural: computeclasses},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// InstallClassAPI returns once the API server serves ComputeClasses.
func (s *Sandbox) InstallClassAPI(ctx context.Context) error {
	objects, err := decodeObjects(classCRD)
	if err != nil {
		return err
	}
	return s.create(ctx, objects[0])
}

// PrepareForExampleClass adds the ComputeClass API, and two nodes that GKE would build from the example class.
func (s *Sandbox) PrepareForExampleClass(ctx context.Context) error {
	if err := s.InstallClassAPI(ctx); err != nil {
		return fmt.Errorf("installing the ComputeClass API: %w", err)
	}
	return sim.AddNodes(ctx, s.Client, sim.ExampleClassNode("class-0"), sim.ExampleClassNode("class-1"))
}

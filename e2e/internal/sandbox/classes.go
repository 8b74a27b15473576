package sandbox

import (
	"context"
	"fmt"
	"strings"

	"github.com/gpudirect/gpudirect/e2e/internal/sim"
)

// ClassCRD stands in for GKE's ComputeClass.
var ClassCRD = strings.Replace(LooseCRD("cloud.google.com", "v1", "ComputeClass", "computeclasses"), "Namespaced", "Cluster", 1)

// PrepareForExampleClass adds the ComputeClass API, and two nodes that GKE would build from the example class.
func (s *Sandbox) PrepareForExampleClass(ctx context.Context) error {
	if err := s.InstallCRD(ctx, ClassCRD); err != nil {
		return fmt.Errorf("installing the ComputeClass API: %w", err)
	}
	return sim.AddNodes(ctx, s.Client, sim.ExampleClassNode("class-0"), sim.ExampleClassNode("class-1"))
}

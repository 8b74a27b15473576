package manifest

import (
	"context"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// TopologyRequest returns the annotation that asks Kueue to put the template's pods close together on a machine's
// nodes. Its key is empty if the table has no level for the machine.
func (t Template) TopologyRequest(m *machineconfig.Machine) (key, level string) {
	switch want, domain := m.Topology, int64(m.NodePool.MaxNodes); {
	case want.Level == "":
		return "", ""
	// More pods than one domain holds would never be admitted.
	case want.Required && (domain == 0 || t.Count() <= domain):
		return facts.RequiredTopologyAnnotation, want.Level
	default:
		return facts.PreferredTopologyAnnotation, want.Level
	}
}

// TopologyClause ends a message about the flavors that a pod lacks.
func TopologyClause(pod *facts.Pod) string {
	if facts.RequestsTopology(pod) {
		return " that has the topology it asks for"
	}
	return ""
}

// requestTopology annotates a template that gets a stack and has no request of its own.
func (in *injector) requestTopology(ctx context.Context, t Template) error {
	w, err := in.Wire(ctx, t)
	if err != nil || !facts.Mode(w.Stack).IsStack() {
		return nil //nolint:nilerr // Wiring the template reports it.
	}
	pod, err := t.Pod()
	if key, level := t.TopologyRequest(in.Table.Machines[w.Machine]); err == nil && key != "" && !facts.RequestsTopology(pod) {
		return t.Annotate(key, level)
	}
	return err
}

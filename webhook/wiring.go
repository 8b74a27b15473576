package webhook

import (
	"encoding/json"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// wiring is a result with its patch in JSON.
type wiring struct {
	inject.Result
	patch []byte
}

func wirePod(pod *inject.Pod, table *machineconfig.Table, cluster inject.Cluster) (w wiring, err error) {
	if w.Result, err = inject.Wire(pod, table, cluster); err != nil {
		return w, err
	}
	if w.Stack == "" && w.Audit == nil {
		w.Patch = labelCopiedRecord(pod)
	}
	if len(w.Patch) > 0 {
		w.patch, err = json.Marshal(w.Patch)
	}
	return w, err
}

// labelCopiedRecord is for a GPU pod that wiring leaves alone, and that has the record of a wired one. The chart's admission
// policy must judge it, and sees only pods that have the label.
func labelCopiedRecord(pod *inject.Pod) []inject.Operation {
	meta := facts.Meta(pod)
	if _, labelled := meta.Labels[v1alpha1.WiredForLabel]; labelled || !hasRecord(pod) || !facts.MayUseGPUs(pod) {
		return nil
	}
	if meta.Labels == nil {
		return []inject.Operation{{Op: "add", Path: "/metadata/labels", Value: map[string]string{v1alpha1.WiredForLabel: ""}}}
	}
	return []inject.Operation{{Op: "add", Path: "/metadata/labels/" + text.EscapePointer(v1alpha1.WiredForLabel), Value: ""}}
}

func hasRecord(pod *inject.Pod) bool {
	return facts.HasWiringRecord(facts.Meta(pod).Annotations)
}

package decide

import (
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/text"
)

// askedMode returns the pod's word, or else its namespace's.
func askedMode(pod *facts.Pod, cluster *facts.Cluster) (Choice[facts.Mode], *finding.Finding) {
	mode, by, refusal := facts.OwnMode(pod)
	if mode != "" || refusal != nil {
		return Choice[facts.Mode]{mode, Reason{FromPod, "the pod asks for it", by}}, refusal
	}
	if mode, refusal = facts.NamespaceMode(cluster.NamespaceLabels); mode == facts.Off || !facts.MayUseGPUs(pod) {
		return Choice[facts.Mode]{facts.Off, Reason{FromPod, "the pod does not opt in", ""}}, nil
	}
	return Choice[facts.Mode]{mode, Reason{FromNamespace, "the namespace asks for it", facts.NamespaceLabel}}, refusal
}

func warnOfUnknownKeys(pod *facts.Pod, warnings *finding.List) {
	annotations := v1alpha1.PodAnnotations()
	for _, key := range unknownKeys(facts.Meta(pod).Annotations, annotations) {
		warnings.Add(finding.UnknownKey.Cause("annotation %s is unknown and has no effect", text.Quote(key)).Fix("did you mean %s?", text.Nearest(key, annotations)))
	}
	for _, key := range unknownKeys(facts.Meta(pod).Labels, v1alpha1.PodLabels()) {
		warnings.Add(finding.UnknownKey.Cause("label %s is unknown and has no effect", text.Quote(key)).Fix("did you mean the annotation %s?", text.Nearest(key, annotations)))
	}
}

func unknownKeys(m map[string]string, known []string) (unknown []string) {
	for key := range m {
		if strings.HasPrefix(key, v1alpha1.Prefix) && !slices.Contains(known, key) {
			unknown = append(unknown, key)
		}
	}
	slices.Sort(unknown)
	// Finding the nearest known key is slow, and a few make the point.
	return unknown[:min(len(unknown), 10)]
}

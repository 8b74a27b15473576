package facts

import (
	"strings"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/text"
	"github.com/gpudirect/gpudirect/machineconfig"
)

// HasWiringRecord reports whether a pod's annotations say that it was wired.
func HasWiringRecord(annotations map[string]string) bool {
	return annotations[v1alpha1.InjectedAnnotation] != ""
}

// Recorded returns an entry of what wiring wrote in a pod's annotations, such as its stack or its claim, or "".
func Recorded(annotations map[string]string, key string) string {
	for entry := range strings.SplitSeq(annotations[v1alpha1.InjectedAnnotation]+","+annotations[v1alpha1.NeedsAnnotation], ",") {
		if value, found := strings.CutPrefix(entry, key+"="); found {
			return value
		}
	}
	return ""
}

// BringsPlugin reports whether a pod that has been wired says, or shows, that it has a plugin of its own.
func BringsPlugin(p *Pod, table *machineconfig.Table) bool {
	if said := text.Normalize(Meta(p).Annotations[v1alpha1.PluginAnnotation]); said != "" {
		return said == "pod"
	}
	return len(OwnPlugins(p, table, GPUContainers(p))) > 0
}

package facts

import (
	"strings"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// Recorded returns an entry of what wiring wrote in a pod's annotations, such as its stack or its claim, or "".
func Recorded(annotations map[string]string, key string) string {
	for entry := range strings.SplitSeq(annotations[v1alpha1.InjectedAnnotation]+","+annotations[v1alpha1.NeedsAnnotation], ",") {
		if value, found := strings.CutPrefix(entry, key+"="); found {
			return value
		}
	}
	return ""
}

package manifest

import (
	"iter"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// ourEntries yields an object's labels and annotations that are addressed to us.
func ourEntries(object *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for _, section := range []string{"annotations", "labels"} {
			for key, value := range pairs(field(object, "metadata", section)) {
				ours := strings.HasPrefix(key.Value, v1alpha1.Prefix) || key.Value == v1alpha1.LegacyInjectLabel || key.Value == v1alpha1.LegacyNetworksAnnotation
				if ours && !yield(key, value) {
					return
				}
			}
		}
	}
}

func hasOurKeys(object *yaml.Node) bool {
	for range ourEntries(object) {
		return true
	}
	return false
}

// optInKey returns the key by which an object's own metadata tries to opt in, or nil.
func optInKey(object *yaml.Node) *yaml.Node {
	for key := range ourEntries(object) {
		if slices.Contains([]string{v1alpha1.InjectKey, v1alpha1.LegacyInjectLabel, v1alpha1.MachineTypeAnnotation, v1alpha1.PoolAnnotation}, key.Value) {
			return key
		}
	}
	return nil
}

// quoteOurValues mends a bare true or off, which kubectl would take for a boolean and reject.
func quoteOurValues(pod *yaml.Node) (changed bool) {
	for _, value := range ourEntries(pod) {
		if isBareNonString(value) {
			value.Tag, value.Style, changed = yaml.NodeTagString, yaml.DoubleQuotedStyle, true
		}
	}
	return changed
}

func isBareNonString(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Style == 0 && yaml.IsValueNonString(node.Value)
}

package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/kyaml/yaml"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/webhook/inject"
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

// decodePod reads a pod as kubectl would. On failure it also returns the node at fault.
func decodePod(node *yaml.Node) (_ *inject.Pod, bad *yaml.Node, _ error) {
	pod := &inject.Pod{}
	err := decode(node, pod)
	if err == nil {
		return pod, nil, nil
	}
	// The decoders know no lines, so narrow the pod down to the one value that fails.
	bad, path := node, []string(nil)
	isolate := func(n *yaml.Node) *yaml.Node { return n }
	for narrowed := true; narrowed; {
		narrowed = false
		width := 1
		if bad.Kind == yaml.MappingNode {
			width = 2
		}
		parent, outer := bad, isolate
		wrap := func(content ...*yaml.Node) *yaml.Node { return outer(&yaml.Node{Kind: parent.Kind, Content: content}) }
		if parent.Kind == yaml.ScalarNode || decode(wrap(), &inject.Pod{}) != nil {
			break
		}
		for entry := range slices.Chunk(parent.Content, width) {
			if entryErr := decode(wrap(entry...), &inject.Pod{}); entryErr != nil {
				key := entry[:width-1]
				isolate = func(n *yaml.Node) *yaml.Node { return wrap(append(slices.Clip(key), n)...) }
				bad, err, narrowed = entry[width-1], entryErr, true
				if len(key) > 0 {
					path = append(path, key[0].Value)
				}
				break
			}
		}
	}
	return nil, bad, fmt.Errorf("%s %s", strings.Join(path, "."), explain(err, bad))
}

func decode(node *yaml.Node, into *inject.Pod) error {
	data, err := yaml.Marshal(node)
	if err == nil {
		data, err = kubeyaml.YAMLToJSON(data)
	}
	if err == nil {
		err = kjson.Unmarshal(data, into)
	}
	return err
}

func explain(err error, bad *yaml.Node) string {
	if errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) || errors.Is(err, resource.ErrNumeric) {
		return "must be an amount such as 8, 500m or 4Gi"
	}
	typeErr, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return "cannot be read: " + err.Error()
	}
	switch kind := typeErr.Type.Kind(); {
	case kind == reflect.String && bad.Kind == yaml.ScalarNode:
		return fmt.Sprintf("must be a string; write %q, with the quotes", bad.Value)
	case kind == reflect.Slice:
		return "must be a list"
	case kind == reflect.Map || kind == reflect.Struct:
		return "must be a mapping"
	case kind == reflect.Bool:
		return "must be true or false, without quotes"
	case kind == reflect.String:
		return "must be a string"
	}
	return "must be a whole number, without quotes"
}

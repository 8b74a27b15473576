package manifest

import (
	"errors"
	"iter"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

var sections = []string{"annotations", "labels"}

func isOurKey(key *yaml.Node) bool {
	return strings.HasPrefix(key.Value, v1alpha1.Prefix) || key.Value == v1alpha1.LegacyInjectLabel || key.Value == v1alpha1.LegacyNetworksAnnotation
}

// ourEntries yields the labels and annotations of some metadata that are addressed to us.
func ourEntries(metadata *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for _, section := range sections {
			for key, value := range pairs(field(metadata, section)) {
				if isOurKey(key) && !yield(key, value) {
					return
				}
			}
		}
	}
}

// HasOurKeys reports whether any label or annotation is addressed to us.
func (t Template) HasOurKeys() bool {
	for range ourEntries(field(t.node, "metadata")) {
		return true
	}
	return false
}

// OptsIn reports whether the template has a key that can opt a pod in.
func (t Template) OptsIn() bool { return optInKey(field(t.node, "metadata")) != nil }

// optInKey returns the key by which some metadata tries to opt in, or nil.
func optInKey(metadata *yaml.Node) *yaml.Node {
	for key := range ourEntries(metadata) {
		if slices.Contains([]string{v1alpha1.InjectKey, v1alpha1.LegacyInjectLabel, v1alpha1.MachineTypeAnnotation, v1alpha1.PoolAnnotation}, key.Value) {
			return key
		}
	}
	return nil
}

// QuoteOurValues mends a bare true or off, which kubectl would take for a boolean and reject.
func (t Template) QuoteOurValues() (changed bool) {
	for _, section := range sections {
		for key, value := range pairs(field(t.node, "metadata", section)) {
			if isOurKey(key) && isBareNonString(value) {
				quoted := clone(value)
				quoted.Tag, quoted.Style = yaml.NodeTagString, yaml.DoubleQuotedStyle
				// A scratch copy shares its nodes with the template.
				entries := cloneField(cloneField(t.node, "metadata"), section)
				entries.Content[slices.Index(entries.Content, value)] = quoted
				t.Object.document.edited, changed = true, true
			}
		}
	}
	return changed
}

// cloneField replaces the value of a key that is there with a copy, and returns that.
func cloneField(mapping *yaml.Node, key string) *yaml.Node {
	i, _ := indexOf(mapping, key)
	mapping.Content[i] = clone(mapping.Content[i])
	return mapping.Content[i]
}

func isBareNonString(node *yaml.Node) bool {
	if node.Kind != yaml.ScalarNode || node.Style != 0 || node.Tag == yaml.NodeTagNull {
		return false
	}
	value, _ := kubectlValue(node)
	_, isString := value.(string)
	return !isString
}

// OptIn gives the value to each GPU template that says nothing, as its annotation. An empty value changes nothing.
func OptIn(documents []*Document, value string) error {
	if value == "" {
		return nil
	}
	var errs []error
	var declared inputFacts
	for _, o := range Objects(documents) {
		_ = declared.add(o.Namespace(), o) // Environment.Declare reports it.
	}
	for _, o := range Objects(documents) {
		o.document.optIn = value
		for _, t := range o.Templates() {
			withoutOptIn, err := t.takesOptIn(*declared.in(o.Namespace()))
			if withoutOptIn && !t.IsLiveAndWired() {
				err = t.Annotate(v1alpha1.InjectKey, value)
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// demandWithoutOptIn returns what a template asks for, if it opts neither in nor out.
func (t Template) demandWithoutOptIn(cluster inject.Cluster) (decide.Demand, error) {
	if t.OptsIn() {
		return decide.Demand{}, nil
	}
	// The metadata may have a bare boolean of ours, which is mended or reported later.
	pod, err := decodeIn[inject.Pod](t.Object, mappingOf("spec", field(t.node, "spec")))
	if err != nil {
		return decide.Demand{}, err
	}
	return decide.DemandOf(pod, &cluster), nil
}

// takesOptIn reports whether --opt-in is for the template: it says nothing, and may have GPUs.
func (t Template) takesOptIn(cluster inject.Cluster) (bool, error) {
	demand, err := t.demandWithoutOptIn(cluster)
	return demand.GPUs > 0 || demand.MayClaimMoreGPUs, err
}

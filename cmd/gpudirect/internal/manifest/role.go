package manifest

import (
	"cmp"
	"slices"
	"strings"
)

// Role returns what tells the template from the others of its object, such as a JobSet's job or a PyTorchJob's Worker, or "".
func (t Template) Role() string {
	child := t.node
	for _, parent := range slices.Backward(t.parents) {
		for key, value := range pairs(parent) {
			if role := strings.TrimSuffix(key.Value, "Template"); value == child && !slices.Contains([]string{"template", "spec", "job", "pod"}, role) {
				return strings.TrimSuffix(role, "GroupSpec")
			}
		}
		if name := cmp.Or(scalar(parent, "name"), scalar(parent, "groupName")); name != "" {
			return name
		}
		child = parent
	}
	return ""
}

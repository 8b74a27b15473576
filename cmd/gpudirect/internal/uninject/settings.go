package uninject

import (
	"context"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// withSettings lets a step remove the parts that tell the webhook what to choose. It says each choice in an annotation
// first, and afterwards drops those that are not needed.
func (u *unwiring) withSettings(ctx context.Context, step func()) {
	if u.daemon == "" && u.written.Annotations[facts.InterfacesAnnotation] == "" {
		step()
		return
	}
	before := u.edits
	var added []string
	for _, s := range u.settings() {
		if u.accept(ctx, u.edits.annotated(s.key, s.value)) {
			added = append(added, s.key)
		}
	}
	stated := u.edits
	if step(); len(u.edits.removed) == len(stated.removed) && len(u.edits.values) == len(stated.values) {
		u.edits = before
		return
	}
	for _, key := range slices.Backward(added) {
		u.accept(ctx, u.edits.annotatedAs(key, before))
	}
}

type setting struct{ key, value string }

// settings returns the choices that the template does not state yet, the most welcome first.
func (u *unwiring) settings() []setting {
	all := []setting{{v1alpha1.MachineTypeAnnotation, u.goal.Machine}, {v1alpha1.ReleaseAnnotation, u.goal.Release}}
	if networks := u.gpuNetworks(); len(networks) > 0 {
		all = append(all, setting{v1alpha1.NetworksAnnotation, asRange(networks)})
	}
	if u.written.Spec.HostNetwork {
		all = append(all, setting{v1alpha1.PrivilegedAnnotation, "true"})
	}
	all = list.Filter(all, func(s setting) bool {
		_, stated := u.written.Annotations[s.key]
		_, added := u.edits.values[manifest.Pointer(annotations, s.key)]
		return s.value != "" && !stated && !added
	})
	return slices.Insert(all, 0, setting{v1alpha1.InjectKey, u.goal.Stack})
}

// asRange writes net-1, net-2 and net-3 as net-[1-3], and any other names as a list.
func asRange(names []string) string {
	if ranges := text.Ranges(names); len(ranges) == 1 {
		return ranges[0]
	}
	return strings.Join(names, ",")
}

// gpuNetworks leaves out that of a second gVNIC, which comes first.
func (u *unwiring) gpuNetworks() []string {
	m, err := u.Table.Machine(u.goal.Machine)
	if err != nil || len(u.goal.Networks) < m.NICs {
		return nil
	}
	return u.goal.Networks[len(u.goal.Networks)-m.NICs:]
}

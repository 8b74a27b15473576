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
func (u *uninjector) withSettings(ctx context.Context, step func()) {
	if u.daemon == "" && u.written.Annotations[facts.InterfacesAnnotation] == "" {
		step()
		return
	}
	before := u.edits
	var added []string
	for _, s := range u.settings() {
		if u.acceptIfSame(ctx, u.edits.annotated(s.key, s.value)) {
			added = append(added, s.key)
		}
	}
	stated := u.edits
	if step(); len(u.edits.removed) == len(stated.removed) && len(u.edits.values) == len(stated.values) {
		u.edits = before
		return
	}
	for _, key := range slices.Backward(added) {
		u.acceptIfSame(ctx, u.edits.annotationFrom(key, before))
	}
}

type annotationSetting struct{ key, value string }

// settings returns the choices that the template does not state yet, the most welcome first.
func (u *uninjector) settings() []annotationSetting {
	all := []annotationSetting{{v1alpha1.MachineTypeAnnotation, u.baseline.Machine}, {v1alpha1.ReleaseAnnotation, u.baseline.Release}}
	if networks := u.gpuNetworks(); len(networks) > 0 {
		all = append(all, annotationSetting{v1alpha1.NetworksAnnotation, networksAnnotation(networks)})
	}
	if u.written.Spec.HostNetwork {
		all = append(all, annotationSetting{v1alpha1.PrivilegedAnnotation, "true"})
	}
	all = list.Filter(all, func(s annotationSetting) bool {
		_, stated := u.written.Annotations[s.key]
		_, added := u.edits.values[manifest.Pointer(annotations, s.key)]
		return s.value != "" && !stated && !added
	})
	return slices.Insert(all, 0, annotationSetting{v1alpha1.InjectKey, u.baseline.Stack})
}

// networksAnnotation writes net-1, net-2 and net-3 as net-[1-3], and any other names as a list.
func networksAnnotation(names []string) string {
	if ranges := text.Ranges(names); len(ranges) == 1 {
		return ranges[0]
	}
	return strings.Join(names, ",")
}

// gpuNetworks leaves out that of a second gVNIC, which comes first.
func (u *uninjector) gpuNetworks() []string {
	m, err := u.Table.Machine(u.baseline.Machine)
	if err != nil || len(u.baseline.Networks) < m.NICs {
		return nil
	}
	return u.baseline.Networks[len(u.baseline.Networks)-m.NICs:]
}

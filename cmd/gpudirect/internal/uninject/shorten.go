package uninject

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// shortenInterfaces takes the GPU NICs out of a list that stays for its other entries.
func (u *uninjector) shortenInterfaces(ctx context.Context) {
	var entries []json.RawMessage
	pointer, networks := manifest.Pointer(annotations, facts.InterfacesAnnotation), u.gpuNetworks()
	if slices.Contains(u.edits.removed, pointer) || json.Unmarshal([]byte(u.written.Annotations[facts.InterfacesAnnotation]), &entries) != nil {
		return
	}
	others := list.Filter(entries, func(entry json.RawMessage) bool {
		var nic facts.Interface
		return json.Unmarshal(entry, &nic) != nil || !slices.Contains(networks, nic.Network)
	})
	if len(others) < len(entries) {
		lines := list.Map(others, func(entry json.RawMessage) string { return "  " + string(entry) })
		u.acceptIfSame(ctx, u.edits.set(pointer, "[\n"+strings.Join(lines, ",\n")+"\n]\n"))
	}
}

// shortenLibraryPaths takes out the directories that wiring has merged into a container's own path.
func (u *uninjector) shortenLibraryPaths(ctx context.Context) {
	for _, c := range containersOf(u.written) {
		for i, v := range c.Env {
			pointer := itemPointer(c.pointer+"/env", i)
			if v.Name != facts.LibraryPathVariable || c.Name == u.daemon || slices.Contains(u.edits.removed, pointer) {
				continue
			}
			dirs := strings.Split(v.Value, ":")
			for at := len(dirs) - 1; at >= 0 && len(dirs) > 1 && u.trials <= maxTrials; at-- {
				if fewer := slices.Concat(dirs[:at], dirs[at+1:]); u.acceptIfSame(ctx, u.edits.set(pointer+"/value", strings.Join(fewer, ":"))) {
					dirs = fewer
					delete(u.kept, key{c.Name, variable, v.Name})
				}
			}
		}
	}
}

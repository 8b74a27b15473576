package render

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/decide"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/internal/text"
)

// newLibraryPath is for a container that sets none, though its image may.
func newLibraryPath(c *containerEditor, dirs []string) facts.EnvVar {
	if _, acknowledged := facts.Meta(c.pod).Annotations[v1alpha1.ExtraLibraryPathAnnotation]; !acknowledged {
		c.warn(finding.LibraryPathHidden.Cause("%s: LD_LIBRARY_PATH is now set, which hides any value in the image", c).
			Fix("list the image's directories in the annotation %s, or the variable in %s", v1alpha1.ExtraLibraryPathAnnotation, v1alpha1.SkipEnvAnnotation))
	}
	return facts.EnvVar{Name: facts.LibraryPathVariable, Value: strings.Join(dirs, ":")}
}

// mergeLibraryPath appends the directories that the container's own LD_LIBRARY_PATH lacks. The pod's own plugin goes
// ahead of the node's, since the loader takes the first that it finds.
func mergeLibraryPath(c *containerEditor, w decide.Workload) {
	dirs := w.LibraryPath
	i := c.FindEnv(facts.LibraryPathVariable)
	if c.Env[i].ValueFrom != nil {
		c.libraryPathUnmerged = true
		c.warn(finding.LibraryPathUnread.Cause("%s: LD_LIBRARY_PATH comes from valueFrom and was left as it is", c).Fix("NCCL finds its plugin only if it includes %s", strings.Join(dirs, ":")))
		return
	}
	expanded, _ := c.LiteralEnv(facts.LibraryPathVariable)
	setEarlier := slices.ContainsFunc(c.Env[:i], func(e facts.EnvVar) bool { return e.Name == facts.LibraryPathVariable })
	if strings.Contains(expanded, "$("+facts.LibraryPathVariable+")") && len(c.EnvFrom) == 0 && !setEarlier {
		c.warn(finding.LibraryPathHidden.Cause("%s: $(LD_LIBRARY_PATH) does not expand to the image's value", c).Fix("write the image's directories out"))
	}
	have := list.Map(strings.Split(expanded, ":"), path.Clean)
	missing := list.Filter(dirs, func(dir string) bool { return !slices.Contains(have, dir) })
	merged := c.Env[i].Value
	isNodePlugin := func(dir string) bool { return slices.Contains(w.NodePluginPath, path.Clean(dir)) }
	switch node, own := slices.IndexFunc(have, isNodePlugin), slices.Index(have, w.PluginPath); {
	case node < 0:
	case own < 0:
		// The node's directory may be inside a reference, and the start is then the one sure place.
		items := strings.Split(merged, ":")
		merged = strings.Join(slices.Insert(items, max(slices.IndexFunc(items, isNodePlugin), 0), w.PluginPath), ":")
		missing = list.Filter(missing, func(dir string) bool { return dir != w.PluginPath })
	case own > node:
		c.warn(finding.PluginShadowed.Cause("%s has %s ahead of the pod's plugin on LD_LIBRARY_PATH, so a plugin that is installed on the node loads in its place", c, have[node]).
			Fix("put %s first", text.Escape(w.PluginPath)))
	}
	// An empty item would put the working directory on the path.
	if len(missing) > 0 && merged != "" && !strings.HasSuffix(merged, ":") {
		merged += ":"
	}
	if merged += strings.Join(missing, ":"); merged != c.Env[i].Value {
		c.Env = slices.Clone(c.Env) // It may still be the caller's.
		set(c.edits, c.path+"/env/"+strconv.Itoa(i)+"/value", &c.Env[i].Value, merged)
	}
}

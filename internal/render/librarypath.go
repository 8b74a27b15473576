package render

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/finding"
	"github.com/gpudirect/gpudirect/internal/list"
)

// newLibraryPath is for a container that sets none, though its image may.
func newLibraryPath(c *slot, dirs []string) facts.EnvVar {
	if _, acknowledged := facts.Meta(c.pod).Annotations[v1alpha1.ExtraLibraryPathAnnotation]; !acknowledged {
		c.warn(finding.LibraryPathHidden.Cause("%s: LD_LIBRARY_PATH is now set, which hides any value in the image", c).
			Fix("list the image's directories in the annotation %s, or the variable in %s", v1alpha1.ExtraLibraryPathAnnotation, v1alpha1.SkipEnvAnnotation))
	}
	return facts.EnvVar{Name: facts.LibraryPathVariable, Value: strings.Join(dirs, ":")}
}

// mergeLibraryPath appends the directories that the container's own LD_LIBRARY_PATH lacks.
func mergeLibraryPath(c *slot, dirs []string) {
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
	if len(missing) == 0 {
		return
	}
	merged := c.Env[i].Value
	// An empty item would put the working directory on the path.
	if merged != "" && !strings.HasSuffix(merged, ":") {
		merged += ":"
	}
	c.Env = slices.Clone(c.Env) // It may still be the caller's.
	set(c.edits, c.path+"/env/"+strconv.Itoa(i)+"/value", &c.Env[i].Value, merged+strings.Join(missing, ":"))
}

package facts

import (
	"regexp"
	"slices"
	"strings"
)

// LibraryPathVariable is where the loader, and so NCCL, looks for the plugin.
const LibraryPathVariable = "LD_LIBRARY_PATH"

var referencePattern = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// EnvVar is an entry of a container's env.
type EnvVar struct {
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
	// ValueFrom tells only that there is a source.
	ValueFrom *struct{} `json:"valueFrom,omitempty"`
}

// FindEnv returns the index of the entry that takes effect, which is the last, or -1.
func (c Container) FindEnv(name string) int {
	for i, e := range slices.Backward(c.Env) {
		if e.Name == name {
			return i
		}
	}
	return -1
}

// HasEnv reports whether the container's env names a variable.
func (c Container) HasEnv(name string) bool { return c.FindEnv(name) >= 0 }

// LiteralEnv returns a variable's value with $(NAME) expanded as the kubelet would. It is not known if the
// variable is unset, or depends on anything outside the container's env; such references stay as written.
func (c Container) LiteralEnv(name string) (value string, known bool) {
	last := c.FindEnv(name)
	if last < 0 || c.Env[last].ValueFrom != nil {
		return "", false
	}
	return c.Expand(c.Env[last].Value, last)
}

// CommandLine joins the container's command and arguments, as they are written.
func (c Container) CommandLine() string { return strings.Join(slices.Concat(c.Command, c.Args), " ") }

// Expand resolves the references in text from the container's first count variables.
func (c Container) Expand(text string, count int) (value string, known bool) {
	if !strings.Contains(text, "$") {
		return text, true
	}
	// References can double a value at each step.
	const maxLength = 1 << 14
	values := map[string]string{}
	for _, e := range append(c.Env[:count:count], EnvVar{Value: text}) {
		known = e.ValueFrom == nil
		length := len(e.Value)
		value = referencePattern.ReplaceAllStringFunc(e.Value, func(reference string) string {
			if reference == "$$" {
				return "$"
			}
			earlier, ok := values[reference[2:len(reference)-1]]
			if length += len(earlier); !ok || length > maxLength {
				known = false
				return reference
			}
			return earlier
		})
		if delete(values, e.Name); known {
			values[e.Name] = value
		}
	}
	return value, known
}

package overlay

import (
	"fmt"
	"slices"
	"strings"
)

// Path leads from a document's root to a value, by keys and list indexes.
type Path []string

// Child returns the path of a value below p.
func (p Path) Child(keys ...string) Path {
	return slices.Concat(p, keys)
}

func (p Path) String() string {
	return strings.Join(p, ".")
}

// File remembers where each value of an applied file stood, so that later errors can name the line.
type File struct {
	name  string
	lines map[string]int
}

// Mentions reports whether the file has the value.
func (f *File) Mentions(at Path) bool {
	_, ok := f.lines[at.String()]
	return ok
}

// Errorf returns an error placed at the value, or at its nearest parent that the file mentions.
func (f *File) Errorf(at Path, format string, args ...any) error {
	line := 1
	for p := at; len(p) > 0; p = p[:len(p)-1] {
		if n, ok := f.lines[p.String()]; ok {
			line = n
			break
		}
	}
	where := fmt.Sprintf("%s:%d", f.name, line)
	if len(at) > 0 {
		where += ": " + at.String()
	}
	return fmt.Errorf("%s: %s", where, fmt.Sprintf(format, args...))
}

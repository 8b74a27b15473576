package decide

import (
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/list"
)

// Variables are those that a workload should have, in name order. A map would have to be sorted for each pod.
type Variables []facts.EnvVar

func (vs Variables) find(name string) (index int, found bool) {
	return slices.BinarySearchFunc(vs, name, func(v facts.EnvVar, name string) int { return strings.Compare(v.Name, name) })
}

// Get returns a variable's value.
func (vs Variables) Get(name string) (value string, found bool) {
	if i, found := vs.find(name); found {
		return vs[i].Value, true
	}
	return "", false
}

// With returns a copy that has a variable.
func (vs Variables) With(name, value string) Variables {
	vs = slices.Clone(vs)
	vs.set(name, value)
	return vs
}

func (vs *Variables) set(name, value string) {
	if i, found := vs.find(name); found {
		(*vs)[i].Value = value
	} else {
		*vs = slices.Insert(*vs, i, facts.EnvVar{Name: name, Value: value})
	}
}

func (vs *Variables) remove(name string) {
	if i, found := vs.find(name); found {
		*vs = slices.Delete(*vs, i, i+1)
	}
}

// Has reports whether there is such a variable.
func (vs Variables) Has(name string) bool {
	_, found := vs.find(name)
	return found
}

// Names returns the names, in order.
func (vs Variables) Names() []string {
	return list.Map(vs, func(v facts.EnvVar) string { return v.Name })
}

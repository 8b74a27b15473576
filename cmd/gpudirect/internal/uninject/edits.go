package uninject

import (
	"slices"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
	"github.com/gpudirect/gpudirect/cmd/gpudirect/internal/manifest"
	"github.com/gpudirect/gpudirect/internal/list"
	"github.com/gpudirect/gpudirect/webhook/inject"
)

// edits are changes to a template as it was written, by JSON pointer. Its methods return copies.
type edits struct {
	values  map[string]string
	removed []string
}

const annotations = "/metadata/annotations"

func (e edits) isEmpty() bool { return len(e.values)+len(e.removed) == 0 }

func (e edits) set(pointer, value string) edits {
	return edits{list.MergeMaps(e.values, map[string]string{pointer: value}), e.removed}
}

func (e edits) annotated(key, value string) edits {
	return e.set(manifest.Pointer(annotations, key), value)
}

// annotationFrom gives an annotation back the value that it has in other edits, if any.
func (e edits) annotationFrom(key string, other edits) edits {
	pointer := manifest.Pointer(annotations, key)
	value, had := other.values[pointer]
	if e = e.set(pointer, value); !had {
		delete(e.values, pointer)
	}
	return e
}

func (e edits) without(parts ...part) edits {
	e.removed = slices.Clone(e.removed)
	for _, p := range parts {
		e.removed = append(e.removed, p.pointers...)
	}
	return e
}

func (e edits) applyTo(t manifest.Template) error {
	t.QuoteOurValues()
	pointers := list.SortedKeys(e.values)
	// The opt-in reads best ahead of the settings.
	if i := slices.Index(pointers, manifest.Pointer(annotations, v1alpha1.InjectKey)); i > 0 {
		pointers = slices.Concat(pointers[i:i+1], pointers[:i], pointers[i+1:])
	}
	err := t.Apply(list.Map(pointers, func(pointer string) inject.Operation {
		return inject.Operation{Op: "add", Path: pointer, Value: e.values[pointer]}
	})...)
	t.Remove(e.removed...)
	return err
}

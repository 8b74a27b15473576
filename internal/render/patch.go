package render

import (
	"slices"
	"strconv"

	"github.com/gpudirect/gpudirect/internal/facts"
	"github.com/gpudirect/gpudirect/internal/text"
)

// Operation is one step of a JSON patch (RFC 6902). Op is always "add": nothing is removed, and the
// only values that are overwritten are single strings.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// The helpers below each make one edit twice: to the pod in memory and as an operation. They never let
// the two share memory, or a later edit would also change an earlier operation.
type patch []Operation

// add does nothing on a nil patch, which is that of a container that is not in the pod yet.
func (p *patch) add(path string, value any) {
	if p != nil {
		*p = append(*p, Operation{Op: "add", Path: path, Value: value})
	}
}

// set assigns a field, whose parent must exist.
func set[T any](p *patch, path string, field *T, value T) {
	*field = value
	p.add(path, value)
}

// ensure returns the object at path, which it creates if need be.
func ensure[T any](p *patch, path string, field **T) *T {
	if *field == nil {
		*field = new(T)
		p.add(path, struct{}{})
	}
	return *field
}

func setKey[M ~map[K]V, K ~string, V any](p *patch, path string, m *M, key K, value V) {
	if *m == nil {
		*m = M{}
		p.add(path, M{key: value})
	} else {
		p.add(path+"/"+text.EscapePointer(string(key)), value)
	}
	(*m)[key] = value
}

func appendItem[S ~[]T, T any](p *patch, path string, list *S, item T) {
	switch {
	case p == nil:
	case *list == nil:
		p.add(path, []T{item})
	default:
		p.add(path+"/-", item)
	}
	*list = append(*list, item)
}

func insertItem[S ~[]T, T any](p *patch, path string, list *S, index int, item T) {
	if index == len(*list) {
		appendItem(p, path, list, item)
		return
	}
	p.add(path+"/"+strconv.Itoa(index), item)
	*list = slices.Insert(slices.Clip(*list), index, item)
}

// prependItems takes items over. The operations point into it, so no later step may edit the list in place.
func prependItems[S ~[]T, T any](p *patch, path string, list *S, items S) {
	if len(items) == 0 {
		return
	}
	if *list == nil {
		p.add(path, items)
	} else {
		for i := range items {
			p.add(path+"/"+strconv.Itoa(i), &items[i])
		}
	}
	*list = append(items, *list...)
}

// annotate sets an annotation, unless it has that value already.
func (e *editor) annotate(key, value string) {
	if old, ok := facts.Meta(e.pod).Annotations[key]; !ok || old != value {
		meta := ensure(&e.patch, "/metadata", &e.pod.Metadata)
		setKey(&e.patch, "/metadata/annotations", &meta.Annotations, key, value)
	}
}

// label sets a label, unless it has that value already.
func (e *editor) label(key, value string) {
	if old, ok := facts.Meta(e.pod).Labels[key]; !ok || old != value {
		meta := ensure(&e.patch, "/metadata", &e.pod.Metadata)
		setKey(&e.patch, "/metadata/labels", &meta.Labels, key, value)
	}
}

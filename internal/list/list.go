// Package list has the few helpers that the standard library's slices package lacks.
package list

import (
	"maps"
	"slices"
)

// All reports whether every item is ok.
func All[S ~[]E, E any](items S, ok func(E) bool) bool {
	return !slices.ContainsFunc(items, func(e E) bool { return !ok(e) })
}

// Filter returns the items to keep, or nil, and leaves the list as it is.
func Filter[S ~[]E, E any](items S, keep func(E) bool) (kept S) {
	for i, item := range items {
		if keep(item) {
			if kept == nil {
				kept = make(S, 0, len(items)-i)
			}
			kept = append(kept, item)
		}
	}
	return kept
}

// Find returns the first item that matches.
func Find[S ~[]E, E any](items S, matches func(E) bool) (item E, found bool) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i], true
	}
	return item, false
}

// Map converts each item.
func Map[S ~[]E, E, T any](items S, convert func(E) T) []T {
	converted := make([]T, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// Unique returns the first of each item, in order.
func Unique[E comparable](items []E) (once []E) {
	for _, item := range items {
		if !slices.Contains(once, item) {
			once = append(once, item)
		}
	}
	return once
}

// SortedKeys allocates once, where slices.Sorted(maps.Keys(m)) grows its result.
func SortedKeys[M ~map[K]V, K ~string, V any](m M) []K {
	keys := make([]K, 0, len(m))
	for key := range m {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}

// MergeMaps returns a new map with every entry, of which a later one wins.
func MergeMaps[M ~map[K]V, K comparable, V any](layers ...M) M {
	merged := M{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	return merged
}

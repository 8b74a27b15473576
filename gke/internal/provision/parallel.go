package provision

import "sync"

// sideBySide runs independent steps at once. One that fails does not stop the others: their work is kept.
func sideBySide(steps ...func() error) error {
	errs := make([]error, len(steps))
	var running sync.WaitGroup
	for i, step := range steps {
		running.Go(func() { errs[i] = step() })
	}
	running.Wait()
	return gravest(errs...)
}

// forEach is sideBySide over items.
func forEach[T any](items []T, step func(T) error) error {
	steps := make([]func() error, len(items))
	for i, item := range items {
		steps[i] = func() error { return step(item) }
	}
	return sideBySide(steps...)
}

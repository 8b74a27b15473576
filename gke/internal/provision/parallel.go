package provision

import "sync"

// inParallel does not let a step that fails stop the others, whose work is kept.
func inParallel(steps ...func() error) error {
	errs := make([]error, len(steps))
	var running sync.WaitGroup
	for i, step := range steps {
		running.Go(func() { errs[i] = step() })
	}
	running.Wait()
	return mostSevere(errs...)
}

func forEachInParallel[T any](items []T, step func(T) error) error {
	steps := make([]func() error, len(items))
	for i, item := range items {
		steps[i] = func() error { return step(item) }
	}
	return inParallel(steps...)
}

// Package deadline bounds the wait for what cannot be interrupted: a call into C, or a read of a file that hangs.
package deadline

import "context"

// Call runs a function that may never return. One that hangs keeps its thread, so allowing one at a time bounds
// how many are lost.
type Call[T any] struct {
	result chan T // not nil while a run's result is untaken
}

// Start runs f, unless an earlier run still hangs.
func (c *Call[T]) Start(f func() T) (started bool) {
	if c.result != nil && len(c.result) == 0 {
		return false
	}
	// A result that came late is stale, and goes with its channel.
	result := make(chan T, 1)
	c.result = result
	go func() { result <- f() }()
	return true
}

// Wait returns the result of the run just started, if it comes in time.
func (c *Call[T]) Wait(ctx context.Context) (result T, ok bool) {
	select {
	case result = <-c.result:
	case <-ctx.Done():
		if len(c.result) == 0 {
			return result, false
		}
		result = <-c.result
	}
	c.result = nil
	return result, true
}

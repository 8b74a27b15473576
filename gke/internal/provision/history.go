package provision

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// retryHistory is all that is kept between reconciliations. It only times retries, so a restart can lose it.
type retryHistory struct {
	mu     sync.Mutex
	byPool map[string]poolHistory
}

type poolHistory struct {
	uid        types.UID
	state      string
	stateSince time.Time
	// fingerprint sums up what an admin edits, and editedAt is when that last changed.
	fingerprint string
	editedAt    time.Time
}

func (h *retryHistory) edit(name string, change func(*poolHistory)) poolHistory {
	h.mu.Lock()
	defer h.mu.Unlock()
	past := h.byPool[name]
	change(&past)
	if h.byPool == nil {
		h.byPool = map[string]poolHistory{}
	}
	h.byPool[name] = past
	return past
}

func (h *retryHistory) noteEdits(pool *v1alpha1.GPUPool) {
	annotations := maps.Clone(pool.Annotations)
	delete(annotations, v1alpha1.DemandedAnnotation)
	fingerprint := fmt.Sprint(pool.Generation, annotations)
	h.edit(pool.Name, func(past *poolHistory) {
		if past.uid != pool.UID {
			*past = poolHistory{uid: pool.UID, fingerprint: fingerprint, editedAt: pool.CreationTimestamp.Time}
		} else if past.fingerprint != fingerprint {
			past.fingerprint, past.editedAt = fingerprint, time.Now()
		}
	})
}

func (h *retryHistory) forget(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.byPool, name)
}

// timeInState also notes the state, so it is called once for each reconciliation.
func (h *retryHistory) timeInState(name, state string) time.Duration {
	return time.Since(h.edit(name, func(past *poolHistory) {
		if past.state != state {
			past.state, past.stateSince = state, time.Now()
		}
	}).stateSince)
}

// editedAt returns when an admin last created or edited the pool, which asks for another try.
func (h *retryHistory) editedAt(name string) time.Time {
	return h.edit(name, func(*poolHistory) {}).editedAt
}

func (h *retryHistory) timeInOutage(name string) time.Duration {
	if past := h.edit(name, func(*poolHistory) {}); isOutage(past.state) {
		return time.Since(past.stateSince)
	}
	return 0
}

package provision

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/gpudirect/gpudirect/api/v1alpha1"
)

// histories is all that is kept between passes. It only times retries, so a restart can lose it.
type histories struct {
	mu     sync.Mutex
	byPool map[string]history
}

type history struct {
	uid types.UID
	// The passes have ended for reason since began.
	reason string
	began  time.Time
	// edition sums up what an admin edits, and nudgedAt is when that last changed.
	edition  string
	nudgedAt time.Time
}

func (h *histories) edit(name string, change func(*history)) history {
	h.mu.Lock()
	defer h.mu.Unlock()
	past := h.byPool[name]
	change(&past)
	if h.byPool == nil {
		h.byPool = map[string]history{}
	}
	h.byPool[name] = past
	return past
}

// see begins a pass.
func (h *histories) see(pool *v1alpha1.GPUPool) {
	annotations := maps.Clone(pool.Annotations)
	delete(annotations, v1alpha1.DemandedAnnotation)
	edition := fmt.Sprint(pool.Generation, annotations)
	h.edit(pool.Name, func(past *history) {
		if past.uid != pool.UID {
			*past = history{uid: pool.UID, edition: edition, nudgedAt: pool.CreationTimestamp.Time}
		} else if past.edition != edition {
			past.edition, past.nudgedAt = edition, time.Now()
		}
	})
}

func (h *histories) forget(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.byPool, name)
}

// age ends a pass, and returns how long the pool's passes have ended for this reason.
func (h *histories) age(name, reason string) time.Duration {
	return time.Since(h.edit(name, func(past *history) {
		if past.reason != reason {
			past.reason, past.began = reason, time.Now()
		}
	}).began)
}

// nudgedAt returns when an admin last created or edited the pool, which asks for another try.
func (h *histories) nudgedAt(name string) time.Time { return h.edit(name, func(*history) {}).nudgedAt }

// outage returns how long the pool's passes have ended in one.
func (h *histories) outage(name string) time.Duration {
	if past := h.edit(name, func(*history) {}); isOutage(past.reason) {
		return time.Since(past.began)
	}
	return 0
}

//go:build cgo

package nvml

import (
	"maps"
	"math"
	"strconv"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
)

// maxEvents bounds how many of a storm one reading takes. The next takes more.
const maxEvents = 1024

// xidWatch is a subscription to one GPU's Xid errors, which NVML queues between readings. Each GPU has its own,
// since a set that holds a lost GPU may fail for all.
type xidWatch struct {
	uuid   string
	events nvml.EventSet
	counts map[gpu.Xid]uint64
}

// watchXids subscribes, unless the GPU at this index already is.
func (r *reading) watchXids(handle nvml.Device) {
	if old := r.xidWatch(); old != nil {
		if old.uuid == r.UUID {
			return
		}
		r.xidWatches.Delete(r.Index)
		_ = old.events.Free() // Nothing could be done about a failure.
	}
	if !r.has[eventSetCreate] || !r.has[registerEvents] || !r.has[eventSetWait] || !r.has[eventSetFree] {
		return
	}
	events, ret := r.nvml.EventSetCreate()
	if !r.supported(gpu.XidErrors, ret) {
		return
	}
	if !r.supported(gpu.XidErrors, handle.RegisterEvents(nvml.EventTypeXidCriticalError, events)) {
		_ = events.Free()
		return
	}
	r.xidWatches.Store(r.Index, &xidWatch{r.UUID, events, map[gpu.Xid]uint64{}})
}

// readXids needs no handle, so it also hears why a GPU was lost.
func (r *reading) readXids() {
	watch := r.xidWatch()
	if watch == nil {
		return
	}
	for range maxEvents {
		event, ret := watch.events.Wait(0)
		if ret == nvml.ERROR_TIMEOUT {
			break
		} else if !r.ok(gpu.XidErrors, ret) {
			if len(watch.counts) == 0 {
				return // Silence is no longer good news.
			}
			break
		}
		xid := gpu.Xid{Code: event.EventData}
		if r.isMIG && event.GpuInstanceId != math.MaxUint32 {
			xid.MIGInstance = strconv.Itoa(int(event.GpuInstanceId))
		}
		watch.counts[xid]++
	}
	r.Health.Xids = maps.Clone(watch.counts)
}

func (r *reading) xidWatch() *xidWatch {
	stored, _ := r.xidWatches.Load(r.Index)
	watch, _ := stored.(*xidWatch)
	return watch
}

// endXidWatches must come before a shutdown, which leaves their sets dangling.
func (l *library) endXidWatches() {
	for _, watch := range l.xidWatches.Range {
		_ = watch.(*xidWatch).events.Free()
	}
	l.xidWatches.Clear()
}

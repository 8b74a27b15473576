// Package driver finds NVML, waits for it to work, and reads every GPU within a deadline.
package driver

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gpudirect/gpudirect/exporter/internal/deadline"
	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
)

// ErrReplaced means that the loaded library has stopped working and another is on disk. Only a new process
// can load that one.
var ErrReplaced = errors.New("the driver has been replaced")

// Info describes a driver that works.
type Info struct {
	Path, Version string
	// Lacks lists the functions that it is too old to have.
	Lacks []string
}

// Reading is the state of the node's GPUs. If Err is set, there is nothing else.
type Reading struct {
	Info
	GPUs []gpu.GPU
	Err  error
}

// Driver is not safe for concurrent use.
type Driver struct {
	loader  loader
	timeout time.Duration
	connect deadline.Call[connection]
	reads   map[int]*deadline.Call[gpu.GPU]
	// seen maps the UUID of each GPU that was ever read to its index. A lost one can no longer say who it is.
	seen map[string]int
}

// New returns a driver that loads the first of the paths that works, when it is first read. The links in a
// path under hostRoot lead where they do on the node.
func New(open func(path string) (gpu.Library, error), hostRoot string, paths []string, timeout time.Duration) *Driver {
	return &Driver{loader: loader{open: open, hostRoot: hostRoot, paths: paths}, timeout: timeout, reads: map[int]*deadline.Call[gpu.GPU]{}, seen: map[string]int{}}
}

// Read reads the GPUs side by side, so that one that hangs does not hide the rest.
func (d *Driver) Read() Reading {
	ctx, cancel := context.WithTimeout(context.Background(), d.timeout)
	defer cancel()
	if !d.connect.Start(d.loader.connect) {
		return Reading{Err: gpu.Timeout}
	}
	c, ok := d.connect.Wait(ctx)
	if !ok {
		return Reading{Err: gpu.Timeout}
	} else if c.err != nil {
		return Reading{Err: c.err}
	}

	started := make([]bool, c.count)
	for i := range started {
		if d.reads[i] == nil {
			d.reads[i] = &deadline.Call[gpu.GPU]{}
		}
		started[i] = d.reads[i].Start(func() gpu.GPU { return c.library.Read(i) })
	}
	gpus := make([]gpu.GPU, c.count)
	for i, ok := range started {
		if ok {
			gpus[i], ok = d.reads[i].Wait(ctx)
		}
		if !ok {
			gpus[i] = unreadable(i, "", gpu.Timeout)
		}
	}
	return Reading{Info: c.Info, GPUs: d.addMissingGPUs(gpus)}
}

// addMissingGPUs names the GPUs that could not name themselves, and adds those that the driver no longer counts.
func (d *Driver) addMissingGPUs(gpus []gpu.GPU) []gpu.GPU {
	missing := maps.Clone(d.seen)
	for _, g := range gpus {
		if g.UUID != "" {
			d.seen[g.UUID] = g.Index
			delete(missing, g.UUID)
		}
	}
	for _, uuid := range slices.Sorted(maps.Keys(missing)) {
		if index := missing[uuid]; index < len(gpus) && gpus[index].UUID == "" {
			gpus[index].UUID = uuid
		} else {
			gpus = append(gpus, unreadable(index, uuid, gpu.Lost))
		}
	}
	return gpus
}

func unreadable(index int, uuid string, reason gpu.Reason) gpu.GPU {
	return gpu.GPU{Index: index, UUID: uuid, Failures: []gpu.Failure{{Value: gpu.WholeGPU, Reason: reason}}}
}

package exporter

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/gpudirect/gpudirect/exporter/internal/driver"
	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
)

// problemKind is a value of gpu_exporter_problem's label, and what the log says of it.
type problemKind struct{ name, message, fix string }

var (
	noDriver = &problemKind{"no_driver", "Waiting for the NVIDIA driver",
		"this is normal while a node boots; if it lasts, check the driver's installer, and that the exporter is privileged and has the node's root mounted"}
	replacedDriver = &problemKind{"replaced_driver", "The NVIDIA driver has been replaced, and only a new process can load it",
		"none in a pod: /health now fails, so the kubelet restarts the exporter"}
	oldDriver = &problemKind{"old_driver", "The NVIDIA driver is old, so some values are left out",
		"upgrade the driver"}
	nvmlTimeout = &problemKind{"nvml_timeout", "An NVML call has not returned",
		"look for Xid errors in the node's kernel log, and reset the GPU or the node; if the driver is only slow, raise --nvml-timeout"}
	gpuLost = &problemKind{"gpu_lost", "A GPU is lost",
		"drain the node, and reset or replace it"}
	gpuUnreadable = &problemKind{"gpu_unreadable", "A GPU's memory or processes cannot be read",
		"if permission is denied, run the exporter privileged and as root; otherwise look for Xid errors in the node's kernel log"}
	noHostPID = &problemKind{"no_host_pid", "The exporter cannot see the node's processes, so no memory is attributed to pods",
		"set hostPID: true in its pod"}
	noAPIServer = &problemKind{"no_api_server", "The node's pods cannot be watched, so known pods keep their names and new ones get none",
		"check that the API server is up, and that the exporter may list and watch pods"}
	claimUnreadable = &problemKind{"claim_unreadable", "A pod's ResourceClaim cannot be read, so its GPUs do not count as requested",
		"check that the claim exists and is allocated, and that the exporter may get resourceclaims"}

	problemKinds = []*problemKind{noDriver, replacedDriver, oldDriver, nvmlTimeout, gpuLost, gpuUnreadable, noHostPID, noAPIServer, claimUnreadable}
)

// problem is one that the node has now.
type problem struct {
	kind *problemKind
	// subject tells apart problems of one kind. Unlike detail, it is the same for as long as the problem lasts.
	subject string
	detail  string
}

type problems []problem

func (ps problems) has(kind *problemKind) bool {
	return slices.ContainsFunc(ps, func(p problem) bool { return p.kind == kind })
}

func (ps problems) contains(other problem) bool {
	return slices.ContainsFunc(ps, func(p problem) bool { return p.kind == other.kind && p.subject == other.subject })
}

func diagnose(reading driver.Reading, pidIsolation string, podsErr, claimsErr error) (found problems) {
	switch err := reading.Err; {
	case errors.Is(err, gpu.Timeout):
		found = append(found, problem{nvmlTimeout, "", "while connecting to the driver"})
	case errors.Is(err, driver.ErrReplaced):
		found = append(found, problem{replacedDriver, "", err.Error()})
	case err != nil:
		// A library that is there and does not work is news after one that was missing.
		found = append(found, problem{noDriver, err.Error(), err.Error()})
	case len(reading.Lacks) > 0:
		found = append(found, problem{oldDriver, "", reading.Path + " lacks " + strings.Join(reading.Lacks, ", ")})
	}
	for _, g := range reading.GPUs {
		failure := g.Fault()
		if failure == nil {
			continue
		}
		kind := gpuUnreadable
		switch failure.Reason {
		case gpu.Lost:
			kind = gpuLost
		case gpu.Timeout:
			kind = nvmlTimeout
		}
		subject := strings.TrimSpace(fmt.Sprintf("GPU %d %s", g.Index, g.UUID))
		found = append(found, problem{kind, subject, fmt.Sprintf("%s: reading %s: %s", subject, failure.Value, failure.Reason)})
	}
	if pidIsolation != "" {
		found = append(found, problem{noHostPID, "", pidIsolation})
	}
	if podsErr != nil {
		found = append(found, problem{noAPIServer, "", podsErr.Error()})
	} else if claimsErr != nil {
		found = append(found, problem{claimUnreadable, "", claimsErr.Error()})
	}
	return found
}

// problemLog logs a problem once when it begins and once when it ends, however many scrapes see it.
type problemLog struct {
	log       *slog.Logger
	open      problems
	connected bool
}

func (j *problemLog) record(reading driver.Reading, found problems) {
	for _, p := range j.open {
		if !found.contains(p) && (p.kind != noDriver || reading.Err == nil) {
			j.log.Info("A problem has ended", "ended", p.kind.name, "detail", p.detail)
		}
	}
	if reading.Err == nil && !j.connected {
		j.log.Info("Reading GPUs", "gpus", len(reading.GPUs), "driver", reading.Version, "library", reading.Path)
	}
	for _, p := range found {
		if !j.open.contains(p) {
			j.log.Warn(p.kind.message, "problem", p.kind.name, "detail", p.detail, "fix", p.kind.fix)
		}
	}
	j.open, j.connected = found, reading.Err == nil
}

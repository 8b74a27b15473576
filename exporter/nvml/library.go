//go:build cgo

package nvml

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpudirect/gpudirect/exporter/internal/gpu"
)

// Supported says whether this build can load a library.
const Supported = true

// Calling a function that the library lacks kills the process, so each one that we call is looked up first.
// go-nvml picks the newest version of a function, so any version will do.
var required = []string{
	"nvmlInit", "nvmlShutdown", "nvmlDeviceGetCount", "nvmlDeviceGetHandleByIndex", "nvmlDeviceGetUUID",
}

const (
	driverVersion      = "nvmlSystemGetDriverVersion"
	name               = "nvmlDeviceGetName"
	memoryV1           = "nvmlDeviceGetMemoryInfo"
	memoryV2           = "nvmlDeviceGetMemoryInfo_v2"
	utilization        = "nvmlDeviceGetUtilizationRates"
	computeProcesses   = "nvmlDeviceGetComputeRunningProcesses"
	graphicsProcesses  = "nvmlDeviceGetGraphicsRunningProcesses"
	mpsProcesses       = "nvmlDeviceGetMPSComputeRunningProcesses"
	processUtilization = "nvmlDeviceGetProcessUtilization"
	migMode            = "nvmlDeviceGetMigMode"
	migCount           = "nvmlDeviceGetMaxMigDeviceCount"
	migHandle          = "nvmlDeviceGetMigDeviceHandleByIndex"
	migInstanceID      = "nvmlDeviceGetGpuInstanceId"
	eccErrors          = "nvmlDeviceGetTotalEccErrors"
	remappedRows       = "nvmlDeviceGetRemappedRows"
	eventReasons       = "nvmlDeviceGetCurrentClocksEventReasons"
	throttleReasons    = "nvmlDeviceGetCurrentClocksThrottleReasons"
	fieldValues        = "nvmlDeviceGetFieldValues"
	eventSetCreate     = "nvmlEventSetCreate"
	eventSetFree       = "nvmlEventSetFree"
	eventSetWait       = "nvmlEventSetWait"
	registerEvents     = "nvmlDeviceRegisterEvents"
)

// alternatives name a function that gives all that another would.
var alternatives = map[string]string{memoryV1: memoryV2, eventReasons: throttleReasons, throttleReasons: eventReasons}

type library struct {
	nvml  nvml.Interface
	has   map[string]bool
	lacks []string

	// session is held for reading while device handles are in use.
	session     sync.RWMutex
	initialised bool
	version     string
	// xidWatches maps a GPU's index to its *xidWatch.
	xidWatches sync.Map
}

// Open loads the library for the life of the process: once one of its functions has been called, no other
// library can take its place.
func Open(path string) (gpu.Library, error) {
	// go-nvml would hide the loader's error, which may name a missing dependency.
	file := dl.New(path, dl.RTLD_LAZY|dl.RTLD_LOCAL)
	if err := file.Open(); err != nil {
		return nil, err
	}
	has := func(function string) bool { return file.Lookup(function) == nil }
	hasAny := func(function string) bool { return has(function+"_v3") || has(function+"_v2") || has(function) }
	if missing := slices.DeleteFunc(slices.Clone(required), hasAny); len(missing) > 0 {
		_ = file.Close() // The error below is the one that matters.
		return nil, fmt.Errorf("%s is not NVML: it lacks %s", path, strings.Join(missing, ", "))
	}
	l := &library{nvml: nvml.New(nvml.WithLibraryPath(path)), has: map[string]bool{}}
	for _, function := range []string{
		driverVersion, name, memoryV1, memoryV2, utilization, processUtilization, migMode, migCount, migHandle, migInstanceID,
		eccErrors, remappedRows, eventReasons, throttleReasons, fieldValues, eventSetCreate, eventSetFree, registerEvents,
	} {
		l.has[function] = has(function)
	}
	for _, function := range []string{computeProcesses, graphicsProcesses, mpsProcesses, eventSetWait} {
		l.has[function] = hasAny(function)
	}
	for function, present := range l.has {
		if !present && !l.has[alternatives[function]] {
			l.lacks = append(l.lacks, function)
		}
	}
	slices.Sort(l.lacks)
	return l, nil
}

func (l *library) Lacks() []string { return l.lacks }

func (l *library) Version() string { return l.version }

func (l *library) Count() (int, error) {
	if !l.initialised {
		if ret := l.nvml.Init(); ret != nvml.SUCCESS {
			return 0, fmt.Errorf("nvmlInit: %w", reason(ret))
		}
		l.initialised = true
		if l.has[driverVersion] {
			version, _ := l.nvml.SystemGetDriverVersion() // It is empty on failure, and only a label.
			l.version = toLabelValue(version)
		}
	}
	count, ret := l.nvml.DeviceGetCount()
	if ret == nvml.SUCCESS {
		return count, nil
	}
	// Start afresh next time, unless a read that hangs still has a handle.
	if l.session.TryLock() {
		l.endXidWatches()
		_ = l.nvml.Shutdown() // Whatever it says, Init is the next thing to try.
		l.initialised = false
		l.session.Unlock()
	}
	return 0, fmt.Errorf("nvmlDeviceGetCount: %w", reason(ret))
}

func toLabelValue(s string) string { return strings.ToValidUTF8(s, "?") }

// reasons stand in for the library's own strings, which are prose and may change.
var reasons = map[nvml.Return]gpu.Reason{
	nvml.ERROR_UNINITIALIZED:           "uninitialized",
	nvml.ERROR_INVALID_ARGUMENT:        "invalid_argument",
	nvml.ERROR_NOT_SUPPORTED:           "not_supported",
	nvml.ERROR_NO_PERMISSION:           gpu.NoPermission,
	nvml.ERROR_NOT_FOUND:               gpu.NotFound,
	nvml.ERROR_INSUFFICIENT_SIZE:       "insufficient_size",
	nvml.ERROR_DRIVER_NOT_LOADED:       "driver_not_loaded",
	nvml.ERROR_TIMEOUT:                 gpu.Timeout,
	nvml.ERROR_LIBRARY_NOT_FOUND:       "library_not_found",
	nvml.ERROR_FUNCTION_NOT_FOUND:      "function_not_found",
	nvml.ERROR_GPU_IS_LOST:             gpu.Lost,
	nvml.ERROR_RESET_REQUIRED:          "reset_required",
	nvml.ERROR_OPERATING_SYSTEM:        "blocked_by_operating_system",
	nvml.ERROR_LIB_RM_VERSION_MISMATCH: "driver_library_mismatch",
	nvml.ERROR_UNKNOWN:                 gpu.Unknown,
}

func reason(ret nvml.Return) gpu.Reason {
	if r, ok := reasons[ret]; ok {
		return r
	}
	return gpu.Reason(fmt.Sprint("nvml_error_", int(ret)))
}

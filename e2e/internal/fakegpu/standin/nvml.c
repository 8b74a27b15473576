// A stand-in for libnvidia-ml.so.1. It answers from a text file beside itself, which package fakegpu writes.
// With -DOLD_DRIVER it has only the first version of each function, and nothing of MIG, MPS, events or fields.
#define _GNU_SOURCE
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include <nvml.h>

enum { MAX_DEVICES = 64, MAX_FAULTS = 8, MAX_XIDS = 16, MIG_SLOTS = 7 };
enum { COMPUTE = 1, MPS = 2, GRAPHICS = 4 };
enum { HANG = -1, GROW = -2 };

struct process {
	unsigned lists, pid, sm;
	unsigned long long bytes, sample_age;
};

struct health {
	unsigned supported, remap_pending, remap_failed, recovery_action, links, links_down, blackwell, xid_count;
	unsigned long long ecc, clock_reasons, recoveries;
	struct { unsigned code, instance; } xids[MAX_XIDS];
};

// Device 0 is the driver itself, and has only faults. A MIG device has a parent.
struct device {
	char uuid[96], name[96];
	unsigned parent, instance, mig, utilization, process_count, fault_count;
	unsigned long long total, reserved, used;
	struct process *processes;
	struct health health;
	struct { char call[32]; int code; } faults[MAX_FAULTS];
};

// A state is never changed or freed, since another thread may be reading it.
static struct state {
	unsigned count;
	struct device devices[MAX_DEVICES];
} empty = {.count = 1}, *_Atomic state = &empty;

static _Atomic int initialised;

static struct state *parse(FILE *file) {
	struct state *s = calloc(1, sizeof *s);
	struct device *d = &s->devices[s->count++];
	unsigned gpu = 0;
	for (char word[16]; fscanf(file, "%15s", word) == 1;) {
		int ok = 0;
		struct health *h = &d->health;
		if (!strcmp(word, "gpu") && s->count < MAX_DEVICES) {
			d = &s->devices[gpu = s->count++];
			ok = fscanf(file, "%95s %u %u %95[^\n]", d->uuid, &d->mig, &d->utilization, d->name) == 4;
		} else if (!strcmp(word, "instance") && s->count < MAX_DEVICES) {
			d = &s->devices[s->count++];
			d->parent = gpu;
			ok = fscanf(file, "%u", &d->instance) == 1;
		} else if (!strcmp(word, "memory")) {
			ok = fscanf(file, "%llu %llu %llu %u", &d->total, &d->reserved, &d->used, &d->process_count) == 4;
			d->processes = calloc(d->process_count, sizeof *d->processes);
			for (struct process *p = d->processes; p < d->processes + d->process_count; p++)
				ok &= fscanf(file, "%u %u %llu %u %llu", &p->lists, &p->pid, &p->bytes, &p->sm, &p->sample_age) == 5;
		} else if (!strcmp(word, "health")) {
			ok = h->supported = fscanf(file, "%llu %u %u %llu %u %u %u %llu %u", &h->ecc, &h->remap_pending, &h->remap_failed,
				&h->clock_reasons, &h->recovery_action, &h->links, &h->links_down, &h->recoveries, &h->blackwell) == 9;
		} else if (!strcmp(word, "xid") && h->xid_count < MAX_XIDS) {
			ok = fscanf(file, "%u %u", &h->xids[h->xid_count].code, &h->xids[h->xid_count].instance) == 2;
			h->xid_count++;
		} else if (!strcmp(word, "fault") && d->fault_count < MAX_FAULTS) {
			ok = fscanf(file, "%31s %d", d->faults[d->fault_count].call, &d->faults[d->fault_count].code) == 2;
			d->fault_count++;
		}
		if (!ok) {
			fprintf(stderr, "the NVML stand-in cannot read its state at \"%s\"\n", word);
			abort();
		}
	}
	return s;
}

// reload parses the file if it has changed. Its first word is a serial number.
static void reload(void) {
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static char path[PATH_MAX];
	static unsigned long loaded;
	unsigned long serial;
	Dl_info self;
	pthread_mutex_lock(&lock);
	if (!*path && dladdr((void *)reload, &self))
		snprintf(path, sizeof path, "%s.state", self.dli_fname);
	FILE *file = fopen(path, "r");
	if (file) {
		if (fscanf(file, "%lu", &serial) == 1 && serial != loaded) {
			state = parse(file);
			loaded = serial;
		}
		fclose(file);
	}
	pthread_mutex_unlock(&lock);
}

// fault returns the code that the state sets for a call. A hang lasts until the state no longer has it.
static int fault(uintptr_t device, const char *call) {
	for (;; usleep(10000), reload()) {
		struct device *d = &state->devices[device];
		int code = NVML_SUCCESS;
		for (unsigned i = 0; i < d->fault_count; i++)
			if (!strcmp(d->faults[i].call, call))
				code = d->faults[i].code;
		if (code != HANG)
			return code;
	}
}

// ENTER begins a call on a handle, and declares its device as d.
#define ENTER(call) \
	uintptr_t id = (uintptr_t)device.handle; \
	int code = initialised ? fault(id, call) : NVML_ERROR_UNINITIALIZED; \
	if (code > 0) \
		return code; \
	struct device *d __attribute__((unused)) = &state->devices[id]

// child finds the index-th device under a parent. The GPUs are under device 0.
static uintptr_t child(uintptr_t parent, unsigned index) {
	struct state *s = state;
	for (uintptr_t id = 1; id < s->count; id++)
		if (s->devices[id].parent == parent && index-- == 0)
			return id;
	return 0;
}

nvmlReturn_t nvmlInit_v2(void) {
	reload();
	int code = fault(0, "init");
	initialised += code == NVML_SUCCESS;
	return code;
}

nvmlReturn_t nvmlShutdown(void) {
	initialised--;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length) {
	snprintf(version, length, "simulated");
	return NVML_SUCCESS;
}

// Each scrape starts here.
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
	reload();
	nvmlDevice_t device = {0};
	ENTER("count");
	for (*count = 0; child(0, *count); ++*count) {}
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *result) {
	nvmlDevice_t device = {(void *)child(0, index)};
	ENTER("handle");
	*result = device;
	return id ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length) {
	ENTER("uuid");
	snprintf(uuid, length, "%s", d->uuid);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length) {
	ENTER("name");
	snprintf(name, length, "%s", d->name);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
	ENTER("memory");
	*memory = (nvmlMemory_t){.total = d->total, .used = d->reserved + d->used, .free = d->total - d->reserved - d->used};
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
	ENTER("utilization");
	*rates = (nvmlUtilization_t){.gpu = d->utilization};
	return d->mig ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

// ENTER_HEALTH is ENTER for a call that not every GPU supports, and declares h too.
#define ENTER_HEALTH(call) \
	ENTER(call); \
	struct health *h = &d->health; \
	if (!h->supported) \
		return NVML_ERROR_NOT_SUPPORTED

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter, unsigned long long *count) {
	ENTER_HEALTH("ecc");
	// A healthy GPU has corrected errors, and may have had others before its last reset.
	*count = type == NVML_MEMORY_ERROR_TYPE_UNCORRECTED && counter == NVML_VOLATILE_ECC ? h->ecc : 1000;
	return NVML_SUCCESS;
}

#ifdef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) {
#else
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long *reasons) {
#endif
	ENTER_HEALTH("clocks");
	*reasons = h->clock_reasons;
	return NVML_SUCCESS;
}

#define PROCESS_LIST(function, type, list, call) \
	nvmlReturn_t function(nvmlDevice_t device, unsigned *count, type *infos) { \
		ENTER(call); \
		unsigned room = *count; \
		*count = 0; \
		for (struct process *p = d->processes; p < d->processes + d->process_count; p++) \
			if (p->lists & list && ++*count <= room) \
				infos[*count - 1] = (type){.pid = p->pid, .usedGpuMemory = p->bytes}; \
		return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS; \
	}

#ifdef OLD_DRIVER
PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses, nvmlProcessInfo_v1_t, COMPUTE, "compute")
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses, nvmlProcessInfo_v1_t, GRAPHICS, "graphics")
#else
PROCESS_LIST(nvmlDeviceGetComputeRunningProcesses_v3, nvmlProcessInfo_t, COMPUTE, "compute")
PROCESS_LIST(nvmlDeviceGetGraphicsRunningProcesses_v3, nvmlProcessInfo_t, GRAPHICS, "graphics")
PROCESS_LIST(nvmlDeviceGetMPSComputeRunningProcesses_v3, nvmlProcessInfo_t, MPS, "mps")

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
	ENTER("memory");
	if (memory->version != nvmlMemory_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	*memory = (nvmlMemory_v2_t){nvmlMemory_v2, .total = d->total, .reserved = d->reserved, .used = d->used, .free = d->total - d->reserved - d->used};
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device, nvmlProcessUtilizationSample_t *samples, unsigned *count, unsigned long long since) {
	ENTER("samples");
	if (d->mig || d->parent)
		return NVML_ERROR_NOT_SUPPORTED;
	struct timeval now;
	gettimeofday(&now, NULL);
	unsigned room = samples ? *count : 0;
	*count = 0;
	for (struct process *p = d->processes; p < d->processes + d->process_count; p++) {
		unsigned long long when = now.tv_sec * 1000000ULL + now.tv_usec - p->sample_age;
		if (p->sm && when > since && ++*count <= room)
			samples[*count - 1] = (nvmlProcessUtilizationSample_t){.pid = p->pid, .timeStamp = when, .smUtil = p->sm};
	}
	if (code == GROW && samples)
		++*count;
	return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : *count ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
	ENTER("mig");
	*current = *pending = d->mig;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
	ENTER("mig");
	*count = d->mig ? MIG_SLOTS : 0;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *result) {
	ENTER("mig");
	result->handle = (void *)child(id, index);
	return result->handle ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *instance) {
	ENTER("mig");
	*instance = d->instance;
	return d->parent ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
	ENTER_HEALTH("remap");
	*corrected = *uncorrected = 1, *pending = h->remap_pending, *failed = h->remap_failed;
	return d->mig ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *fields) {
	ENTER("fields");
	struct health *h = &d->health;
	unsigned recoveries = h->blackwell ? NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS : NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY;
	for (nvmlFieldValue_t *f = fields; f < fields + count; f++) {
		// What a narrower type leaves of the union is undefined.
		f->value.ullVal = ~0ULL;
		f->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
		f->nvmlReturn = h->supported ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
		if (f->fieldId == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION)
			f->value.uiVal = h->recovery_action;
		else if (f->fieldId == NVML_FI_DEV_NVLINK_LINK_COUNT)
			f->value.uiVal = h->links;
		else if (f->fieldId == NVML_FI_DEV_NVLINK_GET_STATE)
			f->value.uiVal = f->scopeId < h->links_down ? NVML_NVLINK_STATE_INACTIVE : h->blackwell ? NVML_NVLINK_STATE_SLEEP : NVML_NVLINK_STATE_ACTIVE;
		else if (f->fieldId == recoveries)
			f->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG, f->value.ullVal = h->recoveries;
		else
			f->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
	}
	return NVML_SUCCESS;
}

// A set holds one device, and how many of its Xids are past.
struct event_set {
	nvmlDevice_t device;
	unsigned past;
};

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set) {
	set->handle = calloc(1, sizeof(struct event_set));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
	free(set.handle);
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
	ENTER_HEALTH("events");
	*(struct event_set *)set.handle = (struct event_set){device, h->xid_count};
	return types == nvmlEventTypeXidCriticalError ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *event, unsigned timeout) {
	struct event_set *s = (struct event_set *)set.handle;
	nvmlDevice_t device = s->device;
	ENTER_HEALTH("events");
	if (s->past >= h->xid_count) {
		if (timeout)
			usleep(timeout * 1000);
		return NVML_ERROR_TIMEOUT;
	}
	unsigned xid = h->xids[s->past].code, instance = h->xids[s->past].instance;
	s->past++;
	*event = (nvmlEventData_t){device, nvmlEventTypeXidCriticalError, xid, instance ? instance : ~0U, ~0U};
	return NVML_SUCCESS;
}
#endif

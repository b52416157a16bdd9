#include "perf/event_names.h"

#include <stdio.h>

#include "base/dynamic.h"

#define CACHE_NAME_SIZE 32

struct named_event {
	const char *name;
	uint32_t type;
	uint32_t config;
};

#define HARDWARE(name, config) \
	{ \
		name, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##config \
	}
#define SOFTWARE(name, config) \
	{ \
		name, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##config \
	}

/* The usual name of each comes first. */
static const struct named_event named_events[] = {
	HARDWARE("cycles", CPU_CYCLES),
	HARDWARE("cpu-cycles", CPU_CYCLES),
	HARDWARE("instructions", INSTRUCTIONS),
	HARDWARE("cache-references", CACHE_REFERENCES),
	HARDWARE("cache-misses", CACHE_MISSES),
	HARDWARE("branches", BRANCH_INSTRUCTIONS),
	HARDWARE("branch-instructions", BRANCH_INSTRUCTIONS),
	HARDWARE("branch-misses", BRANCH_MISSES),
	HARDWARE("bus-cycles", BUS_CYCLES),
	HARDWARE("stalled-cycles-frontend", STALLED_CYCLES_FRONTEND),
	HARDWARE("idle-cycles-frontend", STALLED_CYCLES_FRONTEND),
	HARDWARE("stalled-cycles-backend", STALLED_CYCLES_BACKEND),
	HARDWARE("idle-cycles-backend", STALLED_CYCLES_BACKEND),
	HARDWARE("ref-cycles", REF_CPU_CYCLES),
	SOFTWARE("cpu-clock", CPU_CLOCK),
	SOFTWARE("task-clock", TASK_CLOCK),
	SOFTWARE("page-faults", PAGE_FAULTS),
	SOFTWARE("faults", PAGE_FAULTS),
	SOFTWARE("context-switches", CONTEXT_SWITCHES),
	SOFTWARE("cs", CONTEXT_SWITCHES),
	SOFTWARE("cpu-migrations", CPU_MIGRATIONS),
	SOFTWARE("migrations", CPU_MIGRATIONS),
	SOFTWARE("minor-faults", PAGE_FAULTS_MIN),
	SOFTWARE("major-faults", PAGE_FAULTS_MAJ),
	SOFTWARE("alignment-faults", ALIGNMENT_FAULTS),
	SOFTWARE("emulation-faults", EMULATION_FAULTS),
	SOFTWARE("dummy", DUMMY),
	SOFTWARE("cgroup-switches", CGROUP_SWITCHES),
};

/* In the kernel's order. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node" };
/* By operation, and then by result. */
static const char *const cache_accesses[] = { "loads",        "load-misses", "stores",
					      "store-misses", "prefetches",  "prefetch-misses" };

#define CACHE_EVENT_COUNT (ARRAY_SIZE(caches) * ARRAY_SIZE(cache_accesses))

/* Gives its config. */
static uint64_t name_cache_event(size_t index, char ret[CACHE_NAME_SIZE])
{
	size_t cache = index / ARRAY_SIZE(cache_accesses), access = index % ARRAY_SIZE(cache_accesses);
	snprintf(ret, CACHE_NAME_SIZE, "%s-%s", caches[cache], cache_accesses[access]);
	return cache | access / 2 << 8 | access % 2 << 16;
}

bool event_name_find(struct span name, struct perf_event_attr *ret)
{
	for (size_t i = 0; i < ARRAY_SIZE(named_events); i++) {
		if (span_is(name, named_events[i].name)) {
			ret->type = named_events[i].type;
			ret->config = named_events[i].config;
			return true;
		}
	}
	for (size_t i = 0; i < CACHE_EVENT_COUNT; i++) {
		char known[CACHE_NAME_SIZE];
		uint64_t config = name_cache_event(i, known);
		if (name.size == strlen(known) && strncasecmp((const char *)name.data, known, name.size) == 0) {
			ret->type = PERF_TYPE_HW_CACHE;
			ret->config = config;
			return true;
		}
	}
	return false;
}

const char *event_name_of(uint32_t type, uint64_t config)
{
	/* On a hybrid machine the upper half names the kind of core. */
	if (type == PERF_TYPE_HARDWARE)
		config = (uint32_t)config;
	for (size_t i = 0; i < ARRAY_SIZE(named_events); i++)
		if (named_events[i].type == type && named_events[i].config == config)
			return named_events[i].name;
	return NULL;
}

void event_names_visit(event_name_visitor *visit, void *context)
{
	for (size_t i = 0; i < ARRAY_SIZE(named_events); i++)
		visit(context, named_events[i].name);
	for (size_t i = 0; i < CACHE_EVENT_COUNT; i++) {
		char name[CACHE_NAME_SIZE];
		name_cache_event(i, name);
		visit(context, name);
	}
}

/* The little that we use of the library's stable interface, so that building needs none of its headers. */
enum {
	PFM_KERNEL_AND_USER = 0x9,
	PFM_FOR_PERF_EVENTS = 1,
};

struct pfm_encoding {
	struct perf_event_attr *attr;
	char **full_name;
	size_t size;
	int results[4];
};

struct libpfm {
	int (*pfm_initialize)(void);
	int (*pfm_get_os_event_encoding)(const char *name, int levels, int system, void *ret);
	void (*pfm_terminate)(void);
};

bool event_name_ask_libpfm(const char *name, struct perf_event_attr *ret)
{
	static const struct dynamic_symbol symbols[] = {
		DYNAMIC_SYMBOL(struct libpfm, pfm_initialize),
		DYNAMIC_SYMBOL(struct libpfm, pfm_get_os_event_encoding),
		DYNAMIC_SYMBOL(struct libpfm, pfm_terminate),
	};
	struct libpfm library;
	auto_error struct symv_error *missing =
		dynamic_load("libpfm.so.4", "libpfm4", symbols, ARRAY_SIZE(symbols), &library);
	if (missing || library.pfm_initialize())
		return false;
	struct perf_event_attr attr = { .size = PERF_ATTR_SIZE_VER1 };
	struct pfm_encoding encoding = { .attr = &attr, .size = sizeof(encoding) };
	bool is_known = !library.pfm_get_os_event_encoding(name, PFM_KERNEL_AND_USER, PFM_FOR_PERF_EVENTS, &encoding);
	library.pfm_terminate();
	if (is_known)
		*ret = (struct perf_event_attr){ .type = attr.type, .config = attr.config, .config1 = attr.config1 };
	return is_known;
}

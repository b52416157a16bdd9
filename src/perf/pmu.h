/* The kernel's sources of events, as sysfs describes them. As for perf, $SYSFS_PATH stands for /sys if it is set. */
#pragma once

#include "perf/event_names.h"
#include "perf/ring.h"

struct pmu {
	const char *name;
	int folder;
	uint32_t type;
};

/* Ends the visit by returning true. */
typedef bool pmu_visitor(void *context, const struct pmu *pmu);

/* In the order of their names. Whether the visitor ended it. */
bool pmus_visit(pmu_visitor *visit, void *context);
/* Appends the CPUs of one kind of core, and nothing for a PMU that is not tied to a kind. */
must_check struct symv_error *pmu_list_cpus(const struct pmu *pmu, struct cpu_list *ret);

bool pmu_has_event(const struct pmu *pmu, struct span name);
void pmu_visit_events(const struct pmu *pmu, event_name_visitor *visit, void *context);
/* One of "event=0x3c,edge": a field of the PMU's format, one of its events, or config, config1, config2 or period. */
must_check struct symv_error *pmu_apply_term(const struct pmu *pmu, struct span term, struct perf_event_attr *attr);

/* Moves the text up to the next separator out of `rest`, and drops the separator. */
struct span pmu_next_part(struct span *rest, char separator);

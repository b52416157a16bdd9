/* The feature sections of a perf.data that describe its machine, its events and its files. */
#pragma once

#include "base/containers/intern.h"
#include "input/input.h"
#include "input/perf/file.h"

/* The machine, the clock, the command and the sample types. `formats` may be empty. */
must_check struct symv_error *perf_describe_recording(struct perf_file *file, const struct trace_formats *formats,
						      struct input *input);
/* Zero if the file does not say. */
uint32_t perf_online_cpu_count(const struct perf_file *file);
/* Whether the events were limited to cgroups, which only the command line tells. */
bool perf_is_of_cgroups(const struct perf_file *file);

/* What perf found at each path when the recording ended. All zeros is empty. */
struct perf_build_ids {
	struct span kernel;
	struct intern_table names; /* paths, and modules' names in brackets */
	ARRAY(struct span) ids;    /* by the name's number; empty if its entries disagree */
};

must_check struct symv_error *perf_build_ids_read(const struct perf_file *file, struct perf_build_ids *ret);
void perf_build_ids_release(struct perf_build_ids *table);
/* Empty if there is none. */
struct span perf_build_id_of(const struct perf_build_ids *table, struct span name);

#define PERF_KERNEL_NAME "[kernel.kallsyms]"

struct perf_module_name {
	char text[68]; /* "[a_b]"; the kernel's limit is 55 bytes */
};

/* From "[a_b]" or "/lib/modules/a-b.ko.xz". False for any other form. */
bool perf_module_name_of(struct span path, struct perf_module_name *ret);
/* Whether a word of perf's own command line starts so. perf takes any unique start of a long option. */
bool perf_had_option(const struct perf_file *file, const char *prefix);

/* What a perf.data says about itself: its events, its feature sections, and where its records are. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/map.h"
#include "input/trace/formats.h"
#include "model/recording.h"
#include "perf/record.h"

/* The numbers of tools/perf/util/header.h. */
enum perf_feature {
	FEATURE_TRACING_DATA = 1,
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_RELEASE = 4,
	FEATURE_VERSION = 5,
	FEATURE_ARCH = 6,
	FEATURE_CPU_COUNTS = 7,
	FEATURE_COMMAND_LINE = 11,
	FEATURE_EVENT_NAMES = 12,
	FEATURE_DIRECTORY = 24,
	FEATURE_BPF_PROGRAMS = 25,
	FEATURE_BPF_TYPES = 26,
	FEATURE_COUNT
};

/* The records that the perf tool writes, beside the kernel's. */
enum perf_tool_record {
	TOOL_RECORD_FIRST = 64,
	TOOL_RECORD_ATTR = 64,
	TOOL_RECORD_TRACING_DATA = 66,
	TOOL_RECORD_BUILD_ID = 67,
	TOOL_RECORD_FINISHED_ROUND = 68,
	TOOL_RECORD_ID_INDEX = 69,
	TOOL_RECORD_AUXTRACE = 71,
	TOOL_RECORD_EVENT_UPDATE = 78,
	TOOL_RECORD_FEATURE = 80,
	TOOL_RECORD_COMPRESSED = 81,
	TOOL_RECORD_COMPRESSED2 = 83,
};

/* Bits of a perf_event_attr's flags, as a little-endian machine orders them. */
#define ATTR_INHERIT (UINT64_C(1) << 1)
#define ATTR_MMAP (UINT64_C(1) << 8)
#define ATTR_FREQUENCY (UINT64_C(1) << 10)
#define ATTR_ENABLE_ON_EXEC (UINT64_C(1) << 12)
#define ATTR_SAMPLE_ID_ALL (UINT64_C(1) << 18)
#define ATTR_USE_CLOCK_ID (UINT64_C(1) << 25)
#define ATTR_WRITE_BACKWARD (UINT64_C(1) << 27)
#define ATTR_KSYMBOL (UINT64_C(1) << 29)

/* perf dates its totals of waiting after all that really happened. */
#define PERF_OFF_CPU_TOTALS_NS (UINT64_MAX << 32)

struct perf_attr {
	struct perf_layout layout;
	const char *name; /* NULL until the file gives one */
	uint32_t type;
	uint64_t config;
	uint64_t flags;
	uint64_t interval_ns; /* between samples; zero if it does not sample by time */
	uint32_t clock_id;
	uint16_t stack_limit;
	bool is_off_cpu; /* the event of `perf record --off-cpu`; known once the names are */
	size_t id_count;
	size_t cpu_wide_id_count; /* of those, the ones that the ID index ties to no task */
};

/* The records of one file. */
struct perf_part {
	struct blob *blob;
	struct span records;
};

/* All zeros is empty. */
struct perf_file {
	const char *name;
	bool big_endian;
	const char *damage; /* of the header, without the file's name */
	bool is_cut;        /* inside its records */
	ARRAY(struct perf_part) parts;
	ARRAY(struct perf_attr) attrs;
	struct map attr_indexes; /* by sample ID */
	bool has_id_index;
	struct span features[FEATURE_COUNT];
	struct buffer build_id_records; /* of a pipe; laid out like the feature */
	struct arena arena;
};

bool perf_file_has_magic(struct span bytes);
/* Borrows the name. Release the file even after a failure. */
must_check struct symv_error *perf_file_parse(struct blob *blob, const char *name, struct perf_file *ret);
/* A data.N of a folder. */
must_check struct symv_error *perf_file_add_part(struct perf_file *file, struct blob *blob);
/* A pipe has as records what a file has in its header. Those of other types are ignored. */
must_check struct symv_error *perf_file_take_tool_record(struct perf_file *file, const struct perf_header *header,
							 struct span record);
void perf_file_release(struct perf_file *file);

static inline struct cursor perf_file_feature(const struct perf_file *file, enum perf_feature feature)
{
	return cursor_over_endian(file->features[feature], file->big_endian);
}

/* NULL if the file has no event with this sample ID. */
struct perf_attr *perf_file_attr_by_id(const struct perf_file *file, uint64_t id);
const struct perf_attr *perf_file_find_attr(const struct perf_file *file, uint32_t type, struct span record);

/* The event that one of the kernel's records is from, or NULL. */
static inline const struct perf_attr *perf_file_attr_of(const struct perf_file *file, uint32_t type, struct span record)
{
	return file->attrs.count == 1 ? file->attrs.items : perf_file_find_attr(file, type, record);
}

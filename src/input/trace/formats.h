/*
 * The descriptions of trace events that trace.dat and perf.data share. Names, numbers and fields are read here, so that
 * only an event's text needs libtraceevent.
 */
#pragma once

#include "base/containers/arena.h"
#include "base/containers/array.h"
#include "base/containers/map.h"
#include "base/cursor.h"
#include "base/error.h"

#define TRACING_MAGIC "\027\010Dtracing"

struct trace_format {
	const char *system;
	const char *name;
	uint32_t id;
	struct span text;
};

/* All zeros is empty. The spans point into the caller's bytes. */
struct trace_formats {
	const char *version;
	bool big_endian;
	uint8_t long_size;
	uint32_t page_size;
	struct span header_page;
	struct span kallsyms;
	struct span printk_formats;
	ARRAY(struct trace_format) formats;
	struct map indexes; /* by id */
	struct arena arena;
};

void trace_formats_release(struct trace_formats *formats);

/* Each reads one part, and fails the cursor if that is cut. The first sets the cursor's byte order. */
void trace_formats_read_start(struct trace_formats *formats, struct cursor *c);
void trace_formats_read_headers(struct trace_formats *formats, struct cursor *c);
must_check struct symv_error *trace_formats_read_system(struct trace_formats *formats, struct cursor *c,
							const char *system);
must_check struct symv_error *trace_formats_read_systems(struct trace_formats *formats, struct cursor *c);
/* From the headers to the printk formats, as they follow the start in perf.data and in a v6 trace.dat. */
must_check struct symv_error *trace_formats_read_all(struct trace_formats *formats, struct cursor *c);

/* NULL if there is none. */
const struct trace_format *trace_format_by_id(const struct trace_formats *formats, uint64_t id);
/* Every record starts with its format's id. */
const struct trace_format *trace_format_of(const struct trace_formats *formats, struct span record);
/* Whether the event's text is meant to hold newlines. */
bool trace_format_is_multiline(const struct trace_format *format);

struct trace_field {
	struct span type; /* the declaration up to the name */
	struct span name;
	uint32_t offset;
	uint32_t size;
	bool is_signed;
	bool is_array;
};

/* Moves the next field out of a format's text. False at the end. */
bool trace_next_field(struct span *rest, struct trace_field *ret);
/* All zeros if there is none. */
struct trace_field trace_find_field(struct span text, const char *name);
/* Zero if the record does not hold it. */
uint64_t trace_field_value(const struct trace_field *field, struct span record, bool big_endian);

/* The text in a field that is padded with NULs, or full. */
static inline struct span span_before_nul(struct span field)
{
	return span_head(field, field.size ? strnlen((const char *)field.data, field.size) : 0);
}

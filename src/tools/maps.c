#include "tools/maps.h"

#include <inttypes.h>

#include "output/json.h"

struct listing {
	const struct symv_capture *capture;
	struct writer *writer;
	bool json;
	size_t count;
};

static void format_time_column(struct buffer *out, bool known, uint64_t time_ns)
{
	enum {
		WIDTH = 16,
		DECIMALS = 6
	};
	size_t start = out->size;
	if (known)
		format_seconds(out, time_ns, DECIMALS);
	else
		buffer_u8(out, '-');
	buffer_fill(out, ' ', WIDTH - MIN(out->size - start, WIDTH - 1));
}

static void format_row(struct buffer *out, const struct timeline_extent *extent, const struct symv_object *object)
{
	const struct event_mapping *range = &extent->range;
	const struct object_info *info = object->info;
	if (extent->pid)
		buffer_printf(out, "%-8" PRIu32, extent->pid);
	else
		buffer_printf(out, "%-8s", info->kind == OBJECT_GIVEN_ELF ? "-" : "kernel");
	buffer_printf(out, "%016" PRIx64 "-%016" PRIx64 " %08" PRIx64 " ", range->start, range->start + range->size,
		      range->offset.value);
	format_time_column(out, extent->from_ns != 0, extent->from_ns);
	format_time_column(out, extent->until_ns != TIME_FOREVER, extent->until_ns);
	format_name(out, object->label ? object->label : range->object || !extent->pid ? "[unknown]" : "[anonymous]");
	if (info->kind == OBJECT_BPF || info->kind == OBJECT_KERNEL_STUB) {
		buffer_u8(out, ' ');
		format_name(out, info->name);
	}
	if (extent->alias_target)
		buffer_printf(out, " alias of 0x%" PRIx64, extent->alias_target);
	if (info->build_id.size) {
		buffer_text(out, " build-id ");
		format_hex_bytes(out, info->build_id);
	}
	if (info->missed)
		buffer_printf(out, " (%s)", symv_reason_name(info->missed) ? symv_reason_name(info->missed) : "missed");
	buffer_u8(out, '\n');
}

static void format_object(struct buffer *out, const struct timeline_extent *extent, const struct symv_object *object)
{
	const struct event_mapping *range = &extent->range;
	const struct object_info *info = object->info;
	struct json json = json_begin_line(out);
	json_hex(&json, "start", range->start);
	json_hex(&json, "end", range->start + range->size);
	json_hex(&json, "offset", range->offset.value);
	json_known_number(&json, "pid", extent->pid);
	if (extent->from_ns)
		json_seconds(&json, "from", extent->from_ns);
	if (extent->until_ns != TIME_FOREVER)
		json_seconds(&json, "until", extent->until_ns);
	json_known_string(&json, "object", object->label);
	if (info->kind == OBJECT_BPF || info->kind == OBJECT_KERNEL_STUB)
		json_known_string(&json, "symbol", info->name);
	json_known_bytes(&json, "build_id", info->build_id);
	if (extent->alias_target)
		json_hex(&json, "alias_of", extent->alias_target);
	json_known_string(&json, "reason", symv_reason_name(info->missed));
	json_end_line(&json);
}

static struct symv_error *write_extent(void *context, const struct timeline_extent *extent)
{
	struct listing *listing = context;
	struct buffer *out = &listing->writer->out;
	if (listing->count++ == 0 && !listing->json)
		buffer_printf(out, "%-8s%-34s%-9s%-16s%-16s%s\n", "PID", "ADDRESSES", "OFFSET", "FROM", "UNTIL",
			      "OBJECT");
	(listing->json ? format_object : format_row)(out, extent, &listing->capture->objects[extent->range.object]);
	return writer_pace(listing->writer);
}

/* A file by itself is mapped at its own addresses. */
static struct symv_error *write_given_file(struct listing *listing)
{
	const struct symv_object *file = listing->capture->given;
	for (size_t i = 0; i < file->info->segment_count; i++) {
		const struct code_segment *segment = &file->info->segments[i];
		const struct timeline_extent extent = {
			.range = { segment->address.value,
				   segment->size,
				   { segment->offset.value },
				   (object_id)(file - listing->capture->objects) },
			.until_ns = TIME_FOREVER,
		};
		TRY(write_extent(listing, &extent));
	}
	return NULL;
}

struct symv_error *maps_write(const struct symv_capture *capture, const struct maps_opts *opts, struct writer *writer)
{
	const struct recording *recording = capture->recording;
	uint64_t time_ns = recording->end_ns ? opts->time_ns : TIME_ANY;
	if (time_ns != TIME_ANY && (time_ns < recording->start_ns || time_ns > recording->end_ns)) {
		scoped(buffer_release) struct buffer span = { 0 };
		format_seconds(&span, recording->start_ns, 6);
		buffer_text(&span, " to ");
		format_seconds(&span, recording->end_ns, 6);
		return error_new(SYMV_ERROR_INVALID, "%s: --time is outside the recording, which covers the seconds %s",
				 recording->name, buffer_string(&span));
	}
	struct listing listing = { capture, writer, opts->json };
	if (capture->given)
		TRY(write_given_file(&listing));
	TRY(timeline_visit_user(capture->timeline, opts->pid, time_ns, write_extent, &listing));
	if (opts->pid == PID_ANY || capture->opts.live_pid)
		TRY(timeline_visit_kernel(capture->timeline, time_ns, write_extent, &listing));
	if (listing.count == 0 && opts->pid != PID_ANY)
		notice_warn(&capture->store->notices,
			    "process %" PRIu32 " has no mappings%s; without --pid, every process is listed", opts->pid,
			    time_ns ? " at that time" : "");
	return NULL;
}

#include "kernel/export/kallsyms_at.h"

#include "base/io/format.h"
#include "kernel/format/kallsyms.h"
#include "resolve/capture.h"

struct owner {
	const struct timeline_object *object;
	uint64_t from_ns;
};

struct listing {
	const struct timeline *timeline;
	uint64_t time_ns;
	ARRAY(struct owner) owners;
};

static void listing_release(struct listing *listing)
{
	free(listing->owners.items);
}

static struct symv_error *add_owner(void *context, const struct timeline_extent *extent)
{
	struct listing *listing = context;
	if (extent->alias_target || extent->range.object == OBJECT_NONE)
		return NULL;
	if (timeline_locate_kernel(listing->timeline, listing->time_ns, extent->range.start).reason ==
	    SYMV_REASON_EVENTS_LOST)
		return NULL;
	struct owner owner = { timeline_object(listing->timeline, extent->range.object), extent->from_ns };
	return array_append(&listing->owners, owner) ? NULL : error_no_memory();
}

/* The kernel's order: its own symbols, modules from the newest, ftrace's trampolines, BPF code, kprobe pages. */
static int rank(const struct object_info *info)
{
	if (info->kind != OBJECT_KERNEL_STUB)
		return info->kind == OBJECT_KERNEL ? 0 : info->kind == OBJECT_MODULE ? 1 : 3;
	return span_is(span_of_string(info->owner), "__builtin__kprobes") ? 4 : 2;
}

static int compare_owners(const void *left, const void *right)
{
	const struct owner *a = left, *b = right;
	if (rank(&a->object->info) != rank(&b->object->info))
		return rank(&a->object->info) - rank(&b->object->info);
	if (a->from_ns == b->from_ns)
		return COMPARE(a->object->info.base, b->object->info.base);
	return a->object->info.kind == OBJECT_MODULE ? COMPARE(b->from_ns, a->from_ns)
						     : COMPARE(a->from_ns, b->from_ns);
}

static struct symv_error *append_owner(const struct symv_capture *capture, const struct timeline_object *object,
				       struct buffer *out)
{
	const struct object_info *info = &object->info;
	struct kallsyms_line line = { .digits = 2 * sizeof(uint64_t) };
	if (info->kind == OBJECT_BPF || info->kind == OBJECT_KERNEL_STUB) {
		kallsyms_next(&(struct kallsyms_reader){ .rest = buffer_span(out) }, &line);
		line = (struct kallsyms_line){ info->base, 't', line.digits, span_of_string(info->name),
					       span_of_string(info->owner ? info->owner : KALLSYMS_OWNER_BPF) };
		if (line.name.size)
			kallsyms_format(out, &line);
		return NULL;
	}
	auto_blob struct blob *lines = NULL;
	TRY(content_load(&object->contents[CONTENT_SYMBOLS], CONTENT_SYMBOLS, &lines));
	if (!lines && info->kind == OBJECT_MODULE)
		notice_warn(&capture->store->notices, "the symbols of [%s] were not captured",
			    info->name ? info->name : "");
	if (info->missed_detail && info->missed != SYMV_REASON_RESTRICTED)
		notice_warn(&capture->store->notices, "%s", info->missed_detail);
	buffer_append(out, blob_bytes(lines));
	return NULL;
}

static struct symv_error *check_time(const struct recording *recording, uint64_t time_ns)
{
	if (recording->end_ns == 0 || (time_ns >= recording->start_ns && time_ns <= recording->end_ns))
		return NULL;
	scoped(buffer_release) struct buffer span = { 0 };
	format_seconds(&span, recording->start_ns, 9);
	buffer_text(&span, " to ");
	format_seconds(&span, recording->end_ns, 9);
	return error_new(SYMV_ERROR_INVALID, "%s: the time is outside the capture; give one from %s", recording->name,
			 buffer_string(&span));
}

/* Address zero is never mapped, so why it is not tells what is unknown at that time. */
static void warn_of_gaps(const struct symv_capture *capture, uint64_t time_ns)
{
	enum symv_reason reason = timeline_locate_kernel(capture->timeline, time_ns, 0).reason;
	if (reason == SYMV_REASON_EVENTS_LOST)
		notice_warn(&capture->store->notices,
			    "events were lost by that time, so modules and [bpf] symbols may be missing");
	else if (reason == SYMV_REASON_NO_OBJECT)
		notice_warn(&capture->store->notices,
			    "a module of that time, or its init code, went before its symbols could be read");
}

struct symv_error *kallsyms_at(const struct symv_capture *capture, uint64_t time_ns, struct buffer *ret)
{
	const struct recording *recording = capture->recording;
	if (time_ns == TIME_ANY)
		time_ns = recording->end_ns ? recording->end_ns : TIME_FOREVER - 1;
	TRY(check_time(recording, time_ns));
	scoped(listing_release) struct listing listing = { capture->timeline, time_ns };
	TRY(timeline_visit_kernel(capture->timeline, time_ns, add_owner, &listing));
	const struct owner *owners = listing.owners.items;
	array_sort(listing.owners.items, listing.owners.count, sizeof(*owners), compare_owners);
	if (listing.owners.count == 0 || !content_present(&owners[0].object->contents[CONTENT_SYMBOLS]))
		return error_new(SYMV_ERROR_INVALID,
				 "%s: it holds no kernel symbols; make a capture with `symvault record` or `snapshot`",
				 recording->name);
	for (size_t i = 0; i < listing.owners.count; i++)
		if (i == 0 || owners[i].object != owners[i - 1].object)
			TRY(append_owner(capture, owners[i].object, ret));
	if (owners[0].object->info.kind != OBJECT_KERNEL)
		notice_warn(&capture->store->notices, "the core kernel's symbols are not in the capture");
	warn_of_gaps(capture, time_ns);
	return buffer_check(ret);
}

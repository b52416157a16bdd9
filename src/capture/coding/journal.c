#include "capture/coding/journal.h"

#include "base/containers/array.h"
#include "capture/coding/wire.h"

/* An event's tag is its kind. */
enum {
	TAG_FLUSH = 64,
	FIELD_SEGMENTS = 32,
};

#define EVENT(field, type, member) WIRE_MEMBER(field, type, struct event, member)
#define WHO_AND_WHEN EVENT(1, WIRE_INTEGER, time_ns), EVENT(2, WIRE_INTEGER, pid), EVENT(3, WIRE_INTEGER, tid)

static const struct wire_member bare_layout[] = { WHO_AND_WHEN, { 0 } };
static const struct wire_member comm_layout[] = { WHO_AND_WHEN, EVENT(4, WIRE_STRING, comm), { 0 } };
static const struct wire_member note_layout[] = { WHO_AND_WHEN, EVENT(4, WIRE_STRING, note), { 0 } };
static const struct wire_member object_layout[] = { WHO_AND_WHEN, EVENT(4, WIRE_INTEGER, object.id), { 0 } };

static const struct wire_member fork_layout[] = {
	WHO_AND_WHEN,
	EVENT(4, WIRE_INTEGER, parent.pid),
	EVENT(5, WIRE_INTEGER, parent.tid),
	{ 0 },
};

static const struct wire_member container_layout[] = {
	WHO_AND_WHEN,
	EVENT(4, WIRE_STRING, container.cgroup),
	EVENT(5, WIRE_INTEGER, container.inner_pid),
	{ 0 },
};

static const struct wire_member mapping_layout[] = {
	WHO_AND_WHEN,
	EVENT(4, WIRE_INTEGER, mapping.start),
	EVENT(5, WIRE_INTEGER, mapping.size),
	EVENT(6, WIRE_INTEGER, mapping.offset.value),
	EVENT(7, WIRE_INTEGER, mapping.object),
	EVENT(8, WIRE_INTEGER, mapping.flags),
	EVENT(9, WIRE_INTEGER, mapping.evidence),
	{ 0 },
};

static const struct wire_member jit_layout[] = {
	WHO_AND_WHEN,
	EVENT(4, WIRE_INTEGER, jit.start),
	EVENT(5, WIRE_INTEGER, jit.size),
	EVENT(6, WIRE_INTEGER, jit.since_ns),
	EVENT(7, WIRE_INTEGER, jit.object),
	EVENT(8, WIRE_INTEGER, jit.flags),
	EVENT(9, WIRE_STRING, jit.name),
	{ 0 },
};

static const struct wire_member alias_layout[] = {
	WHO_AND_WHEN,
	EVENT(4, WIRE_INTEGER, alias.start),
	EVENT(5, WIRE_INTEGER, alias.size),
	EVENT(6, WIRE_INTEGER, alias.target),
	{ 0 },
};

static const struct wire_member gap_layout[] = {
	WHO_AND_WHEN,
	EVENT(4, WIRE_INTEGER, gap.end_ns),
	EVENT(5, WIRE_INTEGER, gap.lost_count),
	EVENT(6, WIRE_INTEGER, gap.scope),
	EVENT(7, WIRE_BOOL, gap.weakens_only),
	{ 0 },
};

static const struct wire_member clock_layout[] = {
	WHO_AND_WHEN,
	EVENT(4, WIRE_INTEGER, clock.kind),
	EVENT(5, WIRE_INTEGER, clock.reading_ns),
	{ 0 },
};

static const struct wire_member *const event_layouts[] = {
	[EVENT_SCAN] = bare_layout,
	[EVENT_THREAD] = comm_layout,
	[EVENT_FORK] = fork_layout,
	[EVENT_EXEC] = comm_layout,
	[EVENT_EXIT] = bare_layout,
	[EVENT_CONTAINER] = container_layout,
	[EVENT_MAP] = mapping_layout,
	[EVENT_JIT_MAP] = mapping_layout,
	[EVENT_KERNEL_MAP] = mapping_layout,
	[EVENT_KERNEL_UNMAP] = mapping_layout,
	[EVENT_KERNEL_ALIAS] = alias_layout,
	[EVENT_OBJECT] = object_layout,
	[EVENT_GAP] = gap_layout,
	[EVENT_CLOCK] = clock_layout,
	[EVENT_NOTE] = note_layout,
	[EVENT_JIT_LINE] = jit_layout,
	[EVENT_JIT_CHANGE] = jit_layout,
};

/* These share the record with object_layout's. */
#define INFO(field, type, member) WIRE_MEMBER(field, type, struct object_info, member)
static const struct wire_member info_layout[] = {
	INFO(5, WIRE_INTEGER, kind),
	INFO(6, WIRE_STRING, name),
	INFO(7, WIRE_STRING, owner),
	INFO(8, WIRE_SPAN, build_id),
	INFO(9, WIRE_DIGEST, content_digest),
	INFO(10, WIRE_DIGEST, code_digest),
	INFO(11, WIRE_INTEGER, key.major),
	INFO(12, WIRE_INTEGER, key.minor),
	INFO(13, WIRE_INTEGER, key.inode),
	INFO(14, WIRE_INTEGER, key.generation),
	INFO(15, WIRE_INTEGER, size),
	INFO(16, WIRE_INTEGER, embedded_at.value),
	INFO(17, WIRE_INTEGER, base),
	INFO(18, WIRE_STRING, anchor),
	INFO(19, WIRE_INTEGER, same_contents_as),
	INFO(20, WIRE_INTEGER, missed),
	INFO(21, WIRE_STRING, missed_detail),
	INFO(22, WIRE_INTEGER, changed_ns),
	{ 0 },
};

static const struct wire_member content_layout[] = {
	WIRE_MEMBER(1, WIRE_INTEGER, struct content_ref, object),
	WIRE_MEMBER(2, WIRE_INTEGER, struct content_ref, kind),
	WIRE_MEMBER(3, WIRE_INTEGER, struct content_ref, serial),
	WIRE_MEMBER(4, WIRE_INTEGER, struct content_ref, part_count),
	WIRE_MEMBER(5, WIRE_INTEGER, struct content_ref, size),
	{ 0 },
};

static const struct wire_member flush_layout[] = {
	WIRE_MEMBER(1, WIRE_INTEGER, struct journal_visitor, complete_ns),
	{ 0 },
};

static void put_info(struct buffer *out, const struct object_info *info)
{
	wire_put_struct(out, info_layout, info);
	if (info->segment_count == 0)
		return;
	size_t mark = wire_begin(out, wire_bytes_tag(FIELD_SEGMENTS));
	for (size_t i = 0; i < info->segment_count; i++) {
		buffer_uleb(out, info->segments[i].offset.value);
		buffer_uleb(out, info->segments[i].address.value);
		buffer_uleb(out, info->segments[i].size);
	}
	wire_end(out, mark);
}

void journal_put_event(struct buffer *out, const struct event *event)
{
	size_t mark = wire_begin(out, event->kind);
	wire_put_struct(out, event_layouts[event->kind], event);
	if (event->kind == EVENT_OBJECT)
		put_info(out, event->object.info);
	wire_end(out, mark);
}

void journal_put_content(struct buffer *out, const struct content_ref *content)
{
	size_t mark = wire_begin(out, EVENT_CONTENT);
	wire_put_struct(out, content_layout, content);
	wire_end(out, mark);
}

void journal_put_flush(struct buffer *out, uint64_t complete_ns)
{
	size_t mark = wire_begin(out, TAG_FLUSH);
	wire_put_struct(out, flush_layout, &(struct journal_visitor){ .complete_ns = complete_ns });
	wire_end(out, mark);
}

static struct span find_bytes(struct span payload, uint64_t number)
{
	struct cursor c = cursor_over(payload);
	for (struct wire_field field; wire_next_field(&c, &field);) {
		if (field.number == number)
			return field.bytes;
	}
	return span_of(NULL, 0);
}

static struct symv_error *read_object(struct span payload, struct event event, struct journal_visitor *visitor,
				      bool *ret_damaged)
{
	auto_array ARRAY(struct code_segment) segments = { 0 };
	struct cursor c = cursor_over(find_bytes(payload, FIELD_SEGMENTS));
	while (cursor_remaining(&c)) {
		struct code_segment segment;
		segment.offset.value = cursor_uleb(&c);
		segment.address.value = cursor_uleb(&c);
		segment.size = cursor_uleb(&c);
		if (!array_append(&segments, segment))
			return error_no_memory();
	}
	struct object_info info = { .segments = segments.items, .segment_count = segments.count };
	*ret_damaged = cursor_failed(&c) || !wire_get_struct(payload, info_layout, &info) || !event.object.id;
	if (*ret_damaged)
		return NULL;
	/* Only the user can vouch for a file by naming it. */
	if (info.kind >= OBJECT_GIVEN_ELF) {
		info.kind = OBJECT_UNDESCRIBED;
		info.missed = SYMV_REASON_UNSUPPORTED;
	}
	if (info.missed && !symv_reason_name(info.missed))
		info.missed = SYMV_REASON_UNSUPPORTED;
	event.object.info = &info;
	return visitor->event(visitor, &event);
}

static struct symv_error *read_event(const struct wire_record *record, struct journal_visitor *visitor,
				     bool *ret_damaged)
{
	const struct wire_member *layout = event_layouts[record->tag];
	struct event event;
	memset(&event, 0, sizeof(event)); /* an initializer would clear only the union's first member */
	event.kind = (enum event_kind)record->tag;
	if (layout == note_layout)
		event.note = "";
	*ret_damaged = !wire_get_struct(record->payload, layout, &event);
	if (*ret_damaged || (layout == clock_layout && event.clock.kind >= CLOCK_KIND_COUNT))
		return NULL;
	if (layout == object_layout)
		return read_object(record->payload, event, visitor, ret_damaged);
	if (layout == mapping_layout && event.mapping.evidence && !symv_evidence_name(event.mapping.evidence))
		event.mapping.evidence = SYMV_EVIDENCE_SNAPSHOT;
	return visitor->event(visitor, &event);
}

static struct symv_error *read_record(const struct wire_record *record, struct journal_visitor *visitor,
				      bool *ret_damaged)
{
	if (record->tag == TAG_FLUSH) {
		*ret_damaged = !wire_get_struct(record->payload, flush_layout, visitor);
	} else if (record->tag == EVENT_CONTENT) {
		struct content_ref content = { 0 };
		*ret_damaged = !wire_get_struct(record->payload, content_layout, &content) || !content.object;
		if (!*ret_damaged && content.kind < CONTENT_KIND_COUNT)
			return visitor->content(visitor, &content);
	} else if (record->tag < ARRAY_SIZE(event_layouts) && event_layouts[record->tag]) {
		return read_event(record, visitor, ret_damaged);
	}
	return NULL;
}

struct symv_error *journal_read(struct span member, struct journal_visitor *visitor, bool *ret_damaged)
{
	struct cursor c = cursor_over(member);
	*ret_damaged = false;
	for (struct wire_record record; !*ret_damaged && wire_next_record(&c, &record);)
		TRY(read_record(&record, visitor, ret_damaged));
	*ret_damaged |= cursor_failed(&c);
	return NULL;
}

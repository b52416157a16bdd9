#include "profile/frame_table.h"

#include "base/hash.h"
#include "base/pages.h"
#include "base/time.h"
#include "kernel/names/role.h"

/* A hundred times what it takes, from the point at which the old program's mappings go. */
#define LONGEST_EXEC_NS (50 * NS_PER_MS)

enum {
	CACHE_SIZE = 1 << 15,
	/* How a stack ends, beside the truncations. */
	WHOLE_STACK = UINT8_MAX + 1,
	UNSAMPLED_STACK,
};

/* Nearly every frame was seen a moment ago, so one probe of a fixed table replaces the timeline's searches. */
struct cached_frame {
	uint64_t value;
	uint64_t from_ns;
	uint64_t until_ns;
	uint32_t pid;
	uint32_t location;
	uint8_t kind;
	uint8_t flags;
	uint8_t role; /* enum kernel_role */
	bool is_in_changed_file;
};

struct kernel_frame {
	uint64_t function_address;
	enum kernel_role role;
};

void frame_table_release(struct frame_table *table)
{
	intern_release(&table->locations);
	intern_release(&table->stacks);
	intern_release(&table->mapping_keys);
	intern_release(&table->functions);
	free(table->mappings.items);
	free(table->kernel_frames.items);
	free(table->stack.items);
	free(table->cache);
	arena_release(&table->arena);
}

struct symv_error *frame_table_start(struct frame_table *table, const struct symv_capture *capture)
{
	free(table->cache);
	table->cache = calloc(CACHE_SIZE, sizeof(*table->cache));
	table->capture = capture;
	if (!table->cache)
		return error_no_memory();
	pages_populate(table->cache, CACHE_SIZE * sizeof(*table->cache));
	return NULL;
}

static struct symv_error *number_mapping(struct frame_table *table, const struct located *located, uint32_t *ret)
{
	const struct symv_object *object = located->location.object;
	*ret = PROFILE_NO_MAPPING;
	if (!object || !located->mapping)
		return NULL;
	const struct event_mapping *range = &located->mapping->range;
	const uint64_t key[] = { (uintptr_t)object, range->start, range->size, range->offset.value };
	*ret = intern(&table->mapping_keys, span_of(key, sizeof(key)));
	if (*ret < table->mappings.count)
		return NULL;
	struct profile_mapping mapping = { .start = range->start,
					   .end = range->start + range->size,
					   .offset = range->offset.value,
					   .object = object->label,
					   .build_id = object->info->build_id,
					   .capture = table->capture,
					   .seen_ns = located->time_ns,
					   .seen_pid = located->pid };
	return *ret != INTERN_NONE && array_append(&table->mappings, mapping) ? NULL : error_no_memory();
}

/* A few of the kernel's own functions change the meaning of the frames after them, as an unwind table would. */
static struct symv_error *find_kernel_role(struct frame_table *table, const struct symv_location *location,
					   struct kernel_frame *ret)
{
	const struct symv_object *object = location->object;
	*ret = (struct kernel_frame){ 0 };
	if (!object || location->reason || object->info->kind != OBJECT_KERNEL)
		return NULL;
	uint64_t back = location->flags & SYMV_QUERY_RETURN_ADDRESS ? 1 : 0;
	struct naming naming = { 0 };
	TRY(object_name(object, &(object_offset){ location->offset - back }, 1,
			&(struct naming_request){ .threads = 1, .arena = &table->arena }, &naming));
	if (!naming.symbol || location_evidence(location) == SYMV_EVIDENCE_NONE)
		return NULL;
	ret->function_address = location->address - back - naming.symbol_offset;
	ret->role = kernel_role_of(naming.symbol);
	return NULL;
}

static struct symv_error *number_location(struct frame_table *table, const struct located *located, struct frame frame,
					  uint32_t *ret)
{
	struct location_key key = { .location = located->location,
				    .kind = frame.kind,
				    .is_return = frame_is_return(frame) };
	TRY(number_mapping(table, located, &key.mapping));
	*ret = intern(&table->locations, span_of(&key, sizeof(key)));
	if (*ret < table->kernel_frames.count)
		return NULL;
	if (*ret == INTERN_NONE || !array_append(&table->kernel_frames, (struct kernel_frame){ 0 }))
		return error_no_memory();
	return find_kernel_role(table, &key.location, &table->kernel_frames.items[*ret]);
}

static struct symv_error *number_interpreted(struct frame_table *table, struct frame frame, uint32_t *ret)
{
	struct located located = { { .address = frame.value, .offset = frame.detail } };
	if (frame.kind == FRAME_PYTHON)
		located.location.address = intern(&table->functions, source_function_bytes(frame_function(frame)));
	frame.flags = 0;
	return located.location.address == INTERN_NONE ? error_no_memory()
						       : number_location(table, &located, frame, ret);
}

static struct symv_error *number_shrunk(struct frame_table *table, struct frame frame, uint32_t *ret)
{
	bool is_known = frame.kind == FRAME_USER && frame.value < table->places.count;
	struct located located = { { .address = is_known ? table->places.first + frame.value : 0,
				     .reason = SYMV_REASON_CORRUPT } };
	return number_location(table, &located, (struct frame){ .kind = is_known ? KEY_OF_SHRUNK_PLACE : FRAME_USER },
			       ret);
}

/* A probe puts its trampoline's first instruction in place of a return address, so no call precedes it. */
static struct symv_error *is_return_trampoline(struct frame_table *table, uint64_t time_ns, uint64_t address, bool *ret)
{
	struct located exact =
		capture_locate_frame(table->capture, PID_ANY, time_ns, frame_at(FRAME_KERNEL, address, false));
	struct kernel_frame frame;
	TRY(find_kernel_role(table, &exact.location, &frame));
	*ret = frame.role == KERNEL_ROLE_RETURN_TRAMPOLINE && frame.function_address == address;
	return NULL;
}

static struct symv_error *fill_cache(struct frame_table *table, struct cached_frame wanted, struct cached_frame *slot)
{
	struct frame frame = { .value = wanted.value, .kind = wanted.kind, .flags = wanted.flags };
	bool trampoline = false;
	if (frame.kind == FRAME_KERNEL && frame_is_return(frame))
		TRY(is_return_trampoline(table, wanted.from_ns, frame.value, &trampoline));
	if (trampoline)
		frame.flags = 0;
	struct located located = capture_locate_frame(table->capture, wanted.pid, wanted.from_ns, frame);
	TRY(number_location(table, &located, frame, &wanted.location));
	wanted.until_ns = located.until_ns;
	wanted.role = (uint8_t)table->kernel_frames.items[wanted.location].role;
	wanted.is_in_changed_file =
		located.location.object && located.location.object->info->missed == SYMV_REASON_CODE_CHANGED;
	*slot = wanted;
	return NULL;
}

static inline struct symv_error *find_frame(struct frame_table *table, uint32_t pid, uint64_t time_ns,
					    struct frame frame, const struct cached_frame **ret)
{
	pid = frame.kind == FRAME_KERNEL ? PID_ANY : pid;
	struct cached_frame *slot =
		&table->cache[hash_pair(frame.value, (uint64_t)pid << 8 | frame.flags) % CACHE_SIZE];
	*ret = slot;
	if (likely(slot->value == frame.value && slot->pid == pid && slot->kind == frame.kind &&
		   slot->flags == frame.flags && time_ns >= slot->from_ns && time_ns < slot->until_ns))
		return NULL;
	return fill_cache(table,
			  (struct cached_frame){ .value = frame.value,
						 .from_ns = time_ns,
						 .pid = pid,
						 .kind = frame.kind,
						 .flags = frame.flags },
			  slot);
}

/*
 * Inside execve, the mappings change well before the user registers do, so the first user frame can belong to the
 * program that is being replaced. If it may, this ends the stack with that frame, and sets `*ret_ended`.
 * Unless the kernel's frames show that it `is_in_exec`, only the time since the exec can.
 */
static struct symv_error *add_frame_before_exec(struct frame_table *table, const struct sample_head *head,
						struct frame frame, bool is_in_exec, bool *ret_ended)
{
	uint64_t until_ns;
	uint64_t exec_ns =
		timeline_exec_time(timeline_space(table->capture->timeline, head->pid, head->time_ns, &until_ns));
	if (!is_in_exec && (!exec_ns || head->time_ns - exec_ns > LONGEST_EXEC_NS))
		return NULL;
	struct located before = { { .address = frame.value, .reason = SYMV_REASON_UNMAPPED } };
	if (exec_ns > 1)
		before = capture_locate_frame(table->capture, head->pid, exec_ns - 1, frame);
	struct located after = capture_locate_frame(table->capture, head->pid, head->time_ns, frame);
	bool same = before.location.object == after.location.object && before.location.offset == after.location.offset;
	*ret_ended = after.mapping ? before.mapping && !same : is_in_exec;
	if (!*ret_ended)
		return NULL;
	if (after.mapping)
		before = (struct located){ { .address = frame.value, .reason = SYMV_REASON_AMBIGUOUS } };
	return number_location(table, &before, frame, &table->stack.items[table->stack.count++]);
}

/* Whether the sample may be from inside a system call, though the frames so far do not show which. */
static bool hides_system_call(const struct frame_table *table, const struct sample_head *head)
{
	size_t count = table->stack.count;
	if (count == 0)
		return table->capture->recording->sample_types[head->type].flags & SAMPLE_TYPE_TRACEPOINT;
	return count == 1 || !table->kernel_frames.items[table->stack.items[count - 1]].function_address;
}

struct symv_error *frame_table_add_stack(struct frame_table *table, const struct sample *sample, uint32_t *ret)
{
	const struct sample_head *head = &sample->head;
	if (!array_reserve(&table->stack, (size_t)sample->depth + 1))
		return error_no_memory();
	table->stack.count = 0;
	bool interrupted = false;
	bool in_exec = false;
	bool ended = false;
	bool in_user = false;
	bool is_shrunk = table->capture->recording->is_shrunk;
	uint32_t ending = head->flags & SAMPLE_TRUNCATED ? head->truncation : WHOLE_STACK;
	bool is_unsampled = sample_is_unsampled(sample);
	for (uint32_t i = 0; i < sample->depth && !is_unsampled; i++) {
		struct frame frame = sample->frames[i];
		if (unlikely(is_shrunk || frame.kind >= FRAME_MARKER)) {
			TRY((is_shrunk ? number_shrunk
				       : number_interpreted)(table, frame, &table->stack.items[table->stack.count++]));
			continue;
		}
		if (interrupted)
			frame.flags &= (uint8_t)~FRAME_RETURN_ADDRESS;
		if (!in_user && frame.kind == FRAME_USER) {
			in_user = true;
			if (unlikely(in_exec) || hides_system_call(table, head))
				TRY(add_frame_before_exec(table, head, frame, in_exec, &ended));
			if (ended)
				break;
		}
		const struct cached_frame *found;
		TRY(find_frame(table, head->pid, head->time_ns, frame, &found));
		table->stack.items[table->stack.count++] = found->location;
		interrupted = found->role == KERNEL_ROLE_INTERRUPT_ENTRY;
		in_exec |= found->role == KERNEL_ROLE_EXEC;
		/* Its callers were found by the tables of the code that had been there. */
		if (unlikely(found->is_in_changed_file)) {
			ending = TRUNCATION_UNKNOWN;
			break;
		}
	}
	ending = ended ? TRUNCATION_EXEC : ending;
	table->stack.items[table->stack.count++] = is_unsampled ? UNSAMPLED_STACK : ending;
	*ret = intern(&table->stacks, span_of(table->stack.items, table->stack.count * sizeof(uint32_t)));
	return *ret == INTERN_NONE ? error_no_memory() : NULL;
}

struct symv_error *frame_table_add_kernel_address(struct frame_table *table, uint64_t time_ns, uint64_t address,
						  uint32_t *ret_location)
{
	const struct cached_frame *frame;
	TRY(find_frame(table, PID_ANY, time_ns, frame_at(FRAME_KERNEL, address, false), &frame));
	*ret_location = frame->location;
	return NULL;
}

struct profile_stack frame_table_stack(const struct frame_table *table, uint32_t number)
{
	struct span key = table->stacks.keys.items[number];
	struct profile_stack stack = { (const uint32_t *)key.data, (uint32_t)(key.size / sizeof(uint32_t) - 1) };
	uint32_t ending = stack.locations[stack.depth];
	stack.truncated = ending < WHOLE_STACK;
	stack.is_unsampled = ending == UNSAMPLED_STACK;
	stack.truncation = ending < TRUNCATION_COUNT ? (enum truncation)ending : TRUNCATION_UNKNOWN;
	return stack;
}

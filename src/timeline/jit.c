#include "timeline/jit.h"

#include "base/containers/search.h"
#include "timeline/internal.h"

#define PAGE_SHIFT 12
/* An offset in a followed map has the symbol's number above the position in its code. */
#define SYMBOL_SHIFT 32
#define OVERLAP_LIMIT 64
#define ANCESTOR_LIMIT 64

/* The start of a key in the timeline's jit_symbols. The name follows. */
struct symbol_head {
	uint64_t start;
	uint64_t size;
};

void jit_history_release(struct jit_history *history)
{
	mapping_set_release(&history->files);
	mapping_set_release(&history->lines);
	free(history->details.items);
	free(history->changes.items);
}

static uint32_t number_symbol(struct timeline *timeline, const struct event_jit *line)
{
	scoped(buffer_release) struct buffer key = { 0 };
	buffer_append(&key, span_of(&(struct symbol_head){ line->start, line->size }, sizeof(struct symbol_head)));
	buffer_text(&key, line->name);
	return key.failed ? INTERN_NONE : intern(&timeline->jit_symbols, buffer_span(&key));
}

struct timeline_jit_symbol timeline_jit_symbol(const struct timeline *timeline, object_offset offset)
{
	uint64_t number = offset.value >> SYMBOL_SHIFT;
	if (number >= timeline->jit_symbols.keys.count)
		return (struct timeline_jit_symbol){ 0 };
	const char *key = intern_string(&timeline->jit_symbols, (uint32_t)number);
	struct symbol_head head;
	memcpy(&head, key, sizeof(head));
	return (struct timeline_jit_symbol){ .name = key + sizeof(head),
					     .offset = (uint32_t)offset.value,
					     .size = head.size };
}

static bool is_sound(const struct event_jit *range)
{
	return range->size && range->size < UINT32_MAX && range->size <= UINT64_MAX - range->start;
}

bool jit_history_add_line(struct jit_history *history, struct timeline *timeline, const struct event *event)
{
	const struct event_jit *line = &event->jit;
	if (!is_sound(line) || !line->name || !line->object)
		return true;
	timeline->objects.items[line->object].is_followed = true;
	/* Lines that were read together keep their order, by a nanosecond each. */
	size_t count = history->details.count;
	uint64_t read_ns = line->flags & JIT_LINE_OLD ? 0 : event->time_ns;
	uint64_t time_ns = MAX(read_ns, count ? history->lines.mappings.items[count - 1].time_ns + 1 : 1);
	struct event_mapping range = {
		.start = line->start,
		.size = line->size,
		.offset = { count },
		.object = line->object,
		.evidence = line->flags ? SYMV_EVIDENCE_SNAPSHOT : SYMV_EVIDENCE_CAPTURED,
	};
	struct jit_line_details details = { .since_ns = line->since_ns,
					    .flags = line->flags,
					    .symbol = number_symbol(timeline, line) };
	return details.symbol != INTERN_NONE && array_append(&history->details, details) &&
	       mapping_set_add(&history->lines, &(struct timeline_mapping){ range, time_ns });
}

bool jit_history_add_change(struct jit_history *history, const struct event *event)
{
	const struct event_jit *range = &event->jit;
	struct jit_change change = {
		.start = range->start,
		.end = range->start + range->size,
		.since_ns = range->since_ns,
		.seen_ns = event->time_ns,
	};
	return !is_sound(range) || array_append(&history->changes, change);
}

static uint64_t page_of(const struct jit_change *change)
{
	return change->start >> PAGE_SHIFT;
}

static int by_page_and_time(const void *a, const void *b)
{
	const struct jit_change *one = a, *other = b;
	return COMPARE(page_of(one), page_of(other)) ?: COMPARE(one->since_ns, other->since_ns);
}

static bool overlaps(const struct jit_change *change, const struct event_mapping *range)
{
	return change->start < range->start + range->size && range->start < change->end;
}

/* Gives the time from which the range may have changed after `time_ns`, and the last change that can be earlier. */
static uint64_t changes_around(const struct jit_history *history, const struct event_mapping *range, uint64_t time_ns,
			       struct jit_change *ret_before)
{
	const struct jit_change *changes = history->changes.items;
	size_t count = history->changes.count;
	uint64_t after_ns = TIME_FOREVER, last_page = (range->start + range->size - 1) >> PAGE_SHIFT;
	*ret_before = (struct jit_change){ 0 };
	size_t first = partition_point(i, 0, count, page_of(&changes[i]) < range->start >> PAGE_SHIFT);
	for (size_t end; first < count && page_of(&changes[first]) <= last_page; first = end) {
		end = partition_point(i, first, count, page_of(&changes[i]) == page_of(&changes[first]));
		size_t later = partition_point(i, first, end, changes[i].since_ns < time_ns), earlier = later;
		while (later < end && !overlaps(&changes[later], range))
			later++;
		while (earlier > first && !overlaps(&changes[earlier - 1], range))
			earlier--;
		if (later < end)
			after_ns = MIN(after_ns, changes[later].since_ns);
		if (earlier > first && changes[earlier - 1].seen_ns > ret_before->seen_ns)
			*ret_before = changes[earlier - 1];
	}
	return after_ns;
}

bool jit_history_seal(struct jit_history *history, struct arena *arena)
{
	array_sort(history->changes.items, history->changes.count, sizeof(struct jit_change), by_page_and_time);
	for (size_t i = 0; i < history->details.count; i++) {
		const struct timeline_mapping *line = &history->lines.mappings.items[i];
		struct jit_line_details *details = &history->details.items[i];
		details->replaced_ns = changes_around(history, &line->range, line->time_ns, &details->placed);
	}
	return mapping_set_seal(&history->files, arena) && mapping_set_seal(&history->lines, arena);
}

struct query {
	const struct jit_history *history;
	uint64_t address;
	uint64_t time_ns;
	uint64_t until_ns;
};

/* A line, which may be unverified, or else why none holds. Without either, the history says nothing of the address up
 * to that time. */
struct answer {
	const struct timeline_mapping *line;
	enum symv_reason reason;
	bool is_listed_earlier;
};

static const struct jit_line_details *details_of(const struct query *query, const struct timeline_mapping *line)
{
	return &query->history->details.items[line->range.offset.value];
}

/* Every comparison with the queried time goes through here, which notes when its outcome changes. */
static bool has_reached(struct query *query, uint64_t time_ns)
{
	if (query->time_ns < time_ns)
		query->until_ns = MIN(query->until_ns, time_ns);
	return query->time_ns >= time_ns;
}

static const struct timeline_mapping *line_up_to(const struct query *query, uint64_t time_ns)
{
	uint64_t next_ns = TIME_FOREVER;
	return mapping_set_find(&query->history->lines, query->address, time_ns, &next_ns);
}

static const struct timeline_mapping *line_after(const struct query *query, uint64_t time_ns)
{
	uint64_t next_ns = TIME_FOREVER;
	mapping_set_find(&query->history->lines, query->address, time_ns, &next_ns);
	return next_ns == TIME_FOREVER ? NULL : line_up_to(query, next_ns);
}

static bool have_one_name(const struct timeline *timeline, const struct query *query, const struct timeline_mapping *a,
			  const struct timeline_mapping *b)
{
	const char *one = intern_string(&timeline->jit_symbols, details_of(query, a)->symbol);
	const char *other = intern_string(&timeline->jit_symbols, details_of(query, b)->symbol);
	return strcmp(one + sizeof(struct symbol_head), other + sizeof(struct symbol_head)) == 0;
}

/* Whether another name for the address was read together with this line, before it or after it. */
static bool has_rival(const struct timeline *timeline, const struct query *query, const struct timeline_mapping *line,
		      bool after)
{
	const struct timeline_mapping *other = line;
	for (size_t i = 0; i < OVERLAP_LIMIT; i++) {
		other = after ? line_after(query, other->time_ns) : line_up_to(query, other->time_ns - 1);
		if (!other || details_of(query, other)->since_ns != details_of(query, line)->since_ns)
			return false;
		if (!have_one_name(timeline, query, line, other))
			return true;
	}
	return true;
}

/* Why the last line before the queried time no longer holds, or NONE. */
static enum symv_reason judge_earlier(const struct timeline *timeline, struct query *query,
				      const struct timeline_mapping *line, const struct timeline_mapping *next)
{
	const struct jit_line_details *details = details_of(query, line);
	/* Of lines that were read together, the last holds only if the code was seen to be replaced meanwhile. */
	bool is_last = !(details->flags & JIT_LINE_UNORDERED) && details->placed.seen_ns > details->since_ns;
	if (!is_last && has_rival(timeline, query, line, false))
		return SYMV_REASON_AMBIGUOUS;
	if (has_reached(query, details->replaced_ns))
		return SYMV_REASON_CODE_CHANGED;
	bool is_rivalled =
		next && (!have_one_name(timeline, query, line, next) || has_rival(timeline, query, next, true));
	return is_rivalled && has_reached(query, details_of(query, next)->since_ns) ? SYMV_REASON_AMBIGUOUS
										    : SYMV_REASON_NONE;
}

/* Why the first line after the queried time does not hold yet, or NONE. */
static enum symv_reason judge_later(const struct timeline *timeline, struct query *query,
				    const struct timeline_mapping *line, const struct timeline_mapping *previous)
{
	const struct jit_line_details *details = details_of(query, line);
	if (!has_reached(query, details->placed.seen_ns))
		return SYMV_REASON_CODE_CHANGED;
	bool is_previous_gone =
		!previous || details->placed.since_ns >= previous->time_ns ||
		(have_one_name(timeline, query, line, previous) && !has_rival(timeline, query, previous, false));
	if (!is_previous_gone || has_rival(timeline, query, line, true))
		return SYMV_REASON_AMBIGUOUS;
	return details->flags & JIT_LINE_UNWITNESSED ? SYMV_REASON_UNVERIFIED : SYMV_REASON_NONE;
}

static struct answer find_line(const struct timeline *timeline, struct query *query)
{
	const struct timeline_mapping *previous = line_up_to(query, query->time_ns);
	const struct timeline_mapping *next = line_after(query, query->time_ns);
	struct answer answer = { .is_listed_earlier = previous };
	if (next)
		has_reached(query, next->time_ns);
	if (previous && !(answer.reason = judge_earlier(timeline, query, previous, next)))
		answer.line = previous;
	else if (next && (!(answer.reason = judge_later(timeline, query, next, previous)) ||
			  answer.reason == SYMV_REASON_UNVERIFIED))
		answer.line = next;
	return answer;
}

struct finding {
	const struct timeline_mapping *file; /* NULL if no JIT's file covers the address */
	const struct timeline_mapping *line; /* in a followed one */
	const struct jit_line_details *details;
	enum symv_reason reason;
	bool is_final; /* an ancestor's files cannot change it */
};

static struct finding find_own(const struct timeline *timeline, struct query *query)
{
	struct finding found = { .file = mapping_set_find(&query->history->files, query->address, query->time_ns,
							  &query->until_ns) };
	found.is_final = found.file;
	if (!found.file)
		return found;
	const struct timeline_object *file = &timeline->objects.items[found.file->range.object];
	if (!file->is_followed) {
		found.reason = has_reached(query, file->info.created_ns) ? SYMV_REASON_NONE : SYMV_REASON_UNVERIFIED;
		return found;
	}
	struct answer answer = find_line(timeline, query);
	found.line = answer.line;
	found.details = answer.line ? details_of(query, answer.line) : NULL;
	found.reason = answer.line || answer.reason ? answer.reason : SYMV_REASON_NO_SYMBOL;
	found.is_final = answer.line || answer.is_listed_earlier || answer.reason == SYMV_REASON_AMBIGUOUS;
	return found;
}

/* What the process found at its fork holds until it changes that code, or lists other code there. */
static bool is_still_inherited(const struct finding *found, const struct timeline_mapping *memory, uint64_t forked_ns,
			       struct query *heir)
{
	if (!found->file || found->reason || (found->line && found->details->since_ns >= forked_ns))
		return false;
	/* Only of a line that is surely older than the fork do the bytes show whether a new mapping replaced it. */
	if (memory->time_ns > forked_ns && (!found->line || found->line->time_ns > forked_ns))
		return false;
	if (!heir->history)
		return true;
	const struct timeline_mapping *code = found->line ?: found->file, *own = line_after(heir, heir->time_ns);
	struct event_mapping range = code->range;
	if (range.size == UINT64_MAX)
		range = (struct event_mapping){ .start = heir->address, .size = 1 };
	struct jit_change before;
	return !has_reached(heir, changes_around(heir->history, &range, 0, &before)) &&
	       !(own && has_reached(heir, details_of(heir, own)->since_ns));
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by `depth` */
static struct finding find(const struct timeline *timeline, const struct address_space *space,
			   const struct timeline_mapping *memory, struct query *query, size_t depth)
{
	query->history = space->jit;
	struct finding own = space->jit ? find_own(timeline, query) : (struct finding){ 0 };
	if (own.is_final || !space->jit_parent || depth == ANCESTOR_LIMIT)
		return own;
	struct query at_fork = { .address = query->address, .time_ns = space->jit_forked_ns };
	struct finding inherited = find(timeline, space->jit_parent, memory, &at_fork, depth + 1);
	return is_still_inherited(&inherited, memory, space->jit_forked_ns, query) ? inherited : own;
}

void jit_locate(const struct timeline *timeline, const struct address_space *space, uint64_t time_ns, uint64_t address,
		struct timeline_hit *hit)
{
	struct query query = { .address = address, .time_ns = time_ns, .until_ns = hit->until_ns };
	struct finding found = find(timeline, space, hit->mapping, &query, 0);
	hit->until_ns = query.until_ns;
	if (!found.file)
		return;
	enum symv_evidence outer = hit->evidence;
	hit_enter_mapping(timeline, found.file, address, hit);
	hit->reason = hit->reason ?: found.reason;
	if (found.line) {
		hit->offset.value =
			(uint64_t)found.details->symbol << SYMBOL_SHIFT | (address - found.line->range.start);
		hit->evidence = found.line->range.evidence;
	}
	hit->evidence = evidence_weaker(hit->evidence, outer);
}

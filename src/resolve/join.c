#include "resolve/join.h"

#include "base/containers/map.h"
#include "base/io/format.h"
#include "identity/identity.h"

/* One of the capture's files, over the time in which some process had it mapped. */
struct file_life {
	uint64_t from_ns;
	uint64_t until_ns;
	object_id next_of_inode;
	object_id next_of_build_id;
};

struct join {
	const struct symv_capture *recorded;
	const struct symv_capture *with;
	enum symv_evidence evidence; /* of the two belonging together */
	struct file_life *lives;     /* by the capture's object numbers */
	struct map first_of_inode;
	struct map first_of_build_id;
};

void join_destroy(struct join *join)
{
	if (!join)
		return;
	free(join->lives);
	map_release(&join->first_of_inode);
	map_release(&join->first_of_build_id);
	free(join);
}
DEFINE_SCOPED(struct join, join_destroy)

static bool convert_time(const struct join *join, uint64_t time_ns, uint64_t *ret)
{
	enum clock_kind clock = join->recorded->recording->clock;
	*ret = time_ns;
	if (time_ns == TIME_ANY || clock == CLOCK_KIND_UNKNOWN)
		return false;
	return clock == join->with->recording->clock ||
	       timeline_convert_time(join->with->timeline, clock, time_ns, ret);
}

/* In a recording without times, a mapping's time only gives its place in the file. */
static bool convert_mapping_time(const struct join *join, uint64_t time_ns, uint64_t *ret)
{
	return join->recorded->recording->end_ns && convert_time(join, time_ns, ret);
}

/* A capture's manifest is written before kallsyms is read, so there the kernel's object has the address. */
static uint64_t text_address(const struct symv_capture *capture)
{
	uint64_t address = capture->recording->kernel_text_address;
	bool is_capture = capture->recording->format == RECORDING_CAPTURE;
	for (size_t i = 1; !address && is_capture && i < capture->object_count; i++) {
		const struct object_info *info = capture->objects[i].info;
		if (info->kind == OBJECT_KERNEL && !info->missed && span_is(span_of_string(info->anchor), "_text"))
			address = info->base;
	}
	return address;
}

static struct boot boot_of(const struct symv_capture *capture)
{
	return (struct boot){
		.kernel_release = capture->recording->kernel_release,
		.kernel_build_id = capture->recording->kernel_build_id,
		.text_address = text_address(capture),
	};
}

static void format_span(struct buffer *out, uint64_t start_ns, uint64_t end_ns)
{
	format_seconds(out, start_ns, 3);
	buffer_text(out, " to ");
	format_seconds(out, end_ns, 3);
}

static bool compare_times(const struct join *join, struct buffer *difference)
{
	const struct recording *theirs = join->with->recording;
	uint64_t start_ns;
	uint64_t end_ns;
	if (!theirs->end_ns || !convert_time(join, join->recorded->recording->start_ns, &start_ns) ||
	    !convert_time(join, join->recorded->recording->end_ns, &end_ns))
		return false;
	if (difference->size == 0 && (end_ns < theirs->start_ns || start_ns > theirs->end_ns)) {
		buffer_text(difference, "they cover the seconds ");
		format_span(difference, start_ns, end_ns);
		buffer_text(difference, " and ");
		format_span(difference, theirs->start_ns, theirs->end_ns);
	}
	return true;
}

static struct symv_error *check_fit(struct join *join)
{
	const struct recording *ours = join->recorded->recording;
	const struct recording *theirs = join->with->recording;
	struct notices *notices = &join->recorded->store->notices;
	scoped(buffer_release) struct buffer difference = { 0 };
	const struct boot our_boot = boot_of(join->recorded), their_boot = boot_of(join->with);
	bool compared = identity_of_boots(&our_boot, &their_boot, &difference) != IDENTITY_UNKNOWN;
	compared |= compare_times(join, &difference);
	TRY(buffer_check(&difference));
	join->evidence = difference.size ? SYMV_EVIDENCE_FORCED
			 : compared      ? SYMV_EVIDENCE_CAPTURED
					 : SYMV_EVIDENCE_GIVEN;
	if (difference.size && !(join->recorded->opts.flags & SYMV_CAPTURE_FORCE))
		return error_new(
			SYMV_ERROR_MISMATCH,
			"%s and %s do not belong together: %s; use the capture that was taken beside it, or --force",
			ours->name, theirs->name, buffer_string(&difference));
	if (!compared)
		notice_warn(notices,
			    "%s has no kernel release, _text address or time to compare with %s; names from it have "
			    "'given' evidence",
			    ours->name, theirs->name);
	return NULL;
}

static struct symv_error *extend_life(void *context, const struct timeline_extent *extent)
{
	struct file_life *life = &((struct join *)context)->lives[extent->range.object];
	life->from_ns = life->until_ns ? MIN(life->from_ns, extent->from_ns) : extent->from_ns;
	life->until_ns = MAX(life->until_ns, extent->until_ns);
	return NULL;
}

/* Only the start of an ID is hashed, so that one padded with zeros finds its short form. */
static uint64_t build_id_key(struct span build_id)
{
	return hash_bytes(span_head(build_id, 8));
}

static bool chain(struct map *first, uint64_t key, object_id id, object_id *next)
{
	uint64_t previous = map_get(first, key);
	*next = previous == MAP_ABSENT ? OBJECT_NONE : (object_id)previous;
	return map_put(first, key, id);
}

static struct symv_error *index_files(struct join *join)
{
	const struct symv_capture *with = join->with;
	join->lives = calloc(with->object_count, sizeof(*join->lives));
	if (!join->lives)
		return error_no_memory();
	for (object_id id = 1; id < with->object_count; id++) {
		const struct object_info *info = with->objects[id].info;
		struct file_life *life = &join->lives[id];
		if (info->missed || (info->kind != OBJECT_ELF && info->kind != OBJECT_VDSO))
			continue;
		if ((info->key.inode && !chain(&join->first_of_inode, info->key.inode, id, &life->next_of_inode)) ||
		    (info->build_id.size &&
		     !chain(&join->first_of_build_id, build_id_key(info->build_id), id, &life->next_of_build_id)))
			return error_no_memory();
	}
	return timeline_visit_user(with->timeline, PID_ANY, TIME_ANY, extend_life, join);
}

struct symv_error *join_create(const struct symv_capture *recorded, const struct symv_capture *with, struct join **ret)
{
	scoped(join_destroy_scoped) struct join *join = calloc(1, sizeof(*join));
	if (!join)
		return error_no_memory();
	join->recorded = recorded;
	join->with = with;
	TRY(check_fit(join));
	TRY(index_files(join));
	*ret = take_ptr(join);
	return NULL;
}

struct placement locate_in_timeline(const struct symv_capture *capture, const struct frame_query *query)
{
	const struct timeline *timeline = capture->timeline;
	if (query->kernel)
		return (struct placement){ capture, timeline_locate_kernel(timeline, query->time_ns, query->address) };
	if (query->time_ns == TIME_ANY && query->pid != PID_ANY)
		return (struct placement){ capture,
					   timeline_locate_user(timeline, query->pid, TIME_ANY, query->address) };
	uint64_t until_ns;
	const struct address_space *space = timeline_space(timeline, query->pid, query->time_ns, &until_ns);
	struct timeline_hit hit = timeline_locate_in(timeline, space, query->time_ns, query->address);
	hit.until_ns = MIN(hit.until_ns, until_ns);
	return (struct placement){ capture, hit };
}

void limit_to_recording(const struct recording *recording, uint64_t time_ns, struct timeline_hit *hit)
{
	if (!recording->end_ns || time_ns == TIME_ANY ||
	    (hit->mapping && (hit->mapping->range.flags & MAPPING_PERMANENT)))
		return;
	if (time_ns >= recording->start_ns && time_ns <= recording->end_ns) {
		hit->until_ns = MIN(hit->until_ns - 1, recording->end_ns) + 1;
		return;
	}
	uint64_t until_ns = time_ns < recording->start_ns ? recording->start_ns : TIME_FOREVER;
	*hit = (struct timeline_hit){ .reason = SYMV_REASON_OUTSIDE_CAPTURE, .until_ns = until_ns };
}

/* Another tool's sample does not prove that the process still ran: an unfollowed one may have taken its pid. */
static void limit_to_life(const struct timeline *timeline, const struct frame_query *query, struct timeline_hit *hit)
{
	uint64_t next_ns;
	const struct address_space *space = timeline_space(timeline, query->pid, query->time_ns, &next_ns);
	if (!space)
		return;
	if (query->time_ns < timeline_space_end(space))
		hit->until_ns = MIN(hit->until_ns, timeline_space_end(space));
	else
		*hit = (struct timeline_hit){ .reason = SYMV_REASON_NO_PROCESS, .until_ns = next_ns };
}

static struct placement locate_beside(const struct join *join, struct frame_query query)
{
	const struct recording *recording = join->with->recording;
	uint64_t time_ns = query.time_ns;
	/* A snapshot has one state for all times; and without a common clock, only what never changed can answer. */
	bool timed = recording->end_ns && convert_time(join, time_ns, &query.time_ns);
	if (!timed)
		query.time_ns = TIME_ANY;
	struct placement seen = locate_in_timeline(join->with, &query);
	struct timeline_hit *hit = &seen.hit;
	if (timed && !query.kernel)
		limit_to_life(join->with->timeline, &query, hit);
	limit_to_recording(recording, query.time_ns, hit);
	if (!timed && hit->reason == SYMV_REASON_AMBIGUOUS)
		hit->reason = SYMV_REASON_CLOCK_MISMATCH;
	if (!timed && hit->mapping && !(hit->mapping->range.flags & MAPPING_PERMANENT))
		hit->evidence = evidence_weaker(hit->evidence, SYMV_EVIDENCE_SNAPSHOT);
	hit->evidence = evidence_weaker(hit->evidence, join->evidence);
	/* The clocks drift apart, so an answer is kept for only half of the time that it has left. */
	if (timed && hit->until_ns != TIME_FOREVER)
		hit->until_ns = time_ns + (hit->until_ns - query.time_ns) / 2 + 1;
	else
		hit->until_ns = TIME_FOREVER;
	return seen;
}

/* Narrows the search to `candidate`. False if it differs from one that was found before. */
static bool agree(const struct join *join, object_id candidate, object_id *found)
{
	const struct object_info *a = join->with->objects[candidate].info;
	const struct object_info *b = join->with->objects[*found].info;
	if (*found == OBJECT_NONE) {
		*found = candidate;
		return true;
	}
	return identity_of_captured_files(a, b) == IDENTITY_SAME;
}

static object_id first_in_chain(const struct map *first, uint64_t key)
{
	uint64_t id = map_get(first, key);
	return id == MAP_ABSENT ? OBJECT_NONE : (object_id)id;
}

/* The file that the capture saw in this inode at this time. An overwrite keeps the inode, so the time matters. */
static object_id find_by_key(const struct join *join, const struct file_key *key, uint64_t time_ns)
{
	object_id found = OBJECT_NONE;
	for (object_id id = first_in_chain(&join->first_of_inode, key->inode); id; id = join->lives[id].next_of_inode) {
		const struct file_life *life = &join->lives[id];
		if (identity_of_file_keys(key, &join->with->objects[id].info->key) == IDENTITY_SAME &&
		    time_ns >= life->from_ns && time_ns < life->until_ns && !agree(join, id, &found))
			return OBJECT_NONE;
	}
	return found;
}

static object_id find_by_build_id(const struct join *join, struct span build_id)
{
	object_id found = OBJECT_NONE;
	for (object_id id = first_in_chain(&join->first_of_build_id, build_id_key(build_id)); id;
	     id = join->lives[id].next_of_build_id)
		if (build_id_matches(build_id, join->with->objects[id].info->build_id) && !agree(join, id, &found))
			return OBJECT_NONE;
	return found;
}

/* The capture did not follow this process, but it may hold the file that the recording says was mapped. */
static struct placement borrow_file(const struct join *join, struct placement own)
{
	const struct object_info *info = own.capture->objects[own.hit.object].info;
	const struct recording *recording = join->with->recording;
	uint64_t mapped_ns;
	/* What was already mapped when the recording began has no time of its own. */
	bool timed =
		convert_mapping_time(join, MAX(own.hit.mapping->time_ns, own.capture->recording->start_ns), &mapped_ns);
	object_id found = OBJECT_NONE;
	if (timed && recording->end_ns && mapped_ns <= recording->end_ns)
		found = find_by_key(join, &info->key, mapped_ns);
	if (!found)
		found = find_by_build_id(join, info->build_id);
	if (!found)
		return own;
	own.capture = join->with;
	own.hit.object = found;
	own.hit.offset.value -= join->with->objects[found].info->embedded_at.value;
	own.hit.reason = SYMV_REASON_NONE;
	own.hit.evidence = evidence_weaker(own.hit.evidence, join->evidence);
	return own;
}

static bool is_sure(const struct timeline_hit *hit)
{
	return hit->reason == SYMV_REASON_NONE && hit->evidence != SYMV_EVIDENCE_SNAPSHOT;
}

/* A snapshot shows a BPF program at one instant, so it can only be the second witness of what a perf.data says. */
static bool is_lone_snapshot(const struct join *join, struct placement own, struct placement beside)
{
	const struct object_info *ours = own.capture->objects[own.hit.object].info;
	const struct object_info *theirs = beside.capture->objects[beside.hit.object].info;
	const struct recording *recorded = own.capture->recording, *snapshot = beside.capture->recording;
	if (!snapshot->is_snapshot || theirs->kind != OBJECT_BPF || recorded->format != RECORDING_PERF_DATA ||
	    (own.capture->opts.flags & SYMV_CAPTURE_FORCE))
		return false;
	uint64_t end_ns;
	return !span_equal(span_of_string(ours->name), span_of_string(theirs->name)) ||
	       !convert_time(join, recorded->end_ns, &end_ns) || snapshot->start_ns < end_ns;
}

static struct placement choose_kernel(const struct join *join, struct placement own, struct placement beside)
{
	enum symv_reason reason = beside.hit.reason;
	if (is_sure(&beside.hit))
		return beside;
	/* The capture knows of a change here. Only the recording's own word on that same code can beat it. */
	bool doubted = reason == SYMV_REASON_EVENTS_LOST || reason == SYMV_REASON_NO_OBJECT ||
		       reason == SYMV_REASON_CLOCK_MISMATCH || reason == SYMV_REASON_AMBIGUOUS;
	const struct recording *watcher = beside.capture->recording;
	doubted |= reason == SYMV_REASON_UNMAPPED && watcher->end_ns && watcher->has_kernel_maps;
	enum object_kind kind = own.capture->objects[own.hit.object].info->kind;
	if ((is_sure(&own.hit) && kind != OBJECT_MODULE) || is_lone_snapshot(join, own, beside))
		return own;
	return reason == SYMV_REASON_NONE || doubted || !own.hit.mapping ? beside : own;
}

/* Whether the capture's mapping can be a later one, which the recording missed. A listed one has no time. */
static bool may_have_replaced(const struct join *join, struct placement own, struct placement beside)
{
	uint64_t mapped_ns;
	bool timed = convert_mapping_time(join, own.hit.mapping->time_ns, &mapped_ns);
	return !is_sure(&own.hit) && (!timed || beside.hit.mapping->time_ns > mapped_ns);
}

/* One pid can be two processes: in two pid namespaces, in two boots, or since a snapshot was taken. */
static bool confirms(const struct join *join, struct placement own, struct placement beside)
{
	const struct object_info *ours = own.capture->objects[own.hit.object].info;
	const struct object_info *theirs = beside.capture->objects[beside.hit.object].info;
	/* The recording may have missed a change, but then the capture must have watched for it. */
	if (ours->kind != OBJECT_ELF && ours->kind != OBJECT_VDSO && !beside.hit.reason)
		return theirs->kind != OBJECT_ELF || is_sure(&beside.hit);
	bool same_place = own.hit.offset.value == beside.hit.offset.value + theirs->embedded_at.value;
	return is_sure(&beside.hit) && ((same_place && identity_of_mapped_files(ours, theirs) != IDENTITY_DIFFERENT) ||
					may_have_replaced(join, own, beside));
}

static struct placement choose_user(const struct join *join, struct placement own, struct placement beside)
{
	if (!own.hit.mapping)
		return beside.hit.mapping ? beside : own;
	/* The capture looked at the code itself, and saw when each line of a perf map was written. */
	if (beside.hit.reason == SYMV_REASON_CODE_CHANGED ||
	    (timeline_object(join->with->timeline, beside.hit.object)->is_followed &&
	     own.capture->objects[own.hit.object].info->kind != OBJECT_JITDUMP && beside.hit.reason))
		return beside;
	return beside.hit.mapping && confirms(join, own, beside) ? beside : borrow_file(join, own);
}

struct placement join_locate_frame(const struct join *join, const struct frame_query *query, struct placement own)
{
	struct placement beside = locate_beside(join, *query);
	struct placement chosen = query->kernel ? choose_kernel(join, own, beside) : choose_user(join, own, beside);
	chosen.hit.until_ns = MIN(own.hit.until_ns, beside.hit.until_ns);
	return chosen;
}

/* Answers queries on a finished timeline. */
#include "base/containers/search.h"
#include "timeline/internal.h"

#define LINEAGE_LIMIT 64

/* The first gap that lies between the two times. If none does, lowers `*until_ns` to where the next one starts. */
static const struct interval *gap_between(const interval_list *gaps, uint64_t from_ns, uint64_t time_ns,
					  uint64_t *until_ns)
{
	size_t low = partition_point(i, 0, gaps->count, gaps->items[i].last_ns < from_ns);
	if (low == gaps->count)
		return NULL;
	if (gaps->items[low].from_ns <= time_ns)
		return &gaps->items[low];
	*until_ns = MIN(*until_ns, gaps->items[low].from_ns);
	return NULL;
}

void hit_enter_mapping(const struct timeline *timeline, const struct timeline_mapping *mapping, uint64_t address,
		       struct timeline_hit *hit)
{
	const struct object_info *info = &timeline->objects.items[mapping->range.object].info;
	hit->mapping = mapping;
	hit->object = mapping->range.object;
	hit->offset.value = mapping->range.offset.value + (address - mapping->range.start) - info->embedded_at.value;
	hit->evidence = mapping->range.evidence;
	hit->reason = info->missed                       ? info->missed
		      : info->kind == OBJECT_UNDESCRIBED ? SYMV_REASON_NO_OBJECT
							 : SYMV_REASON_NONE;
}

struct lookup {
	const struct gaps *gaps;
	uint64_t address;
	uint64_t time_ns;
	uint64_t watched_from_ns; /* since when "nothing is mapped" would have been seen to change */
	uint64_t until_ns;
};

static struct timeline_hit judge(const struct timeline *timeline, const struct timeline_mapping *mapping,
				 const struct lookup *lookup)
{
	struct timeline_hit hit = { .reason = SYMV_REASON_UNMAPPED, .until_ns = lookup->until_ns };
	bool permanent = mapping && (mapping->range.flags & MAPPING_PERMANENT);
	uint64_t from_ns = mapping ? mapping->time_ns : lookup->watched_from_ns;
	if (!permanent && gap_between(&lookup->gaps->losing, from_ns, lookup->time_ns, &hit.until_ns)) {
		hit.reason = SYMV_REASON_EVENTS_LOST;
		return hit;
	}
	if (!mapping || mapping->unmaps) {
		const struct interval *life =
			gap_between(&lookup->gaps->unplaced, lookup->time_ns, lookup->time_ns, &hit.until_ns);
		if (life) {
			hit.reason = SYMV_REASON_NO_OBJECT;
			hit.until_ns = MIN(hit.until_ns - 1, life->last_ns) + 1;
		}
		return hit;
	}
	hit_enter_mapping(timeline, mapping, lookup->address, &hit);
	if (!permanent && gap_between(&lookup->gaps->weakening, from_ns, lookup->time_ns, &hit.until_ns))
		hit.evidence = evidence_weaker(hit.evidence, SYMV_EVIDENCE_SNAPSHOT);
	return hit;
}

const struct timeline_mapping *space_find(const struct address_space *space, uint64_t address, uint64_t time_ns,
					  uint64_t *until_ns)
{
	const struct timeline_mapping *mapping = mapping_set_find(&space->mappings, address, time_ns, until_ns);
	/* What a parent maps after the fork changes nothing here. */
	for (uint64_t ignored = TIME_FOREVER; !mapping && space->parent; space = space->parent)
		mapping = mapping_set_find(&space->parent->mappings, address, space->forked_ns, &ignored);
	return mapping;
}

const struct address_space *timeline_space(const struct timeline *timeline, uint32_t pid, uint64_t time_ns,
					   uint64_t *ret_until_ns)
{
	*ret_until_ns = TIME_FOREVER;
	return history_at(&timeline->space_of_pid, pid, time_ns, ret_until_ns);
}

uint64_t timeline_exec_time(const struct address_space *space)
{
	return space && space->from_exec ? space->from_ns : 0;
}

const struct jit_runtime *timeline_jit_runtime(const struct timeline *timeline, uint32_t pid, uint64_t time_ns)
{
	uint64_t until_ns;
	const struct address_space *space = timeline_space(timeline, pid, time_ns, &until_ns);
	return space ? space->runtime : NULL;
}

uint64_t timeline_space_end(const struct address_space *space)
{
	/* A thread still runs at the instant of its exit record. */
	return MIN(space->exit_ns + (space->exit_ns != TIME_FOREVER), space->until_ns);
}

/* JIT code is in anonymous memory, or in a memfd that holds no ELF file. */
static bool may_be_jit_code(const struct timeline *timeline, const struct timeline_hit *hit)
{
	const struct object_info *info = &timeline->objects.items[hit->object].info;
	if (hit->reason)
		return hit->reason == SYMV_REASON_UNSUPPORTED || hit->reason == SYMV_REASON_NO_OBJECT;
	return !info->build_id.size && !info->segment_count && span_starts_with(span_of_string(info->name), "/memfd:");
}

struct timeline_hit timeline_locate_in(const struct timeline *timeline, const struct address_space *space,
				       uint64_t time_ns, uint64_t address)
{
	struct lookup lookup = { &timeline->process_gaps, address, time_ns, space ? space->from_ns : 0, TIME_FOREVER };
	const struct timeline_mapping *mapping = space ? space_find(space, address, time_ns, &lookup.until_ns) : NULL;
	struct timeline_hit hit = judge(timeline, mapping, &lookup);
	if (!space && hit.reason == SYMV_REASON_UNMAPPED)
		hit.reason = SYMV_REASON_NO_PROCESS;

	if (hit.mapping && space && (space->jit || space->jit_parent) && may_be_jit_code(timeline, &hit))
		jit_locate(timeline, space, time_ns, address, &hit);
	return hit;
}

static struct timeline_hit locate_kernel_at(const struct timeline *timeline, uint64_t time_ns, uint64_t address)
{
	struct lookup lookup = { &timeline->kernel_gaps, address, time_ns, 0, TIME_FOREVER };
	const struct timeline_mapping *alias = mapping_set_find(&timeline->aliases, address, time_ns, &lookup.until_ns);
	if (alias)
		lookup.address = alias->range.offset.value + (address - alias->range.start);
	const struct timeline_mapping *mapping =
		mapping_set_find(&timeline->kernel, lookup.address, time_ns, &lookup.until_ns);
	return judge(timeline, mapping, &lookup);
}

static bool same_code(const struct timeline *timeline, const struct timeline_hit *a, const struct timeline_hit *b)
{
	const struct digest *digest = &timeline->objects.items[a->object].info.content_digest;
	bool same_object =
		a->object == b->object ||
		(digest_known(digest) && digest_equal(digest, &timeline->objects.items[b->object].info.content_digest));
	return same_object && (a->object == OBJECT_NONE || a->offset.value == b->offset.value);
}

/* Folds one more candidate into the answer. Times and processes where nothing was mapped are no candidates. */
static void consider(const struct timeline *timeline, struct timeline_hit candidate, struct timeline_hit *answer)
{
	if (answer->reason == SYMV_REASON_AMBIGUOUS || answer->reason == SYMV_REASON_EVENTS_LOST)
		return;
	if (candidate.reason == SYMV_REASON_EVENTS_LOST || !answer->mapping)
		*answer = candidate;
	else if (candidate.mapping && !same_code(timeline, answer, &candidate))
		*answer = (struct timeline_hit){ .reason = SYMV_REASON_AMBIGUOUS };
	else if (candidate.mapping)
		answer->evidence = evidence_weaker(answer->evidence, candidate.evidence);
}

/* Anonymous memory that a JIT has yet to fill holds no code, so it is no candidate. */
static bool awaits_jit_code(const struct timeline *timeline, const struct address_space *space,
			    const struct timeline_hit *hit, uint64_t address)
{
	if (!hit->mapping || hit->object != OBJECT_NONE || !space->jit)
		return false;
	object_id next = timeline_locate_in(timeline, space, hit->until_ns, address).object;
	return timeline->objects.items[next].info.kind == OBJECT_JITDUMP;
}

static void consider_space(const struct timeline *timeline, const struct address_space *space, uint64_t time_ns,
			   uint64_t address, struct timeline_hit *answer)
{
	uint64_t end_ns = timeline_space_end(space);
	if (time_ns != TIME_ANY) {
		if (time_ns >= space->from_ns && time_ns < end_ns)
			consider(timeline, timeline_locate_in(timeline, space, time_ns, address), answer);
		return;
	}
	for (uint64_t at = space->from_ns; at < end_ns && answer->reason != SYMV_REASON_AMBIGUOUS;) {
		struct timeline_hit hit = timeline_locate_in(timeline, space, at, address);
		at = hit.until_ns;
		if (at >= end_ns || !awaits_jit_code(timeline, space, &hit, address))
			consider(timeline, hit, answer);
	}
}

/* A process, and those that it may have inherited mappings from. */
struct lineage {
	uint32_t pids[LINEAGE_LIMIT];
	size_t count;
};

static bool add_ancestor(struct lineage *lineage, uint32_t pid)
{
	for (size_t i = 0; i < lineage->count; i++)
		if (lineage->pids[i] == pid)
			return true;
	if (lineage->count == LINEAGE_LIMIT)
		return false;
	lineage->pids[lineage->count++] = pid;
	return true;
}

static void consider_all_times(const struct timeline *timeline, uint32_t pid, uint64_t address,
			       struct timeline_hit *answer)
{
	struct lineage lineage = { { pid }, 1 };
	for (size_t i = 0; i < lineage.count; i++) {
		for (uint64_t at = 0; at != TIME_FOREVER;) {
			const struct address_space *space = timeline_space(timeline, lineage.pids[i], at, &at);
			if (!space)
				continue;
			consider_space(timeline, space, TIME_ANY, address, answer);
			if (space->untimed_parent && !add_ancestor(&lineage, space->untimed_parent))
				*answer = (struct timeline_hit){ .reason = SYMV_REASON_AMBIGUOUS };
		}
	}
}

struct timeline_hit timeline_locate_user(const struct timeline *timeline, uint32_t pid, uint64_t time_ns,
					 uint64_t address)
{
	struct timeline_hit answer = { .reason = SYMV_REASON_NO_PROCESS };
	if (pid == PID_ANY) {
		for (size_t i = 0; i < timeline->spaces.count && answer.reason != SYMV_REASON_AMBIGUOUS; i++)
			consider_space(timeline, timeline->spaces.items[i], time_ns, address, &answer);
	} else if (time_ns == TIME_ANY) {
		consider_all_times(timeline, pid, address, &answer);
	} else {
		uint64_t until_ns;
		const struct address_space *space = timeline_space(timeline, pid, time_ns, &until_ns);
		if (space)
			consider_space(timeline, space, time_ns, address, &answer);
	}
	answer.until_ns = time_ns + 1;
	return answer;
}

bool timeline_command_maps(const struct timeline *timeline, struct span name, uint64_t address, object_id object)
{
	for (size_t i = 0; i < timeline->spaces.count; i++) {
		const struct address_space *space = timeline->spaces.items[i];
		uint64_t until_ns = TIME_FOREVER;
		const char *comm = history_at(&timeline->comm_of_tid, space->pid, space->from_ns, &until_ns);
		if (!comm || !span_is(name, comm))
			continue;
		struct timeline_hit hit = { .reason = SYMV_REASON_NO_PROCESS };
		consider_space(timeline, space, TIME_ANY, address, &hit);
		if (hit.mapping && hit.object == object)
			return true;
	}
	return false;
}

struct timeline_hit timeline_locate_kernel(const struct timeline *timeline, uint64_t time_ns, uint64_t address)
{
	if (time_ns != TIME_ANY)
		return locate_kernel_at(timeline, time_ns, address);
	struct timeline_hit answer = { .reason = SYMV_REASON_UNMAPPED };
	for (uint64_t at = 0; at != TIME_FOREVER && answer.reason != SYMV_REASON_AMBIGUOUS;) {
		struct timeline_hit hit = locate_kernel_at(timeline, at, address);
		/* Before the kernel's text is first described, no gap says anything about it. */
		if (hit.mapping && (hit.mapping->range.flags & MAPPING_PERMANENT) && !answer.mapping)
			answer = hit;
		consider(timeline, hit, &answer);
		at = hit.until_ns;
	}
	answer.until_ns = time_ns + 1;
	return answer;
}

struct timeline_thread timeline_thread(const struct timeline *timeline, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
	struct timeline_thread thread = { .until_ns = time_ns == TIME_ANY ? time_ns + 1 : TIME_FOREVER };
	if (time_ns == TIME_ANY)
		time_ns = TIME_FOREVER;
	thread.comm = history_at(&timeline->comm_of_tid, tid, time_ns, &thread.until_ns);
	if (!thread.comm)
		thread.comm = history_at(&timeline->comm_of_tid, pid, time_ns, &thread.until_ns);
	const struct container *container = history_at(&timeline->container_of_pid, pid, time_ns, &thread.until_ns);
	if (container) {
		thread.cgroup = container->cgroup;
		thread.inner_pid = container->inner_pid;
	}
	return thread;
}

bool timeline_convert_time(const struct timeline *timeline, enum clock_kind clock, uint64_t reading_ns, uint64_t *ret)
{
	const struct clock_reading *readings = timeline->clocks[clock].items;
	size_t count = timeline->clocks[clock].count;
	if (count == 0)
		return false;
	size_t next = partition_point(i, 0, count, readings[i].reading_ns <= reading_ns);
	const struct clock_reading *before = &readings[next ? next - 1 : 0];
	*ret = before->time_ns + (reading_ns - before->reading_ns);
	/* Clocks drift, so between two comparisons move along the line that joins them. */
	if (next > 0 && next < count && readings[next].reading_ns > reading_ns && reading_ns >= before->reading_ns) {
		double share = (double)(reading_ns - before->reading_ns) /
			       (double)(readings[next].reading_ns - before->reading_ns);
		uint64_t elapsed_ns = MIN(readings[next].time_ns - before->time_ns, (uint64_t)INT64_MAX);
		*ret = before->time_ns + (uint64_t)(share * (double)elapsed_ns);
	}
	return true;
}

/* Plays the events in time order, into address spaces, thread names, the kernel's mappings and gaps. */
#include "base/containers/sort.h"
#include "timeline/internal.h"

struct replay {
	struct timeline *timeline;
	struct map space_of_live_tid; /* to the space whose live_threads counts it */
	struct map jit_history_of_object;
	struct map alias_starts;
};

static struct address_space *current_space(const struct replay *replay, uint32_t pid)
{
	return (struct address_space *)history_latest(&replay->timeline->space_of_pid, pid);
}

static struct address_space *start_space(struct replay *replay, const struct event *event)
{
	struct timeline *timeline = replay->timeline;
	struct address_space *previous = current_space(replay, event->pid);
	struct address_space *space = arena_alloc(&timeline->arena, sizeof(*space));
	if (!space)
		return NULL;
	*space = (struct address_space){
		.pid = event->pid,
		.from_ns = event->time_ns,
		.exit_ns = TIME_FOREVER,
		.until_ns = TIME_FOREVER,
	};
	if (previous)
		previous->until_ns = event->time_ns;
	bool added = array_append(&timeline->spaces, space) &&
		     history_add(&timeline->space_of_pid, event->pid, event->time_ns, space);
	return added ? space : NULL;
}

/* A recording can first mention a process in the middle of its life. */
static struct address_space *space_for(struct replay *replay, const struct event *event)
{
	struct address_space *space = current_space(replay, event->pid);
	return space ? space : start_space(replay, event);
}

static bool add_thread(struct replay *replay, struct address_space *space, const struct event *event, const char *comm)
{
	if (!space || (comm && !history_add(&replay->timeline->comm_of_tid, event->tid, event->time_ns, comm)))
		return false;
	if (map_get(&replay->space_of_live_tid, event->tid) == (uintptr_t)space)
		return true;
	space->live_threads++;
	space->exit_ns = TIME_FOREVER;
	return map_put(&replay->space_of_live_tid, event->tid, (uintptr_t)space);
}

static void end_thread(struct replay *replay, const struct event *event)
{
	struct address_space *space = current_space(replay, event->pid);
	if (!space || map_get(&replay->space_of_live_tid, event->tid) != (uintptr_t)space)
		return;
	map_remove(&replay->space_of_live_tid, event->tid);
	if (--space->live_threads == 0)
		space->exit_ns = event->time_ns;
}

static bool set_container(struct timeline *timeline, const struct event *event, struct container container)
{
	const struct container *copy = arena_copy(&timeline->arena, &container, sizeof(container));
	return copy && history_add(&timeline->container_of_pid, event->pid, event->time_ns, copy);
}

static void inherit_mappings(struct address_space *child, const struct address_space *parent)
{
	/* Passing over a parent that mapped nothing itself keeps a long chain of forks cheap to search. */
	bool pass_over = parent->mappings.mappings.count == 0;
	child->parent = pass_over ? parent->parent : parent;
	child->forked_ns = pass_over ? parent->forked_ns : child->from_ns;
}

static bool fork_process(struct replay *replay, const struct event *event)
{
	struct timeline *timeline = replay->timeline;
	const struct address_space *parent = current_space(replay, event->parent.pid);
	const struct container *container = history_latest(&timeline->container_of_pid, event->parent.pid);
	struct address_space *space = start_space(replay, event);
	if (!space)
		return false;
	if (parent && parent->exit_ns >= event->time_ns) {
		inherit_mappings(space, parent);
		space->runtime = parent->runtime;
		space->jit_parent = parent;
		space->jit_forked_ns = event->time_ns;
	}
	if (event->parent.at_unknown_time)
		space->untimed_parent = event->parent.pid;
	if (!container && !history_latest(&timeline->container_of_pid, event->pid))
		return true;
	return set_container(timeline, event, (struct container){ container ? container->cgroup : NULL });
}

static bool fork_thread(struct replay *replay, const struct event *event)
{
	struct history *comms = &replay->timeline->comm_of_tid;
	if (event->pid == event->tid && !fork_process(replay, event))
		return false;
	/* Added even if unknown, so that a reused tid does not keep its last owner's name. */
	return history_add(comms, event->tid, event->time_ns, history_latest(comms, event->parent.tid)) &&
	       add_thread(replay, space_for(replay, event), event, NULL);
}

static bool exec(struct replay *replay, const struct event *event)
{
	struct address_space *space = start_space(replay, event);
	if (space)
		space->from_exec = true;
	return add_thread(replay, space, event, event->comm);
}

static bool scan(struct replay *replay, const struct event *event)
{
	const struct address_space *before = current_space(replay, event->pid);
	struct address_space *space = start_space(replay, event);
	if (space && before && before->exit_ns == TIME_FOREVER)
		space->before_scan = (struct address_space *)before;
	return space != NULL;
}

static bool map(struct replay *replay, const struct event *event)
{
	struct address_space *space = space_for(replay, event);
	if (!space)
		return false;
	/* A thread that the recording never announced has outlived the known ones. */
	space->exit_ns = TIME_FOREVER;
	if (!space->runtime)
		space->runtime = jit_runtime_of_file(replay->timeline->objects.items[event->mapping.object].info.name);
	return mapping_set_add(&space->mappings, &(struct timeline_mapping){ event->mapping, event->time_ns });
}

/* NULL without memory. */
static struct jit_history *jit_history_for(struct replay *replay, const struct event *event)
{
	struct timeline *timeline = replay->timeline;
	struct address_space *space = space_for(replay, event);
	while (space && space->before_scan)
		space = space->before_scan;
	if (!space || space->jit)
		return space ? space->jit : NULL;
	space->jit = arena_array(&timeline->arena, 1, sizeof(*space->jit));
	return space->jit && array_append(&timeline->jit_histories, space->jit) ? space->jit : NULL;
}

static bool map_jit(struct replay *replay, const struct event *event)
{
	struct jit_history *history = jit_history_for(replay, event);
	if (!history || !map_put(&replay->jit_history_of_object, event->mapping.object, (uintptr_t)history))
		return false;
	return replay->timeline->objects.items[event->mapping.object].info.kind == OBJECT_JITDUMP ||
	       mapping_set_add(&history->files, &(struct timeline_mapping){ event->mapping });
}

static struct jit_history *jit_history_of(const struct replay *replay, object_id object)
{
	uint64_t history = map_get(&replay->jit_history_of_object, object);
	return history == MAP_ABSENT ? NULL : (struct jit_history *)(uintptr_t)history;
}

/* It goes by its object, since the last lines are read when the pid may be another program's. */
static bool add_jit_line(struct replay *replay, const struct event *event)
{
	struct jit_history *history = jit_history_of(replay, event->jit.object);
	return !history || jit_history_add_line(history, replay->timeline, event);
}

static bool add_jit_change(struct replay *replay, const struct event *event)
{
	struct jit_history *history = jit_history_for(replay, event);
	return history && jit_history_add_change(history, event);
}

/* Ancestors come first, so theirs are settled. */
static void link_jit_history(struct address_space *space)
{
	const struct address_space *before = space->before_scan, *parent = space->jit_parent;
	if (before)
		space->jit = before->jit;
	const struct address_space *model = before ?: parent && !parent->jit ? parent : space;
	space->jit_parent = model->jit_parent;
	space->jit_forked_ns = model->jit_forked_ns;
}

static bool add_jit_code(const struct replay *replay)
{
	const struct timeline *timeline = replay->timeline;
	for (size_t i = 0; i < timeline->jit_code.count; i++) {
		const struct timeline_mapping *code = &timeline->jit_code.items[i];
		struct jit_history *history = jit_history_of(replay, code->range.object);
		if (history && !mapping_set_add(&history->files, code))
			return false;
	}
	for (size_t i = 0; i < timeline->spaces.count; i++)
		link_jit_history(timeline->spaces.items[i]);
	return true;
}

static bool add_alias(struct replay *replay, const struct event *event)
{
	if (map_get(&replay->alias_starts, event->alias.start) != MAP_ABSENT)
		return true;
	struct timeline_mapping alias = { { event->alias.start, event->alias.size, { event->alias.target } } };
	return map_put(&replay->alias_starts, event->alias.start, 0) &&
	       mapping_set_add(&replay->timeline->aliases, &alias);
}

static bool add_interval(interval_list *list, const struct event *event)
{
	struct interval gap = { event->time_ns, MAX(event->gap.end_ns, event->time_ns) };
	struct interval *last = list->count ? &list->items[list->count - 1] : NULL;
	if (!last || gap.from_ns > last->last_ns)
		return array_append(list, gap);
	last->last_ns = MAX(last->last_ns, gap.last_ns);
	return true;
}

static bool add_taint(struct gaps *gaps, const struct event *event)
{
	return add_interval(event->gap.weakens_only ? &gaps->weakening : &gaps->losing, event);
}

static bool add_gap(struct timeline *timeline, const struct event *event)
{
	if (event->gap.scope & GAP_SAMPLES)
		timeline->lost_samples += event->gap.lost_count;
	if ((event->gap.scope & GAP_UNPLACED) && !add_interval(&timeline->kernel_gaps.unplaced, event))
		return false;
	return (!(event->gap.scope & GAP_PROCESSES) || add_taint(&timeline->process_gaps, event)) &&
	       (!(event->gap.scope & GAP_KERNEL) || add_taint(&timeline->kernel_gaps, event));
}

static bool apply(struct replay *replay, const struct event *event)
{
	struct timeline *timeline = replay->timeline;
	switch (event->kind) {
	case EVENT_SCAN:
		return scan(replay, event);
	case EVENT_THREAD:
		return add_thread(replay, space_for(replay, event), event, event->comm);
	case EVENT_FORK:
		return fork_thread(replay, event);
	case EVENT_EXEC:
		return exec(replay, event);
	case EVENT_EXIT:
		end_thread(replay, event);
		return true;
	case EVENT_CONTAINER:
		return set_container(timeline, event,
				     (struct container){ event->container.cgroup, event->container.inner_pid });
	case EVENT_MAP:
		return map(replay, event);
	case EVENT_JIT_MAP:
		return map_jit(replay, event);
	case EVENT_JIT_LINE:
		return add_jit_line(replay, event);
	case EVENT_JIT_CHANGE:
		return add_jit_change(replay, event);
	case EVENT_KERNEL_MAP:
	case EVENT_KERNEL_UNMAP:
		return mapping_set_add(&timeline->kernel,
				       &(struct timeline_mapping){ event->mapping, event->time_ns,
								   event->kind == EVENT_KERNEL_UNMAP });
	case EVENT_KERNEL_ALIAS:
		return add_alias(replay, event);
	case EVENT_GAP:
		return add_gap(timeline, event);
	case EVENT_CLOCK:
		return (size_t)event->clock.kind >= CLOCK_KIND_COUNT ||
		       array_append(&timeline->clocks[event->clock.kind],
				    (struct clock_reading){ event->clock.reading_ns, event->time_ns });
	default:
		return true;
	}
}

static bool apply_in_order(struct replay *replay)
{
	const struct event *events = replay->timeline->pending.items;
	size_t count = replay->timeline->pending.count;
	auto_free struct keyed *order = calloc(count + 1, sizeof(*order));
	if (!order)
		return false;
	for (size_t i = 0; i < count; i++)
		order[i] = (struct keyed){ events[i].time_ns, i };
	if (!sort_keyed(order, count))
		return false;
	for (size_t i = 0; i < count; i++)
		if (!apply(replay, &events[order[i].value]))
			return false;
	return true;
}

static bool seal(struct timeline *timeline)
{
	struct arena *arena = &timeline->arena;
	for (size_t i = 0; i < timeline->spaces.count; i++)
		if (!mapping_set_seal(&timeline->spaces.items[i]->mappings, arena))
			return false;
	for (size_t i = 0; i < timeline->jit_histories.count; i++)
		if (!jit_history_seal(timeline->jit_histories.items[i], arena))
			return false;
	return mapping_set_seal(&timeline->kernel, arena) && mapping_set_seal(&timeline->aliases, arena) &&
	       history_seal(&timeline->space_of_pid) && history_seal(&timeline->comm_of_tid) &&
	       history_seal(&timeline->container_of_pid);
}

bool timeline_replay(struct timeline *timeline)
{
	struct replay replay = { .timeline = timeline };
	bool done = apply_in_order(&replay) && add_jit_code(&replay) && seal(timeline);
	map_release(&replay.space_of_live_tid);
	map_release(&replay.jit_history_of_object);
	map_release(&replay.alias_starts);
	return done;
}

#include "record/processes/change.h"

#include "base/time.h"

void change_list_append(struct change_list *list, struct change *change)
{
	change->next = NULL;
	change_list_insert(list, list->last, &(struct change_list){ change, change });
}

void change_list_insert(struct change_list *list, struct change *position, struct change_list *other)
{
	if (!other->first)
		return;
	struct change **link = position ? &position->next : &list->first;
	other->last->next = *link;
	*link = other->first;
	if (position == list->last)
		list->last = other->last;
	*other = (struct change_list){ 0 };
}

void change_list_insert_by_time(struct change_list *list, struct change *change)
{
	struct change *position = NULL;
	for (struct change *other = list->first; other; other = other->next)
		if (other->event.time_ns <= change->event.time_ns)
			position = other;
	change_list_insert(list, position, &(struct change_list){ change, change });
}

struct change *change_list_pop(struct change_list *list)
{
	struct change *first = list->first;
	if (first)
		list->first = first->next;
	if (!list->first)
		list->last = NULL;
	return first;
}

void change_list_release(struct change_list *list)
{
	for (struct change *change; (change = change_list_pop(list));)
		change_unref(change);
}

static struct change *allocate(const struct event *event, struct span text)
{
	struct change *change = calloc(1, sizeof(*change) + text.size + 1);
	if (!change)
		return NULL;
	change->event = *event;
	change->jitdump = LIVE_FILE_NONE;
	change->references = 1;
	if (text.size)
		memcpy(change->text, text.data, text.size);
	return change;
}

struct change *change_create(const struct event *event)
{
	bool has_comm = event->kind == EVENT_THREAD || event->kind == EVENT_EXEC;
	struct change *change = allocate(event, span_of_string(has_comm ? event->comm : NULL));
	if (change && has_comm)
		change->event.comm = change->text;
	return change;
}

struct change *change_create_mapping(uint32_t pid, uint32_t tid, uint64_t time_ns, const struct live_mapping *mapping,
				     struct span path)
{
	struct event_mapping range = {
		mapping->start, mapping->size, { mapping->offset }, .evidence = SYMV_EVIDENCE_CAPTURED
	};
	struct change *change = allocate(&(struct event){ EVENT_MAP, pid, tid, time_ns, .mapping = range }, path);
	if (!change)
		return NULL;
	change->mapping = *mapping;
	change->mapped_ns = time_ns;
	change->mapping.path = change->text;
	if (live_mapping_kind(&change->mapping) == LIVE_MAPPING_VDSO)
		change->event.mapping.offset.value = 0;
	return change;
}

struct change *change_copy(const struct change *change)
{
	const struct event *event = &change->event;
	struct change *copy = event->kind != EVENT_MAP
				      ? change_create(event)
				      : change_create_mapping(event->pid, event->tid, event->time_ns, &change->mapping,
							      span_of_string(change->text));
	if (copy) {
		copy->parent_pid = change->parent_pid;
		copy->is_from_ring = change->is_from_ring;
	}
	return copy;
}

void change_unref(struct change *change)
{
	if (--change->references)
		return;
	live_file_release(&change->jitdump);
	buffer_release(&change->container.cgroup);
	free(change);
}

static void fetch_file(struct change *change)
{
	const struct live_procfs *procfs = &change->fetcher->procfs;
	auto_close int process = live_process_open(procfs, change->event.pid);
	auto_close int parent = process < 0 && change->parent_pid ? live_process_open(procfs, change->parent_pid) : -1;
	struct live_file_search search = { &change->mapping, change->mapped_ns, process, parent };
	if (live_mapping_kind(&change->mapping) != LIVE_MAPPING_JITDUMP) {
		change->file = file_table_find(change->fetcher->files, &search);
		return;
	}
	search.mapped_ns = 0; /* it is written to all the time */
	auto_error struct symv_error *miss = live_file_find(&search, &change->jitdump);
	if (miss)
		change->file = file_table_miss(change->fetcher->files, &change->mapping, symv_error_message(miss));
}

static void fetch_surroundings(struct change *change)
{
	const struct live_procfs *procfs = &change->fetcher->procfs;
	auto_close int process = live_task_open(procfs, change->event.pid);
	if (change->event.kind == EVENT_FORK)
		change->shares_memory = live_shares_memory(process, change->event.pid, change->event.parent.tid);
	struct live_status status;
	if (process < 0 || !live_read_status(procfs, process, &status))
		return;
	change->container.inner_pid = status.inner_pid;
	if (change->event.kind == EVENT_EXEC || change->event.kind == EVENT_FORK)
		change->perf_map = perf_map_mark_now(process, status.inner_pid ?: change->event.pid);
	live_read_cgroup(process, &change->container.cgroup);
}

static void run_fetch(struct job *job)
{
	struct change *change = container_of(job, struct change, job);
	if (change->event.kind == EVENT_MAP)
		fetch_file(change);
	else
		fetch_surroundings(change);
	change->fetched = true;
	change_unref(change);
}

static bool needs_fetching(const struct change *change)
{
	const struct event *event = &change->event;
	if (event->kind == EVENT_MAP)
		return live_mapping_kind(&change->mapping) != LIVE_MAPPING_ANONYMOUS;
	/* A runtime moves a process into its container between the fork and the exec. */
	return event->kind == EVENT_SCAN || event->kind == EVENT_EXEC || event->kind == EVENT_CONTAINER ||
	       (event->kind == EVENT_FORK && event->pid == event->tid);
}

void change_fetch(struct change *change, struct fetcher *fetcher)
{
	/* Waking another thread would cost more than this. */
	if (change->event.kind == EVENT_MAP)
		change->file = file_table_recall(fetcher->files, &change->mapping, change->mapped_ns);
	if (change->file || !needs_fetching(change)) {
		change->fetched = true;
		return;
	}
	change->fetcher = fetcher;
	change->submitted_ns = monotonic_ns();
	change->job.run = run_fetch;
	change->references++;
	pool_submit(&fetcher->pool, &change->job);
}

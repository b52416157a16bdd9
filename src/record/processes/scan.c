#include "record/processes/scan.h"

#include "base/containers/map.h"
#include "base/time.h"

struct reading {
	struct change_list list;
	struct fetcher *fetcher;
	uint32_t pid;
	uint64_t time_ns;
};

void scan_release(struct scan *scan)
{
	for (size_t i = 0; i < scan->processes.count; i++)
		change_list_release(&scan->processes.items[i].changes);
	free(scan->processes.items);
	*scan = (struct scan){ 0 };
}

static struct symv_error *add(struct reading *reading, struct change *change)
{
	if (!change)
		return error_no_memory();
	change_fetch(change, reading->fetcher);
	change_list_append(&reading->list, change);
	return NULL;
}

static struct symv_error *add_thread(void *context, uint32_t tid, const char *comm)
{
	struct reading *reading = context;
	return add(reading,
		   change_create(&(struct event){ EVENT_THREAD, reading->pid, tid, reading->time_ns, .comm = comm }));
}

static struct symv_error *add_mapping(void *context, const struct live_mapping *mapping)
{
	struct reading *reading = context;
	return add(reading, change_create_mapping(reading->pid, reading->pid, reading->time_ns, mapping,
						  span_of_string(mapping->path)));
}

static struct symv_error *read_process(struct reading *reading, int process)
{
	TRY(add(reading, change_create(&(struct event){ EVENT_SCAN, reading->pid, reading->pid, reading->time_ns })));
	TRY(live_visit_mappings(process, add_mapping, reading));
	return live_visit_threads(&reading->fetcher->procfs, process, add_thread, reading);
}

struct symv_error *scan_add_process(struct scan *scan, struct fetcher *fetcher, uint32_t pid, uint64_t from_ns)
{
	auto_close int process = live_process_open(&fetcher->procfs, pid);
	if (process < 0)
		return error_os(-process, "process %u", pid);
	struct reading reading = { .fetcher = fetcher, .pid = pid, .time_ns = from_ns };
	struct symv_error *err = read_process(&reading, process);
	if (!err && !array_append(&scan->processes, (struct scanned_process){ reading.list, from_ns, monotonic_ns() }))
		err = error_no_memory();
	if (err)
		change_list_release(&reading.list);
	return err;
}

static void drop_overlapped(struct change_list *scanned, const struct event_mapping *range)
{
	struct change_list kept = { 0 };
	for (struct change *change; (change = change_list_pop(scanned));) {
		const struct event_mapping *own = &change->event.mapping;
		if (change->event.kind == EVENT_MAP && own->start < range->start + range->size &&
		    range->start < own->start + own->size)
			change_unref(change);
		else
			change_list_append(&kept, change);
	}
	*scanned = kept;
}

/* For a change that came after the scan's date and before its reading had ended. */
static void fit_around(struct scanned_process *process, const struct event *event)
{
	if (event->time_ns > process->read_ns)
		return;
	if (event->kind == EVENT_GAP) {
		process->from_ns = MAX(process->from_ns, event->gap.end_ns + 1);
		if (process->from_ns > process->read_ns)
			change_list_release(&process->changes);
	} else if (event->time_ns < process->from_ns) {
		return;
	} else if (event->kind == EVENT_FORK && event->pid == event->tid) {
		process->from_ns = event->time_ns + 1;
	} else if (event->kind == EVENT_EXEC) {
		change_list_release(&process->changes); /* the records hold all of the new address space */
	} else if (event->kind == EVENT_MAP) {
		drop_overlapped(&process->changes, &event->mapping);
	}
}

static struct symv_error *reconcile(struct scan *scan, const struct change_list *changes)
{
	struct scanned_process *processes = scan->processes.items;
	scoped(map_release) struct map index_of_pid = { 0 };
	for (size_t i = 0; i < scan->processes.count; i++)
		if (!map_put(&index_of_pid, processes[i].changes.first->event.pid, i))
			return error_no_memory();
	for (const struct change *change = changes->first; change; change = change->next) {
		uint64_t index = change->is_from_ring ? map_get(&index_of_pid, change->event.pid) : MAP_ABSENT;
		if (index != MAP_ABSENT)
			fit_around(&processes[index], &change->event);
		for (size_t i = 0; change->event.kind == EVENT_GAP && i < scan->processes.count; i++)
			fit_around(&processes[i], &change->event);
	}
	return NULL;
}

static int compare_dates(const void *a, const void *b)
{
	return COMPARE(((const struct scanned_process *)a)->from_ns, ((const struct scanned_process *)b)->from_ns);
}

struct symv_error *scan_merge(struct scan *scan, struct change_list *changes)
{
	TRY(reconcile(scan, changes));
	array_sort(scan->processes.items, scan->processes.count, sizeof(*scan->processes.items), compare_dates);
	struct change *position = NULL, *next = changes->first;
	for (size_t i = 0; i < scan->processes.count; i++) {
		struct scanned_process *process = &scan->processes.items[i];
		for (; next && next->event.time_ns < process->from_ns; next = next->next)
			position = next;
		for (struct change *change = process->changes.first; change; change = change->next)
			change->event.time_ns = process->from_ns;
		struct change *last = process->changes.last;
		change_list_insert(changes, position, &process->changes);
		position = last ?: position;
	}
	return NULL;
}

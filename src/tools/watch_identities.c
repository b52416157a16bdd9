#include "tools/watch_identities.h"

#include <inttypes.h>
#include <poll.h>

#include "base/containers/intern.h"
#include "base/time.h"
#include "bpf/table.h"
#include "output/json.h"
#include "proc/fuse.h"
#include "record/processes/watcher.h"

#define TIME_DECIMALS 9
#define REFRESH_INTERVAL_NS NS_PER_SECOND

struct seen_object {
	uint32_t text; /* the end of its lines, in `texts` */
	struct file_key key;
	uint32_t path;
	uint64_t entered_ns; /* in the BPF table */
};

struct watch {
	struct event_sink sink;
	struct identity_watch options;
	struct symv_file_table *table;
	struct live_procfs procfs;
	struct event last_scan;
	struct map comm_of_exec; /* by pid, until the program's first mapping says which file it is */

	pthread_mutex_t lock; /* objects come from other threads; this guards the rest */
	bool has_ended;
	struct intern_table texts;
	struct map index_of_object;
	ARRAY(struct seen_object) objects;
	struct buffer scratch;
};

static void watch_destroy(struct watch *watch)
{
	symv_file_table_destroy(watch->table);
	map_release(&watch->comm_of_exec);
	intern_release(&watch->texts);
	map_release(&watch->index_of_object);
	free(watch->objects.items);
	buffer_release(&watch->scratch);
	free(watch);
}

/* A file that cannot be entered is no failure: BPF programs get its key, and its line says what is wrong. */
static void enter_file(void *table, int fd)
{
	struct symv_file_key key;
	struct symv_file_id id;
	symv_error_destroy(symv_file_table_add(table, fd, &key, &id));
}

/* The recorder reads a file once, but its entry can be evicted, or superseded by a mere opening for writing. */
static void enter_again(struct watch *watch, const struct event *event, struct seen_object *object)
{
	if (!watch->table || !object->key.inode || event->time_ns < object->entered_ns + REFRESH_INTERVAL_NS)
		return;
	object->entered_ns = event->time_ns;
	struct live_mapping mapping = { .start = event->mapping.start,
					.size = event->mapping.size,
					.key = object->key,
					.path = intern_string(&watch->texts, object->path) };
	auto_close int process = live_task_open(&watch->procfs, event->pid), fd = -1;
	scoped(live_file_release) struct live_file file = LIVE_FILE_NONE;
	auto_error struct symv_error *gone =
		live_file_find(&(struct live_file_search){ &mapping, 0, process, -1 }, &file);
	if (!gone && !fuse_serves(file.version.device, process) && !(gone = live_file_open(&file, process, &fd)))
		enter_file(watch->table, fd);
}

static struct symv_error *remember_object(struct watch *watch, object_id id, const struct object_info *info)
{
	watch->scratch.size = 0;
	identity_format_rest(&watch->scratch, watch->options.format, info);
	TRY(buffer_check(&watch->scratch));
	struct seen_object object = {
		.text = intern(&watch->texts, buffer_span(&watch->scratch)),
		.key = info->missed ? (struct file_key){ 0 } : info->key,
		.path = intern(&watch->texts, span_of_string(info->name ?: "")),
		.entered_ns = monotonic_ns(),
	};
	bool stored = object.text != INTERN_NONE && object.path != INTERN_NONE &&
		      array_append(&watch->objects, object) &&
		      map_put(&watch->index_of_object, id, watch->objects.count - 1);
	return stored ? NULL : error_no_memory();
}

static struct json begin_json_line(struct watch *watch, const char *kind, const struct event *event)
{
	struct json json = json_begin_line(&watch->options.writer->out);
	json_known_string(&json, "event", kind);
	json_seconds(&json, "time", event->time_ns);
	json_number(&json, "pid", event->pid);
	return json;
}

static void print_text_line(struct watch *watch, const char *kind, const struct event *event, struct span rest)
{
	struct buffer *out = &watch->options.writer->out;
	format_seconds(out, event->time_ns, TIME_DECIMALS);
	buffer_printf(out, " %7u %-4s ", event->pid, kind);
	buffer_append(out, rest);
	buffer_u8(out, '\n');
}

/* Of the exec that started `comm`, or with NULL of the mapping itself. */
static void print_line(struct watch *watch, const struct event *event, const struct span *comm, struct span object)
{
	const char *kind = comm ? "exec" : "map";
	if (watch->options.format != IDENTITY_JSONL) {
		print_text_line(watch, kind, event, object);
		return;
	}
	struct json json = begin_json_line(watch, kind, event);
	if (comm) {
		json_text(&json, "comm", *comm);
	} else {
		json_hex(&json, "address", event->mapping.start);
		json_number(&json, "size", event->mapping.size);
		json_hex(&json, "offset", event->mapping.offset.value);
	}
	json_copy(&json, NULL, object);
	json_end_line(&json);
}

static void print_mapping(struct watch *watch, const struct event *event, const struct seen_object *object)
{
	static const struct object_info slow = { .name = "?",
						 .missed = SYMV_REASON_NO_OBJECT,
						 .missed_detail = "it is still being read" };
	scoped(buffer_release) struct buffer unread = { 0 };
	if (!object)
		identity_format_rest(&unread, watch->options.format, &slow);
	watch->options.writer->out.failed |= unread.failed;
	struct span text = object ? watch->texts.keys.items[object->text] : buffer_span(&unread);
	uint64_t comm = map_get(&watch->comm_of_exec, event->pid);
	if (comm != MAP_ABSENT) {
		map_remove(&watch->comm_of_exec, event->pid);
		print_line(watch, event, &watch->texts.keys.items[comm], text);
	}
	print_line(watch, event, NULL, text);
}

static void accept_mapping(struct watch *watch, const struct event *event)
{
	bool was_there_before = event->pid == watch->last_scan.pid && event->time_ns == watch->last_scan.time_ns;
	if (event->mapping.object == OBJECT_NONE || was_there_before)
		return;
	uint64_t index = map_get(&watch->index_of_object, event->mapping.object);
	struct seen_object *object = index == MAP_ABSENT ? NULL : &watch->objects.items[index];
	if (object)
		enter_again(watch, event, object);
	print_mapping(watch, event, object);
}

static void accept_gap(struct watch *watch, const struct event *event)
{
	/* The mapping that comes next need not be an exec's first. */
	map_release(&watch->comm_of_exec);
	watch->comm_of_exec = (struct map){ 0 };
	if (watch->options.format == IDENTITY_JSONL) {
		struct json json = begin_json_line(watch, "lost", event);
		json_end_line(&json);
	} else {
		print_text_line(watch, "lost", event, span_of_string("- (the kernel dropped events)"));
	}
}

static struct symv_error *accept_event(struct event_sink *sink, const struct event *event)
{
	struct watch *watch = container_of(sink, struct watch, sink);
	hold_lock(&watch->lock);
	if (watch->has_ended)
		return NULL;
	if (event->kind == EVENT_OBJECT)
		return remember_object(watch, event->object.id, event->object.info);
	if (event->kind == EVENT_EXEC) {
		uint32_t comm = intern(&watch->texts, span_of_string(event->comm));
		return comm != INTERN_NONE && map_put(&watch->comm_of_exec, event->pid, comm) ? NULL
											      : error_no_memory();
	}
	if (event->kind == EVENT_SCAN)
		watch->last_scan = *event;
	if (event->kind == EVENT_SCAN || (event->kind == EVENT_FORK && event->pid == event->tid))
		map_remove(&watch->comm_of_exec, event->pid);
	else if (event->kind == EVENT_MAP)
		accept_mapping(watch, event);
	else if (event->kind == EVENT_GAP && (event->gap.scope & GAP_PROCESSES))
		accept_gap(watch, event);
	return NULL;
}

static struct symv_error *follow(struct watcher *watcher, const struct identity_watch *options)
{
	uint64_t started_ns = monotonic_ns();
	for (bool announced = false;;) {
		TRY(watcher_collect(watcher));
		TRY(watcher_advance(watcher, UINT64_MAX));
		if (!announced && watcher_reached(watcher) >= started_ns) {
			options->on_ready();
			announced = true;
		}
		TRY(writer_flush(options->writer));
		struct pollfd waits[] = { { options->stop_fd, POLLIN }, { watcher_bell(watcher), POLLIN } };
		if (poll(waits, ARRAY_SIZE(waits), watcher_timeout_ms(watcher)) > 0 && waits[0].revents)
			return watcher_finish(watcher);
	}
}

static struct symv_error *run_watch(struct watch *watch, struct watcher **ret)
{
	const struct identity_watch *options = &watch->options;
	TRY(live_procfs_probe(&watch->procfs));
	if (options->pin_dir)
		TRY(symv_file_table_create(options->pin_dir, &watch->table));
	struct watcher_options watching = {
		.target.kind = TARGET_MACHINE,
		.files = { .sink = &watch->sink, .on_file = watch->table ? enter_file : NULL, .context = watch->table },
		.only_news = !watch->table,
		.is_prompt = true,
	};
	TRY(watcher_start(&watching, ret));
	return follow(*ret, options);
}

struct symv_error *watch_identities(const struct identity_watch *options)
{
	struct watch *watch = malloc(sizeof(*watch));
	if (!watch)
		return error_no_memory();
	*watch = (struct watch){ .sink.accept = accept_event, .options = *options, .lock = PTHREAD_MUTEX_INITIALIZER };
	struct watcher *watcher = NULL;
	struct symv_error *err = run_watch(watch, &watcher);
	if (watcher_destroy(watcher)) {
		watch_destroy(watch);
		return err;
	}
	/* A thread that hangs on a file may yet come back to the sink. */
	hold_lock(&watch->lock);
	watch->has_ended = true;
	return err;
}

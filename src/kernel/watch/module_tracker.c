#include "kernel/watch/module_tracker.h"

#include "base/time.h"

/* A starting module is looked at so often that at most this share of its start goes unnamed. */
#define START_POLLS 32

static struct tracked_module *find_loaded(const struct module_tracker *tracker, struct span name)
{
	for (size_t i = 0; i < tracker->modules.count; i++)
		if (!tracker->modules.items[i].freed_ns && span_is(name, tracker->modules.items[i].record.name))
			return &tracker->modules.items[i];
	return NULL;
}

static struct symv_error *track(struct module_tracker *tracker, struct span name, uint64_t instance, uint64_t loaded_ns)
{
	if (!array_append(&tracker->modules, (struct tracked_module){ .loaded_ns = loaded_ns, .starting = true }))
		return error_no_memory();
	struct tracked_module *module = &tracker->modules.items[tracker->modules.count - 1];
	bool read;
	TRY(module_record_read(&module->record, name, instance, &read));
	module->read_ns = read ? monotonic_ns() : UINT64_MAX;
	return NULL;
}

static void forget(struct module_tracker *tracker, struct tracked_module *module)
{
	module_record_release(&module->record);
	*module = tracker->modules.items[--tracker->modules.count];
}

static struct symv_error *unmap(const struct module_tracker *tracker, described_code *code, uint64_t time_ns)
{
	uint64_t size = code->size;
	code->size = 0;
	return kernel_output_unmap(tracker->output, time_ns, code->start, size);
}

/* Its code ran somewhere, so that for its life an address that nothing else explains is no-object. */
static struct symv_error *give_up(struct module_tracker *tracker, struct tracked_module *module, uint64_t end_ns)
{
	struct event gap = { .kind = EVENT_GAP,
			     .time_ns = module->loaded_ns,
			     .gap = { end_ns, .scope = GAP_UNPLACED } };
	tracker->unread_count++;
	forget(tracker, module);
	return event_emit(tracker->output->sink, &gap);
}

static void end_life(struct tracked_module *module, uint64_t time_ns)
{
	module->freed_ns = time_ns;
	module->starting = false;
	module->seen_starting_ns = MIN(module->seen_starting_ns, time_ns);
}

static struct symv_error *map_again(struct module_tracker *tracker, struct tracked_module *module, uint64_t since_ns)
{
	struct event event = { .kind = EVENT_KERNEL_MAP, .time_ns = since_ns, .mapping = module->record.text };
	module->loaded_ns = since_ns;
	module->starting = false;
	return module->record.text.size ? event_emit(tracker->output->sink, &event) : NULL;
}

struct symv_error *module_tracker_scan(struct module_tracker *tracker, uint64_t lost_ns, uint64_t since_ns)
{
	scoped(module_list_release) struct module_list list;
	TRY(module_list_read_settled(&list));
	for (size_t i = 0; i < tracker->modules.count; i++) {
		struct tracked_module *module = &tracker->modules.items[i];
		const struct listed_module *listed = module_list_find(&list, span_of_string(module->record.name));
		if (module->freed_ns)
			continue;
		if (module->described && listed && listed->instance && listed->instance == module->record.instance)
			TRY(map_again(tracker, module, since_ns));
		else
			end_life(module, MAX(lost_ns, module->loaded_ns + 1));
	}
	for (size_t i = 0; i < list.modules.count; i++) {
		const struct listed_module *listed = &list.modules.items[i];
		if (!find_loaded(tracker, listed->line.name))
			TRY(track(tracker, listed->line.name, listed->instance, since_ns));
	}
	return NULL;
}

struct symv_error *module_tracker_apply(struct module_tracker *tracker, const struct kernel_change *change)
{
	struct span name = span_of_string(change->name);
	struct tracked_module *module = find_loaded(tracker, name);
	if (change->kind == CHANGE_MODULE_FREED) {
		if (module)
			end_life(module, change->time_ns);
		return NULL;
	}
	/* A module is listed a little before its load is reported, so a scan can have found this very one. */
	if (module && !module->described)
		forget(tracker, module);
	else if (module)
		end_life(module, change->time_ns);
	TRY(track(tracker, name, live_module_instance(name), change->time_ns));
	tracker->modules.items[tracker->modules.count - 1].start_is_open = true;
	return NULL;
}

/* A module goes without a report if its load fails, or if modules are not followed. */
static bool has_vanished(const struct tracked_module *module, const struct module_list *list)
{
	const struct module_record *record = &module->record;
	const struct listed_module *listed = module_list_find(list, span_of_string(record->name));
	if (module->loaded_ns >= list->time_ns || (listed && listed->instance == record->instance))
		return false;
	return record->instance == 0 || live_module_instance(span_of_string(record->name)) != record->instance;
}

struct symv_error *module_tracker_add_pass(struct module_tracker *tracker, const struct kallsyms_pass *pass)
{
	const struct module_list *list = kallsyms_pass_last_list(pass);
	for (size_t i = tracker->modules.count; i-- > 0;) {
		struct tracked_module *module = &tracker->modules.items[i];
		struct module_record *record = &module->record;
		if (module->described)
			continue;
		TRY(module_table_add_pass(&record->table, span_of_string(record->name), record->instance, pass));
		if (!record->table.whole && !module->freed_ns && has_vanished(module, list))
			end_life(module, monotonic_ns());
		if (!record->table.whole && module->freed_ns)
			TRY(give_up(tracker, module, module->freed_ns));
	}
	return NULL;
}

static struct symv_error *describe(struct module_tracker *tracker, struct tracked_module *module)
{
	struct description to = { tracker->output->sink, module->loaded_ns, tracker->evidence };
	module->described = true;
	return module_record_describe(&module->record, tracker->output, &to, module->seen_starting_ns != 0);
}

/* Init code usually goes before it can be read. That is routine, but its addresses were not unmapped. */
static struct symv_error *close_start(struct module_tracker *tracker, struct tracked_module *module)
{
	module->start_is_open = false;
	uint64_t end_ns = module->freed_ns ? module->freed_ns : monotonic_ns();
	struct event gap = { .kind = EVENT_GAP,
			     .time_ns = module->loaded_ns,
			     .gap = { end_ns, .scope = GAP_UNPLACED, .weakens_only = true } };
	return event_emit(tracker->output->sink, &gap);
}

static struct symv_error *settle(struct module_tracker *tracker, struct tracked_module *module, uint64_t time_ns)
{
	if (module->starting) {
		uint64_t now_ns = monotonic_ns();
		module->starting = live_module_is_starting(module->record.name);
		if (module->starting)
			module->seen_starting_ns = now_ns;
	}
	if (module->start_is_open && !module->starting)
		TRY(close_start(tracker, module));
	if (!module->described && module->freed_ns && module->freed_ns < module->read_ns)
		return give_up(tracker, module, module->freed_ns);
	if (!module->described && module->record.table.whole && module->read_ns <= time_ns)
		TRY(describe(tracker, module));
	if (!module->starting)
		TRY(unmap(tracker, &module->record.init, module->seen_starting_ns));
	if (module->described && module->freed_ns) {
		TRY(unmap(tracker, &module->record.text, module->freed_ns));
		forget(tracker, module);
	}
	return NULL;
}

struct symv_error *module_tracker_settle(struct module_tracker *tracker, uint64_t time_ns)
{
	for (size_t i = tracker->modules.count; i-- > 0;)
		TRY(settle(tracker, &tracker->modules.items[i], time_ns));
	return NULL;
}

struct symv_error *module_tracker_finish(struct module_tracker *tracker, uint64_t time_ns)
{
	for (size_t i = tracker->modules.count; i-- > 0;) {
		struct tracked_module *module = &tracker->modules.items[i];
		if (!module->described)
			TRY(give_up(tracker, module, module->freed_ns ? module->freed_ns : time_ns));
	}
	if (tracker->unread_count == 0)
		return NULL;
	return kernel_output_note(tracker->output,
				  "%zu module load%s ended before the symbols could be read; that code has no names",
				  tracker->unread_count, tracker->unread_count == 1 ? "" : "s");
}

void module_tracker_release(struct module_tracker *tracker)
{
	while (tracker->modules.count)
		forget(tracker, tracker->modules.items);
	free(take_ptr(tracker->modules.items));
	tracker->modules.capacity = 0;
}

bool module_tracker_wants_pass(const struct module_tracker *tracker)
{
	for (size_t i = 0; i < tracker->modules.count; i++)
		if (!tracker->modules.items[i].described && !tracker->modules.items[i].record.table.whole)
			return true;
	return false;
}

uint64_t module_tracker_due_ns(const struct module_tracker *tracker)
{
	uint64_t due_ns = UINT64_MAX;
	for (size_t i = 0; i < tracker->modules.count; i++) {
		const struct tracked_module *module = &tracker->modules.items[i];
		uint64_t seen_ns = MAX(module->seen_starting_ns, module->read_ns);
		if (!module->described && module->record.table.whole)
			due_ns = MIN(due_ns, module->read_ns);
		if (module->starting && seen_ns != UINT64_MAX)
			due_ns = MIN(due_ns, seen_ns + MAX(NS_PER_MS, (seen_ns - module->read_ns) / START_POLLS));
	}
	return due_ns;
}

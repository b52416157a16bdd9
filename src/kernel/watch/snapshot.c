/* The running kernel's code at one moment, as events. */
#include "base/time.h"
#include "kernel/live/module_record.h"
#include "kernel/watch/code_tracker.h"
#include "kernel/watch/reading.h"
#include "kernel/watch/watcher.h"

static struct symv_error *describe_module(const struct kernel_output *output, struct read_module *module)
{
	scoped(module_record_release) struct module_record record;
	bool read;
	TRY(module_record_read(&record, module->listed->line.name, module->listed->instance, &read));
	/* In a table with a hole, a symbol would take the place of the missing ones. */
	if (!read || !module->table.whole)
		return NULL;
	record.table = module->table;
	module->table = (struct module_table){ 0 };
	struct description to = { output->sink, 0, SYMV_EVIDENCE_SNAPSHOT };
	return module_record_describe(&record, output, &to, false);
}

static struct symv_error *describe_generated(struct kernel_output *output, struct kernel_reading *reading)
{
	auto_array struct code_symbols symbols = { 0 };
	TRY(code_inventory_symbols_after(&reading->inventory, &symbols));
	scoped(code_tracker_release) struct code_tracker tracker = { output, SYMV_EVIDENCE_SNAPSHOT,
								     SYMV_EVIDENCE_SNAPSHOT };
	TRY(code_tracker_begin(&tracker, &symbols, 0));
	uint64_t now_ns = monotonic_ns();
	scoped(kernel_changes_release) struct kernel_changes changes = { 0 };
	TRY(kernel_feed_take(reading->feed, now_ns, &changes));
	for (size_t i = 0; i < changes.count; i++)
		code_tracker_doubt_code(&tracker, &changes.items[i]);
	return code_tracker_confirm_code(&tracker, now_ns);
}

struct symv_error *kernel_snapshot_emit(const struct kernel_watch_options *options, struct event_sink *sink)
{
	scoped(kernel_output_release) struct kernel_output output;
	TRY(kernel_output_init(&output, sink, options->copy_code));
	scoped(kernel_reading_release) struct kernel_reading reading;
	struct symv_error *err = kernel_reading_take(options->copy_code, &reading);
	if (err)
		return options->copy_code ? err : kernel_output_excuse(&output, KERNEL_HAS_NO_NAMES, err);
	/* What can still go comes first. */
	TRY(describe_generated(&output, &reading));
	for (size_t i = 0; i < reading.tables.modules.count; i++)
		TRY(describe_module(&output, &reading.tables.modules.items[i]));
	TRY(kernel_output_core(&output, reading.tables.core_lines));
	TRY(kernel_output_inventory_notes(&output, &reading.inventory));
	return reading.unsure.size ? kernel_output_note(&output, KERNEL_READING_UNSURE, buffer_string(&reading.unsure))
				   : NULL;
}

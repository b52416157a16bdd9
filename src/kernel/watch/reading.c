#include "kernel/watch/reading.h"

#include "base/time.h"
#include "kernel/live/files.h"

static struct symv_error *add_changes(struct kernel_reading *reading)
{
	scoped(kernel_changes_release) struct kernel_changes changes = { 0 };
	TRY(kernel_feed_take(reading->feed, monotonic_ns(), &changes));
	for (size_t i = 0; i < changes.count; i++) {
		if (changes.items[i].kind != CHANGE_LOST) {
			TRY(code_inventory_add_change(&reading->inventory, &changes.items[i]));
			continue;
		}
		code_inventory_forget_changes(&reading->inventory);
		kernel_feed_destroy(take_ptr(reading->feed));
		break;
	}
	return NULL;
}

static void add_unsure(struct kernel_reading *reading, struct span owner, const char *remark)
{
	buffer_printf(&reading->unsure, "%s[%.*s]%s", reading->unsure.size ? ", " : "", SPAN_ARGS(owner), remark);
}

static struct symv_error *list_unsure(struct kernel_reading *reading)
{
	for (size_t i = 0; i < reading->tables.modules.count; i++)
		if (!reading->tables.modules.items[i].table.whole)
			add_unsure(reading, reading->tables.modules.items[i].listed->line.name, "");
	for (enum generated_list list = 0; list < GENERATED_LIST_COUNT; list++)
		if (!reading->inventory.generated.whole_pass[list])
			add_unsure(reading, span_of_string(generated_list_owner(list)),
				   list == GENERATED_BPF && reading->inventory.functions.count ? " (trampolines only)"
											       : "");
	return buffer_check(&reading->unsure);
}

static bool is_done(const struct kernel_reading *reading)
{
	return module_reading_is_done(&reading->tables) && code_inventory_is_done(&reading->inventory);
}

struct symv_error *kernel_reading_take(bool copy_code, struct kernel_reading *ret)
{
	*ret = (struct kernel_reading){ 0 };
	TRY(module_reading_begin(&ret->tables));
	/* Without events, more passes do the same job. */
	symv_error_destroy(kernel_feed_create(&ret->feed));
	ret->inventory.watched = ret->feed != NULL;
	ret->bpf.copy_code = copy_code;
	TRY(code_inventory_list_programs(&ret->inventory, &ret->bpf));
	for (int passes = 0; passes < READING_PASS_LIMIT && !is_done(ret); passes++) {
		TRY(module_reading_read_pass(&ret->tables));
		TRY(add_changes(ret));
		TRY(code_inventory_add_pass(&ret->inventory, &ret->tables.pass));
	}
	if (!ret->feed || ret->inventory.changes.count)
		TRY(code_inventory_list_programs(&ret->inventory, &ret->bpf));
	module_reading_end(&ret->tables);
	return list_unsure(ret);
}

void kernel_reading_release(struct kernel_reading *reading)
{
	module_reading_release(&reading->tables);
	code_inventory_release(&reading->inventory);
	buffer_release(&reading->unsure);
	kernel_feed_destroy(reading->feed);
	bpf_reader_release(&reading->bpf);
}

static void warn_of_limits(struct kernel_reading *reading, struct notices *notices)
{
	const char *advice = bpf_hidden_code_advice(&reading->inventory.functions, reading->inventory.listed);
	if (advice)
		notice_warn(notices, "%s", advice);
	if (reading->unsure.size)
		notice_warn(notices, KERNEL_READING_UNSURE, buffer_string(&reading->unsure));
}

struct symv_error *kernel_reading_table(struct notices *notices, struct blob **ret)
{
	scoped(kernel_reading_release) struct kernel_reading reading;
	TRY(kernel_reading_take(false, &reading));
	struct kallsyms_line first;
	if (!kallsyms_next(&(struct kallsyms_reader){ .rest = blob_bytes(reading.tables.core_lines) }, &first))
		return error_new(SYMV_ERROR_INVALID, LIVE_KALLSYMS_PATH ": it lists no symbols, as where a container "
									"masks it; run this on the host");
	scoped(buffer_release) struct buffer text = { 0 };
	buffer_append(&text, blob_bytes(reading.tables.core_lines));
	for (size_t i = 0; i < reading.tables.modules.count; i++) {
		const struct module_table *table = &reading.tables.modules.items[i].table;
		if (table->whole)
			buffer_append(&text, buffer_span(&table->lines));
		else
			TRY(module_table_append_known(table, &text));
	}
	code_inventory_format(&reading.inventory, first.digits, &text);
	warn_of_limits(&reading, notices);
	return blob_from_buffer(&text, ret);
}

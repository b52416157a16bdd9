#include "kernel/live/module_reading.h"

struct symv_error *module_reading_begin(struct module_reading *ret)
{
	*ret = (struct module_reading){ .file = KALLSYMS_FILE_INIT };
	return module_list_read_settled(&ret->first_list);
}

static bool is_same_load(const struct listed_module *a, const struct listed_module *b)
{
	return a && b && a->instance == b->instance && span_equal(a->line.name, b->line.name);
}

static void release_modules(struct module_reading *reading)
{
	for (size_t i = 0; i < reading->modules.count; i++)
		module_table_release(&reading->modules.items[i].table);
	free(reading->modules.items);
}

static struct module_table take_table(struct module_reading *reading, const struct listed_module *listed)
{
	struct module_table table = { 0 };
	for (size_t i = 0; i < reading->modules.count; i++) {
		if (is_same_load(reading->modules.items[i].listed, listed)) {
			table = reading->modules.items[i].table;
			reading->modules.items[i] = (struct read_module){ 0 };
			break;
		}
	}
	return table;
}

/* The modules become those of the list, and keep what was known of them. */
static struct symv_error *follow_list(struct module_reading *reading, const struct module_list *list)
{
	struct read_module *modules = calloc(list->modules.count + 1, sizeof(*modules));
	if (!modules)
		return error_no_memory();
	for (size_t i = 0; i < list->modules.count; i++)
		modules[i] =
			(struct read_module){ &list->modules.items[i], take_table(reading, &list->modules.items[i]) };
	release_modules(reading);
	reading->modules.items = modules;
	reading->modules.count = reading->modules.capacity = list->modules.count;
	return NULL;
}

struct symv_error *module_reading_read_pass(struct module_reading *reading)
{
	scoped(kallsyms_pass_release) struct kallsyms_pass fresh;
	TRY(kallsyms_file_read(&reading->file, &fresh));
	TRY(follow_list(reading, kallsyms_pass_last_list(&fresh)));
	kallsyms_pass_release(&reading->pass);
	reading->pass = fresh;
	fresh = (struct kallsyms_pass){ 0 };

	const struct kallsyms_pass *pass = &reading->pass;
	if (!reading->core_lines)
		TRY(kallsyms_pass_core(pass, &reading->core_lines));
	for (size_t i = 0; i < reading->modules.count; i++) {
		struct read_module *module = &reading->modules.items[i];
		TRY(module_table_add_pass(&module->table, module->listed->line.name, module->listed->instance, pass));
	}
	return NULL;
}

static bool needs_another_pass(const struct module_reading *reading, const struct read_module *module)
{
	const struct listed_module *listed = module->listed;
	return !module->table.whole && is_same_load(listed, module_list_find(&reading->first_list, listed->line.name));
}

bool module_reading_is_done(const struct module_reading *reading)
{
	for (size_t i = 0; i < reading->modules.count; i++)
		if (needs_another_pass(reading, &reading->modules.items[i]))
			return false;
	return reading->core_lines != NULL;
}

void module_reading_end(struct module_reading *reading)
{
	size_t kept = 0;
	for (size_t i = 0; i < reading->modules.count; i++) {
		struct read_module module = reading->modules.items[i];
		if (module.table.whole || needs_another_pass(reading, &module))
			reading->modules.items[kept++] = module;
		else
			module_table_release(&module.table);
	}
	reading->modules.count = kept;
}

void module_reading_release(struct module_reading *reading)
{
	blob_unref(reading->core_lines);
	release_modules(reading);
	kallsyms_pass_release(&reading->pass);
	module_list_release(&reading->first_list);
	kallsyms_file_release(&reading->file);
}

static struct symv_error *join_lines(const struct module_reading *reading, struct blob **ret)
{
	scoped(buffer_release) struct buffer text = { 0 };
	buffer_append(&text, blob_bytes(reading->core_lines));
	for (size_t i = 0; i < reading->modules.count; i++)
		if (reading->modules.items[i].table.whole)
			buffer_append(&text, buffer_span(&reading->modules.items[i].table.lines));
	for (size_t i = 0; i < reading->pass.generated_lines.count; i++)
		buffer_append(&text, reading->pass.generated_lines.items[i]);
	return blob_from_buffer(&text, ret);
}

struct symv_error *live_read_whole_modules(struct blob **ret_kallsyms, struct blob **ret_modules)
{
	scoped(module_reading_release) struct module_reading reading;
	TRY(module_reading_begin(&reading));
	int passes = 0;
	for (; passes < READING_PASS_LIMIT && !module_reading_is_done(&reading); passes++)
		TRY(module_reading_read_pass(&reading));

	scoped(buffer_release) struct buffer listed = { 0 };
	for (size_t i = 0; i < reading.modules.count; i++)
		if (reading.modules.items[i].table.whole)
			buffer_append(&listed, reading.modules.items[i].listed->line.text);
	auto_blob struct blob *modules = NULL;
	TRY(blob_from_buffer(&listed, &modules));
	if (passes == 1 && kallsyms_pass_is_quiet(&reading.pass))
		*ret_kallsyms = blob_ref(reading.pass.text);
	else
		TRY(join_lines(&reading, ret_kallsyms));
	*ret_modules = take_ptr(modules);
	return NULL;
}

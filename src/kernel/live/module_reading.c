#include "kernel/live/module_reading.h"

struct symv_error *module_survey_begin(struct module_survey *ret)
{
	*ret = (struct module_survey){ .file = KALLSYMS_FILE_INIT };
	return module_list_read_settled(&ret->first_list);
}

static bool is_same_load(const struct listed_module *a, const struct listed_module *b)
{
	return a && b && a->instance == b->instance && span_equal(a->line.name, b->line.name);
}

static void release_modules(struct module_survey *survey)
{
	for (size_t i = 0; i < survey->modules.count; i++)
		module_table_release(&survey->modules.items[i].table);
	free(survey->modules.items);
}

static struct module_table take_table(struct module_survey *survey, const struct listed_module *listed)
{
	struct module_table table = { 0 };
	for (size_t i = 0; i < survey->modules.count; i++) {
		if (is_same_load(survey->modules.items[i].listed, listed)) {
			table = survey->modules.items[i].table;
			survey->modules.items[i] = (struct surveyed_module){ 0 };
			break;
		}
	}
	return table;
}

/* The modules become those of the list, and keep what was known of them. */
static struct symv_error *follow_list(struct module_survey *survey, const struct module_list *list)
{
	struct surveyed_module *modules = calloc(list->modules.count + 1, sizeof(*modules));
	if (!modules)
		return error_no_memory();
	for (size_t i = 0; i < list->modules.count; i++)
		modules[i] = (struct surveyed_module){ &list->modules.items[i],
						       take_table(survey, &list->modules.items[i]) };
	release_modules(survey);
	survey->modules.items = modules;
	survey->modules.count = survey->modules.capacity = list->modules.count;
	return NULL;
}

struct symv_error *module_survey_read_pass(struct module_survey *survey)
{
	scoped(kallsyms_pass_release) struct kallsyms_pass fresh;
	TRY(kallsyms_file_read(&survey->file, &fresh));
	TRY(follow_list(survey, kallsyms_pass_last_list(&fresh)));
	kallsyms_pass_release(&survey->pass);
	survey->pass = fresh;
	fresh = (struct kallsyms_pass){ 0 };

	const struct kallsyms_pass *pass = &survey->pass;
	if (!survey->core_lines)
		TRY(kallsyms_pass_core(pass, &survey->core_lines));
	for (size_t i = 0; i < survey->modules.count; i++) {
		struct surveyed_module *module = &survey->modules.items[i];
		TRY(module_table_add_pass(&module->table, module->listed->line.name, module->listed->instance, pass));
	}
	return NULL;
}

static bool is_owed(const struct module_survey *survey, const struct surveyed_module *module)
{
	const struct listed_module *listed = module->listed;
	return !module->table.whole && is_same_load(listed, module_list_find(&survey->first_list, listed->line.name));
}

bool module_survey_is_done(const struct module_survey *survey)
{
	for (size_t i = 0; i < survey->modules.count; i++)
		if (is_owed(survey, &survey->modules.items[i]))
			return false;
	return survey->core_lines != NULL;
}

void module_survey_end(struct module_survey *survey)
{
	size_t kept = 0;
	for (size_t i = 0; i < survey->modules.count; i++) {
		struct surveyed_module module = survey->modules.items[i];
		if (module.table.whole || is_owed(survey, &module))
			survey->modules.items[kept++] = module;
		else
			module_table_release(&module.table);
	}
	survey->modules.count = kept;
}

void module_survey_release(struct module_survey *survey)
{
	blob_unref(survey->core_lines);
	release_modules(survey);
	kallsyms_pass_release(&survey->pass);
	module_list_release(&survey->first_list);
	kallsyms_file_release(&survey->file);
}

static struct symv_error *join_lines(const struct module_survey *survey, struct blob **ret)
{
	scoped(buffer_release) struct buffer text = { 0 };
	buffer_append(&text, blob_bytes(survey->core_lines));
	for (size_t i = 0; i < survey->modules.count; i++)
		if (survey->modules.items[i].table.whole)
			buffer_append(&text, buffer_span(&survey->modules.items[i].table.lines));
	for (size_t i = 0; i < survey->pass.loose_lines.count; i++)
		buffer_append(&text, survey->pass.loose_lines.items[i]);
	return blob_from_buffer(&text, ret);
}

struct symv_error *live_read_whole_modules(struct blob **ret_kallsyms, struct blob **ret_modules)
{
	scoped(module_survey_release) struct module_survey survey;
	TRY(module_survey_begin(&survey));
	int passes = 0;
	for (; passes < SURVEY_PASS_LIMIT && !module_survey_is_done(&survey); passes++)
		TRY(module_survey_read_pass(&survey));

	scoped(buffer_release) struct buffer listed = { 0 };
	for (size_t i = 0; i < survey.modules.count; i++)
		if (survey.modules.items[i].table.whole)
			buffer_append(&listed, survey.modules.items[i].listed->line.text);
	auto_blob struct blob *modules = NULL;
	TRY(blob_from_buffer(&listed, &modules));
	if (passes == 1 && kallsyms_pass_is_quiet(&survey.pass))
		*ret_kallsyms = blob_ref(survey.pass.text);
	else
		TRY(join_lines(&survey, ret_kallsyms));
	*ret_modules = take_ptr(modules);
	return NULL;
}

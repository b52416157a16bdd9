#include "kernel/watch/reading.h"

#include "base/time.h"
#include "kernel/live/files.h"

static struct symv_error *add_changes(struct kernel_survey *survey)
{
	scoped(kernel_changes_release) struct kernel_changes changes = { 0 };
	TRY(kernel_feed_take(survey->feed, monotonic_ns(), &changes));
	for (size_t i = 0; i < changes.count; i++) {
		if (changes.items[i].kind != CHANGE_LOST) {
			TRY(code_census_add_change(&survey->census, &changes.items[i]));
			continue;
		}
		code_census_forget_changes(&survey->census);
		kernel_feed_destroy(take_ptr(survey->feed));
		break;
	}
	return NULL;
}

static void add_unsure(struct kernel_survey *survey, struct span owner, const char *remark)
{
	buffer_printf(&survey->unsure, "%s[%.*s]%s", survey->unsure.size ? ", " : "", SPAN_ARGS(owner), remark);
}

static struct symv_error *list_unsure(struct kernel_survey *survey)
{
	for (size_t i = 0; i < survey->tables.modules.count; i++)
		if (!survey->tables.modules.items[i].table.whole)
			add_unsure(survey, survey->tables.modules.items[i].listed->line.name, "");
	for (enum loose_list list = 0; list < LOOSE_LIST_COUNT; list++)
		if (!survey->census.loose.whole_pass[list])
			add_unsure(survey, span_of_string(loose_list_owner(list)),
				   list == LOOSE_BPF && survey->census.functions.count ? " (trampolines only)" : "");
	return buffer_check(&survey->unsure);
}

static bool is_done(const struct kernel_survey *survey)
{
	return module_survey_is_done(&survey->tables) && code_census_is_done(&survey->census);
}

struct symv_error *kernel_survey_take(bool copy_code, struct kernel_survey *ret)
{
	*ret = (struct kernel_survey){ 0 };
	TRY(module_survey_begin(&ret->tables));
	/* Without events, more passes do the same job. */
	symv_error_destroy(kernel_feed_create(&ret->feed));
	ret->census.watched = ret->feed != NULL;
	ret->bpf.copy_code = copy_code;
	TRY(code_census_list_programs(&ret->census, &ret->bpf));
	for (int passes = 0; passes < SURVEY_PASS_LIMIT && !is_done(ret); passes++) {
		TRY(module_survey_read_pass(&ret->tables));
		TRY(add_changes(ret));
		TRY(code_census_add_pass(&ret->census, &ret->tables.pass));
	}
	if (!ret->feed || ret->census.changes.count)
		TRY(code_census_list_programs(&ret->census, &ret->bpf));
	module_survey_end(&ret->tables);
	return list_unsure(ret);
}

void kernel_survey_release(struct kernel_survey *survey)
{
	module_survey_release(&survey->tables);
	code_census_release(&survey->census);
	buffer_release(&survey->unsure);
	kernel_feed_destroy(survey->feed);
	bpf_reader_release(&survey->bpf);
}

static void warn_of_limits(struct kernel_survey *survey, struct notices *notices)
{
	if (!survey->census.listed && live_kallsyms_hides_bpf())
		notice_warn(notices, LIVE_HIDDEN_BPF_ADVICE);
	if (survey->unsure.size)
		notice_warn(notices, KERNEL_SURVEY_UNSURE, buffer_string(&survey->unsure));
}

struct symv_error *kernel_survey_table(struct notices *notices, struct blob **ret)
{
	scoped(kernel_survey_release) struct kernel_survey survey;
	TRY(kernel_survey_take(false, &survey));
	struct kallsyms_line first;
	if (!kallsyms_next(&(struct kallsyms_reader){ .rest = blob_bytes(survey.tables.core_lines) }, &first))
		return error_new(SYMV_ERROR_INVALID, LIVE_KALLSYMS_PATH ": it lists no symbols, as where a container "
									"masks it; run this on the host");
	scoped(buffer_release) struct buffer text = { 0 };
	buffer_append(&text, blob_bytes(survey.tables.core_lines));
	for (size_t i = 0; i < survey.tables.modules.count; i++) {
		const struct module_table *table = &survey.tables.modules.items[i].table;
		if (table->whole)
			buffer_append(&text, buffer_span(&table->lines));
		else
			TRY(module_table_append_known(table, &text));
	}
	code_census_format(&survey.census, first.digits, &text);
	warn_of_limits(&survey, notices);
	return blob_from_buffer(&text, ret);
}

#include "log/context.h"

#include "log/dialects/scan.h"

void log_contexts_release(struct log_contexts *contexts)
{
	free(contexts->stretches.items);
	intern_release(&contexts->strings);
	buffer_release(&contexts->plain_line);
	intern_release(&contexts->file_names);
	free(contexts->file_ids.items);
}

static struct symv_error *keep_string(struct log_contexts *contexts, struct span text, const char **ret)
{
	uint32_t number = intern(&contexts->strings, text);
	if (number == INTERN_NONE)
		return error_no_memory();
	*ret = text.size ? intern_string(&contexts->strings, number) : NULL;
	return NULL;
}

/* Without the other words of its line, so that one build has one spelling. */
static struct symv_error *keep_build(struct log_contexts *contexts, struct log_build build, const char **ret)
{
	scoped(buffer_release) struct buffer text = { 0 };
	buffer_append(&text, build.number);
	if (build.package.size)
		buffer_printf(&text, " Debian %.*s", SPAN_ARGS(build.package));
	if (build.date.size)
		buffer_printf(&text, " %.*s", SPAN_ARGS(build.date));
	TRY(buffer_check(&text));
	return keep_string(contexts, buffer_span(&text), ret);
}

static struct symv_error *carry_forward(struct log_contexts *contexts, const struct log_facts *facts)
{
	struct log_context *context = &contexts->carried;
	if (facts->starts_boot)
		*context = (struct log_context){ 0 };
	bool starts_report = facts->starts_report || (facts->release.size && context->release);
	if (facts->release.size) {
		/* Only the banner and uname have the date, and it holds for the reports that follow them. */
		struct log_build build = log_build_in(facts->build),
				 earlier = log_build_in(span_of_string(context->build));
		if (!build.date.size && span_is(facts->release, context->release) &&
		    span_equal(build.number, earlier.number))
			build.date = earlier.date;
		TRY(keep_string(contexts, facts->release, &context->release));
		TRY(keep_build(contexts, build, &context->build));
		TRY(keep_string(contexts, facts->build_id, &context->build_id));
	}
	/* The offset is printed by a panic, so a report after it is from another boot. */
	if (facts->has_slide || starts_report) {
		context->slide = facts->slide;
		context->has_slide = facts->has_slide;
	}
	context->pid = facts->pid ?: context->pid;
	return NULL;
}

/* A release reaches back to the start of its report, or of the log. An offset reaches back to the start of its boot. */
static void carry_back(struct log_contexts *contexts)
{
	const struct log_context *release = NULL, *slide = NULL;
	for (size_t i = contexts->stretches.count; i-- > 0;) {
		struct log_stretch *stretch = &contexts->stretches.items[i];
		struct log_context *context = &stretch->context;
		bool own_report = stretch->facts.starts_report && !stretch->facts.release.size;
		if (release && (own_report || !context->release)) {
			context->release = release->release;
			context->build = release->build;
			context->build_id = release->build_id;
		}
		if (slide && slide->release == context->release && !stretch->facts.has_slide) {
			context->slide = slide->slide;
			context->has_slide = true;
		}
		if (stretch->facts.release.size)
			release = context;
		if (stretch->facts.has_slide)
			slide = context;
		if (stretch->facts.starts_boot)
			release = slide = NULL;
		else if (own_report && i > 0 && contexts->stretches.items[i - 1].context.release)
			release = NULL;
	}
}

static struct symv_error *keep_file(struct log_contexts *contexts, struct log_facts *facts)
{
	const char *name, *build_id;
	TRY(keep_string(contexts, file_name_of(facts->file), &name));
	TRY(keep_string(contexts, facts->build_id, &build_id));
	facts->file = span_of_string(name);
	facts->build_id = span_of_string(build_id);
	return NULL;
}

struct symv_error *log_contexts_read(struct log_contexts *contexts, struct span lines)
{
	contexts->stretches.count = 0;
	if (!array_append(&contexts->stretches, (struct log_stretch){ lines.data, contexts->carried }))
		return error_no_memory();
	for (struct span line; text_next_line(&lines, &line);) {
		struct log_facts facts;
		if (!log_line_facts(log_plain_line(line, &contexts->plain_line), &facts))
			continue;
		TRY(carry_forward(contexts, &facts));
		if (facts.file.size)
			TRY(keep_file(contexts, &facts));
		if (!array_append(&contexts->stretches, (struct log_stretch){ line.data, contexts->carried, facts }))
			return error_no_memory();
	}
	carry_back(contexts);
	return buffer_check(&contexts->plain_line);
}

struct symv_error *log_contexts_enter(struct log_contexts *contexts, const struct log_stretch *stretch)
{
	const struct log_facts *facts = &stretch->facts;
	if (facts->starts_process || facts->starts_boot) {
		intern_release(&contexts->file_names);
		contexts->file_ids.count = 0;
	}
	if (facts->file.size == 0)
		return NULL;
	uint32_t number = intern(&contexts->file_names, facts->file);
	if (number == INTERN_NONE ||
	    (number == contexts->file_ids.count && !array_append(&contexts->file_ids, facts->build_id)))
		return error_no_memory();
	/* A frame cannot tell two files of one name apart. */
	if (!span_equal(contexts->file_ids.items[number], facts->build_id))
		contexts->file_ids.items[number].size = 0;
	return NULL;
}

struct span log_file_id(const struct log_contexts *contexts, struct span path)
{
	uint32_t number = intern_find(&contexts->file_names, file_name_of(path));
	return number == INTERN_NONE ? (struct span){ 0 } : contexts->file_ids.items[number];
}

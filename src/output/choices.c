#include "output/choices.h"

#include "base/containers/sort.h"
#include "base/io/format.h"
#include "profile/query/shares.h"

enum {
	CHOICE_LIMIT = 12,
	TIME_DECIMALS = 3,
};

static void format_choice(struct buffer *out, size_t index, const char *choice)
{
	if (index < CHOICE_LIMIT)
		buffer_printf(out, "%s%.100s", index ? ", " : "", choice);
	else if (index == CHOICE_LIMIT)
		buffer_text(out, " and more");
}

void format_event_choices(struct buffer *out, const struct recording *recording)
{
	for (size_t i = 0; i < recording->sample_type_count; i++)
		format_choice(out, i, recording->sample_types[i].name);
	if (recording->sample_type_count == 0)
		buffer_text(out, "none");
}

static void format_value(struct buffer *out, const struct sample_filter *filter, const struct profile *profile,
			 uint32_t number)
{
	const struct profile_thread *thread = &profile->threads[number];
	const struct profile_process *process = profile_process_of(profile, number);
	if (filter->pid)
		format_task_name(out, process->comm, process->pid);
	else if (filter->tid)
		format_task_name(out, thread->comm, thread->tid);
	else
		buffer_text(out, filter->comm ? thread->comm : process->cgroup);
}

/* The values of the filter's one member, those with the most samples first. */
static struct symv_error *format_thread_choices(struct buffer *out, const struct sample_filter *filter,
						const struct profile *profile)
{
	scoped(intern_release) struct intern_table values = { 0 };
	scoped(buffer_release) struct buffer value = { 0 };
	auto_array ARRAY(struct keyed) order = { 0 };
	for (uint32_t i = 0; i < profile->thread_count; i++) {
		value.size = 0;
		format_value(&value, filter, profile, i);
		if (value.size == 0 || profile->threads[i].samples_read == 0)
			continue;
		uint32_t number = intern(&values, buffer_span(&value));
		if (number == INTERN_NONE ||
		    (number == order.count && !array_append(&order, (struct keyed){ UINT64_MAX, number })))
			return error_no_memory();
		order.items[number].key -= profile->threads[i].samples_read;
	}
	if (!sort_keyed(order.items, order.count))
		return error_no_memory();
	buffer_printf(out, order.count ? "the %s with samples are " : "the recording has no %s",
		      filter->pid    ? "processes"
		      : filter->tid  ? "threads"
		      : filter->comm ? "thread names"
				     : "cgroups");
	for (size_t i = 0; i < order.count; i++)
		format_choice(out, i, intern_string(&values, (uint32_t)order.items[i].value));
	return buffer_check(&value);
}

static bool selects_some_thread(const struct sample_filter *filter, const struct profile *profile)
{
	for (uint32_t i = 0; i < profile->thread_count; i++) {
		if (profile->threads[i].samples_read &&
		    filter_selects_thread(filter, profile_process_of(profile, i), &profile->threads[i]))
			return true;
	}
	return false;
}

static struct symv_error *format_function_choices(struct buffer *out, const struct profile *profile)
{
	scoped(query_result_release) struct query_result all = { 0 };
	scoped(share_table_release) struct share_table table = { 0 };
	TRY(query_run(&(struct query){ 0 }, (const struct profile *[SIDE_COUNT]){ profile }, NULL, &all));
	TRY(share_table_init(&table, &all, grouping_by(GROUP_FUNCTION)));
	if (all.events.list.count)
		TRY(share_table_fill(&table, &all.events.list.items[0]));
	buffer_text(out, "the hottest functions are ");
	for (size_t i = 0; i < table.rows.count; i++)
		format_choice(out, i, table.rows.items[i].label->name);
	return NULL;
}

static void format_time_choices(struct buffer *out, struct time_range recorded)
{
	buffer_text(out, "the recording runs from +0 to +");
	format_seconds(out, recorded.end_ns - MIN(recorded.start_ns, recorded.end_ns), TIME_DECIMALS);
	buffer_text(out, ", or on the input's clock from ");
	format_seconds(out, recorded.start_ns, TIME_DECIMALS);
	buffer_text(out, " to ");
	format_seconds(out, recorded.end_ns, TIME_DECIMALS);
}

static struct symv_error *format_choices(struct buffer *out, const struct query *query, const struct profile *whole)
{
	const struct sample_filter *filter = &query->filter;
	if (whole->count_count && (query->focus || query->ignore))
		return format_function_choices(out, whole);
	const struct sample_filter parts[] = {
		{ .pid = filter->pid }, { .tid = filter->tid }, { .comm = filter->comm }, { .cgroup = filter->cgroup }
	};
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (!selects_some_thread(&parts[i], whole))
			return format_thread_choices(out, &parts[i], whole);
	}
	if (whole->count_count)
		buffer_text(out, "no thread ran, so leave out --no-idle");
	else if (!selects_some_thread(filter, whole))
		buffer_text(out, "no thread fits all the options at once, and --by process,thread,cgroup lists them");
	else if (filter->since.is_set || filter->until.is_set)
		format_time_choices(out, whole->recorded);
	else
		buffer_text(out, "the samples are of other events, which a report without --event shows");
	return NULL;
}

struct symv_error *choices_visit(const struct query *query, const struct profile *whole, summary_visitor *visit,
				 void *context, bool *ret_told)
{
	*ret_told = whole->thread_count > 0;
	if (!*ret_told)
		return NULL;
	scoped(buffer_release) struct buffer remedy = { 0 };
	TRY(format_choices(&remedy, query, whole));
	visit(context, "no samples match the selection", buffer_string(&remedy));
	return buffer_check(&remedy);
}

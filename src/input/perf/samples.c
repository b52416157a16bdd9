#include "input/perf/samples.h"

#include "input/perf/off_cpu.h"
#include "input/trace/text.h"
#include "perf/stack.h"

enum {
	DEFAULT_STACK_LIMIT = 127 /* of kernel.perf_event_max_stack */
};

struct sample_pass {
	const struct perf_samples *samples;
	struct sample_sink *sink;
	struct trace_printer *printer; /* NULL if nobody wants the text */
	struct trace_text text;
	struct map counter_values; /* the last, by counter_key() */
	struct map processes;      /* for off-CPU samples */
	struct perf_stack *stack;
};

static void sample_pass_release(struct sample_pass *pass)
{
	if (pass->printer)
		trace_printer_destroy(pass->printer);
	trace_text_release(&pass->text);
	map_release(&pass->counter_values);
	map_release(&pass->processes);
	free(pass->stack);
}

/* NULL unless the sample has a text. */
static const struct trace_format *format_of(const struct perf_samples *samples, const struct perf_attr *attr,
					    const struct perf_record *record)
{
	return attr->type == PERF_TYPE_TRACEPOINT ? trace_format_of(samples->formats, record->sample.raw) : NULL;
}

static struct symv_error *add_text(struct sample_pass *pass, const struct perf_attr *attr,
				   const struct perf_record *record)
{
	const struct trace_format *format = format_of(pass->samples, attr, record);
	if (!format)
		return NULL;
	struct span marked;
	TRY(trace_printer_next(pass->printer, format, record->sample.raw, &marked));
	trace_text_clear(&pass->text);
	trace_text_add_marked(&pass->text, marked);
	return trace_text_give(&pass->text, &pass->stack->sample);
}

static void add_deferred_frames(const struct perf_scan *scan, const struct perf_attr *attr, struct perf_stack *stack)
{
	uint64_t key = perf_deferred_key(stack->sample.head.tid, stack->deferred_cookie);
	uint64_t number = map_get(&scan->deferred_chain_numbers, key);
	if (number == MAP_ABSENT)
		stack->sample.head.flags |= SAMPLE_TRUNCATED;
	else
		perf_stack_add_deferred(stack, &attr->layout, scan->deferred_chains.keys.items[number]);
}

/*
 * An ID stands for one CPU's event. Where threads inherit it, each has a count of its own. Older perf also asks to
 * inherit events that count a whole CPU, for which that means nothing.
 */
static uint64_t counter_key(const struct perf_samples *samples, const struct perf_attr *leader, uint64_t id,
			    uint32_t tid)
{
	bool is_cpu_wide =
		samples->file->has_id_index ? leader->cpu_wide_id_count > 0 : samples->input->recording.all_processes;
	return (leader->flags & ATTR_INHERIT) && !is_cpu_wide ? hash_pair(id, tid) : id;
}

/* Under `perf record -e '{a,b}:S'` one sample reads a whole group. As in perf, each event that moved gets a sample. */
static struct symv_error *emit_for_each_counter(struct sample_pass *pass, const struct perf_attr *leader,
						struct span values)
{
	const struct perf_file *file = pass->samples->file;
	uint64_t format = leader->layout.read_format;
	uint64_t times_size =
		sizeof(uint64_t) * (uint64_t)__builtin_popcountll(
					   format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	struct cursor c = cursor_over_endian(values, file->big_endian);
	cursor_skip(&c, format & PERF_FORMAT_GROUP ? sizeof(uint64_t) + times_size : 0);
	while (cursor_remaining(&c)) {
		uint64_t value = cursor_u64(&c);
		cursor_skip(&c, format & PERF_FORMAT_GROUP ? 0 : times_size);
		uint64_t id = cursor_u64(&c);
		cursor_skip(&c, format & PERF_FORMAT_LOST ? sizeof(uint64_t) : 0);
		const struct perf_attr *attr = perf_file_attr_by_id(file, id);
		struct sample *sample = &pass->stack->sample;
		uint64_t key = counter_key(pass->samples, leader, id, sample->head.tid);
		uint64_t before = map_get(&pass->counter_values, key);
		sample->head.period = value - (before == MAP_ABSENT || before > value ? 0 : before);
		if (!attr || sample->head.period == 0 || value == MAP_ABSENT)
			continue;
		if (!map_put(&pass->counter_values, key, value))
			return error_no_memory();
		sample->head.type = (uint16_t)(attr - file->attrs.items);
		TRY(pass->sink->accept(pass->sink, sample));
	}
	return NULL;
}

static struct symv_error *note_damage(const struct sample_pass *pass)
{
	input_note_damage(pass->samples->input, "some samples are damaged, and were left out");
	return NULL;
}

static struct symv_error *read_wait(struct sample_pass *pass, const struct perf_attr *attr, struct perf_record *record)
{
	if (!pass->processes.count && !perf_off_cpu_list_processes(pass->samples->scan, &pass->processes))
		return error_no_memory();
	if (!perf_off_cpu_fill(pass->stack, attr, &pass->processes, record))
		return note_damage(pass);
	struct sample *sample = &pass->stack->sample;
	sample_limit_depth(sample);
	sample->head.type = (uint16_t)(attr - pass->samples->file->attrs.items);
	return pass->sink->accept(pass->sink, sample);
}

static struct symv_error *read_sample(void *context, const struct perf_attr *attr, struct span bytes, bool lasts)
{
	struct sample_pass *pass = context;
	struct perf_record record;
	if (unlikely(!perf_record_decode(&attr->layout, bytes, &record)))
		return note_damage(pass);
	if (unlikely(attr->is_off_cpu))
		return read_wait(pass, attr, &record);
	struct perf_stack *stack = pass->stack;
	struct sample *sample = &stack->sample;
	perf_stack_fill(stack, &attr->layout, &record);
	stack->user.stack_lasts = lasts;
	if (stack->deferred_cookie)
		add_deferred_frames(pass->samples->scan, attr, stack);
	uint32_t stack_limit = attr->stack_limit ?: DEFAULT_STACK_LIMIT;
	if (sample->depth == stack_limit && record.sample.call_chain.size) {
		sample->head.flags |= SAMPLE_TRUNCATED;
		sample->head.truncation = TRUNCATION_DEPTH_LIMIT;
	}
	sample_limit_depth(sample);
	sample->head.type = (uint16_t)(attr - pass->samples->file->attrs.items);
	if (pass->printer)
		TRY(add_text(pass, attr, &record));
	if (record.sample.read_values.size && (attr->layout.read_format & PERF_FORMAT_ID))
		return emit_for_each_counter(pass, attr, record.sample.read_values);
	return pass->sink->accept(pass->sink, sample);
}

struct symv_error *perf_samples_read(const struct perf_samples *samples, trace_feeder *feeder, struct sample_sink *sink)
{
	scoped(sample_pass_release) struct sample_pass pass = { samples, sink, .stack = malloc(sizeof(*pass.stack)) };
	if (!pass.stack)
		return error_no_memory();
	if (sink->wants_text && samples->formats->formats.count)
		TRY(trace_printer_create(samples->input, samples->formats, feeder, &pass.printer));
	return perf_visit_in_order(samples->file, samples->scan->blocks, read_sample, &pass);
}

static struct symv_error *feed_sample(void *context, const struct perf_attr *attr, struct span bytes, bool lasts)
{
	(void)lasts;
	const struct sample_pass *pass = context;
	struct perf_record record;
	const struct trace_format *format =
		perf_record_decode(&attr->layout, bytes, &record) ? format_of(pass->samples, attr, &record) : NULL;
	return format ? trace_printer_feed(pass->printer, format, record.sample.raw) : NULL;
}

struct symv_error *perf_samples_feed(const struct perf_samples *samples, struct trace_printer *printer)
{
	return perf_visit_in_order(samples->file, samples->scan->blocks, feed_sample,
				   &(struct sample_pass){ .samples = samples, .printer = printer });
}

/* The default layout of `perf script`. */
#include "base/io/format.h"
#include "base/io/parallel_writer.h"
#include "base/time.h"
#include "output/location.h"
#include "output/output.h"
#include "output/text_list.h"

/* perf's column widths. */
enum {
	COMM_WIDTH = 16,
	TID_WIDTH = 5,
	CPU_WIDTH = 3,
	TIME_WIDTH = 12,
	TIME_DECIMALS = 6,
	PERIOD_WIDTH = 10,
	ADDRESS_WIDTH = 16,
};

enum {
	BATCH_SAMPLES = 32 << 10,
	PREFETCH_DISTANCE = 4,
};

struct script {
	const struct profile *profile;
	struct writer *writer;
	struct text_list chain_frames; /* by location: whole lines of a call chain */
	struct text_list lone_frames;  /* by location: the end of the line of a sample without a call chain */
	struct text_list comms;
	struct text_list types;
	unsigned int threads;
	ARRAY(struct profile_sample) batch;
	struct arena batch_texts;
};

static void script_release(struct script *script)
{
	text_list_release(&script->chain_frames);
	text_list_release(&script->lone_frames);
	text_list_release(&script->comms);
	text_list_release(&script->types);
	free(script->batch.items);
	arena_release(&script->batch_texts);
}

static void format_symbol(struct buffer *out, const struct symv_result *result)
{
	if (result->frame_count == 0) {
		buffer_text(out, "[unknown]");
	} else if (result->symbol && result->object && strcmp(result->object, "[bpf]") == 0) {
		format_name(out, result->symbol);
		buffer_text(out, "+0x");
		format_hex(out, result->symbol_offset);
	} else {
		location_format_function(out, result);
	}
}

/* Consumers tell kernel frames by perf's spelling. */
static void format_object(struct buffer *out, const char *object)
{
	if (!object)
		object = "[unknown]";
	buffer_text(out, " (");
	format_name(out, strcmp(object, "[kernel]") == 0 ? "[kernel.kallsyms]" : object);
	buffer_text(out, ")\n");
}

static void format_source_line(struct buffer *out, const struct symv_frame *frame)
{
	if (!frame->file)
		return;
	buffer_text(out, "  ");
	format_name(out, frame->file);
	buffer_u8(out, ':');
	format_decimal(out, frame->line);
	buffer_u8(out, '\n');
}

/* In a call chain, perf shows user code by its offset in the file. */
static void format_chain_address(struct buffer *out, const struct symv_result *result)
{
	bool in_file = (result->flags & (SYMV_RESULT_HAS_OFFSET | SYMV_RESULT_KERNEL)) == SYMV_RESULT_HAS_OFFSET;
	buffer_u8(out, '\t');
	format_hex_padded(out, in_file ? result->offset : result->address, ADDRESS_WIDTH, ' ');
	buffer_u8(out, ' ');
}

static void format_chain_frames(struct buffer *out, const struct symv_result *result, bool lines)
{
	for (size_t i = 0; i + 1 < result->frame_count; i++) {
		format_chain_address(out, result);
		format_name(out, result->frames[i].function ? result->frames[i].function : "[unknown]");
		buffer_text(out, "+0x");
		format_hex(out, result->symbol_offset);
		format_object(out, "inlined");
		if (lines)
			format_source_line(out, &result->frames[i]);
	}
	format_chain_address(out, result);
	format_symbol(out, result);
	format_object(out, result->object);
	if (lines && result->frame_count)
		format_source_line(out, &result->frames[result->frame_count - 1]);
}

static void format_lone_frame(struct buffer *out, const struct symv_result *result, bool lines)
{
	buffer_u8(out, ' ');
	format_hex_padded(out, result->address, ADDRESS_WIDTH, ' ');
	buffer_u8(out, ' ');
	format_symbol(out, result);
	format_object(out, result->object);
	if (lines && result->frame_count)
		format_source_line(out, &result->frames[0]);
}

static void pad_to(struct buffer *out, size_t width, size_t size)
{
	if (size < width)
		buffer_fill(out, ' ', width - size);
}

static void format_tid(struct buffer *out, uint32_t tid, size_t width)
{
	if (tid != UINT32_MAX) {
		format_decimal_padded(out, tid, width, ' ');
		return;
	}
	pad_to(out, width, strlen("-1"));
	buffer_text(out, "-1");
}

static void format_task(struct buffer *out, struct span comm, uint32_t tid, bool aligned)
{
	if (comm.size) {
		pad_to(out, aligned ? COMM_WIDTH : 0, comm.size);
		buffer_append(out, comm);
	} else {
		pad_to(out, aligned ? COMM_WIDTH : 0, 1 + TID_WIDTH);
		buffer_u8(out, ':');
		format_tid(out, tid, 0);
	}
	buffer_u8(out, ' ');
	format_tid(out, tid, TID_WIDTH);
	buffer_u8(out, ' ');
}

static void format_head(struct buffer *out, const struct sample_head *head, uint32_t type_flags)
{
	if (head->cpu != SAMPLE_NO_CPU) {
		buffer_u8(out, '[');
		format_decimal_padded(out, head->cpu, CPU_WIDTH, '0');
		buffer_text(out, "] ");
	}
	if (type_flags & SAMPLE_TYPE_HAS_TIME) {
		format_decimal_padded(out, head->time_ns / NS_PER_SECOND, TIME_WIDTH - TIME_DECIMALS - 1, ' ');
		buffer_u8(out, '.');
		format_decimal_padded(out, head->time_ns % NS_PER_SECOND / 1000, TIME_DECIMALS, '0');
		buffer_text(out, ": ");
	}
	if (!(type_flags & SAMPLE_TYPE_TRACEPOINT)) {
		format_decimal_padded(out, head->period, PERIOD_WIDTH, ' ');
		buffer_u8(out, ' ');
	}
}

/* Stacks lie anywhere in memory, and so do the locations that each points to. */
static inline __attribute__((always_inline)) void prefetch_after(const struct script *script, size_t index)
{
	if (index + 2 * (size_t)PREFETCH_DISTANCE >= script->batch.count)
		return;
	const struct profile_sample *near = &script->batch.items[index + PREFETCH_DISTANCE];
	__builtin_prefetch(&script->profile->stacks[near[PREFETCH_DISTANCE].stack]);
	__builtin_prefetch(script->profile->stacks[near->stack].locations);
}

static void format_sample(const void *context, size_t index, struct buffer *out)
{
	const struct script *script = context;
	const struct profile_sample *sample = &script->batch.items[index];
	const struct profile_stack *stack = &script->profile->stacks[sample->stack];
	prefetch_after(script, index);
	uint32_t type_flags = script->profile->types[sample->head.type].flags;
	bool chain = type_flags & SAMPLE_TYPE_HAS_CALL_CHAIN || stack->depth > 1 || stack->is_unsampled;

	format_task(out, text_list_get(&script->comms, sample->thread), sample->head.tid, !chain);
	format_head(out, &sample->head, type_flags);
	buffer_append(out, text_list_get(&script->types, sample->head.type));
	if (sample->text.size)
		format_text(out, sample->text);
	if (chain) {
		buffer_u8(out, '\n');
		if (stack->is_unsampled)
			buffer_printf(out, "\t%*d " LABEL_UNSAMPLED_NAME " ([unknown])\n", ADDRESS_WIDTH, 0);
		for (size_t i = 0; i < stack->depth; i++)
			buffer_append(out, text_list_get(&script->chain_frames, stack->locations[i]));
		buffer_u8(out, '\n');
	} else if (stack->depth && !sample->text.size) {
		buffer_append(out, text_list_get(&script->lone_frames, stack->locations[0]));
	} else {
		buffer_u8(out, '\n');
	}
}

static struct symv_error *write_batch(struct script *script)
{
	TRY(writer_write_items(script->writer, script->threads, script->batch.count, format_sample, script));
	script->batch.count = 0;
	arena_release(&script->batch_texts);
	return NULL;
}

static struct symv_error *add_sample(void *context, const struct profile_sample *sample)
{
	struct script *script = context;
	struct profile_sample copy = *sample;
	if (!span_own(&script->batch_texts, &copy.text) || !array_append(&script->batch, copy))
		return error_no_memory();
	return script->batch.count == BATCH_SAMPLES ? write_batch(script) : NULL;
}

static struct symv_error *format_names(struct script *script)
{
	const struct profile *profile = script->profile;
	for (size_t i = 0; i < profile->thread_count; i++) {
		format_name(&script->comms.text, profile->threads[i].comm);
		TRY(text_list_end(&script->comms));
	}
	size_t width = 0;
	for (size_t i = 0; i < profile->count_count; i++)
		width = MAX(width, strlen(profile->types[profile->counts[i].type].name));
	for (size_t i = 0; i < profile->type_count; i++) {
		pad_to(&script->types.text, width, strlen(profile->types[i].name));
		format_name(&script->types.text, profile->types[i].name);
		buffer_text(&script->types.text, ": ");
		TRY(text_list_end(&script->types));
	}
	return NULL;
}

struct symv_error *output_script(const struct output_request *request, struct writer *writer)
{
	const struct profile *profile = request->result->profiles[SIDE_NEW];
	scoped(script_release) struct script script = { .profile = profile,
							.writer = writer,
							.threads = request->threads };
	bool any_lone = false;
	for (size_t i = 0; i < profile->type_count; i++)
		any_lone |= !(profile->types[i].flags & SAMPLE_TYPE_HAS_CALL_CHAIN);
	for (size_t i = 0; i < profile->location_count; i++) {
		format_chain_frames(&script.chain_frames.text, profile->locations[i].result, request->lines);
		TRY(text_list_end(&script.chain_frames));
		if (any_lone) {
			format_lone_frame(&script.lone_frames.text, profile->locations[i].result, request->lines);
			TRY(text_list_end(&script.lone_frames));
		}
	}
	TRY(format_names(&script));
	return profile->replay(profile, add_sample, &script) ?: write_batch(&script);
}

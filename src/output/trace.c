/* The layout of `trace-cmd report`. */
#include "base/io/format.h"
#include "output/output.h"
#include "output/text_list.h"

/* trace-cmd's column widths. */
enum {
	COMM_WIDTH = 16,
	PID_WIDTH = 5,
	CPU_WIDTH = 3,
	SECONDS_WIDTH = 5,
	TIME_DECIMALS = 6,
	COUNT_WIDTH = 12,
	EVENT_WIDTH = 20,
	NS_PER_US = 1000,
	US_PER_SECOND = 1000000,
};

struct trace {
	const struct profile *profile;
	const struct recording *recording; /* all zeros for several inputs, which have no one layout */
	struct writer *writer;
	struct text_list instances;
	struct text_list comms;
	struct text_list types;
	struct text_list frames; /* by location, for samples without a text */
	struct text_list places; /* by location: with --lines, what follows an event's text */
};

static void trace_release(struct trace *trace)
{
	text_list_release(&trace->instances);
	text_list_release(&trace->comms);
	text_list_release(&trace->types);
	text_list_release(&trace->frames);
	text_list_release(&trace->places);
}

static void pad(struct buffer *out, size_t width, size_t used)
{
	buffer_fill(out, ' ', used < width ? width - used : 0);
}

static void format_loss(struct buffer *out, const struct sample_head *head)
{
	buffer_text(out, "CPU:");
	format_decimal(out, head->cpu);
	buffer_text(out, " [");
	if (head->lost_before != SAMPLE_LOST_SOME) {
		format_decimal(out, head->lost_before);
		buffer_u8(out, ' ');
	}
	buffer_text(out, "EVENTS DROPPED]\n");
}

static void format_time(struct buffer *out, const struct recording *recording, uint64_t time)
{
	time += recording->shown_time_offset_ns;
	if (recording->time_is_count) {
		format_decimal_padded(out, time, COUNT_WIDTH, ' ');
		return;
	}
	uint64_t time_us = (time + NS_PER_US / 2) / NS_PER_US;
	buffer_u8(out, ' ');
	format_decimal_padded(out, time_us / US_PER_SECOND, SECONDS_WIDTH, ' ');
	buffer_u8(out, '.');
	format_decimal_padded(out, time_us % US_PER_SECOND, TIME_DECIMALS, '0');
}

/* Tabs stay, and so do the newlines of an event that is meant to have them. */
static void format_event_text(struct buffer *out, struct span text, bool multiline)
{
	size_t start = 0;
	for (size_t i = 0; i < text.size; i++) {
		if (text.data[i] != '\t' && (text.data[i] != '\n' || !multiline))
			continue;
		format_text(out, span_of(text.data + start, i - start));
		buffer_u8(out, text.data[i]);
		start = i + 1;
	}
	format_text(out, span_after(text, start));
}

static struct symv_error *write_sample(void *context, const struct profile_sample *sample)
{
	const struct trace *trace = context;
	const struct sample_head *head = &sample->head;
	struct buffer *out = &trace->writer->out;
	if (trace->recording->instance_count > 1)
		buffer_append(out, text_list_get(&trace->instances, head->instance));
	if (head->lost_before)
		format_loss(out, head);
	buffer_append(out, text_list_get(&trace->comms, sample->thread));
	size_t start = out->size;
	format_decimal(out, head->tid);
	pad(out, PID_WIDTH, out->size - start);
	buffer_text(out, " [");
	format_decimal_padded(out, head->cpu == SAMPLE_NO_CPU ? 0 : head->cpu, CPU_WIDTH, '0');
	buffer_u8(out, ']');
	format_time(out, trace->recording, head->time_ns);
	buffer_append(out, text_list_get(&trace->types, head->type));

	format_event_text(out, sample->text, trace->profile->types[head->type].flags & SAMPLE_TYPE_MULTILINE);
	const struct profile_stack *stack = &trace->profile->stacks[sample->stack];
	if (stack->is_unsampled)
		buffer_text(out, "\n\t=> " LABEL_UNSAMPLED_NAME);
	const struct text_list *frames = sample->text.size ? &trace->places : &trace->frames;
	for (size_t i = 0; i < stack->depth; i++)
		buffer_append(out, text_list_get(frames, stack->locations[i]));
	buffer_u8(out, '\n');
	return writer_pace(trace->writer);
}

static struct symv_error *format_instances(struct trace *trace)
{
	const struct recording *recording = trace->recording;
	size_t width = 0;
	for (size_t i = 0; i < recording->instance_count; i++)
		width = MAX(width, strlen(recording->instance_names[i]));
	for (size_t i = 0; i < recording->instance_count; i++) {
		const char *name = recording->instance_names[i];
		pad(&trace->instances.text, width, strlen(name));
		format_name(&trace->instances.text, name);
		buffer_text(&trace->instances.text, *name ? ": " : "  ");
		TRY(text_list_end(&trace->instances));
	}
	return NULL;
}

static struct symv_error *format_names(struct trace *trace)
{
	const struct profile *profile = trace->profile;
	for (size_t i = 0; i < profile->thread_count; i++) {
		const char *comm = *profile->threads[i].comm ? profile->threads[i].comm : "<...>";
		pad(&trace->comms.text, COMM_WIDTH, strlen(comm));
		format_name(&trace->comms.text, comm);
		buffer_u8(&trace->comms.text, '-');
		TRY(text_list_end(&trace->comms));
	}
	for (size_t i = 0; i < profile->type_count; i++) {
		buffer_text(&trace->types.text, ": ");
		format_name(&trace->types.text, profile->types[i].name);
		buffer_text(&trace->types.text, ": ");
		pad(&trace->types.text, EVENT_WIDTH, strlen(profile->types[i].name));
		TRY(text_list_end(&trace->types));
	}
	return format_instances(trace);
}

static void format_frame(struct buffer *out, const char *margin, const struct symv_result *result, size_t index,
			 bool lines)
{
	const struct symv_frame *frame = index < result->frame_count ? &result->frames[index] : NULL;
	buffer_text(out, margin);
	if (frame && frame->function) {
		format_name(out, frame->function);
	} else {
		buffer_text(out, "0x");
		format_hex(out, result->address);
	}
	if (index + 1 < result->frame_count)
		buffer_text(out, " (inlined)");
	if (!lines || !frame || !frame->file)
		return;
	buffer_text(out, " at ");
	format_name(out, frame->file);
	buffer_u8(out, ':');
	format_decimal(out, frame->line);
}

static struct symv_error *format_frames(struct trace *trace, bool lines)
{
	for (size_t i = 0; i < trace->profile->location_count; i++) {
		const struct symv_result *result = trace->profile->locations[i].result;
		size_t count = MAX(result->frame_count, 1);
		for (size_t j = lines ? 0 : count - 1; j < count; j++) {
			format_frame(&trace->frames.text, "\n\t=> ", result, j, lines);
			if (lines && result->frame_count && result->frames[j].file)
				format_frame(&trace->places.text, "\n\t   ", result, j, lines);
		}
		TRY(text_list_end(&trace->frames));
		TRY(text_list_end(&trace->places));
	}
	return NULL;
}

struct symv_error *output_trace(const struct output_request *request, struct writer *writer)
{
	static const struct recording several = { 0 };
	const struct profile *profile = request->result->profiles[SIDE_NEW];
	scoped(trace_release) struct trace trace = {
		.profile = profile,
		.recording = profile->recording_count == 1 ? profile->recordings[0] : &several,
		.writer = writer,
	};
	TRY(format_names(&trace));
	TRY(format_frames(&trace, request->lines));
	uint32_t cpu_count = 0;
	for (size_t i = 0; i < profile->recording_count; i++)
		cpu_count = MAX(cpu_count, profile->recordings[i]->cpu_count);
	buffer_printf(&writer->out, "cpus=%u\n", cpu_count);
	return profile->replay(profile, write_sample, &trace);
}

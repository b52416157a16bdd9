#include "input/trace/input.h"

#include "base/io/text.h"
#include "input/trace/arguments.h"
#include "input/trace/kernel.h"
#include "input/trace/printer.h"
#include "input/trace/text.h"
#include "input/trace/walk.h"
#include "input/waits/schedule.h"

enum event_shape {
	SHAPE_PLAIN,
	SHAPE_KERNEL_STACK,
	SHAPE_USER_STACK,
	/* trace-cmd prints these itself, and so do we. */
	SHAPE_FUNCTION,
	SHAPE_GRAPH_ENTRY,
	SHAPE_GRAPH_EXIT,
};

/* What is needed of a format that the trace has events of. */
struct event_class {
	bool is_used;
	uint16_t type;
	enum event_shape shape;
	struct trace_field pid;
	struct trace_field address; /* the function, or the first frame */
	struct trace_field detail;  /* the caller, the depth in the graph, or a stack's size or process */
	struct trace_field call_time;
	struct trace_field return_time;
	/* The function graph has these if the kernel was built for them. */
	struct trace_field arguments;
	struct trace_field return_address;
	struct trace_field return_value;
};

struct trace_input {
	struct input input;
	struct trace_file file;
	struct event_class *classes; /* by the format's index */
	ARRAY(struct sample_type) types;
	ARRAY(const char *) comms;
	struct map comm_indexes; /* by pid */
	bool *is_unnamable;      /* by instance: its addresses are of another boot than the symbols */
};

static struct trace_input *trace_of(const struct input *input)
{
	return container_of(input, struct trace_input, input);
}

static struct event_class *class_of(const struct trace_input *trace, const struct trace_format *format)
{
	return &trace->classes[format - trace->file.formats.formats.items];
}

static uint64_t value_of(const struct trace_input *trace, const struct trace_field *field, struct span record)
{
	return trace_field_value(field, record, trace->file.formats.big_endian);
}

static void find_shape(const struct trace_format *format, struct event_class *class)
{
	static const struct {
		const char *name;
		enum event_shape shape;
		const char *address;
		const char *detail;
	} shapes[] = {
		{ "function", SHAPE_FUNCTION, "ip", "parent_ip" },
		{ "funcgraph_entry", SHAPE_GRAPH_ENTRY, "func", "depth" },
		{ "fgraph_retaddr_entry", SHAPE_GRAPH_ENTRY, "func", "depth" },
		{ "funcgraph_exit", SHAPE_GRAPH_EXIT, "func", "depth" },
		{ "kernel_stack", SHAPE_KERNEL_STACK, "caller", "size" },
		{ "user_stack", SHAPE_USER_STACK, "caller", "tgid" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(shapes) && strcmp(format->system, "ftrace") == 0; i++) {
		if (strcmp(format->name, shapes[i].name) != 0)
			continue;
		class->address = trace_find_field(format->text, shapes[i].address);
		class->detail = trace_find_field(format->text, shapes[i].detail);
		class->call_time = trace_find_field(format->text, "calltime");
		class->return_time = trace_find_field(format->text, "rettime");
		class->arguments = trace_find_field(format->text, "args");
		class->return_address = trace_find_field(format->text, "retaddr");
		class->return_value = trace_find_field(format->text, "retval");
		class->shape = class->address.offset ? shapes[i].shape : SHAPE_PLAIN;
	}
}

static struct symv_error *use_format(struct trace_input *trace, const struct trace_format *format)
{
	struct event_class *class = class_of(trace, format);
	if (class->is_used)
		return NULL;
	if (trace->types.count == SAMPLE_TYPE_LIMIT)
		return error_new(SYMV_ERROR_LIMIT, "%s: too many kinds of event", trace->file.name);
	class->is_used = true;
	class->type = (uint16_t)trace->types.count;
	class->pid = trace_find_field(format->text, "common_pid");
	find_shape(format, class);
	struct sample_type type = { format->name, SAMPLE_TYPE_HAS_TIME | SAMPLE_TYPE_HAS_CPU | SAMPLE_TYPE_TRACEPOINT };
	type.flags |= class->shape == SHAPE_PLAIN ? 0 : SAMPLE_TYPE_HAS_CALL_CHAIN;
	type.flags |= trace_format_is_multiline(format) ? SAMPLE_TYPE_MULTILINE : 0;
	return array_append(&trace->types, type) ? NULL : error_no_memory();
}

static struct symv_error *note_loss(const struct trace_record *record, struct event_sink *sink)
{
	struct event gap = {
		.kind = EVENT_GAP,
		.time_ns = record->time,
		.gap = { record->time, record->lost_before == SAMPLE_LOST_SOME ? 0 : record->lost_before, GAP_SAMPLES },
	};
	return event_emit(sink, &gap);
}

/* Finds the time span, and the formats and instances that have events. */
static struct symv_error *inspect_records(struct trace_input *trace, struct event_sink *sink, bool *ret_has_events)
{
	struct recording *recording = &trace->input.recording;
	auto_trace_walk struct trace_walk *walk = NULL;
	TRY(trace_walk_create(&trace->file, &walk));
	bool has_strays = false;
	for (const struct trace_record *record; (record = trace_walk_next(walk));) {
		const struct trace_format *format = trace_format_of(&trace->file.formats, record->data);
		has_strays |= !format;
		if (!format)
			continue;
		TRY(use_format(trace, format));
		if (record->lost_before)
			TRY(note_loss(record, sink));
		ret_has_events[record->stream->instance] = true;
		if (!recording->start_ns || record->time < recording->start_ns)
			recording->start_ns = record->time;
		recording->end_ns = MAX(recording->end_ns, record->time);
	}
	recording->sample_types = trace->types.items;
	recording->sample_type_count = trace->types.count;
	TRY(input_absorb_damage(&trace->input, trace_walk_status(walk)));
	if (has_strays)
		input_note_damage(&trace->input, "some events have no format in the file, and were left out");
	return NULL;
}

/* One set of mappings serves the whole file: this boot's, unless no event is from it. */
static struct span choose_boot(struct trace_input *trace, const bool *has_events)
{
	struct span chosen = { 0 };
	for (uint32_t i = 0; i < trace->file.instances.count; i++) {
		if (!has_events[i])
			continue;
		chosen = trace_last_boot_info(&trace->file, i);
		if (!chosen.size)
			break;
	}
	for (uint32_t i = 0; i < trace->file.instances.count; i++)
		trace->is_unnamable[i] = has_events[i] && !span_equal(trace_last_boot_info(&trace->file, i), chosen);
	return chosen;
}

static struct symv_error *read_events(struct input *input, struct event_sink *sink)
{
	struct trace_input *trace = trace_of(input);
	bool *has_events = arena_array(&input->arena, trace->file.instances.count, sizeof(bool));
	if (!has_events)
		return error_no_memory();
	TRY(inspect_records(trace, sink, has_events));
	return trace_describe_kernel(&trace->file, choose_boot(trace, has_events), input, sink);
}

struct sample_pass {
	struct trace_input *trace;
	struct sample_sink *sink;
	struct trace_walk *walk;
	struct trace_printer *printer; /* NULL if nobody wants the text */
	struct trace_text text;
	struct trace_prototypes prototypes;
	struct buffer arguments;
	struct sample sample;
	struct frame frames[SAMPLE_DEPTH_LIMIT];
};

static void sample_pass_destroy(struct sample_pass *pass)
{
	if (pass->printer)
		trace_printer_destroy(pass->printer);
	if (pass->walk)
		trace_walk_destroy(pass->walk);
	trace_text_release(&pass->text);
	trace_prototypes_release(&pass->prototypes);
	buffer_release(&pass->arguments);
	free(pass);
}
DEFINE_SCOPED(struct sample_pass, sample_pass_destroy)

static void add_frame(struct sample_pass *pass, enum frame_kind kind, uint64_t address, bool is_return)
{
	if (pass->trace->is_unnamable[pass->sample.head.instance])
		kind = kind == FRAME_KERNEL ? FRAME_GUEST_KERNEL : FRAME_GUEST_USER;
	pass->frames[pass->sample.depth++] = frame_at(kind, address, is_return);
}

/* The format declares eight frames, and the record holds as many as there were. Old kernels end them with -1. */
static void add_stack(struct sample_pass *pass, const struct event_class *class, struct span record)
{
	const struct trace_formats *formats = &pass->trace->file.formats;
	uint64_t detail = value_of(pass->trace, &class->detail, record);
	bool is_kernel = class->shape == SHAPE_KERNEL_STACK;
	uint64_t limit = is_kernel && detail ? MIN(detail, SAMPLE_DEPTH_LIMIT) : SAMPLE_DEPTH_LIMIT;
	uint64_t end_mark = formats->long_size == sizeof(uint32_t) ? UINT32_MAX : UINT64_MAX;
	struct cursor c = cursor_over_endian(span_after(record, class->address.offset), formats->big_endian);
	for (bool is_return = is_kernel; pass->sample.depth < limit; is_return = true) {
		uint64_t address = cursor_uint(&c, formats->long_size);
		if (address == 0 || address == end_mark)
			break;
		add_frame(pass, is_kernel ? FRAME_KERNEL : FRAME_USER, address, is_return);
	}
	if (is_kernel)
		return;
	pass->sample.head.pid = detail ? (uint32_t)detail : pass->sample.head.pid;
	if ((uint64_t)pass->sample.depth * formats->long_size == class->address.size) {
		pass->sample.head.flags |= SAMPLE_TRUNCATED;
		pass->sample.head.truncation = TRUNCATION_DEPTH_LIMIT;
	}
}

static struct trace_graph_exit read_exit(const struct trace_input *trace, const struct event_class *class,
					 struct span record)
{
	return (struct trace_graph_exit){
		.duration_ns =
			value_of(trace, &class->return_time, record) - value_of(trace, &class->call_time, record),
		.has_value = class->return_value.size,
		.value = value_of(trace, &class->return_value, record),
	};
}

/* The exit that directly follows this entry, or one with no duration. The entry's bytes may be gone afterwards. */
static struct trace_graph_exit take_own_exit(struct sample_pass *pass)
{
	const struct trace_input *trace = pass->trace;
	const struct trace_record *next = trace_walk_peek(pass->walk);
	const struct trace_format *format = next ? trace_format_of(&trace->file.formats, next->data) : NULL;
	const struct event_class *class = format ? class_of(trace, format) : NULL;
	if (!class || class->shape != SHAPE_GRAPH_EXIT || next->lost_before ||
	    value_of(trace, &class->pid, next->data) != pass->sample.head.tid ||
	    value_of(trace, &class->address, next->data) != pass->frames[0].value)
		return (struct trace_graph_exit){ .duration_ns = TRACE_NO_DURATION };
	struct trace_graph_exit exit = read_exit(trace, class, next->data);
	trace_walk_drop_peeked(pass->walk);
	return exit;
}

/* As in trace-cmd, a function that calls nothing is one event, not an entry and an exit. */
static struct symv_error *read_graph_entry(struct sample_pass *pass, const struct event_class *class,
					   struct span record)
{
	uint64_t function = pass->frames[0].value;
	uint64_t depth = value_of(pass->trace, &class->detail, record);
	uint64_t caller = value_of(pass->trace, &class->return_address, record);
	if (caller)
		add_frame(pass, FRAME_KERNEL, caller, true);
	pass->arguments.size = 0;
	/* The file's symbols do not say which function another boot had at an address. */
	bool is_this_boot = !trace_last_boot_info(&pass->trace->file, pass->sample.head.instance).size;
	if (class->arguments.offset && pass->printer)
		TRY(trace_arguments_text(&pass->prototypes, is_this_boot ? function : 0,
					 span_after(record, class->arguments.offset), &pass->arguments));
	struct trace_graph_exit exit = take_own_exit(pass);
	bool is_leaf = exit.duration_ns != TRACE_NO_DURATION;
	struct buffer *text = &pass->text.bytes;
	trace_text_graph_margin(text, exit.duration_ns, depth);
	trace_text_address(&pass->text, function, TEXT_ADDRESS_BARE);
	buffer_u8(text, '(');
	buffer_append(text, buffer_span(&pass->arguments));
	buffer_text(text, is_leaf ? ");" : ")");
	if (caller) {
		buffer_text(text, " /* <-");
		trace_text_address(&pass->text, caller, 0);
		buffer_text(text, " */");
	}
	buffer_text(text, is_leaf ? "" : " {");
	trace_text_return_value(text, &exit);
	return buffer_check(&pass->arguments);
}

static struct symv_error *read_function(struct sample_pass *pass, const struct event_class *class, struct span record)
{
	struct buffer *text = &pass->text.bytes;
	uint64_t function = value_of(pass->trace, &class->address, record);
	uint64_t detail = value_of(pass->trace, &class->detail, record);
	add_frame(pass, FRAME_KERNEL, function, false);
	if (class->shape == SHAPE_GRAPH_ENTRY)
		return read_graph_entry(pass, class, record);
	if (class->shape == SHAPE_GRAPH_EXIT) {
		struct trace_graph_exit exit = read_exit(pass->trace, class, record);
		trace_text_graph_margin(text, exit.duration_ns, detail);
		buffer_u8(text, '}');
		trace_text_return_value(text, &exit);
	} else {
		add_frame(pass, FRAME_KERNEL, detail, true);
		trace_text_address(&pass->text, function, 0);
		buffer_text(text, " <-- ");
		trace_text_address(&pass->text, detail, 0);
	}
	return NULL;
}

static const char *comm_of(const struct trace_input *trace, uint32_t tid)
{
	uint64_t index = map_get(&trace->comm_indexes, tid);
	return tid == 0 ? "<idle>" : index == MAP_ABSENT ? "<...>" : trace->comms.items[index];
}

static struct symv_error *read_sample(struct sample_pass *pass, const struct trace_format *format,
				      const struct trace_record *record)
{
	const struct trace_input *trace = pass->trace;
	const struct event_class *class = class_of(trace, format);
	uint32_t tid = (uint32_t)value_of(trace, &class->pid, record->data);
	pass->sample = (struct sample){
		.head = { .time_ns = record->time,
			  .pid = tid,
			  .tid = tid,
			  .cpu = record->stream->cpu,
			  .type = class->type,
			  .lost_before = record->lost_before,
			  .instance = (uint16_t)record->stream->instance },
		.frames = pass->frames,
		.comm = comm_of(trace, tid),
	};
	trace_text_clear(&pass->text);
	pass->text.is_foreign = trace->is_unnamable[record->stream->instance];
	if (class->shape >= SHAPE_FUNCTION) {
		TRY(read_function(pass, class, record->data));
	} else if (pass->printer) {
		struct span marked;
		TRY(trace_printer_next(pass->printer, format, record->data, &marked));
		trace_text_add_marked(&pass->text, marked);
	}
	if (class->shape == SHAPE_KERNEL_STACK || class->shape == SHAPE_USER_STACK)
		add_stack(pass, class, record->data);
	if (pass->printer)
		TRY(trace_text_give(&pass->text, &pass->sample));
	return pass->sink->accept(pass->sink, &pass->sample);
}

static struct symv_error *feed_printer(struct input *input, struct trace_printer *printer)
{
	const struct trace_input *trace = trace_of(input);
	auto_trace_walk struct trace_walk *walk = NULL;
	TRY(trace_walk_create(&trace->file, &walk));
	for (const struct trace_record *record; (record = trace_walk_next(walk));) {
		const struct trace_format *format = trace_format_of(&trace->file.formats, record->data);
		if (format && class_of(trace, format)->shape < SHAPE_FUNCTION)
			TRY(trace_printer_feed(printer, format, record->data));
	}
	return NULL;
}

static struct symv_error *read_samples(struct input *input, struct sample_sink *sink)
{
	enum {
		RECORDS_PER_PROGRESS = 1 << 16
	};
	struct trace_input *trace = trace_of(input);
	const struct recording *recording = &input->recording;
	scoped(sample_pass_destroy_scoped) struct sample_pass *pass = calloc(1, sizeof(*pass));
	if (!pass)
		return error_no_memory();
	pass->trace = trace;
	pass->sink = sink;
	pass->prototypes.file = &trace->file;
	TRY(trace_walk_create(&trace->file, &pass->walk));
	if (sink->wants_text)
		TRY(trace_printer_create(input, &trace->file.formats, feed_printer, &pass->printer));
	uint64_t span_ns = recording->end_ns - recording->start_ns + 1;
	uint64_t count = 0;
	for (const struct trace_record *record; (record = trace_walk_next(pass->walk));) {
		if (++count % RECORDS_PER_PROGRESS == 0)
			notice_progress(input->notices, "Reading events", record->time - recording->start_ns, span_ns);
		const struct trace_format *format = trace_format_of(&trace->file.formats, record->data);
		if (format && class_of(trace, format)->is_used)
			TRY(read_sample(pass, format, record));
	}
	notice_progress(input->notices, "Reading events", span_ns, span_ns);
	return input_absorb_damage(input, trace_walk_status(pass->walk));
}

static struct symv_error *read_schedule(struct input *input, struct schedule *schedule)
{
	const struct trace_input *trace = trace_of(input);
	auto_trace_walk struct trace_walk *walk = NULL;
	TRY(trace_walk_create(&trace->file, &walk));
	schedule->big_endian = trace->file.formats.big_endian;
	schedule->end_ns = input->recording.end_ns;
	scoped(map_release) struct map last_of_stream = { 0 };
	for (const struct trace_record *record; (record = trace_walk_next(walk));) {
		uint64_t stream = (uintptr_t)record->stream, last_ns = map_get(&last_of_stream, stream);
		if (record->lost_before)
			TRY(schedule_add_loss(schedule, last_ns == MAP_ABSENT ? 0 : last_ns, record->time));
		if (!map_put(&last_of_stream, stream, MIN(record->time, MAP_ABSENT - 1)))
			return error_no_memory();
		const struct trace_format *format = trace_format_of(&trace->file.formats, record->data);
		if (!format)
			continue;
		uint32_t tid = (uint32_t)value_of(trace, &class_of(trace, format)->pid, record->data);
		const struct sample_head head = {
			.time_ns = record->time, .pid = tid, .tid = tid, .cpu = record->stream->cpu
		};
		TRY(schedule_add_event(schedule, &head, comm_of(trace, tid), format, record->data));
	}
	return NULL;
}

static struct symv_error *read_commands(struct trace_input *trace)
{
	struct span rest = trace->file.commands;
	for (struct span line; text_next_line(&rest, &line);) {
		uint64_t pid;
		if (!text_parse_decimal(text_next_word(&line), &pid))
			continue;
		const char *comm = arena_string(&trace->input.arena, text_trim(line));
		if (!comm || !map_put(&trace->comm_indexes, pid, trace->comms.count) ||
		    !array_append(&trace->comms, comm))
			return error_no_memory();
	}
	return NULL;
}

static void destroy(struct input *input)
{
	struct trace_input *trace = trace_of(input);
	trace_file_release(&trace->file);
	free(trace->types.items);
	free(trace->comms.items);
	map_release(&trace->comm_indexes);
}

bool trace_input_has_magic(struct span start)
{
	return span_starts_with(start, TRACING_MAGIC);
}

struct symv_error *trace_input_open(struct blob *file, const char *name, struct notices *notices, struct input **ret)
{
	static const struct input_ops ops = { .read_events = read_events,
					      .read_samples = read_samples,
					      .destroy = destroy,
					      .read_schedule = read_schedule };
	auto_input struct input *input = input_allocate(sizeof(struct trace_input), &ops, name, notices);
	if (!input)
		return error_no_memory();
	struct trace_input *trace = trace_of(input);
	TRY(trace_file_parse(file, input->recording.name, &trace->file));
	trace->classes = arena_array(&input->arena, trace->file.formats.formats.count + 1, sizeof(*trace->classes));
	trace->is_unnamable = arena_array(&input->arena, trace->file.instances.count, sizeof(bool));
	if (!trace->classes || !trace->is_unnamable)
		return error_no_memory();
	TRY(read_commands(trace));
	TRY(trace_describe_machine(&trace->file, input));
	*ret = take_ptr(input);
	return NULL;
}

const struct trace_file *trace_input_file(const struct input *input)
{
	return &trace_of(input)->file;
}

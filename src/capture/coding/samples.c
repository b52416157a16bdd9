#include "capture/coding/samples.h"

#include "capture/coding/wire.h"

enum {
	TAG_SAMPLE = 1,
	TAG_CONTEXT = 2,
	TAG_FRAMES = 3,
	TAG_FUNCTION = 4,
	REGISTER_LIMIT = 64,
};

/* A frame that is no address is also foreign, so that a reader that does not know its kind gives it no name. */
enum stored_frame_flags {
	STORED_RETURN_ADDRESS = 1 << 0,
	STORED_KERNEL = 1 << 1,
	STORED_FOREIGN = 1 << 2,
	STORED_MARKER = 1 << 3,
	STORED_PYTHON = 1 << 4, /* the value has a function's number above its line */
};

static uint16_t flags_as_stored(struct frame frame)
{
	static const uint16_t of_kind[FRAME_KIND_COUNT] = {
		[FRAME_KERNEL] = STORED_KERNEL,
		[FRAME_GUEST_USER] = STORED_FOREIGN,
		[FRAME_GUEST_KERNEL] = STORED_FOREIGN | STORED_KERNEL,
		[FRAME_MARKER] = STORED_FOREIGN | STORED_MARKER,
		[FRAME_PYTHON] = STORED_FOREIGN | STORED_PYTHON,
	};
	return of_kind[frame.kind] | (frame_is_return(frame) ? STORED_RETURN_ADDRESS : 0);
}

static struct frame frame_from_stored(uint64_t value, uint64_t flags)
{
	enum frame_kind kind = flags & STORED_KERNEL ? FRAME_KERNEL : FRAME_USER;
	if (flags & STORED_MARKER && value > 0 && value < MARKER_COUNT)
		kind = FRAME_MARKER;
	else if (flags & STORED_FOREIGN)
		kind = flags & STORED_KERNEL ? FRAME_GUEST_KERNEL : FRAME_GUEST_USER;
	return frame_at(kind, value, flags & STORED_RETURN_ADDRESS);
}

/* What many samples share. */
#define SAMPLE(field, type, member) WIRE_MEMBER(field, type, struct sample, member)
static const struct wire_member context_layout[] = {
	SAMPLE(1, WIRE_INTEGER, head.pid),
	SAMPLE(2, WIRE_INTEGER, head.tid),
	SAMPLE(3, WIRE_INTEGER, head.cpu),
	SAMPLE(4, WIRE_INTEGER, head.type),
	SAMPLE(5, WIRE_INTEGER, head.flags),
	SAMPLE(6, WIRE_INTEGER, head.truncation),
	SAMPLE(7, WIRE_STRING, comm),
	SAMPLE(8, WIRE_INTEGER, wait.state),
	SAMPLE(9, WIRE_INTEGER, wait.waker_pid),
	SAMPLE(10, WIRE_INTEGER, wait.waker_tid),
	SAMPLE(11, WIRE_STRING, wait.waker_comm),
	{ 0 },
};

/* What few samples have. */
struct sample_extras {
	struct span text;
	struct span registers;
	struct user_state user;
	uint32_t mixed_leaf; /* a reader that knows no interpreted frames sees the stack without them */
};

enum {
	FIELD_REGISTERS = 5
};

static const struct wire_member extras_layout[] = {
	WIRE_MEMBER(1, WIRE_SPAN, struct sample_extras, text),
	WIRE_MEMBER(2, WIRE_INTEGER, struct sample_extras, user.register_mask),
	WIRE_MEMBER(3, WIRE_BOOL, struct sample_extras, user.is_32_bit),
	WIRE_MEMBER(4, WIRE_SPAN, struct sample_extras, user.stack),
	WIRE_MEMBER(FIELD_REGISTERS, WIRE_SPAN, struct sample_extras, registers),
	WIRE_MEMBER(6, WIRE_INTEGER, struct sample_extras, mixed_leaf),
	{ 0 },
};

struct stored_function {
	const char *name;
	const char *file;
	uint32_t line;
};

static const struct wire_member function_layout[] = {
	WIRE_MEMBER(1, WIRE_STRING, struct stored_function, name),
	WIRE_MEMBER(2, WIRE_STRING, struct stored_function, file),
	WIRE_MEMBER(3, WIRE_INTEGER, struct stored_function, line),
	{ 0 },
};

/* Frames are numbered from 1; number 0 is the root's caller. Without padding, since it is also a key. */
struct frame_node {
	uint64_t address;
	uint32_t caller;
	uint32_t flags; /* enum stored_frame_flags */
};

void sample_encoder_release(struct sample_encoder *encoder)
{
	buffer_release(&encoder->out);
	buffer_release(&encoder->scratch);
	intern_release(&encoder->contexts);
	intern_release(&encoder->frames);
	intern_release(&encoder->functions);
	free(encoder->last_native.items);
	free(encoder->last_mixed.items);
	free(encoder->values.items);
	*encoder = (struct sample_encoder){ 0 };
}

static uint32_t put_context(struct sample_encoder *encoder, const struct sample *sample)
{
	encoder->scratch.size = 0;
	wire_put_struct(&encoder->scratch, context_layout, sample);
	size_t known = encoder->contexts.keys.count;
	uint32_t number = intern(&encoder->contexts, buffer_span(&encoder->scratch));
	encoder->out.failed |= number == INTERN_NONE || encoder->scratch.failed;
	if (number == known) {
		size_t mark = wire_begin(&encoder->out, TAG_CONTEXT);
		buffer_append(&encoder->out, buffer_span(&encoder->scratch));
		wire_end(&encoder->out, mark);
	}
	return number;
}

/* A stack mostly shares its outer frames with the one before, and comparing them spares the table's cache misses. */
static uint32_t index_of_frame(struct sample_encoder *encoder, struct stored_stack *last, size_t level,
			       const struct frame_node *node)
{
	struct span key = span_of(node, sizeof(*node));
	if (level < last->count &&
	    memcmp(encoder->frames.keys.items[last->items[level]].data, node, sizeof(*node)) == 0)
		return last->items[level];
	last->count = MIN(last->count, level);
	uint32_t index = intern(&encoder->frames, key);
	encoder->out.failed |= index == INTERN_NONE || !array_append(last, index);
	return index;
}

static uint32_t put_function(struct sample_encoder *encoder, const struct source_function *function)
{
	size_t known = encoder->functions.keys.count;
	uint32_t number = intern(&encoder->functions, source_function_bytes(function));
	encoder->out.failed |= number == INTERN_NONE;
	if (number == known) {
		struct stored_function stored = { .name = source_function_name(function),
						  .file = source_function_file(function),
						  .line = function->line };
		size_t mark = wire_begin(&encoder->out, TAG_FUNCTION);
		wire_put_struct(&encoder->out, function_layout, &stored);
		wire_end(&encoder->out, mark);
	}
	return number;
}

/* Fills `values`. Gives whether any frame is interpreted. */
static bool put_functions(struct sample_encoder *encoder, const struct sample *sample)
{
	bool is_mixed = false;
	for (uint32_t i = 0; i < sample->depth; i++) {
		struct frame frame = sample->frames[i];
		is_mixed |= frame_is_interpreted(frame);
		encoder->values.items[i] =
			frame.kind == FRAME_PYTHON
				? (uint64_t)put_function(encoder, frame_function(frame)) << 32 | frame.detail
				: frame.value;
	}
	return is_mixed;
}

/* Gives the leaf's number. Below the first frame that is new, all are, and they go in one record. */
static uint32_t put_frames(struct sample_encoder *encoder, const struct sample *sample, bool is_mixed)
{
	struct buffer *out = &encoder->out;
	struct stored_stack *last = is_mixed ? &encoder->last_mixed : &encoder->last_native;
	struct frame_node node = { 0 };
	size_t mark = 0, level = 0;
	for (uint32_t i = sample->depth; i-- > 0;) {
		if (!is_mixed && frame_is_interpreted(sample->frames[i]))
			continue;
		uint64_t caller_address = node.address;
		node.address = encoder->values.items[i];
		node.flags = flags_as_stored(sample->frames[i]);
		size_t known = encoder->frames.keys.count;
		uint32_t index = index_of_frame(encoder, last, level++, &node);
		if (index == known && !mark) {
			mark = wire_begin(out, TAG_FRAMES);
			buffer_uleb(out, node.caller);
		}
		if (mark) {
			buffer_uleb(out, node.flags);
			buffer_sleb(out, (int64_t)(node.address - caller_address));
		}
		node.caller = index + 1;
	}
	if (mark)
		wire_end(out, mark);
	return node.caller;
}

static void put_extras(struct sample_encoder *encoder, const struct sample *sample, uint32_t mixed_leaf)
{
	struct sample_extras extras = { .text = sample->text, .mixed_leaf = mixed_leaf };
	if (sample->user) {
		extras.user = *sample->user;
		encoder->scratch.size = 0;
		for (int i = 0; i < __builtin_popcountll(extras.user.register_mask); i++)
			buffer_u64(&encoder->scratch, extras.user.registers[i]);
		encoder->out.failed |= encoder->scratch.failed;
		extras.registers = buffer_span(&encoder->scratch);
	}
	wire_put_struct(&encoder->out, extras_layout, &extras);
}

void sample_encoder_add(struct sample_encoder *encoder, const struct sample *sample)
{
	struct sample bounded = *sample;
	sample_limit_depth(&bounded);
	uint32_t context = put_context(encoder, &bounded);
	if (!array_reserve(&encoder->values, bounded.depth)) {
		encoder->out.failed = true;
		return;
	}
	uint32_t mixed_leaf = put_functions(encoder, &bounded) ? put_frames(encoder, &bounded, true) : 0;
	uint32_t leaf = put_frames(encoder, &bounded, false);

	struct buffer *out = &encoder->out;
	size_t mark = wire_begin(out, TAG_SAMPLE);
	buffer_uleb(out, context);
	buffer_sleb(out, (int64_t)(sample->head.period - encoder->period));
	buffer_sleb(out, (int64_t)(sample->head.time_ns - encoder->time_ns));
	buffer_uleb(out, leaf);
	if (sample->user || sample->text.size || mixed_leaf)
		put_extras(encoder, sample, mixed_leaf);
	wire_end(out, mark);
	encoder->period = sample->head.period;
	encoder->time_ns = sample->head.time_ns;
}

struct decoded_node {
	struct frame frame;
	uint64_t stored_value;
	uint32_t caller;
	uint32_t depth;
};

struct sample_decoder {
	ARRAY(struct sample) contexts;
	ARRAY(struct decoded_node) frames;
	ARRAY(const struct source_function *) functions;
	struct source_functions *function_table;
	size_t type_count;
	uint64_t until_ns;
	uint64_t time_ns;
	uint64_t period;
	bool damaged;
	struct frame stack[SAMPLE_DEPTH_LIMIT];
};

static void decoder_destroy(struct sample_decoder *decoder)
{
	free(decoder->contexts.items);
	free(decoder->frames.items);
	free(decoder->functions.items);
	free(decoder);
}
DEFINE_SCOPED(struct sample_decoder, decoder_destroy)

static struct symv_error *read_context(struct sample_decoder *decoder, struct span payload)
{
	struct sample context = { 0 };
	decoder->damaged =
		!wire_get_struct(payload, context_layout, &context) || context.head.type >= decoder->type_count;
	if (context.head.truncation >= TRUNCATION_COUNT)
		context.head.truncation = TRUNCATION_UNKNOWN;
	if (context.wait.state >= WAIT_STATE_COUNT)
		context.wait.state = WAIT_UNKNOWN;
	return array_append(&decoder->contexts, context) ? NULL : error_no_memory();
}

static struct symv_error *read_function(struct sample_decoder *decoder, struct span payload)
{
	struct stored_function stored = { 0 };
	decoder->damaged = !wire_get_struct(payload, function_layout, &stored);
	const struct source_function *function = source_functions_add(
		decoder->function_table, span_of_string(stored.name), span_of_string(stored.file), stored.line);
	return function && array_append(&decoder->functions, function) ? NULL : error_no_memory();
}

static struct symv_error *read_frames(struct sample_decoder *decoder, struct span payload)
{
	struct cursor c = cursor_over(payload);
	uint64_t caller = cursor_uleb(&c);
	if (caller >= decoder->frames.count)
		cursor_fail(&c);
	for (; cursor_remaining(&c); caller = decoder->frames.count - 1) {
		struct decoded_node node = decoder->frames.items[caller];
		node.caller = (uint32_t)caller;
		uint64_t flags = cursor_uleb(&c);
		node.stored_value += (uint64_t)cursor_sleb(&c);
		uint64_t function = node.stored_value >> 32;
		if (!(flags & STORED_PYTHON))
			node.frame = frame_from_stored(node.stored_value, flags);
		else if (function < decoder->functions.count)
			node.frame = frame_of_python(decoder->functions.items[function], (uint32_t)node.stored_value);
		else
			cursor_fail(&c);
		if (++node.depth > SAMPLE_DEPTH_LIMIT)
			cursor_fail(&c);
		if (!array_append(&decoder->frames, node))
			return error_no_memory();
	}
	decoder->damaged = cursor_failed(&c);
	return NULL;
}

static struct symv_error *emit(struct sample_decoder *decoder, struct sample *sample, uint64_t leaf,
			       struct sample_sink *sink)
{
	sample->frames = decoder->stack;
	const struct decoded_node *node = &decoder->frames.items[leaf];
	for (; node->depth; node = &decoder->frames.items[node->caller])
		decoder->stack[sample->depth++] = node->frame;
	return sink->accept(sink, sample);
}

static struct symv_error *emit_with_extras(struct sample_decoder *decoder, struct sample sample, uint64_t leaf,
					   struct span payload, struct sample_sink *sink)
{
	struct sample_extras extras = { 0 };
	decoder->damaged = !wire_get_struct(payload, extras_layout, &extras);
	uint64_t registers[REGISTER_LIMIT];
	struct cursor c = cursor_over(extras.registers);
	for (int i = 0; i < __builtin_popcountll(extras.user.register_mask); i++)
		registers[i] = cursor_u64(&c);
	decoder->damaged |= cursor_failed(&c) || extras.mixed_leaf >= decoder->frames.count;
	extras.user.registers = registers;
	sample.user = extras.user.register_mask ? &extras.user : NULL;
	sample.text = extras.text;
	return decoder->damaged ? NULL : emit(decoder, &sample, extras.mixed_leaf ?: leaf, sink);
}

static struct symv_error *read_sample(struct sample_decoder *decoder, struct span payload, struct sample_sink *sink)
{
	struct cursor c = cursor_over(payload);
	uint64_t context = cursor_uleb(&c);
	decoder->period += (uint64_t)cursor_sleb(&c);
	decoder->time_ns += (uint64_t)cursor_sleb(&c);
	uint64_t leaf = cursor_uleb(&c);
	decoder->damaged = cursor_failed(&c) || context >= decoder->contexts.count || leaf >= decoder->frames.count;
	if (decoder->damaged || decoder->time_ns > decoder->until_ns)
		return NULL;

	struct sample sample = decoder->contexts.items[context];
	sample.head.period = decoder->period;
	sample.head.time_ns = decoder->time_ns;
	if (cursor_remaining(&c))
		return emit_with_extras(decoder, sample, leaf, cursor_rest(&c), sink);
	return emit(decoder, &sample, leaf, sink);
}

struct symv_error *samples_decode(struct span member, size_t type_count, uint64_t until_ns,
				  struct source_functions *functions, struct sample_sink *sink, bool *ret_damaged)
{
	scoped(decoder_destroy_scoped) struct sample_decoder *decoder = calloc(1, sizeof(*decoder));
	if (!decoder || !array_append(&decoder->frames, (struct decoded_node){ 0 }))
		return error_no_memory();
	decoder->type_count = type_count;
	decoder->until_ns = until_ns;
	decoder->function_table = functions;
	struct cursor c = cursor_over(member);
	for (struct wire_record record; !decoder->damaged && wire_next_record(&c, &record);) {
		if (record.tag == TAG_SAMPLE)
			TRY(read_sample(decoder, record.payload, sink));
		else if (record.tag == TAG_FRAMES)
			TRY(read_frames(decoder, record.payload));
		else if (record.tag == TAG_CONTEXT)
			TRY(read_context(decoder, record.payload));
		else if (record.tag == TAG_FUNCTION)
			TRY(read_function(decoder, record.payload));
	}
	*ret_damaged = decoder->damaged || cursor_failed(&c);
	return NULL;
}

#include "capture/coding/samples.h"

#include "capture/coding/wire.h"

enum {
	TAG_SAMPLE = 1,
	TAG_CONTEXT = 2,
	TAG_FRAMES = 3,
	REGISTER_LIMIT = 64,
};

/* A frame that is no address is also foreign, so that a reader that does not know its kind gives it no name. */
enum stored_frame_flags {
	STORED_RETURN_ADDRESS = 1 << 0,
	STORED_KERNEL = 1 << 1,
	STORED_FOREIGN = 1 << 2,
	STORED_MARKER = 1 << 3,
};

static uint16_t flags_as_stored(struct frame frame)
{
	static const uint16_t of_kind[FRAME_KIND_COUNT] = {
		[FRAME_KERNEL] = STORED_KERNEL,
		[FRAME_GUEST_USER] = STORED_FOREIGN,
		[FRAME_GUEST_KERNEL] = STORED_FOREIGN | STORED_KERNEL,
		[FRAME_MARKER] = STORED_FOREIGN | STORED_MARKER,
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
	free(encoder->last_stack.items);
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
static uint32_t index_of_frame(struct sample_encoder *encoder, size_t level, const struct frame_node *node)
{
	struct span key = span_of(node, sizeof(*node));
	if (level < encoder->last_stack.count) {
		uint32_t last = encoder->last_stack.items[level];
		if (memcmp(encoder->frames.keys.items[last].data, node, sizeof(*node)) == 0)
			return last;
	}
	encoder->last_stack.count = MIN(encoder->last_stack.count, level);
	uint32_t index = intern(&encoder->frames, key);
	encoder->out.failed |= index == INTERN_NONE || !array_append(&encoder->last_stack, index);
	return index;
}

/* Gives the leaf's number. Below the first frame that is new, all are, and they go in one record. */
static uint32_t put_frames(struct sample_encoder *encoder, const struct sample *sample)
{
	struct buffer *out = &encoder->out;
	struct frame_node node = { 0 };
	size_t mark = 0;
	for (uint32_t i = sample->depth; i-- > 0;) {
		uint64_t caller_address = node.address;
		node.address = sample->frames[i].value;
		node.flags = flags_as_stored(sample->frames[i]);
		size_t known = encoder->frames.keys.count;
		uint32_t index = index_of_frame(encoder, sample->depth - 1 - i, &node);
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

static void put_extras(struct sample_encoder *encoder, const struct sample *sample)
{
	struct sample_extras extras = { .text = sample->text };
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
	uint32_t leaf = put_frames(encoder, &bounded);

	struct buffer *out = &encoder->out;
	size_t mark = wire_begin(out, TAG_SAMPLE);
	buffer_uleb(out, context);
	buffer_sleb(out, (int64_t)(sample->head.period - encoder->period));
	buffer_sleb(out, (int64_t)(sample->head.time_ns - encoder->time_ns));
	buffer_uleb(out, leaf);
	if (sample->user || sample->text.size)
		put_extras(encoder, sample);
	wire_end(out, mark);
	encoder->period = sample->head.period;
	encoder->time_ns = sample->head.time_ns;
}

struct decoded_node {
	struct frame frame;
	uint32_t caller;
	uint32_t depth;
};

struct sample_decoder {
	ARRAY(struct sample) contexts;
	ARRAY(struct decoded_node) frames;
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
		node.frame = frame_from_stored(node.frame.value + (uint64_t)cursor_sleb(&c), flags);
		if (++node.depth > SAMPLE_DEPTH_LIMIT)
			cursor_fail(&c);
		if (!array_append(&decoder->frames, node))
			return error_no_memory();
	}
	decoder->damaged = cursor_failed(&c);
	return NULL;
}

static struct symv_error *emit_with_extras(struct sample_decoder *decoder, struct sample sample, struct span payload,
					   struct sample_sink *sink)
{
	struct sample_extras extras = { 0 };
	decoder->damaged = !wire_get_struct(payload, extras_layout, &extras);
	uint64_t registers[REGISTER_LIMIT];
	struct cursor c = cursor_over(extras.registers);
	for (int i = 0; i < __builtin_popcountll(extras.user.register_mask); i++)
		registers[i] = cursor_u64(&c);
	decoder->damaged |= cursor_failed(&c);
	extras.user.registers = registers;
	sample.user = extras.user.register_mask ? &extras.user : NULL;
	sample.text = extras.text;
	return decoder->damaged ? NULL : sink->accept(sink, &sample);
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
	sample.frames = decoder->stack;
	const struct decoded_node *node = &decoder->frames.items[leaf];
	for (; node->depth; node = &decoder->frames.items[node->caller])
		decoder->stack[sample.depth++] = node->frame;
	if (cursor_remaining(&c))
		return emit_with_extras(decoder, sample, cursor_rest(&c), sink);
	return sink->accept(sink, &sample);
}

struct symv_error *samples_decode(struct span member, size_t type_count, uint64_t until_ns, struct sample_sink *sink,
				  bool *ret_damaged)
{
	scoped(decoder_destroy_scoped) struct sample_decoder *decoder = calloc(1, sizeof(*decoder));
	if (!decoder || !array_append(&decoder->frames, (struct decoded_node){ 0 }))
		return error_no_memory();
	decoder->type_count = type_count;
	decoder->until_ns = until_ns;
	struct cursor c = cursor_over(member);
	for (struct wire_record record; !decoder->damaged && wire_next_record(&c, &record);) {
		if (record.tag == TAG_SAMPLE)
			TRY(read_sample(decoder, record.payload, sink));
		else if (record.tag == TAG_FRAMES)
			TRY(read_frames(decoder, record.payload));
		else if (record.tag == TAG_CONTEXT)
			TRY(read_context(decoder, record.payload));
	}
	*ret_damaged = decoder->damaged || cursor_failed(&c);
	return NULL;
}

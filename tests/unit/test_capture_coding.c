/* Seeded random journals, samples and archives come back as they went in; cuts and flips never give other bytes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "capture/coding/journal.h"
#include "capture/coding/samples.h"
#include "capture/container/archive.h"

enum {
	SEEDS = 40,
	ITEMS = 60,
	TYPES = 3,
	MEMBERS = 5,
};

static uint64_t random_state;
static struct arena arena;

static uint64_t random_bits(void)
{
	random_state = random_state * 6364136223846793005U + 1442695040888963407U;
	return random_state ^ random_state >> 32;
}

static uint64_t below(uint64_t limit)
{
	return (random_bits() >> 16) % limit;
}

/* Of any length, and often at the edges. */
static uint64_t any(void)
{
	uint64_t edge = UINT64_C(1) << below(64);
	const uint64_t choices[] = { 0, UINT64_MAX, edge, edge - 1, random_bits() & (edge - 1), random_bits() };
	return choices[below(ARRAY_SIZE(choices))];
}

/* They have no NUL but the one that follows them. */
static struct span any_bytes(size_t limit)
{
	size_t size = below(limit);
	uint8_t *bytes = arena_array(&arena, size + 1, 1);
	for (size_t i = 0; i < size; i++)
		bytes[i] = 1 + below(UINT8_MAX);
	return span_of(bytes, size);
}

static const char *any_string(void)
{
	return below(5) ? (const char *)any_bytes(below(20) ? 200 : 20000).data : NULL;
}

static struct digest any_digest(void)
{
	return below(2) ? digest_of(any_bytes(9)) : (struct digest){ 0 };
}

/* What is written and what is read are both described as text, by code that knows nothing of the encoding. */

static void show_words(struct buffer *out, const uint64_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		buffer_printf(out, "%llx ", (unsigned long long)words[i]);
}
#define SHOW(out, ...) show_words(out, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }) / 8)

static void show_span(struct buffer *out, struct span bytes)
{
	SHOW(out, bytes.size, hash_bytes(bytes));
}

static void show_string(struct buffer *out, const char *text)
{
	show_span(out, span_of(text, text ? strlen(text) + 1 : 0));
}

static const struct object_info *any_info(void)
{
	struct code_segment *segments = arena_array(&arena, 4, sizeof(*segments));
	for (size_t i = 0; i < 4; i++)
		segments[i] = (struct code_segment){ .offset = { any() }, .address = { any() }, .size = any() };
	struct object_info info = {
		.kind = below(OBJECT_GIVEN_ELF),
		.name = any_string(),
		.owner = any_string(),
		.build_id = any_bytes(70),
		.content_digest = any_digest(),
		.code_digest = any_digest(),
		.key = { any(), any(), any(), any() },
		.size = any(),
		.changed_ns = any(),
		.segments = segments,
		.segment_count = below(5),
		.embedded_at = { any() },
		.base = any(),
		.anchor = any_string(),
		.same_contents_as = any(),
		.missed = below(SYMV_REASON_UNSUPPORTED + 1),
		.missed_detail = any_string(),
	};
	return memcpy(arena_array(&arena, 1, sizeof(info)), &info, sizeof(info));
}

static void show_info(struct buffer *out, const struct object_info *info)
{
	SHOW(out, info->kind, info->key.major, info->key.minor, info->key.inode, info->key.generation, info->size,
	     info->changed_ns, info->embedded_at.value, info->base, info->same_contents_as, info->missed);
	const char *strings[] = { info->name, info->owner, info->anchor, info->missed_detail };
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
		show_string(out, strings[i]);
	show_span(out, info->build_id);
	show_span(out, digest_span(&info->content_digest));
	show_span(out, digest_span(&info->code_digest));
	for (size_t i = 0; i < info->segment_count; i++)
		SHOW(out, info->segments[i].offset.value, info->segments[i].address.value, info->segments[i].size);
}

static bool has_mapping(enum event_kind kind)
{
	return kind >= EVENT_MAP && kind <= EVENT_KERNEL_UNMAP;
}

static struct event any_event(enum event_kind kind)
{
	struct event e = { kind, any(), any(), any() };
	if (kind == EVENT_THREAD || kind == EVENT_EXEC)
		e.comm = any_string();
	else if (kind == EVENT_NOTE)
		e.note = any_string() ?: "";
	else if (kind == EVENT_FORK)
		e.parent = (__typeof__(e.parent)){ any(), any() };
	else if (kind == EVENT_CONTAINER)
		e.container = (__typeof__(e.container)){ any_string(), any() };
	else if (has_mapping(kind))
		e.mapping =
			(struct event_mapping){ any(), any(), { any() }, any(), any(), below(SYMV_EVIDENCE_FORCED) };
	else if (kind == EVENT_KERNEL_ALIAS)
		e.alias = (__typeof__(e.alias)){ any(), any(), any() };
	else if (kind == EVENT_OBJECT)
		e.object = (__typeof__(e.object)){ any() | 1, any_info() };
	else if (kind == EVENT_GAP)
		e.gap = (struct event_gap){ any(), any(), any(), below(2) };
	else if (kind == EVENT_CLOCK)
		e.clock = (__typeof__(e.clock)){ below(CLOCK_KIND_COUNT), any() };
	return e;
}

static void show_event(struct buffer *out, const struct event *e)
{
	enum event_kind kind = e->kind;
	SHOW(out, kind, e->pid, e->tid, e->time_ns);
	if (kind == EVENT_THREAD || kind == EVENT_EXEC || kind == EVENT_NOTE || kind == EVENT_CONTAINER)
		show_string(out, e->comm); /* the three strings share their place */
	if (kind == EVENT_FORK)
		SHOW(out, e->parent.pid, e->parent.tid);
	else if (kind == EVENT_CONTAINER)
		SHOW(out, e->container.inner_pid);
	else if (has_mapping(kind))
		SHOW(out, e->mapping.start, e->mapping.size, e->mapping.offset.value, e->mapping.object,
		     e->mapping.flags, e->mapping.evidence);
	else if (kind == EVENT_KERNEL_ALIAS)
		SHOW(out, e->alias.start, e->alias.size, e->alias.target);
	else if (kind == EVENT_OBJECT)
		SHOW(out, e->object.id);
	else if (kind == EVENT_GAP)
		SHOW(out, e->gap.end_ns, e->gap.lost_count, e->gap.scope, e->gap.weakens_only);
	else if (kind == EVENT_CLOCK)
		SHOW(out, e->clock.kind, e->clock.reading_ns);
	if (kind == EVENT_OBJECT)
		show_info(out, e->object.info);
	buffer_u8(out, '\n');
}

static void show_content(struct buffer *out, const struct content_ref *content)
{
	SHOW(out, content->object, content->kind, content->serial, content->part_count, content->size);
}

static struct buffer seen;

static struct symv_error *see_event(struct journal_visitor *visitor, const struct event *event)
{
	show_event(&seen, event);
	return NULL;
}

static struct symv_error *see_content(struct journal_visitor *visitor, const struct content_ref *content)
{
	show_content(&seen, content);
	return NULL;
}

static void assert_seen_starts(struct buffer *wanted)
{
	assert_true(span_equal(buffer_span(&seen), span_head(buffer_span(wanted), seen.size)));
}

static void journals_round_trip(void **state)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		random_state = seed;
		scoped(buffer_release) struct buffer member = { 0 };
		scoped(buffer_release) struct buffer wanted = { 0 };
		for (int i = 0; i < ITEMS; i++) {
			struct event event = any_event(1 + below(EVENT_NOTE));
			struct content_ref content = { any() | 1, below(CONTENT_KIND_COUNT), any(), any(), any() };
			if (event.kind == EVENT_CONTENT) {
				journal_put_content(&member, &content);
				show_content(&wanted, &content);
			} else {
				journal_put_event(&member, &event);
				show_event(&wanted, &event);
			}
		}
		uint64_t complete_ns = any();
		journal_put_flush(&member, complete_ns);

		struct journal_visitor visitor = { see_event, see_content };
		bool damaged;
		seen.size = 0;
		assert_null(journal_read(span_head(buffer_span(&member), below(member.size)), &visitor, &damaged));
		assert_seen_starts(&wanted);
		assert_int_equal(visitor.complete_ns, 0);

		seen.size = 0;
		assert_null(journal_read(buffer_span(&member), &visitor, &damaged));
		assert_false(damaged);
		assert_string_equal(buffer_string(&seen), buffer_string(&wanted));
		assert_int_equal(visitor.complete_ns, complete_ns);
	}
}

static struct source_functions functions;

static struct frame any_interpreted_frame(void)
{
	if (!below(4))
		return frame_of_marker(below(2) ? MARKER_NO_PYTHON : MARKER_NO_NATIVE);
	const struct source_function *function =
		source_functions_add(&functions, span_of_string(any_string()), span_of_string(any_string()), any());
	return frame_of_python(function, any());
}

/* Few addresses, so that stacks share frames. */
static struct sample any_sample(const uint64_t *common, struct user_state *user)
{
	uint32_t depth = below(100) ? below(7) : SAMPLE_DEPTH_LIMIT;
	uint64_t *words = arena_array(&arena, depth + 64, sizeof(*words));
	struct frame *frames = arena_array(&arena, depth + 1, sizeof(*frames));
	for (uint32_t i = 0; i < depth + 64; i++)
		words[i] = common[below(3)];
	for (uint32_t i = 0; i < depth; i++)
		frames[i] = below(50) ? frame_at(below(4) ? FRAME_USER : below(FRAME_MARKER), words[i], below(8))
				      : frame_at(FRAME_MARKER, MARKER_UNSAMPLED, false);
	for (uint32_t i = below(8); i < MIN(depth, 50); i += 1 + below(3))
		frames[i] = any_interpreted_frame();
	*user = (struct user_state){ any() | 1, words + depth, below(2), any_bytes(300) };
	bool rare = below(3) == 0;
	return (struct sample){
		.head = { any(), any(), common[below(2)], common[below(2)], common[0], below(TYPES), rare,
			  rare ? below(TRUNCATION_COUNT) : 0 },
		.frames = frames,
		.depth = depth,
		.user = below(4) ? NULL : user,
		.comm = rare ? any_string() : NULL,
		.text = any_bytes(below(4) ? 1 : 200),
	};
}

static void show_sample(struct buffer *out, const struct sample *sample)
{
	const struct sample_head *h = &sample->head;
	SHOW(out, h->time_ns, h->period, h->pid, h->tid, h->cpu, h->type, h->flags, h->truncation);
	for (size_t i = 0; i < sample->depth; i++)
		SHOW(out, sample->frames[i].value, sample->frames[i].detail, sample->frames[i].kind,
		     sample->frames[i].flags);
	show_string(out, sample->comm);
	show_span(out, sample->text);
	if (sample->user) {
		SHOW(out, sample->user->register_mask, sample->user->is_32_bit);
		show_words(out, sample->user->registers, __builtin_popcountll(sample->user->register_mask));
		show_span(out, sample->user->stack);
	}
	buffer_u8(out, '\n');
}

static struct symv_error *see_sample(struct sample_sink *sink, const struct sample *sample)
{
	show_sample(&seen, sample);
	return NULL;
}

static void samples_round_trip(void **state)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		random_state = seed;
		scoped(sample_encoder_release) struct sample_encoder encoder = { 0 };
		scoped(buffer_release) struct buffer wanted = { 0 };
		const uint64_t common[] = { any(), any(), any() };
		uint64_t until_ns = seed % 2 ? any() : UINT64_MAX;
		for (int i = 0; i < ITEMS; i++) {
			struct user_state user;
			struct sample sample = any_sample(common, &user);
			sample_encoder_add(&encoder, &sample);
			if (sample.head.time_ns <= until_ns)
				show_sample(&wanted, &sample);
		}
		struct sample_sink sink = { see_sample };
		struct span member = buffer_span(&encoder.out);
		bool damaged;
		seen.size = 0;
		assert_null(samples_decode(span_head(member, below(member.size)), TYPES, until_ns, &functions, &sink,
					   &damaged));
		assert_seen_starts(&wanted);

		seen.size = 0;
		assert_null(samples_decode(member, TYPES, until_ns, &functions, &sink, &damaged));
		assert_false(damaged);
		assert_string_equal(buffer_string(&seen), buffer_string(&wanted));
	}
}

struct made_archive {
	struct buffer bytes;
	struct span contents[MEMBERS];
	size_t ends[MEMBERS];
};

static struct symv_error *append(void *buffer, struct span bytes)
{
	buffer_append(buffer, bytes);
	return NULL;
}

static struct made_archive make_archive(size_t size_limit)
{
	struct made_archive made = { 0 };
	struct archive_writer *writer;
	assert_null(archive_writer_create(append, &made.bytes, &writer));
	for (size_t i = 0; i < MEMBERS; i++) {
		made.contents[i] = any_bytes(size_limit);
		if (below(2))
			made.contents[i].size &= ~(size_t)511;
		assert_null(archive_writer_add(writer, member_name_numbered("m/", i).text, made.contents[i]));
		made.ends[i] = made.bytes.size;
	}
	assert_null(archive_writer_finish(writer));
	archive_writer_destroy(writer);
	return made;
}

/* Gives how many members can be read. Each must be as it was written. */
static size_t read_back(const struct made_archive *made, struct span bytes, bool *ret_seems_whole)
{
	auto_blob struct blob *file = NULL;
	auto_archive struct archive *archive = NULL;
	scoped(archive_scratch_release) struct archive_scratch scratch = { 0 };
	assert_null(blob_copy(bytes, &file));
	assert_null(archive_open(file, "made", &archive));
	size_t count = 0;
	for (size_t i = 0; i < MEMBERS; i++) {
		const struct archive_member *member = archive_find(archive, member_name_numbered("m/", i).text);
		struct span contents;
		auto_error struct symv_error *err = member ? archive_read(archive, member, &scratch, &contents) : NULL;
		if (member && !err) {
			assert_true(span_equal(contents, made->contents[i]));
			count++;
		}
	}
	*ret_seems_whole = !archive_damage(archive) && archive_has_end(archive) && archive_digest_holds(archive);
	return count;
}

static void archives_round_trip(void **state)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		random_state = seed;
		struct made_archive made = make_archive((size_t)1 << seed % 19);
		bool whole;
		assert_int_equal(read_back(&made, buffer_span(&made.bytes), &whole), MEMBERS);
		assert_true(whole);
		buffer_release(&made.bytes);
	}
}

static void a_cut_at_any_byte_keeps_the_members_before_it(void **state)
{
	random_state = 1;
	struct made_archive made = make_archive(200);
	for (size_t size = 0, before = 0; size < made.bytes.size; size++) {
		before += before < MEMBERS && made.ends[before] == size;
		bool whole;
		assert_int_equal(read_back(&made, span_of(made.bytes.data, size), &whole), before);
		assert_false(whole);
	}
	buffer_release(&made.bytes);
}

static void a_flip_in_any_byte_costs_at_most_its_member(void **state)
{
	random_state = 2;
	struct made_archive made = make_archive(200);
	for (size_t at = 0; at < made.bytes.size; at++) {
		uint8_t bit = 1 << below(8);
		made.bytes.data[at] ^= bit;
		bool whole;
		assert_in_range(read_back(&made, buffer_span(&made.bytes), &whole), MEMBERS - 1, MEMBERS);
		/* zstd ignores a few bits, and the digest does not cover the end marker's own frame. */
		if (at < made.ends[MEMBERS - 1])
			assert_false(whole);
		made.bytes.data[at] ^= bit;
	}
	buffer_release(&made.bytes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(journals_round_trip),
		cmocka_unit_test(samples_round_trip),
		cmocka_unit_test(archives_round_trip),
		cmocka_unit_test(a_cut_at_any_byte_keeps_the_members_before_it),
		cmocka_unit_test(a_flip_in_any_byte_costs_at_most_its_member),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);
	buffer_release(&seen);
	arena_release(&arena);
	return failed;
}

#include "capture/reader.h"

#include <inttypes.h>

#include "capture/coding/samples.h"
#include "capture/contents.h"

struct capture_input {
	struct input input;
	struct archive *archive;
	struct content_source source;
	struct content_list contents;
	uint64_t samples_until_ns;
	struct source_functions functions; /* of the samples that were read */
};

static struct capture_input *capture_of(const struct input *input)
{
	return container_of(input, struct capture_input, input);
}

static struct symv_error *load_content(struct content_source *source, object_id object, enum content_kind kind,
				       struct blob **ret)
{
	struct capture_input *capture = container_of(source, struct capture_input, source);
	struct listed_content *content = content_list_find(&capture->contents, object, kind);
	*ret = NULL;
	struct symv_error *err = content ? content_inflate(&capture->contents, content, ret) : NULL;
	if (err && symv_error_code(err) == SYMV_ERROR_CORRUPT)
		input_note_damage(&capture->input, "a file in the capture is damaged; symvault check says which");
	return err;
}

struct journal_pass {
	struct journal_visitor visitor;
	struct capture_input *capture;
	struct event_sink *sink;
	struct archive_scratch scratch;
	uint64_t next_number;
	bool has_hole;
};

static void journal_pass_release(struct journal_pass *pass)
{
	archive_scratch_release(&pass->scratch);
}

static void reserve_object(struct event_sink *sink, object_id id)
{
	sink->last_object = MAX(sink->last_object, id);
}

static struct symv_error *pass_event(struct journal_visitor *visitor, const struct event *event)
{
	struct journal_pass *pass = container_of(visitor, struct journal_pass, visitor);
	if (event->kind == EVENT_OBJECT)
		reserve_object(pass->sink, event->object.id);
	else if (event->kind == EVENT_MAP || event->kind == EVENT_JIT_MAP || event->kind == EVENT_KERNEL_MAP)
		reserve_object(pass->sink, event->mapping.object);
	return event_emit(pass->sink, event);
}

static struct symv_error *pass_content(struct journal_visitor *visitor, const struct content_ref *content)
{
	struct journal_pass *pass = container_of(visitor, struct journal_pass, visitor);
	struct capture_input *capture = pass->capture;
	if (!content_list_add(&capture->contents, content))
		return error_no_memory();
	reserve_object(pass->sink, content->object);
	struct content bytes = { .source = &capture->source, .object = content->object };
	return event_emit(pass->sink, &(struct event){ .kind = EVENT_CONTENT, .content = { content->kind, bytes } });
}

/*
 * Nothing mapped after the last good flush can be trusted, but the rest of the journal still describes the objects
 * that were mapped before it.
 */
static struct symv_error *note_hole(struct journal_pass *pass)
{
	input_note_damage(&pass->capture->input, "the capture's journal is damaged, so what follows has no names");
	if (pass->has_hole)
		return NULL;
	pass->has_hole = true;
	struct event gap = {
		.kind = EVENT_GAP,
		.time_ns = pass->visitor.complete_ns,
		.gap = { .end_ns = UINT64_MAX, .scope = GAP_PROCESSES | GAP_KERNEL },
	};
	return event_emit(pass->sink, &gap);
}

static struct symv_error *read_journal_member(struct journal_pass *pass, const struct archive_member *member,
					      uint64_t number)
{
	if (number != pass->next_number)
		TRY(note_hole(pass));
	pass->next_number = number + 1;
	struct span bytes;
	struct symv_error *err = archive_read(pass->capture->archive, member, &pass->scratch, &bytes);
	bool damaged = err != NULL;
	TRY(input_absorb_damage(&pass->capture->input, err));
	if (!damaged)
		TRY(journal_read(bytes, &pass->visitor, &damaged));
	return damaged ? note_hole(pass) : NULL;
}

static void note_missing_parts(struct capture_input *capture)
{
	for (size_t i = 0; i < capture->contents.all.count; i++) {
		const struct content_ref *content = &capture->contents.all.items[i].ref;
		bool is_latest = &content_list_find(&capture->contents, content->object, content->kind)->ref == content;
		if (is_latest && !content_has_all_parts(&capture->contents, content))
			input_note_damage(&capture->input, "a part of object %" PRIu32 " is missing", content->object);
	}
}

static struct symv_error *read_events(struct input *input, struct event_sink *sink)
{
	struct capture_input *capture = capture_of(input);
	scoped(journal_pass_release) struct journal_pass pass = {
		.visitor = { pass_event, pass_content },
		.capture = capture,
		.sink = sink,
	};
	bool ends_with_journal = false;
	for (size_t i = 0; i < archive_member_count(capture->archive); i++) {
		const struct archive_member *member = archive_member(capture->archive, i);
		uint64_t number;
		if (member_name_parse(member->name, JOURNAL_PREFIX, &number)) {
			TRY(read_journal_member(&pass, member, number));
			ends_with_journal = true;
		} else if (!*member->name) {
			ends_with_journal = false;
		}
	}
	note_missing_parts(capture);
	bool whole = archive_has_end(capture->archive) && ends_with_journal;
	capture->samples_until_ns = whole ? UINT64_MAX : pass.visitor.complete_ns;
	if (!input->recording.is_snapshot)
		input->recording.end_ns = MAX(pass.visitor.complete_ns, MAX(input->recording.start_ns, 1));
	return NULL;
}

static struct symv_error *read_samples(struct input *input, struct sample_sink *sink)
{
	struct capture_input *capture = capture_of(input);
	scoped(archive_scratch_release) struct archive_scratch scratch = { 0 };
	size_t count = archive_member_count(capture->archive);
	uint64_t next_number = 0;
	for (size_t i = 0; i < count; i++) {
		const struct archive_member *member = archive_member(capture->archive, i);
		uint64_t number;
		if (!member_name_parse(member->name, SAMPLES_PREFIX, &number))
			continue;
		if (number != next_number)
			input_note_damage(input, "the samples before %s are missing", member->name);
		next_number = number + 1;
		notice_progress(input->notices, "Reading the capture", i, count);
		struct span bytes = { 0 };
		bool damaged;
		TRY(input_absorb_damage(input, archive_read(capture->archive, member, &scratch, &bytes)));
		TRY(samples_decode(bytes, input->recording.sample_type_count, capture->samples_until_ns,
				   &capture->functions, sink, &damaged));
		if (damaged)
			input_note_damage(input, "%s is damaged", member->name);
	}
	notice_progress(input->notices, "Reading the capture", count, count);
	return NULL;
}

static void destroy(struct input *input)
{
	struct capture_input *capture = capture_of(input);
	archive_destroy(capture->archive);
	content_list_release(&capture->contents);
	source_functions_release(&capture->functions);
}

static struct symv_error *read_manifest(struct capture_input *capture)
{
	struct input *input = &capture->input;
	if (archive_member_count(capture->archive) == 0)
		return error_new(SYMV_ERROR_CORRUPT, "%s: cut short or damaged before the end of a capture's manifest",
				 input->recording.name);
	const struct archive_member *first = archive_member(capture->archive, 0);
	if (strcmp(first->name, MANIFEST_MEMBER) != 0)
		return error_new(SYMV_ERROR_INVALID,
				 "%s: zstd data without a capture's manifest; if it is a compressed recording, unpack "
				 "it with zstd -d",
				 input->recording.name);
	scoped(archive_scratch_release) struct archive_scratch scratch = { 0 };
	struct span bytes;
	TRY(archive_read(capture->archive, first, &scratch, &bytes));
	TRY(manifest_decode(bytes, &input->arena, &input->recording));
	if (input->recording.is_of_damaged)
		input_note_damage(input, "the recording that it was shrunk from was cut or damaged");
	return NULL;
}

struct symv_error *capture_input_open(struct blob *file, const char *name, struct notices *notices, struct input **ret)
{
	static const struct input_ops ops = { read_events, read_samples, destroy };
	auto_input struct input *input = input_allocate(sizeof(struct capture_input), &ops, name, notices);
	if (!input)
		return error_no_memory();
	struct capture_input *capture = capture_of(input);
	capture->source.load = load_content;
	TRY(archive_open(file, input->recording.name, &capture->archive));
	capture->contents = (struct content_list){ capture->archive, input->recording.name };
	TRY(read_manifest(capture));
	const char *damage = archive_damage(capture->archive);
	if (damage)
		input_note_damage(input, "%s%s", damage,
				  archive_has_end(capture->archive) ? "" : ", and is read up to its last flush");
	*ret = take_ptr(input);
	return NULL;
}

const struct archive *capture_input_archive(const struct input *input)
{
	return capture_of(input)->archive;
}

uint64_t capture_input_content_size(const struct input *input, object_id object, enum content_kind kind)
{
	const struct listed_content *content = content_list_find(&capture_of(input)->contents, object, kind);
	return content ? content->ref.size : 0;
}

#include "dwarf/files/info_stream.h"

#include "base/threads/parallel.h"
#include "dwarf/entries/abbrev.h"
#include "elf/inflater.h"

enum {
	/* A smaller section inflates in about the time that a stream takes to start. */
	LEAST_SIZE = 1 << 20,
	PASSING_STEP = 512 << 10,
};

/* As after dwz or link-time optimization. A reference to another unit has the whole section inflated after all. */
static bool has_linked_units(const struct debug_file *file)
{
	scoped(abbrev_table_release) struct abbrev_table first = { 0 };
	struct cursor c = debug_file_cursor(file, SECTION_ABBREV, 0);
	auto_error struct symv_error *err = abbrev_table_read(&first, &c, (struct encoding){ 5, 8, 4 }, 0);
	return err || first.links_units;
}

struct symv_error *info_stream_open(struct debug_file *file, struct info_stream *ret)
{
	ret->file = file;
	if (file->sizes[SECTION_INFO] < LEAST_SIZE)
		return NULL;
	TRY(debug_file_load(file, 1U << SECTION_ABBREV, 1));
	return has_linked_units(file) ? NULL
				      : elf_section_inflater(file->elf, file->headers[SECTION_INFO], &ret->inflater);
}

void info_stream_release(struct info_stream *stream)
{
	inflater_destroy(take_ptr(stream->inflater));
	buffer_release(&stream->passed);
}

static struct symv_error *inflate_into(struct info_stream *stream, struct buffer *bytes, uint64_t size)
{
	uint8_t *room = buffer_room(bytes, (size_t)size);
	if (!room)
		return error_no_memory();
	stream->position += size;
	bool is_last = stream->position == stream->file->sizes[SECTION_INFO];
	if (stream->is_damaged || !inflater_read(stream->inflater, room, (size_t)size) ||
	    (is_last && !inflater_finish(stream->inflater))) {
		stream->is_damaged = true;
		return damage("compressed units that are cut or damaged");
	}
	blob_release_pages(stream->file->elf->blob, inflater_take_used(stream->inflater));
	return NULL;
}

static struct symv_error *pass_to(struct info_stream *stream, uint64_t offset)
{
	while (stream->position < offset)
		TRY(inflate_into(stream, &stream->passed, MIN(offset - stream->position, PASSING_STEP)));
	return NULL;
}

struct start {
	struct info_stream *stream;
	uint64_t offset;
	unsigned int threads;
};

static struct symv_error *start_part(void *context, size_t part, __attribute__((unused)) unsigned int thread)
{
	const struct start *start = context;
	return part ? pass_to(start->stream, start->offset)
		    : debug_file_load(start->stream->file, ALL_SECTIONS & ~(1U << SECTION_INFO), start->threads);
}

struct symv_error *info_stream_start(struct info_stream *stream, uint64_t offset, unsigned int threads)
{
	bool is_far = offset >= LEAST_SIZE && threads > 1;
	TRY(parallel_for(is_far ? 2 : 1, 2, start_part, &(struct start){ stream, offset, threads - is_far }));
	stream->other_sections = (struct debug_file){ stream->file->elf, .whole = stream->file };
	memcpy(stream->other_sections.sections, stream->file->sections, sizeof(stream->file->sections));
	return NULL;
}

struct symv_error *info_stream_take(struct info_stream *stream, size_t turn, uint64_t start, uint64_t end,
				    struct info_window *window)
{
	turn_await(&stream->turns, turn);
	struct symv_error *err = pass_to(stream, start) ?: inflate_into(stream, &window->bytes, end - start);
	turn_end(&stream->turns);
	window->file = stream->other_sections;
	window->file.info_offset = start;
	window->file.sections[SECTION_INFO] = span_of(window->bytes.data, (size_t)(end - start));
	return err;
}

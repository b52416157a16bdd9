/*
 * A capture. Its checksums would stop nearly every mutation, so an input that is not an archive itself is a list of
 * members, each a name, a NUL and its bytes, and is packed here.
 */
#include "capture/container/archive.h"
#include "harness.h"

static struct symv_error *append(void *context, struct span bytes)
{
	buffer_append(context, bytes);
	return buffer_check(context);
}

void fuzz_one(struct span input)
{
	if (archive_has_magic(input)) {
		fuzz_report(input);
		return;
	}
	scoped(buffer_release) struct buffer packed = { 0 };
	struct archive_writer *writer;
	if (!succeeded(archive_writer_create(append, &packed, &writer)))
		return;
	for (size_t count = 0; input.size && count < FUZZ_ADDRESSES; count++) {
		struct cursor member = cursor_over(fuzz_next_part(&input));
		const char *name = cursor_string(&member);
		if (*name && strlen(name) < ARCHIVE_NAME_SIZE)
			succeeded(archive_writer_add(writer, name, cursor_rest(&member)));
	}
	succeeded(archive_writer_finish(writer));
	archive_writer_destroy(writer);
	fuzz_report(buffer_span(&packed));
}

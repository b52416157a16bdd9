#include "base/io/encoding.h"

#include <errno.h>
#include <iconv.h>

enum {
	CHECKED_SIZE = 4096,
	STRAY_NUL_LIMIT = 2,
};

/* iconv takes the byte order from the mark. */
static const char *marked_encoding(struct span text)
{
	if (span_equal(span_head(text, 4), span_of("\xff\xfe\0\0", 4)) ||
	    span_equal(span_head(text, 4), span_of("\0\0\xfe\xff", 4)))
		return "UTF-32";
	return span_starts_with(text, "\xff\xfe") || span_starts_with(text, "\xfe\xff") ? "UTF-16" : NULL;
}

bool encoding_is_marked(struct span text)
{
	return marked_encoding(text);
}

struct symv_error *encoding_check_unmarked(struct span text, const char *name)
{
	text = span_head(text, CHECKED_SIZE);
	size_t before_nul = 0, before_other = 0;
	for (size_t i = 1; i < text.size; i++) {
		before_nul += text.data[i - 1] && !text.data[i];
		before_other += text.data[i - 1] && text.data[i];
	}
	if (before_nul <= MAX(before_other, STRAY_NUL_LIMIT))
		return NULL;
	return error_new(
		SYMV_ERROR_INVALID,
		"%s: has NUL bytes between its characters, and no byte-order mark; if it is UTF-16, convert it "
		"with iconv -f UTF-16LE -t UTF-8",
		name);
}

struct symv_error *encoding_decode(struct blob **text, const char *name)
{
	struct span bytes = blob_bytes(*text);
	const char *encoding = marked_encoding(bytes);
	if (!encoding)
		return encoding_check_unmarked(bytes, name);

	size_t in_left = bytes.size, room = bytes.size + bytes.size / 2, out_left = room;
	auto_blob struct blob *memory = NULL;
	uint8_t *decoded;
	TRY(blob_allocate(room, &decoded, &memory));
	iconv_t converter = iconv_open("UTF-8", encoding);
	if ((intptr_t)converter == -1)
		return error_os(errno, "%s: convert it with iconv -f %s -t UTF-8, since this program cannot", name,
				encoding);
	char *in = (char *)bytes.data, *out = (char *)decoded;
	/* EINVAL is a file that was cut inside its last character, which reads like any other cut file. */
	bool is_damaged = iconv(converter, &in, &in_left, &out, &out_left) == (size_t)-1 && errno != EINVAL;
	iconv_close(converter);
	if (is_damaged)
		return error_new(
			SYMV_ERROR_INVALID,
			"%s: is marked as %s, but byte %zu starts no character; repair it with iconv -c -f %s -t UTF-8",
			name, encoding, bytes.size - in_left, encoding);
	struct blob *result;
	TRY(blob_slice(memory, span_of(decoded, room - out_left), &result));
	blob_unref(*text);
	*text = result;
	return NULL;
}

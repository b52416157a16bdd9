/* /proc/PID/maps, and what a mapping's name says about it. */
#include <fcntl.h>

#include "base/io/file.h"
#include "base/io/text.h"
#include "model/mapping_name.h"
#include "proc/procfs.h"

struct span live_mapping_name(const struct live_mapping *mapping)
{
	struct span path = span_of_string(mapping->path);
	return span_ends_with(path, DELETED_SUFFIX) ? span_head(path, path.size - strlen(DELETED_SUFFIX)) : path;
}

enum live_mapping_kind live_mapping_kind(const struct live_mapping *mapping)
{
	struct span name = live_mapping_name(mapping);
	if (span_is(name, "[vdso]"))
		return LIVE_MAPPING_VDSO;
	if (path_is_anonymous_memory(name) || span_starts_with(name, "["))
		return LIVE_MAPPING_ANONYMOUS;
	bool is_dump =
		span_starts_with(span_of_string(path_basename(mapping->path)), "jit-") && span_ends_with(name, ".dump");
	return is_dump ? LIVE_MAPPING_JITDUMP : LIVE_MAPPING_FILE;
}

/* Reads the hex number up to the separator, and moves past both. */
static bool take_hex_until(struct span *word, uint8_t separator, uint64_t *ret)
{
	const uint8_t *end = word->size ? memchr(word->data, separator, word->size) : NULL;
	if (!end)
		return false;
	struct span digits = span_head(*word, (size_t)(end - word->data));
	*word = span_after(*word, digits.size + 1);
	return text_parse_hex(digits, ret);
}

/* "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH". Leaves the path in `line`. */
static bool parse_line(struct span *line, struct live_mapping *ret, bool *ret_executable)
{
	struct span range = text_next_word(line), permissions = text_next_word(line);
	struct span offset = text_next_word(line), device = text_next_word(line), inode = text_next_word(line);
	uint64_t end, major, minor;
	*ret = (struct live_mapping){ 0 };
	if (!take_hex_until(&range, '-', &ret->start) || !text_parse_hex(range, &end) || permissions.size != 4 ||
	    !text_parse_hex(offset, &ret->offset) || !take_hex_until(&device, ':', &major) ||
	    !text_parse_hex(device, &minor) || !text_parse_decimal(inode, &ret->key.inode))
		return false;
	ret->size = end - ret->start;
	ret->key.major = (uint32_t)major;
	ret->key.minor = (uint32_t)minor;
	ret->shared = permissions.data[3] == 's';
	*ret_executable = permissions.data[2] == 'x';
	while (span_starts_with(*line, " "))
		*line = span_after(*line, 1);
	return true;
}

struct symv_error *live_visit_mappings(int process, live_mapping_visitor *visit, void *context)
{
	scoped(buffer_release) struct buffer text = { 0 };
	scoped(buffer_release) struct buffer path = { 0 };
	TRY(file_read(process, "maps", &text));
	for (struct span rest = buffer_span(&text), line; text_next_line(&rest, &line);) {
		struct live_mapping mapping;
		bool executable;
		if (!parse_line(&line, &mapping, &executable) || !executable || span_is(line, "[vsyscall]"))
			continue;
		path.size = 0;
		buffer_append(&path, line);
		mapping.path = buffer_string(&path);
		TRY(buffer_check(&path));
		TRY(visit(context, &mapping));
	}
	return NULL;
}

bool live_own_mapping_key(const void *start, struct file_key *ret)
{
	scoped(buffer_release) struct buffer text = { 0 };
	auto_error struct symv_error *err = file_read(AT_FDCWD, "/proc/thread-self/maps", &text);
	for (struct span rest = buffer_span(&text), line; !err && text_next_line(&rest, &line);) {
		struct live_mapping mapping;
		bool executable;
		if (parse_line(&line, &mapping, &executable) && mapping.start == (uintptr_t)start) {
			*ret = mapping.key;
			return true;
		}
	}
	return false;
}

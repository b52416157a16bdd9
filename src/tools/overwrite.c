#include "tools/overwrite.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io/file.h"
#include "input/input.h"

static bool is_standard_stream(const char *path)
{
	return strcmp(path, "-") == 0;
}

static bool is_input(const struct stat *file, const char *path)
{
	struct stat input;
	return path && (is_standard_stream(path) ? fstat(STDIN_FILENO, &input) : stat(path, &input)) == 0 &&
	       input.st_dev == file->st_dev && input.st_ino == file->st_ino;
}

struct symv_error *refuse_to_overwrite(const char *output, const char *const *inputs, size_t count)
{
	struct stat file;
	if (!output || is_standard_stream(output) || stat(output, &file) || !S_ISREG(file.st_mode))
		return NULL;
	for (size_t i = 0; i < count; i++) {
		if (is_input(&file, inputs[i]))
			return error_new(SYMV_ERROR_INVALID, "%s: it is one of the inputs; give -o another name",
					 output);
	}
	return NULL;
}

struct symv_error *refuse_to_overwrite_sources(const char *output, const struct symv_capture_opts *sources)
{
	const char *named[] = { sources->path, sources->elf, sources->kallsyms, sources->modules, sources->vmlinux };
	return refuse_to_overwrite(output, named, ARRAY_SIZE(named));
}

struct symv_error *refuse_to_overwrite_recording(const char *output, enum recording_format written)
{
	if (!output || is_standard_stream(output))
		return NULL;
	auto_close int fd = -1;
	uint8_t start[INPUT_MAGIC_SIZE];
	size_t size = 0;
	auto_error struct symv_error *unreadable =
		file_open_regular(AT_FDCWD, output, &fd) ?: file_read_at(fd, output, 0, start, sizeof(start), &size);
	const struct input_format *found = unreadable ? NULL : input_format_of(span_of(start, size));
	if (!found || found->format == written)
		return NULL;
	return error_new(SYMV_ERROR_INVALID, "%s: it holds a recording; give -o another name, or remove it first",
			 output);
}

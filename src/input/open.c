/* The table of input formats, and the way from a path to the one that its contents call for. */
#include <errno.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/io/file.h"
#include "capture/reader.h"
#include "input/core/input.h"
#include "input/core/unpack.h"
#include "input/perf/input.h"
#include "input/trace/input.h"

enum {
	COPY_SIZE = 256 << 10
};

static struct symv_error *refuse(const char *name, struct span start)
{
	static const struct {
		const char *magic;
		const char *advice;
	} near_misses[] = {
		{ "\x1f\x8b", "it is compressed, so unpack it with gzip -d" },
		{ "\xfd"
		  "7zXZ",
		  "it is compressed, so unpack it with xz -d" },
		{ "\x04\x22\x4d\x18", "it is compressed, so unpack it with lz4 -d" },
		{ "BZh", "it is compressed, so unpack it with bzip2 -d" },
		{ "\x7f"
		  "ELF",
		  "it is an ELF file, which goes after -e" },
	};
	if (start.size == 0)
		return error_new(SYMV_ERROR_INVALID, "%s: is empty", name);
	struct symv_error *err =
		error_new(SYMV_ERROR_INVALID, "%s: not a capture, a perf.data, a trace.dat or a core dump%s", name,
			  start.size < INPUT_MAGIC_SIZE ? ", or only the first bytes of one" : "");
	for (size_t i = 0; i < ARRAY_SIZE(near_misses); i++) {
		if (span_starts_with(start, near_misses[i].magic))
			return error_remedy(err, "%s", near_misses[i].advice);
	}
	return err;
}

static const struct input_format formats[] = {
	{ .format = RECORDING_CAPTURE,
	  .title = "capture",
	  .usual_path = "capture.symv",
	  .has_magic = archive_has_magic,
	  .open = capture_input_open },
	{ .format = RECORDING_PERF_DATA,
	  .title = "perf.data",
	  .usual_path = "perf.data",
	  .has_magic = perf_file_has_magic,
	  .open = perf_input_open },
	{ .format = RECORDING_TRACE_DAT,
	  .title = "trace.dat",
	  .usual_path = "trace.dat",
	  .has_magic = trace_input_has_magic,
	  .open = trace_input_open },
	{ .format = RECORDING_CORE, .title = "core dump", .has_magic = core_input_has_magic, .open = core_input_open },
};

const struct input_format *input_format_of(struct span start)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (formats[i].has_magic(start))
			return &formats[i];
	}
	return NULL;
}

const char *input_find_usual(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (formats[i].usual_path && access(formats[i].usual_path, F_OK) == 0)
			return formats[i].usual_path;
	}
	return NULL;
}

const char *input_format_title(enum recording_format format)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (formats[i].format == format)
			return formats[i].title;
	}
	return NULL;
}

/* Reads less than `size` only at the end. */
static struct symv_error *read_stream(int fd, const char *name, uint8_t *data, size_t size, size_t *ret)
{
	for (*ret = 0; *ret < size;) {
		ssize_t count = read(fd, data + *ret, size - *ret);
		if (count == 0)
			break;
		if (count > 0)
			*ret += (size_t)count;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1);
		else if (errno == ECONNRESET) /* the sender died: what came is a cut file */
			break;
		else if (errno != EINTR)
			return error_os(errno, "read %s", name);
	}
	return NULL;
}

/* The magic comes first, so that an endless stream of something else is refused at once. */
static struct symv_error *copy_to_scratch(int fd, const char *name, int *ret)
{
	if (isatty(fd))
		return error_new(SYMV_ERROR_INVALID, "%s: is a terminal; name a recording, or pipe one in", name);
	auto_free uint8_t *data = malloc(COPY_SIZE);
	if (!data)
		return error_no_memory();
	size_t size;
	TRY(read_stream(fd, name, data, INPUT_MAGIC_SIZE, &size));
	if (!input_format_of(span_of(data, size)) && !core_may_be_packed(span_of(data, size)))
		return refuse(name, span_of(data, size));
	auto_close int scratch = -1;
	TRY(file_open_scratch(&scratch));
	while (size) {
		struct symv_error *err = file_write(scratch, "a temporary copy of the stream", span_of(data, size));
		if (err)
			return error_remedy(err, "set TMPDIR to a folder with more room");
		TRY(read_stream(fd, name, data, COPY_SIZE, &size));
	}
	*ret = take_fd(&scratch);
	return NULL;
}

struct symv_error *input_open_bytes(const char *path, enum blob_access access, struct blob **ret)
{
	const char *name = file_display_name(path);
	auto_close int fd = -1;
	TRY(file_open_stream(path, &fd));
	struct stat status;
	if (fstat(fd, &status))
		return error_os(errno, "%s", name);
	if (S_ISREG(status.st_mode) && status.st_size > 0 && lseek(fd, 0, SEEK_CUR) == 0)
		return blob_from_fd(fd, name, access, ret);
	auto_close int scratch = -1;
	TRY(copy_to_scratch(fd, name, &scratch));
	return blob_from_fd(scratch, name, BLOB_MAP, ret);
}

struct symv_error *input_from_bytes(struct blob *file, const char *name, struct notices *notices, struct input **ret)
{
	*ret = NULL;
	/* First, since a capture is compressed with zstd too. */
	if (core_may_be_packed(blob_bytes(file)))
		TRY(core_input_open_packed(file, name, notices, ret));
	if (*ret)
		return NULL;
	const struct input_format *format = input_format_of(blob_bytes(file));
	return format ? format->open(file, name, notices, ret) : refuse(name, blob_bytes(file));
}

struct symv_error *input_open(const char *path, enum blob_access access, struct notices *notices, struct input **ret)
{
	struct stat status;
	if (strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode))
		return perf_input_open_folder(path, access, notices, ret);
	auto_blob struct blob *file = NULL;
	TRY(input_open_bytes(path, access, &file));
	return input_from_bytes(file, file_display_name(path), notices, ret);
}

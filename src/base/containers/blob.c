#include "base/containers/blob.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io/encoding.h"
#include "base/io/file.h"
#include "base/pages.h"

enum blob_kind {
	BLOB_HEAP,
	BLOB_ANONYMOUS,
	BLOB_FILE,
	BLOB_SLICE
};

struct blob {
	struct span bytes;
	atomic_size_t references;
	enum blob_kind kind;
	void *memory; /* the allocation, the mapping or the parent */
	size_t mapped_size;
};

static void release_memory(const struct blob *blob)
{
	if (blob->kind == BLOB_HEAP)
		free(blob->memory);
	else if (blob->kind == BLOB_SLICE)
		blob_unref(blob->memory);
	else
		munmap(blob->memory, blob->mapped_size);
}

/* Owns the memory, even on failure. */
static struct symv_error *wrap(enum blob_kind kind, void *memory, size_t mapped_size, struct span bytes,
			       struct blob **ret)
{
	struct blob blob = { bytes, 1, kind, memory, mapped_size };
	struct blob *copy = malloc(sizeof(blob));
	if (!copy) {
		release_memory(&blob);
		return error_no_memory();
	}
	*ret = memcpy(copy, &blob, sizeof(blob));
	return NULL;
}

struct blob *blob_ref(struct blob *blob)
{
	if (blob)
		atomic_fetch_add(&blob->references, 1);
	return blob;
}

void blob_unref(struct blob *blob)
{
	if (!blob || atomic_fetch_sub(&blob->references, 1) > 1)
		return;
	release_memory(blob);
	free(blob);
}

struct span blob_bytes(const struct blob *blob)
{
	return blob ? blob->bytes : span_of(NULL, 0);
}

struct symv_error *blob_from_buffer(struct buffer *buffer, struct blob **ret)
{
	TRY(buffer_check(buffer));
	struct buffer taken = *buffer;
	*buffer = (struct buffer){ 0 };
	return wrap(BLOB_HEAP, taken.data, 0, buffer_span(&taken), ret);
}

struct symv_error *blob_allocate(size_t size, uint8_t **ret_data, struct blob **ret)
{
	if (size < HUGE_PAGE_SIZE) {
		*ret_data = malloc(MAX(size, 1));
		return *ret_data ? wrap(BLOB_HEAP, *ret_data, 0, span_of(*ret_data, size), ret) : error_no_memory();
	}
	if (size > SIZE_MAX / 2)
		return error_no_memory();
	size_t mapped_size = size + HUGE_PAGE_SIZE;
	uint8_t *memory = mmap(NULL, mapped_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return error_no_memory();
	*ret_data = memory + (-(uintptr_t)memory & (HUGE_PAGE_SIZE - 1));
	madvise(*ret_data, size, MADV_HUGEPAGE);
	return wrap(BLOB_ANONYMOUS, memory, mapped_size, span_of(*ret_data, size), ret);
}

struct symv_error *blob_copy(struct span bytes, struct blob **ret)
{
	uint8_t *data;
	TRY(blob_allocate(bytes.size, &data, ret));
	if (bytes.size)
		memcpy(data, bytes.data, bytes.size);
	return NULL;
}

struct symv_error *blob_slice(struct blob *parent, struct span part, struct blob **ret)
{
	return wrap(BLOB_SLICE, blob_ref(parent), 0, part, ret);
}

static struct symv_error *read_regular(int fd, const char *name, size_t size, struct blob **ret)
{
	auto_blob struct blob *blob = NULL;
	uint8_t *data;
	TRY(blob_allocate(size, &data, &blob));
	/* sysfs files claim a page and hold less. */
	TRY(file_read_at(fd, name, 0, data, size, &blob->bytes.size));
	*ret = take_ptr(blob);
	return NULL;
}

struct symv_error *blob_from_fd(int fd, const char *name, enum blob_access access, struct blob **ret)
{
	struct stat status;
	if (fstat(fd, &status))
		return error_os(errno, "%s", name);
	if (!S_ISREG(status.st_mode) || status.st_size == 0) {
		scoped(buffer_release) struct buffer contents = { 0 };
		TRY(file_read_rest(fd, name, BLOB_STREAM_LIMIT, &contents));
		return blob_from_buffer(&contents, ret);
	}
	if ((uint64_t)status.st_size > SIZE_MAX / 2)
		return error_new(SYMV_ERROR_LIMIT, "%s: too large for this machine's address space", name);
	size_t size = (size_t)status.st_size;
	void *memory = access == BLOB_MAP ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
	if (memory == MAP_FAILED)
		return read_regular(fd, name, size, ret);
	return wrap(BLOB_FILE, memory, size, span_of(memory, size), ret);
}

struct symv_error *blob_open(const char *path, enum blob_access access, struct blob **ret)
{
	auto_close int fd = -1;
	TRY(file_open_regular(AT_FDCWD, path, &fd));
	return blob_from_fd(fd, path, access, ret);
}

struct symv_error *blob_open_text(const char *path, enum blob_access access, struct blob **ret)
{
	auto_close int fd = -1;
	auto_blob struct blob *text = NULL;
	TRY(file_open_stream(path, &fd));
	TRY(blob_from_fd(fd, file_display_name(path), access, &text));
	TRY(encoding_decode(&text, file_display_name(path)));
	*ret = take_ptr(text);
	return NULL;
}

void blob_release_pages(const struct blob *blob, struct span part)
{
	while (blob && blob->kind == BLOB_SLICE)
		blob = blob->memory;
	if (!blob || blob->kind != BLOB_FILE)
		return;
	uintptr_t page = (uintptr_t)getpagesize();
	uintptr_t start = ((uintptr_t)part.data + page - 1) & -page;
	uintptr_t end = ((uintptr_t)part.data + part.size) & -page;
	uintptr_t base = (uintptr_t)blob->memory;
	if (start >= base && start < end && end <= base + blob->mapped_size)
		madvise((uint8_t *)blob->memory + (start - base), end - start, MADV_DONTNEED);
}

struct digest blob_digest(const struct blob *blob)
{
	struct digester *digester = blob->bytes.size > HUGE_PAGE_SIZE ? digester_create() : NULL;
	if (!digester)
		return digest_of(blob->bytes);
	for (struct span rest = blob->bytes; rest.size; rest = span_after(rest, HUGE_PAGE_SIZE)) {
		digester_add(digester, span_head(rest, HUGE_PAGE_SIZE));
		blob_release_pages(blob, span_head(rest, HUGE_PAGE_SIZE));
	}
	struct digest digest = digester_result(digester);
	digester_destroy(digester);
	return digest;
}

#include "bpf/table.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io/file.h"
#include "base/time.h"
#include "bpf/table_loader.h"
#include "bpf/table_request.h"
#include "proc/image.h"

/* FAT's, the coarsest there is. */
#define COARSE_TIMESTAMP_SECONDS 2

struct symv_file_table {
	struct bpf_table_handles bpf;
};

struct symv_error *symv_file_table_create(const char *dir, struct symv_file_table **ret)
{
	auto_free struct symv_file_table *table = calloc(1, sizeof(*table));
	if (!table)
		return error_no_memory();
	TRY(bpf_table_load(dir, &table->bpf));
	*ret = take_ptr(table);
	return NULL;
}

void symv_file_table_destroy(struct symv_file_table *table)
{
	if (!table)
		return;
	close(table->bpf.map);
	close(table->bpf.key_program);
	free(table);
}

struct symv_file_id file_id_of(struct span build_id, const struct digest *content_digest)
{
	struct symv_file_id id = { .kind = SYMV_FILE_ID_BUILD_ID };
	struct span bytes = build_id;
	struct digest shortened;
	if (build_id.size > sizeof(id.bytes)) {
		shortened = digest_of(build_id);
		bytes = digest_span(&shortened);
		id.kind = SYMV_FILE_ID_BUILD_ID_HASH;
	} else if (build_id.size == 0) {
		if (!digest_known(content_digest))
			return (struct symv_file_id){ 0 };
		bytes = digest_span(content_digest);
		id.kind = SYMV_FILE_ID_CONTENT_HASH;
	}
	id.size = (uint32_t)bytes.size;
	memcpy(id.bytes, bytes.data, bytes.size);
	return id;
}

/* `command` is BPF_MAP_LOOKUP_ELEM or BPF_MAP_UPDATE_ELEM. */
static bool access_entry(const struct symv_file_table *table, int command, const struct symv_file_key *key,
			 struct symv_file_id *id)
{
	union bpf_attr attr;
	memset(&attr, 0, sizeof(attr));
	attr.map_fd = (uint32_t)table->bpf.map;
	attr.key = (uintptr_t)key;
	attr.value = (uintptr_t)id;
	return syscall(SYS_bpf, command, &attr, sizeof(attr)) == 0;
}

static bool look_up(const struct symv_file_table *table, const struct symv_file_key *key, struct symv_file_id *ret)
{
	*ret = (struct symv_file_id){ 0 };
	if (!access_entry(table, BPF_MAP_LOOKUP_ELEM, key, ret))
		return false;
	ret->kind &= ~SYMV__SUPERSEDED;
	return ret->kind != SYMV_FILE_ID_UNKNOWN;
}

static struct symv_error *key_of(const struct symv_file_table *table, int fd, struct symv_file_key *ret)
{
	struct file_key_request request = { .fd = (unsigned int)fd, .guarded = table->bpf.guarded };
	union bpf_attr attr;
	memset(&attr, 0, sizeof(attr));
	attr.test.prog_fd = (uint32_t)table->bpf.key_program;
	attr.test.ctx_in = (uintptr_t)&request;
	attr.test.ctx_size_in = sizeof(request);
	if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attr, sizeof(attr)) != 0)
		return error_os(errno, "cannot ask the kernel for a file's key");
	*ret = request.key;
	return NULL;
}

/* Where no hook sees writes, a second write in the same tick of the clock would keep the key. Let that tick pass. */
static void wait_until_ctime_is_past(const struct symv_file_key *key)
{
	for (;;) {
		struct timespec now;
		clock_gettime(CLOCK_REALTIME_COARSE, &now);
		int64_t seconds = now.tv_sec - key->ctime_seconds;
		bool current = key->ctime_nanoseconds ? seconds == 0 && now.tv_nsec == (long)key->ctime_nanoseconds
						      : seconds >= 0 && seconds < COARSE_TIMESTAMP_SECONDS;
		if (!current)
			return;
		nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
	}
}

/* Unknown for a file that is not ELF, such as a zip, whose mappings are of several objects. */
static struct symv_error *read_id(int fd, uint64_t size, struct symv_file_id *ret)
{
	scoped(live_image_release) struct live_image image = { 0 };
	TRY(live_image_read(&(struct live_image_request){ fd, size, &(struct live_mapping){ 0 } }, &image));
	if (image.elf && image.info.build_id.size == 0)
		TRY(live_image_digest(&image, &(struct live_digest_request){ fd, .whole_file = true }));
	*ret = file_id_of(image.info.build_id, &image.info.content_digest);
	return NULL;
}

/* After a copy-up, an overlay's descriptor keeps the lower file's key but reads the upper file. */
static bool key_describes(const struct symv_file_key *key, const struct stat *status)
{
	return key->revision != SYMV_FILE_UNSTABLE && key->size == (uint64_t)status->st_size &&
	       key->ctime_seconds == status->st_ctim.tv_sec && key->ctime_nanoseconds == status->st_ctim.tv_nsec;
}

struct symv_error *symv_file_table_add(struct symv_file_table *table, int fd, struct symv_file_key *ret_key,
				       struct symv_file_id *ret)
{
	struct stat status;
	if (fstat(fd, &status) != 0)
		return error_os(errno, "descriptor %d", fd);
	if (!S_ISREG(status.st_mode))
		return error_new(SYMV_ERROR_INVALID, "descriptor %d: not a regular file", fd);
	TRY(key_of(table, fd, ret_key));
	if (look_up(table, ret_key, ret) || !key_describes(ret_key, &status))
		return NULL;
	/* A memfd is born open for writing, so no hook sees that. */
	if (!table->bpf.guarded || status.st_nlink == 0)
		wait_until_ctime_is_past(ret_key);

	struct symv_file_id id;
	struct symv_file_key key_after;
	auto_error struct symv_error *unread = read_id(fd, ret_key->size, &id);
	TRY(key_of(table, fd, &key_after));
	if (memcmp(ret_key, &key_after, sizeof(key_after)) != 0 || fstat(fd, &status) != 0 ||
	    !key_describes(ret_key, &status))
		return NULL;
	if (unread)
		return error_context(take_ptr(unread), "descriptor %d", fd);
	if (!access_entry(table, BPF_MAP_UPDATE_ELEM, ret_key, &id))
		return error_os(errno, "cannot update the BPF file table");
	*ret = id;
	return NULL;
}

struct symv_error *symv_file_table_resolve(struct symv_file_table *table, const struct symv_file_key *key,
					   const char *path, struct symv_file_id *ret)
{
	if (look_up(table, key, ret) || !path)
		return NULL;
	auto_close int fd = -1;
	auto_error struct symv_error *gone = file_open_regular(AT_FDCWD, path, &fd);
	struct symv_file_key found;
	if (gone)
		return NULL;
	TRY(key_of(table, fd, &found));
	if (memcmp(key, &found, sizeof(found)) != 0)
		return NULL;
	struct symv_file_id id;
	struct symv_error *err = symv_file_table_add(table, fd, &found, &id);
	if (err)
		return error_context(err, "%s", path);
	if (memcmp(key, &found, sizeof(found)) == 0)
		*ret = id;
	return NULL;
}

#include "harness.h"

#include <pthread.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/containers/sort.h"
#include "base/io/file.h"
#include "output/location.h"
#include "tools/report.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void keep_no_finding(void)
{
	__sanitizer_set_death_callback(NULL);
}

/* libtraceevent runs in a child because it crashes on damaged formats. That is no finding. */
__attribute__((constructor)) static void ignore_children(void)
{
	pthread_atfork(NULL, NULL, keep_no_finding);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_one(span_of(data, size));
	return 0;
}

bool succeeded(struct symv_error *err)
{
	if (err && !*symv_error_message(err))
		abort();
	symv_error_destroy(err);
	return !err;
}

struct blob *fuzz_blob(struct span bytes)
{
	struct blob *blob;
	if (!succeeded(blob_copy(bytes, &blob)))
		abort();
	return blob;
}

const char *fuzz_file(size_t slot, struct span bytes)
{
	static struct {
		int fd;
		char path[32];
	} files[2];
	if (!files[slot].fd) {
		files[slot].fd = memfd_create("input", MFD_CLOEXEC);
		snprintf(files[slot].path, sizeof(files[slot].path), "/proc/self/fd/%d", files[slot].fd);
	}
	int fd = files[slot].fd;
	if (ftruncate(fd, 0) || lseek(fd, 0, SEEK_SET) || !succeeded(file_write(fd, "input", bytes)))
		abort();
	return files[slot].path;
}

struct span fuzz_next_part(struct span *rest)
{
	const uint8_t *mark = rest->size ? memmem(rest->data, rest->size, "%%\n", 3) : NULL;
	struct span part = span_head(*rest, mark ? (size_t)(mark - rest->data) : rest->size);
	*rest = span_after(*rest, part.size + 3);
	return part;
}

size_t fuzz_addresses(const struct elf *elf, elf_vaddr ret[static FUZZ_ADDRESSES])
{
	enum {
		PER_SECTION = 24
	};
	struct keyed found[FUZZ_ADDRESSES] = { { elf->entry } };
	size_t count = 1;
	for (size_t i = elf->section_count; i--;) {
		const struct elf_section *section = &elf->sections[i];
		size_t wanted = section->flags & SHF_EXECINSTR ? MIN(section->size / 8 + 1, PER_SECTION) : 0;
		for (size_t step = 0; step < wanted && count < FUZZ_ADDRESSES; step++)
			found[count++].key = section->address + section->size / wanted * step;
	}
	if (!sort_keyed(found, count))
		abort();
	size_t distinct = 0;
	for (size_t i = 0; i < count; i++)
		if (i == 0 || found[i].key != found[i - 1].key)
			ret[distinct++].value = found[i].key;
	return distinct;
}

static void read_result(const struct symv_result *result)
{
	scoped(buffer_release) struct buffer text = { 0 };
	location_put_members(&(struct json){ .out = &text }, result);
}

void fuzz_read_namings(const struct naming *namings, size_t count)
{
	for (const struct naming *naming = namings; naming < namings + count; naming++)
		read_result(&(struct symv_result){ .symbol = naming->symbol,
						   .frames = naming->frames,
						   .frame_count = naming->frame_count,
						   .aliases = naming->aliases,
						   .alias_count = naming->alias_count });
}

/* Reading, not mapping, puts each file in an allocation of its exact size. */
static const struct symv_store_opts store_opts = { sizeof(store_opts), .threads = 1, .flags = SYMV_STORE_READ_FILES };

void fuzz_resolve(const struct symv_capture_opts *sources, const uint64_t *addresses, size_t count)
{
	auto_symv_store struct symv_store *store = NULL;
	auto_capture struct symv_capture *capture = NULL;
	auto_batch struct symv_batch *batch = NULL;
	if (!succeeded(symv_store_create(&store_opts, &store)) ||
	    !succeeded(symv_capture_create(store, sources, &capture)) ||
	    !succeeded(symv_batch_create(store, NULL, &batch)))
		return;
	struct symv_location locations[FUZZ_ADDRESSES];
	for (size_t i = 0; i < count; i++)
		symv_locate(capture, &(struct symv_query){ addresses[i] }, 1, &locations[i]);
	/* One address and many take different paths. */
	const size_t sizes[] = { MIN(count, 1), count };
	for (size_t round = 0; round < ARRAY_SIZE(sizes) && succeeded(symv_symbolize(batch, locations, sizes[round]));
	     round++) {
		for (size_t i = 0; i < sizes[round]; i++) {
			const struct symv_result *result = symv_batch_result(batch, i);
			if ((result->reason == SYMV_REASON_NONE) != (result->frame_count > 0))
				abort();
			read_result(result);
		}
	}
}

static void ignore_summary(void *context, const char *heading, const char *line)
{
}

void fuzz_report(struct span recording)
{
	static const char *const formats[] = {
		"top", "folded", "script", "trace", "threads", "jsonl", "pprof", "html"
	};
	const char *path = fuzz_file(0, recording);
	const struct report_opts opts = {
		.inputs = { &path, 1 },
		.format = output_format_named(formats[hash_bytes(recording) % ARRAY_SIZE(formats)]),
		.output = "/dev/null",
		.store = &store_opts,
		.sources = &(struct symv_capture_opts){ sizeof(struct symv_capture_opts) },
		.tell = ignore_summary,
	};
	bool damaged;
	succeeded(report_run(&opts, &damaged));
}

/* What the recorder reads of other people's processes and programs: the files of /proc/PID, and BTF. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "harness.h"
#include "kernel/format/btf.h"
#include "kernel/format/contents.h"
#include "proc/procfs.h"

/* A folder in which each of a process's files is the input. */
static int process_folder(struct span input)
{
	static const char *const names[] = { "maps", "status", "stat", "cgroup" };
	static int folder;
	const char *file = fuzz_file(0, input);
	if (folder)
		return folder;
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/process-XXXXXX", getenv("HOME"));
	folder = mkdtemp(path) ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (symlinkat(file, folder, names[i]))
			abort();
	return folder;
}

static struct symv_error *classify(void *context, const struct live_mapping *mapping)
{
	live_mapping_kind(mapping);
	return NULL;
}

static void read_process(int folder)
{
	succeeded(live_visit_mappings(folder, classify, NULL));
	struct live_status status;
	for (size_t depth = 0; depth < 3; depth++)
		live_read_status(&(struct live_procfs){ depth }, folder, &status);
	scoped(buffer_release) struct buffer cgroup = { 0 };
	live_read_cgroup(folder, &cgroup);
	live_start_time(folder);
}

void fuzz_one(struct span input)
{
	read_process(process_folder(input));

	scoped(btf_release) struct btf btf = { 0 };
	succeeded(btf_parse(input, &btf));
	for (uint32_t id = 0; id <= btf.name_offsets.count + 1; id++) {
		hash_bytes(span_of_string(btf_type_name(&btf, id) ?: ""));
		hash_bytes(span_of_string(btf_module_type_name(&btf, &btf, 2 * id) ?: ""));
	}

	struct cursor pieces = cursor_over(input);
	for (struct text_piece piece; text_pieces_next(&pieces, &piece);)
		hash_bytes(piece.bytes);
}

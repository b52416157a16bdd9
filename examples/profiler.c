/*
 * profiler PID SECONDS [DUMP]: samples a process's main thread, and threads that it starts, with a BPF stack map of
 * build IDs, and prints folded stacks. DUMP gets the stacks, for `symvault resolve --bpf-stacks`.
 *
 * Where the kernel finds no build ID it gives an address, whose meaning changes when the process runs another program
 * or swaps a library. So sampling goes in short rounds, and an address counts if it meant the same before and after.
 */
#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common.h"
#include "profiler.h"

#define FREQUENCY_HZ 499
#define ROUNDS_A_SECOND 10

static _Alignas(8) const unsigned char program[] = {
#include "profiler.bpf.inc"
};

struct row {
	char *folded;
	__u64 count;
	size_t depth;
	struct bpf_stack_build_id frames[PROFILER_MAX_DEPTH + 1]; /* an empty entry ends each stack in the dump */
};

struct profile {
	uint32_t pid;
	int stack_map, count_map;
	struct symv_store *store;
	struct symv_batch *batch;
	struct symv_capture *before, *after;
	__u64 counted[PROFILER_MAX_STACKS]; /* by stack ID, in earlier rounds */
	struct row *rows;
	size_t row_count;
};

static int open_event(struct bpf_object *object, uint32_t pid)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.freq = 1,
		.sample_freq = FREQUENCY_HZ,
		.disabled = 1,
		.inherit = 1,
		.inherit_thread = 1,
	};
	int event = (int)syscall(SYS_perf_event_open, &attr, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	require(event >= 0, "perf_event_open");
	require(ioctl(event, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(bpf_object__next_program(object, NULL))) == 0,
		"attach");
	return event;
}

/* The process supplies the files for the IDs, and the mappings for addresses. */
static struct symv_error *look_at_process(const struct profile *profile, struct symv_capture **ret)
{
	struct symv_capture_opts sources = { .size = sizeof(sources), .live_pid = profile->pid };
	return symv_capture_create(profile->store, &sources, ret);
}

static bool is_same_code(const struct symv_result *a, const struct symv_result *b)
{
	return a->object && b->object && strcmp(a->object, b->object) == 0 && a->offset == b->offset &&
	       a->build_id_size == b->build_id_size &&
	       (!a->build_id || memcmp(a->build_id, b->build_id, a->build_id_size) == 0);
}

/* NULL for an address that may have meant other code. One that cannot have becomes a build ID and an offset. */
static const struct symv_result *name_frame(struct profile *profile, struct bpf_stack_build_id *frame, uint32_t flags)
{
	struct symv_location places[2];
	if (frame->status == BPF_STACK_BUILD_ID_VALID) {
		check(symv_locate_build_id(profile->before, frame->build_id, sizeof(frame->build_id), frame->offset,
					   flags, &places[0]));
		check(symv_locate_build_id(profile->after, frame->build_id, sizeof(frame->build_id), frame->offset,
					   flags, &places[1]));
		check(symv_symbolize(profile->batch, places, 2));
		return symv_batch_result(profile->batch, symv_batch_result(profile->batch, 0)->reason ? 1 : 0);
	}
	struct symv_query query = { .address = frame->ip, .pid = profile->pid, .flags = flags };
	symv_locate(profile->before, &query, 1, &places[0]);
	symv_locate(profile->after, &query, 1, &places[1]);
	check(symv_symbolize(profile->batch, places, 2));
	const struct symv_result *result = symv_batch_result(profile->batch, 0);
	if (!is_same_code(result, symv_batch_result(profile->batch, 1)))
		return NULL;
	if (result->build_id && result->build_id_size <= sizeof(frame->build_id)) {
		*frame = (struct bpf_stack_build_id){ .status = BPF_STACK_BUILD_ID_VALID, .offset = result->offset };
		memcpy(frame->build_id, result->build_id, result->build_id_size);
	}
	return result;
}

static void fold(struct profile *profile, struct row *row)
{
	size_t size;
	FILE *text = open_memstream(&row->folded, &size);
	require(text, "open_memstream");
	const char *separator = "";
	for (size_t level = row->depth; level-- > 0; separator = ";") {
		const struct symv_result *result =
			name_frame(profile, &row->frames[level], level ? SYMV_QUERY_RETURN_ADDRESS : 0);
		if (!result || result->reason)
			fprintf(text, "%s[%s]", separator,
				symv_reason_name(result ? result->reason : SYMV_REASON_UNVERIFIED));
		for (size_t i = result ? result->frame_count : 0; i-- > 0; separator = ";")
			fprintf(text, "%s%s", separator, result->frames[i].function ?: "??");
	}
	require(fclose(text) == 0, "fold a stack");
}

static void add_row(struct profile *profile, const struct row *row)
{
	for (size_t i = 0; i < profile->row_count; i++) {
		struct row *known = &profile->rows[i];
		if (memcmp(known->frames, row->frames, sizeof(row->frames)) == 0 &&
		    strcmp(known->folded, row->folded) == 0) {
			known->count += row->count;
			free(row->folded);
			return;
		}
	}
	profile->rows = reallocarray(profile->rows, profile->row_count + 1, sizeof(*row));
	require(profile->rows, "keep a stack");
	profile->rows[profile->row_count++] = *row;
}

static void name_new_samples(struct profile *profile)
{
	for (uint32_t id, *last = NULL; bpf_map_get_next_key(profile->stack_map, last, &id) == 0; last = &id) {
		struct row row = { 0 };
		if (bpf_map_lookup_elem(profile->count_map, &id, &row.count) != 0 ||
		    row.count == profile->counted[id] || bpf_map_lookup_elem(profile->stack_map, &id, row.frames) != 0)
			continue;
		row.count -= profile->counted[id];
		profile->counted[id] += row.count;
		while (row.frames[row.depth].status != BPF_STACK_BUILD_ID_EMPTY)
			row.depth++;
		fold(profile, &row);
		add_row(profile, &row);
	}
}

/* False once the process is gone. */
static bool sample_round(struct profile *profile, int event)
{
	require(ioctl(event, PERF_EVENT_IOC_ENABLE, 0) == 0, "start sampling");
	usleep(1000000 / ROUNDS_A_SECOND);
	require(ioctl(event, PERF_EVENT_IOC_DISABLE, 0) == 0, "stop sampling");
	struct symv_error *gone = look_at_process(profile, &profile->after);
	if (gone)
		check(symv_capture_create(profile->store, NULL, &profile->after));
	name_new_samples(profile);
	symv_capture_destroy(profile->before);
	profile->before = profile->after;
	symv_error_destroy(gone);
	return !gone;
}

int main(int argc, char **argv)
{
	if (argc < 3) {
		fprintf(stderr, "usage: profiler PID SECONDS [DUMP]\n");
		return 2;
	}
	static struct profile profile;
	profile.pid = (uint32_t)atoi(argv[1]);
	struct bpf_object *object = load_bpf_object(program, sizeof(program), NULL);
	profile.stack_map = bpf_object__find_map_fd_by_name(object, "stacks");
	profile.count_map = bpf_object__find_map_fd_by_name(object, "counts");
	check(symv_store_create(NULL, &profile.store));
	check(symv_batch_create(profile.store, NULL, &profile.batch));
	check(look_at_process(&profile, &profile.before));
	int event = open_event(object, profile.pid);
	for (int left = atoi(argv[2]) * ROUNDS_A_SECOND; left > 0 && sample_round(&profile, event);)
		left--;
	close(event);

	FILE *dump = argc > 3 ? fopen(argv[3], "wb") : NULL;
	require(argc <= 3 || dump, "create the dump");
	for (const struct row *row = profile.rows; row < profile.rows + profile.row_count; row++) {
		print_name(row->folded);
		printf(" %llu\n", row->count);
		require(!dump || fwrite(row->frames, sizeof(row->frames[0]), row->depth + 1, dump) == row->depth + 1,
			"write the dump");
		free(row->folded);
	}
	require(!dump || fclose(dump) == 0, "write the dump");

	free(profile.rows);
	symv_batch_destroy(profile.batch);
	symv_capture_destroy(profile.before);
	symv_store_destroy(profile.store);
	bpf_object__close(object);
	return 0;
}

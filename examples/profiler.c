/*
 * profiler PID SECONDS [DUMP]: samples a process's main thread, and threads that it starts, with a BPF stack map of
 * build IDs, and prints folded stacks. DUMP gets the raw stacks, for `symvault resolve --bpf-stacks`.
 */
#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common.h"
#include "profiler.h"

#define FREQUENCY_HZ 499

static _Alignas(8) const unsigned char program[] = {
#include "profiler.bpf.inc"
};

static void sample(struct bpf_object *object, uint32_t pid, unsigned int seconds)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.freq = 1,
		.sample_freq = FREQUENCY_HZ,
		.inherit = 1,
	};
	int event = (int)syscall(SYS_perf_event_open, &attr, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	require(event >= 0, "perf_event_open");
	struct bpf_link *link = bpf_program__attach_perf_event(bpf_object__next_program(object, NULL), event);
	require(link, "attach");
	sleep(seconds);
	bpf_link__destroy(link);
}

static void print_folded(const struct symv_batch *batch, size_t depth, __u64 count)
{
	const char *separator = "";
	for (size_t level = depth; level-- > 0;) {
		const struct symv_result *result = symv_batch_result(batch, level);
		if (result->reason)
			printf("%s[%s]", separator, symv_reason_name(result->reason));
		for (size_t i = result->frame_count; i-- > 0; separator = ";") {
			fputs(separator, stdout);
			print_name(result->frames[i].function ?: "??");
		}
		separator = ";";
	}
	printf(" %llu\n", count);
}

static void report(struct bpf_object *object, struct symv_capture *capture, struct symv_batch *batch, uint32_t pid,
		   FILE *dump)
{
	int stacks = bpf_object__find_map_fd_by_name(object, "stacks");
	int counts = bpf_object__find_map_fd_by_name(object, "counts");
	for (uint32_t id = 0; id < PROFILER_MAX_STACKS; id++) {
		/* One more than the map holds, so that an empty entry ends each stack in the dump. */
		struct bpf_stack_build_id frames[PROFILER_MAX_DEPTH + 1] = { 0 };
		struct symv_location locations[PROFILER_MAX_DEPTH];
		__u64 count;
		size_t depth;
		if (bpf_map_lookup_elem(stacks, &id, frames) != 0 || bpf_map_lookup_elem(counts, &id, &count) != 0)
			continue;
		check(symv_locate_bpf_stack(capture, frames, PROFILER_MAX_DEPTH, pid, 0, locations, &depth));
		check(symv_symbolize(batch, locations, depth));
		print_folded(batch, depth, count);
		require(!dump || fwrite(frames, sizeof(frames[0]), depth + 1, dump) == depth + 1, "write the dump");
	}
}

int main(int argc, char **argv)
{
	if (argc < 3) {
		fprintf(stderr, "usage: profiler PID SECONDS [DUMP]\n");
		return 2;
	}
	uint32_t pid = (uint32_t)atoi(argv[1]);
	struct bpf_object *object = load_bpf_object(program, sizeof(program), NULL);
	sample(object, pid, (unsigned int)atoi(argv[2]));

	/* The process supplies the files for the IDs, and the mappings for frames where the kernel found no ID. */
	struct symv_store *store;
	struct symv_capture *capture;
	struct symv_batch *batch;
	struct symv_capture_opts sources = { .size = sizeof(sources), .live_pid = pid };
	check(symv_store_create(NULL, &store));
	check(symv_capture_create(store, &sources, &capture));
	check(symv_batch_create(store, NULL, &batch));
	FILE *dump = argc > 3 ? fopen(argv[3], "wb") : NULL;
	require(argc <= 3 || dump, "create the dump");
	report(object, capture, batch, pid, dump);
	require(!dump || fclose(dump) == 0, "write the dump");

	symv_batch_destroy(batch);
	symv_capture_destroy(capture);
	symv_store_destroy(store);
	bpf_object__close(object);
	return 0;
}

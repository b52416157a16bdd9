/* Perf maps, jitdumps, BPF stack maps, libdebuginfod's log and mangled names. Each parser gets every input. */
#include "bpf/stacks/stack_map.h"
#include "harness.h"
#include "store/debuginfod_log.h"
#include "symbols/demangle.h"
#include "symbols/jit/jitdump.h"
#include "symbols/jit/perf_map.h"

static struct symv_error *ignore_code(void *context, const struct jit_code *code)
{
	return NULL;
}

static void read_jit_files(struct span input)
{
	object_offset offsets[FUZZ_ADDRESSES];
	for (size_t i = 0; i < FUZZ_ADDRESSES; i++)
		offsets[i].value = 7 * i;
	struct naming mapped[FUZZ_ADDRESSES] = { 0 };
	struct perf_map *map;
	if (succeeded(perf_map_create(input, &map))) {
		perf_map_name(map, offsets, FUZZ_ADDRESSES, mapped);
		fuzz_read_namings(mapped, FUZZ_ADDRESSES);
		perf_map_destroy(map);
	}

	scoped(arena_release) struct arena arena = { 0 };
	struct naming dumped[FUZZ_ADDRESSES] = { 0 };
	struct jitdump *dump;
	if (succeeded(jitdump_visit(input, ignore_code, NULL)) && succeeded(jitdump_create(input, &dump))) {
		if (succeeded(jitdump_name(dump, offsets, FUZZ_ADDRESSES,
					   &(struct naming_request){ true, true, 1, &arena }, dumped)))
			fuzz_read_namings(dumped, FUZZ_ADDRESSES);
		jitdump_destroy(dump);
	}
}

void fuzz_one(struct span input)
{
	read_jit_files(input);
	fetch_log_read(input);
	scoped(bpf_stacks_release) struct bpf_stacks stacks = { 0 };
	succeeded(bpf_stacks_parse(input, "input", "pid,nsecs,comm", &stacks));
	scoped(buffer_release) struct buffer name = { 0 };
	scoped(buffer_release) struct buffer readable = { 0 };
	buffer_append(&name, input);
	demangle(buffer_string(&name), &readable);
}

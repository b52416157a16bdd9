/* Locating the frames of a stack that a BPF program took. Nothing in a map says which of them follow a call. */
#include "kernel/names/role.h"
#include "kernel/names/sources.h"
#include "resolve/capture.h"
#include "symvault.bpf.h"

#define KNOWN_FLAGS (SYMV_BPF_STACK_ADDRESSES | SYMV_BPF_STACK_BOOTTIME | SYMV_BPF_STACK_AT_CALL)

struct walk {
	struct symv_capture *capture;
	struct symv_query query; /* its flags are for the next frame */
	bool in_kernel;
	bool in_exec;
	bool is_of_replaced_program;
};

static struct bpf_stack_build_id entry_at(const void *frames, size_t index, uint32_t flags)
{
	if (!(flags & SYMV_BPF_STACK_ADDRESSES))
		return ((const struct bpf_stack_build_id *)frames)[index];
	uint64_t address = ((const uint64_t *)frames)[index];
	return (struct bpf_stack_build_id){ .status = address ? BPF_STACK_BUILD_ID_IP : BPF_STACK_BUILD_ID_EMPTY,
					    .ip = address };
}

/* On arm64 the bits above this one can hold a signature. */
static bool is_kernel_frame(const struct bpf_stack_build_id *frame)
{
	return frame->status == BPF_STACK_BUILD_ID_IP && frame->ip >> 55 & 1;
}

static struct symv_location locate_at(const struct walk *walk, uint64_t address, uint32_t flags)
{
	struct symv_query query = walk->query;
	struct symv_location location;
	query.address = address;
	query.flags = flags;
	symv_locate(walk->capture, &query, 1, &location);
	return location;
}

static struct symv_error *find_role(const struct symv_location *location, enum kernel_role *ret, bool *ret_starts)
{
	struct naming naming = { 0 };
	scoped(arena_release) struct arena arena = { 0 };
	uint64_t back = location->flags & SYMV_QUERY_RETURN_ADDRESS ? 1 : 0;
	if (location->object && !location->reason && location->object->info->kind == OBJECT_KERNEL)
		TRY(object_name(location->object, &(object_offset){ location->offset - back }, 1,
				&(struct naming_request){ .threads = 1, .arena = &arena }, &naming));
	*ret = kernel_role_of(naming.symbol);
	*ret_starts = naming.symbol_offset == 0;
	return NULL;
}

static struct symv_error *locate_kernel_frame(struct walk *walk, uint64_t address, bool is_first,
					      struct symv_location *ret)
{
	enum kernel_role role;
	bool starts, returns = walk->query.flags & SYMV_QUERY_RETURN_ADDRESS;
	*ret = locate_at(walk, address, 0);
	TRY(find_role(ret, &role, &starts));
	if (is_first && !returns && ret->object && !ret->reason)
		TRY(kernel_follows_tracepoint(ret->object, (object_offset){ ret->offset }, &returns));
	if (returns && !(role == KERNEL_ROLE_RETURN_TRAMPOLINE && starts)) {
		*ret = locate_at(walk, address, SYMV_QUERY_RETURN_ADDRESS);
		if (starts)
			TRY(find_role(ret, &role, &starts));
	}
	walk->query.flags = role == KERNEL_ROLE_INTERRUPT_ENTRY ? 0 : SYMV_QUERY_RETURN_ADDRESS;
	walk->in_exec |= role == KERNEL_ROLE_EXEC;
	return NULL;
}

/* Inside execve the mappings change well before the registers do, so the user frames can be of either program. */
static bool may_be_replaced_program(const struct walk *walk, uint64_t address)
{
	uint64_t until_ns;
	const struct timeline *timeline = walk->capture->timeline;
	if (!walk->in_exec || !walk->query.pid || !walk->query.time_ns)
		return false;
	uint64_t exec_ns =
		timeline_exec_time(timeline_space(timeline, walk->query.pid, walk->query.time_ns, &until_ns));
	struct walk earlier = *walk;
	earlier.query.time_ns = exec_ns - 1;
	struct symv_location now = locate_at(walk, address, 0),
			     before = exec_ns > 1 ? locate_at(&earlier, address, 0) : now;
	return before.object && (before.object != now.object || before.offset != now.offset);
}

static struct symv_error *locate_frame(struct walk *walk, const struct bpf_stack_build_id *frame, bool is_first,
				       struct symv_location *ret)
{
	if (is_kernel_frame(frame) && (is_first || walk->in_kernel)) {
		walk->in_kernel = true;
		return locate_kernel_frame(walk, frame->ip, is_first, ret);
	}
	/* A user stack starts where the thread was stopped. */
	bool starts = is_first || walk->in_kernel;
	uint32_t flags = starts ? 0 : SYMV_QUERY_RETURN_ADDRESS;
	walk->in_kernel = false;
	if (frame->status == BPF_STACK_BUILD_ID_VALID)
		return symv_locate_build_id(walk->capture, frame->build_id, sizeof(frame->build_id), frame->offset,
					    flags, ret);
	walk->is_of_replaced_program |= starts && may_be_replaced_program(walk, frame->ip);
	*ret = walk->is_of_replaced_program
		       ? (struct symv_location){ .address = frame->ip, .reason = SYMV_REASON_AMBIGUOUS }
		       : locate_at(walk, frame->ip, flags);
	return NULL;
}

static bool is_by_process(const struct symv_location *location)
{
	return location->address && location->object && !object_is_kernel_code(location->object->info->kind);
}

/*
 * A live process shows the program that it runs now, and /proc does not say since when. A stack is of that program if
 * the process never ran another, or if a frame lies where chance alone put code: fixed addresses are in the low 4 GiB.
 */
static void judge_by_live_process(const struct symv_capture *capture, struct symv_location *locations, size_t count)
{
	bool is_same_program = capture->live_program.is_first;
	for (size_t i = 0; i < count; i++)
		is_same_program |= capture->live_program.is_randomized && is_by_process(&locations[i]) &&
				   locations[i].address > UINT32_MAX &&
				   locations[i].object->info->kind != OBJECT_PERF_MAP;
	for (struct symv_location *location = locations; location < locations + count; location++) {
		if (!is_by_process(location) || location->reason)
			continue;
		if (is_same_program || capture->opts.flags & SYMV_CAPTURE_FORCE)
			location->evidence = is_same_program ? SYMV_EVIDENCE_SNAPSHOT : SYMV_EVIDENCE_FORCED;
		else
			*location = (struct symv_location){ .address = location->address,
							    .reason = SYMV_REASON_UNVERIFIED };
	}
}

struct symv_error *symv_locate_bpf_frames(struct symv_capture *capture, const void *frames, size_t count, uint32_t pid,
					  uint64_t time_ns, uint32_t flags, struct symv_location *ret,
					  size_t *ret_count)
{
	TRY(options_check_flags("symv_locate_bpf_frames", flags, KNOWN_FLAGS));
	struct walk walk = {
		.capture = capture,
		.query = { .time_ns = time_ns,
			   .pid = pid,
			   .flags = flags & SYMV_BPF_STACK_AT_CALL ? SYMV_QUERY_RETURN_ADDRESS : 0 },
	};
	/* A time on a clock that the capture cannot convert is no time. */
	if (flags & SYMV_BPF_STACK_BOOTTIME && time_ns &&
	    !timeline_convert_time(capture->timeline, CLOCK_KIND_BOOTTIME, time_ns, &walk.query.time_ns))
		walk.query.time_ns = TIME_ANY;
	size_t depth = 0;
	for (; depth < count; depth++) {
		struct bpf_stack_build_id frame = entry_at(frames, depth, flags);
		if (frame.status == BPF_STACK_BUILD_ID_EMPTY)
			break;
		if (frame.status != BPF_STACK_BUILD_ID_VALID && frame.status != BPF_STACK_BUILD_ID_IP)
			return error_new(SYMV_ERROR_INVALID, "frame %zu of a BPF stack has the unknown status %d",
					 depth, frame.status);
		TRY(locate_frame(&walk, &frame, depth == 0, &ret[depth]));
	}
	if (capture->opts.live_pid)
		judge_by_live_process(capture, ret, depth);
	*ret_count = depth;
	return NULL;
}

struct symv_error *symv_locate_bpf_stack(struct symv_capture *capture, const struct bpf_stack_build_id *frames,
					 size_t count, uint32_t pid, uint64_t time_ns, struct symv_location *ret,
					 size_t *ret_count)
{
	return symv_locate_bpf_frames(capture, frames, count, pid, time_ns, 0, ret, ret_count);
}

/* From a query or a sample's frame to a location. */
#include <elf.h>

#include "resolve/join.h"

#define UPPER_HALF (UINT64_C(1) << 63)

/* arm64 signs return addresses in their unused high bits. Bit 55 still tells kernel from user. */
static uint64_t without_signature(const struct symv_capture *capture, uint64_t address)
{
	const uint64_t high_bits = UINT64_C(0xffff) << 48;
	if (capture->recording->elf_machine != EM_AARCH64)
		return address;
	return address >> 55 & 1 ? address | high_bits : address & ~high_bits;
}

static struct symv_location location_of(struct placement seen, uint64_t address, uint32_t flags)
{
	if (seen.hit.reason == SYMV_REASON_UNVERIFIED && (seen.capture->opts.flags & SYMV_CAPTURE_FORCE) &&
	    seen.capture->objects[seen.hit.object].info->kind == OBJECT_PERF_MAP) {
		seen.hit.reason = SYMV_REASON_NONE;
		seen.hit.evidence = SYMV_EVIDENCE_FORCED;
	}
	return (struct symv_location){
		.address = address,
		.object = seen.hit.object ? &seen.capture->objects[seen.hit.object] : NULL,
		.offset = seen.hit.offset.value + (flags & SYMV_QUERY_RETURN_ADDRESS ? 1 : 0),
		.flags = flags,
		.evidence = (uint16_t)seen.hit.evidence,
		.reason = (uint16_t)seen.hit.reason,
	};
}

static struct placement locate_joined(const struct symv_capture *capture, const struct frame_query *query)
{
	struct placement own = locate_in_timeline(capture, query);
	return capture->join ? join_locate_frame(capture->join, query, own) : own;
}

/* A return probe replaces the return address with the first byte of this mapping, where no call precedes it. */
static bool is_uprobe_trampoline(struct placement seen)
{
	return span_is(span_of_string(seen.capture->objects[seen.hit.object].label), "[uprobes]");
}

struct located capture_locate_frame(const struct symv_capture *capture, uint32_t pid, uint64_t time_ns,
				    struct frame frame)
{
	enum {
		SMALLEST_PAGE = 4096
	};
	uint64_t address = frame.value;
	if (frame.kind != FRAME_USER && frame.kind != FRAME_KERNEL)
		return (struct located){ { .address = address, .reason = SYMV_REASON_UNSUPPORTED },
					 NULL,
					 TIME_FOREVER };
	struct frame_query query = { address, time_ns, pid, frame.kind == FRAME_KERNEL };
	bool returns = frame_is_return(frame) && address > 0;
	if (returns && !query.kernel && address % SMALLEST_PAGE == 0 &&
	    is_uprobe_trampoline(locate_joined(capture, &query)))
		returns = false;
	query.address -= returns;
	struct placement seen = locate_joined(capture, &query);
	if (!seen.hit.mapping && without_signature(capture, query.address) != query.address) {
		query.address = without_signature(capture, query.address);
		seen = locate_joined(capture, &query);
	}
	return (struct located){ .location = location_of(seen, address, returns ? SYMV_QUERY_RETURN_ADDRESS : 0),
				 .mapping = seen.hit.mapping,
				 .until_ns = seen.hit.until_ns,
				 .time_ns = time_ns,
				 .pid = pid };
}

/* Nothing says which side a query is on, and a 32-bit kernel is not in the upper half, so both are tried. */
static struct timeline_hit find(const struct symv_capture *capture, const struct symv_query *query, uint64_t address)
{
	const struct recording *recording = capture->recording;
	uint64_t time_ns = recording->end_ns ? query->time_ns : TIME_ANY;
	struct timeline_hit hit = { .reason = SYMV_REASON_UNMAPPED };
	bool has_processes = capture->input || capture->opts.live_pid;
	if (has_processes && address < UPPER_HALF)
		hit = timeline_locate_user(capture->timeline, query->pid, time_ns, address);
	if (hit.reason == SYMV_REASON_UNMAPPED || hit.reason == SYMV_REASON_NO_PROCESS) {
		struct timeline_hit kernel = timeline_locate_kernel(capture->timeline, time_ns, address);
		if (kernel.mapping || address >= UPPER_HALF)
			hit = kernel;
	}
	limit_to_recording(recording, time_ns, &hit);
	return hit;
}

static struct symv_location locate(const struct symv_capture *capture, const struct symv_query *query)
{
	if (query->flags & ~(uint32_t)SYMV_QUERY_RETURN_ADDRESS)
		return (struct symv_location){ .address = query->address, .reason = SYMV_REASON_UNSUPPORTED };
	uint32_t flags = query->address ? query->flags : query->flags & ~(uint32_t)SYMV_QUERY_RETURN_ADDRESS;
	uint64_t back = flags & SYMV_QUERY_RETURN_ADDRESS ? 1 : 0;
	uint64_t plain = without_signature(capture, query->address);
	struct timeline_hit hit = { .reason = SYMV_REASON_UNMAPPED };
	if (!capture->given || capture->object_count > 2) {
		hit = find(capture, query, query->address - back);
		if (!hit.mapping && plain != query->address)
			hit = find(capture, query, plain - back);
	}
	if (capture->given && hit.reason == SYMV_REASON_UNMAPPED)
		return (struct symv_location){ query->address, capture->given, plain, flags, SYMV_EVIDENCE_GIVEN };
	return location_of((struct placement){ capture, hit }, query->address, flags);
}

void symv_locate(const struct symv_capture *capture, const struct symv_query *queries, size_t count,
		 struct symv_location *ret)
{
	for (size_t i = 0; i < count; i++)
		ret[i] = locate(capture, &queries[i]);
}

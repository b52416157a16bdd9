#include "perf/record.h"

#include <sys/mman.h>

#include "model/mapping_name.h"

#define FIRST_TOOL_TYPE 64
#define BUILD_ID_FIELD_SIZE 20
#define BPF_TAG_SIZE 8
#define BRANCH_ENTRY_WORDS 3
#define TRAILER_FIELDS \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | \
	 PERF_SAMPLE_IDENTIFIER)

struct perf_layout perf_layout_of(const struct perf_event_attr *attr)
{
	return (struct perf_layout){
		.sample_type = attr->sample_type,
		.read_format = attr->read_format,
		.branch_sample_type = attr->branch_sample_type,
		.user_register_mask = attr->sample_regs_user,
		.fixed_period = attr->freq ? 1 : attr->sample_period,
		.sample_id_all = attr->sample_id_all,
		.big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
	};
}

static inline uint64_t count_bits(uint64_t bits)
{
	return (uint64_t)__builtin_popcountll(bits);
}

static inline uint64_t word_if(struct cursor *c, uint64_t present)
{
	return present ? cursor_u64(c) : 0;
}

static inline struct span take_words(struct cursor *c, uint64_t count, uint64_t words_each)
{
	if (count > PERF_RECORD_SIZE_LIMIT)
		cursor_fail(c);
	return cursor_take(c, count * words_each * sizeof(uint64_t));
}

static struct span take_padded_string(struct cursor *c)
{
	struct span rest = cursor_take(c, cursor_remaining(c));
	return span_head(rest, strnlen((const char *)rest.data, rest.size));
}

static inline void read_task(struct cursor *c, struct perf_origin *origin)
{
	origin->pid = cursor_u32(c);
	origin->tid = cursor_u32(c);
}

/* The part that samples and trailers have in common, but for a sample's data address. */
static inline void read_origin(struct cursor *c, uint64_t fields, struct perf_origin *origin)
{
	if (fields & PERF_SAMPLE_TID)
		read_task(c, origin);
	origin->time_ns = word_if(c, fields & PERF_SAMPLE_TIME);
	word_if(c, fields & PERF_SAMPLE_ADDR);
	if (fields & PERF_SAMPLE_ID)
		origin->id = cursor_u64(c);
	word_if(c, fields & PERF_SAMPLE_STREAM_ID);
	if (fields & PERF_SAMPLE_CPU) {
		origin->cpu = cursor_u32(c);
		cursor_skip(c, sizeof(uint32_t));
	}
}

/* Reads the header and origin, and leaves the cursor over the rest of the record's own fields. */
static inline bool open_record(const struct perf_layout *layout, struct span bytes, struct perf_header *header,
			       struct perf_origin *origin, uint64_t *ret_ip, struct cursor *ret)
{
	struct span body;
	if (!perf_header_decode(bytes, layout->big_endian, header) ||
	    !span_slice(bytes, PERF_HEADER_SIZE, header->size - (uint64_t)PERF_HEADER_SIZE, &body))
		return false;
	*origin = (struct perf_origin){ .cpu = SAMPLE_NO_CPU };
	*ret = cursor_over_endian(body, layout->big_endian);
	uint64_t fields = layout->sample_type;
	if (header->type == PERF_RECORD_SAMPLE) {
		origin->id = word_if(ret, fields & PERF_SAMPLE_IDENTIFIER);
		*ret_ip = word_if(ret, fields & PERF_SAMPLE_IP);
		read_origin(ret, fields, origin);
	} else if (layout->sample_id_all && header->type < FIRST_TOOL_TYPE) {
		uint64_t trailer_size = count_bits(fields & TRAILER_FIELDS) * sizeof(uint64_t);
		if (trailer_size > body.size)
			return false;
		struct cursor trailer = *ret;
		*ret = cursor_split(&trailer, body.size - trailer_size);
		read_origin(&trailer, fields & TRAILER_FIELDS, origin);
		if (fields & PERF_SAMPLE_IDENTIFIER)
			origin->id = cursor_u64(&trailer);
	}
	return !cursor_failed(ret);
}

bool perf_origin_decode(const struct perf_layout *layout, struct span bytes, struct perf_header *ret_header,
			struct perf_origin *ret)
{
	uint64_t ip;
	struct cursor rest;
	return open_record(layout, bytes, ret_header, ret, &ip, &rest);
}

static struct span take_read_values(struct cursor *c, uint64_t format)
{
	const uint8_t *start = c->next;
	uint64_t counters = format & PERF_FORMAT_GROUP ? cursor_u64(c) : 1;
	take_words(c, 1, count_bits(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)));
	take_words(c, counters, 1 + count_bits(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST)));
	return span_of(start, (size_t)(c->next - start));
}

static void skip_branches(struct cursor *c, uint64_t branch_fields)
{
	uint64_t count = cursor_u64(c);
	word_if(c, branch_fields & PERF_SAMPLE_BRANCH_HW_INDEX);
	take_words(c, count, BRANCH_ENTRY_WORDS + (branch_fields & PERF_BRANCH_COUNTERS ? 1U : 0U));
}

static void read_user_state(struct cursor *c, const struct perf_layout *layout, struct perf_sample *sample)
{
	uint64_t abi = word_if(c, layout->sample_type & PERF_SAMPLE_REGS_USER);
	if (abi != PERF_SAMPLE_REGS_ABI_NONE)
		sample->user_registers = take_words(c, 1, count_bits(layout->user_register_mask));
	sample->is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
	uint64_t room = word_if(c, layout->sample_type & PERF_SAMPLE_STACK_USER);
	if (room) {
		struct span stack = cursor_take(c, room);
		uint64_t filled = cursor_u64(c);
		sample->user_stack = span_head(stack, (size_t)MIN(filled, stack.size));
	}
}

static inline void read_sample(struct cursor *c, const struct perf_layout *layout, struct perf_sample *sample)
{
	uint64_t fields = layout->sample_type;
	sample->period = fields & PERF_SAMPLE_PERIOD ? cursor_u64(c) : layout->fixed_period;
	if (fields & PERF_SAMPLE_READ)
		sample->read_values = take_read_values(c, layout->read_format);
	if (fields & PERF_SAMPLE_CALLCHAIN)
		sample->call_chain = take_words(c, cursor_u64(c), 1);
	if (fields & PERF_SAMPLE_RAW)
		sample->raw = cursor_take(c, cursor_u32(c));
	if (fields & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(c, layout->branch_sample_type);
	if (fields & (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER))
		read_user_state(c, layout, sample);
	/* The size of the interrupt registers is not part of the layout, so what follows them is left out. */
	if ((fields & PERF_SAMPLE_CGROUP) && !(fields & PERF_SAMPLE_REGS_INTR)) {
		word_if(c, fields & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT));
		take_words(
			c, 1,
			count_bits(fields & (PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION | PERF_SAMPLE_PHYS_ADDR)));
		sample->cgroup_id = cursor_u64(c);
	}
}

static void read_file_identity(struct cursor *c, bool is_build_id, struct perf_mmap *mmap)
{
	if (is_build_id) {
		uint8_t size = cursor_u8(c);
		cursor_skip(c, sizeof(uint32_t) - sizeof(size));
		mmap->build_id = span_head(cursor_take(c, BUILD_ID_FIELD_SIZE), size);
		return;
	}
	mmap->key.major = cursor_u32(c);
	mmap->key.minor = cursor_u32(c);
	mmap->key.inode = cursor_u64(c);
	mmap->key.generation = cursor_u64(c);
}

static void read_mmap(struct cursor *c, const struct perf_layout *layout, struct perf_record *record)
{
	struct perf_mmap *mmap = &record->mmap;
	*mmap = (struct perf_mmap){ 0 };
	read_task(c, &record->origin);
	mmap->start = cursor_u64(c);
	mmap->size = cursor_u64(c);
	mmap->offset = cursor_u64(c);
	if (record->header.type == PERF_RECORD_MMAP2) {
		bool is_flagged = record->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID;
		read_file_identity(c, is_flagged && !layout->has_only_file_keys, mmap);
		mmap->protection = cursor_u32(c);
		mmap->flags = cursor_u32(c);
	} else {
		mmap->protection = record->header.misc & PERF_RECORD_MISC_MMAP_DATA ? PROT_READ : PROT_READ | PROT_EXEC;
	}
	mmap->path = take_padded_string(c);
}

static void read_comm(struct cursor *c, struct perf_record *record)
{
	read_task(c, &record->origin);
	struct span comm = span_head(take_padded_string(c), PERF_COMM_SIZE - 1);
	memcpy(record->comm, comm.data, comm.size);
	record->comm[comm.size] = 0;
}

static void read_fork_or_exit(struct cursor *c, struct perf_record *record)
{
	record->origin.pid = cursor_u32(c);
	record->parent.pid = cursor_u32(c);
	record->origin.tid = cursor_u32(c);
	record->parent.tid = cursor_u32(c);
	/* The record's own time is left out: where no other record has one, it must keep its place among them. */
	cursor_skip(c, sizeof(uint64_t));
}

static void read_ksymbol(struct cursor *c, struct perf_record *record)
{
	record->ksymbol.start = cursor_u64(c);
	record->ksymbol.size = cursor_u32(c);
	record->ksymbol.type = cursor_u16(c);
	record->ksymbol.removed = cursor_u16(c) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	record->ksymbol.name = take_padded_string(c);
}

static void read_bpf_event(struct cursor *c, struct perf_record *record)
{
	record->bpf.type = cursor_u16(c);
	cursor_skip(c, sizeof(uint16_t));
	record->bpf.program_id = cursor_u32(c);
	record->bpf.tag = cursor_take(c, BPF_TAG_SIZE);
}

static void read_text_poke(struct cursor *c, struct perf_record *record)
{
	record->text_poke.address = cursor_u64(c);
	uint16_t old_size = cursor_u16(c);
	uint16_t new_size = cursor_u16(c);
	record->text_poke.old_bytes = cursor_take(c, old_size);
	record->text_poke.new_bytes = cursor_take(c, new_size);
}

static void read_side_band(struct cursor *c, const struct perf_layout *layout, struct perf_record *record)
{
	switch (record->header.type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		read_mmap(c, layout, record);
		break;
	case PERF_RECORD_COMM:
		read_comm(c, record);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		read_fork_or_exit(c, record);
		break;
	case PERF_RECORD_LOST:
		record->origin.id = cursor_u64(c);
		record->lost_count = cursor_u64(c);
		break;
	case PERF_RECORD_LOST_SAMPLES:
		record->lost_count = cursor_u64(c);
		break;
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		record->origin.time_ns = cursor_u64(c);
		record->origin.id = cursor_u64(c);
		record->stream_id = cursor_u64(c);
		break;
	case PERF_RECORD_KSYMBOL:
		read_ksymbol(c, record);
		break;
	case PERF_RECORD_BPF_EVENT:
		read_bpf_event(c, record);
		break;
	case PERF_RECORD_TEXT_POKE:
		read_text_poke(c, record);
		break;
	case PERF_RECORD_CGROUP:
		record->cgroup.id = cursor_u64(c);
		record->cgroup.path = take_padded_string(c);
		break;
	case PERF_TYPE_CALLCHAIN_DEFERRED:
		record->deferred.cookie = cursor_u64(c);
		record->deferred.call_chain = take_words(c, cursor_u64(c), 1);
		break;
	default:
		break;
	}
}

bool perf_record_decode(const struct perf_layout *layout, struct span bytes, struct perf_record *ret)
{
	uint64_t ip = 0;
	struct cursor c;
	if (!open_record(layout, bytes, &ret->header, &ret->origin, &ip, &c))
		return false;
	if (likely(ret->header.type == PERF_RECORD_SAMPLE)) {
		ret->sample = (struct perf_sample){ .ip = ip };
		read_sample(&c, layout, &ret->sample);
	} else {
		read_side_band(&c, layout, ret);
	}
	return !cursor_failed(&c);
}

bool perf_record_task_event(const struct perf_record *record, struct event *ret)
{
	*ret = (struct event){ .pid = record->origin.pid,
			       .tid = record->origin.tid,
			       .time_ns = record->origin.time_ns };
	switch (record->header.type) {
	case PERF_RECORD_COMM:
		ret->kind = record->header.misc & PERF_RECORD_MISC_COMM_EXEC ? EVENT_EXEC : EVENT_THREAD;
		ret->comm = record->comm;
		return true;
	case PERF_RECORD_FORK:
		ret->kind = EVENT_FORK;
		ret->parent.pid = record->parent.pid;
		ret->parent.tid = record->parent.tid;
		return true;
	case PERF_RECORD_EXIT:
		ret->kind = EVENT_EXIT;
		return true;
	default:
		return false;
	}
}

bool perf_path_is_anonymous(struct span path)
{
	return path_is_anonymous_memory(path);
}

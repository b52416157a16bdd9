#include "kernel/watch/code_tracker.h"

#include <elf.h>

#include "base/containers/search.h"
#include "base/time.h"
#include "kernel/format/trampoline.h"

#define WRITING_TIME_NS (10 * NS_PER_MS)
#define WRITING_POLL_US 200

/* The first occupant that starts at the address or above. */
static size_t position_of(const struct code_tracker *tracker, uint64_t address)
{
	return partition_point(i, 0, tracker->occupants.count, tracker->occupants.items[i].start < address);
}

static struct occupant *occupant_at(const struct code_tracker *tracker, uint64_t start)
{
	size_t index = position_of(tracker, start);
	return index < tracker->occupants.count && tracker->occupants.items[index].start == start
		       ? &tracker->occupants.items[index]
		       : NULL;
}

static struct symv_error *send_code(struct code_tracker *tracker, struct occupant *occupant, uint64_t alive_until_ns)
{
	if (!occupant->code || occupant->code_read_ns > alive_until_ns)
		return NULL;
	auto_blob struct blob *code = take_ptr(occupant->code);
	return event_emit_content(tracker->output->sink, occupant->object, CONTENT_TEXT, code);
}

static struct symv_error *read_code(struct code_tracker *tracker, struct occupant *occupant)
{
	blob_unref(occupant->code);
	TRY(kernel_output_read_code(tracker->output, occupant->start, occupant->size, &occupant->code));
	occupant->code_read_ns = monotonic_ns();
	tracker->has_unconfirmed_code |= occupant->code != NULL;
	return NULL;
}

static struct symv_error *evict(struct code_tracker *tracker, struct occupant *occupant, uint64_t time_ns)
{
	TRY(send_code(tracker, occupant, time_ns));
	TRY(kernel_output_unmap(tracker->output, time_ns, occupant->start, occupant->size));
	blob_unref(occupant->code);
	const struct occupant *end = tracker->occupants.items + --tracker->occupants.count;
	memmove(occupant, occupant + 1, (size_t)(end - occupant) * sizeof(*occupant));
	return NULL;
}

/* Whoever still claims part of the range claimed too much. */
static struct symv_error *make_room(struct code_tracker *tracker, uint64_t start, uint64_t size, uint64_t time_ns)
{
	size_t index = position_of(tracker, start);
	while (index < tracker->occupants.count && tracker->occupants.items[index].start - start < size)
		TRY(evict(tracker, &tracker->occupants.items[index], time_ns));
	struct occupant *before = index ? &tracker->occupants.items[index - 1] : NULL;
	if (!before || before->start + before->size <= start)
		return NULL;
	TRY(kernel_output_unmap(tracker->output, time_ns, start, before->start + before->size - start));
	before->size = start - before->start;
	return NULL;
}

static bool is_bpf_trampoline(const struct code_symbol *symbol)
{
	return symbol->list == GENERATED_BPF && !span_starts_with(symbol->name, BPF_PROGRAM_PREFIX);
}

/* The kernel reports a page for every BPF trampoline, though most kernels pack them among the programs. */
static bool has_exact_size(const struct code_symbol *symbol)
{
	return symbol->size && !is_bpf_trampoline(symbol);
}

/* Zero if it cannot be measured. The kernel reports a trampoline before it writes the code, so a new one is awaited. */
static uint64_t measure_trampoline(struct code_tracker *tracker, const struct code_symbol *symbol, uint64_t limit,
				   uint64_t added_ns)
{
	const struct kcore *kcore =
		span_starts_with(symbol->name, "bpf_dispatcher") ? NULL : kernel_output_kcore(tracker->output);
	if (!kcore || kcore->identity.machine != EM_X86_64)
		return 0;
	for (;; usleep(WRITING_POLL_US)) {
		bool is_last_try = monotonic_ns() >= added_ns + WRITING_TIME_NS;
		uint8_t code[KERNEL_PAGE_SIZE];
		auto_error struct symv_error *unread = kcore_read(kcore, symbol->start, code, (size_t)limit);
		uint64_t size = unread ? 0 : trampoline_size_x86(symbol->start, span_of(code, (size_t)limit));
		if (size || unread || is_last_try)
			return size;
	}
}

/* Code of unknown size ends at the next occupant. Code without a symbol may lie between, which weakens the evidence. */
static uint64_t find_size(struct code_tracker *tracker, const struct code_symbol *symbol, struct description *to)
{
	if (has_exact_size(symbol))
		return symbol->size;
	uint64_t size = KERNEL_PAGE_SIZE;
	size_t next = position_of(tracker, symbol->start + 1);
	if (next < tracker->occupants.count)
		size = MIN(size, tracker->occupants.items[next].start - symbol->start);
	if (symbol->list != GENERATED_BPF)
		return size;
	uint64_t measured = is_bpf_trampoline(symbol) ? measure_trampoline(tracker, symbol, size, to->time_ns) : 0;
	if (measured)
		return measured;
	if (!is_bpf_trampoline(symbol) || symbol->start % KERNEL_PAGE_SIZE)
		to->evidence = SYMV_EVIDENCE_SNAPSHOT;
	return MIN(size, kernel_page_end(symbol->start) - symbol->start);
}

static struct symv_error *send_details(struct code_tracker *tracker, const struct bpf_function *function)
{
	const struct occupant *occupant = occupant_at(tracker, function->start);
	if (!occupant || occupant->size != function->size)
		return NULL;
	struct event_sink *sink = tracker->output->sink;
	if (function->lines)
		TRY(event_emit_content(sink, occupant->object, CONTENT_LINES, function->lines));
	return function->code ? event_emit_content(sink, occupant->object, CONTENT_TEXT, function->code) : NULL;
}

static struct symv_error *describe(struct code_tracker *tracker, const struct description *to,
				   const struct code_symbol *symbol, struct occupant *occupant)
{
	/* A program that was loaded without privilege has no symbol. */
	auto_free char *name =
		symbol->name.size ? strndup((const char *)symbol->name.data, symbol->name.size) : strdup("bpf_prog");
	if (!name)
		return error_no_memory();
	struct generated_code code = { name, generated_list_owner(symbol->list), occupant->start, occupant->size };
	described_code described;
	TRY(kernel_describe_generated(to, &code, &described));
	occupant->object = described.object;
	if (symbol->function)
		return send_details(tracker, symbol->function);
	bool comes_with_program = symbol->list == GENERATED_BPF && has_exact_size(symbol);
	return comes_with_program ? NULL : read_code(tracker, occupant);
}

static struct symv_error *add(struct code_tracker *tracker, const struct code_symbol *symbol, uint64_t time_ns)
{
	struct description to = { tracker->output->sink, time_ns,
				  symbol->list == GENERATED_BPF ? tracker->bpf_evidence : tracker->stub_evidence };
	struct occupant occupant = { .start = symbol->start, .fills_up = symbol->list == GENERATED_KPROBES };
	occupant.size = find_size(tracker, symbol, &to);
	TRY(make_room(tracker, occupant.start, occupant.size, time_ns));
	size_t index = position_of(tracker, occupant.start);
	if (!array_append(&tracker->occupants, occupant))
		return error_no_memory();
	struct occupant *place = &tracker->occupants.items[index];
	memmove(place + 1, place, (tracker->occupants.count - 1 - index) * sizeof(*place));
	*place = occupant;
	return describe(tracker, &to, symbol, place);
}

static bool is_taken(const struct code_tracker *tracker, uint64_t start, uint64_t size)
{
	size_t after = position_of(tracker, start + size);
	const struct occupant *last = after ? &tracker->occupants.items[after - 1] : NULL;
	return last && last->start + last->size > start;
}

static int compare_descending(const void *left, const void *right)
{
	const struct code_symbol *a = left, *b = right;
	return COMPARE(b->start, a->start);
}

struct symv_error *code_tracker_begin(struct code_tracker *tracker, const struct code_symbols *symbols,
				      uint64_t time_ns)
{
	code_tracker_release(tracker);
	auto_array struct code_symbols unsized = { 0 };
	for (size_t i = 0; i < symbols->count; i++) {
		const struct code_symbol *symbol = &symbols->items[i];
		if (!has_exact_size(symbol) && !array_append(&unsized, *symbol))
			return error_no_memory();
		if (has_exact_size(symbol) && !is_taken(tracker, symbol->start, symbol->size))
			TRY(add(tracker, symbol, time_ns));
	}
	/* From the top down, so that each finds the neighbour that ends it. */
	array_sort(unsized.items, unsized.count, sizeof(*unsized.items), compare_descending);
	for (size_t i = 0; i < unsized.count; i++)
		if (!is_taken(tracker, unsized.items[i].start, 1))
			TRY(add(tracker, &unsized.items[i], time_ns));
	return NULL;
}

struct symv_error *code_tracker_apply(struct code_tracker *tracker, const struct kernel_change *change)
{
	if (change->kind == CHANGE_CODE_ADDED) {
		struct code_symbol symbol = code_symbol_of(change);
		return add(tracker, &symbol, change->time_ns);
	}
	if (change->kind == CHANGE_CODE_REMOVED) {
		struct occupant *occupant = occupant_at(tracker, change->start);
		return occupant ? evict(tracker, occupant, change->time_ns) : NULL;
	}
	for (size_t i = 0; i < change->functions.count; i++)
		TRY(send_details(tracker, &change->functions.items[i]));
	return NULL;
}

struct symv_error *code_tracker_confirm_code(struct code_tracker *tracker, uint64_t time_ns)
{
	if (!tracker->has_unconfirmed_code)
		return NULL;
	tracker->has_unconfirmed_code = false;
	for (size_t i = 0; i < tracker->occupants.count; i++) {
		TRY(send_code(tracker, &tracker->occupants.items[i], time_ns));
		tracker->has_unconfirmed_code |= tracker->occupants.items[i].code != NULL;
	}
	return NULL;
}

void code_tracker_doubt_code(struct code_tracker *tracker, const struct kernel_change *change)
{
	struct occupant *occupant = occupant_at(tracker, change->start);
	if (occupant && change->time_ns < occupant->code_read_ns)
		blob_unref(take_ptr(occupant->code));
}

struct symv_error *code_tracker_refresh_code(struct code_tracker *tracker)
{
	for (size_t i = 0; i < tracker->occupants.count; i++)
		if (tracker->occupants.items[i].fills_up)
			TRY(read_code(tracker, &tracker->occupants.items[i]));
	return NULL;
}

void code_tracker_release(struct code_tracker *tracker)
{
	for (size_t i = 0; i < tracker->occupants.count; i++)
		blob_unref(tracker->occupants.items[i].code);
	free(tracker->occupants.items);
	memset(&tracker->occupants, 0, sizeof(tracker->occupants));
	tracker->has_unconfirmed_code = false;
}

#include "kernel/watch/code_tracker.h"

#include "base/containers/search.h"
#include "base/time.h"
#include "kernel/format/trampoline.h"

/* How long a trampoline is awaited. The thread that writes it can be kept from its CPU. */
#define WRITING_TIME_NS (10 * NS_PER_SECOND)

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

static bool is_bpf_trampoline(const struct code_symbol *symbol)
{
	return symbol->list == GENERATED_BPF && !span_starts_with(symbol->name, BPF_PROGRAM_PREFIX);
}

/* The kernel reports a page for every BPF trampoline, though most kernels pack them among the programs. */
static bool has_exact_size(const struct code_symbol *symbol)
{
	return symbol->size && !is_bpf_trampoline(symbol);
}

static struct symv_error *send_details(struct code_tracker *tracker, const struct bpf_function *function)
{
	const struct occupant *occupant = occupant_at(tracker, function->start);
	if (!occupant || occupant->awaited || occupant->size != function->size)
		return NULL;
	struct event_sink *sink = tracker->output->sink;
	if (function->lines)
		TRY(event_emit_content(sink, occupant->object, CONTENT_LINES, function->lines));
	return function->code ? event_emit_content(sink, occupant->object, CONTENT_TEXT, function->code) : NULL;
}

static bool is_measurable(struct code_tracker *tracker, const struct code_symbol *symbol)
{
	if (!is_bpf_trampoline(symbol) || span_starts_with(symbol->name, "bpf_dispatcher"))
		return false;
	const struct kcore *kcore = kernel_output_kcore(tracker->output);
	return kcore && trampoline_is_measurable(kcore->identity.machine) && kcore_segment_at(kcore, symbol->start);
}

/* Of a measurable trampoline, within the occupant's range. Zero unless it is written. */
static uint64_t measure(struct code_tracker *tracker, const struct occupant *occupant)
{
	const struct kcore *kcore = kernel_output_kcore(tracker->output);
	uint8_t code[KERNEL_PAGE_SIZE];
	auto_error struct symv_error *unread = kcore_read(kcore, occupant->start, code, (size_t)occupant->size);
	return unread ? 0
		      : trampoline_size(kcore->identity.machine, occupant->start,
					span_of(code, (size_t)occupant->size));
}

/* Code of unknown size ends at the next occupant. */
static uint64_t largest_size(const struct code_tracker *tracker, const struct code_symbol *symbol)
{
	if (has_exact_size(symbol))
		return symbol->size;
	size_t next = position_of(tracker, symbol->start + 1);
	return next < tracker->occupants.count
		       ? MIN(KERNEL_PAGE_SIZE, tracker->occupants.items[next].start - symbol->start)
		       : KERNEL_PAGE_SIZE;
}

/* `measured` is the size of a trampoline, or zero. */
static struct symv_error *describe(struct code_tracker *tracker, const struct code_symbol *symbol, uint64_t measured,
				   struct occupant *occupant)
{
	bool is_bpf = symbol->list == GENERATED_BPF;
	struct description to = { tracker->output->sink, occupant->added_ns,
				  is_bpf ? tracker->bpf_evidence : tracker->stub_evidence };
	if (measured) {
		occupant->size = measured;
	} else if (is_bpf && !has_exact_size(symbol)) {
		occupant->size = MIN(occupant->size, kernel_page_end(symbol->start) - symbol->start);
		/* Code without a symbol may lie before the next occupant. */
		if (!is_bpf_trampoline(symbol) || symbol->start % KERNEL_PAGE_SIZE)
			to.evidence = SYMV_EVIDENCE_SNAPSHOT;
	}
	bool comes_with_program = is_bpf && has_exact_size(symbol);
	bool is_unwritten =
		!measured && span_starts_with(symbol->name, BPF_TRAMPOLINE_PREFIX) && is_measurable(tracker, symbol);
	if (!comes_with_program && !is_unwritten)
		TRY(read_code(tracker, occupant));

	/* A program that was loaded without privilege has no symbol. */
	auto_free char *name =
		symbol->name.size ? strndup((const char *)symbol->name.data, symbol->name.size) : strdup("bpf_prog");
	if (!name)
		return error_no_memory();
	auto_blob struct blob *hooked = NULL;
	TRY(bpf_read_trampoline(&tracker->output->bpf, name, &hooked));
	struct generated_code code = {
		.name = name,
		.owner = generated_list_owner(symbol->list),
		.start = occupant->start,
		.size = occupant->size,
		.lines = hooked,
	};
	described_code described;
	TRY(kernel_describe_generated(&to, &code, &described));
	occupant->object = described.object;
	return symbol->function ? send_details(tracker, symbol->function) : NULL;
}

static struct symv_error *end_wait(struct code_tracker *tracker, struct occupant *occupant, uint64_t measured)
{
	auto_free char *name = take_ptr(occupant->awaited);
	struct code_symbol symbol = { .name = span_of_string(name), .list = GENERATED_BPF, .start = occupant->start };
	return describe(tracker, &symbol, measured, occupant);
}

static struct symv_error *evict(struct code_tracker *tracker, struct occupant *occupant, uint64_t time_ns)
{
	if (occupant->awaited)
		TRY(end_wait(tracker, occupant, 0));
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

static struct symv_error *add(struct code_tracker *tracker, const struct code_symbol *symbol, uint64_t time_ns)
{
	struct occupant occupant = {
		.start = symbol->start,
		.size = largest_size(tracker, symbol),
		.fills_up = symbol->list == GENERATED_KPROBES,
		.added_ns = time_ns,
	};
	bool measurable = is_measurable(tracker, symbol);
	uint64_t measured = measurable ? measure(tracker, &occupant) : 0;
	TRY(make_room(tracker, occupant.start, occupant.size, time_ns));
	size_t index = position_of(tracker, occupant.start);
	if (!array_append(&tracker->occupants, occupant))
		return error_no_memory();
	struct occupant *place = &tracker->occupants.items[index];
	memmove(place + 1, place, (tracker->occupants.count - 1 - index) * sizeof(*place));
	*place = occupant;
	/* Only what an event reported, and so has a size, can be new. */
	if (!measurable || measured || !symbol->size || time_ns == 0)
		return describe(tracker, symbol, measured, place);
	place->awaited = strndup((const char *)symbol->name.data, symbol->name.size);
	tracker->look_again_ns = monotonic_ns();
	return place->awaited ? NULL : error_no_memory();
}

struct symv_error *code_tracker_look_again(struct code_tracker *tracker, bool is_last)
{
	if (!tracker->look_again_ns)
		return NULL;
	uint64_t now_ns = monotonic_ns(), least_age_ns = UINT64_MAX;
	for (size_t i = 0; i < tracker->occupants.count; i++) {
		struct occupant *occupant = &tracker->occupants.items[i];
		if (!occupant->awaited)
			continue;
		uint64_t measured = measure(tracker, occupant), age_ns = now_ns - occupant->added_ns;
		if (measured || is_last || age_ns > WRITING_TIME_NS)
			TRY(end_wait(tracker, occupant, measured));
		else
			least_age_ns = MIN(least_age_ns, age_ns);
	}
	tracker->look_again_ns = least_age_ns == UINT64_MAX ? 0 : now_ns + least_age_ns / 8;
	return NULL;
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
	for (size_t i = 0; i < tracker->occupants.count; i++) {
		blob_unref(tracker->occupants.items[i].code);
		free(tracker->occupants.items[i].awaited);
	}
	free(tracker->occupants.items);
	memset(&tracker->occupants, 0, sizeof(tracker->occupants));
	tracker->has_unconfirmed_code = false;
	tracker->look_again_ns = 0;
}

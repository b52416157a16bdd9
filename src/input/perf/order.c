#include "input/perf/order.h"

#include "input/merge_heap.h"

/* Small enough that a block is still in the cache when its samples are visited. */
enum {
	BLOCK_SAMPLES = 1024,
	BLOCK_BYTES = 256 << 10,
};

static bool is_full(size_t samples, size_t bytes)
{
	return samples >= BLOCK_SAMPLES || bytes >= BLOCK_BYTES;
}

bool perf_blocks_add(struct perf_blocks *blocks, uint64_t time_ns, size_t size)
{
	if (blocks->earliest_ns.count == 0 || is_full(blocks->samples, blocks->bytes)) {
		blocks->samples = blocks->bytes = 0;
		if (!array_append(&blocks->earliest_ns, time_ns))
			return false;
	}
	uint64_t *earliest = &blocks->earliest_ns.items[blocks->earliest_ns.count - 1];
	*earliest = MIN(*earliest, time_ns);
	blocks->samples++;
	blocks->bytes += size;
	return true;
}

/* A part is read from front to back, so a block is due as soon as any later one is. */
void perf_blocks_seal(struct perf_blocks *blocks)
{
	uint64_t *times = blocks->earliest_ns.items;
	for (size_t i = blocks->earliest_ns.count; i-- > 1;)
		times[i - 1] = MIN(times[i - 1], times[i]);
}

struct waiting_sample {
	const uint8_t *data;
	uint16_t size;
	uint16_t attr;
	bool lasts;
};

struct block {
	size_t count;
	size_t next;
	struct arena copies;
	struct keyed order[BLOCK_SAMPLES]; /* times, and indexes into the samples */
	struct waiting_sample samples[BLOCK_SAMPLES];
};

struct part_reader {
	struct perf_stream stream;
	size_t next_block;
};

/* The heap's runs are first the blocks that were read, and then the parts, each with the time of its next block. */
#define FIRST_PART_RUN (UINT64_C(1) << 63)

struct merge {
	const struct perf_file *file;
	const struct perf_blocks *plans;
	struct part_reader *parts;
	ARRAY(struct block *) blocks; /* NULL once visited */
	struct merge_heap heap;
};

static void block_destroy(struct block *block)
{
	if (block)
		arena_release(&block->copies);
	free(block);
}

static void merge_release(struct merge *merge)
{
	for (size_t i = 0; merge->parts && i < merge->file->parts.count; i++)
		perf_stream_release(&merge->parts[i].stream);
	for (size_t i = 0; i < merge->blocks.count; i++)
		block_destroy(merge->blocks.items[i]);
	free(merge->parts);
	free(merge->blocks.items);
	merge_heap_release(&merge->heap);
}

static bool fill_block(const struct perf_file *file, struct perf_stream *stream, struct block *block)
{
	bool sorted = true;
	for (size_t bytes = 0; !is_full(block->count, bytes) && perf_stream_next(stream);) {
		struct perf_timed_sample timed;
		if (stream->header.type != PERF_RECORD_SAMPLE || !perf_sample_place(file, stream, &timed))
			continue;
		struct span record = stream->record;
		const uint8_t *data =
			stream->lasts ? record.data : arena_copy(&block->copies, record.data, record.size);
		if (!data)
			return false;
		sorted &= block->count == 0 || timed.origin.time_ns >= block->order[block->count - 1].key;
		block->order[block->count] = (struct keyed){ timed.origin.time_ns, block->count };
		block->samples[block->count++] =
			(struct waiting_sample){ data, (uint16_t)record.size,
						 (uint16_t)(timed.attr - file->attrs.items), stream->lasts };
		bytes += record.size;
	}
	return !stream->is_out_of_memory && (sorted || sort_keyed(block->order, block->count));
}

static bool schedule_part(struct merge *merge, size_t index)
{
	size_t next = merge->parts[index].next_block;
	const struct perf_blocks *plan = &merge->plans[index];
	return next >= plan->earliest_ns.count ||
	       merge_heap_push(&merge->heap, plan->earliest_ns.items[next], FIRST_PART_RUN + index);
}

static bool read_block(struct merge *merge, size_t part_index)
{
	struct block *block = malloc(sizeof(*block));
	if (!block || !array_append(&merge->blocks, block)) {
		free(block);
		return false;
	}
	memset(block, 0, offsetof(struct block, order));
	struct part_reader *part = &merge->parts[part_index];
	part->next_block++;
	return fill_block(merge->file, &part->stream, block) && schedule_part(merge, part_index) &&
	       (block->count == 0 || merge_heap_push(&merge->heap, block->order[0].key, merge->blocks.count - 1));
}

static struct symv_error *visit_top(struct merge *merge, size_t index, perf_sample_visitor *visit, void *context)
{
	struct block *block = merge->blocks.items[index];
	const struct waiting_sample *sample = &block->samples[block->order[block->next++].value];
	TRY(visit(context, &merge->file->attrs.items[sample->attr], span_of(sample->data, sample->size),
		  sample->lasts));
	if (block->next < block->count) {
		merge_heap_raise_top(&merge->heap, block->order[block->next].key);
	} else {
		merge_heap_pop(&merge->heap);
		block_destroy(take_ptr(merge->blocks.items[index]));
	}
	return NULL;
}

struct symv_error *perf_visit_in_order(const struct perf_file *file, const struct perf_blocks *blocks,
				       perf_sample_visitor *visit, void *context)
{
	scoped(merge_release) struct merge merge = { file, blocks, calloc(file->parts.count, sizeof(*merge.parts)) };
	if (!merge.parts)
		return error_no_memory();
	for (size_t i = 0; i < file->parts.count; i++) {
		merge.parts[i].stream = perf_stream_over(file, &file->parts.items[i]);
		if (!schedule_part(&merge, i))
			return error_no_memory();
	}
	for (const struct keyed *top; (top = merge_heap_top(&merge.heap));) {
		uint64_t run = top->value;
		if (run < FIRST_PART_RUN) {
			TRY(visit_top(&merge, (size_t)run, visit, context));
			continue;
		}
		merge_heap_pop(&merge.heap);
		if (!read_block(&merge, (size_t)(run - FIRST_PART_RUN)))
			return error_no_memory();
	}
	return NULL;
}

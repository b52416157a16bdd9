#include "record/sources/sample_queue.h"

#include "base/scope.h"

#define PIECES_LIMIT ((size_t)136 << 10)
#define CHUNK_SIZE \
	(((size_t)136 << 10) + PIECES_LIMIT) /* holds the largest record, whose frames each take two words \
					      */
#define CHUNKS_WITH_STACKS 80
#define CHUNK_LIMIT 112
#define SPARE_LIMIT 16 /* the rest of what one burst took is given back */

struct sample_chunk {
	struct sample_chunk *next;
	size_t used;
	_Alignas(uint64_t) uint8_t bytes[CHUNK_SIZE];
};

/* Its arrays follow it. */
struct entry {
	struct queued_sample queued;
	struct user_state user;
	size_t size;
};

static void move_all(struct chunk_list *to, struct chunk_list *from)
{
	if (!from->first)
		return;
	*(to->first ? &to->last->next : &to->first) = from->first;
	to->last = from->last;
	*from = (struct chunk_list){ 0 };
}

static struct sample_chunk *take_first(struct chunk_list *list)
{
	struct sample_chunk *chunk = list->first;
	if (chunk)
		list->first = chunk->next;
	return chunk;
}

void sample_queue_release(struct sample_queue *queue)
{
	move_all(&queue->spare, &queue->filling);
	move_all(&queue->spare, &queue->reading);
	move_all(&queue->spare, &queue->published);
	while (queue->spare.first)
		free(take_first(&queue->spare));
}

static struct sample_chunk *take_spare(struct sample_queue *queue)
{
	hold_lock(&queue->lock);
	queue->spare_count -= queue->spare.first != NULL;
	return take_first(&queue->spare);
}

static void *room_for(struct sample_queue *queue, size_t size)
{
	struct sample_chunk *chunk = queue->filling.first ? queue->filling.last : NULL;
	if (!chunk || CHUNK_SIZE - chunk->used < size) {
		if (queue->chunks_in_use >= CHUNK_LIMIT || !(chunk = take_spare(queue) ?: malloc(sizeof(*chunk))))
			return NULL;
		chunk->next = NULL;
		chunk->used = 0;
		queue->chunks_in_use++;
		move_all(&queue->filling, &(struct chunk_list){ chunk, chunk });
	}
	chunk->used += size;
	return chunk->bytes + chunk->used - size;
}

static size_t aligned(size_t size)
{
	return (size + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
}

static const void *place(uint8_t **next, const void *data, size_t size)
{
	uint8_t *start = *next;
	if (size)
		memcpy(start, data, size);
	*next += aligned(size);
	return start;
}

static size_t register_bytes(const struct user_state *user)
{
	return (size_t)__builtin_popcountll(user->register_mask) * sizeof(uint64_t);
}

/* Its arrays are still the sample's. */
static struct entry entry_for(const struct queued_sample *queued, bool keeps_stack)
{
	const struct sample *sample = &queued->sample;
	struct entry entry = { *queued, sample->user ? *sample->user : (struct user_state){ 0 } };
	if (entry.user.stack.size && !keeps_stack) {
		entry.queued.lost_its_stack = true;
		entry.user.stack.size = 0;
	}
	entry.queued.pieces = span_head(queued->pieces, keeps_stack ? PIECES_LIMIT : 0);
	entry.size = sizeof(entry) + aligned(entry.queued.pieces.size) + sample->depth * sizeof(*sample->frames) +
		     register_bytes(&entry.user) + aligned(entry.user.stack.size) +
		     aligned(queued->kernel_stack_text.size);
	return entry;
}

static struct queued_sample *store(struct entry *entry, const struct entry *given)
{
	if (!entry)
		return NULL;
	*entry = *given;
	struct sample *sample = &entry->queued.sample;
	struct user_state *user = &entry->user;
	struct span *text = &entry->queued.kernel_stack_text;
	uint8_t *next = (uint8_t *)(entry + 1);
	sample->frames = place(&next, sample->frames, sample->depth * sizeof(*sample->frames));
	sample->user = sample->user ? user : NULL;
	user->registers = place(&next, user->registers, register_bytes(user));
	user->stack.data = place(&next, user->stack.data, user->stack.size);
	text->data = place(&next, text->data, text->size);
	entry->queued.pieces.data = place(&next, entry->queued.pieces.data, entry->queued.pieces.size);
	return &entry->queued;
}

struct queued_sample *queued_sample_copy(const struct queued_sample *queued)
{
	struct entry entry = entry_for(queued, true);
	return store(malloc(entry.size), &entry);
}

bool sample_queue_push(struct sample_queue *queue, const struct queued_sample *queued)
{
	struct entry entry = entry_for(queued, queue->chunks_in_use < CHUNKS_WITH_STACKS);
	if (store(room_for(queue, entry.size), &entry))
		return true;
	queue->dropped++;
	return false;
}

void sample_queue_publish(struct sample_queue *queue, uint64_t time_ns)
{
	hold_lock(&queue->lock);
	/* A consumer that is behind gets only full chunks, or nearly empty ones would use up the queue. */
	if (queue->published.first && queue->filling.first == queue->filling.last && time_ns != UINT64_MAX &&
	    queue->filling.first)
		return;
	move_all(&queue->published, &queue->filling);
	queue->published_ns = time_ns;
}

uint64_t sample_queue_collect(struct sample_queue *queue)
{
	hold_lock(&queue->lock);
	if (!queue->reading.first) {
		move_all(&queue->reading, &queue->published);
		queue->collected_ns = queue->published_ns;
	}
	return queue->collected_ns;
}

const struct queued_sample *sample_queue_peek(struct sample_queue *queue)
{
	return queue->reading.first ? (const void *)(queue->reading.first->bytes + queue->read_offset) : NULL;
}

void sample_queue_pop(struct sample_queue *queue)
{
	queue->read_offset += container_of(sample_queue_peek(queue), struct entry, queued)->size;
	if (queue->read_offset < queue->reading.first->used)
		return;
	struct sample_chunk *chunk = take_first(&queue->reading);
	queue->read_offset = 0;
	queue->chunks_in_use--;
	hold_lock(&queue->lock);
	if (queue->spare_count == SPARE_LIMIT) {
		free(chunk);
		return;
	}
	/* To the front, since it is the one most likely to be still in the cache. */
	queue->spare_count++;
	chunk->next = queue->spare.first;
	queue->spare = (struct chunk_list){ chunk, chunk->next ? queue->spare.last : chunk };
}

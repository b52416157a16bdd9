#include "profile/sample_unwinder.h"

#include "base/pages.h"
#include "base/threads/parallel.h"
#include "profile/code_places.h"
#include "profile/sample_copy.h"
#include "profile/sample_relay.h"

enum {
	BATCH_SAMPLES = 4096,
	/* Less than the input keeps in memory behind its cursor, so that no stack is faulted in twice. */
	BATCH_BYTES = 24 << 20,
	SAMPLES_PER_TASK = 32,
	PREFETCHED_BYTES = 1024,
};

struct waiting_sample {
	struct sample sample;
	struct user_state user;
};

struct worker {
	struct unwinder *unwinder; /* created on first use */
	struct arena frames;       /* of the batch */
};

struct sample_unwinder {
	struct sample_sink sink;
	struct code_places places;
	unsigned int threads;
	struct worker *workers;

	ARRAY(struct waiting_sample) batch;
	struct arena copies; /* of what the batch's samples point to */
	size_t batch_bytes;
	struct sample_relay relay;
};

static void sample_unwinder_release(struct sample_unwinder *self)
{
	sample_relay_release(&self->relay);
	for (size_t i = 0; self->workers && i < self->threads; i++) {
		unwinder_destroy(self->workers[i].unwinder);
		arena_release(&self->workers[i].frames);
	}
	free(self->workers);
	free(self->batch.items);
	arena_release(&self->copies);
	code_places_release(&self->places);
}

static struct symv_error *complete(struct sample_unwinder *self, struct worker *worker, struct sample *sample)
{
	if (!stack_is_raw(sample))
		return NULL;
	if (!worker->unwinder)
		TRY(unwinder_create(self->places.capture->recording->elf_machine, &worker->unwinder));
	struct sampled_process process = code_places_process(&self->places, &sample->head);
	stack_complete(worker->unwinder, &process.view, sample);
	return NULL;
}

static bool own_user_state(struct sample_unwinder *self, struct user_state *user)
{
	size_t count = (size_t)__builtin_popcountll(user->register_mask);
	user->registers = arena_copy(&self->copies, user->registers, count * sizeof(*user->registers));
	return user->registers && (user->stack_lasts || span_own(&self->copies, &user->stack));
}

static struct symv_error *complete_some(void *context, size_t task, unsigned int worker_number)
{
	struct sample_unwinder *self = context;
	struct worker *worker = &self->workers[worker_number];
	size_t end = MIN((task + 1) * SAMPLES_PER_TASK, self->batch.count);
	for (size_t i = task * SAMPLES_PER_TASK; i < end; i++) {
		struct sample *sample = &self->batch.items[i].sample;
		/* A stack is far from the last one in memory, so it is fetched while that one is unwound. */
		if (i + 1 < end && self->batch.items[i + 1].sample.user)
			span_prefetch(span_head(self->batch.items[i + 1].user.stack, PREFETCHED_BYTES));
		TRY(complete(self, worker, sample));
		if (!sample_own_frames(&worker->frames, sample))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *flush(struct sample_unwinder *self)
{
	size_t tasks = (self->batch.count + SAMPLES_PER_TASK - 1) / SAMPLES_PER_TASK;
	TRY(parallel_for(self->threads, tasks, complete_some, self));
	for (size_t i = 0; i < self->batch.count; i++)
		TRY(sample_relay_accept(&self->relay, &self->batch.items[i].sample));
	for (size_t i = 0; i < self->threads; i++)
		arena_release(&self->workers[i].frames);
	arena_release(&self->copies);
	self->batch.count = self->batch_bytes = 0;
	return take_ptr(self->places.failure);
}

static struct symv_error *add_to_batch(struct sample_unwinder *self, const struct sample *sample)
{
	/* All the room at once, since a sample points at the state beside it. */
	if (!array_reserve(&self->batch, BATCH_SAMPLES))
		return error_no_memory();
	struct waiting_sample *waiting = &self->batch.items[self->batch.count++];
	waiting->sample = *sample;
	if (sample->user) {
		waiting->user = *sample->user;
		waiting->sample.user = &waiting->user;
	}
	if (!sample_own_all(&self->copies, &waiting->sample) || (sample->user && !own_user_state(self, &waiting->user)))
		return error_no_memory();
	self->batch_bytes += sample_own_size(sample) + (sample->user ? sample->user->stack.size : 0);
	return self->batch.count == BATCH_SAMPLES || self->batch_bytes >= BATCH_BYTES ? flush(self) : NULL;
}

static struct symv_error *accept_sample(struct sample_sink *sink, const struct sample *sample)
{
	struct sample_unwinder *self = container_of(sink, struct sample_unwinder, sink);
	/* A sample that needs no unwinding still waits its turn. */
	if (self->batch.count || (sample->user && self->threads > 1))
		return add_to_batch(self, sample);
	struct sample completed = *sample;
	TRY(complete(self, &self->workers[0], &completed));
	return sample_relay_accept(&self->relay, &completed);
}

struct symv_error *sample_unwinder_read(const struct symv_capture *capture, struct sample_sink *sink)
{
	struct input *input = capture->input;
	scoped(sample_unwinder_release) struct sample_unwinder self = {
		.sink = { .accept = accept_sample, .wants_text = sink->wants_text },
		.places = { .capture = capture },
		.relay = { sink, capture->store->threads <= 1 },
		.threads = MAX(capture->store->threads, 1),
	};
	self.workers = calloc(self.threads, sizeof(*self.workers));
	if (!self.workers)
		return error_no_memory();
	TRY(input->ops->read_samples(input, &self.sink));
	TRY(flush(&self));
	return sample_relay_finish(&self.relay);
}

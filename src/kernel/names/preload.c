#include "kernel/names/preload.h"

#include "profile/sample_copy.h"

enum {
	HELD_BYTES_LIMIT = 16 << 20
};

static void *load(void *context)
{
	struct kernel_preload *self = context;
	scoped(arena_release) struct arena arena = { 0 };
	self->failure = object_name(self->location.object, &(object_offset){ self->location.offset }, 1,
				    &(struct naming_request){ .threads = 1, .arena = &arena }, &(struct naming){ 0 });
	self->is_loaded = true;
	return NULL;
}

static void begin_at_kernel_frame(struct kernel_preload *self, const struct sample *sample)
{
	if (sample->depth == 0 || sample->frames[0].kind != FRAME_KERNEL)
		return;
	struct located leaf =
		capture_locate_frame(self->capture, sample->head.pid, sample->head.time_ns, sample->frames[0]);
	self->location = leaf.location;
	if (leaf.location.object && !leaf.location.reason)
		self->phase = pthread_create(&self->thread, NULL, load, self) ? PRELOAD_OVER : PRELOAD_RUNNING;
}

static void await_thread(struct kernel_preload *self)
{
	if (self->phase == PRELOAD_RUNNING)
		pthread_join(self->thread, NULL);
	self->phase = PRELOAD_OVER;
}

void kernel_preload_release(struct kernel_preload *self)
{
	await_thread(self);
	symv_error_destroy(take_ptr(self->failure));
	free(take_ptr(self->held.items));
	self->held.count = 0;
	arena_release(&self->copies);
}

struct symv_error *kernel_preload_finish(struct kernel_preload *self)
{
	await_thread(self);
	TRY(take_ptr(self->failure));
	for (size_t i = 0; i < self->held.count; i++)
		TRY(self->next->accept(self->next, &self->held.items[i]));
	kernel_preload_release(self);
	return NULL;
}

struct symv_error *kernel_preload_accept(struct kernel_preload *self, const struct sample *sample)
{
	if (self->phase == PRELOAD_NOT_BEGUN)
		begin_at_kernel_frame(self, sample);
	if (self->phase != PRELOAD_RUNNING)
		return self->next->accept(self->next, sample);
	struct sample copy = *sample;
	if (!sample_own_all(&self->copies, &copy) || !array_append(&self->held, copy))
		return error_no_memory();
	self->held_bytes += sizeof(copy) + sample_own_size(&copy);
	return self->is_loaded || self->held_bytes >= HELD_BYTES_LIMIT ? kernel_preload_finish(self) : NULL;
}

#include "base/io/parallel_writer.h"

#include "base/threads/parallel.h"
#include "base/threads/turns.h"

enum {
	ITEMS_PER_TASK = 512
};

struct job {
	struct writer *writer;
	size_t count;
	item_formatter *format;
	const void *context;
	struct buffer *buffers; /* by thread */
	struct turns turns;
	bool has_failed;
};

static struct symv_error *write_some(void *context, size_t task, unsigned int thread)
{
	struct job *job = context;
	/* A copy keeps two threads from writing to one cache line. */
	struct buffer out = job->buffers[thread];
	out.size = 0;
	for (size_t i = task * ITEMS_PER_TASK; i < MIN((task + 1) * ITEMS_PER_TASK, job->count); i++)
		job->format(job->context, i, &out);
	job->buffers[thread] = out;
	turn_await(&job->turns, task);
	struct symv_error *err =
		job->has_failed ? NULL : buffer_check(&out) ?: writer_write(job->writer, buffer_span(&out));
	job->has_failed |= err != NULL;
	turn_end(&job->turns);
	return err;
}

struct symv_error *writer_write_items(struct writer *writer, unsigned int threads, size_t count, item_formatter *format,
				      const void *context)
{
	threads = MAX(threads, 1);
	auto_free struct buffer *buffers = calloc(threads, sizeof(*buffers));
	if (!buffers)
		return error_no_memory();
	struct symv_error *err = parallel_for(threads, (count + ITEMS_PER_TASK - 1) / ITEMS_PER_TASK, write_some,
					      &(struct job){ writer, count, format, context, buffers });
	for (size_t i = 0; i < threads; i++)
		buffer_release(&buffers[i]);
	return err;
}

#include "record/output/outbox.h"

#include "base/containers/intern.h"
#include "base/io/file.h"
#include "base/threads/thread.h"
#include "base/time.h"

#define FLUSH_INTERVAL_NS NS_PER_SECOND
#define MISSES_KEPT 10

struct waiting_content {
	struct waiting_content *next;
	object_id object;
	enum content_kind kind;
	struct blob *bytes;
};

struct outbox {
	struct event_sink sink;
	struct destination *destination;
	struct capture_writer *writer;
	struct first_error failure;
	_Atomic uint64_t complete_ns;
	_Atomic size_t content_backlog;
	_Atomic bool ended;
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t has_work;
	struct waiting_content *first;
	struct waiting_content *last;
	bool closing;
	struct capture_tally tally;
	struct intern_table remarks; /* the tally's strings, each said once */
};

static bool is_shut(const struct outbox *outbox)
{
	return outbox->ended || outbox->failure.failed;
}

static struct symv_error *write_bytes(void *context, struct span bytes)
{
	struct outbox *outbox = context;
	if (outbox->ended)
		return error_new(SYMV_ERROR_INVALID, "the capture has ended");
	struct symv_error *err = destination_write(outbox->destination, bytes);
	if (!err)
		return NULL;
	/* Kept here, before another thread can report its own write as failing because of this one. */
	first_error_keep(&outbox->failure, err);
	return error_new(SYMV_ERROR_INVALID, "the capture cannot be written");
}

/* The tally's copy of the text, or NULL if it has one already. */
static const char *new_remark(struct outbox *outbox, struct span text)
{
	size_t count = outbox->remarks.keys.count;
	return intern(&outbox->remarks, text) == count ? intern_string(&outbox->remarks, (uint32_t)count) : NULL;
}

static bool count_object(struct outbox *outbox, const struct object_info *info)
{
	struct capture_tally *tally = &outbox->tally;
	if ((!info->missed || info->missed == SYMV_REASON_CODE_CHANGED) && !info->missed_detail) {
		tally->files += !object_is_kernel_code(info->kind) && !info->same_contents_as && !info->missed;
		return true;
	}
	tally->missed_count++;
	if (tally->missed.count == MISSES_KEPT)
		return true;
	scoped(buffer_release) struct buffer text = { 0 };
	const char *nameless = object_is_kernel_code(info->kind) ? "the kernel's code" : "code without a name";
	buffer_printf(&text, "%s: %s", info->name ?: nameless, info->missed_detail ?: symv_reason_name(info->missed));
	const char *remark = new_remark(outbox, buffer_span(&text));
	tally->missed_count -= !remark;
	return !remark || array_append(&tally->missed, remark);
}

static bool count_event(struct outbox *outbox, const struct event *event)
{
	struct capture_tally *tally = &outbox->tally;
	hold_lock(&outbox->lock);
	if (event->kind == EVENT_OBJECT)
		return count_object(outbox, event->object.info);
	if (event->kind == EVENT_NOTE) {
		const char *remark = new_remark(outbox, span_of_string(event->note));
		return !remark || array_append(&tally->notes, remark);
	}
	if (event->gap.scope & GAP_SAMPLES)
		tally->lost_samples += event->gap.lost_count;
	tally->gaps += (event->gap.scope & (GAP_PROCESSES | GAP_KERNEL)) != 0;
	return true;
}

static struct symv_error *queue_content(struct outbox *outbox, const struct event *event)
{
	auto_free struct waiting_content *content = malloc(sizeof(*content));
	if (!content)
		return error_no_memory();
	*content = (struct waiting_content){ .object = event->content.bytes.object, .kind = event->content.kind };
	TRY(content_load(&event->content.bytes, content->kind, &content->bytes));
	outbox->content_backlog += blob_bytes(content->bytes).size;
	hold_lock(&outbox->lock);
	*(outbox->first ? &outbox->last->next : &outbox->first) = content;
	outbox->last = take_ptr(content);
	pthread_cond_signal(&outbox->has_work);
	return NULL;
}

static struct symv_error *accept_event(struct event_sink *sink, const struct event *event)
{
	struct outbox *outbox = container_of(sink, struct outbox, sink);
	if (is_shut(outbox))
		return NULL;
	if (event->kind == EVENT_CONTENT)
		return queue_content(outbox, event);
	bool counts = event->kind == EVENT_OBJECT || event->kind == EVENT_NOTE || event->kind == EVENT_GAP;
	if (counts && !count_event(outbox, event))
		return error_no_memory();
	return capture_writer_add_event(outbox->writer, event);
}

/* NULL when it is time to flush, or nothing more will come. */
static struct waiting_content *next_content(struct outbox *outbox, uint64_t flush_ns, bool *ret_done)
{
	hold_lock(&outbox->lock);
	while (!outbox->first && !outbox->closing && monotonic_ns() < flush_ns)
		thread_wait_until(&outbox->has_work, &outbox->lock, flush_ns);
	*ret_done = outbox->closing && !outbox->first;
	if (!outbox->first || monotonic_ns() >= flush_ns)
		return NULL;
	struct waiting_content *content = outbox->first;
	outbox->first = content->next;
	return content;
}

static void write_content(struct outbox *outbox, struct waiting_content *content)
{
	struct event event = { EVENT_CONTENT, .content = { content->kind, { content->bytes, NULL, content->object } } };
	if (!is_shut(outbox))
		first_error_keep(&outbox->failure, capture_writer_add_event(outbox->writer, &event));
	outbox->content_backlog -= blob_bytes(content->bytes).size;
	blob_unref(content->bytes);
	free(content);
}

static void *write_in_background(void *context)
{
	struct outbox *outbox = context;
	uint64_t flush_ns = monotonic_ns() + FLUSH_INTERVAL_NS;
	for (bool done = false; !done;) {
		struct waiting_content *content = next_content(outbox, flush_ns, &done);
		if (content) {
			write_content(outbox, content);
		} else if (!done) {
			if (!is_shut(outbox))
				first_error_keep(&outbox->failure,
						 capture_writer_flush(outbox->writer, outbox->complete_ns));
			flush_ns = monotonic_ns() + FLUSH_INTERVAL_NS;
		}
	}
	return NULL;
}

struct symv_error *outbox_create(const struct recording *recording, struct destination *destination,
				 struct outbox **ret)
{
	struct outbox *outbox = calloc(1, sizeof(*outbox));
	if (!outbox)
		return error_no_memory();
	outbox->sink.accept = accept_event;
	outbox->destination = destination;
	outbox->complete_ns = recording->start_ns;
	first_error_keep(&outbox->failure, capture_writer_create(recording, write_bytes, outbox, &outbox->writer));
	if (!outbox->failure.failed)
		first_error_keep(&outbox->failure,
				 thread_start("symv-write", write_in_background, outbox, &outbox->thread));
	struct symv_error *err = first_error_take(&outbox->failure);
	outbox->has_thread = !err;
	if (err)
		outbox_destroy(outbox);
	else
		*ret = outbox;
	return err;
}

static void stop_thread(struct outbox *outbox)
{
	if (!outbox->has_thread)
		return;
	outbox->destination->impatient = true;
	pthread_mutex_lock(&outbox->lock);
	outbox->closing = true;
	pthread_cond_signal(&outbox->has_work);
	pthread_mutex_unlock(&outbox->lock);
	pthread_join(outbox->thread, NULL);
	outbox->has_thread = false;
}

void outbox_destroy(struct outbox *outbox)
{
	if (!outbox)
		return;
	outbox->ended = true;
	stop_thread(outbox);
	while (outbox->first) {
		struct waiting_content *content = outbox->first;
		outbox->first = content->next;
		write_content(outbox, content);
	}
	capture_writer_destroy(outbox->writer);
	symv_error_destroy(first_error_take(&outbox->failure));
	free(outbox->tally.missed.items);
	free(outbox->tally.notes.items);
	intern_release(&outbox->remarks);
	free(outbox);
}

struct event_sink *outbox_sink(struct outbox *outbox)
{
	return &outbox->sink;
}

struct symv_error *outbox_add_sample(struct outbox *outbox, const struct sample *sample)
{
	outbox->tally.samples += !sample_is_unsampled(sample);
	if (sample->head.flags & SAMPLE_TRUNCATED)
		outbox->tally.truncated[sample->head.truncation]++;
	return capture_writer_add_sample(outbox->writer, sample);
}

size_t outbox_backlog(struct outbox *outbox)
{
	return capture_writer_backlog(outbox->writer);
}

size_t outbox_content_backlog(const struct outbox *outbox)
{
	return outbox->content_backlog;
}

bool outbox_is_writing(const struct outbox *outbox)
{
	return outbox->destination->writing;
}

bool outbox_has_failed(const struct outbox *outbox)
{
	return outbox->failure.failed;
}

struct symv_error *outbox_copy_file(struct outbox *outbox, struct file_copy *copy)
{
	auto_free uint8_t *part = malloc((size_t)MIN(copy->size + 1, CAPTURE_PART_SIZE));
	if (!part)
		return error_no_memory();
	struct content_ref content = capture_writer_begin_content(outbox->writer, copy->object, copy->kind);
	while (content.size < copy->size && !is_shut(outbox)) {
		size_t wanted = (size_t)MIN(copy->size - content.size, CAPTURE_PART_SIZE), got;
		TRY(file_read_at(copy->fd, "it", copy->offset + content.size, part, wanted, &got));
		if (got < wanted)
			return error_new(SYMV_ERROR_MISMATCH, "it was truncated while it was being copied");
		TRY(copy->check(copy));
		first_error_keep(&outbox->failure,
				 capture_writer_write_part(outbox->writer, &content, span_of(part, got)));
	}
	if (!is_shut(outbox))
		first_error_keep(&outbox->failure, capture_writer_commit_content(outbox->writer, &content));
	return NULL;
}

void outbox_set_complete(struct outbox *outbox, uint64_t time_ns)
{
	if (time_ns > outbox->complete_ns)
		outbox->complete_ns = time_ns;
}

struct symv_error *outbox_finish(struct outbox *outbox, uint64_t end_ns)
{
	stop_thread(outbox);
	if (!is_shut(outbox))
		first_error_keep(&outbox->failure, capture_writer_finish(outbox->writer, end_ns));
	outbox->ended = true;
	return first_error_take(&outbox->failure);
}

const struct capture_tally *outbox_tally(const struct outbox *outbox)
{
	return &outbox->tally;
}

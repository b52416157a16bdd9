#include "capture/writer.h"

#include "capture/coding/journal.h"
#include "capture/coding/samples.h"

/* The members of one kind that are full and wait for a flush. */
struct member_queue {
	ARRAY(struct buffer) members;
	size_t bytes;
};

struct capture_writer {
	struct archive_writer *archive;
	uint64_t next_journal_number;
	uint64_t next_samples_number;

	pthread_mutex_t lock; /* guards the rest, and is never held while writing */
	uint32_t last_serial;
	struct buffer journal;
	struct sample_encoder samples;
	struct member_queue full_journals;
	struct member_queue full_samples;
};

static void queue_release(struct member_queue *queue)
{
	for (size_t i = 0; i < queue->members.count; i++)
		buffer_release(&queue->members.items[i]);
	free(queue->members.items);
}

/* Takes the member's bytes. */
static struct symv_error *queue_add(struct member_queue *queue, struct buffer *member)
{
	TRY(buffer_check(member));
	if (member->size == 0)
		return NULL;
	if (!array_append(&queue->members, *member))
		return error_no_memory();
	queue->bytes += member->size;
	*member = (struct buffer){ 0 };
	return NULL;
}

static struct symv_error *queue_write(const struct member_queue *queue, struct archive_writer *archive,
				      const char *prefix, uint64_t *number)
{
	for (size_t i = 0; i < queue->members.count; i++) {
		struct member_name name = member_name_numbered(prefix, (*number)++);
		TRY(archive_writer_add(archive, name.text, buffer_span(&queue->members.items[i])));
	}
	return NULL;
}

struct symv_error *capture_writer_create(const struct recording *recording, archive_output *output, void *context,
					 struct capture_writer **ret)
{
	auto_capture_writer struct capture_writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return error_no_memory();
	TRY(archive_writer_create(output, context, &writer->archive));
	struct recording stamped = *recording;
	stamped.writer = "symvault " SYMVAULT_VERSION;
	scoped(buffer_release) struct buffer manifest = { 0 };
	manifest_encode(&manifest, &stamped);
	TRY(buffer_check(&manifest));
	TRY(archive_writer_add(writer->archive, MANIFEST_MEMBER, buffer_span(&manifest)));
	*ret = take_ptr(writer);
	return NULL;
}

void capture_writer_destroy(struct capture_writer *writer)
{
	if (!writer)
		return;
	archive_writer_destroy(writer->archive);
	buffer_release(&writer->journal);
	sample_encoder_release(&writer->samples);
	queue_release(&writer->full_journals);
	queue_release(&writer->full_samples);
	free(writer);
}

static struct symv_error *pace_journal(struct capture_writer *writer)
{
	if (writer->journal.size < CAPTURE_PART_SIZE)
		return buffer_check(&writer->journal);
	return queue_add(&writer->full_journals, &writer->journal);
}

static struct symv_error *end_samples_member(struct capture_writer *writer)
{
	TRY(queue_add(&writer->full_samples, &writer->samples.out));
	sample_encoder_release(&writer->samples);
	return NULL;
}

static struct symv_error *write_content(struct capture_writer *writer, const struct content *bytes,
					enum content_kind kind)
{
	auto_blob struct blob *blob = NULL;
	TRY(content_load(bytes, kind, &blob));
	struct content_ref content = capture_writer_begin_content(writer, bytes->object, kind);
	for (struct span rest = blob_bytes(blob); rest.size; rest = span_after(rest, CAPTURE_PART_SIZE))
		TRY(capture_writer_write_part(writer, &content, span_head(rest, CAPTURE_PART_SIZE)));
	return capture_writer_commit_content(writer, &content);
}

struct symv_error *capture_writer_add_event(struct capture_writer *writer, const struct event *event)
{
	if (event->kind == EVENT_CONTENT)
		return write_content(writer, &event->content.bytes, event->content.kind);
	hold_lock(&writer->lock);
	journal_put_event(&writer->journal, event);
	return pace_journal(writer);
}

struct symv_error *capture_writer_add_sample(struct capture_writer *writer, const struct sample *sample)
{
	hold_lock(&writer->lock);
	sample_encoder_add(&writer->samples, sample);
	if (writer->samples.out.size < CAPTURE_PART_SIZE)
		return buffer_check(&writer->samples.out);
	return end_samples_member(writer);
}

size_t capture_writer_backlog(struct capture_writer *writer)
{
	hold_lock(&writer->lock);
	return writer->journal.size + writer->samples.out.size + writer->full_journals.bytes +
	       writer->full_samples.bytes;
}

struct content_ref capture_writer_begin_content(struct capture_writer *writer, object_id object, enum content_kind kind)
{
	hold_lock(&writer->lock);
	return (struct content_ref){ .object = object, .kind = kind, .serial = ++writer->last_serial };
}

struct symv_error *capture_writer_write_part(struct capture_writer *writer, struct content_ref *content,
					     struct span part)
{
	struct member_name name = member_name_of_part(content, content->part_count);
	TRY(archive_writer_add(writer->archive, name.text, part));
	content->part_count++;
	content->size += part.size;
	return NULL;
}

struct symv_error *capture_writer_commit_content(struct capture_writer *writer, const struct content_ref *content)
{
	hold_lock(&writer->lock);
	journal_put_content(&writer->journal, content);
	return pace_journal(writer);
}

static struct symv_error *take_backlog(struct capture_writer *writer, uint64_t complete_ns,
				       struct member_queue *ret_journals, struct member_queue *ret_samples)
{
	hold_lock(&writer->lock);
	journal_put_flush(&writer->journal, complete_ns);
	TRY(queue_add(&writer->full_journals, &writer->journal));
	TRY(end_samples_member(writer));
	*ret_journals = writer->full_journals;
	*ret_samples = writer->full_samples;
	writer->full_journals = writer->full_samples = (struct member_queue){ 0 };
	return NULL;
}

/* The journal goes last, so that a flush which can be read has all of its samples. */
struct symv_error *capture_writer_flush(struct capture_writer *writer, uint64_t complete_ns)
{
	scoped(queue_release) struct member_queue journals = { 0 };
	scoped(queue_release) struct member_queue samples = { 0 };
	TRY(take_backlog(writer, complete_ns, &journals, &samples));
	TRY(queue_write(&samples, writer->archive, SAMPLES_PREFIX, &writer->next_samples_number));
	return queue_write(&journals, writer->archive, JOURNAL_PREFIX, &writer->next_journal_number);
}

struct symv_error *capture_writer_finish(struct capture_writer *writer, uint64_t end_ns)
{
	TRY(capture_writer_flush(writer, end_ns));
	return archive_writer_finish(writer->archive);
}

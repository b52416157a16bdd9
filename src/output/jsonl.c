/* One JSON object for each sample or trace event. */
#include "base/io/format.h"
#include "output/location.h"
#include "output/output.h"
#include "output/text_list.h"

struct jsonl {
	const struct profile *profile;
	struct writer *writer;
	struct text_list locations;
	struct text_list comms;
	struct text_list types;
};

static void jsonl_release(struct jsonl *jsonl)
{
	text_list_release(&jsonl->locations);
	text_list_release(&jsonl->comms);
	text_list_release(&jsonl->types);
}

static void format_field(struct buffer *out, const char *key, struct span text)
{
	if (text.size) {
		buffer_text(out, key);
		format_json(out, text);
		buffer_u8(out, ',');
	}
}

static inline void format_number_field(struct buffer *out, const char *key, uint64_t value)
{
	buffer_text(out, key);
	format_decimal(out, value);
	buffer_u8(out, ',');
}

/* perf gives -1 for a task that it no longer knows. */
static inline void format_id_field(struct buffer *out, const char *key, uint32_t id)
{
	if (id != UINT32_MAX)
		format_number_field(out, key, id);
}

static void format_stack(struct buffer *out, const struct jsonl *jsonl, const struct profile_stack *stack)
{
	if (stack->truncated)
		buffer_text(out, "\"truncated\":true,");
	buffer_text(out, "\"stack\":[");
	for (size_t i = 0; i < stack->depth; i++) {
		if (i)
			buffer_u8(out, ',');
		buffer_append(out, text_list_get(&jsonl->locations, stack->locations[i]));
	}
	buffer_u8(out, ']');
}

static struct symv_error *write_sample(void *context, const struct profile_sample *sample)
{
	const struct jsonl *jsonl = context;
	const struct sample_head *head = &sample->head;
	struct buffer *out = &jsonl->writer->out;
	buffer_u8(out, '{');
	if (jsonl->profile->types[head->type].flags & SAMPLE_TYPE_HAS_TIME) {
		buffer_text(out, "\"time\":\"");
		format_seconds(out, head->time_ns, 9);
		buffer_text(out, "\",");
	}
	format_id_field(out, "\"pid\":", head->pid);
	format_id_field(out, "\"tid\":", head->tid);
	buffer_append(out, text_list_get(&jsonl->comms, sample->comm));
	format_id_field(out, "\"cpu\":", head->cpu);
	buffer_append(out, text_list_get(&jsonl->types, head->type));
	if (head->period)
		format_number_field(out, "\"period\":", head->period);
	format_field(out, "\"cgroup\":", span_of_string(sample->cgroup));
	if (sample->inner_pid)
		format_number_field(out, "\"inner_pid\":", sample->inner_pid);
	format_field(out, "\"text\":", sample->text);
	format_stack(out, jsonl, &jsonl->profile->stacks[sample->stack]);
	buffer_text(out, "}\n");
	return writer_pace(jsonl->writer);
}

struct symv_error *output_jsonl(const struct output_request *request, struct writer *writer)
{
	const struct profile *profile = request->profile;
	scoped(jsonl_release) struct jsonl jsonl = { .profile = profile, .writer = writer };
	for (size_t i = 0; i < profile->location_count; i++) {
		location_format_json(&jsonl.locations.text, profile->locations[i].result);
		TRY(text_list_end(&jsonl.locations));
	}
	for (size_t i = 0; i < profile->comm_count; i++) {
		format_field(&jsonl.comms.text, "\"comm\":", span_of_string(profile->comms[i]));
		TRY(text_list_end(&jsonl.comms));
	}
	for (size_t i = 0; i < profile->type_count; i++) {
		format_field(&jsonl.types.text, "\"event\":", span_of_string(profile->types[i].name));
		TRY(text_list_end(&jsonl.types));
	}
	return profile->replay(profile, write_sample, &jsonl);
}

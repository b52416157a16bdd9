/* One JSON object for each sample or trace event. */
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

/* perf gives -1 for a task that it no longer knows. */
static inline void put_id(struct json *json, const char *key, uint32_t id)
{
	if (id != UINT32_MAX)
		json_number(json, key, id);
}

static void put_unless_empty(struct json *json, const char *key, struct span text)
{
	if (text.size)
		json_text(json, key, text);
}

static void put_stack(struct json *json, const struct jsonl *jsonl, const struct profile_stack *stack)
{
	if (stack->is_unsampled)
		json_bool(json, "unsampled", true);
	if (stack->truncated)
		json_bool(json, "truncated", true);
	json_begin_array(json, "stack");
	for (size_t i = 0; i < stack->depth; i++)
		json_copy(json, NULL, text_list_get(&jsonl->locations, stack->locations[i]));
	json_end_array(json);
}

static void put_wait(struct json *json, const struct profile *profile, const struct profile_sample *sample)
{
	if (sample->state)
		json_known_string(json, "state", wait_state_name(sample->state));
	if (sample->waker == PROFILE_NO_THREAD)
		return;
	json_begin_object(json, "waker");
	put_id(json, "pid", profile_process_of(profile, sample->waker)->pid);
	put_id(json, "tid", profile->threads[sample->waker].tid);
	put_unless_empty(json, "comm", span_of_string(profile->threads[sample->waker].comm));
	json_end_object(json);
}

static struct symv_error *write_sample(void *context, const struct profile_sample *sample)
{
	const struct jsonl *jsonl = context;
	const struct sample_head *head = &sample->head;
	const struct profile_process *process = profile_process_of(jsonl->profile, sample->thread);
	struct json json = json_begin_line(&jsonl->writer->out);
	if (jsonl->profile->types[head->type].flags & SAMPLE_TYPE_HAS_TIME &&
	    (head->time_ns || jsonl->profile->types[head->type].unit != UNIT_WAIT_TIME))
		json_seconds(&json, "time", head->time_ns);
	put_id(&json, "pid", head->pid);
	put_id(&json, "tid", head->tid);
	json_copy(&json, NULL, text_list_get(&jsonl->comms, sample->thread));
	put_id(&json, "cpu", head->cpu);
	json_copy(&json, NULL, text_list_get(&jsonl->types, head->type));
	json_known_number(&json, "period", head->period);
	json_known_string(&json, "signal", signal_name(head->signal));
	put_wait(&json, jsonl->profile, sample);
	put_unless_empty(&json, "cgroup", span_of_string(process->cgroup));
	json_known_number(&json, "inner_pid", process->inner_pid);
	put_unless_empty(&json, "text", sample->text);
	put_stack(&json, jsonl, &jsonl->profile->stacks[sample->stack]);
	json_end_line(&json);
	return writer_pace(jsonl->writer);
}

static struct symv_error *add_member(struct text_list *list, const char *key, const char *value)
{
	put_unless_empty(&(struct json){ .out = &list->text }, key, span_of_string(value));
	return text_list_end(list);
}

struct symv_error *output_jsonl(const struct output_request *request, struct writer *writer)
{
	const struct profile *profile = request->result->profiles[SIDE_NEW];
	scoped(jsonl_release) struct jsonl jsonl = { .profile = profile, .writer = writer };
	for (size_t i = 0; i < profile->location_count; i++) {
		struct json json = { .out = &jsonl.locations.text };
		json_begin_object(&json, NULL);
		if (profile->locations[i].kind == FRAME_PYTHON)
			json_known_string(&json, "language", "python");
		location_put_members(&json, profile->locations[i].result);
		json_end_object(&json);
		TRY(text_list_end(&jsonl.locations));
	}
	for (size_t i = 0; i < profile->thread_count; i++)
		TRY(add_member(&jsonl.comms, "comm", profile->threads[i].comm));
	for (size_t i = 0; i < profile->type_count; i++)
		TRY(add_member(&jsonl.types, "event", profile->types[i].name));
	return profile->replay(profile, write_sample, &jsonl);
}

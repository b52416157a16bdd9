#include "profile/query/groups.h"

#include "base/io/format.h"
#include "base/io/text.h"

#define NO_VALUE "-"

static const struct {
	const char *name;
	const char *title;
} key_words[GROUP_KEY_COUNT] = {
	[GROUP_PROCESS] = { "process", "Process" }, [GROUP_THREAD] = { "thread", "Thread" },
	[GROUP_CGROUP] = { "cgroup", "Cgroup" },    [GROUP_STATE] = { "state", "State" },
	[GROUP_WAKER] = { "waker", "Waker" },       [GROUP_OBJECT] = { "object", "Object" },
	[GROUP_FILE] = { "file", "File" },          [GROUP_FUNCTION] = { "function", "Function" },
	[GROUP_LINE] = { "line", "Line" },
};

static bool add_key(struct span word, struct grouping *grouping)
{
	enum group_key key = 0;
	while (key < GROUP_KEY_COUNT && !span_is(word, key_words[key].name))
		key++;
	if (key == GROUP_KEY_COUNT)
		return false;
	if (key < GROUP_SAMPLE_KEY_COUNT && !grouping_has(grouping, key))
		grouping->sample_keys[grouping->sample_key_count++] = key;
	grouping->keys |= 1U << key;
	return true;
}

bool grouping_parse(const char *text, struct grouping *grouping)
{
	for (;; text++) {
		size_t size = strcspn(text, ",");
		if (!add_key(text_trim(span_of(text, size)), grouping))
			return false;
		text += size;
		if (!*text)
			return true;
	}
}

const char *group_key_title(enum group_key key)
{
	return key_words[key].title;
}

void groups_release(struct groups *groups)
{
	intern_release(&groups->cells);
	intern_release(&groups->combinations);
	intern_release(&groups->origins);
	free(groups->of_origin.items);
}

void format_task_name(struct buffer *out, const char *comm, uint32_t id)
{
	buffer_text(out, comm[0] ? comm : "[unknown]");
	/* perf gives -1 for a task that it no longer knows. */
	if (id != UINT32_MAX) {
		buffer_u8(out, ' ');
		format_decimal(out, id);
	}
}

static void format_cell(struct buffer *out, const struct groups *groups, enum group_key key,
			const struct profile *profile, const struct profile_count *count)
{
	const struct profile_process *process = profile_process_of(profile, count->thread);
	uint32_t thread = key == GROUP_WAKER ? count->waker : count->thread;
	if (key == GROUP_PROCESS)
		format_task_name(out, process->comm, groups->comparing ? UINT32_MAX : process->pid);
	else if (key == GROUP_CGROUP)
		buffer_text(out, process->cgroup[0] ? process->cgroup : NO_VALUE);
	else if (key == GROUP_STATE)
		buffer_text(out, count_state_name(profile, count));
	else if (thread == PROFILE_NO_THREAD)
		buffer_text(out, NO_VALUE);
	else
		format_task_name(out, profile->threads[thread].comm,
				 groups->comparing ? UINT32_MAX : profile->threads[thread].tid);
}

/* INTERN_NONE without memory. */
static uint32_t number_combination(struct groups *groups, const struct profile *profile,
				   const struct profile_count *count)
{
	uint32_t cells[GROUP_SAMPLE_KEY_COUNT];
	scoped(buffer_release) struct buffer text = { 0 };
	for (size_t i = 0; i < groups->grouping.sample_key_count; i++) {
		text.size = 0;
		format_cell(&text, groups, groups->grouping.sample_keys[i], profile, count);
		cells[i] = intern(&groups->cells, buffer_span(&text));
		if (cells[i] == INTERN_NONE || text.failed)
			return INTERN_NONE;
	}
	return intern(&groups->combinations, span_of(cells, groups->grouping.sample_key_count * sizeof(*cells)));
}

struct symv_error *groups_find(struct groups *groups, const struct profile *profile, const struct profile_count *count,
			       uint32_t *ret)
{
	*ret = 0;
	if (groups->grouping.sample_key_count == 0)
		return NULL;
	const uint64_t key[] = { (uintptr_t)profile, count->type, count->thread, count->waker, count->state };
	uint32_t origin = intern(&groups->origins, span_of(key, sizeof(key)));
	if (origin == INTERN_NONE || (origin == groups->of_origin.count &&
				      !array_append(&groups->of_origin, number_combination(groups, profile, count))))
		return error_no_memory();
	*ret = groups->of_origin.items[origin];
	return *ret == INTERN_NONE ? error_no_memory() : NULL;
}

const char *groups_cell(const struct groups *groups, uint32_t group, size_t column)
{
	return intern_string(&groups->cells, ((const uint32_t *)groups->combinations.keys.items[group].data)[column]);
}

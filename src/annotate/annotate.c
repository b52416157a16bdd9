#include "annotate/annotate.h"

#include <inttypes.h>

#include "annotate/instructions.h"
#include "annotate/lines.h"
#include "base/containers/sort.h"
#include "profile/query/function_name.h"
#include "resolve/capture.h"

enum {
	HOTTEST_COUNT = 12,
	HOTTEST_EVENT_LIMIT = 4,
	HOTTEST_BUILD_LIMIT = 2,
	HOTTEST_LEAST_SHARE = 200,     /* one part in so many */
	HOTTEST_SIZE_LIMIT = 32 << 10, /* of the code whose instructions are listed */
	CHOICE_LIMIT = 20,
};

struct symv_error *annotator_create(struct symv_store *store, const struct annotate_opts *opts,
				    const struct query_result *result, struct annotator **ret)
{
	auto_annotator struct annotator *annotator = malloc(sizeof(*annotator));
	if (!annotator)
		return error_no_memory();
	*annotator = (struct annotator){
		.store = store,
		.opts = *opts,
		.result = result,
		.profile = result->profiles[SIDE_NEW],
		.code.hides_folders = opts->is_shared,
	};
	TRY(labels_build(result, LABEL_BY_OBJECT, &annotator->labels));
	*ret = take_ptr(annotator);
	return NULL;
}

void annotator_destroy(struct annotator *annotator)
{
	if (!annotator)
		return;
	for (size_t i = 0; i < annotator->batches.count; i++)
		symv_batch_destroy(annotator->batches.items[i]);
	free(annotator->batches.items);
	free(annotator->made.items);
	free(annotator->weights.links.items);
	code_cache_release(&annotator->code);
	labels_release(&annotator->labels);
	arena_release(&annotator->arena);
	free(annotator);
}

static const struct event_side *event_at(const struct annotator *annotator, size_t event)
{
	return &annotator->result->events.list.items[event].sides[SIDE_NEW];
}

static void mark_sampled(const struct event_side *event, bool *ret)
{
	for (size_t i = 0; i < event->count_count; i++) {
		const struct profile_stack *stack = &event->profile->stacks[event->counts[i]->stack];
		for (size_t j = 0; j < stack->depth; j++)
			ret[stack->locations[j]] = true;
	}
}

static struct symv_error *add_annotation(struct annotator *annotator, const struct subject *subject, size_t event,
					 bool with_instructions)
{
	struct annotation *annotation = arena_array(&annotator->arena, 1, sizeof(*annotation));
	if (!annotation || !array_append(&annotator->made, annotation))
		return error_no_memory();
	annotation->event = event;
	if (subject->label != INTERN_NONE) {
		const struct label *label = &annotator->labels.list.items[subject->label];
		const struct symv_result *example = annotator->profile->locations[subject->locations.items[0]].result;
		annotation->function = label->name;
		annotation->object = example->object;
		annotation->build_id = span_of(example->build_id, example->build_id_size);
		annotation->is_inlined = label->flags & LABEL_INLINED;
	} else {
		annotation->function = subject->definitions.count ? subject->definitions.items[0].function
								  : subject->pieces.items[0].symbol;
		annotation->object = subject->object->label;
		annotation->build_id = subject->object->info->build_id;
	}
	if (with_instructions)
		TRY(instructions_list(annotator, subject, annotation));
	return lines_list(annotator, subject, annotation);
}

static int heaviest_first(const void *left, const void *right)
{
	const struct annotation *a = left, *b = right;
	return COMPARE(a->event, b->event) ?: COMPARE(b->share.total_weight, a->share.total_weight);
}

static struct symv_error *hand_over(struct annotator *annotator, bool sorts, struct annotations *ret)
{
	size_t count = annotator->made.count;
	struct annotation *items = arena_array(&annotator->arena, count + 1, sizeof(*items));
	if (!items)
		return error_no_memory();
	for (size_t i = 0; i < count; i++)
		items[i] = *annotator->made.items[i];
	if (sorts)
		array_sort(items, count, sizeof(*items), heaviest_first);
	*ret = (struct annotations){ items, count };
	return NULL;
}

static bool is_in_object(const char *object, const char *wanted)
{
	return !wanted || (object && (strcmp(object, wanted) == 0 || strcmp(object_short_name(object), wanted) == 0));
}

static struct symv_error *refuse_several(const char *name, size_t count, struct buffer *choices)
{
	return error_new(SYMV_ERROR_INVALID, "%zu functions fit %s; name one of%s%s", count, name,
			 buffer_string(choices), count > CHOICE_LIMIT ? " and more" : "");
}

/* Gives INTERN_NONE if no function of that name has samples. */
static struct symv_error *choose_label(const struct annotator *annotator, const char *name, const char *object,
				       const bool *is_sampled, uint32_t *ret)
{
	const struct labels *labels = &annotator->labels;
	auto_free bool *fits = calloc(labels->list.count, 2 * sizeof(*fits));
	if (!fits)
		return error_no_memory();
	bool *is_candidate = fits + labels->list.count;
	for (size_t i = 0; i < annotator->profile->location_count; i++) {
		struct label_run run = labels->of_location[SIDE_NEW][i];
		for (size_t j = 0; is_sampled[i] && j < run.count; j++)
			is_candidate[run.labels[j]] = is_in_object(labels->list.items[run.labels[j]].object, object);
	}
	TRY(labels_match_function(labels, annotator->profile, name, is_candidate, fits));
	scoped(buffer_release) struct buffer choices = { 0 };
	size_t count = 0;
	*ret = INTERN_NONE;
	for (uint32_t i = 0; i < labels->list.count; i++) {
		const struct label *label = &labels->list.items[i];
		if (!fits[i])
			continue;
		*ret = i;
		if (count++ < CHOICE_LIMIT)
			buffer_printf(&choices, "%s '%s%s%s'", count > 1 ? "," : "", label->name,
				      label->object ? "@" : "", label->object ?: "");
	}
	return count > 1 ? refuse_several(name, count, &choices) : NULL;
}

static struct symv_error *annotate_label(struct annotator *annotator, uint32_t label, bool *is_sampled)
{
	for (size_t event = 0; event < annotator->result->events.list.count; event++) {
		memset(is_sampled, 0, annotator->profile->location_count * sizeof(*is_sampled));
		mark_sampled(event_at(annotator, event), is_sampled);
		scoped(subject_list_release) subject_list subjects = { 0 };
		TRY(subjects_of_label(annotator, label, is_sampled, &subjects));
		for (size_t i = 0; i < subjects.count; i++)
			TRY(add_annotation(annotator, &subjects.items[i], event, annotator->opts.with_instructions));
		TRY(weights_add(&annotator->weights, event_at(annotator, event)));
	}
	return NULL;
}

/* INTERN_NONE if no sample is in the piece. */
static uint32_t label_of_piece(const struct annotator *annotator, const struct piece *piece, const bool *is_sampled)
{
	for (size_t i = 0; i < annotator->profile->location_count; i++) {
		const struct symv_location *place = annotator->profile->locations[i].place;
		struct label_run run = annotator->labels.of_location[SIDE_NEW][i];
		if (is_sampled[i] && run.count && place && is_same_build(place->object, piece->start.object) &&
		    named_offset(place) - piece->start.offset < piece->size)
			return run.labels[run.count - 1];
	}
	return INTERN_NONE;
}

/* The name can be another one for a function that has samples. One that has none can still be read. */
static struct symv_error *annotate_symbol(struct annotator *annotator, const char *name, const char *object,
					  bool *is_sampled)
{
	scoped(subject_list_release) subject_list subjects = { 0 };
	TRY(subjects_of_symbol(annotator, name, &subjects));
	for (size_t i = 0; i < subjects.count; i++) {
		uint32_t label = label_of_piece(annotator, &subjects.items[i].pieces.items[0], is_sampled);
		if (label != INTERN_NONE && is_in_object(subjects.items[i].object->label, object))
			return annotate_label(annotator, label, is_sampled);
	}
	for (size_t i = 0; i < subjects.count && annotator->made.count < CHOICE_LIMIT; i++)
		if (is_in_object(subjects.items[i].object->label, object))
			TRY(add_annotation(annotator, &subjects.items[i], 0, annotator->opts.with_instructions));
	return NULL;
}

struct symv_error *annotate_function(struct annotator *annotator, const char *name, struct annotations *ret)
{
	auto_free bool *is_sampled = calloc(annotator->profile->location_count + 1, sizeof(*is_sampled));
	if (!is_sampled)
		return error_no_memory();
	for (size_t event = 0; event < annotator->result->events.list.count; event++)
		mark_sampled(event_at(annotator, event), is_sampled);
	uint32_t label;
	TRY(choose_label(annotator, name, NULL, is_sampled, &label));
	/* Only now, since "memcpy@plt" is a name. */
	const char *at = label == INTERN_NONE ? strrchr(name, '@') : NULL;
	const char *function = at ? arena_string(&annotator->arena, span_of(name, (size_t)(at - name))) : name;
	if (!function)
		return error_no_memory();
	if (at)
		TRY(choose_label(annotator, function, at + 1, is_sampled, &label));
	if (label != INTERN_NONE)
		TRY(annotate_label(annotator, label, is_sampled));
	else if (annotator->result->events.list.count)
		TRY(annotate_symbol(annotator, function, at ? at + 1 : NULL, is_sampled));
	if (annotator->made.count == 0)
		return labels_refuse_function(&annotator->labels, name);
	return hand_over(annotator, label != INTERN_NONE, ret);
}

static uint64_t size_of_code(const struct subject *subject)
{
	uint64_t size = 0;
	for (size_t i = 0; i < subject->pieces.count; i++)
		size += subject->pieces.items[i].size;
	return size;
}

/* Sets `ret[label]` to the label and what its samples weigh, heaviest first. */
static bool rank_functions(const struct annotator *annotator, const struct event_side *event, struct keyed *ret)
{
	const struct labels *labels = &annotator->labels;
	for (size_t i = 0; i < labels->list.count; i++)
		ret[i] = (struct keyed){ UINT64_MAX, i };
	for (size_t i = 0; i < event->count_count; i++) {
		const struct profile_stack *stack = &event->profile->stacks[event->counts[i]->stack];
		if (stack->depth == 0)
			continue;
		struct label_run run =
			labels->of_location[SIDE_NEW]
					   [stack->locations[profile_own_depth(event->profile, event->counts[i])]];
		ret[run.labels[run.count - 1]].key -= event_weight(event, event->counts[i]);
	}
	return sort_keyed(ret, labels->list.count);
}

static struct symv_error *annotate_hottest_of(struct annotator *annotator, size_t event_number)
{
	const struct event_side *event = event_at(annotator, event_number);
	auto_free bool *is_sampled = calloc(annotator->profile->location_count + 1, sizeof(*is_sampled));
	auto_free struct keyed *ranks = calloc(annotator->labels.list.count, sizeof(*ranks));
	if (!is_sampled || !ranks || !rank_functions(annotator, event, ranks))
		return error_no_memory();
	mark_sampled(event, is_sampled);
	for (size_t i = 0; i < MIN(annotator->labels.list.count, HOTTEST_COUNT); i++) {
		if (UINT64_MAX - ranks[i].key <= event_total_weight(event) / HOTTEST_LEAST_SHARE)
			break;
		scoped(subject_list_release) subject_list subjects = { 0 };
		TRY(subjects_of_label(annotator, (uint32_t)ranks[i].value, is_sampled, &subjects));
		for (size_t j = 0; subjects.count <= HOTTEST_BUILD_LIMIT && j < subjects.count; j++)
			TRY(add_annotation(annotator, &subjects.items[j], event_number,
					   size_of_code(&subjects.items[j]) <= HOTTEST_SIZE_LIMIT));
	}
	return weights_add(&annotator->weights, event);
}

struct symv_error *annotate_hottest(struct annotator *annotator, struct annotations *ret)
{
	for (size_t event = 0; event < MIN(annotator->result->events.list.count, HOTTEST_EVENT_LIMIT); event++)
		TRY(annotate_hottest_of(annotator, event));
	return hand_over(annotator, false, ret);
}

#include "annotate/subject.h"

#include "resolve/capture.h"

enum {
	/* Twenty times the largest function in a browser or a compiler. A symbol's size is untrusted. */
	PIECE_SIZE_LIMIT = 8 << 20,
};

void subject_list_release(subject_list *subjects)
{
	for (size_t i = 0; i < subjects->count; i++) {
		free(subjects->items[i].locations.items);
		free(subjects->items[i].pieces.items);
		free(subjects->items[i].definitions.items);
	}
	free(subjects->items);
}

struct symv_error *annotator_name(struct annotator *annotator, const struct symv_location *places, size_t count,
				  const struct symv_batch **ret)
{
	struct symv_batch_opts opts = { .size = sizeof(opts), .flags = annotator->opts.batch_flags };
	if (!array_reserve(&annotator->batches, annotator->batches.count + 1))
		return error_no_memory();
	struct symv_batch **batch = &annotator->batches.items[annotator->batches.count];
	TRY(symv_batch_create(annotator->store, &opts, batch));
	annotator->batches.count++;
	*ret = *batch;
	return symv_symbolize(*batch, places, count);
}

static bool is_defined_by(const struct subject *subject, const struct symv_frame *frame)
{
	for (size_t i = 0; frame->function && i < subject->definitions.count; i++) {
		const struct symv_frame *known = &subject->definitions.items[i];
		if (known->function_line == frame->function_line && strcmp(known->function, frame->function) == 0)
			return true;
	}
	return false;
}

size_t subject_find_frame(const struct subject *subject, const struct symv_result *result)
{
	size_t index = 0;
	while (index < result->frame_count && !is_defined_by(subject, &result->frames[index]))
		index++;
	return index;
}

static bool add_definition(struct subject *subject, const struct symv_frame *frame)
{
	return !frame->function || is_defined_by(subject, frame) || array_append(&subject->definitions, *frame);
}

bool is_same_build(const struct symv_object *a, const struct symv_object *b)
{
	if (a == b || !a || !b)
		return a == b;
	return a->info->kind == OBJECT_ELF && b->info->kind == OBJECT_ELF && a->info->build_id.size &&
	       span_equal(a->info->build_id, b->info->build_id) &&
	       memcmp(&a->info->content_digest, &b->info->content_digest, sizeof(struct digest)) == 0;
}

static struct subject *subject_for(subject_list *subjects, uint32_t label, const struct symv_object *object)
{
	for (size_t i = subjects->count; i-- > 0;)
		if (is_same_build(subjects->items[i].object, object))
			return &subjects->items[i];
	return array_append(subjects, (struct subject){ .label = label, .object = object })
		       ? &subjects->items[subjects->count - 1]
		       : NULL;
}

static const struct profile_mapping *mapping_of(const struct profile *profile, const struct profile_location *location)
{
	return location->mapping == PROFILE_NO_MAPPING ? NULL : &profile->mappings[location->mapping];
}

static struct piece piece_around(const struct profile *profile, const struct profile_location *location)
{
	const struct symv_result *result = location->result;
	struct piece piece = { .start = *location->place,
			       .size = result->symbol_size,
			       .mapping = mapping_of(profile, location),
			       .symbol = result->symbol };
	piece.start.offset -= result->symbol_offset;
	piece.start.address -= result->symbol_offset;
	piece.start.flags = 0;
	return piece;
}

static bool add_location(const struct annotator *annotator, struct subject *subject, uint32_t number)
{
	const struct profile_location *location = &annotator->profile->locations[number];
	const struct symv_result *result = location->result;
	struct label_run run = annotator->labels.of_location[SIDE_NEW][number];
	for (size_t i = 0; i < result->frame_count; i++)
		if (run.labels[i] == subject->label && !add_definition(subject, &result->frames[i]))
			return false;
	if (subject->object && !location->is_in_perf_map && result->symbol_size &&
	    result->symbol_size <= PIECE_SIZE_LIMIT) {
		struct piece piece = piece_around(annotator->profile, location);
		piece.is_own = run.labels[run.count - 1] == subject->label;
		if (!array_append(&subject->pieces, piece))
			return false;
	}
	return array_append(&subject->locations, number);
}

static int by_offset(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;
	return COMPARE(a->start.offset, b->start.offset) ?: COMPARE(b->size, a->size) ?: COMPARE(b->is_own, a->is_own);
}

static void drop_repeated_pieces(struct subject *subject)
{
	struct piece *pieces = subject->pieces.items;
	array_sort(pieces, subject->pieces.count, sizeof(*pieces), by_offset);
	size_t kept = 0;
	for (size_t i = 0; i < subject->pieces.count; i++)
		if (!kept || pieces[i].start.offset - pieces[kept - 1].start.offset >= pieces[kept - 1].size)
			pieces[kept++] = pieces[i];
	subject->pieces.count = kept;
}

static bool has_label(struct label_run run, uint32_t label)
{
	for (size_t i = 0; i < run.count; i++)
		if (run.labels[i] == label)
			return true;
	return false;
}

struct symv_error *subjects_of_label(const struct annotator *annotator, uint32_t label, const bool *is_sampled,
				     subject_list *ret)
{
	for (uint32_t i = 0; i < annotator->profile->location_count; i++) {
		if (!is_sampled[i] || !has_label(annotator->labels.of_location[SIDE_NEW][i], label))
			continue;
		const struct symv_location *place = annotator->profile->locations[i].place;
		struct subject *subject = subject_for(ret, label, place ? place->object : NULL);
		if (!subject || !add_location(annotator, subject, i))
			return error_no_memory();
	}
	for (size_t i = 0; i < ret->count; i++)
		drop_repeated_pieces(&ret->items[i]);
	return NULL;
}

struct symbol_search {
	struct annotator *annotator;
	const char *name;
	const struct profile_location *example; /* a named location in the object that is searched */
	subject_list *subjects;
};

static struct symv_error *add_match(void *context, const struct name_match *match)
{
	const struct symbol_search *search = context;
	const struct profile_mapping *mapping = mapping_of(search->annotator->profile, search->example);
	if (strcmp(match->symbol, search->name) != 0 || !match->size || match->size > PIECE_SIZE_LIMIT || !mapping ||
	    match->position - mapping->offset >= mapping->end - mapping->start)
		return NULL;
	struct piece piece = {
		.start = *search->example->place, .size = match->size, .mapping = mapping, .is_own = true
	};
	piece.start.address += match->position - piece.start.offset;
	piece.start.offset = match->position;
	piece.start.flags = 0;
	piece.symbol = search->name;
	for (size_t i = 0; i < search->subjects->count; i++) {
		const struct subject *known = &search->subjects->items[i];
		if (is_same_build(known->object, piece.start.object) &&
		    known->pieces.items[0].start.offset == piece.start.offset)
			return NULL;
	}
	if (!array_append(search->subjects, (struct subject){ .label = INTERN_NONE, .object = piece.start.object }))
		return error_no_memory();
	return array_append(&search->subjects->items[search->subjects->count - 1].pieces, piece) ? NULL
												 : error_no_memory();
}

struct symv_error *subjects_of_symbol(struct annotator *annotator, const char *name, subject_list *ret)
{
	const struct profile *profile = annotator->profile;
	auto_free bool *is_searched = calloc(profile->mapping_count + 1, sizeof(*is_searched));
	if (!is_searched)
		return error_no_memory();
	for (size_t i = 0; i < profile->location_count; i++) {
		const struct profile_location *location = &profile->locations[i];
		if (location->mapping == PROFILE_NO_MAPPING || !location->result->frame_count || !location->place ||
		    !location->place->object || is_searched[location->mapping])
			continue;
		is_searched[location->mapping] = true;
		struct symbol_search search = {
			.annotator = annotator, .name = name, .example = location, .subjects = ret
		};
		TRY(object_find(location->place->object, span_of_string(name), add_match, &search));
	}
	for (size_t number = 0; number < ret->count; number++) {
		struct subject *subject = &ret->items[number];
		const struct symv_batch *batch;
		TRY(annotator_name(annotator, &subject->pieces.items[0].start, 1, &batch));
		const struct symv_result *entry = symv_batch_result(batch, 0);
		if (entry->frame_count && !add_definition(subject, &entry->frames[entry->frame_count - 1]))
			return error_no_memory();
	}
	return NULL;
}

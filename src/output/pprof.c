/* pprof's profile.proto, gzipped. */
#include "base/io/format.h"
#include "output/gzip.h"
#include "output/output.h"
#include "output/protobuf.h"
#include "profile/query/labels.h"

enum profile_field {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING_TABLE = 6,
	PROFILE_DURATION_NANOS = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};

enum {
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES = 2,
	SAMPLE_LABEL = 3,
	LOCATION_LINE = 4,
};

enum pprof_marker {
	PPROF_TRUNCATED,
	PPROF_UNSAMPLED,
};

static const struct symv_frame no_frame;

/* Running out of memory is sticky, in `out`. */
struct pprof {
	const struct profile *profile;
	struct buffer out;
	struct buffer message; /* the one being built, as are the next two */
	struct buffer part;
	struct buffer name;
	struct intern_table strings;
	struct intern_table functions;
	struct namesakes namesakes;
};

static void pprof_release(struct pprof *pprof)
{
	buffer_release(&pprof->out);
	buffer_release(&pprof->message);
	buffer_release(&pprof->part);
	buffer_release(&pprof->name);
	intern_release(&pprof->strings);
	intern_release(&pprof->functions);
	namesakes_release(&pprof->namesakes);
}

/* Protocol buffers allow only valid UTF-8, and pprof prints names to a terminal as they are. */
static uint32_t string_number(struct pprof *pprof, const char *text)
{
	scoped(buffer_release) struct buffer escaped = { 0 };
	format_name(&escaped, text);
	uint32_t number = intern(&pprof->strings, buffer_span(&escaped));
	pprof->out.failed |= number == INTERN_NONE || escaped.failed;
	return number;
}

/* Empties pprof->name. */
static uint32_t built_string_number(struct pprof *pprof)
{
	uint32_t number = string_number(pprof, buffer_string(&pprof->name));
	pprof->out.failed |= pprof->name.failed;
	pprof->name.size = 0;
	return number;
}

static void put_value_type(struct pprof *pprof, enum profile_field field, uint32_t type, const char *unit)
{
	PROTOBUF_NUMBERS(&pprof->message, type, string_number(pprof, unit));
	protobuf_message(&pprof->out, field, &pprof->message);
}

/* Each event has two columns of values, its samples and its period, so that pprof never sums events. */
static void put_sample_types(struct pprof *pprof, const struct reported_events *events)
{
	bool several = events->list.count > 1;
	if (events->list.count == 0)
		put_value_type(pprof, PROFILE_SAMPLE_TYPE, string_number(pprof, "samples"), "count");
	for (size_t i = 0; i < events->list.count; i++) {
		const struct event_side *event = &events->list.items[i].sides[SIDE_NEW];
		bool is_time = event_is_timed(event);
		const char *unit = is_time ? "nanoseconds" : "count";
		buffer_printf(&pprof->name, "%s%ssamples", several ? event->type->name : "", several ? "_" : "");
		put_value_type(pprof, PROFILE_SAMPLE_TYPE, built_string_number(pprof), "count");
		uint32_t type = string_number(
			pprof, is_time && !several && event->type->unit == UNIT_CPU_TIME ? "cpu" : event->type->name);
		put_value_type(pprof, PROFILE_SAMPLE_TYPE, type, unit);
		if (i == 0) {
			put_value_type(pprof, PROFILE_PERIOD_TYPE, type, unit);
			protobuf_number(&pprof->out, PROFILE_PERIOD,
					event->even_period ?: event_total_weight(event) / MAX(event->samples, 1));
			protobuf_number(&pprof->out, PROFILE_DEFAULT_SAMPLE_TYPE, type);
		}
	}
}

/* The locations that stand for no code come after the others. */
static uint64_t marker_number(const struct pprof *pprof, enum pprof_marker marker)
{
	return pprof->profile->location_count + 1 + marker;
}

static void put_tag(struct pprof *pprof, const char *key, const char *value)
{
	uint32_t key_number = string_number(pprof, key);
	PROTOBUF_NUMBERS(&pprof->part, key_number, string_number(pprof, value));
	protobuf_message(&pprof->message, SAMPLE_LABEL, &pprof->part);
}

static struct symv_error *put_samples(struct pprof *pprof, const struct reported_events *events, size_t index)
{
	const struct profile *profile = pprof->profile;
	const struct event_side *event = &events->list.items[index].sides[SIDE_NEW];
	auto_array count_list counts = { 0 };
	TRY(event_merge_by_thread_name(event, &counts));
	for (size_t i = 0; i < counts.count; i++) {
		const struct profile_count *count = &counts.items[i];
		const char *comm = profile->threads[count->thread].comm;
		const struct profile_stack *stack = &profile->stacks[count->stack];
		for (size_t j = 0; j < stack->depth; j++)
			buffer_uleb(&pprof->part, (uint64_t)stack->locations[j] + 1);
		if (stack->truncated)
			buffer_uleb(&pprof->part, marker_number(pprof, PPROF_TRUNCATED));
		if (stack->is_unsampled)
			buffer_uleb(&pprof->part, marker_number(pprof, PPROF_UNSAMPLED));
		protobuf_message(&pprof->message, SAMPLE_LOCATIONS, &pprof->part);
		buffer_fill(&pprof->part, 0, 2 * index);
		buffer_uleb(&pprof->part, count->samples);
		buffer_uleb(&pprof->part, event_weight(event, count));
		buffer_fill(&pprof->part, 0, 2 * (events->list.count - index - 1));
		protobuf_message(&pprof->message, SAMPLE_VALUES, &pprof->part);
		if (comm[0])
			put_tag(pprof, "comm", comm);
		if (event->waiting_period)
			put_tag(pprof, "state", count_state_name(profile, count));
		protobuf_message(&pprof->out, PROFILE_SAMPLE, &pprof->message);
	}
	return NULL;
}

/* Every mapping claims to be fully named. Otherwise pprof would name it from whatever file is at that path now. */
static void put_mapping(struct pprof *pprof, size_t index)
{
	const struct profile_mapping *mapping = &pprof->profile->mappings[index];
	format_hex_bytes(&pprof->name, mapping->build_id);
	uint32_t build_id = built_string_number(pprof);
	PROTOBUF_NUMBERS(&pprof->message, index + 1, mapping->start, mapping->end, mapping->offset,
			 string_number(pprof, mapping->object), build_id, true, true, true, true);
	protobuf_message(&pprof->out, PROFILE_MAPPING, &pprof->message);
}

static bool looks_like_program(const char *object)
{
	return object && object[0] == '/' && !strstr(object_short_name(object), ".so");
}

/* pprof takes the first mapping for the program's. */
static void put_mappings(struct pprof *pprof)
{
	const struct profile *profile = pprof->profile;
	for (int programs = 1; programs >= 0; programs--) {
		for (size_t i = 0; i < profile->mapping_count; i++) {
			if (looks_like_program(profile->mappings[i].object) == programs)
				put_mapping(pprof, i);
		}
	}
}

/* pprof shortens a name that equals its system name, which would make one of all the methods of a Rust trait. */
static void put_line(struct pprof *pprof, uint32_t name, const char *linkage_name, const struct symv_frame *frame)
{
	uint32_t system_name = linkage_name ? string_number(pprof, linkage_name) : name;
	const uint32_t key[] = { name, string_number(pprof, frame->file), frame->function_line, system_name };
	size_t known = pprof->functions.keys.count;
	uint64_t number = intern(&pprof->functions, span_of(key, sizeof(key)));
	pprof->out.failed |= number == INTERN_NONE;
	if (number == known) {
		PROTOBUF_NUMBERS(&pprof->part, number + 1, name, system_name, key[1], frame->function_line);
		protobuf_message(&pprof->out, PROFILE_FUNCTION, &pprof->part);
	}
	PROTOBUF_NUMBERS(&pprof->part, number + 1, frame->line, frame->column);
	protobuf_message(&pprof->message, LOCATION_LINE, &pprof->part);
}

static void put_location(struct pprof *pprof, size_t index)
{
	const struct profile_location *location = &pprof->profile->locations[index];
	const struct symv_result *result = location->result;
	/* The format wants an address inside the call instruction. */
	PROTOBUF_NUMBERS(&pprof->message, index + 1,
			 location->mapping == PROFILE_NO_MAPPING ? 0 : location->mapping + 1,
			 result->address - (location->is_return && result->address));
	for (size_t i = 0; i < MAX(result->frame_count, 1); i++) {
		const struct symv_frame *frame = result->frame_count ? &result->frames[i] : &no_frame;
		if (frame->function) {
			buffer_text(&pprof->name, frame->function);
			namesakes_format(&pprof->namesakes, location, i, &pprof->name);
			if (i + 1 == result->frame_count)
				format_twins(&pprof->name, result);
		} else {
			format_unnamed(&pprof->name, result, UNNAMED_FUNCTION);
		}
		put_line(pprof, built_string_number(pprof),
			 frame->function && result->linkage_frames ? result->linkage_frames[i].function : NULL, frame);
	}
	protobuf_message(&pprof->out, PROFILE_LOCATION, &pprof->message);
}

static void put_marker(struct pprof *pprof, enum pprof_marker marker, const char *name)
{
	PROTOBUF_NUMBERS(&pprof->message, marker_number(pprof, marker));
	put_line(pprof, string_number(pprof, name), NULL, &no_frame);
	protobuf_message(&pprof->out, PROFILE_LOCATION, &pprof->message);
}

struct symv_error *output_pprof(const struct output_request *request, struct writer *writer)
{
	const struct profile *profile = request->result->profiles[SIDE_NEW];
	const struct reported_events *events = &request->result->events;
	scoped(pprof_release) struct pprof pprof = { .profile = profile };
	string_number(&pprof, ""); /* must be number zero */
	put_sample_types(&pprof, events);
	for (size_t i = 0; i < events->list.count; i++)
		TRY(put_samples(&pprof, events, i));
	put_mappings(&pprof);
	TRY(namesakes_find(request->result, &pprof.namesakes));
	for (size_t i = 0; i < profile->location_count; i++)
		put_location(&pprof, i);
	put_marker(&pprof, PPROF_TRUNCATED, LABEL_TRUNCATED_NAME);
	put_marker(&pprof, PPROF_UNSAMPLED, LABEL_UNSAMPLED_NAME);
	for (size_t i = 0; i < pprof.strings.keys.count; i++)
		protobuf_bytes(&pprof.out, PROFILE_STRING_TABLE, pprof.strings.keys.items[i]);
	protobuf_number(&pprof.out, PROFILE_DURATION_NANOS, profile->last_ns - profile->first_ns);
	TRY(buffer_check(&pprof.out));
	return gzip_append(&writer->out, buffer_span(&pprof.out));
}

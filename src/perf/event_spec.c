#include "perf/event_spec.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "base/edit_distance.h"
#include "base/io/file.h"
#include "base/io/text.h"
#include "perf/pmu.h"
#include "perf/tracepoint.h"
#include "proc/mounts.h"

#define MODIFIERS "ukhHGIpP"
#define EVENT_LIMIT 1024
#define NEAR_NAME_COUNT 4
#define NEAR_NAME_SIZE 96
#define MOST_SLIPS 3
#define MOST_PRECISE 3

/* One event, taken apart. */
struct parser {
	struct event_specs *specs;
	struct span text;
	struct span head; /* without the terms and the modifiers */
	struct span terms;
	struct span modifiers;
	bool has_terms;
	size_t first; /* of the specs that it has added */
	struct perf_event_attr common;
	struct symv_error *failure; /* of a visitor */
};

void event_specs_release(struct event_specs *specs)
{
	for (size_t i = 0; i < specs->count; i++)
		free(specs->items[i].cpus.items);
	free(specs->items);
	arena_release(&specs->arena);
	*specs = (struct event_specs){ 0 };
}

static bool are_modifiers(struct span text)
{
	for (size_t i = 0; i < text.size; i++)
		if (!strchr(MODIFIERS, text.data[i]))
			return false;
	return true;
}

static bool has(struct span text, char letter)
{
	return text.size && memchr(text.data, letter, text.size);
}

static void apply_modifiers(struct span modifiers, struct event_spec *spec)
{
	struct perf_event_attr *attr = &spec->attr;
	spec->names_levels = has(modifiers, 'u') || has(modifiers, 'k') || has(modifiers, 'h');
	attr->exclude_user = spec->names_levels && !has(modifiers, 'u');
	attr->exclude_kernel = spec->names_levels && !has(modifiers, 'k');
	attr->exclude_hv = spec->names_levels && !has(modifiers, 'h');
	attr->exclude_guest = !has(modifiers, 'G');
	attr->exclude_host = has(modifiers, 'G') && !has(modifiers, 'H');
	attr->exclude_idle = has(modifiers, 'I');
	unsigned int precision = has(modifiers, 'P') ? MOST_PRECISE : 0;
	for (size_t i = 0; i < modifiers.size; i++)
		precision += modifiers.data[i] == 'p';
	attr->precise_ip = MIN(precision, MOST_PRECISE) & MOST_PRECISE;
	/* :P asks for the most that the machine has. */
	for (; has(modifiers, 'P') && attr->precise_ip; attr->precise_ip--) {
		struct perf_event_attr trial = *attr;
		trial.disabled = trial.exclude_kernel = 1;
		trial.sample_period = UINT32_MAX;
		auto_close int fd = perf_open(&trial, 0, -1, 0);
		if (fd >= 0)
			break;
	}
}

/* Without a PMU, only the terms that every event has can be given. */
static struct symv_error *add_spec(struct parser *parser, struct span name, struct perf_event_attr attr,
				   const struct pmu *pmu)
{
	struct event_specs *specs = parser->specs;
	if (specs->count == EVENT_LIMIT)
		return error_new(SYMV_ERROR_INVALID, "that makes more than %d events", EVENT_LIMIT);
	if (!array_append(specs, (struct event_spec){ .attr = attr }))
		return error_no_memory();
	struct event_spec *spec = &specs->items[specs->count - 1];
	for (struct span rest = parser->terms; rest.size;) {
		struct span term = text_trim(pmu_next_part(&rest, ','));
		if (span_starts_with(term, "name="))
			name = span_after(term, strlen("name="));
		else
			TRY(pmu_apply_term(pmu ?: &(struct pmu){ "it", -1 }, term, &spec->attr));
	}
	if (!name.size)
		return error_new(SYMV_ERROR_INVALID, "name= needs a name");
	apply_modifiers(parser->modifiers, spec);
	spec->name = arena_string(&specs->arena, name);
	if (!spec->name)
		return error_no_memory();
	return pmu ? pmu_list_cpus(pmu, &spec->cpus) : NULL;
}

static bool has_added(const struct parser *parser)
{
	return parser->specs->count > parser->first;
}

/* Counters of the same name on several kinds of core make one event. */
static bool add_for_pmu(struct parser *parser, struct perf_event_attr attr, const struct pmu *pmu)
{
	bool repeats = has_added(parser);
	parser->failure = add_spec(parser, parser->text, attr, pmu);
	if (!parser->failure)
		parser->specs->items[parser->specs->count - 1].repeats_last = repeats;
	return parser->failure != NULL;
}

static bool add_if_named(void *context, const struct pmu *pmu)
{
	struct parser *parser = context;
	return span_is(parser->head, pmu->name) && add_for_pmu(parser, (struct perf_event_attr){ pmu->type }, pmu);
}

static bool add_if_it_has_the_event(void *context, const struct pmu *pmu)
{
	struct parser *parser = context;
	if (!pmu_has_event(pmu, parser->head))
		return false;
	struct perf_event_attr attr = { pmu->type };
	parser->failure = pmu_apply_term(pmu, parser->head, &attr);
	return parser->failure || add_for_pmu(parser, attr, pmu);
}

static bool is_kind_of_core(const struct pmu *pmu)
{
	return faccessat(pmu->folder, "cpus", F_OK, 0) == 0;
}

static bool count_kind_of_core(void *context, const struct pmu *pmu)
{
	*(size_t *)context += is_kind_of_core(pmu);
	return false;
}

static bool add_for_kind_of_core(void *context, const struct pmu *pmu)
{
	struct parser *parser = context;
	struct perf_event_attr attr = parser->common;
	if (attr.type == PERF_TYPE_RAW)
		attr.type = pmu->type;
	else
		attr.config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
	return is_kind_of_core(pmu) && add_for_pmu(parser, attr, pmu);
}

static struct symv_error *add_from_pmus(struct parser *parser, pmu_visitor *add)
{
	pmus_visit(add, parser);
	return take_ptr(parser->failure);
}

static bool parse_raw(struct span name, struct perf_event_attr *ret)
{
	uint64_t config;
	if (!span_starts_with(name, "r") || !text_parse_hex(span_after(name, 1), &config))
		return false;
	*ret = (struct perf_event_attr){ .type = PERF_TYPE_RAW, .config = config };
	return true;
}

static struct symv_error *add_common(struct parser *parser)
{
	size_t kinds = 0;
	if (parser->common.type != PERF_TYPE_SOFTWARE)
		pmus_visit(count_kind_of_core, &kinds);
	return kinds > 1 ? add_from_pmus(parser, add_for_kind_of_core)
			 : add_spec(parser, parser->text, parser->common, NULL);
}

static struct symv_error *add_tracepoint(struct parser *parser, int tracefs, struct span name, struct span shown)
{
	struct tracepoint_format format;
	if (!tracepoint_read(tracefs, name, &format))
		return NULL;
	return add_spec(parser, shown, (struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT, .config = format.id },
			NULL);
}

static struct symv_error *visit_tracepoints(int tracefs, event_name_visitor *visit, void *context)
{
	scoped(buffer_release) struct buffer list = { 0 };
	TRY(file_read(tracefs, "available_events", &list));
	for (struct span rest = buffer_span(&list), line; text_next_line(&rest, &line);) {
		char name[NEAR_NAME_SIZE] = "";
		memcpy(name, line.data, MIN(line.size, sizeof(name) - 1));
		visit(context, name);
	}
	return NULL;
}

struct matching {
	struct parser *parser;
	const char *pattern;
	int tracefs;
};

static void add_if_it_matches(void *context, const char *name)
{
	const struct matching *matching = context;
	struct parser *parser = matching->parser;
	if (!parser->failure && fnmatch(matching->pattern, name, 0) == 0)
		parser->failure = add_tracepoint(parser, matching->tracefs, span_of_string(name), span_of_string(name));
}

static struct symv_error *add_tracepoints(struct parser *parser, int tracefs, const char *pattern)
{
	if (!strpbrk(pattern, "*?["))
		return add_tracepoint(parser, tracefs, parser->head, parser->text);
	struct matching matching = { .parser = parser, .pattern = pattern, .tracefs = tracefs };
	TRY(visit_tracepoints(tracefs, add_if_it_matches, &matching));
	return take_ptr(parser->failure);
}

/* The nearest first. */
struct near_names {
	struct span typed;
	size_t count;
	struct near_name {
		size_t distance;
		char text[NEAR_NAME_SIZE];
	} names[NEAR_NAME_COUNT];
};

static void offer_name(void *context, const char *name)
{
	struct near_names *near = context;
	struct span word = span_of_string(name), typed = near->typed;
	const char *colon = strchr(name, ':');
	size_t distance = edit_distance(typed, word);
	if (colon)
		distance = MIN(distance, edit_distance(typed, span_of_string(colon + 1)));
	if (distance > MIN(MOST_SLIPS, (typed.size + 1) / 3) &&
	    (typed.size < MOST_SLIPS || !memmem(word.data, word.size, typed.data, typed.size)))
		return;
	size_t place = 0;
	for (; place < near->count && near->names[place].distance <= distance; place++)
		if (span_is(word, near->names[place].text))
			return;
	if (place == NEAR_NAME_COUNT || word.size >= NEAR_NAME_SIZE)
		return;
	near->count = MIN(near->count + 1, NEAR_NAME_COUNT);
	memmove(&near->names[place + 1], &near->names[place], (near->count - 1 - place) * sizeof(*near->names));
	near->names[place].distance = distance;
	memcpy(near->names[place].text, name, word.size + 1);
}

static bool offer_pmu(void *context, const struct pmu *pmu)
{
	offer_name(context, pmu->name);
	return false;
}

static bool offer_events_of_pmu(void *context, const struct pmu *pmu)
{
	pmu_visit_events(pmu, offer_name, context);
	return false;
}

static struct symv_error *unknown_event_error(const struct parser *parser, int tracefs)
{
	struct near_names near = { span_head(parser->head, NEAR_NAME_SIZE) };
	event_names_visit(offer_name, &near);
	pmus_visit(offer_events_of_pmu, &near);
	if (parser->has_terms)
		pmus_visit(offer_pmu, &near);
	if (tracefs >= 0)
		symv_error_destroy(visit_tracepoints(tracefs, offer_name, &near));
	scoped(buffer_release) struct buffer advice = { 0 };
	for (size_t i = 0; i < near.count; i++)
		buffer_printf(&advice, "%s%s%s",
			      i == 0               ? "did you mean "
			      : i + 1 < near.count ? ", "
						   : " or ",
			      near.names[i].text, i + 1 < near.count ? "" : "?");
	return error_new(SYMV_ERROR_INVALID, "this machine has no such event; %s",
			 near.count ? buffer_string(&advice)
				    : "`perf list` shows those that it has, and names from the processor's manual need "
				      "the package libpfm4");
}

/* What is left once the names of every machine and of sysfs have been tried. */
static struct symv_error *add_other(struct parser *parser)
{
	const char *name = arena_string(&parser->specs->arena, parser->head);
	if (!name)
		return error_no_memory();
	auto_close int tracefs = live_open_tracefs(true);
	bool reads_tracefs = tracefs >= 0 && faccessat(tracefs, "events", X_OK, 0) == 0;
	if (reads_tracefs && has(parser->head, ':'))
		TRY(add_tracepoints(parser, tracefs, name));
	if (has_added(parser))
		return NULL;
	struct perf_event_attr attr;
	if (event_name_ask_libpfm(name, &attr) && attr.type != PERF_TYPE_TRACEPOINT)
		return add_spec(parser, parser->text, attr, NULL);
	struct span rest = parser->head;
	if (event_name_find(pmu_next_part(&rest, ':'), &attr))
		return error_new(SYMV_ERROR_INVALID, "the modifiers after a colon are the letters " MODIFIERS);
	if (!reads_tracefs && has(parser->head, ':'))
		return error_remedy(error_os(EACCES, "cannot read the tracepoints in /sys/kernel/tracing"),
				    "run as root");
	return unknown_event_error(parser, tracefs);
}

static struct symv_error *take_apart(struct parser *parser)
{
	struct span rest = parser->text;
	parser->has_terms = has(rest, '/');
	parser->head = pmu_next_part(&rest, '/');
	if (parser->has_terms) {
		if (!has(rest, '/'))
			return error_new(SYMV_ERROR_INVALID, "its terms must end with a slash, as in cpu/event=0x3c/");
		parser->terms = pmu_next_part(&rest, '/');
		parser->modifiers = span_after(rest, span_starts_with(rest, ":"));
		if (!are_modifiers(parser->modifiers))
			return error_new(SYMV_ERROR_INVALID,
					 "the modifiers after its terms are the letters " MODIFIERS);
		return NULL;
	}
	const uint8_t *colon = memrchr(parser->head.data, ':', parser->head.size);
	size_t before = colon ? (size_t)(colon - parser->head.data) : 0;
	if (colon && are_modifiers(span_after(parser->head, before + 1))) {
		parser->modifiers = span_after(parser->head, before + 1);
		parser->head = span_head(parser->head, before);
	}
	return NULL;
}

static struct symv_error *add_event(struct event_specs *specs, struct span text)
{
	struct parser parser = { .specs = specs, .text = text, .first = specs->count };
	if (has(text, '{') || has(text, '}'))
		return error_new(SYMV_ERROR_INVALID, "groups are not recorded; list the events without braces");
	if (span_is(text, "off-cpu") || span_is(text, "offcpu-time"))
		return error_new(SYMV_ERROR_INVALID, "waits are recorded with --off-cpu");
	TRY(take_apart(&parser));
	if (parser.has_terms)
		TRY(add_from_pmus(&parser, add_if_named));
	if (!has_added(&parser) &&
	    (event_name_find(parser.head, &parser.common) || parse_raw(parser.head, &parser.common)))
		return add_common(&parser);
	if (!has_added(&parser))
		TRY(add_from_pmus(&parser, add_if_it_has_the_event));
	return has_added(&parser) ? NULL : add_other(&parser);
}

/* A comma between slashes belongs to the event. */
static struct span next_event(struct span *rest)
{
	size_t size = 0;
	for (bool is_in_terms = false; size < rest->size && (is_in_terms || rest->data[size] != ','); size++)
		is_in_terms ^= rest->data[size] == '/';
	struct span event = text_trim(span_head(*rest, size));
	*rest = span_after(*rest, size + 1);
	return event;
}

static const char *repeated_name(const struct event_specs *specs, size_t first)
{
	for (size_t i = first; i < specs->count; i++)
		for (size_t k = 0; k < first; k++)
			if (strcmp(specs->items[i].name, specs->items[k].name) == 0)
				return specs->items[i].name;
	return NULL;
}

struct symv_error *event_specs_add(struct event_specs *specs, const char *list)
{
	struct span rest = span_of_string(list);
	do {
		struct span text = next_event(&rest);
		if (!text.size)
			return error_new(SYMV_ERROR_INVALID, "-e needs the name of an event, such as page-faults");
		size_t first = specs->count;
		struct symv_error *err = add_event(specs, text);
		if (err)
			return error_context(err, "event %.*s", SPAN_ARGS(text));
		const char *repeated = repeated_name(specs, first);
		if (repeated)
			return error_new(SYMV_ERROR_INVALID, "the event %s is named twice", repeated);
	} while (rest.size);
	return NULL;
}

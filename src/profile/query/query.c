#include "profile/query/query.h"

#include <inttypes.h>
#include <regex.h>

#include "base/io/format.h"
#include "profile/query/labels.h"

struct pattern {
	regex_t regex;
	bool is_set;
};

static void pattern_release(struct pattern *pattern)
{
	if (pattern->is_set)
		regfree(&pattern->regex);
}

static struct symv_error *pattern_compile(const char *option, const char *text, struct pattern *ret)
{
	int failure = text ? regcomp(&ret->regex, text, REG_EXTENDED | REG_NOSUB) : 0;
	ret->is_set = text && !failure;
	if (!failure)
		return NULL;
	char cause[128];
	regerror(failure, &ret->regex, cause, sizeof(cause));
	return error_new(SYMV_ERROR_INVALID, "%s '%s': %s; it is a regular expression, so put \\ before ( ) [ ] * + ?",
			 option, text, cause);
}

struct symv_error *query_check(const struct query *query)
{
	scoped(pattern_release) struct pattern focus = { 0 }, ignore = { 0 };
	TRY(pattern_compile("--focus", query->focus, &focus));
	return pattern_compile("--ignore", query->ignore, &ignore);
}

enum match_flags {
	MATCHES_FOCUS = 1 << 0,
	MATCHES_IGNORE = 1 << 1,
};

struct patterns {
	struct pattern focus;
	struct pattern ignore;
};

static void patterns_release(struct patterns *patterns)
{
	pattern_release(&patterns->focus);
	pattern_release(&patterns->ignore);
}

static bool pattern_matches(const struct pattern *pattern, const char *name)
{
	return pattern->is_set && regexec(&pattern->regex, name, 0, NULL, 0) == 0;
}

/* Frames are matched by the labels that `top` gives them, and each label once. */
static struct symv_error *select_stacks(const struct patterns *patterns, struct selection *selection)
{
	const struct profile *profile = selection->whole;
	scoped(labels_release) struct labels labels = { 0 };
	TRY(labels_build(&(struct query_result){ .profiles = { profile } }, 0, &labels));
	auto_free uint8_t *matches = calloc(labels.list.count + 1, sizeof(*matches));
	selection->keeps_stack = calloc(profile->stack_count + 1, sizeof(*selection->keeps_stack));
	if (!matches || !selection->keeps_stack)
		return error_no_memory();
	for (size_t i = 0; i < labels.list.count; i++) {
		const char *name = labels.list.items[i].name;
		matches[i] = (pattern_matches(&patterns->focus, name) ? MATCHES_FOCUS : 0) |
			     (pattern_matches(&patterns->ignore, name) ? MATCHES_IGNORE : 0);
	}
	for (size_t i = 0; i < profile->stack_count; i++) {
		const struct profile_stack *stack = &profile->stacks[i];
		unsigned int found = stack->is_unsampled ? matches[labels.unsampled] : 0;
		for (size_t j = 0; j < stack->depth; j++) {
			struct label_run run = labels.of_location[SIDE_NEW][stack->locations[j]];
			for (size_t k = 0; k < run.count; k++)
				found |= matches[run.labels[k]];
		}
		selection->keeps_stack[i] = found == (patterns->focus.is_set ? MATCHES_FOCUS : 0);
	}
	return NULL;
}

static bool selection_keeps(const struct selection *selection, uint32_t thread, uint32_t stack)
{
	return (!selection->keeps_stack || selection->keeps_stack[stack]) &&
	       !(selection->no_idle && selection->whole->threads[thread].is_idle);
}

struct selected_replay {
	const struct selection *selection;
	profile_sample_visitor *visit;
	void *context;
};

static struct symv_error *visit_if_selected(void *context, const struct profile_sample *sample)
{
	const struct selected_replay *replay = context;
	return selection_keeps(replay->selection, sample->thread, sample->stack)
		       ? replay->visit(replay->context, sample)
		       : NULL;
}

static struct symv_error *replay_selected(const struct profile *profile, profile_sample_visitor *visit, void *context)
{
	struct selected_replay replay = { .selection = container_of(profile, struct selection, profile),
					  .visit = visit,
					  .context = context };
	return replay.selection->whole->replay(replay.selection->whole, visit_if_selected, &replay);
}

static struct symv_error *select_samples(const struct query *query, const struct patterns *patterns,
					 const struct profile *whole, struct selection *ret)
{
	*ret = (struct selection){ .profile = *whole, .whole = whole, .no_idle = query->no_idle };
	if (query->focus || query->ignore)
		TRY(select_stacks(patterns, ret));
	for (size_t i = 0; i < whole->count_count; i++) {
		const struct profile_count *count = &whole->counts[i];
		if (selection_keeps(ret, count->thread, count->stack) && !array_append(&ret->counts, *count))
			return error_no_memory();
	}
	ret->profile.counts = ret->counts.items;
	ret->profile.count_count = ret->counts.count;
	ret->profile.replay = whole->replay ? replay_selected : NULL;
	return NULL;
}

struct symv_error *query_run(const struct query *query, const struct profile *const profiles[SIDE_COUNT],
			     struct notices *notices, struct query_result *ret)
{
	scoped(patterns_release) struct patterns patterns = { 0 };
	TRY(pattern_compile("--focus", query->focus, &patterns.focus));
	TRY(pattern_compile("--ignore", query->ignore, &patterns.ignore));
	ret->query = query;
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		ret->profiles[side] = profiles[side];
		if (!profiles[side] || !profiles[side]->count_count ||
		    !(query->focus || query->ignore || query->no_idle))
			continue;
		TRY(select_samples(query, &patterns, profiles[side], &ret->selections[side]));
		ret->profiles[side] = &ret->selections[side].profile;
	}
	return reported_events_find(ret->profiles, notices, &ret->events);
}

void query_result_release(struct query_result *result)
{
	reported_events_release(&result->events);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		free(result->selections[side].keeps_stack);
		free(result->selections[side].counts.items);
	}
}

static void format_bound(struct buffer *out, const char *option, struct time_bound bound)
{
	enum {
		DECIMALS = 3
	};
	if (!bound.is_set)
		return;
	buffer_printf(out, " %s %s", option, bound.is_relative ? "+" : "");
	format_seconds(out, bound.time_ns, DECIMALS);
}

void query_format_selection(struct buffer *out, const struct query *query)
{
	const struct sample_filter *filter = &query->filter;
	scoped(buffer_release) struct buffer words = { 0 };
	if (filter->pid)
		buffer_printf(&words, " --pid %" PRIu32, filter->pid);
	if (filter->tid)
		buffer_printf(&words, " --tid %" PRIu32, filter->tid);
	const char *const texts[][2] = { { "comm", filter->comm },
					 { "cgroup", filter->cgroup },
					 { "focus", query->focus },
					 { "ignore", query->ignore } };
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		if (texts[i][1])
			buffer_printf(&words, " --%s %s", texts[i][0], texts[i][1]);
	}
	format_bound(&words, "--since", filter->since);
	format_bound(&words, "--until", filter->until);
	if (query->no_idle)
		buffer_text(&words, " --no-idle");
	buffer_append(out, span_after(buffer_span(&words), 1));
	out->failed |= words.failed;
}

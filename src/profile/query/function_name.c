#include "profile/query/function_name.h"

#include "profile/query/stable_name.h"

enum {
	NEAR_NAME_LIMIT = 8
};

/* From the best fit to the worst. */
enum fit {
	FIT_WHOLE,
	FIT_BARE,
	FIT_UNQUALIFIED,
	FIT_NONE
};

void format_bare_name(struct buffer *out, struct span name)
{
	size_t nesting = 0, after_parameters = 0;
	for (size_t i = 0; i < name.size; i++) {
		uint8_t byte = name.data[i];
		if (nesting == 0 && span_ends_with(buffer_span(out), "operator")) {
			size_t size = span_starts_with(span_after(name, i), "()") ? 2 : 0;
			while (i + size < name.size && name.data[i + size] != '(')
				size++;
			buffer_append(out, span_of(name.data + i, size));
			return;
		}
		if (byte == '<' || byte == '(') {
			nesting++;
		} else if (nesting && (byte == '>' || byte == ')')) {
			after_parameters = --nesting == 0 && byte == ')' ? i + 1 : after_parameters;
		} else if (nesting == 0 && byte == ' ') {
			if (i == after_parameters)
				return;
			out->size = 0; /* that was the return type */
		} else if (nesting == 0) {
			buffer_u8(out, byte);
		}
	}
}

static bool ends_with_word(struct span name, const char *wanted)
{
	size_t size = strlen(wanted);
	return size < name.size && span_ends_with(name, wanted) && strchr(":./", name.data[name.size - size - 1]);
}

/* Without what tells it from a namesake or lists its twins: " [reader.c]", " [or scan_left]". */
static struct span without_remarks(struct span name)
{
	const uint8_t *remark = span_ends_with(name, "]") ? memmem(name.data, name.size, " [", 2) : NULL;
	return remark ? span_head(name, (size_t)(remark - name.data)) : name;
}

static struct symv_error *fit_of(const char *name, const char *wanted, enum fit *ret)
{
	*ret = strcmp(name, wanted) == 0 ? FIT_WHOLE : FIT_NONE;
	if (*ret == FIT_WHOLE || !wanted[0])
		return NULL;
	scoped(buffer_release) struct buffer stable = { 0 }, bare = { 0 };
	format_stable_name(&stable, without_remarks(span_of_string(name)));
	format_bare_name(&bare, buffer_span(&stable));
	if (span_is(buffer_span(&stable), wanted) || span_is(buffer_span(&bare), wanted))
		*ret = FIT_BARE;
	else if (ends_with_word(buffer_span(&stable), wanted) || ends_with_word(buffer_span(&bare), wanted))
		*ret = FIT_UNQUALIFIED;
	return buffer_check(&stable) ?: buffer_check(&bare);
}

struct symv_error *labels_refuse_function(const struct labels *labels, const char *wanted)
{
	scoped(buffer_release) struct buffer near = { 0 };
	size_t count = 0;
	for (size_t i = 0; i < labels->list.count; i++) {
		const struct label *label = &labels->list.items[i];
		if (!(label->flags & LABEL_PLACEHOLDER) && strcasestr(label->name, wanted) && count++ < NEAR_NAME_LIMIT)
			buffer_printf(&near, "%s%.100s", count > 1 ? ", " : "", label->name);
	}
	if (count == 0)
		return error_new(SYMV_ERROR_INVALID,
				 "no sample has a function named %s; symvault report lists those that do", wanted);
	return error_new(SYMV_ERROR_INVALID, "no sample has a function named %s; near names are %s%s", wanted,
			 buffer_string(&near), count > NEAR_NAME_LIMIT ? " and more" : "");
}

/* Debug information can have another name than the one that callers use, as with __GI___libc_malloc. */
static bool find_by_symbol(const struct labels *labels, const struct profile *profile, const char *wanted,
			   const bool *among, bool *ret)
{
	bool found = false;
	for (size_t i = 0; i < profile->location_count; i++) {
		const struct symv_result *result = profile->locations[i].result;
		struct label_run run = labels->of_location[SIDE_NEW][i];
		bool fits = result->symbol && strcmp(result->symbol, wanted) == 0;
		if (fits && run.count && (!among || among[run.labels[run.count - 1]]))
			found = ret[run.labels[run.count - 1]] = true;
	}
	return found;
}

struct symv_error *labels_match_function(const struct labels *labels, const struct profile *profile, const char *wanted,
					 const bool *among, bool *ret)
{
	memset(ret, 0, labels->list.count * sizeof(*ret));
	enum fit best = find_by_symbol(labels, profile, wanted, among, ret) ? FIT_WHOLE : FIT_NONE;
	for (size_t i = 0; i < labels->list.count; i++) {
		enum fit fit = FIT_NONE;
		if (!(labels->list.items[i].flags & LABEL_PLACEHOLDER) && (!among || among[i]))
			TRY(fit_of(labels->list.items[i].name, wanted, &fit));
		if (fit < best)
			memset(ret, 0, i * sizeof(*ret));
		best = MIN(best, fit);
		ret[i] |= fit == best && fit != FIT_NONE;
	}
	return NULL;
}

struct symv_error *labels_find_function(const struct labels *labels, const struct profile *profile, const char *wanted,
					bool *ret)
{
	TRY(labels_match_function(labels, profile, wanted, NULL, ret));
	return memchr(ret, true, labels->list.count) ? NULL : labels_refuse_function(labels, wanted);
}

#include "profile/query/event_name.h"

static struct span without_modifiers(const char *name)
{
	const char *slash = strchr(name, '/');
	struct span plain = slash ? span_of(slash + 1, strcspn(slash + 1, "/,")) : span_of(name, strcspn(name, ":"));
	/* With raw terms, as in cpu/event=0x3c,umask=1/, every term is part of the event. */
	if (slash && (plain.size == 0 || memchr(plain.data, '=', plain.size)))
		plain = span_of(name, (size_t)(strrchr(name, '/') - name) + 1);
	return span_is(plain, "cpu-cycles") ? span_of_string("cycles") : plain;
}

struct span event_plain_name(const struct sample_type *type)
{
	return type->flags & SAMPLE_TYPE_TRACEPOINT ? span_of_string(type->name) : without_modifiers(type->name);
}

static bool follows_colon(const char *name, const char *part)
{
	const char *colon = strchr(name, ':');
	return colon && strcmp(colon + 1, part) == 0;
}

/* "cpu_core/cycles/" is "cpu_core/cycles/P", and not the other kind of CPU's. */
static bool adds_only_modifiers(const char *name, const char *wanted)
{
	return span_starts_with(span_of_string(name), wanted) &&
	       (name[strlen(wanted)] == ':' ||
		(span_ends_with(span_of_string(wanted), "/") && !strchr(name + strlen(wanted), '/')));
}

bool event_is_called(const struct sample_type *type, const char *wanted)
{
	if (strcmp(wanted, type->name) == 0 || adds_only_modifiers(type->name, wanted))
		return true;
	if (strcmp(wanted, EVENT_NAME_WALL) == 0)
		return type->unit != UNIT_EVENTS;
	if (strcmp(wanted, EVENT_NAME_OFF_CPU) == 0)
		return type->unit == UNIT_WAIT_TIME;
	if (type->flags & SAMPLE_TYPE_TRACEPOINT)
		return follows_colon(type->name, wanted) || follows_colon(wanted, type->name);
	return !strpbrk(wanted, ":/") && span_equal(event_plain_name(type), without_modifiers(wanted));
}

static bool measures_cpu_time(const struct sample_type *type)
{
	return type->unit == UNIT_CPU_TIME || span_is(event_plain_name(type), "cycles");
}

int event_likeness(const struct sample_type *a, const struct sample_type *b)
{
	return (strcmp(a->name, b->name) == 0) + span_equal(event_plain_name(a), event_plain_name(b)) +
	       ((measures_cpu_time(a) && measures_cpu_time(b)) ||
		(a->unit == UNIT_WAIT_TIME && b->unit == UNIT_WAIT_TIME));
}

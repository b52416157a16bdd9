#include "perf/pmu.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "base/io/text.h"
#include "kernel/live/files.h"

#define TEXT_SIZE 4096 /* of a file in sysfs */

struct span pmu_next_part(struct span *rest, char separator)
{
	const uint8_t *end = rest->size ? memchr(rest->data, separator, rest->size) : NULL;
	struct span part = span_head(*rest, end ? (size_t)(end - rest->data) : rest->size);
	*rest = span_after(*rest, part.size + 1);
	return part;
}

/* The others describe an event, as cycles.scale does. */
static int has_plain_name(const struct dirent *entry)
{
	return !strchr(entry->d_name, '.');
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static bool visit_pmu(int devices, const char *name, pmu_visitor *visit, void *context)
{
	auto_close int folder = openat(devices, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	char room[32];
	uint64_t type;
	return text_parse_decimal(text_trim(live_read_short_file(folder, "type", room, sizeof(room))), &type) &&
	       visit(context, &(struct pmu){ .name = name, .folder = folder, .type = (uint32_t)type });
}

bool pmus_visit(pmu_visitor *visit, void *context)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/bus/event_source/devices", secure_getenv("SYSFS_PATH") ?: "/sys");
	auto_close int devices = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	auto_free struct dirent **entries = NULL;
	int count = scandirat(devices, ".", &entries, is_visible, alphasort);
	bool has_ended = false;
	for (int i = 0; i < count; i++) {
		has_ended = has_ended || visit_pmu(devices, entries[i]->d_name, visit, context);
		free(entries[i]);
	}
	return has_ended;
}

struct symv_error *pmu_list_cpus(const struct pmu *pmu, struct cpu_list *ret)
{
	char list[TEXT_SIZE] = "";
	live_read_short_file(pmu->folder, "cpus", list, sizeof(list) - 1);
	return text_trim(span_of_string(list)).size ? perf_parse_cpus(list, pmu->name, ret) : NULL;
}

static struct span read_entry(const struct pmu *pmu, const char *folder, struct span name, char room[TEXT_SIZE])
{
	if (!name.size || name.size > NAME_MAX || memchr(name.data, '/', name.size))
		return (struct span){ 0 };
	char path[2 * NAME_MAX];
	snprintf(path, sizeof(path), "%s/%.*s", folder, SPAN_ARGS(name));
	return text_trim(live_read_short_file(pmu->folder, path, room, TEXT_SIZE));
}

bool pmu_has_event(const struct pmu *pmu, struct span name)
{
	char room[TEXT_SIZE];
	return read_entry(pmu, "events", name, room).size != 0;
}

static void visit_entries(const struct pmu *pmu, const char *folder, event_name_visitor *visit, void *context)
{
	auto_free struct dirent **entries = NULL;
	int count = scandirat(pmu->folder, folder, &entries, has_plain_name, alphasort);
	for (int i = 0; i < count; i++) {
		visit(context, entries[i]->d_name);
		free(entries[i]);
	}
}

void pmu_visit_events(const struct pmu *pmu, event_name_visitor *visit, void *context)
{
	visit_entries(pmu, "events", visit, context);
}

static __u64 *config_named(struct perf_event_attr *attr, struct span name)
{
	if (span_is(name, "config"))
		return &attr->config;
	if (span_is(name, "config1"))
		return &attr->config1;
	return span_is(name, "config2") ? &attr->config2 : NULL;
}

/* A format such as "config:0-7,32-35" says which bits take the value, from its lowest on. */
static struct symv_error *set_field(struct span name, struct span format, uint64_t value, struct perf_event_attr *attr)
{
	__u64 *config = config_named(attr, pmu_next_part(&format, ':'));
	unsigned int width = 0;
	while (format.size) {
		struct span range = pmu_next_part(&format, ',');
		struct span start = pmu_next_part(&range, '-');
		uint64_t first, last;
		if (!config || !text_parse_decimal(start, &first) ||
		    !text_parse_decimal(range.size ? range : start, &last) || last >= 64)
			return error_new(SYMV_ERROR_UNSUPPORTED, "the format of %.*s is not understood",
					 SPAN_ARGS(name));
		for (uint64_t bit = first; bit <= last; bit++, width++, value >>= 1)
			*config = (*config & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
	}
	return value ? error_new(SYMV_ERROR_INVALID, "%.*s has only %u bits", SPAN_ARGS(name), width) : NULL;
}

static void append_name(void *context, const char *name)
{
	buffer_printf(context, "%s, ", name);
}

static struct symv_error *unknown_term_error(const struct pmu *pmu, struct span name)
{
	scoped(buffer_release) struct buffer fields = { 0 };
	visit_entries(pmu, "format", append_name, &fields);
	return error_new(SYMV_ERROR_INVALID,
			 "%s has no term or event '%.*s'; its terms are %sconfig, period, freq and name", pmu->name,
			 SPAN_ARGS(name), buffer_string(&fields));
}

static struct symv_error *apply_field(const struct pmu *pmu, struct span term, struct perf_event_attr *attr)
{
	bool has_value = term.size && memchr(term.data, '=', term.size);
	struct span name = text_trim(pmu_next_part(&term, '='));
	term = text_trim(term);
	uint64_t value = 1;
	if (span_is(term, "?")) /* an event leaves it to the user */
		return NULL;
	if (has_value && !(span_starts_with(term, "0x") ? text_parse_hex : text_parse_decimal)(term, &value))
		return error_new(SYMV_ERROR_INVALID, "%.*s takes a number, such as 60 or 0x3c", SPAN_ARGS(name));
	char room[TEXT_SIZE];
	struct span format = read_entry(pmu, "format", name, room);
	if (format.size)
		return set_field(name, format, value, attr);
	__u64 *config = config_named(attr, name);
	if (config) {
		*config = value;
	} else if (span_is(name, "period") || span_is(name, "freq")) {
		attr->freq = span_is(name, "freq");
		attr->sample_period = value;
	} else {
		return unknown_term_error(pmu, name);
	}
	return NULL;
}

struct symv_error *pmu_apply_term(const struct pmu *pmu, struct span term, struct perf_event_attr *attr)
{
	char room[TEXT_SIZE];
	struct span terms = read_entry(pmu, "events", term, room);
	if (!terms.size)
		return apply_field(pmu, term, attr);
	while (terms.size)
		TRY(apply_field(pmu, pmu_next_part(&terms, ','), attr));
	return NULL;
}

#include "input/perf/features.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "input/machine.h"
#include "perf/event_names.h"

static struct span take_string(struct cursor *c)
{
	return span_before_nul(cursor_take(c, cursor_u32(c)));
}

static struct span string_feature(const struct perf_file *file, enum perf_feature feature)
{
	struct cursor c = perf_file_feature(file, feature);
	return take_string(&c);
}

/* Leaves `*ret` alone for an empty text. False without memory. */
static bool keep_string(struct input *input, const char *prefix, struct span text, const char **ret)
{
	if (text.size)
		*ret = arena_printf(&input->arena, "%s%.*s", prefix, SPAN_ARGS(span_head(text, 4096)));
	return !text.size || *ret;
}

uint32_t perf_online_cpu_count(const struct perf_file *file)
{
	struct cursor c = perf_file_feature(file, FEATURE_CPU_COUNTS);
	cursor_skip(&c, sizeof(uint32_t));
	return cursor_u32(&c);
}

bool perf_had_option(const struct perf_file *file, const char *prefix)
{
	struct cursor c = perf_file_feature(file, FEATURE_COMMAND_LINE);
	for (uint32_t count = cursor_u32(&c); count && !cursor_failed(&c); count--) {
		struct span word = take_string(&c);
		if (span_is(word, "--"))
			break;
		if (span_starts_with(word, prefix))
			return true;
	}
	return false;
}

bool perf_is_of_cgroups(const struct perf_file *file)
{
	struct cursor c = perf_file_feature(file, FEATURE_COMMAND_LINE);
	for (uint32_t count = cursor_u32(&c); count && !cursor_failed(&c); count--) {
		struct span word = take_string(&c);
		if (span_is(word, "--"))
			break;
		bool is_letters = span_starts_with(word, "-") && !span_starts_with(word, "--");
		if (span_starts_with(word, "--cgroup") || (is_letters && memchr(word.data, 'G', word.size)))
			return true;
	}
	return false;
}

static bool describe_command(const struct perf_file *file, struct input *input)
{
	scoped(buffer_release) struct buffer words = { 0 };
	struct cursor c = perf_file_feature(file, FEATURE_COMMAND_LINE);
	for (uint32_t count = cursor_u32(&c); count && !cursor_failed(&c); count--) {
		buffer_text(&words, words.size ? " " : "");
		buffer_append(&words, take_string(&c));
	}
	return !words.failed && keep_string(input, "", buffer_span(&words), &input->recording.command);
}

static enum clock_kind clock_of(const struct perf_attr *attr)
{
	static const enum clock_kind kinds[] = {
		[CLOCK_REALTIME] = CLOCK_KIND_REALTIME,
		[CLOCK_MONOTONIC] = CLOCK_KIND_MONOTONIC,
		[CLOCK_MONOTONIC_RAW] = CLOCK_KIND_MONOTONIC_RAW,
		[CLOCK_BOOTTIME] = CLOCK_KIND_BOOTTIME,
		[CLOCK_TAI] = CLOCK_KIND_TAI,
	};
	if (!(attr->flags & ATTR_USE_CLOCK_ID))
		return CLOCK_KIND_PERF;
	return attr->clock_id < ARRAY_SIZE(kinds) ? kinds[attr->clock_id] : CLOCK_KIND_UNKNOWN;
}

/* The feature lists the events in the header's order. */
static bool read_event_names(struct perf_file *file, struct input *input)
{
	struct cursor c = perf_file_feature(file, FEATURE_EVENT_NAMES);
	uint32_t count = cursor_u32(&c);
	uint32_t attr_size = cursor_u32(&c);
	for (size_t i = 0; i < count && i < file->attrs.count && !cursor_failed(&c); i++) {
		cursor_skip(&c, attr_size);
		uint64_t id_count = cursor_u32(&c);
		struct span name = take_string(&c);
		struct cursor ids = cursor_split(&c, id_count * sizeof(uint64_t));
		struct perf_attr *attr = perf_file_attr_by_id(file, cursor_u64(&ids)) ?: &file->attrs.items[i];
		if (!attr->name && !keep_string(input, "", name, &attr->name))
			return false;
	}
	return true;
}

/* For a file that has lost its names. NULL without memory. */
static const char *make_up_name(const struct perf_attr *attr, const struct trace_formats *formats, struct arena *arena)
{
	const char *name = event_name_of(attr->type, attr->config);
	if (name)
		return name;
	const struct trace_format *format = trace_format_by_id(formats, attr->config);
	if (attr->type == PERF_TYPE_TRACEPOINT && format)
		return arena_printf(arena, "%s:%s", format->system, format->name);
	return arena_printf(arena, "type-%" PRIu32 "-config-0x%" PRIx64, attr->type, attr->config);
}

static uint32_t type_flags_of(const struct perf_attr *attr)
{
	uint64_t fields = attr->layout.sample_type;
	if (attr->is_off_cpu)
		return (fields & PERF_SAMPLE_TIME ? SAMPLE_TYPE_HAS_TIME : 0U) | SAMPLE_TYPE_HAS_CALL_CHAIN;
	return (fields & PERF_SAMPLE_TIME ? SAMPLE_TYPE_HAS_TIME : 0U) |
	       (fields & PERF_SAMPLE_CPU ? SAMPLE_TYPE_HAS_CPU : 0U) |
	       (fields & PERF_SAMPLE_CALLCHAIN ? SAMPLE_TYPE_HAS_CALL_CHAIN : 0U) |
	       (attr->type == PERF_TYPE_TRACEPOINT ? SAMPLE_TYPE_TRACEPOINT : 0U);
}

static enum sample_unit unit_of(const struct perf_attr *attr)
{
	bool is_clock = attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
	return is_clock ? UNIT_CPU_TIME : attr->is_off_cpu ? UNIT_WAIT_TIME : UNIT_EVENTS;
}

static bool describe_types(struct perf_file *file, const struct trace_formats *formats, struct input *input)
{
	struct sample_type *types = arena_array(&input->arena, file->attrs.count, sizeof(*types));
	if (!types || !read_event_names(file, input))
		return false;
	for (size_t i = 0; i < file->attrs.count; i++) {
		struct perf_attr *attr = &file->attrs.items[i];
		attr->is_off_cpu = attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_BPF_OUTPUT &&
				   attr->name && span_starts_with(span_of_string(attr->name), "offcpu-time");
		types[i] = (struct sample_type){ attr->name ?: make_up_name(attr, formats, &input->arena),
						 type_flags_of(attr), unit_of(attr) };
		if (!types[i].name)
			return false;
		input->recording.has_copied_stacks |= (attr->layout.sample_type & PERF_SAMPLE_STACK_USER) != 0;
	}
	input->recording.sample_types = types;
	input->recording.sample_type_count = file->attrs.count;
	return true;
}

struct symv_error *perf_describe_recording(struct perf_file *file, const struct trace_formats *formats,
					   struct input *input)
{
	struct recording *recording = &input->recording;
	struct cursor cpu_counts = perf_file_feature(file, FEATURE_CPU_COUNTS);
	recording->cpu_count = cursor_u32(&cpu_counts);
	recording->elf_machine = machine_from_uname(string_feature(file, FEATURE_ARCH));
	recording->clock = clock_of(file->attrs.items);
	bool kept = keep_string(input, "", string_feature(file, FEATURE_HOSTNAME), &recording->hostname) &&
		    keep_string(input, "", string_feature(file, FEATURE_RELEASE), &recording->kernel_release) &&
		    keep_string(input, "perf ", string_feature(file, FEATURE_VERSION), &recording->writer) &&
		    describe_command(file, input) && describe_types(file, formats, input);
	return kept ? NULL : error_no_memory();
}

bool perf_module_name_of(struct span path, struct perf_module_name *ret)
{
	struct span name;
	if (span_starts_with(path, "[") && span_ends_with(path, "]") && !span_starts_with(path, "[kernel.")) {
		name = span_of(path.data + 1, path.size - 2);
	} else {
		const uint8_t *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
		name = span_after(path, slash ? (size_t)(slash - path.data) + 1 : 0);
		const uint8_t *suffix = name.size ? memmem(name.data, name.size, ".ko", strlen(".ko")) : NULL;
		if (!suffix)
			return false;
		name.size = (size_t)(suffix - name.data);
	}
	snprintf(ret->text, sizeof(ret->text), "[%.*s]", SPAN_ARGS(span_head(name, sizeof(ret->text) - sizeof("[]"))));
	for (char *dash = ret->text; (dash = strchr(dash, '-'));)
		*dash = '_';
	return true;
}

static bool add_build_id(struct perf_build_ids *table, struct span name, struct span id)
{
	uint32_t number = intern(&table->names, name);
	if (number == INTERN_NONE)
		return false;
	if (number == table->ids.count)
		return array_append(&table->ids, id);
	if (!span_equal(table->ids.items[number], id))
		table->ids.items[number].size = 0;
	return true;
}

static bool read_build_id(struct perf_build_ids *table, uint16_t misc, struct cursor *body)
{
	enum {
		ID_SIZE = 20,
		FIELD_SIZE = 24,
		MISC_HAS_ID_SIZE = 1 << 15
	};
	cursor_skip(body, sizeof(uint32_t)); /* the pid */
	struct span field = cursor_take(body, FIELD_SIZE);
	if (cursor_failed(body))
		return true;
	struct span id = span_head(field, misc & MISC_HAS_ID_SIZE ? MIN(field.data[ID_SIZE], ID_SIZE) : ID_SIZE);
	struct span name = span_before_nul(cursor_rest(body));
	uint16_t mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	if (span_equal(id, span_of((const uint8_t[ID_SIZE]){ 0 }, id.size)))
		return true;
	if (mode != PERF_RECORD_MISC_KERNEL)
		return mode != PERF_RECORD_MISC_USER || add_build_id(table, name, id);
	struct perf_module_name module;
	if (perf_module_name_of(name, &module))
		return add_build_id(table, span_of_string(module.text), id);
	/* perf names the kernel after its vmlinux if it found one. */
	if (span_starts_with(name, PERF_KERNEL_NAME) || (!table->kernel.size && span_starts_with(name, "/")))
		table->kernel = id;
	return true;
}

struct symv_error *perf_build_ids_read(const struct perf_file *file, struct perf_build_ids *ret)
{
	struct span rest =
		file->build_id_records.size ? buffer_span(&file->build_id_records) : file->features[FEATURE_BUILD_ID];
	for (struct perf_header header; perf_header_decode(rest, file->big_endian, &header) && header.size <= rest.size;
	     rest = span_after(rest, header.size)) {
		struct cursor body = cursor_over_endian(span_after(span_head(rest, header.size), PERF_HEADER_SIZE),
							file->big_endian);
		if (!read_build_id(ret, header.misc, &body))
			return error_no_memory();
	}
	return NULL;
}

void perf_build_ids_release(struct perf_build_ids *table)
{
	intern_release(&table->names);
	free(table->ids.items);
}

struct span perf_build_id_of(const struct perf_build_ids *table, struct span name)
{
	uint32_t number = intern_find(&table->names, name);
	return number == INTERN_NONE ? span_of(NULL, 0) : table->ids.items[number];
}

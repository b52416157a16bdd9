#include "addr2line/markup.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/containers/search.h"
#include "base/containers/sort.h"
#include "base/io/format.h"
#include "base/io/text.h"
#include "line_reader.h"

enum {
	FIELD_LIMIT = 8,
	QUOTED_LIMIT = 80,
	/* Linux allows a process 65,530 by default. */
	MAPPING_LIMIT = 1 << 16,
};

/* "{{{tag:field:field}}}" */
struct element {
	struct span before; /* the text since the last element */
	struct span body;   /* between the braces */
	struct span tag;
	struct span fields[FIELD_LIMIT]; /* empty past the last */
};

struct module {
	uint64_t id;
	const char *name;
	const char *file; /* "BUILDID:..." */
};

struct mapping {
	uint64_t start;
	uint64_t size;
	uint64_t address; /* of its start, in the module */
	uint32_t module;  /* an index */
	char mode[sizeof("rwx")];
};

struct markup {
	struct session *session;
	struct buffer *out;
	bool keeps_colors;
	struct span ending; /* of the line at hand */

	struct intern_table module_ids;
	ARRAY(struct module) modules;   /* numbered like the IDs */
	ARRAY(struct mapping) mappings; /* by start */
	/* A module and the mappings that follow it make one line of output, which is still open if this is set. */
	bool is_listing;
	uint32_t listed_module;
	ARRAY(struct mapping) listed;
};

static void markup_release(struct markup *self)
{
	intern_release(&self->module_ids);
	free(self->modules.items);
	free(self->mappings.items);
	free(self->listed.items);
}

/* If there is no more, `line` stays as it is. */
static bool next_element(struct span *line, struct element *ret)
{
	const uint8_t *open = line->size ? memmem(line->data, line->size, "{{{", 3) : NULL;
	struct span rest = open ? span_after(*line, (size_t)(open - line->data) + 3) : (struct span){ 0 };
	const uint8_t *close = rest.size ? memmem(rest.data, rest.size, "}}}", 3) : NULL;
	if (!close)
		return false;
	*ret = (struct element){ .before = span_head(*line, (size_t)(open - line->data)),
				 .body = span_head(rest, (size_t)(close - rest.data)) };
	*line = span_after(rest, ret->body.size + 3);
	rest = ret->body;
	for (size_t i = 0; i <= FIELD_LIMIT && rest.size; i++) {
		const uint8_t *colon = memchr(rest.data, ':', rest.size);
		struct span field = colon ? span_head(rest, (size_t)(colon - rest.data)) : rest;
		*(i ? &ret->fields[i - 1] : &ret->tag) = field;
		rest = span_after(rest, field.size + 1);
	}
	return true;
}

static bool parse_number(struct span text, uint64_t *ret)
{
	return span_starts_with(text, "0x") ? text_parse_hex(text, ret) : text_parse_decimal(text, ret);
}

static void complain(const struct element *element, const char *cause)
{
	cli_say("{{{%.*s}}}: %s", SPAN_ARGS(span_head(element->body, QUOTED_LIMIT)), cause);
}

/* The format allows only the codes for plain, bold and the eight colours. */
static size_t color_code_size(struct span text)
{
	if (span_starts_with(text, "\x1b[0m") || span_starts_with(text, "\x1b[1m"))
		return 4;
	bool is_color =
		text.size >= 5 && span_starts_with(text, "\x1b[3") && text.data[3] >= '0' && text.data[3] <= '7';
	return is_color && text.data[4] == 'm' ? 5 : 0;
}

static void put_text(struct markup *self, struct span text)
{
	while (text.size) {
		size_t skipped = text.data[0] == '\x1b' && !self->keeps_colors ? color_code_size(text) : 0;
		if (!skipped)
			buffer_u8(self->out, text.data[0]);
		text = span_after(text, MAX(skipped, 1));
	}
}

static void put_ending(struct markup *self)
{
	buffer_append(self->out, self->ending.size ? self->ending : span_of_string("\n"));
}

static int compare_mappings(const void *left, const void *right)
{
	return COMPARE(((const struct mapping *)left)->start, ((const struct mapping *)right)->start);
}

static void end_listing(struct markup *self)
{
	if (!self->is_listing)
		return;
	array_sort(self->listed.items, self->listed.count, sizeof(*self->listed.items), compare_mappings);
	for (size_t i = 0; i < self->listed.count; i++) {
		const struct mapping *mapping = &self->listed.items[i];
		buffer_printf(self->out, "%c[0x%" PRIx64 "-0x%" PRIx64 "](%s)", i ? ',' : ' ', mapping->start,
			      mapping->start + mapping->size - 1, mapping->mode);
	}
	buffer_text(self->out, "]]]");
	put_ending(self);
	self->is_listing = false;
	self->listed.count = 0;
}

static void start_listing(struct markup *self, struct span before, uint32_t index)
{
	end_listing(self);
	put_text(self, before);
	buffer_printf(self->out, "[[[ELF module #0x%" PRIx64 " \"", self->modules.items[index].id);
	format_name(self->out, self->modules.items[index].name);
	buffer_text(self->out, "\"; ");
	self->is_listing = true;
	self->listed_module = index;
}

static void reset(struct markup *self, struct span before)
{
	if (self->modules.count == 0)
		return;
	end_listing(self);
	put_text(self, before);
	buffer_text(self->out, "[[[reset]]]");
	put_ending(self);
	intern_release(&self->module_ids);
	self->modules.count = self->mappings.count = 0;
}

/* ID:NAME:elf:BUILDID */
static struct symv_error *add_module(struct markup *self, struct span before, const struct element *element)
{
	struct module module;
	const struct span *fields = element->fields;
	if (!parse_number(fields[0], &module.id) || !span_is(fields[2], "elf") || !fields[3].size) {
		complain(element, "it is not ID:NAME:elf:BUILDID");
		return NULL;
	}
	uint32_t index = intern(&self->module_ids, span_of(&module.id, sizeof(module.id)));
	if (index < self->modules.count) {
		/* The reset between two processes was lost, so the earlier one's mappings cannot be trusted. */
		complain(element, "a module has this ID already, so all earlier modules are forgotten");
		reset(self, (struct span){ 0 });
		index = intern(&self->module_ids, span_of(&module.id, sizeof(module.id)));
	}
	module.name = arena_string(&self->module_ids.arena, fields[1]);
	module.file = arena_printf(&self->module_ids.arena, "BUILDID:%.*s", SPAN_ARGS(fields[3]));
	if (index == INTERN_NONE || !module.name || !module.file || !array_append(&self->modules, module))
		return error_no_memory();
	start_listing(self, before, index);
	buffer_text(self->out, "BuildID=");
	format_text(self->out, fields[3]);
	return NULL;
}

/* How many mappings start at or below the address. */
static size_t mappings_up_to(const struct markup *self, uint64_t address)
{
	return partition_point(i, 0, self->mappings.count, self->mappings.items[i].start <= address);
}

/* START:SIZE:load:ID:MODE:ADDRESS. Gives what is wrong, or NULL. */
static const char *parse_mapping(const struct markup *self, const struct span *fields, struct mapping *ret)
{
	uint64_t id;
	if (!parse_number(fields[0], &ret->start) || !parse_number(fields[1], &ret->size) ||
	    !span_is(fields[2], "load") || !parse_number(fields[3], &id) || !parse_number(fields[5], &ret->address) ||
	    ret->start + ret->size <= ret->start)
		return "it is not START:SIZE:load:ID:MODE:ADDRESS";
	for (size_t i = 0, length = 0; i < fields[4].size && length < sizeof(ret->mode) - 1; i++)
		if (strchr("rwx", fields[4].data[i] | 0x20))
			ret->mode[length++] = (char)(fields[4].data[i] | 0x20);
	ret->module = intern_find(&self->module_ids, span_of(&id, sizeof(id)));
	if (ret->module == INTERN_NONE)
		return "no module has this ID";
	size_t below = mappings_up_to(self, ret->start + ret->size - 1);
	if (below && self->mappings.items[below - 1].start + self->mappings.items[below - 1].size > ret->start)
		return "it overlaps another mapping";
	return self->mappings.count == MAPPING_LIMIT ? "there are too many mappings" : NULL;
}

static struct symv_error *add_mapping(struct markup *self, struct span before, const struct element *element)
{
	struct mapping mapping = { 0 };
	const char *fault = parse_mapping(self, element->fields, &mapping);
	if (fault) {
		complain(element, fault);
		return NULL;
	}
	if (!self->is_listing || self->listed_module != mapping.module) {
		start_listing(self, before, mapping.module);
		buffer_text(self->out, "adds");
	}
	size_t at = mappings_up_to(self, mapping.start);
	if (!array_append(&self->mappings, mapping) || !array_append(&self->listed, mapping))
		return error_no_memory();
	struct mapping *place = self->mappings.items + at;
	memmove(place + 1, place, (self->mappings.count - 1 - at) * sizeof(*place));
	*place = mapping;
	return NULL;
}

/* An address, and what it is. */
struct place {
	uint64_t address;
	const struct module *module;
	uint64_t offset;
	const struct symv_result *result; /* NULL if the address is in no file that was found */
};

static struct symv_error *look_up(struct markup *self, const struct element *element, struct place *place)
{
	size_t below = mappings_up_to(self, place->address);
	const struct mapping *mapping = below ? &self->mappings.items[below - 1] : NULL;
	if (!mapping || place->address - mapping->start >= mapping->size) {
		complain(element, "no mapping has this address");
		return NULL;
	}
	place->module = &self->modules.items[mapping->module];
	place->offset = place->address - mapping->start + mapping->address;
	struct request request = { 0 };
	TRY(session_open(self->session, span_of_string(place->module->file), &request));
	if (!request.file)
		return NULL;
	struct symv_location location;
	symv_locate(request.file, &(struct symv_query){ .address = place->offset }, 1, &location);
	TRY(symv_symbolize(self->session->batch, &location, 1));
	place->result = symv_batch_result(self->session->batch, 0);
	return NULL;
}

/* Inlined functions come first, as #3.1 and #3.2, and then the real one, as #3. */
static void put_backtrace_frame(struct markup *self, uint64_t number, const struct place *place)
{
	size_t count = MAX(place->result->frame_count, 1);
	for (size_t i = 0; i < count; i++) {
		char label[24];
		snprintf(label, sizeof(label), "#%" PRIu64, number);
		if (i + 1 < count)
			buffer_printf(self->out, "%6s.%-2zu 0x%016" PRIx64 " ", label, i + 1, place->address);
		else
			buffer_printf(self->out, "%6s    0x%016" PRIx64 " ", label, place->address);
		if (place->result->frame_count) {
			struct symv_frame frame = session_frame(place->result, i);
			format_name(self->out, frame.function ?: "??");
			buffer_u8(self->out, ' ');
			format_name(self->out, frame.file ?: "??");
			buffer_printf(self->out, ":%u:%u ", frame.line, frame.column);
		}
		buffer_u8(self->out, '(');
		format_name(self->out, place->module->name);
		buffer_printf(self->out, "+0x%" PRIx64 ")", place->offset);
		if (i + 1 < count)
			put_ending(self);
	}
}

/* bt:NUMBER:ADDRESS[:ra|pc], pc:ADDRESS[:ra|pc] and data:ADDRESS. Only bt has return addresses unless it says so. */
static struct symv_error *put_address(struct markup *self, const struct element *element)
{
	bool is_frame = span_is(element->tag, "bt");
	const struct span *fields = element->fields + is_frame;
	struct place place = { 0 };
	uint64_t number = 0;
	if (parse_number(fields[0], &place.address) && (!is_frame || parse_number(element->fields[0], &number)) &&
	    (!fields[1].size || span_is(fields[1], "ra") || span_is(fields[1], "pc"))) {
		place.address -= fields[1].size ? span_is(fields[1], "ra") : is_frame;
		TRY(look_up(self, element, &place));
	} else {
		complain(element, "a field is missing, or is not a number, ra or pc");
	}
	if (place.result && is_frame) {
		put_backtrace_frame(self, number, &place);
	} else if (place.result && place.result->frame_count) {
		format_name(self->out, place.result->frames[place.result->frame_count - 1].function ?: "??");
		if (span_is(element->tag, "data"))
			return NULL;
		struct symv_frame frame = session_frame(place.result, 0);
		buffer_u8(self->out, '[');
		format_name(self->out, frame.file ?: "??");
		buffer_printf(self->out, ":%u]", frame.line);
	} else {
		buffer_printf(self->out, "[[[%.*s]]]", SPAN_ARGS(element->body));
	}
	return NULL;
}

static struct symv_error *put_symbol(struct markup *self, struct span name)
{
	auto_free char *mangled = strndup(name.size ? (const char *)name.data : "", name.size), *readable = NULL;
	if (!mangled)
		return error_no_memory();
	TRY(symv_demangle(mangled, &readable));
	format_name(self->out, readable);
	return NULL;
}

static struct symv_error *filter_line(struct markup *self, struct span line)
{
	struct element element;
	/* Such an element stands for its whole line. */
	for (struct span rest = line; next_element(&rest, &element);) {
		struct span before = span_head(line, (size_t)(element.before.data - line.data) + element.before.size);
		if (span_is(element.tag, "module"))
			return add_module(self, before, &element);
		if (span_is(element.tag, "mmap"))
			return add_mapping(self, before, &element);
		if (span_is(element.tag, "reset")) {
			reset(self, before);
			return NULL;
		}
	}
	end_listing(self);
	while (next_element(&line, &element)) {
		put_text(self, element.before);
		if (span_is(element.tag, "symbol"))
			TRY(put_symbol(self, element.fields[0]));
		else if (span_is(element.tag, "bt") || span_is(element.tag, "pc") || span_is(element.tag, "data"))
			TRY(put_address(self, &element));
		else
			put_text(self, span_of(element.body.data - 3, element.body.size + 6));
	}
	put_text(self, line);
	buffer_append(self->out, self->ending);
	return NULL;
}

struct symv_error *markup_filter(struct session *session, bool keeps_colors)
{
	scoped(markup_release) struct markup self = { .session = session,
						      .out = &session->writer->out,
						      .keeps_colors = keeps_colors };
	scoped(line_reader_release) struct line_reader reader = { .fd = STDIN_FILENO, .name = "standard input" };
	for (bool ended = false; !ended;) {
		struct span lines;
		TRY(line_reader_next(&reader, &lines));
		ended = lines.size == 0;
		for (struct span rest = lines, line; text_next_line(&lines, &line); rest = lines) {
			self.ending = span_after(span_head(rest, rest.size - lines.size), line.size);
			TRY(filter_line(&self, line));
			TRY(writer_pace(session->writer));
		}
		self.ending = (struct span){ 0 };
		if (ended)
			end_listing(&self);
		TRY(writer_flush(session->writer));
	}
	return NULL;
}

#include "kernel/format/layout.h"

#include "kernel/format/aliases.h"
#include "kernel/format/kallsyms.h"
#include "kernel/format/modules.h"

/* One owner's lines. They are copied only if another's come between them. */
struct gathered_lines {
	struct span run;
	struct buffer copy;
};

struct parser {
	struct kernel_layout *layout;
	struct gathered_lines core;
	ARRAY(struct gathered_lines) modules;
	uint64_t lowest_code, highest_code; /* in the core */
	uint64_t last_in_core;
	uint64_t address_bits;
};

static void gather(struct gathered_lines *lines, struct span text)
{
	if (likely(lines->run.size && lines->run.data + lines->run.size == text.data)) {
		lines->run.size += text.size;
		return;
	}
	if (lines->run.size)
		buffer_append(&lines->copy, lines->run);
	lines->run = text;
}

static struct symv_error *gathered_blob(struct gathered_lines *lines, struct blob *whole, struct blob **ret)
{
	if (lines->run.size == 0)
		return NULL;
	if (lines->copy.size == 0 && !lines->copy.failed)
		return blob_slice(whole, lines->run, ret);
	buffer_append(&lines->copy, lines->run);
	return blob_from_buffer(&lines->copy, ret);
}

uint64_t *kernel_landmark(struct kernel_landmarks *landmarks, struct span name)
{
	if (name.size < 2 || name.data[0] != '_' || name.data[1] == '_')
		return NULL;
	return span_is(name, "_text")                   ? &landmarks->text
	       : span_is(name, "_stext")                ? &landmarks->stext
	       : span_is(name, "_etext")                ? &landmarks->etext
	       : span_is(name, "_einittext")            ? &landmarks->einittext
	       : span_is(name, "_edata")                ? &landmarks->edata
	       : span_is(name, "_end")                  ? &landmarks->end
	       : span_is(name, ENTRY_TRAMPOLINE_SYMBOL) ? &landmarks->entry_trampoline
							: NULL;
}

static struct symv_error *add_core_line(struct parser *parser, const struct kallsyms_line *line)
{
	struct kernel_layout *layout = parser->layout;
	gather(&parser->core, line->text);
	layout->core_unsorted |= line->address < parser->last_in_core;
	parser->last_in_core = line->address;
	if (line->address == 0)
		return NULL;
	if (unlikely(is_entry_trampoline_alias(line->name)))
		return array_append(&layout->trampolines, line->address) ? NULL : error_no_memory();
	uint64_t *landmark = kernel_landmark(&layout->landmarks, line->name);
	if (landmark == &layout->landmarks.stext && *landmark && *landmark != line->address)
		return error_new(SYMV_ERROR_INVALID, "it lists _stext at two addresses, so it joins the tables of two "
						     "boots; give only one");
	if (landmark)
		*landmark = line->address;
	if (kallsyms_type_is_code(line->type)) {
		parser->lowest_code = MIN(parser->lowest_code, line->address);
		parser->highest_code = MAX(parser->highest_code, line->address);
	}
	return NULL;
}

static struct symv_error *add_module_line(struct parser *parser, const struct kallsyms_line *line)
{
	struct kernel_layout *layout = parser->layout;
	uint32_t number = intern(&layout->module_names, line->owner);
	if (number == INTERN_NONE)
		return error_no_memory();
	if (number == layout->modules.count) {
		struct kernel_module module = { .name = intern_string(&layout->module_names, number) };
		if (!array_append(&layout->modules, module) ||
		    !array_append(&parser->modules, (struct gathered_lines){ 0 }))
			return error_no_memory();
	}
	gather(&parser->modules.items[number], line->text);
	return NULL;
}

static struct symv_error *add_generated_line(struct kernel_layout *layout, const struct kallsyms_line *line)
{
	struct generated_code code = {
		.name = arena_string(&layout->arena, line->name),
		.owner = arena_string(&layout->arena, line->owner),
		.start = line->address,
	};
	return code.name && code.owner && array_append(&layout->generated, code) ? NULL : error_no_memory();
}

static struct symv_error *read_lines(struct parser *parser, struct span text)
{
	struct kallsyms_reader reader = { .rest = text };
	for (struct kallsyms_line line; kallsyms_next(&reader, &line);) {
		parser->address_bits |= line.address;
		parser->layout->digits = line.digits;
		parser->layout->cut |= line.name.size == 0;
		if (line.owner.size == 0)
			TRY(add_core_line(parser, &line));
		else if (kallsyms_owner_is_generated(line.owner))
			TRY(add_generated_line(parser->layout, &line));
		else
			TRY(add_module_line(parser, &line));
	}
	return NULL;
}

void kernel_layout_place_core(struct kernel_layout *layout)
{
	const struct kernel_landmarks *marks = &layout->landmarks;
	layout->anchor = marks->text ? "_text" : marks->stext ? "_stext" : NULL;
	layout->core_base = marks->text ?: marks->stext;
	uint64_t end = MAX(marks->end, MAX(marks->etext, marks->einittext));
	layout->core_size = layout->anchor && end > layout->core_base ? end - layout->core_base : 0;
}

/* In part of a table the lowest and highest functions stand in for the landmarks. The highest has no known end. */
static void place_core(const struct parser *parser)
{
	struct kernel_layout *layout = parser->layout;
	kernel_layout_place_core(layout);
	if ((layout->anchor && layout->landmarks.etext) || parser->highest_code == 0)
		return;
	if (!layout->anchor)
		layout->core_base = parser->lowest_code;
	if (parser->highest_code >= layout->core_base)
		layout->core_size = parser->highest_code - layout->core_base + 1;
}

static struct symv_error *place_modules(struct parser *parser, struct blob *kallsyms, struct span modules)
{
	struct kernel_layout *layout = parser->layout;
	for (struct module_line line; modules_next(&modules, &line);) {
		struct kernel_module *module = kernel_layout_module(layout, line.name);
		if (module) {
			module->base = line.base;
			module->total_size = line.size;
		}
	}
	for (size_t i = 0; i < parser->modules.count; i++) {
		TRY(gathered_blob(&parser->modules.items[i], kallsyms, &layout->modules.items[i].lines));
		TRY(kernel_module_place(&layout->modules.items[i]));
	}
	return NULL;
}

static int compare_generated(const void *left, const void *right)
{
	const struct generated_code *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : strcmp(a->name, b->name);
}

/* Generated code runs to the next piece if that is at most a page away, and otherwise to the end of its page. */
void kernel_layout_place_generated(struct kernel_layout *layout)
{
	struct generated_code *items = layout->generated.items;
	array_sort(items, layout->generated.count, sizeof(*items), compare_generated);
	uint64_t next = 0;
	for (size_t i = layout->generated.count; i-- > 0 && items[i].start;) {
		if (i + 1 < layout->generated.count && items[i + 1].start > items[i].start)
			next = items[i + 1].start;
		bool adjoins = next && next - items[i].start <= KERNEL_PAGE_SIZE;
		if (items[i].size == 0)
			items[i].size = (adjoins ? next : kernel_page_end(items[i].start)) - items[i].start;
	}
}

static struct symv_error *no_symbols(struct span text)
{
	static const char notice[] = "The real System.map is in";
	if (text.size && memmem(text.data, text.size, notice, strlen(notice)))
		return error_new(SYMV_ERROR_INVALID,
				 "this is only Debian's one-line notice, not a symbol table; the real "
				 "System.map is in the kernel's -dbg package, under /usr/lib/debug/boot");
	return error_new(SYMV_ERROR_INVALID, "%s; give a copy of /proc/kallsyms, made with cat, or a System.map",
			 text.size ? "no line has the form ADDRESS TYPE NAME" : "the file is empty");
}

static void parser_release(struct parser *parser)
{
	buffer_release(&parser->core.copy);
	for (size_t i = 0; i < parser->modules.count; i++)
		buffer_release(&parser->modules.items[i].copy);
	free(parser->modules.items);
}

struct symv_error *kernel_layout_parse(struct blob *kallsyms, struct span modules, struct kernel_layout *ret)
{
	*ret = (struct kernel_layout){ 0 };
	scoped(parser_release) struct parser parser = { .layout = ret, .lowest_code = UINT64_MAX };
	TRY(read_lines(&parser, blob_bytes(kallsyms)));
	bool only_notice = parser.address_bits == UINT64_MAX && parser.lowest_code == UINT64_MAX && ret->cut;
	if (ret->digits == 0 || only_notice)
		return no_symbols(blob_bytes(kallsyms));
	ret->restricted = parser.address_bits == 0;
	TRY(gathered_blob(&parser.core, kallsyms, &ret->core_lines));
	place_core(&parser);
	kernel_layout_place_generated(ret);
	return place_modules(&parser, kallsyms, modules);
}

void kernel_layout_release(struct kernel_layout *layout)
{
	blob_unref(layout->core_lines);
	for (size_t i = 0; i < layout->modules.count; i++) {
		blob_unref(layout->modules.items[i].lines);
		blob_unref(layout->modules.items[i].sections);
	}
	free(layout->modules.items);
	free(layout->generated.items);
	free(layout->trampolines.items);
	intern_release(&layout->module_names);
	arena_release(&layout->arena);
	*layout = (struct kernel_layout){ 0 };
}

struct kernel_module *kernel_layout_module(const struct kernel_layout *layout, struct span name)
{
	uint32_t number = intern_find(&layout->module_names, name);
	return number == INTERN_NONE ? NULL : &layout->modules.items[number];
}

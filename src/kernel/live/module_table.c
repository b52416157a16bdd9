#include "kernel/live/module_table.h"

#include "base/containers/intern.h"
#include "base/io/text.h"

/* Bounds the memory for a module that is never read whole. */
#define PIECE_LIMIT 256

void module_table_release(struct module_table *table)
{
	buffer_release(&table->lines);
	for (size_t i = 0; i < table->pieces.count; i++)
		blob_unref(table->pieces.items[i].text);
	free(table->pieces.items);
	*table = (struct module_table){ 0 };
}

static struct span last_line(struct span text)
{
	const uint8_t *newline = memrchr(text.data, '\n', text.size - 1);
	return newline ? span_after(text, (size_t)(newline + 1 - text.data)) : text;
}

/* Appends what a piece adds to the lines, if it has their last line and agrees on all that they share. */
static bool extend(struct module_table *table, const struct table_piece *piece)
{
	struct span lines = buffer_span(&table->lines);
	struct span text = blob_bytes(piece->text);
	if (lines.size == 0 || !piece->quiet)
		return false;
	struct span joint = last_line(lines);
	const uint8_t *found = memmem(text.data, text.size, joint.data, joint.size);
	size_t shared = found ? (size_t)(found - text.data) + joint.size : 0;
	if (!found || shared > lines.size ||
	    !span_equal(span_head(text, shared), span_after(lines, lines.size - shared)))
		return false;
	buffer_append(&table->lines, span_after(text, shared));
	table->whole = piece->ends;
	return table->whole || shared < text.size;
}

static struct symv_error *add_run(struct module_table *table, const struct module_run *run)
{
	if (table->base != run->module->line.base || table->size != run->module->line.size) {
		module_table_release(table);
		table->base = run->module->line.base;
		table->size = run->module->line.size;
	}
	if (run->starts && (run->ends || run->text.size > table->lines.size)) {
		table->lines.size = 0;
		buffer_append(&table->lines, run->text);
		table->whole = run->ends;
	} else if (!run->starts) {
		if (table->pieces.count == PIECE_LIMIT)
			blob_unref(table->pieces.items[--table->pieces.count].text);
		auto_blob struct blob *text = NULL;
		TRY(blob_copy(run->text, &text));
		if (!array_append(&table->pieces, (struct table_piece){ text, run->quiet, run->ends }))
			return error_no_memory();
		text = NULL;
	}
	for (size_t i = 0; !table->whole && !table->lines.failed && i < table->pieces.count;)
		i = extend(table, &table->pieces.items[i]) ? 0 : i + 1;
	return buffer_check(&table->lines);
}

struct symv_error *module_table_add_pass(struct module_table *table, struct span name, uint64_t instance,
					 const struct kallsyms_pass *pass)
{
	for (size_t i = 0; !table->whole && i < pass->runs.count; i++) {
		const struct module_run *run = &pass->runs.items[i];
		if (run->module->instance == instance && span_equal(run->module->line.name, name))
			TRY(add_run(table, run));
	}
	return NULL;
}

static struct symv_error *append_new_lines(struct span text, struct intern_table *seen, struct buffer *out)
{
	for (struct span line; text_next_line(&text, &line);) {
		size_t known = seen->keys.count;
		if (intern(seen, line) == INTERN_NONE)
			return error_no_memory();
		if (seen->keys.count > known) {
			buffer_append(out, line);
			buffer_u8(out, '\n');
		}
	}
	return NULL;
}

struct symv_error *module_table_append_known(const struct module_table *table, struct buffer *out)
{
	scoped(intern_release) struct intern_table seen = { 0 };
	TRY(append_new_lines(buffer_span(&table->lines), &seen, out));
	for (size_t i = 0; i < table->pieces.count; i++)
		TRY(append_new_lines(blob_bytes(table->pieces.items[i].text), &seen, out));
	return NULL;
}

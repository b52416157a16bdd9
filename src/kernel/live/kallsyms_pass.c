#include "kernel/live/kallsyms_pass.h"

#include "kernel/format/kallsyms.h"

/* Consecutive lines of one owner. */
struct block {
	struct span owner;
	struct span text;
	bool only_exported_code;
};

static bool next_block(struct kallsyms_reader *reader, struct block *ret)
{
	struct kallsyms_line line;
	if (!kallsyms_next(reader, &line))
		return false;
	*ret = (struct block){ line.owner, line.text, line.type == 'T' };
	for (struct kallsyms_reader ahead = *reader; kallsyms_next(&ahead, &line) && span_equal(line.owner, ret->owner);
	     *reader = ahead) {
		ret->text.size = (size_t)(line.text.data + line.text.size - ret->text.data);
		ret->only_exported_code &= line.type == 'T';
	}
	return true;
}

static struct symv_error *add_generated_lines(struct kallsyms_pass *pass, struct span text)
{
	struct kallsyms_reader reader = { .rest = text };
	for (struct kallsyms_line line; kallsyms_next(&reader, &line);)
		if (!array_append(&pass->generated_lines, line.text))
			return error_no_memory();
	return NULL;
}

static struct symv_error *divide_stretch(struct kallsyms_pass *pass, size_t start, const struct stretch *stretch)
{
	struct span all = blob_bytes(pass->text);
	struct kallsyms_reader reader = { .rest = span_after(span_head(all, stretch->end), MAX(start, pass->tail)) };
	const struct module_list *list = &pass->lists.items[stretch->list];
	bool is_last = stretch == &pass->stretches.items[pass->stretches.count - 1];
	bool quiet = stretch->quiet;
	bool starts = start < pass->tail;
	const struct listed_module *next_in_order = starts ? list->modules.items : NULL;

	for (struct block block; next_block(&reader, &block); starts = true) {
		const struct listed_module *module = module_list_find(list, block.owner);
		/* ftrace's init functions carry their module's tag too, but come after all modules, and are all 'T'. */
		bool is_table = module && (!block.only_exported_code || (next_in_order && module >= next_in_order));
		next_in_order = is_table ? module + 1 : NULL;
		if (is_table) {
			bool ends = reader.rest.size > 0 || is_last;
			struct module_run run = { module, block.text, quiet, quiet && starts, quiet && ends };
			if (!array_append(&pass->runs, run))
				return error_no_memory();
		} else if (kallsyms_owner_is_generated(block.owner) || (module && quiet && start < pass->tail)) {
			TRY(add_generated_lines(pass, block.text));
		}
	}
	return NULL;
}

bool kallsyms_pass_is_quiet(const struct kallsyms_pass *pass)
{
	const struct stretch *last = &pass->stretches.items[pass->stretches.count - 1];
	return last->quiet && (pass->stretches.count == 1 || last[-1].end < pass->tail);
}

struct symv_error *kallsyms_pass_core(const struct kallsyms_pass *pass, struct blob **ret)
{
	return blob_slice(pass->text, span_head(blob_bytes(pass->text), pass->tail), ret);
}

/* A module without lines in a quiet pass has none. */
static struct symv_error *add_empty_runs(struct kallsyms_pass *pass)
{
	const struct module_list *list = kallsyms_pass_last_list(pass);
	size_t found = pass->runs.count;
	for (size_t i = 0, next = 0; i < list->modules.count; i++) {
		const struct listed_module *module = &list->modules.items[i];
		if (next < found && pass->runs.items[next].module == module)
			next++;
		else if (!array_append(&pass->runs, (struct module_run){ module, { 0 }, true, true, true }))
			return error_no_memory();
	}
	return NULL;
}

struct symv_error *kallsyms_pass_divide(struct kallsyms_pass *pass)
{
	size_t start = 0;
	for (size_t i = 0; i < pass->stretches.count; i++) {
		TRY(divide_stretch(pass, start, &pass->stretches.items[i]));
		start = pass->stretches.items[i].end;
	}
	return kallsyms_pass_is_quiet(pass) ? add_empty_runs(pass) : NULL;
}

void kallsyms_pass_release(struct kallsyms_pass *pass)
{
	blob_unref(pass->text);
	for (size_t i = 0; i < pass->lists.count; i++)
		module_list_release(&pass->lists.items[i]);
	free(pass->lists.items);
	free(pass->stretches.items);
	free(pass->runs.items);
	free(pass->generated_lines.items);
	*pass = (struct kallsyms_pass){ 0 };
}

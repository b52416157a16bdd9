#include "kernel/live/generated_lines.h"

const char *loose_list_owner(enum loose_list list)
{
	return list == LOOSE_BPF       ? KALLSYMS_OWNER_BPF
	       : list == LOOSE_KPROBES ? "__builtin__kprobes"
				       : "__builtin__ftrace";
}

static enum loose_list list_of(struct span owner)
{
	if (span_is(owner, loose_list_owner(LOOSE_BPF)))
		return LOOSE_BPF;
	return span_is(owner, loose_list_owner(LOOSE_KPROBES)) ? LOOSE_KPROBES : LOOSE_FTRACE;
}

static struct symv_error *add_line(struct loose_lines *loose, struct span text)
{
	uint32_t number = intern(&loose->texts, text);
	if (number == INTERN_NONE || !array_append(&loose->order, number))
		return error_no_memory();
	if (number == loose->lines.count) {
		struct loose_line added = { 0 };
		kallsyms_next(&(struct kallsyms_reader){ .rest = loose->texts.keys.items[number] }, &added.line);
		added.list = list_of(added.line.owner);
		if (!array_append(&loose->lines, added))
			return error_no_memory();
	}
	struct loose_line *line = &loose->lines.items[number];
	line->copies = line->last_pass == loose->passes ? line->copies + 1 : 1;
	line->last_pass = loose->passes;
	/* ftrace lists the first of a module's init functions twice, race or not. */
	if (line->copies > 1 && line->line.address && kallsyms_owner_is_generated(line->line.owner))
		loose->repeats[line->list] = true;
	return NULL;
}

struct witness {
	const uint32_t *order;
	size_t count;
	unsigned int pass;
	fate_oracle *fate;
	const void *context;
};

static bool missed_nothing(const struct loose_lines *loose, const struct witness *witness, enum loose_list list)
{
	for (size_t i = 0; i < witness->count; i++) {
		const struct loose_line *line = &loose->lines.items[witness->order[i]];
		if (line->list != list)
			continue;
		enum code_fate fate = witness->fate(witness->context, &line->line);
		/* BPF's list is oldest first, so what follows is younger than the first pass too. */
		if (fate == FATE_CAME && list == LOOSE_BPF)
			return true;
		if (fate != FATE_STAYED && !(fate == FATE_UNKNOWN && line->last_pass > witness->pass))
			return false;
	}
	return true;
}

static void judge(struct loose_lines *loose, const struct witness *witness, const bool *repeats)
{
	for (enum loose_list list = 0; list < LOOSE_LIST_COUNT; list++)
		if (!loose->whole_pass[list] && !repeats[list] && missed_nothing(loose, witness, list))
			loose->whole_pass[list] = witness->pass;
}

struct symv_error *loose_lines_add_pass(struct loose_lines *loose, const struct kallsyms_pass *pass, fate_oracle *fate,
					const void *context)
{
	auto_free uint32_t *earlier_order = loose->order.items;
	struct witness earlier = { earlier_order, loose->order.count, loose->passes, fate, context };
	bool earlier_repeats[LOOSE_LIST_COUNT];
	memcpy(earlier_repeats, loose->repeats, sizeof(earlier_repeats));
	memset(loose->repeats, 0, sizeof(loose->repeats));
	memset(&loose->order, 0, sizeof(loose->order));

	loose->passes++;
	for (size_t i = 0; i < pass->loose_lines.count; i++)
		TRY(add_line(loose, pass->loose_lines.items[i]));
	judge(loose, &(struct witness){ loose->order.items, loose->order.count, loose->passes, fate, context },
	      loose->repeats);
	judge(loose, &earlier, earlier_repeats);
	return NULL;
}

bool loose_lines_are_whole(const struct loose_lines *loose)
{
	return loose->whole_pass[LOOSE_FTRACE] && loose->whole_pass[LOOSE_BPF] && loose->whole_pass[LOOSE_KPROBES];
}

unsigned int loose_line_copies(const struct loose_lines *loose, const struct loose_line *line)
{
	if (line->last_pass < loose->whole_pass[line->list])
		return 0;
	return line->line.address ? 1 : line->copies;
}

void loose_lines_release(struct loose_lines *loose)
{
	intern_release(&loose->texts);
	free(loose->lines.items);
	free(loose->order.items);
	*loose = (struct loose_lines){ 0 };
}

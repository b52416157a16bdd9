#include "kernel/live/generated_lines.h"

const char *generated_list_owner(enum generated_list list)
{
	return list == GENERATED_BPF       ? KALLSYMS_OWNER_BPF
	       : list == GENERATED_KPROBES ? "__builtin__kprobes"
					   : "__builtin__ftrace";
}

static enum generated_list list_of(struct span owner)
{
	if (span_is(owner, generated_list_owner(GENERATED_BPF)))
		return GENERATED_BPF;
	return span_is(owner, generated_list_owner(GENERATED_KPROBES)) ? GENERATED_KPROBES : GENERATED_FTRACE;
}

static struct symv_error *add_line(struct generated_lines *generated, struct span text)
{
	uint32_t number = intern(&generated->texts, text);
	if (number == INTERN_NONE || !array_append(&generated->order, number))
		return error_no_memory();
	if (number == generated->lines.count) {
		struct generated_line added = { 0 };
		kallsyms_next(&(struct kallsyms_reader){ .rest = generated->texts.keys.items[number] }, &added.line);
		added.list = list_of(added.line.owner);
		if (!array_append(&generated->lines, added))
			return error_no_memory();
	}
	struct generated_line *line = &generated->lines.items[number];
	line->copies = line->last_pass == generated->passes ? line->copies + 1 : 1;
	line->last_pass = generated->passes;
	/* ftrace lists the first of a module's init functions twice, race or not. */
	if (line->copies > 1 && line->line.address && kallsyms_owner_is_generated(line->line.owner))
		generated->repeats[line->list] = true;
	return NULL;
}

struct pass_evidence {
	const uint32_t *order;
	size_t count;
	unsigned int pass;
	change_lookup *history_of;
	const void *context;
};

static bool missed_nothing(const struct generated_lines *generated, const struct pass_evidence *evidence,
			   enum generated_list list)
{
	for (size_t i = 0; i < evidence->count; i++) {
		const struct generated_line *line = &generated->lines.items[evidence->order[i]];
		if (line->list != list)
			continue;
		enum code_history history = evidence->history_of(evidence->context, &line->line);
		/* BPF's list is oldest first, so what follows is younger than the first pass too. */
		if (history == CODE_HISTORY_CAME && list == GENERATED_BPF)
			return true;
		if (history != CODE_HISTORY_STAYED &&
		    !(history == CODE_HISTORY_UNKNOWN && line->last_pass > evidence->pass))
			return false;
	}
	return true;
}

static void judge(struct generated_lines *generated, const struct pass_evidence *evidence, const bool *repeats)
{
	for (enum generated_list list = 0; list < GENERATED_LIST_COUNT; list++)
		if (!generated->whole_pass[list] && !repeats[list] && missed_nothing(generated, evidence, list))
			generated->whole_pass[list] = evidence->pass;
}

struct symv_error *generated_lines_add_pass(struct generated_lines *generated, const struct kallsyms_pass *pass,
					    change_lookup *history_of, const void *context)
{
	auto_free uint32_t *earlier_order = generated->order.items;
	struct pass_evidence earlier = { earlier_order, generated->order.count, generated->passes, history_of,
					 context };
	bool earlier_repeats[GENERATED_LIST_COUNT];
	memcpy(earlier_repeats, generated->repeats, sizeof(earlier_repeats));
	memset(generated->repeats, 0, sizeof(generated->repeats));
	memset(&generated->order, 0, sizeof(generated->order));

	generated->passes++;
	for (size_t i = 0; i < pass->generated_lines.count; i++)
		TRY(add_line(generated, pass->generated_lines.items[i]));
	judge(generated,
	      &(struct pass_evidence){ generated->order.items, generated->order.count, generated->passes, history_of,
				       context },
	      generated->repeats);
	judge(generated, &earlier, earlier_repeats);
	return NULL;
}

bool generated_lines_are_whole(const struct generated_lines *generated)
{
	return generated->whole_pass[GENERATED_FTRACE] && generated->whole_pass[GENERATED_BPF] &&
	       generated->whole_pass[GENERATED_KPROBES];
}

unsigned int generated_line_copies(const struct generated_lines *generated, const struct generated_line *line)
{
	if (line->last_pass < generated->whole_pass[line->list])
		return 0;
	return line->line.address ? 1 : line->copies;
}

void generated_lines_release(struct generated_lines *generated)
{
	intern_release(&generated->texts);
	free(generated->lines.items);
	free(generated->order.items);
	*generated = (struct generated_lines){ 0 };
}

#include "commands/record_summary.h"

#include <inttypes.h>

#include "base/io/format.h"
#include "cli.h"

#define NAMED_EVENT_LIMIT 2

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

static void print_totals(const struct recorder_summary *summary)
{
	const struct capture_tally *tally = summary->tally;
	scoped(buffer_release) struct buffer line = { 0 };
	buffer_printf(&line, "wrote %s (", summary->destination);
	format_size(&line, summary->size);
	buffer_text(&line, "): ");
	if (summary->type_count)
		buffer_printf(&line, "%" PRIu64 " ", tally->samples);
	if (summary->type_count > NAMED_EVENT_LIMIT)
		buffer_printf(&line, "sample%s of %zu events, ", plural(tally->samples), summary->type_count);
	for (size_t i = 0; i < summary->type_count && summary->type_count <= NAMED_EVENT_LIMIT; i++) {
		if (i + 1 < summary->type_count)
			buffer_printf(&line, "%s and ", summary->types[i].name);
		else
			buffer_printf(&line, "%s sample%s, ", summary->types[i].name, plural(tally->samples));
	}
	buffer_printf(&line, "%" PRIu64 " file%s", tally->files, plural(tally->files));
	if (summary->duration_ns) {
		buffer_text(&line, ", ");
		format_seconds(&line, summary->duration_ns, 2);
		buffer_text(&line, " s");
	}
	cli_say("%s", buffer_string(&line));
}

static void print_short_stacks(const struct capture_tally *tally)
{
	/* A stack that an exec was replacing has no remedy, and nothing is missing from it. */
	static const char *const causes[TRUNCATION_COUNT] = {
		[TRUNCATION_DEPTH_LIMIT] = "at the limit on depth",
		[TRUNCATION_STACK_BYTES] = "where the copied bytes end; raise BYTES in --call-graph dwarf,BYTES",
		[TRUNCATION_NO_FRAME_POINTERS] = "in code without frame pointers; use --call-graph dwarf",
		[TRUNCATION_NO_TABLES] = "in code without unwind tables",
		[TRUNCATION_NO_FILE] = "in code whose file was not at hand",
		[TRUNCATION_CORRUPT] = "at a damaged stack or table",
		[TRUNCATION_FELL_BEHIND] = "since unwinding fell behind; lower -F, or use --call-graph fp",
	};
	for (size_t i = 0; i < TRUNCATION_COUNT; i++)
		if (tally->truncated[i] && causes[i])
			cli_say("%" PRIu64 " stack%s truncated %s", tally->truncated[i], plural(tally->truncated[i]),
				causes[i]);
}

void print_recording_summary(const struct recorder_summary *summary)
{
	const struct capture_tally *tally = summary->tally;
	print_totals(summary);
	for (size_t i = 0; i < tally->notes.count; i++)
		cli_say("%s", tally->notes.items[i]);
	for (size_t i = 0; i < tally->missed.count; i++)
		cli_say("missed %s", tally->missed.items[i]);
	if (tally->missed_count > tally->missed.count)
		cli_say("missed %" PRIu64 " more; `symvault check` lists them",
			tally->missed_count - tally->missed.count);
	if (tally->gaps)
		cli_say("events were lost %" PRIu64
			" time%s; what they could have changed has no name until it was read again",
			tally->gaps, plural(tally->gaps));
	if (tally->lost_samples)
		cli_say("%" PRIu64 " sample%s lost; lower -F or raise -c, or write to a faster place",
			tally->lost_samples, plural(tally->lost_samples));
	print_short_stacks(tally);
}

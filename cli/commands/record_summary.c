#include "commands/record_summary.h"

#include <inttypes.h>

#include "base/io/format.h"
#include "cli.h"
#include "model/truncation.h"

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
	for (enum truncation why = 0; why < TRUNCATION_COUNT; why++) {
		struct truncation_advice advice = truncation_advice(why);
		/* Nothing is missing from a stack that an exec was replacing, and a capture's files cannot be added
		 * later. */
		const char *remedy = why == TRUNCATION_NO_FILE ? NULL : advice.remedy;
		if (tally->truncated[why] && why != TRUNCATION_EXEC && why != TRUNCATION_UNKNOWN)
			cli_say("%" PRIu64 " stack%s truncated %s%s%s", tally->truncated[why],
				plural(tally->truncated[why]), advice.cause, remedy ? "; " : "", remedy ?: "");
	}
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

/* The lines of a log. */
#include "base/io/text.h"
#include "harness.h"
#include "log/dialects/dialects.h"

void fuzz_one(struct span input)
{
	for (struct span text; text_next_line(&input, &text);) {
		auto_blob struct blob *line = fuzz_blob(text);
		struct log_facts facts;
		if (log_line_facts(blob_bytes(line), &facts))
			hash_pair(hash_bytes(facts.release), hash_bytes(facts.build_id));
		struct log_frames frames = { .rest = blob_bytes(line) };
		for (struct log_frame frame; log_next_frame(&frames, &frame);)
			hash_pair(hash_bytes(frame.symbol) ^ hash_bytes(frame.object), hash_bytes(frame.build_id));
	}
}

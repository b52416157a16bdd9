/* Reads all the debug information on several threads, and encodes each unit on the thread that read it. */
#include "symbols/index/index.h"
#include "symbols/index/join.h"

/* Names can be tails of one long string, or shared by any number of units: a small file could make endless work. */
enum {
	BASE_STRING_ALLOWANCE = 256 << 20,
	STRING_ALLOWANCE_PER_EFFORT = 4,
};

struct encoding_job {
	struct unit_encoder *encoders; /* by thread */
	size_t encoder_count;
	struct encoded_unit *units;
	size_t unit_count;
};

static void encoding_job_release(struct encoding_job *job)
{
	for (size_t i = 0; job->encoders && i < job->encoder_count; i++)
		unit_encoder_release(&job->encoders[i]);
	free(job->encoders);
	free(job->units);
}

static struct symv_error *encode_one(void *context, size_t number, unsigned int thread,
				     const struct dwarf_whole_unit *unit)
{
	struct encoding_job *job = context;
	return unit_encode(&job->encoders[thread], unit, &job->units[number]);
}

struct symv_error *index_build(struct dwarf *dwarf, const range_list *symbols, const struct digest *key,
			       unsigned int threads, struct blob **ret)
{
	*ret = NULL;
	scoped(encoding_job_release) struct encoding_job job = { 0 };
	TRY(dwarf_count_units(dwarf, threads, &job.unit_count));
	job.encoder_count = MAX(MIN(threads, job.unit_count), 1);
	job.encoders = calloc(job.encoder_count, sizeof(*job.encoders));
	job.units = calloc(job.unit_count + 1, sizeof(*job.units));
	if (!job.encoders || !job.units)
		return error_no_memory();
	TRY(dwarf_read_all_units(dwarf, (unsigned int)job.encoder_count, encode_one, &job));
	if (!dwarf_is_intact(dwarf))
		return NULL;
	int64_t allowance =
		BASE_STRING_ALLOWANCE + STRING_ALLOWANCE_PER_EFFORT * (int64_t)dwarf_effort(dwarf).full_read;
	return index_join(&(struct index_parts){ job.units, job.unit_count, symbols, allowance }, key, ret);
}

/* name_in_capture CAPTURE PID ADDRESS [NANOSECONDS]: what an address meant in a recorded process, and the evidence. */
#include <stdio.h>
#include <stdlib.h>
#include <symvault.h>

static struct symv_error *explain(struct symv_store *store, const struct symv_capture *capture, struct symv_query query)
{
	struct symv_batch *batch;
	struct symv_batch_opts names_only = { sizeof(names_only), SYMV_BATCH_NO_INLINES | SYMV_BATCH_NO_LINES };
	struct symv_error *error = symv_batch_create(store, &names_only, &batch);
	if (error)
		return error;
	struct symv_location location;
	symv_locate(capture, &query, 1, &location);
	error = symv_symbolize(batch, &location, 1);

	const struct symv_result *result = symv_batch_result(batch, 0);
	if (result && result->reason)
		printf("no name: %s\n", symv_reason_name(result->reason));
	else if (result)
		printf("%s in %s, by %s\n", result->frames[0].function ?: "??", result->object ?: "??",
		       symv_evidence_name(result->evidence));
	symv_batch_destroy(batch);
	return error;
}

int main(int argc, char **argv)
{
	if (argc < 4 || argc > 5) {
		fputs("usage: name_in_capture CAPTURE PID ADDRESS [NANOSECONDS]\n", stderr);
		return 2;
	}
	/* Without a time, the answer is a name only if the address never meant anything else. */
	struct symv_query query = {
		.pid = (uint32_t)strtoul(argv[2], NULL, 10),
		.address = strtoull(argv[3], NULL, 16),
		.time_ns = argc == 5 ? strtoull(argv[4], NULL, 10) : 0,
	};
	struct symv_capture_opts sources = { .size = sizeof(sources), .path = argv[1] };
	struct symv_store *store = NULL;
	struct symv_capture *capture = NULL;
	struct symv_error *error = symv_store_create(NULL, &store);
	error = error ?: symv_capture_create(store, &sources, &capture);
	error = error ?: explain(store, capture, query);

	const char *problem = error ? symv_error_message(error) : symv_capture_damage(capture);
	if (problem)
		fprintf(stderr, "%s\n", problem);
	int status = problem ? 1 : 0;
	symv_error_destroy(error);
	symv_capture_destroy(capture);
	symv_store_destroy(store);
	return status;
}

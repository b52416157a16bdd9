/* name_process: names a live process's addresses in one batch. The process is this one, and they are its own stack. */
#include <execinfo.h>
#include <stdio.h>
#include <symvault.h>
#include <unistd.h>

#define MAX_DEPTH 64

static void print_results(const struct symv_batch *batch)
{
	const struct symv_result *result;
	for (size_t i = 0; (result = symv_batch_result(batch, i)); i++) {
		if (result->reason)
			printf("#%zu [%s]\n", i, symv_reason_name(result->reason));
		for (const struct symv_frame *frame = result->frames; frame < result->frames + result->frame_count;
		     frame++)
			printf("#%zu %s %s:%u\n", i, frame->function ?: "??", frame->file ?: "??", frame->line);
	}
}

__attribute__((noinline)) static struct symv_error *print_stack(struct symv_store *store, struct symv_batch *batch)
{
	void *returns[MAX_DEPTH];
	size_t depth = (size_t)backtrace(returns, MAX_DEPTH);
	uint32_t pid = (uint32_t)getpid();
	struct symv_query queries[MAX_DEPTH];
	for (size_t i = 0; i < depth; i++)
		queries[i] =
			(struct symv_query){ (uintptr_t)returns[i], .pid = pid, .flags = SYMV_QUERY_RETURN_ADDRESS };

	struct symv_capture *process;
	struct symv_capture_opts sources = { .size = sizeof(sources), .live_pid = pid };
	struct symv_error *error = symv_capture_create(store, &sources, &process);
	if (error)
		return error;
	struct symv_location locations[MAX_DEPTH];
	symv_locate(process, queries, depth, locations);
	error = symv_symbolize(batch, locations, depth);
	print_results(batch);
	symv_capture_destroy(process);
	return error;
}

int main(void)
{
	struct symv_store *store = NULL;
	struct symv_batch *batch = NULL;
	struct symv_error *error = symv_store_create(NULL, &store);
	error = error ?: symv_batch_create(store, NULL, &batch);
	error = error ?: print_stack(store, batch);

	int status = error ? 1 : 0;
	if (error)
		fprintf(stderr, "%s\n", symv_error_message(error));
	symv_error_destroy(error);
	symv_batch_destroy(batch);
	symv_store_destroy(store);
	return status;
}

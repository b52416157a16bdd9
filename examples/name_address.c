/* name_address FILE ADDRESS: prints the function, line and inlined calls at a virtual address of an ELF file. */
#include <stdio.h>
#include <stdlib.h>
#include <symvault.h>

static void check(struct symv_error *error)
{
	if (error) {
		fprintf(stderr, "%s\n", symv_error_message(error));
		symv_error_destroy(error);
		exit(1);
	}
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		fprintf(stderr, "usage: name_address FILE ADDRESS\n");
		return 2;
	}
	struct symv_store *store;
	struct symv_capture *capture;
	struct symv_batch *batch;
	struct symv_capture_opts sources = { .size = sizeof(sources), .elf = argv[1] };
	struct symv_query query = { .address = strtoull(argv[2], NULL, 16) };
	struct symv_location location;

	check(symv_store_create(NULL, &store));
	check(symv_capture_create(store, &sources, &capture));
	check(symv_batch_create(store, NULL, &batch));
	symv_locate(capture, &query, 1, &location);
	check(symv_symbolize(batch, &location, 1));

	const struct symv_result *result = symv_batch_result(batch, 0);
	for (size_t i = 0; i < result->frame_count; i++) {
		const struct symv_frame *frame = &result->frames[i];
		printf("%s %s:%u\n", frame->function ?: "??", frame->file ?: "??", frame->line);
	}
	if (result->reason)
		printf("no name: %s\n", symv_reason_name(result->reason));

	symv_batch_destroy(batch);
	symv_capture_destroy(capture);
	symv_store_destroy(store);
	return 0;
}

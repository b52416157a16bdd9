/* The rules that let programs and libraries of different versions meet, and the thread rules. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "symvault.h"

enum {
	THREADS = 4,
	ROUNDS = 20,
};

static void assert_fails(struct symv_error *error, enum symv_error_code code)
{
	assert_non_null(error);
	assert_int_equal(symv_error_code(error), code);
	symv_error_destroy(error);
}

static int create_store(void **state)
{
	struct symv_store_opts opts = { sizeof(opts), .dir = "/proc/no-store" };
	return symv_store_create(&opts, (struct symv_store **)state) != NULL;
}

static int destroy_store(void **state)
{
	symv_store_destroy(*state);
	return 0;
}

static void takes_older_and_newer_option_structs(void **state)
{
	struct {
		struct symv_batch_opts known;
		uint64_t later;
	} newer = { { sizeof(newer) } };
	struct symv_batch *batch = NULL;
	assert_null(symv_batch_create(*state, &newer.known, &batch));
	symv_batch_destroy(batch);
	newer.later = 1;
	assert_fails(symv_batch_create(*state, &newer.known, &batch), SYMV_ERROR_UNSUPPORTED);

	struct symv_batch_opts older = { sizeof(older.size), .flags = UINT64_MAX };
	assert_null(symv_batch_create(*state, &older, &batch));
	symv_batch_destroy(batch);
}

static void refuses_an_unset_size(void **state)
{
	const size_t sizes[] = { 0, 9, SIZE_MAX - 7 };
	struct symv_batch *batch = NULL;
	for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
		assert_fails(symv_batch_create(*state, &(struct symv_batch_opts){ sizes[i] }, &batch),
			     SYMV_ERROR_INVALID);
	assert_null(batch);
}

static void refuses_flags_of_later_versions(void **state)
{
	const uint32_t later = 1 << 30;
	struct symv_store *store;
	struct symv_capture *capture;
	struct symv_batch *batch;
	assert_fails(
		symv_store_create(&(struct symv_store_opts){ sizeof(struct symv_store_opts), .flags = later }, &store),
		SYMV_ERROR_UNSUPPORTED);
	assert_fails(
		symv_batch_create(*state, &(struct symv_batch_opts){ sizeof(struct symv_batch_opts), later }, &batch),
		SYMV_ERROR_UNSUPPORTED);
	struct symv_capture_opts opts = { sizeof(opts), .elf = "/proc/self/exe", .flags = later };
	assert_fails(symv_capture_create(*state, &opts, &capture), SYMV_ERROR_UNSUPPORTED);

	opts.flags = 0;
	assert_null(symv_capture_create(*state, &opts, &capture));
	struct symv_location location;
	symv_locate(capture, &(struct symv_query){ 0x1000, .flags = later }, 1, &location);
	assert_int_equal(location.reason, SYMV_REASON_UNSUPPORTED);
	assert_fails(symv_locate_build_id(capture, (const uint8_t *)"id", 2, 0, later, &location),
		     SYMV_ERROR_UNSUPPORTED);
	symv_capture_destroy(capture);
}

struct shared {
	struct symv_store *store;
	struct symv_capture *process;
};

/* Gives its argument back if every answer was right. */
static void *name_self(void *argument)
{
	const struct shared *shared = argument;
	struct symv_batch *batch = NULL;
	struct symv_error *error = symv_batch_create(shared->store, NULL, &batch);
	int right = 0;
	for (int round = 0; !error && round < ROUNDS; round++) {
		struct symv_location location;
		symv_locate(shared->process, &(struct symv_query){ (uintptr_t)name_self }, 1, &location);
		error = symv_symbolize(batch, &location, 1);
		const struct symv_result *result = symv_batch_result(batch, 0);
		right += result && result->symbol && strcmp(result->symbol, __func__) == 0;
	}
	symv_error_destroy(error);
	symv_batch_destroy(batch);
	return right == ROUNDS ? argument : NULL;
}

static void threads_share_a_store_and_a_capture(void **state)
{
	struct shared shared = { *state };
	struct symv_capture_opts opts = { sizeof(opts), .live_pid = getpid() };
	assert_null(symv_capture_create(shared.store, &opts, &shared.process));
	pthread_t threads[THREADS];
	for (size_t i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, name_self, &shared), 0);
	for (size_t i = 0; i < THREADS; i++) {
		void *verdict;
		pthread_join(threads[i], &verdict);
		assert_non_null(verdict);
	}
	symv_capture_destroy(shared.process);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(takes_older_and_newer_option_structs),
		cmocka_unit_test(refuses_an_unset_size),
		cmocka_unit_test(refuses_flags_of_later_versions),
		cmocka_unit_test(threads_share_a_store_and_a_capture),
	};
	return cmocka_run_group_tests(tests, create_store, destroy_store);
}
